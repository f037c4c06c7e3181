"""Routes without a body refuse unknown options too."""

from starlette.requests import Request

from leastwise.api.request.options import fields_of, given_twice, unknown_option


async def require_known_options(request: Request) -> None:
    """Routes that read a body check its options and the query string's together."""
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
