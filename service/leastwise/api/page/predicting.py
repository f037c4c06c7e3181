"""Predictions on the page: one typed row with its reasons, and a file of rows."""

from contextlib import suppress
from dataclasses import dataclass
from typing import Any, Literal

from fastapi import APIRouter, Request, Response

from leastwise.api.page import inputs, typed
from leastwise.api.page.rendering import advised, html
from leastwise.api.page.stored import open_model
from leastwise.api.page.summary import Accuracy, part_name
from leastwise.api.request.body import Body
from leastwise.api.request.rows import Submission
from leastwise.api.service import service_of
from leastwise.core.errors import InvalidData
from leastwise.features.options import Roles, RowOptions
from leastwise.models import intervals
from leastwise.models.model import Model
from leastwise.models.predict import PredictOptions, predict
from leastwise.tables.formats.records import from_records
from leastwise.tables.table import Table

router = APIRouter(prefix="/ui/models", include_in_schema=False)

_MOST_BARS = 10
_WARNINGS = ("error_grew", "coverage_low", "drift")


@dataclass(frozen=True)
class Contribution:
    name: str
    cell: float | str | None  # as it was read; None for a pair, the rest, or an empty cell
    size: float


def _options(model: Model, *, explain: bool = False) -> PredictOptions:
    level = intervals.usual_level(model)
    return PredictOptions(interval=level, explain=explain, unpredictable="null")


def _contributions(model: Model, answer: dict[str, Any], row: dict[str, Any]) -> list[Contribution]:
    """The row's contributions, largest first. The smallest are joined, so they still add up."""
    found = [
        Contribution(part_name(name, model.report), row.get(name), float(sizes[0]))
        for name, sizes in answer["contributions"].items()
    ]
    found.sort(key=lambda one: -abs(one.size))
    if len(found) <= _MOST_BARS + 1:
        return found
    rest = found[_MOST_BARS:]
    others = Contribution(f"{len(rest):,} others together", None, sum(one.size for one in rest))
    return [*found[:_MOST_BARS], others]


@router.post("/{id}/row")
@advised
async def predict_row(request: Request, id: str) -> Response:
    model = await open_model(request, id)

    def job(body: Body) -> Response:
        row = inputs.row(model.blueprint, typed.texts(body))
        reading, options = RowOptions(), _options(model, explain=True)
        try:
            answer = predict(model, from_records([row], reading), reading, Roles(), options)
        except InvalidData as error:
            raise inputs.refusal(model.blueprint, error) from None
        return html(
            "prediction",
            target=model.report.target,
            level=options.interval,
            scale=Accuracy.of(model).scale,
            answer=answer,
            contributions=_contributions(model, answer, row),
        )

    return await service_of(request).process(request, job, kind="json")


def _evaluation(model: Model, table: Table, reading: RowOptions) -> dict[str, Any]:
    """The error on these rows, or nothing unless they come with targets that can be read."""
    with suppress(InvalidData):
        if model.report.target in table.names:
            options = _options(model)
            return predict(model, table, reading, Roles(), options, evaluate=True, per_row=False)
    return {}


@router.post("/{id}/rows.{form}")
@advised
async def predict_file(request: Request, id: str, form: Literal["html", "csv", "xlsx"]) -> Response:
    from leastwise.api.page import sheets  # polars is slow to import

    service, model = service_of(request), await open_model(request, id)

    def job(body: Body) -> Response:
        submission = Submission.of(service, typed.as_api_options(body), targets=False)
        reading, options = submission.sent.take(RowOptions), _options(model)
        submission.sent.finish()
        writer = sheets.WRITERS[form](["*"], model.report.terms)
        table = submission.table(reading)
        answer = predict(model, table, reading, Roles(), options, sink=writer)
        if not isinstance(writer, sheets.FirstRows):
            return writer.finish(answer)
        checked = _evaluation(model, table, reading)
        warnings = [note for note in checked.get("notes", ()) if note.code in _WARNINGS]
        return html(
            "predictions",
            target=model.report.target,
            level=options.interval,
            scale=Accuracy.of(model).scale,
            first=writer,
            checked=checked,
            notes=answer["notes"] + warnings,
        )

    return await service.process(request, job)
