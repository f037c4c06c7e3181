"""The options of routes without a body, which refuse unknown ones too."""

from typing import TypeVar

from pydantic import BaseModel
from starlette.requests import Request

from leastwise.models.options.sent import SentOptions, fields_of, given_twice, unknown_option

M = TypeVar("M", bound=BaseModel)


def query_options(request: Request, model: type[M]) -> M:
    """The options of a route that names `model` in `@described(query=...)`."""
    return SentOptions({}, request.query_params.multi_items()).take(model)


async def require_known_options(request: Request) -> None:
    """Refuse an unknown or doubled option. Routes that read a body do so themselves."""
    if request.method in ("POST", "PUT") or not request.scope["query_string"]:
        return
    route, sent = request.scope["route"], request.query_params
    parameters = [parameter.alias for parameter in route.dependant.query_params]
    known = parameters + [name for m in route.endpoint.operation.query for name in fields_of(m)]
    for name in sent:
        if name not in known:
            raise unknown_option(name, known)
        if name in parameters and len(set(sent.getlist(name))) > 1:
            raise given_twice(name)
