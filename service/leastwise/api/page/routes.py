"""The page, and under /ui the pieces of HTML that its script shows."""

from pathlib import Path
from typing import Any

import orjson
from fastapi import Request, Response
from starlette.concurrency import run_in_threadpool
from starlette.staticfiles import StaticFiles

from leastwise.api.answers import json_answer
from leastwise.api.page import fitting, predicting, stored
from leastwise.api.page.advice import advise_on_document
from leastwise.api.page.rendering import AdvisingRouter, html
from leastwise.api.service import service_of

_own = AdvisingRouter()
ROUTERS = [_own, fitting.router, stored.router, predicting.router]


class Static(StaticFiles):
    """The page's files, which a browser must check, or an old script could meet a new page."""

    def __init__(self) -> None:
        super().__init__(directory=Path(__file__).with_name("static"))

    def file_response(self, *arguments: Any, **named: Any) -> Response:
        response = super().file_response(*arguments, **named)
        response.headers["Cache-Control"] = "no-cache"
        return response


@_own.get("/")
async def page() -> Response:
    return await run_in_threadpool(html, "page")


@_own.get("/ui/jobs/{id}")
async def job(request: Request, id: str) -> Response:
    """Answer as /v1/jobs does, but with advice in place of an error."""
    found = await run_in_threadpool(service_of(request).jobs.read, id)
    document = found.document()
    if "error" in document and found.outcome:
        document["error"] = advise_on_document(orjson.loads(found.outcome.content))
    return json_answer(document, headers={"Cache-Control": "no-store"})
