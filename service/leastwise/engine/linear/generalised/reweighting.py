"""Minimise a family's loss by iteratively reweighted least squares (Green 1984)."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from leastwise.core.errors import Fix, InvalidData, listed
from leastwise.core.work import checkpoint
from leastwise.engine.arrays import EPSILON, Floats, norm
from leastwise.engine.linear.generalised.objective import Objective, Quadratic
from leastwise.engine.response.family import GAUSSIAN, Family
from leastwise.engine.response.links import IDENTITY
from leastwise.engine.response.robust import Robust

# The last step moves no row's sum by more than this. A robust loss converges only linearly.
_TOLERANCE, _ROBUST_TOLERANCE = 1e-6, 1e-8
# That is enough where only the point is wanted: Newton's step leaves about its square, and a robust
# fit is then well within the noise.
POINT_TOLERANCE = 3e-4
# A step this small that has stopped shrinking is rounding, and after the most passes it will do.
_STALLED = 1e-5
_MOST_PASSES = 300
_LONGEST_STEP = 4.0  # on the scale of a logarithm
# A step is off to infinity when the rows that it moves have this share of the usual weight.
_VANISHED = 1e-10
# Along a path, one pass serves the values whose sums lie this near to where it was made.
_REACH, _VALUES_AHEAD = 0.3, 25


class Step(NamedTuple):
    """One pass over the rows, and where it leads."""

    point: Floats  # the least of the quadratic approximation
    quadratic: Quadratic
    family: Family  # with the scale of the errors where the pass was made


def minimum(objective: Objective, value: float, tolerance: float | None = None) -> Step:
    """Descend from the best constant or, if the rows are many, from a fit to a sample."""
    point, family = objective.constant()
    if objective.has_many_rows:
        start = descend(_on_sample(objective, point, family), value, point, family, 1e-2)
        point, family = _chord_steps(objective, value, start), start.family
    return descend(objective, value, point, family, tolerance)


def descend(
    objective: Objective,
    value: float,
    point: Floats,
    family: Family,
    tolerance: float | None = None,
) -> Step:
    """Take Newton's steps until one is short, and halve any that raises the objective.

    Without a `tolerance`, go to the minimum, and refuse a fit that has none or misses it.
    """
    is_robust, is_strict = isinstance(family, Robust), tolerance is None
    tolerance = tolerance or (_ROBUST_TOLERANCE if is_robust else _TOLERANCE)
    last, least, lengths, usual_weight = point, np.inf, [np.inf], 0.0
    found = None
    for _ in range(_MOST_PASSES):
        checkpoint()
        quadratic = objective.linearised(point, family)
        factor, total = quadratic.factor, quadratic.loss + objective.penalty(point, value)
        # A robust loss is bounded by its parabola, so its steps never overshoot.
        if family.link != IDENTITY and not total <= least + 1e-9 * (least + usual_weight):
            point = (last + point) / 2
            continue
        last, least, usual_weight = point, total, usual_weight or factor[0, 0] ** 2
        found = Step(objective.solve(factor, np.array([value]), point)[0], quadratic, family)
        if not np.isfinite(step := found.point - point).all():
            break
        if objective.rescales:
            family = family.scaled_to(quadratic.residuals.y, quadratic.residuals.w)
        length = objective.length(step, family) + abs(family.unit / found.family.unit - 1)
        is_stalled, spread = _STALLED > length >= max(lengths[-3:]), objective.spread(step)
        # A step is also 0 while the scale is so wide that no row is past Huber's threshold.
        moved = spread + abs(family.unit - found.family.unit)
        is_rounding = moved <= 64 * EPSILON * objective.spread(point)
        if family == GAUSSIAN or length <= tolerance or is_stalled or is_rounding:
            return found
        # The step may move only rows that the fit has all but matched at a bound.
        if (
            not is_robust
            and norm(factor[:, :-1] @ step) ** 2 < _VANISHED * usual_weight * spread**2
        ):
            if not is_strict:
                return found
            if not value:
                raise _separation(objective, step)
        lengths.append(length)
        step = _chord_steps(objective, value, found) - point if length < _REACH else step
        point = point + step / (1 if is_robust else max(1, spread / _LONGEST_STEP))
    if found and (not is_strict or lengths[-1] < _STALLED) and np.isfinite(found.point).all():
        return found
    raise _no_convergence(family)


def _on_sample(objective: Objective, constant: Floats, family: Family) -> Objective:
    """Stand a sample in for the rows, with a made-up row a term that steadies a rare level."""
    rows = objective.scaled_up(objective.sample)
    sums = np.full(len(rows), constant[0]) + (0.0 if rows.offset is None else rows.offset)
    weight = len(constant) / len(rows) * (rows.w @ family.newton(rows.y, sums).weights)
    columns = objective.unit_factor * weight**0.5
    on_constant = np.column_stack([columns, columns @ constant])
    return replace(objective, data=objective.data.like(rows), earlier=on_constant)


def _chord_steps(objective: Objective, value: float, step: Step) -> Floats:
    """Go on with a step's curvature and fresh gradients, for as long as that converges fast.

    This chord method (Kelley 1995) pays only where there are many rows in memory.
    """
    (point, quadratic, family), last = step, 1.0
    goes_on = objective.has_many_rows and len(objective.data.batches) == 1
    while goes_on and objective.earlier is None and family.link != IDENTITY:
        factor = objective.with_gradient(quadratic.factor, point, family)
        better = objective.solve(factor, np.array([value]), point)[0]
        if not (length := objective.length(better - point, family)) < last / 2:
            break
        point, goes_on, last = better, length**2 / last > _TOLERANCE / 2, length
    return point


def exact_path(objective: Objective, values: Floats) -> Floats:
    """Find the least point at each value, starting from that of the next simpler one."""
    points, found = np.zeros((len(values), 1 + objective.problem.n_terms)), None
    for index in np.argsort(-values, kind="stable"):
        if found is None:
            found = minimum(objective, values[index], POINT_TOLERANCE)
        else:
            found = descend(objective, values[index], found.point, found.family, POINT_TOLERANCE)
        points[index] = found.point
    return points


def rough_path(objective: Objective, values: Floats) -> Floats:
    """Follow the points with few passes, from the simplest value on (Park and Hastie 2007).

    For the Gaussian family one pass gives them all exactly.
    """
    order, (point, family) = np.argsort(-values, kind="stable"), objective.constant()
    if family == GAUSSIAN:
        factor = objective.linearised(point, family).factor
        return objective.solve(factor, values[order], point)[order.argsort()]
    points = np.zeros((len(values), len(point)))
    while len(order):
        point, quadratic, family = descend(objective, values[order[0]], point, family, _REACH)
        points[order[0]], order, centre = point, order[1:], point
        ahead = values[order[:_VALUES_AHEAD]]
        for guess in objective.solve(quadratic.factor, ahead, centre) if len(ahead) else ():
            if not (length := objective.length(guess - centre, family)) <= _REACH:
                point = centre + (guess - centre) / max(length, 1) if np.isfinite(length) else point
                break
            points[order[0]], order, point = guess, order[1:], guess
    return points


def _separation(objective: Objective, step: Floats) -> InvalidData:
    problem, names = objective.problem, objective.data.names
    sizes = np.abs(step[1:]) * problem.norms
    terms = [names[term] for term in problem.terms[sizes > 1e-3 * sizes.max(initial=0)]]
    bound = "0 or 1" if objective.family.bounds[1] == 1 else "0"
    return InvalidData(
        f"The rows are separated: {listed(terms)} can pick out rows whose targets are all "
        f"{bound}, so the best coefficients are infinite. Use method=ridge, pool rare levels "
        "with `max_levels`, or leave the terms out.",
        columns=terms[:20],
        fixes=[Fix("method", "ridge")],
    )


def _no_convergence(family: Family) -> InvalidData:
    remedy, fix = "Check the rows for extreme values, or use a penalty", Fix("method", "ridge")
    if isinstance(family, Robust):
        remedy = "That happens when about half the rows lie on one line. Fit the median instead"
        fix = Fix("family", "quantile")
    return InvalidData(f"The fit of family={family.name} did not converge. {remedy}.", fixes=[fix])
