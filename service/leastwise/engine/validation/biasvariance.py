"""Split a method's error into bias and variance by the bootstrap (Efron and Tibshirani 1997).

Each row is predicted only by the resamples that left it out. The mean of those predictions is then
independent of the row's own noise, so their squared error splits into the error of that mean and
their variance.
"""

from dataclasses import dataclass
from typing import Annotated

import numpy as np
from pydantic import Field

from leastwise.engine.arrays import Floats, Indices, spans
from leastwise.engine.data.dataset import Dataset, sample_positions
from leastwise.engine.method import Method
from leastwise.engine.options import Options, Seed
from leastwise.errors import InvalidData, Note
from leastwise.work import afford, checkpoint, reserve

_MOST_ROWS = 100_000


class Resampling(Options):
    resamples: Annotated[int, Field(ge=5, le=10_000)] = Field(100, description="How many refits.")
    seed: Seed = 0


@dataclass(frozen=True)
class Decomposition:
    """One entry for each of `values`."""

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


class _Moments:
    """Running means and sums of squared deviations (Welford 1962), with a count for each row."""

    def __init__(self, rows: int, columns: int) -> None:
        reserve(40.0 * rows * columns, "Resampling")
        self.count = np.zeros((rows, 1))
        self.mean, self.squares = np.zeros((2, rows, columns))

    def add(self, rows: slice | Indices, values: Floats) -> None:
        self.count[rows] += 1
        deviation = values - self.mean[rows]
        self.mean[rows] += deviation / self.count[rows]
        self.squares[rows] += deviation * (values - self.mean[rows])

    @property
    def variance(self) -> Floats:
        return self.squares / (self.count - 1)


def decompose(method: Method, data: Dataset, options: Resampling) -> Decomposition:
    data, notes = data.bounded(_MOST_ROWS, options.seed)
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
    predictions, coefficients = _Moments(len(watched), len(values)), _Moments(len(values), terms)
    train_mse = np.zeros(len(values))
    for chunk in spans(options.resamples, min(10, 1_000_000 // rows.x.size)):
        draws = generator.integers(len(rows), size=(chunk.stop - chunk.start, len(rows)))
        resamples = [data.like(rows.take(drawn), is_fold=True) for drawn in draws]
        for drawn, refit in zip(draws, method.refit_each(resamples, values), strict=True):
            checkpoint()
            unseen = np.flatnonzero(np.bincount(drawn, minlength=len(rows))[watched] == 0)
            predictions.add(unseen, refit.predict(probes.x[unseen]))
            train_mse += refit.train_mse / options.resamples
            if refit.coefficients is not None:
                coefficients.add(slice(None), refit.coefficients)

    known = predictions.count[:, 0] > 1
    if not known.any():
        raise InvalidData("No row was left out of two resamples. Send more rows or more resamples.")
    shares = probes.w[known] / probes.w[known].sum()
    mean, variance = predictions.mean[known], predictions.variance[known]

    def error_of_mean(targets: Floats) -> Floats:
        """Less the part that comes only from averaging finitely many resamples."""
        errors = (targets[known, None] - mean) ** 2 - variance / predictions.count[known]
        return np.maximum(shares @ errors, 0)

    truth, test_errors = probes.truth, (probes.y[known, None] - mean) ** 2
    return Decomposition(
        method=method,
        values=values,
        coefficient_std=np.sqrt(coefficients.variance) if coefficients.count.any() else None,
        train_mse=train_mse,
        test_mse=shares @ (test_errors + (predictions.squares / predictions.count)[known]),
        variance=shares @ variance,
        bias2_plus_noise=error_of_mean(probes.y),
        bias2=None if truth is None else error_of_mean(truth),
        noise=None
        if truth is None
        else np.full(len(values), shares @ (probes.y - truth)[known] ** 2),
        notes=notes,
    )
