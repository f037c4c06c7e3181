"""How the page's routes answer: HTML from templates, and advice in place of errors."""

import base64
from collections.abc import Callable
from functools import cache, wraps
from pathlib import Path
from typing import TYPE_CHECKING, Any

from fastapi import APIRouter, Response
from fastapi.responses import HTMLResponse

from leastwise.answers import display, reports
from leastwise.api.answers import json_answer
from leastwise.api.page import fields, labels
from leastwise.api.page.advice import advise, offers, plain
from leastwise.api.problems import status_of
from leastwise.core.errors import LeastwiseError, counted

if TYPE_CHECKING:
    from jinja2 import Environment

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


class AdvisingRouter(APIRouter):
    """A router of the page, whose routes answer an error with advice, and are no public API."""

    def add_api_route(self, path: str, endpoint: Callable[..., Any], **settings: Any) -> None:
        @wraps(endpoint)
        async def advised(*arguments: Any, **named: Any) -> Any:
            try:
                return await endpoint(*arguments, **named)
            except LeastwiseError as error:
                return json_answer(advise(error), status_of(error))

        settings["include_in_schema"] = False
        super().add_api_route(path, advised, **settings)
