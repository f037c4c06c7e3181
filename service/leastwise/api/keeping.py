"""Keep the model that a request makes: with its alias, once for each Idempotency-Key."""

import codecs
import hashlib
import re
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import orjson
from starlette.concurrency import run_in_threadpool
from starlette.requests import Request
from starlette.responses import Response

from leastwise.api.answers import fit_json
from leastwise.api.request.body import Body
from leastwise.api.request.naming import claim_alias
from leastwise.api.service import service_of
from leastwise.core.errors import InvalidRequest, ModelNotFound
from leastwise.core.work import checkpoint
from leastwise.models.fit import Made
from leastwise.models.model import Model
from leastwise.registry.registry import Entry
from leastwise.registry.store import AliasMove, KeyUsed, Receipt

_LONGEST_KEY = 255
_QUOTED = re.compile(r'"((?:[^"\\]|\\["\\])*)"')  # a string of RFC 8941, section 3.3.3


class _Answer(NamedTuple):
    """What a request was answered. Joined by spaces, these are the content of its receipt."""

    fingerprint: bytes
    model_id: bytes
    content: bytes


def _idempotency_key(request: Request) -> str | None:
    """The header's key, which may be sent bare or as a quoted string."""
    if (sent := request.scope["header_values"].get(b"idempotency-key")) is None:
        return None
    key: str = sent.decode("latin-1")
    if quoted := _QUOTED.fullmatch(key):
        key = re.sub(r"\\(.)", r"\1", quoted[1])
    if not 0 < len(key) <= _LONGEST_KEY:
        raise InvalidRequest(f"An Idempotency-Key has 1 to {_LONGEST_KEY} characters.")
    return key


def _fingerprint(request: Request, body: Body, parent: str | None) -> bytes:
    """Two digests of what a request means, leaving out what differs between tries of it.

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
    return (sent.hexdigest() + context.hexdigest()).encode()


def _first_answer(receipt: bytes, fingerprint: bytes) -> _Answer:
    answer = _Answer(*receipt.split(b" ", 2))
    if not fingerprint.startswith(answer.fingerprint):
        raise InvalidRequest(
            "This Idempotency-Key came with another request before. Give each request its own key."
        )
    return answer


async def keep_new(
    request: Request, make: Callable[[Body], Made], *, kind: str | None = None
) -> Response:
    """Answer a request with the model that `make` makes of its body."""

    def made(body: Body, alias: str | None) -> tuple[Made, AliasMove | None]:
        return make(body), AliasMove(alias) if alias else None

    return await _keep(request, made, kind=kind)


async def keep_update(request: Request, name: str, make: Callable[[Body, Model], Made]) -> Response:
    """Answer an update. `make` gets the model that `name` stands for once the rows have arrived."""
    service, key = service_of(request), _idempotency_key(request)
    try:
        await service.model(name)  # a 404 need not wait for the upload
    except ModelNotFound:
        receipt = await run_in_threadpool(service.registry.store.receipt, key) if key else None
        if receipt is None:
            raise

    def updated(body: Body, alias: str | None) -> tuple[Made, AliasMove | None]:
        parent, move = service.registry.start_update(name, alias)
        return make(body, parent), move

    return await _keep(request, updated, parent=name)


async def _keep(
    request: Request,
    make: Callable[[Body, str | None], tuple[Made, AliasMove | None]],
    *,
    kind: str | None = None,
    parent: str | None = None,
) -> Response:
    service, key, fingerprint = service_of(request), _idempotency_key(request), b""

    def job(body: Body) -> tuple[_Answer, Entry | None]:
        """Return the answer, and the entry if it is still to be stored."""
        nonlocal fingerprint
        if key:
            fingerprint = _fingerprint(request, body, parent)
            if earlier := service.registry.store.receipt(key):
                raise KeyUsed(earlier)
        (model, rows), move = make(body, claim_alias(body))
        # The answer comes first, so that a request that fails here stores nothing.
        answer = _Answer(fingerprint, model.id.encode(), fit_json(model, rows))
        entry = Entry.of(model, move, Receipt(key, b" ".join(answer)) if key else None)
        checkpoint()  # nobody is waiting for the id of a stopped request
        if not service.has_one_job():
            return answer, entry
        service.registry.add(entry)  # with no write to share, this saves a change of thread
        return answer, None

    try:
        answer, entry = await service.process(request, job, kind=kind)
        if entry:
            await service.commits.add(entry)
    except KeyUsed as used:
        answer = _first_answer(used.receipt, fingerprint)
    location = f"{request.scope['root_path']}/v1/models/{answer.model_id.decode()}"
    return Response(answer.content, 201, {"Location": location}, "application/json")
