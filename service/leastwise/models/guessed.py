"""Wider intervals for rows in which an average stands in for a missing cell or an unseen level.

Such a row is also off by what that feature would have added. Held-out errors show this only if
the training rows had enough gaps of the same kind.
"""

from collections.abc import Iterator
from statistics import NormalDist

import numpy as np

from leastwise.engine.arrays import Floats, Indices
from leastwise.engine.facets import Coefficients, Columns
from leastwise.features.terms.base import Scalar
from leastwise.features.terms.levels import Levels
from leastwise.models.drift import Distribution
from leastwise.models.model import Model

# With this many gaps in a column, the calibration has learned their errors.
_ENOUGH_GAPS = 20


def widen(model: Model, bounds: Columns, x: Floats, rows: Indices, level: float) -> None:
    """Widen these rows' bounds in place, as by an independent normal error on the fit's scale."""
    if model.distribution is None:
        return
    x, line = x[rows], model.fit.facet(Coefficients)
    spreads = line.feature_spreads() if line else {}
    added, least = np.zeros((2, len(rows)))
    for name, column, guessed, gaps in _guesses(model, model.distribution, x):
        if spreads:
            variance: Floats | float = spreads.get(name, 0.0) ** 2
        else:
            variance = _prediction_variance(
                model, x[guessed], column, model.distribution.typical(column)
            )
        if gaps or not model.blueprint.view.expanded:
            # The width may allow for some of it, and the effect of a gap rests on those few rows.
            least[guessed] += variance * (1 + 1 / gaps if gaps else 1)
        else:
            added[guessed] += variance
    if not (changed := added + least > 0).any():
        return
    rows, link = rows[changed], model.fit.form.link
    lower, upper = (link.forward(bounds[end][rows]) for end in ("lower", "upper"))
    if spreads:  # which are on the scale of the family's link
        slopes = model.fit.form.family.link.slope((lower + upper) / 2) ** 2
        least[changed], added[changed] = least[changed] * slopes, added[changed] * slopes
    half, z = (upper - lower) / 2, NormalDist().inv_cdf((1 + level) / 2)
    margin = np.hypot(np.maximum(half, z * least[changed] ** 0.5), z * added[changed] ** 0.5) - half
    bounds["lower"][rows] = link.inverse(lower - margin)
    bounds["upper"][rows] = link.inverse(upper + margin)


def _guesses(
    model: Model, training: Distribution, x: Floats
) -> Iterator[tuple[str, int, Indices, float]]:
    """List each feature that was guessed, with its column, its rows and its gaps in training."""
    view, seen = model.blueprint.view, set[str]()
    for column, (term, *others) in enumerate(view.factors):
        values, gaps = x[:, column], 0.0
        if others or term.column in seen:
            continue
        if isinstance(term, Levels) and model.fit.facet(Coefficients):
            guessed = (values > 0) & (values < 1)
        elif not isinstance(term, Scalar):
            continue
        elif not view.expanded:
            guessed, gaps = np.isnan(values), training.gaps(column)
        elif term.column in view.gaps:
            marks = view.positions[frozenset([(view.gap_places[term.column], 0)])]
            guessed, gaps = x[:, marks] == 1, max(training.above_least(marks), 1)
        else:
            guessed = values == term.seen.mean
        seen.add(term.column)
        if gaps < _ENOUGH_GAPS and guessed.any():
            yield term.column, column, np.flatnonzero(guessed), gaps


def _prediction_variance(model: Model, x: Floats, column: int, values: Floats) -> Floats:
    """Compute the variance of each row's prediction as one column of `x` takes these values."""
    predictions = []
    for value in values:
        x[:, column] = value
        predictions.append(model.fit.form.link.forward(model.fit.predict(x)))
    variance: Floats = np.var(predictions, axis=0)
    return np.where(np.isfinite(variance), variance, 0)
