"""The explorer's page and files, and the document that it reads."""

from pathlib import Path

from fastapi import APIRouter, Request, Response
from fastapi.responses import FileResponse
from starlette.staticfiles import StaticFiles

from leastwise.api.answers import json_answer

router = APIRouter(include_in_schema=False)

_OWN = Path(__file__).with_name("static")


def static_files() -> StaticFiles:
    return StaticFiles(directory=_OWN, packages=[("fastapi_offline", "static")])


@router.get("/docs")
async def explorer() -> Response:
    return FileResponse(_OWN / "explorer.html")


@router.get("/openapi.json")
def document(request: Request) -> Response:
    prefix = request.scope["root_path"]
    return json_answer(request.app.openapi() | ({"servers": [{"url": prefix}]} if prefix else {}))
