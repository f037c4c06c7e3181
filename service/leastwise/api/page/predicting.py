"""Predictions on the page: one typed row with its reasons, and a file of rows."""

from dataclasses import dataclass
from typing import Any, Literal

from fastapi import Request, Response

from leastwise.api.page import inputs, typed
from leastwise.api.page.checking import check
from leastwise.api.page.rendering import AdvisingRouter, html
from leastwise.api.page.stored import open_model
from leastwise.api.page.summary import Accuracy, part_name, unit_exposure
from leastwise.api.request.body import Body
from leastwise.api.request.rows import Submission
from leastwise.api.service import service_of
from leastwise.core.errors import InvalidData
from leastwise.features.options import Roles, RowOptions
from leastwise.models import intervals
from leastwise.models.model import Model
from leastwise.models.predict import PredictOptions, predict
from leastwise.tables.formats.records import from_records

router = AdvisingRouter(prefix="/ui/models")

_MOST_BARS = 10
_WARNINGS = ("error_grew", "coverage_low", "drift")


@dataclass(frozen=True)
class Contribution:
    """How far one part of the model moves a typed row's prediction."""

    name: str
    cell: str  # as it was read; empty for a pair, the rest, or an empty cell
    size: float


def _options(model: Model, *, explain: bool = False) -> PredictOptions:
    level = intervals.usual_level(model)
    return PredictOptions(interval=level, explain=explain, unpredictable="null")


def _contributions(model: Model, answer: dict[str, Any], row: dict[str, Any]) -> list[Contribution]:
    """List the row's contributions, largest first. The smallest are joined, and so add up."""
    found = [
        Contribution(
            part_name(name, model),
            inputs.written(model.blueprint, name, row.get(name)),
            float(sizes[0]),
        )
        for name, sizes in answer["contributions"].items()
    ]
    found.sort(key=lambda one: -abs(one.size))
    if len(found) <= _MOST_BARS + 1:
        return found
    rest = found[_MOST_BARS:]
    others = Contribution(f"{len(rest):,} others together", "", sum(one.size for one in rest))
    return [*found[:_MOST_BARS], others]


@router.post("/{id}/row")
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
            accuracy=Accuracy.of(model),
            beyond=inputs.beyond(model.blueprint, row),
            unit_exposure=unit_exposure(model),
            answer=answer,
            contributions=_contributions(model, answer, row),
        )

    return await service_of(request).process(request, job, kind="json")


@router.post("/{id}/rows.{form}")
async def predict_file(request: Request, id: str, form: Literal["html", "csv", "xlsx"]) -> Response:
    from leastwise.api.page import sheets  # polars is slow to import

    service, model = service_of(request), await open_model(request, id)

    def job(body: Body) -> Response:
        submission = Submission.of(service, typed.as_api_options(body), targets=False)
        reading, options = submission.sent.take(RowOptions), _options(model)
        submission.sent.finish()
        writer = sheets.WRITERS[form](["*"], model.report.terms)
        if isinstance(writer, sheets.SameDialectCsv):
            blueprint = model.blueprint
            writer.trained_with_points = (blueprint.delimiter, blueprint.decimal) == (";", ".")
        table = submission.table(reading)
        answer = predict(model, table, reading, Roles(), options, sink=writer)
        if not isinstance(writer, sheets.FirstRows):
            return writer.finish(answer)
        checked = check(model, table, reading, options)
        warnings = [note for note in checked.get("notes", ()) if note.code in _WARNINGS]
        return html(
            "predictions",
            target=model.report.target,
            level=options.interval,
            accuracy=Accuracy.of(model),
            first=writer,
            checked=checked,
            notes=answer["notes"] + warnings,
        )

    return await service.process(request, job)
