"""Keep the whole prediction from falling, or from rising, with a feature.

The slope in a feature is its curve's plus those of its pairs. Between two knots, each pair's is
least at one of its other axis's slots, so the promise is a finite set of linear constraints. The
coefficients are solved under those that they break (Kelley's cutting planes, 1960). What little is
then left, or what an update undoes, is mended in the curve by isotonic regression.
"""

from collections.abc import Mapping
from dataclasses import replace
from functools import reduce

import numpy as np
import scipy

from leastwise.core.work import checkpoint
from leastwise.engine.additive.axes import Axis
from leastwise.engine.additive.matrix import ModelMatrix
from leastwise.engine.additive.model import AdditiveModel
from leastwise.engine.additive.posterior import Posterior
from leastwise.engine.arrays import Floats
from leastwise.engine.data.design import Design
from leastwise.engine.method import Method
from leastwise.engine.response.options import FamilyOptions
from leastwise.engine.response.response import Response

# 1 for each feature with which the prediction must not fall, and −1 if it must not rise.
Signs = Mapping[int, int]

_MOST_ROUNDS = 25
_SLIGHT_FALL = 1e-4  # between two knots, over the noise's standard deviation
_STEP = 1e-6  # of the span of a correction's knots, over which a slope is taken


def signs_of(method: Method, design: Design) -> Signs:
    if not (isinstance(method, FamilyOptions) and method.is_constrained):
        return {}
    return {feature: int(sign) for feature, sign in enumerate(method.signs(design)) if sign}


def _rises(axis: Axis, table: Floats, points: Floats) -> Floats:
    """Return each row of a table's rise from one point of the axis to the next."""
    return np.diff([np.interp(points, axis.knots, values[:-1]) for values in table])


class _Slopes:
    """The rises of the columns that hold one feature, between all the knots of their axes."""

    def __init__(self, matrix: ModelMatrix, feature: int, sign: int) -> None:
        places = {
            block: place
            for block in matrix.shared
            for place, basis in enumerate(block.bases)
            if basis.axis.feature == feature
        }
        knots = (block.bases[place].axis.knots for block, place in places.items())
        points = reduce(np.union1d, knots, np.zeros(0))
        self._shape, self._blocks = (max(len(points) - 1, 0), matrix.width), []
        for block, place in places.items():
            tables = [b.table[functions] for b, functions in block.factors if b.table is not None]
            rises = sign * _rises(block.bases[place].axis, tables.pop(place), points).T
            others = tables[0] if tables else np.ones((block.width, 1))
            self._blocks.append((matrix.spans[block], rises, others))

    def weakest(self, coefficients: Floats) -> Floats:
        """Return for each stretch the constraint that these coefficients keep least well."""
        constraints = np.zeros(self._shape)
        for span, rises, others in self._blocks:
            slots = (rises * coefficients[span] @ others).argmin(axis=1)
            constraints[:, span] = rises * others.T[slots]
        return constraints


def constrained(posterior: Posterior, matrix: ModelMatrix, signs: Signs) -> Posterior:
    """Move the posterior to the likeliest coefficients that keep the signs, for each target."""
    slopes = [_Slopes(matrix, feature, sign) for feature, sign in signs.items()]
    found, active = posterior.coefficients, posterior.active
    for target, coefficients in enumerate(found.T):
        binding = np.zeros((0, len(active)))
        slight = _SLIGHT_FALL * np.sqrt(posterior.noise[target])
        for _ in range(_MOST_ROUNDS):
            checkpoint()
            weakest = np.vstack([own.weakest(coefficients) for own in slopes])
            if not (broken := weakest @ coefficients < -slight).any():
                break
            binding = np.vstack([binding, weakest[broken][:, active]])
            coefficients[active], binds = posterior.nearest(target, binding)
            binding = binding[binds]
    return posterior.moved(found[active])


def made_monotone(model: AdditiveModel, signs: Signs) -> AdditiveModel:
    """Return the model with the least change to its curves that keeps the signs exactly."""
    parts = list(model.parts)
    for index, main in enumerate(model.parts):
        axis = model.axes[main.axes[0]]
        if main.weights is None or not (sign := signs.get(axis.feature)):
            continue
        pairs = []
        for at, pair in enumerate(parts):
            features = [model.axes[own].feature for own in pair.axes]
            if len(features) == 2 and axis.feature in features:
                place = features.index(axis.feature)
                own = model.axes[pair.axes[place]]
                values = _level_beyond(axis, own, pair.values.swapaxes(place, 1))
                parts[at] = replace(pair, values=values.swapaxes(place, 1))
                pairs.append((own, sign * values))
        least = np.append(0, _rises_needed(axis, pairs).cumsum())
        weights = main.weights[:-1] + 1e-9 * main.weights.sum()
        spare = scipy.optimize.isotonic_regression(sign * main.values[:-1] - least, weights=weights)
        parts[index] = replace(main, values=np.append(sign * (spare.x + least), main.values[-1]))
    return replace(model, parts=parts, response=_rising(model.response)) if signs else model


def _level_beyond(main: Axis, own: Axis, values: Floats) -> Floats:
    """Level a pair off where its feature's curve has no knots with which to make up for it."""
    first = min(own.knots.searchsorted(main.knots[0]), len(own.knots) - 1)
    last = max(own.knots.searchsorted(main.knots[-1], "right") - 1, first)
    return values[:, np.append(np.arange(len(own.knots)).clip(first, last), -1)]


def _rises_needed(main: Axis, pairs: list[tuple[Axis, Floats]]) -> Floats:
    """Return the rise between a curve's knots that offsets the steepest fall of its pairs."""
    points = reduce(np.union1d, (axis.knots for axis, _ in pairs), main.knots)
    points = points[(main.knots[0] <= points) & (points <= main.knots[-1])]
    least = (_rises(axis, values, points).min(axis=0) for axis, values in pairs)
    falls = -sum(least, np.zeros(len(points) - 1)) / np.diff(points)
    return np.maximum.reduceat(falls, points.searchsorted(main.knots[:-1])) * np.diff(main.knots)


def _rising(response: Response) -> Response:
    """Keep a correction from falling, if it ever does so faster than the link's inverse rises."""
    around = response.knots[:, None] + _STEP * np.ptp(response.knots) * np.arange(-1, 2)
    if (np.diff(response.mean(around)) >= 0).all():
        return response
    return replace(response, corrections=scipy.optimize.isotonic_regression(response.corrections).x)
