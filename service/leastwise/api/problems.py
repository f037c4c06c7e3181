"""The one mapping from errors to answers (RFC 9457)."""

from http import HTTPStatus
from typing import Any

from fastapi.exceptions import RequestValidationError
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import Response

from leastwise.api.answers import json_answer, to_json
from leastwise.core import errors

STATUSES: dict[type[errors.LeastwiseError], int] = {
    errors.Unauthorized: 401,
    errors.Forbidden: 403,
    errors.NotFound: 404,
    errors.ModelNotFound: 404,
    errors.JobNotFound: 404,
    errors.NoEarlierModel: 409,
    errors.ModelInUse: 409,
    errors.AliasMoved: 409,
    errors.BodyTooLarge: 413,
    errors.UnsupportedMediaType: 415,
    errors.InvalidRequest: 422,
    errors.InvalidData: 422,
    errors.SingularMatrix: 422,
    errors.LimitExceeded: 422,
    errors.Busy: 503,
    errors.StoreUnavailable: 503,
    errors.RegistryFull: 507,
}
_HEADERS = {401: {"WWW-Authenticate": "Bearer"}, 503: {"Retry-After": "2"}}
_MOST_COLUMNS = 50


def problem(
    path: str, status: int, code: str, detail: str, headers: Any = None, **more: Any
) -> Response:
    headers = headers or _HEADERS.get(status)
    if path.startswith("/v2"):  # the Open Inference Protocol has its own form
        return json_answer({"error": detail}, 400 if status == 422 else status, headers)
    content = {"status": status, "title": HTTPStatus(status).phrase, "code": code, "detail": detail}
    content |= {name: value for name, value in more.items() if value}
    return Response(to_json(content), status, headers, "application/problem+json")


def crash_report(path: str, logged_id: str) -> Response:
    detail = f"The service failed. Its log has more under {logged_id}."
    return problem(path, 500, "internal_error", detail)


def status_of(error: errors.LeastwiseError) -> int:
    return next(status for kind, status in STATUSES.items() if isinstance(error, kind))


def explain(path: str, error: Exception) -> Response | None:
    """Build the problem document for an error, or return None if the service is at fault."""
    if isinstance(error, MemoryError):
        error = errors.Busy("The machine is out of memory.")
    if isinstance(error, OSError) and error.errno in errors.NO_DISK:
        error = errors.RegistryFull(f"The upload cannot be spooled: {error.strerror}.")
    if not isinstance(error, errors.LeastwiseError):
        return None
    return problem(
        path,
        status_of(error),
        error.code,
        error.detail,
        errors=[{"loc": list(loc), "msg": message} for loc, message in error.errors],
        columns=[name[:200] for name in error.columns[:_MOST_COLUMNS]],
        fixes=[{"option": fix.option, "value": fix.whole_value} for fix in error.fixes],
    )


async def on_framework_error(request: Request, error: Exception) -> Response:
    path = request.scope["route_path"]
    if isinstance(error, RequestValidationError):
        found = [(item["loc"][1:], item["msg"]) for item in error.errors()[:5]]
        detail = f"`{'.'.join(map(str, found[0][0]))}` is not valid: {found[0][1]}."
        raise errors.InvalidRequest(detail, errors=found)
    if not isinstance(error, HTTPException):
        raise error  # for the envelope, which answers it
    code = HTTPStatus(error.status_code).name.lower()
    detail = f"No route answers {request.method} {errors.quoted(path)}. /docs lists the routes."
    return problem(path, error.status_code, code, detail, error.headers)
