"""Split a method's error into bias and variance by the bootstrap (Efron and Tibshirani 1997).

Each row is predicted only by the resamples that left it out. The mean of those predictions is then
independent of the row's own noise, so their squared error splits into the error of that mean and
their variance.
"""

from dataclasses import dataclass
from typing import Annotated

import numpy as np
from pydantic import Field

from leastwise.core.errors import InvalidData, Note, counted
from leastwise.core.work import afford, checkpoint, reserve
from leastwise.engine.arrays import Floats, Indices, spans
from leastwise.engine.data.dataset import Dataset, sample_positions
from leastwise.engine.data.imputation import refilled_fold
from leastwise.engine.data.sample import RowSample, most_refitted
from leastwise.engine.method import Method
from leastwise.engine.options import Options, Seed
from leastwise.engine.resampling.copies import originals

# At least a tenth of the rows are left out of each resample.
_MOST_RESTORED = 0.72
# A prediction counts as at most this many ranges of the targets beyond them.
_MARGIN = 0.5
# A value that has no answer for more of the left-out rows than this allows has no errors.
_LEAST_ANSWERED = 0.9


class Resampling(Options):
    """The options of the bootstrap."""

    resamples: Annotated[int, Field(ge=5, le=10_000)] = Field(100, description="How many refits.")
    seed: Seed = 0


@dataclass(frozen=True)
class Decomposition:
    """The error split into bias and variance, with one entry for each of `values`."""

    method: Method
    values: Floats
    coefficient_std: Floats | None
    train_mse: Floats
    test_mse: Floats
    variance: Floats
    bias2_plus_noise: Floats
    bias2: Floats | None
    noise: Floats | None
    notes: list[Note]


class _RunningMoments:
    """Running means and sums of squared deviations (Welford 1962), which pass over NaN."""

    def __init__(self, rows: int, columns: int) -> None:
        reserve(56.0 * rows * columns, "Resampling")
        self.count, self.mean, self.squares = np.zeros((3, rows, columns))

    def add(self, rows: slice | Indices, values: Floats) -> None:
        known, mean = ~np.isnan(values), self.mean[rows]
        self.count[rows] += known
        deviation = np.where(known, values - mean, 0)
        step = deviation / np.maximum(self.count[rows], 1)
        self.mean[rows] = mean + step
        self.squares[rows] += deviation * (deviation - step)

    @property
    def variance(self) -> Floats:
        return self.squares / (self.count - 1)


def _draws(generator: np.random.Generator, units: Indices, terms: int) -> Indices:
    """Draw how often each row is in one resample. A row and its copies go together.

    The bootstrap leaves out 37% of the rows. With nearly as many terms as rows, what is left would
    be all but singular, so only that share of the spare rows is left out.
    """
    count = int(units.max()) + 1
    times = np.bincount(generator.integers(count, size=count), minlength=count)
    restored = min(terms / count, _MOST_RESTORED) if terms < count else 0.0
    times[(times == 0) & (generator.random(count) < restored)] = 1
    return times[units]


def decompose(method: Method, data: Dataset, options: Resampling) -> Decomposition:
    sample = RowSample.of(data, most_refitted(data))
    data, notes = sample.data, list(sample.notes)
    rows, terms = data.rows, len(data.names)
    method, values, more = method.values_to_resample(data)
    notes += more
    watched = sample_positions(len(rows), 400 if method.is_local else 5_000, options.seed)
    if len(watched) < len(rows):
        message = f"Out-of-sample errors are those of a seeded sample of {len(watched):,} rows."
        notes.append(Note(code="sampled", message=message))
    each = method.operations(len(rows), terms) + 4.0 * len(rows) * terms * min(terms, len(rows))
    each += len(values) * len(watched) * method.query_operations(len(rows), terms)
    afford(options.resamples * each, "Resampling", "Use fewer resamples, values or rows.")

    probes, generator = rows.take(watched), np.random.default_rng(options.seed)
    predictions, coefficients = (
        _RunningMoments(len(watched), len(values)),
        _RunningMoments(len(values), terms),
    )
    train_mse = np.zeros(len(values))
    units, times_unseen = originals(data), np.zeros((len(watched), 1))
    units = np.arange(len(rows)) if units is None else units
    margin = _MARGIN * np.ptp(rows.y)
    low, high, wild = rows.y.min() - margin, rows.y.max() + margin, 0
    for chunk in spans(options.resamples, min(10, 1_000_000 // rows.x.size)):
        draws = [_draws(generator, units, terms) for _ in range(chunk.start, chunk.stop)]
        drawn = (rows.take(np.arange(len(rows)).repeat(times)) for times in draws)
        resamples = [refilled_fold(data.like(resample, is_fold=True)) for resample in drawn]
        refits = method.refit_each([resample for resample, _ in resamples], values)
        for times, (_, refill), refit in zip(draws, resamples, refits, strict=True):
            checkpoint()
            unseen = np.flatnonzero(times[watched] == 0)
            found = refit.predict(refill.columns(probes.x[unseen]) if refill else probes.x[unseen])
            wild += int(np.count_nonzero((found < low) | (found > high))) if margin else 0
            predictions.add(unseen, found.clip(low, high))
            times_unseen[unseen] += 1
            train_mse += refit.train_mse / options.resamples
            if refit.coefficients is not None:
                coefficients.add(slice(None), refit.coefficients)
    if wild:
        message = (
            f"{counted(wild, 'prediction')} from nearly singular resamples fell far outside the "
            f"targets' range, and count as {low:.4g} or {high:.4g}."
        )
        notes.append(Note(code="predictions_bounded", message=message))

    if not (times_unseen > 1).any():
        raise InvalidData("No row was left out of two resamples. Send more rows or more resamples.")
    counts, mean, variance = predictions.count, predictions.mean, predictions.variance
    weights = probes.w[:, None] * (counts > 1)
    is_answered = counts.sum(axis=0) >= _LEAST_ANSWERED * times_unseen.sum()

    def over_rows(errors: Floats) -> Floats:
        totals = np.where(counts > 1, weights * errors, 0).sum(axis=0)
        return np.where(is_answered, totals / weights.sum(axis=0), np.nan)

    def error_of_mean(targets: Floats) -> Floats:
        """Compute the mean prediction's error, less what finitely many resamples add."""
        return np.maximum(over_rows((targets[:, None] - mean) ** 2 - variance / counts), 0)

    truth = probes.truth
    return Decomposition(
        method=method,
        values=values,
        coefficient_std=np.sqrt(coefficients.variance) if coefficients.count.any() else None,
        train_mse=train_mse,
        test_mse=over_rows((probes.y[:, None] - mean) ** 2 + predictions.squares / counts),
        variance=over_rows(variance),
        bias2_plus_noise=error_of_mean(probes.y),
        bias2=None if truth is None else error_of_mean(truth),
        noise=None if truth is None else over_rows((probes.y - truth)[:, None] ** 2),
        notes=notes,
    )
