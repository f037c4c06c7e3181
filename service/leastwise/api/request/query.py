"""The options of routes without a body, which refuse unknown ones too."""

from typing import TypeVar

from fastapi.routing import APIRoute
from pydantic import BaseModel
from starlette.requests import Request

from leastwise.models.options.sent import SentOptions, fields_of, given_twice, unknown_option

M = TypeVar("M", bound=BaseModel)


def query_options(request: Request, model: type[M]) -> M:
    """Validate the options of a route that names `model` in `@described(query=...)`."""
    return SentOptions({}, request.query_params.multi_items()).take(model)


def require_known_options(request: Request, route: APIRoute) -> None:
    """Refuse an unknown or doubled option. Routes that read a body do so themselves."""
    operation = vars(route.endpoint)["operation"]
    if operation.body or operation.options:
        return
    sent, parameters = request.query_params, [own.alias for own in route.dependant.query_params]
    known = parameters + [name for model in operation.query for name in fields_of(model)]
    for name in sent:
        if name not in known:
            raise unknown_option(name, known)
        if name in parameters and len(set(sent.getlist(name))) > 1:
            raise given_twice(name)
