"""Tell by its Idempotency-Key that a request was sent before, and give it the same answer."""

import codecs
import hashlib
import re
from contextlib import suppress
from pathlib import Path

import orjson
from starlette.requests import Request

from leastwise.api.request.body import Body
from leastwise.core.errors import InvalidRequest
from leastwise.registry.jobs import Outcome
from leastwise.registry.store import Receipt

_LONGEST_KEY = 255
_QUOTED = re.compile(r'"((?:[^"\\]|\\["\\])*)"')  # a string of RFC 8941, section 3.3.3


def idempotency_key(request: Request) -> str | None:
    """Read the header's key, which may be sent bare or as a quoted string."""
    if (sent := request.scope["header_values"].get(b"idempotency-key")) is None:
        return None
    key: str = sent.decode("latin-1")
    if quoted := _QUOTED.fullmatch(key):
        key = re.sub(r"\\(.)", r"\1", quoted[1])
    if not 0 < len(key) <= _LONGEST_KEY:
        raise InvalidRequest(f"An Idempotency-Key has 1 to {_LONGEST_KEY} characters.")
    return key


def fingerprint_of(request: Request, body: Body, parent: str | None) -> str:
    """Hash what a request means, and not what differs between tries of it, into two digests.

    The first is of the route, the options and the rows. The second is of the model to update and
    of how the rows are read, and a receipt that version 0.2.0 stored lacks it.
    """
    options = sorted(body.fields, key=lambda field: field[0])
    sent = hashlib.sha256(orjson.dumps([request.scope["route"].name, {}, options]))
    if isinstance(body.content, Path):
        with body.content.open("rb") as file:
            hashlib.file_digest(file, lambda: sent)
    else:
        sent.update(body.content)
    charset = body.charset
    with suppress(LookupError, ValueError):
        charset = charset and codecs.lookup(charset).name
    context = hashlib.sha256(orjson.dumps([parent, body.kind, charset]))
    return sent.hexdigest() + context.hexdigest()


def require_same(earlier: str, fingerprint: str) -> None:
    if not fingerprint.startswith(earlier):
        raise InvalidRequest(
            "This Idempotency-Key came with another request before. Give each request its own key."
        )


def receipt_of(key: str, fingerprint: str, outcome: Outcome) -> Receipt:
    return Receipt(key, f"{fingerprint} {outcome.model_id} ".encode() + outcome.content)


def replayed(receipt: bytes, fingerprint: str) -> Outcome:
    """Return the answer in a receipt, which must be of the same request."""
    earlier, model_id, content = receipt.split(b" ", 2)
    require_same(earlier.decode(), fingerprint)
    return Outcome(201, content, model_id.decode())
