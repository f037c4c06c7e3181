"""Keep the model that a request makes: with its alias, once for each Idempotency-Key."""

import hashlib
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import orjson
from starlette.requests import Request
from starlette.responses import Response

from leastwise.api.answers import fit_json
from leastwise.api.request.body import Body
from leastwise.api.request.fitting import Made, claim_alias
from leastwise.api.service import service_of
from leastwise.core.errors import InvalidRequest
from leastwise.models.model import Model
from leastwise.registry.registry import Entry
from leastwise.registry.store import AliasMove, KeyUsed, Receipt

_LONGEST_KEY = 255


@dataclass(frozen=True)
class _Answer:
    """What a request was answered, and a digest by which to know that request again."""

    request_digest: bytes
    model_id: bytes
    content: bytes

    def packed(self) -> bytes:
        return b" ".join([self.request_digest, self.model_id, self.content])

    @classmethod
    def unpacked(cls, receipt: bytes) -> "_Answer":
        return cls(*receipt.split(b" ", 2))

    def response(self, request: Request) -> Response:
        location = f"{request.scope['root_path']}/v1/models/{self.model_id.decode()}"
        return Response(self.content, 201, {"Location": location}, "application/json")


def _idempotency_key(request: Request) -> str | None:
    key: bytes | None = request.scope["header_values"].get(b"idempotency-key")
    if key is not None and not 0 < len(key) <= _LONGEST_KEY:
        raise InvalidRequest(f"An Idempotency-Key has 1 to {_LONGEST_KEY} characters.")
    return key.decode("latin-1") if key else None


def _digest(request: Request, body: Body) -> bytes:
    """Of the route, the options and the rows. A form's boundary differs between tries."""
    options = sorted(body.fields, key=lambda field: field[0])
    digest = hashlib.sha256(
        orjson.dumps([request.scope["route"].name, request.path_params, options])
    )
    if isinstance(body.content, Path):
        with body.content.open("rb") as file:
            hashlib.file_digest(file, lambda: digest)
    else:
        digest.update(body.content)
    return digest.hexdigest().encode()


def _repeated(receipt: bytes, request_digest: bytes) -> _Answer:
    earlier = _Answer.unpacked(receipt)
    if earlier.request_digest != request_digest:
        raise InvalidRequest(
            "This Idempotency-Key came with another request before. Give each request its own key."
        )
    return earlier


async def keep_new(
    request: Request, make: Callable[[Body], Made], *, kind: str | None = None
) -> Response:
    return await _keep(request, lambda body, alias: (make(body), _move(alias)), kind)


async def keep_update(request: Request, name: str, make: Callable[[Body, Model], Made]) -> Response:
    """`make` gets the model that `name` stands for once the rows have arrived."""
    service = service_of(request)
    await service.model(name)  # a 404 need not wait for the upload

    def updated(body: Body, alias: str | None) -> tuple[Made, AliasMove | None]:
        parent, move = service.registry.start_update(name, alias)
        return make(body, parent), move

    return await _keep(request, updated, None)


def _move(alias: str | None) -> AliasMove | None:
    return AliasMove(alias) if alias else None


async def _keep(
    request: Request,
    make: Callable[[Body, str | None], tuple[Made, AliasMove | None]],
    kind: str | None,
) -> Response:
    service, key = service_of(request), _idempotency_key(request)
    registry = service.registry

    def job(body: Body) -> _Answer | Callable[[], _Answer]:
        """The answer, or the write that is left to do."""
        digest = _digest(request, body) if key else b""
        if key and (receipt := registry.store.receipt(key)):
            return _repeated(receipt, digest)
        (model, rows), move = make(body, claim_alias(body))
        # The answer comes first, so that a request that fails here stores nothing.
        content = fit_json(model, rows)
        answer, entry = _Answer(digest, model.id.encode(), content), Entry.of(model)

        def write() -> _Answer:
            try:
                registry.add(entry, move, Receipt(key, answer.packed()) if key else None)
            except KeyUsed:  # by a try that was still running when this one began
                earlier = registry.store.receipt(str(key))
                return _repeated(earlier, digest) if earlier else write()
            return answer

        return service.write_now(write) or write

    outcome = await service.process(request, job, kind=kind)
    answer = outcome if isinstance(outcome, _Answer) else await service.write(request, outcome)
    return answer.response(request)
