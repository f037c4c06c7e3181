"""What every request passes: its id, access, the error mapping, and the record of its outcome."""

import inspect
import random
import re
import time
from collections.abc import Sequence
from functools import lru_cache

from fastapi.routing import APIRoute
from starlette.requests import ClientDisconnect, Request
from starlette.responses import Response
from starlette.routing import BaseRoute
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from leastwise.api.access import Access
from leastwise.api.problems import crash_report, explain, problem
from leastwise.api.request.query import require_known_options
from leastwise.api.service import Service
from leastwise.core.errors import quoted
from leastwise.core.settings import ROOT_PATH_PATTERN

_REQUEST_ID = re.compile(rb"[\w.-]{1,64}")
_PREFIX = re.compile(ROOT_PATH_PATTERN.encode())
_OWN_ROOTS = ("/v1", "/v2", "/docs", "/static", "/ui")
_CLIENT_LEFT = 499
_PATHS_CACHED = 256


def _apply_prefix(scope: Scope, headers: dict[bytes, bytes], root_path: str) -> str:
    """Set ASGI's `root_path`, and return the path without it. A proxy may have stripped it.

    The header only shapes links in the answer to the request that carries it, so it needs no trust.
    """
    path: str = scope["path"]
    if headers.get(b"x-forwarded-proto") == b"https":
        scope["scheme"] = "https"
    if (announced := headers.get(b"x-forwarded-prefix")) and _PREFIX.fullmatch(announced):
        root_path = announced.decode()
    scope["root_path"] = root_path = root_path.rstrip("/")
    if root_path:
        if path.startswith(f"{root_path}/") and root_path not in _OWN_ROOTS:
            path = path.removeprefix(root_path)
        scope["path"] = root_path + path
    return path


def _is_plain(route: APIRoute) -> bool:
    """Tell whether a route takes just the request and its path, and makes its own answer.

    It is called directly, since dependency injection costs twice as much as a small prediction.
    """
    plain = dict.fromkeys(route.param_convertors, str) | {"request": Request, "return": Response}
    is_plain = inspect.get_annotations(route.endpoint) == plain and not route.dependencies
    return is_plain and inspect.iscoroutinefunction(route.endpoint)


class Envelope:
    """The ASGI application that wraps the routed one."""

    def __init__(self, app: ASGIApp, service: Service, routes: Sequence[BaseRoute]) -> None:
        self._app, self.service, self._access = app, service, Access(service.settings)
        self._routes = [route for route in routes if isinstance(route, APIRoute)]
        self._plain = {route.endpoint for route in self._routes if _is_plain(route)}
        self._routes_at = lru_cache(maxsize=_PATHS_CACHED)(self._match)

    def _match(self, path: str) -> dict[str, tuple[APIRoute, dict[str, str]]]:
        """Find a path's routes by their methods, each with the arguments that the path gives it."""
        matches = [
            (route, match.groupdict())
            for route in self._routes
            if (match := route.path_regex.match(path))
        ]
        # As in OpenAPI, a path that is spelt out hides the templates that also match it.
        matches = [(route, arguments) for route, arguments in matches if not arguments] or matches
        return {method: match for match in matches[::-1] for method in match[0].methods or ()}

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await self._app(scope, receive, send)
        started, status = time.perf_counter(), 0
        headers = dict(scope["headers"])
        path = scope["route_path"] = _apply_prefix(scope, headers, self.service.settings.root_path)
        request_id = headers.get(b"x-request-id")
        if request_id is None or not _REQUEST_ID.fullmatch(request_id):
            request_id = b"%016x" % random.getrandbits(64)
        logged_id = request_id.decode()
        scope["service"], scope["header_values"] = self.service, headers

        async def send_marked(message: Message) -> None:
            nonlocal status
            if message["type"] == "http.response.start":
                status = message["status"]
                message["headers"] = [
                    *message["headers"],
                    (b"x-request-id", request_id),
                    (b"x-content-type-options", b"nosniff"),
                ]
            await send(message)

        try:
            self._access.check(path, headers)
            answer: ASGIApp | None = await self._dispatch(Request(scope, receive), path)
            await (answer or self._app)(scope, receive, send_marked)
        except ClientDisconnect:
            status = _CLIENT_LEFT
        except Exception as error:
            if (answer := explain(path, error)) is None:
                self.service.telemetry.crashed(logged_id, error)
                answer = crash_report(path, logged_id)
            if not status:
                await answer(scope, receive, send_marked)
        finally:
            template = getattr(scope.get("route"), "path", "other")
            seconds = time.perf_counter() - started
            self.service.telemetry.answered(logged_id, scope["method"], template, status, seconds)

    async def _dispatch(self, request: Request, path: str) -> Response | None:
        """Answer a request, or return None to leave it to the framework."""
        scope, routes = request.scope, self._routes_at(path)
        if not routes:
            return None
        if (method := scope["method"]) not in routes:
            # The framework's 405 would name the methods of one route alone.
            scope["route"], allowed = routes[min(routes)][0], ", ".join(sorted(routes))
            detail = f"{quoted(path)} takes {allowed}, and not {method}."
            return problem(path, 405, "method_not_allowed", detail, {"Allow": allowed})
        route, arguments = routes[method]
        scope["route"] = route
        if scope["query_string"] and path.startswith("/v1"):
            require_known_options(request, route)
        return await route.endpoint(request, **arguments) if route.endpoint in self._plain else None
