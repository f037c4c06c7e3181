"""What every request passes: its id, access, the error mapping, and the record of its outcome."""

import random
import re
import time
from collections.abc import Sequence

from starlette.requests import ClientDisconnect, Request
from starlette.responses import Response
from starlette.routing import BaseRoute
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from leastwise.api.middleware.access import Access
from leastwise.api.middleware.proxy import apply_prefix
from leastwise.api.middleware.routing import Routes
from leastwise.api.problems import explain, problem
from leastwise.api.service import Service
from leastwise.core.errors import quoted

_REQUEST_ID = re.compile(rb"[\w.-]{1,64}")
_CLIENT_LEFT = 499


class Envelope:
    """The ASGI application that wraps the routed one."""

    def __init__(self, app: ASGIApp, service: Service, routes: Sequence[BaseRoute]) -> None:
        self._app, self.service, self._access = app, service, Access(service.settings)
        self._root_path, self._routes = service.settings.root_path, Routes(routes)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await self._app(scope, receive, send)
        started, status = time.perf_counter(), 0
        headers = dict(scope["headers"])
        path = scope["route_path"] = apply_prefix(scope, headers, self._root_path)
        request_id = headers.get(b"x-request-id")
        if request_id is None or not _REQUEST_ID.fullmatch(request_id):
            request_id = b"%016x" % random.getrandbits(64)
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
            if direct := self._routes.direct(scope["method"], path):
                scope["route"], parameters = direct
                answer = await scope["route"].endpoint(Request(scope, receive), **parameters)
            else:
                answer = self._wrong_method(scope, path) or self._app
            await answer(scope, receive, send_marked)
        except ClientDisconnect:
            status = _CLIENT_LEFT
        except Exception as error:
            if (answer := explain(path, error)) is None:
                self.service.telemetry.crashed(request_id.decode(), error)
                detail = f"The service failed. Its log has more under {request_id.decode()}."
                answer = problem(path, 500, "internal_error", detail)
            if not status:
                await answer(scope, receive, send_marked)
        finally:
            template = getattr(scope.get("route"), "path", "other")
            seconds = time.perf_counter() - started
            self.service.telemetry.answered(request_id, scope["method"], template, status, seconds)

    def _wrong_method(self, scope: Scope, path: str) -> Response | None:
        """A 405 where one is due. The framework's would name the methods of one route alone."""
        routes = self._routes.matching(path)
        methods = sorted({method for route in routes for method in route.methods or ()})
        if not routes or scope["method"] in methods:
            return None
        scope["route"], allowed = routes[0], ", ".join(methods)
        detail = f"{quoted(path)} takes {allowed}, and not {scope['method']}."
        return problem(path, 405, "method_not_allowed", detail, {"Allow": allowed})
