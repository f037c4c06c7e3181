"""The address at which clients reach the service, where a proxy serves it under a path."""

import re

from starlette.types import Scope

from leastwise.core.settings import ROOT_PATH_PATTERN

_PREFIX = re.compile(ROOT_PATH_PATTERN.encode())
_OWN_ROOTS = ("/v1", "/v2", "/docs", "/static", "/ui")


def apply_prefix(scope: Scope, headers: dict[bytes, bytes], root_path: str) -> str:
    """Set ASGI's `root_path`, and return the path without it. The proxy may have stripped it.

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
