"""Fit models, and use them."""

from typing import Annotated

import orjson
from fastapi import APIRouter, Path, Query, Request, Response
from pydantic import Field

from leastwise import plots, schemas
from leastwise.api import examples
from leastwise.api.answers import created, csv_answer, json_answer, wants_csv
from leastwise.api.body import Body
from leastwise.api.choice import Candidates, NamedOrAuto
from leastwise.api.intake import Groups, Inline, Intake, Labelled, Source, Weights
from leastwise.api.openapi import described
from leastwise.api.service import service_of
from leastwise.engine.folds import CrossValidation
from leastwise.engine.methods import METHODS
from leastwise.engine.options import Options
from leastwise.errors import InvalidRequest, quoted
from leastwise.models import document, fit, path, predict, update
from leastwise.models.assemble import FitOutput, Listed, RowOutput
from leastwise.models.model import Model
from leastwise.models.predict import PredictOptions
from leastwise.models.report import Report
from leastwise.tables import ReadOptions, TableOptions

router = APIRouter(prefix="/v1/models", tags=["models"])

_QUICK_BYTES = 256 * 1024

Cursor = Annotated[str | None, Query(pattern="^[0-9]{1,18}$")]


class SameTarget(Options):
    target: str | None = Field(None, description="If given, it must be the model's own target.")

    def require(self, model: Model) -> None:
        if self.target is not None and self.target.casefold() != model.report.target.casefold():
            raise InvalidRequest(
                f"The model's target is {quoted(model.report.target)}. Give the column that name."
            )


@router.post("", summary="Fit a model")
@described(
    schemas.Fit,
    status=201,
    options=[Labelled, Source, TableOptions, Weights, Groups, CrossValidation, FitOutput],
    variants={name: [method] for name, method in METHODS.items()} | {"auto": [Candidates]},
    examples=examples.FITS,
)
async def fit_model(request: Request) -> Response:
    service = service_of(request)

    def job(body: Body) -> Response:
        intake = Intake.of(service, body, targets=True)
        given = intake.given
        name = given.take(NamedOrAuto).method
        method = None if name == "auto" else given.take(METHODS[name])
        candidates = [] if method else given.take(Candidates).methods()
        validated = given.mentions(CrossValidation) or given.mentions(Groups)
        validation, output = given.take(CrossValidation), intake.output(FitOutput)
        training = intake.training(method, Groups)
        if method:
            model, rows = fit.fit(training, method, validation if validated else None, output)
        else:
            model, rows = fit.fit_best(training, candidates, validation, output)
        answer = created(model, rows)
        service.registry.add(model)
        return answer

    return await service.process(request, job)


@router.get("", summary="List models")
@described(schemas.ModelPage, errors=[422])
def list_models(
    request: Request,
    limit: Annotated[int, Query(ge=1, le=1_000)] = 100,
    cursor: Cursor = None,
) -> Response:
    listings, later = service_of(request).registry.page(cursor, limit)
    return json_answer({"models": [orjson.Fragment(item) for item in listings], "next": later})


@router.post("/import", summary="Import an exported model, under a new id")
@described(Report, status=201, body=Model)
async def import_model(request: Request) -> Response:
    service = service_of(request)

    def job(body: Body) -> Response:
        model = document.imported(body.take_bytes())
        service.registry.add(model)
        return created(model, {})

    return await service.process(request, job, kind="export")


@router.get("/{id}", summary="Read a model")
@described(Report, errors=[404])
async def read_model(request: Request, id: str) -> Response:
    return json_answer((await service_of(request).model(id)).report)


@router.delete("/{id}", summary="Delete a model")
@described(status=204, errors=[404, 409])
def delete_model(request: Request, id: str) -> Response:
    service_of(request).registry.delete(id)
    return Response(status_code=204)


def is_quick(model: Model, body: Body) -> bool:
    """Will the prediction take so little time that a thread would only add to it?"""
    if model.line is None or body.kind != "json" or not isinstance(body.content, bytes):
        return False
    report, content = model.report, body.content
    if len(content) * len(report.terms) > _QUICK_BYTES * len(report.features):
        return False
    # Looking for one letter is far faster than looking for a word.
    return not (report.inference and (body.fields or (b"v" in content and b"interval" in content)))


