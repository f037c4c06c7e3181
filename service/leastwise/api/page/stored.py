"""Stored models on the page: the list, a report and its plots, names, files in and out."""

import re
import shlex
from collections.abc import Callable
from typing import Annotated

from fastapi import Query, Request, Response
from starlette.concurrency import run_in_threadpool

from leastwise import plots
from leastwise.api.page import inputs, summary
from leastwise.api.page.advice import Button, FormError
from leastwise.api.page.rendering import AdvisingRouter, html
from leastwise.api.routes import models as api
from leastwise.api.service import service_of
from leastwise.core.errors import (
    InvalidData,
    InvalidRequest,
    ModelInUse,
    ModelNotFound,
    quoted,
)
from leastwise.engine.facets import LocalLines
from leastwise.models.model import Model
from leastwise.models.report import Report
from leastwise.registry.registry import Registry

router = AdvisingRouter(prefix="/ui/models")

_MODELS_LISTED = 10


async def open_model(request: Request, id: str) -> Model:
    try:
        return await service_of(request).model(id)
    except ModelNotFound:
        raise ModelNotFound(f"There is no model {quoted(id)}. It may have been deleted.") from None


def _names(registry: Registry, model: Model) -> list[str]:
    return sorted(name for name, named in registry.aliases().items() if named == model.id)


@router.get("")
async def stored_models(
    request: Request, cursor: api.Cursor = None, search: str = "", alone: bool = False
) -> Response:
    registry, search = service_of(request).registry, search.strip()
    page = await run_in_threadpool(registry.page, cursor, _MODELS_LISTED, search=search)
    return html(
        "models", models=page.models, cursor=cursor, later=page.next, search=search, alone=alone
    )


@router.post("/import")
async def import_export(request: Request) -> Response:
    try:
        return await api.import_model(request)
    except (InvalidData, InvalidRequest) as error:
        message = f"Choose a file that “Download the model” gave. {error.detail}"
        raise InvalidData(message) from None


@router.get("/{id}")
async def report(request: Request, id: str, has_file: bool = False) -> Response:
    """Show the model's report. With `has_file`, the tab still holds the table it was fitted on."""
    service, model = service_of(request), await open_model(request, id)
    found = model.report

    def job() -> Response:
        key = model.blueprint.view.keys[0] if found.members else None
        effects = summary.effects(model, (key.levels[0] or "") if key else None)
        return html(
            "report",
            model=model,
            names=_names(service.registry, model),
            has_file=has_file,
            is_local=bool(model.fit.facet(LocalLines)),
            promises=summary.promises(found),
            left_out=summary.left_out(model),
            notes=summary.decisions(model),
            members=summary.members(model),
            member_keys=key and key.levels,
            pooled=len(key.unfitted) if key else 0,
            leads_with_fit=not key and (model.sample.term is not None or not effects["effects"]),
            ranking=summary.ranking(found.comparison or []),
            settings=summary.settings(found.method, found.params),
            plots=plots.kinds(model),
            inputs=inputs.of(model, list(effects["importances"])),
            curl=_curl(found, str(request.base_url), bool(service.settings.required_key)),
            **effects,
        )

    return await service.compute(request, job)


def _curl(report: Report, base_url: str, needs_key: bool) -> str:
    """Write the command that fits the same model."""
    file = (not report.parent and report.file_name) or "YOUR-FILE"
    options = summary.query({"method": report.method, "target": report.target} | report.params)
    if not re.fullmatch(r"[\w .-]+", file):  # curl reads ; , and " in a form field itself
        file = '"' + re.sub(r'(["\\])', r"\\\1", file) + '"'
    key = ' -H "Authorization: Bearer $LEASTWISE_API_KEY"' if needs_key else ""
    url = f"{base_url}v1/models?{options}"
    return f"curl{key} -F {shlex.quote(f'file=@{file}')} {shlex.quote(url)}"


async def _drawn(request: Request, draw: Callable[[], bytes]) -> Response:
    image = await service_of(request).compute(request, draw)
    return Response(image, media_type=plots.MEDIA_TYPES["svg"])


@router.get("/{id}/plots/{kind}")
async def plot(request: Request, id: str, kind: str, small: bool = False) -> Response:
    model = await open_model(request, id)
    return await _drawn(request, lambda: plots.of_model(model, kind, "svg", small=small))


@router.get("/{id}/effects/{rank}")
async def effect(request: Request, id: str, rank: int, member: str | None = None) -> Response:
    model = await open_model(request, id)
    return await _drawn(request, lambda: plots.of_effect(model, rank, member))


@router.get("/{id}/effects")
async def effects_of_member(request: Request, id: str, member: str) -> Response:
    service, model = service_of(request), await open_model(request, id)
    return await service.compute(request, lambda: html("effects", **summary.effects(model, member)))


@router.get("/{id}/export")
async def export(request: Request, id: str) -> Response:
    return await api.export_model(request, (await open_model(request, id)).id)


@router.post("/{id}/names")
async def add_name(request: Request, id: str, name: str = "", move: bool = False) -> Response:
    service, model = service_of(request), await open_model(request, id)

    def change() -> Response:
        if service.registry.aliases().get(name, model.id) != model.id and not move:
            raise FormError(
                f"Another model is called {quoted(name)}. If the name moves here, programs that "
                "use it will get this model.",
                "name",
                Button("Move the name here", "", "move"),
            )
        service.registry.set_alias(name, model.id)
        return html("names", names=_names(service.registry, model))

    return await service.write(request, change)


@router.delete("/{id}/names")
async def remove_name(request: Request, id: str, name: str) -> Response:
    service, model = service_of(request), await open_model(request, id)

    def change() -> Response:
        if name in _names(service.registry, model):  # it may have moved since it was shown
            service.registry.delete_alias(name)
        return html("names", names=_names(service.registry, model))

    return await service.write(request, change)


@router.delete("/{id}")
async def delete(
    request: Request, id: str, name: Annotated[list[str] | None, Query()] = None
) -> Response:
    """Delete a model with the names that the user was shown, unless it has gained another."""
    service, model = service_of(request), await open_model(request, id)

    def change() -> Response:
        names = _names(service.registry, model)
        for new in set(names) - set(name or ()):
            raise ModelInUse(f"This model has just been named {quoted(new)}. Reload the page.")
        for own in names:
            service.registry.delete_alias(own)
        service.registry.delete(model.id)
        return Response(status_code=204)

    return await service.write(request, change)
