"""Find the route of a request ahead of the framework, which is slower and knows less of a path."""

from collections.abc import Sequence

from fastapi.routing import APIRoute
from starlette.routing import BaseRoute

# These take only the request and their path's parameters, so they can be called directly.
_DIRECT_ROUTES = ("predict", "infer", "fit_model", "update_model", "evaluate")


class Routes:
    """The application's routes, by path."""

    def __init__(self, routes: Sequence[BaseRoute]) -> None:
        self._routes = [route for route in routes if isinstance(route, APIRoute)]
        named = {route.name: route for route in self._routes}
        self._direct = [named[name] for name in _DIRECT_ROUTES]

    def direct(self, method: str, path: str) -> tuple[APIRoute, dict[str, str]] | None:
        """The route and its parameters, if it is one that skips dependency injection."""
        for route in self._direct if method == "POST" else ():
            if match := route.path_regex.match(path):
                return route, match.groupdict()
        return None

    def matching(self, path: str) -> list[APIRoute]:
        """The routes at a path. As in OpenAPI, a path that is spelt out hides the templates."""
        routes = [route for route in self._routes if route.path_regex.match(path)]
        return [route for route in routes if not route.param_convertors] or routes
