"""Judge methods on a table, without keeping a model."""

from collections.abc import Callable
from typing import TypeVar

from fastapi import APIRouter, Request, Response

from leastwise.answers import schemas
from leastwise.api import examples, jobs
from leastwise.api.openapi import described
from leastwise.api.request.rows import Labelled, Source, Submission
from leastwise.api.service import service_of
from leastwise.models import study
from leastwise.models.spec import BiasVarianceSpec, ComparisonSpec, Spec
from leastwise.tables.table import Table

S = TypeVar("S", bound=Spec)

router = APIRouter(prefix="/v1", tags=["choosing a method"])


@router.post("/compare", summary="Rank methods on the same folds")
@described(
    schemas.Comparison,
    options=[Labelled, Source, *ComparisonSpec.GROUPS],
    may_be_job=True,
    examples=examples.COMPARISONS,
)
async def compare(request: Request) -> Response:
    return await _answer(request, ComparisonSpec, study.comparison)


@router.post("/bias-variance", summary="Resample to measure a method's bias and variance")
@described(
    schemas.BiasVariance,
    options=[Labelled, Source, *BiasVarianceSpec.GROUPS],
    variants=BiasVarianceSpec.VARIANTS,
    may_be_job=True,
    examples=examples.RESAMPLINGS,
)
async def bias_variance(request: Request) -> Response:
    return await _answer(request, BiasVarianceSpec, study.bias_variance)


async def _answer(request: Request, kind: type[S], work: Callable[[Table, S], object]) -> Response:
    service = service_of(request)

    return await jobs.study(
        request, lambda body: Submission.of(service, body, targets=True).run(kind, work)
    )
