"""Look inside a model: its effects, its members, and tests of its coefficients."""

from typing import Any

from fastapi import APIRouter, Request, Response

from leastwise.answers import schemas
from leastwise.api import examples
from leastwise.api.answers import json_answer
from leastwise.api.openapi import described
from leastwise.api.request.body import Body
from leastwise.api.request.query import query_options
from leastwise.api.scored.writer import CSV, accepted_type
from leastwise.api.service import service_of
from leastwise.models.effects import WhichMember, effects_of
from leastwise.models.hypotheses import Hypotheses, wald_test
from leastwise.models.members import Paging, members_page

router = APIRouter(prefix="/v1/models", tags=["models"])


@router.get("/{id}/effects", summary="Each curve, table of levels and pair of a model")
@described(schemas.Effects, errors=[404, 422], query=[WhichMember])
async def read_effects(request: Request, id: str) -> Response:
    service = service_of(request)
    model, member = await service.model(id), query_options(request, WhichMember).member
    return await service.compute(request, lambda: json_answer(effects_of(model, member)))


@router.get("/{id}/members", summary="Each member of a model fitted with `by`, as JSON or CSV")
@described(schemas.MemberPage, errors=[404, 422], other_types=[CSV], query=[Paging])
async def read_members(request: Request, id: str) -> Response:
    service = service_of(request)
    model, paging = await service.model(id), query_options(request, Paging)
    is_csv = accepted_type(request.headers.get("accept", "").encode("latin-1")) == CSV

    def answer() -> Response:
        page = members_page(model, paging, whole=is_csv)
        return _csv_answer(page, model.report.terms) if is_csv else json_answer(page)

    return await service.compute(request, answer)


def _csv_answer(page: dict[str, Any], terms: list[str]) -> Response:
    import polars as pl  # here, as it would slow the start

    from leastwise.api.scored.as_table import csv_header, defused

    columns = _columns(page["members"], terms)
    frame = pl.DataFrame(columns, strict=False)
    frame = frame.with_columns(key=defused(frame["key"].cast(pl.String)))
    content = csv_header(tuple(frame.columns), ",") + frame.write_csv(include_header=False).encode()
    headers = {"Leastwise-Next": page["next"]} if page["next"] else None
    return Response(content, headers=headers, media_type=CSV)


def _columns(members: list[dict[str, Any]], terms: list[str]) -> dict[str, list[Any]]:
    """Arrange the members by column. A term with the name of another gets an underscore."""
    columns = {name: [own[name] for own in members] for name in ("key", "n_rows", "pooled")}
    for part in ("params", "metrics"):
        for name in dict.fromkeys(name for own in members for name in own[part]):
            columns[name] = [own[part].get(name) for own in members]
    if members and members[0]["coefficients"] is not None:
        lines = zip(*([own["intercept"], *own["coefficients"]] for own in members), strict=True)
        for name, values in zip(["intercept", *terms], lines, strict=True):
            while name in columns:
                name += "_"
            columns[name] = list(values)
    return columns


@router.post("/{id}/test", summary="Test linear hypotheses on the coefficients")
@described(schemas.HypothesisTest, errors=[404], body=Hypotheses, examples=examples.HYPOTHESES)
async def test_coefficients(request: Request, id: str) -> Response:
    service = service_of(request)
    model = await service.model(id)

    def job(body: Body) -> Response:
        return json_answer(wald_test(model, body.options(Hypotheses).hypotheses))

    return await service.process(request, job, kind="json")
