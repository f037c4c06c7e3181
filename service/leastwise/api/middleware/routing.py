"""Find the route of a request ahead of the framework, which is slower and knows less of a path."""

import inspect
from collections.abc import Sequence

from fastapi.routing import APIRoute
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import BaseRoute


def _needs_no_framework(route: APIRoute) -> bool:
    """Whether a route takes just the request and its path's text, and returns a ready answer.

    For such a route, dependency injection would cost twice as much as a small prediction.
    """
    plain = dict.fromkeys(route.param_convertors, str) | {"request": Request, "return": Response}
    is_async = inspect.iscoroutinefunction(route.endpoint)
    return is_async and not route.dependencies and inspect.get_annotations(route.endpoint) == plain


class Routes:
    """The application's routes, by path."""

    def __init__(self, routes: Sequence[BaseRoute]) -> None:
        self._routes = [route for route in routes if isinstance(route, APIRoute)]
        posts = [route for route in self._routes if route.methods == {"POST"}]
        posts.sort(key=lambda route: route.name != "predict")  # where microseconds count
        self._direct = [route for route in posts if _needs_no_framework(route)]

    def direct(self, method: str, path: str) -> tuple[APIRoute, dict[str, str]] | None:
        """The route and its parameters, if it is a POST that can be called directly."""
        for route in self._direct if method == "POST" else ():
            if match := route.path_regex.match(path):
                return route, match.groupdict()
        return None

    def matching(self, path: str) -> list[APIRoute]:
        """The routes at a path. As in OpenAPI, a path that is spelt out hides the templates."""
        routes = [route for route in self._routes if route.path_regex.match(path)]
        return [route for route in routes if not route.param_convertors] or routes
