"""Judge methods on a table, without keeping a model."""

from typing import Any

from fastapi import APIRouter, Request, Response

from leastwise.answers import schemas
from leastwise.api import examples
from leastwise.api.answers import json_answer
from leastwise.api.openapi import described
from leastwise.api.request.body import Body
from leastwise.api.request.methods import Candidates, Named
from leastwise.api.request.rows import Groups, Labelled, Source, Submission, Truth, Weights
from leastwise.api.request.validation import Time, take_validation
from leastwise.api.service import Service, service_of
from leastwise.engine.comparison.bias_variance import Resampling
from leastwise.engine.methods import METHODS
from leastwise.engine.options import CrossValidation
from leastwise.features.options import TableOptions
from leastwise.models import study

router = APIRouter(prefix="/v1", tags=["choosing a method"])


@router.post("/compare", summary="Rank methods on the same folds")
@described(
    schemas.Comparison,
    options=[Labelled, Source, Candidates, TableOptions, Weights, Groups, Time, CrossValidation],
    examples=examples.COMPARISONS,
)
async def compare(request: Request) -> Response:
    service = service_of(request)
    return await service.process(request, lambda body: json_answer(comparison(service, body)))


def comparison(service: Service, body: Body) -> dict[str, Any]:
    submission = Submission.of(service, body, targets=True)
    sent = submission.sent
    candidates, validation = sent.take(Candidates).methods(), take_validation(sent)
    views = submission.views(candidates, Groups, Time, in_time=validation.split == "time")
    return study.comparison(views, candidates, validation)


@router.post("/bias-variance", summary="Resample to measure a method's bias and variance")
@described(
    schemas.BiasVariance,
    options=[Labelled, Source, Resampling, TableOptions, Weights, Truth],
    variants={name: [method] for name, method in METHODS.items()},
    examples=examples.RESAMPLINGS,
)
async def bias_variance(request: Request) -> Response:
    service = service_of(request)
    return await service.process(request, lambda body: json_answer(decomposition(service, body)))


def decomposition(service: Service, body: Body) -> dict[str, Any]:
    submission = Submission.of(service, body, targets=True)
    sent = submission.sent
    method, resampling = sent.take(METHODS[sent.take(Named).method]), sent.take(Resampling)
    return study.bias_variance(submission.training(method, Truth), method, resampling)
