"""One pass over encoded rows: predictions, intervals, diagnostics and residuals."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from typing import Any, Protocol

import numpy as np

from leastwise.core.work import reserve
from leastwise.engine.arrays import Floats, Indices, Mask
from leastwise.engine.data.rows import Rows
from leastwise.engine.facets import Columns, LocalLines
from leastwise.engine.method import Fit, facet_of, held_at_limits
from leastwise.engine.metrics import Residuals
from leastwise.engine.response.family import GAUSSIAN
from leastwise.engine.response.links import Link
from leastwise.features.encoded import Batch, Encoded
from leastwise.features.flags import Flags, with_limited
from leastwise.models.evaluation import Checkup
from leastwise.tables.table import Table

_FURTHEST = 100  # rows of each batch, among which outliers are looked for

# More columns, from a batch's terms, targets, weights and predictions.
Extra = Callable[[Batch, Floats], Columns]
# Counts from the rows that have a target and a prediction, and from their columns.
Check = Callable[[Rows, Columns, Flags | None], Checkup]


class Sink(Protocol):
    """Takes the columns of each batch in turn, so that they need not be held together."""

    def begin(self, table: Table) -> None: ...

    def add(self, columns: Columns, flags: Flags | None) -> None: ...


@dataclass
class Scores:
    """What scoring found, for one batch or for all."""

    columns: Columns = field(default_factory=dict)  # one entry for each row sent
    residuals: Residuals | None = None
    checkup: Checkup | None = None
    # Rows, counted from 0, that have every feature and still no prediction.
    failed: list[int] = field(default_factory=list)
    flags: Flags | None = None  # one for each row sent, if any row has one
    # In a fit, the rows furthest from it on its own scale, and their weighted distances.
    furthest: tuple[Indices, Floats] = (np.zeros(0, np.intp), np.zeros(0))

    def add(self, batch: "Scores", start: int) -> None:
        """Add all but the columns and flags of a batch whose first row is `start`."""
        self.failed += [start + row for row in batch.failed]
        if batch.residuals:
            self.residuals = batch.residuals + self.residuals if self.residuals else batch.residuals
        if batch.checkup:
            self.checkup = batch.checkup + self.checkup if self.checkup else batch.checkup
        (rows, distances), (more_rows, more_distances) = self.furthest, batch.furthest
        self.furthest = np.append(rows, start + more_rows), np.append(distances, more_distances)


def score(
    fit: Fit,
    encoded: Encoded,
    *,
    per_row: bool,
    local: bool = False,
    extra: Extra | None = None,
    check: Check | None = None,
    sink: Sink | None = None,
) -> Scores:
    """Predict the rows, and measure those with targets. A `sink` gets the columns and flags."""
    if per_row and (count := (max if sink else sum)(encoded.sizes)) > 10_000:
        kept = facet_of(fit, LocalLines).kept_rows if local else None
        width = 1 + 3 * (extra is not None) + (kept.x.shape[1] if kept else 0)
        reserve(
            (16 if sink else 64) * count * width,
            "The answer for each row (predictions=false leaves it out)",
        )
    scorer = partial(_score_batch, fit, per_row, local, extra, check)
    if len(encoded.sizes) == 1 and not sink:
        return next(encoded.batches.map(scorer))
    total, pieces, start = Scores(), [], 0
    for scores, size in zip(encoded.batches.map(scorer), encoded.sizes, strict=True):
        if sink:
            sink.add(scores.columns, scores.flags)
            scores.columns, scores.flags = {}, None
        pieces.append(scores.columns)
        total.add(scores, start)
        if scores.flags is not None:
            if total.flags is None:
                total.flags = np.zeros(sum(encoded.sizes), np.uint8)
            total.flags[start : start + size] = scores.flags
        start += size
    total.columns = {name: np.concatenate([piece[name] for piece in pieces]) for name in pieces[0]}
    return total


def _score_batch(
    fit: Fit, per_row: bool, local: bool, extra: Extra | None, check: Check | None, batch: Batch
) -> Scores:
    columns, known = _predict_batch(fit, batch, local=local), batch.predictable
    predictions = columns["predictions"]
    answered = np.isfinite(predictions)
    scores, complete = Scores(), np.count_nonzero(answered) == len(answered)
    if not complete:
        scores.failed = np.flatnonzero(~answered if known is None else known & ~answered).tolist()
        predictions[~answered] = np.nan
    if per_row:
        scores.flags = with_limited(batch.flags, held_at_limits(fit, batch.x, predictions))
        scores.columns = columns = columns | extra(batch, predictions) if extra else columns
    counted = answered if batch.usable is None else answered & batch.usable
    if batch.y is None or not np.count_nonzero(counted):
        return scores

    used: Any = slice(None) if complete and batch.usable is None else np.flatnonzero(counted)
    y, weights = batch.y[used], None if batch.weights is None else batch.weights[used]
    scores.residuals = Residuals.of(predictions[used], y, weights, fit.form.family)
    if check:
        flags = None if batch.flags is None else batch.flags[used]
        answers = {name: own[used] for name, own in columns.items()}
        scores.checkup = check(Rows(batch.x[used], y, weights), answers, flags)
    elif fit.form.family == GAUSSIAN:  # the others expect large errors, or are not moved by them
        scores.furthest = _furthest(fit.form.link, batch, predictions, counted)
    return scores


def _predict_batch(fit: Fit, batch: Batch, *, local: bool) -> Columns:
    """Predict the rows that have what the model needs, and give the others NaN."""
    known = batch.predictable
    if known is None:
        return _predict_rows(fit, batch.x, local=local)
    if fit.predictor.is_quick:  # cheaper than copying the complete rows
        return {"predictions": np.where(known, fit.predict(batch.x), np.nan)}
    present = np.flatnonzero(known)
    found = _predict_rows(fit, batch.x[present], local=local)
    return {name: scattered(values, present, len(known)) for name, values in found.items()}


def _predict_rows(fit: Fit, x: Floats, *, local: bool) -> Columns:
    if local:
        columns = facet_of(fit, LocalLines).local_coefficients(x)
        return columns | {"predictions": fit.form.domain(columns["predictions"])}
    return {"predictions": fit.predict(x)}


def _furthest(
    link: Link, batch: Batch, predictions: Floats, counted: Mask
) -> tuple[Indices, Floats]:
    assert batch.y is not None
    distances = np.abs(link.forward(batch.y) - link.forward(predictions))
    if batch.weights is not None:
        distances *= np.sqrt(batch.weights)
    distances[~(counted & np.isfinite(distances))] = 0
    rows = distances.argpartition(-min(_FURTHEST, len(distances)))[-_FURTHEST:]
    return rows, distances[rows]


def scattered(values: Floats, rows: Indices, count: int) -> Floats:
    """Put `values` at these of `count` rows, and NaN at the rest."""
    full = np.full((count, *values.shape[1:]), np.nan)
    full[rows] = values
    return full
