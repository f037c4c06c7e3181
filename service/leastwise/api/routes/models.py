"""Make, read and delete models."""

from typing import Annotated

from fastapi import APIRouter, Path, Query, Request, Response

from leastwise import plots
from leastwise.answers import schemas
from leastwise.api import examples
from leastwise.api.answers import json_answer
from leastwise.api.keeping import keep_new, keep_update
from leastwise.api.openapi import described
from leastwise.api.request.body import Body
from leastwise.api.request.naming import Naming
from leastwise.api.request.query import query_options
from leastwise.api.request.rows import Labelled, SameTarget, Source, Submission
from leastwise.api.service import service_of
from leastwise.export import ONNX_TYPE, SQL_TYPE, ExportOptions, export
from leastwise.features.options import RowOptions
from leastwise.models import path, update
from leastwise.models.fit import Made, fit
from leastwise.models.measurement import RowOutput
from leastwise.models.model import Model
from leastwise.models.options.methods import MethodName
from leastwise.models.options.roles import Weights, take_roles
from leastwise.models.options.sent import SentOptions
from leastwise.models.report import Report
from leastwise.models.spec import FitSpec
from leastwise.models.stored import document
from leastwise.models.stored.records import StoredModel

router = APIRouter(prefix="/v1/models", tags=["models"])

Cursor = Annotated[str | None, Query(pattern="^[0-9]{1,18}$")]


@router.post("", summary="Fit a model")
@described(
    schemas.Fit,
    status=201,
    options=[Labelled, Source, *FitSpec.GROUPS, Naming],
    variants=FitSpec.VARIANTS,
    examples=examples.FITS,
)
async def fit_model(request: Request) -> Response:
    service = service_of(request)
    return await keep_new(
        request, lambda body: Submission.of(service, body, targets=True).run(FitSpec, fit)
    )


@router.get("", summary="List models")
@described(schemas.ModelPage, errors=[422])
def list_models(
    request: Request,
    limit: Annotated[int, Query(ge=1, le=1_000)] = 100,
    cursor: Cursor = None,
    method: Annotated[MethodName | None, Query(description="Only models of this method.")] = None,
    target: Annotated[str | None, Query(description="Only models of this target.")] = None,
) -> Response:
    return json_answer(service_of(request).registry.page(cursor, limit, method, target))


@router.post("/import", summary="Import an exported model, under a new id")
@described(Report, status=201, body=StoredModel, query=[Naming], examples=examples.EXPORTS)
async def import_model(request: Request) -> Response:
    def make(body: Body) -> Made:
        SentOptions({}, body.fields).finish()
        return document.imported(body.take_bytes()), {}

    return await keep_new(request, make, kind="export")


@router.get("/{id}", summary="Read a model")
@described(Report, errors=[404])
async def read_model(request: Request, id: str) -> Response:
    return json_answer((await service_of(request).model(id)).report)


@router.delete("/{id}", summary="Delete a model")
@described(status=204, errors=[404, 409])
async def delete_model(request: Request, id: str) -> Response:
    service = service_of(request)
    await service.write(request, lambda: service.registry.delete(id))
    return Response(status_code=204)


@router.post("/{id}/update", summary="Make a new model from this one and more rows")
@described(
    schemas.Fit,
    status=201,
    errors=[404, 409],
    options=[Labelled, Source, SameTarget, RowOutput, Weights, RowOptions, Naming],
    examples=examples.NEW_ROWS,
)
async def update_model(request: Request, id: str) -> Response:
    service = service_of(request)

    def make(body: Body, parent: Model) -> Made:
        submission = Submission.of(service, body, targets=True)
        sent = submission.sent
        with sent.checking_fixes():
            sent.take(SameTarget).require(parent)
            reading, output = sent.take(RowOptions), sent.take(RowOutput)
            roles = take_roles(sent, Weights)
            sent.finish()
            return update.update(parent, submission.table(reading), reading, roles, output)

    return await keep_update(request, id, make)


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


@router.get("/{id}/export", summary="The model as one versioned JSON document, as SQL or as ONNX")
@described(StoredModel, errors=[404, 422], other_types=[SQL_TYPE, ONNX_TYPE], query=[ExportOptions])
async def export_model(request: Request, id: str) -> Response:
    service = service_of(request)
    model = await service.model(id)
    options = query_options(request, ExportOptions)
    content, media_type = await service.compute(request, lambda: export(model, options))
    return Response(content, media_type=media_type)
