"""The page, and under /ui the pieces of HTML that its script shows."""

from pathlib import Path

from fastapi import APIRouter, Response

from leastwise.api.page import fitting, predicting, stored
from leastwise.api.page.rendering import html

STATIC = Path(__file__).with_name("static")

_own = APIRouter(include_in_schema=False)
ROUTERS = [_own, fitting.router, stored.router, predicting.router]


@_own.get("/")
def page() -> Response:
    return html("page")
