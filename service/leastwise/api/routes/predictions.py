"""Predict new rows, and evaluate rows that come with their targets."""

import re
from functools import partial
from typing import Any

import numpy as np
from fastapi import APIRouter, Request, Response

from leastwise.answers import schemas
from leastwise.api import examples
from leastwise.api.answers import json_answer
from leastwise.api.openapi import described
from leastwise.api.request.body import Body
from leastwise.api.request.rows import Inline, Labelled, SameTarget, Source, Submission
from leastwise.api.scored.as_json import JsonWriter
from leastwise.api.scored.writer import CSV, JSON, PARQUET, AnswerWriter, Keep, accepted_type
from leastwise.api.service import service_of
from leastwise.features.options import RowOptions
from leastwise.models import predict
from leastwise.models.measurement import Listed
from leastwise.models.model import Model
from leastwise.models.options.roles import Weights, take_roles
from leastwise.models.predict import PredictOptions

router = APIRouter(prefix="/v1/models", tags=["predictions"])

_QUICK_BYTES = 256 * 1024
# A t interval costs the square of the terms for each row.
_QUICK_EXACT_TERMS = 100
_LEVEL = re.compile(r"0\.[0-9]+")


def is_quick(model: Model, body: Body) -> bool:
    """Tell whether the prediction takes so little time that a thread would only add to it."""
    report, content = model.report, body.content
    if not (model.fit.predictor.is_quick and body.kind == "json" and isinstance(content, bytes)):
        return False
    if len(content) * len(report.terms) > _QUICK_BYTES * len(report.features):
        return False
    if not report.inference or len(report.terms) <= _QUICK_EXACT_TERMS:
        return True
    return not (body.fields or b"interval" in content or b"quantiles" in content)


def _is_quick_to_evaluate(model: Model, body: Body) -> bool:
    """Tell the same of an evaluation, which always has an interval and may name a `source`."""
    is_narrow = len(model.report.terms) <= _QUICK_EXACT_TERMS
    return is_narrow and is_quick(model, body) and not (body.fields or "source" in body.values())


def _bare_answer(model: Model, body: Body) -> dict[str, Any] | None:
    """Answer a request that has its rows, perhaps an interval, and nothing else."""
    values = body.values()
    level = values.get("interval")
    if len(values) != 1 + ("interval" in values):
        return None
    if body.fields:
        (name, text), *others = body.fields
        if others or len(values) > 1 or name != "interval" or not _LEVEL.fullmatch(text):
            return None
        level = float(text)
    rows = values.get("x")
    # Records under `x`, like a matrix under `data`, take the full reading.
    if not isinstance(rows, np.ndarray) and not isinstance(rows := values.get("data"), list):
        return None
    return predict.bare_answer(model, rows, level)


def _writer(media_type: str) -> type[AnswerWriter]:
    if media_type == JSON:
        return JsonWriter
    from leastwise.api.scored.as_table import CsvWriter, ParquetWriter  # polars is slow to import

    return CsvWriter if media_type == CSV else ParquetWriter


async def _score(request: Request, name: str, *, evaluate: bool) -> Response:
    service = service_of(request)
    model = await service.model(name)
    media_type = accepted_type(request.scope["header_values"].get(b"accept", b""))
    as_table = media_type != JSON

    def job(body: Body) -> Response:
        if not (evaluate or as_table) and (bare := _bare_answer(model, body)):
            return json_answer(bare)
        submission = Submission.of(service, body, targets=evaluate)
        sent, per_row = submission.sent, True
        with sent.checking_fixes():
            reading, options, roles = (
                sent.take(RowOptions),
                sent.take(PredictOptions),
                take_roles(sent, Weights),
            )
            keep = sent.take(Keep).keep or []
            if evaluate:
                sent.take(SameTarget).require(model)
                per_row = sent.take(Listed).predictions or as_table or bool(keep)
            sent.finish()
            table = submission.table(reading)
            in_pieces = as_table or keep or (per_row and table.form == "file")
            writer = _writer(media_type)(keep, model.report.terms) if in_pieces else None
            answer = predict.predict(
                model,
                table,
                reading,
                roles,
                options,
                evaluate=evaluate,
                per_row=per_row,
                sink=writer,
            )
        return writer.finish(answer) if writer else json_answer(answer)

    rule = _is_quick_to_evaluate if evaluate else is_quick
    return await service.process(request, job, is_quick=None if as_table else partial(rule, model))


@router.post("/{id}/predict", name="predict", summary="Predict new rows")
@described(
    schemas.Prediction,
    errors=[404],
    other_types=[CSV, PARQUET],
    options=[Inline, PredictOptions, Keep, Weights, RowOptions],
    examples=examples.PREDICTIONS,
)
async def predict_rows(request: Request, id: str) -> Response:
    return await _score(request, id, evaluate=False)


@router.post("/{id}/evaluate", summary="Measure the error on rows that come with their targets")
@described(
    schemas.Evaluation,
    errors=[404],
    other_types=[CSV, PARQUET],
    options=[Labelled, Source, SameTarget, Listed, PredictOptions, Keep, Weights, RowOptions],
    examples=examples.NEW_ROWS,
)
async def evaluate(request: Request, id: str) -> Response:
    return await _score(request, id, evaluate=True)
