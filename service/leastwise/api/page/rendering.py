"""How the page's routes answer: HTML from templates, and advice in place of errors."""

import base64
from collections.abc import Awaitable, Callable
from functools import cache, wraps
from pathlib import Path
from typing import TYPE_CHECKING, Any, ParamSpec

from fastapi import Response
from fastapi.responses import HTMLResponse

from leastwise.answers import display, reports
from leastwise.api.answers import json_answer
from leastwise.api.page import fields, labels
from leastwise.api.page.advice import advise, offers, plain
from leastwise.api.problems import status_of
from leastwise.core.errors import LeastwiseError, counted

if TYPE_CHECKING:
    from jinja2 import Environment

P = ParamSpec("P")

_HEADERS = {
    "Content-Security-Policy": (
        "default-src 'none'; script-src 'self'; style-src 'self'; connect-src 'self'; "
        "img-src 'self' blob: data:; base-uri 'none'; form-action 'none'; frame-ancestors 'none'"
    ),
    "Cache-Control": "no-store",
}


@cache
def _templates() -> "Environment":
    import jinja2

    templates = jinja2.Environment(
        loader=jinja2.FileSystemLoader(Path(__file__).with_name("templates")),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    templates.globals |= {"display": display, "reports": reports, "offers": offers}
    templates.globals |= {"fields": fields, "labels": labels}
    templates.filters |= {
        "plain": plain,
        "counted": counted,
        "rounded": display.rounded,
        "method": lambda name: fields.choice_label("method", name),
        "svg": lambda image: "data:image/svg+xml;base64," + base64.b64encode(image).decode(),
    }
    return templates


def rendered(template: str, /, **values: Any) -> str:
    return _templates().get_template(f"{template}.html").render(values)


def html(template: str, /, **values: Any) -> Response:
    return HTMLResponse(rendered(template, **values), headers=_HEADERS)


def advised(route: Callable[P, Awaitable[Response]]) -> Callable[P, Awaitable[Response]]:
    @wraps(route)
    async def answer(*arguments: P.args, **named: P.kwargs) -> Response:
        try:
            return await route(*arguments, **named)
        except LeastwiseError as error:
            return json_answer(advise(error), status_of(error))

    return answer
