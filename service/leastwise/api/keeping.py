"""Keep the model that a request makes: with its alias, once for each Idempotency-Key."""

from collections.abc import Callable
from dataclasses import replace

from starlette.concurrency import run_in_threadpool
from starlette.requests import Request
from starlette.responses import Response

from leastwise.api import jobs
from leastwise.api.answers import fit_json
from leastwise.api.request.body import Body
from leastwise.api.request.idempotency import idempotency_key, receipt_of
from leastwise.api.request.naming import claim_naming
from leastwise.api.service import service_of
from leastwise.core.errors import ModelNotFound
from leastwise.core.progress import stage
from leastwise.core.work import checkpoint
from leastwise.models.fit import Made
from leastwise.models.model import Model
from leastwise.registry.jobs import Outcome
from leastwise.registry.registry import Entry
from leastwise.registry.store import AliasMove, KeyUsed


async def keep_new(
    request: Request, make: Callable[[Body], Made], *, kind: str | None = None
) -> Response:
    """Answer a request with the model that `make` makes of its body."""

    def made(body: Body, alias: str | None) -> tuple[Made, AliasMove | None]:
        return make(body), AliasMove(alias) if alias else None

    return await _keep(request, made, kind=kind)


async def keep_update(request: Request, name: str, make: Callable[[Body, Model], Made]) -> Response:
    """Answer an update. `make` gets the model that `name` stands for once the rows have arrived."""
    service, key = service_of(request), idempotency_key(request)
    try:
        await service.model(name)  # a 404 need not wait for the upload
    except ModelNotFound:
        receipt = await run_in_threadpool(service.registry.store.receipt, key) if key else None
        if receipt is None:
            raise

    def updated(body: Body, alias: str | None) -> tuple[Made, AliasMove | None]:
        parent, move = service.registry.start_update(name, alias)
        model, rows = make(body, parent)
        described = model.report.model_copy(update={"description": parent.report.description})
        return (replace(model, report=described), rows), move

    return await _keep(request, updated, parent=name)


async def _keep(
    request: Request,
    make: Callable[[Body, str | None], tuple[Made, AliasMove | None]],
    *,
    kind: str | None = None,
    parent: str | None = None,
) -> Response:
    service, key = service_of(request), idempotency_key(request)

    def task(body: Body, fingerprint: str) -> jobs.Finished:
        if key and (earlier := service.registry.store.receipt(key)):
            raise KeyUsed(earlier)
        naming = claim_naming(body)
        with stage("Fitting the model", 0.98):
            (model, rows), move = make(body, naming.alias)
        with stage("Storing the model"):
            model = naming.labelled(model, body.file_name)
            notes = service.registry.notes_on_move(move.name, model) if move else []
            # The answer comes first, so that a request that fails here stores nothing.
            outcome = Outcome(201, fit_json(model, rows, notes), model.id)
            entry = Entry.of(model, move, receipt_of(key, fingerprint, outcome) if key else None)
        checkpoint()  # nobody is waiting for the id of a stopped request
        return jobs.Finished(outcome, entry)

    return await jobs.answer(request, task, kind=kind, parent=parent)
