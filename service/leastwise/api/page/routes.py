"""The page, and under /ui the pieces of HTML that its script shows."""

from pathlib import Path
from typing import Any

from fastapi import APIRouter, Response
from starlette.staticfiles import StaticFiles

from leastwise.api.page import fitting, predicting, stored
from leastwise.api.page.rendering import html

_own = APIRouter(include_in_schema=False)
ROUTERS = [_own, fitting.router, stored.router, predicting.router]


class Static(StaticFiles):
    """Browsers must ask whether their copy is current, or an old script could meet a new page."""

    def __init__(self) -> None:
        super().__init__(directory=Path(__file__).with_name("static"))

    def file_response(self, *arguments: Any, **named: Any) -> Response:
        response = super().file_response(*arguments, **named)
        response.headers["Cache-Control"] = "no-cache"
        return response


@_own.get("/")
def page() -> Response:
    return html("page")
