"""Judge methods on a table, without keeping a model."""

from typing import Any

from fastapi import APIRouter, Request, Response

from leastwise.answers import schemas
from leastwise.api import examples
from leastwise.api.answers import json_answer
from leastwise.api.openapi import described
from leastwise.api.request.body import Body
from leastwise.api.request.rows import Labelled, Source, Submission
from leastwise.api.service import Service, service_of
from leastwise.models import study
from leastwise.models.spec import BiasVarianceSpec, ComparisonSpec

router = APIRouter(prefix="/v1", tags=["choosing a method"])


@router.post("/compare", summary="Rank methods on the same folds")
@described(
    schemas.Comparison,
    options=[Labelled, Source, *ComparisonSpec.GROUPS],
    examples=examples.COMPARISONS,
)
async def compare(request: Request) -> Response:
    service = service_of(request)
    return await service.process(request, lambda body: json_answer(comparison(service, body)))


def comparison(service: Service, body: Body) -> dict[str, Any]:
    return Submission.of(service, body, targets=True).run(
        ComparisonSpec,
        lambda table, spec: study.comparison(spec.views(table), spec.candidates, spec.validation),
    )


@router.post("/bias-variance", summary="Resample to measure a method's bias and variance")
@described(
    schemas.BiasVariance,
    options=[Labelled, Source, *BiasVarianceSpec.GROUPS],
    variants=BiasVarianceSpec.VARIANTS,
    examples=examples.RESAMPLINGS,
)
async def bias_variance(request: Request) -> Response:
    service = service_of(request)
    return await service.process(request, lambda body: json_answer(decomposition(service, body)))


def decomposition(service: Service, body: Body) -> dict[str, Any]:
    return Submission.of(service, body, targets=True).run(
        BiasVarianceSpec,
        lambda table, spec: study.bias_variance(
            spec.views(table).of(spec.method), spec.method, spec.resampling
        ),
    )