async def _score(request: Request, name: str, *, evaluate: bool) -> Response:
    service = service_of(request)
    model = await service.model(name)
    as_csv = wants_csv(request.scope["header_values"].get(b"accept", b""))

    def job(body: Body) -> Response:
        if not (evaluate or as_csv or body.fields) and body.values().keys() == {"x"}:
            found = predict.bare_matrix(model, body.values()["x"])
            if found is not None:
                return json_answer({"predictions": found, "notes": ()})
        intake = Intake.of(service, body, targets=evaluate)
        given, per_row = intake.given, True
        reading, options, roles = (
            given.take(ReadOptions),
            given.take(PredictOptions),
            intake.roles(Weights),
        )
        if evaluate:
            given.take(SameTarget).require(model)
            per_row = intake.output(Listed).predictions or as_csv
        given.finish()
        table = intake.table(reading)
        answer = predict.predict(
            model, table, reading, roles, options, evaluate=evaluate, per_row=per_row
        )
        return csv_answer(answer, model.report.terms) if as_csv else json_answer(answer)

    return await service.process(
        request, job, is_quick=lambda body: not (evaluate or as_csv) and is_quick(model, body)
    )


@router.post("/{id}/predict", name="predict", summary="Predict new rows")
@described(
    schemas.Prediction,
    errors=[404],
    other_types=["text/csv"],
    options=[Inline, PredictOptions, Weights, ReadOptions],
    examples=examples.PREDICTIONS,
)
async def predict_rows(request: Request, id: str) -> Response:
    return await _score(request, id, evaluate=False)


@router.post("/{id}/evaluate", summary="Measure the error on rows that come with their targets")
@described(
    schemas.Evaluation,
    errors=[404],
    other_types=["text/csv"],
    options=[Labelled, Source, SameTarget, Listed, PredictOptions, Weights, ReadOptions],
    examples=examples.NEW_ROWS,
)
async def evaluate(request: Request, id: str) -> Response:
    return await _score(request, id, evaluate=True)


@router.post("/{id}/update", summary="Make a new model from this one and more rows")
@described(
    schemas.Fit,
    status=201,
    errors=[404],
    options=[Labelled, Source, SameTarget, RowOutput, Weights, ReadOptions],
    examples=examples.NEW_ROWS,
)
async def update_model(request: Request, id: str) -> Response:
    service = service_of(request)
    parent = await service.model(id)

    def job(body: Body) -> Response:
        intake = Intake.of(service, body, targets=True)
        intake.given.take(SameTarget).require(parent)
        reading, output, roles = (
            intake.given.take(ReadOptions),
            intake.output(RowOutput),
            intake.roles(Weights),
        )
        intake.given.finish()
        model, rows = update.update(parent, intake.table(reading), reading, roles, output)
        answer = created(model, rows)
        service.registry.add(model)
        return answer

    return await service.process(request, job)


@router.get("/{id}/path", summary="Coefficients and errors along the tuning parameter")
@described(schemas.CoefficientPath, errors=[404, 422])
async def read_path(request: Request, id: str) -> Response:
    service = service_of(request)
    model = await service.model(id)
    return await service.compute(request, lambda: json_answer(path.path_of(model)))


@router.get("/{id}/plots/{kind}.{format}", summary="Draw a plot")
@described(errors=[404, 422], other_types=list(plots.MEDIA_TYPES.values()))
async def read_plot(
    request: Request,
    id: str,
    kind: Annotated[str, Path(json_schema_extra={"enum": list(plots.KINDS)})],
    format: Annotated[str, Path(json_schema_extra={"enum": list(plots.MEDIA_TYPES)})],
) -> Response:
    service = service_of(request)
    model = await service.model(id)
    image = await service.compute(request, lambda: plots.of_model(model, kind, format))
    return Response(image, media_type=plots.MEDIA_TYPES[format])


@router.get("/{id}/export", summary="The model as one versioned JSON document")
@described(Model, errors=[404])
async def export_model(request: Request, id: str) -> Response:
    service = service_of(request)
    model = await service.model(id)
    content = await service.compute(request, lambda: document.dump(model))
    return Response(content, media_type="application/json")
