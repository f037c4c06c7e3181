"""Who may call the service."""

import hmac
import re
from functools import lru_cache

from leastwise.core.errors import Forbidden, Unauthorized
from leastwise.core.settings import Settings

_PROBES = {"/healthz", "/readyz", "/v2/health/live", "/v2/health/ready"}
# These hold no data. The page at / asks for the key before it shows any.
_PUBLIC = re.compile(r"/|/docs|/openapi\.json|/(docs/)?static/.*")
_LOOPBACK = re.compile(rb"localhost|127(\.\d{1,3}){3}|\[::1\]")
_PORT = re.compile(rb":\d*$")


class Access:
    """The check of a request's API key or, where there is none, of its host and origin."""

    def __init__(self, settings: Settings) -> None:
        key = settings.required_key
        self._key = key.encode() if key else None
        self._hosts = {
            name.strip().lower().encode() for name in settings.allowed_hosts.split(",")
        } - {b""}
        self._check_site = lru_cache(maxsize=64)(self._require_own_site)

    def check(self, path: str, headers: dict[bytes, bytes]) -> None:
        if path in _PROBES:
            return
        if self._key is None:
            self._check_site(headers.get(b"host", b"localhost").lower(), headers.get(b"origin"))
            return
        scheme, _, token = headers.get(b"authorization", b"").partition(b" ")
        known = scheme.lower() == b"bearer" and hmac.compare_digest(token.strip(), self._key)
        if not known and not _PUBLIC.fullmatch(path):
            raise Unauthorized(
                "Send the API key as the header `Authorization: Bearer <key>`. It is "
                "LEASTWISE_API_KEY, or the one that `leastwise key` prints on the server."
            )

    def _require_own_site(self, host: bytes, origin: bytes | None) -> None:
        """Refuse other sites, whose pages could reach a service without a key through a browser."""
        name = _PORT.sub(b"", host)
        if not (_LOOPBACK.fullmatch(name) or name in self._hosts or b"*" in self._hosts):
            raise Forbidden(
                "Without an API key, only loopback host names are served. Set LEASTWISE_API_KEY, "
                "or list this name in LEASTWISE_ALLOWED_HOSTS."
            )
        site = host if origin is None else origin.lower().partition(b"://")[2]
        if site != host and _PORT.sub(b"", site) not in self._hosts:
            raise Forbidden(
                "Without an API key, pages from other origins may not call the service."
            )
