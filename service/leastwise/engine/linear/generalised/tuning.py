"""Fit a line under a family's loss, and choose its penalty by that loss on held-out rows."""

from dataclasses import replace

import numpy as np

from leastwise.core.errors import Note, listed
from leastwise.core.work import afford
from leastwise.engine.arrays import Floats
from leastwise.engine.data.dataset import Dataset, sample_positions
from leastwise.engine.data.design import Design
from leastwise.engine.data.rows import Rows
from leastwise.engine.data.sample import RowSample
from leastwise.engine.linalg.lines import LinearFits
from leastwise.engine.linalg.problem import is_constant
from leastwise.engine.linear.generalised.errors import Information
from leastwise.engine.linear.generalised.fit import GeneralisedFit, signs_of
from leastwise.engine.linear.generalised.objective import Objective
from leastwise.engine.linear.generalised.programme import exact_minima
from leastwise.engine.linear.generalised.reweighting import (
    POINT_TOLERANCE,
    descend,
    exact_path,
    minimum,
    rough_path,
)
from leastwise.engine.linear.generalised.working import sums_of
from leastwise.engine.linear.method import LinearMethod
from leastwise.engine.method import Tuned
from leastwise.engine.offset import split_offset, without_offset
from leastwise.engine.resampling.plan import FoldPlan
from leastwise.engine.resampling.splits import Splits
from leastwise.engine.response.family import GAUSSIAN, Family
from leastwise.engine.response.robust import Huber, Quantile, Robust
from leastwise.engine.results import HeldOut, Path
from leastwise.engine.tuning.tune import CALIBRATION, ROWS_A_TERM_FOR_LEVERAGES, choose

_CANDIDATES, _ROBUST_CANDIDATES = 50, 20
# Up to this many rows, a robust loss is tuned on exact fits, and past it on a rough path.
_EXACTLY_TUNED_ROWS = 2_000
_ROWS_A_TERM_FOR_A_SCALE = 4


def tune_generalised(
    method: LinearMethod, data: Dataset, plan: FoldPlan | None, intervals: bool
) -> Tuned:
    """Cross-validate when there is a value to choose, or `plan` is given."""
    rows, is_scored = without_offset(data), plan is not None or method.needs_cross_validation
    if _is_at_bound(method, rows) and not data.is_fold:
        raise method.objective.no_finite_fit(rows.summary.mean[-1])
    _, values, _, notes = method.candidates(rows.whole, is_fold=data.is_fold)
    objective = _objective(method, data)
    values = _grid(objective) if method.asked == "auto" else values
    is_tall = data.count >= ROWS_A_TERM_FOR_LEVERAGES * len(rows.names)
    # Leverages stand in for folds, unless a penalty or a quantile's corner bends them.
    is_smooth = method.has_exact_intervals and not isinstance(method.objective, Quantile)
    holds_out = is_scored or (intervals and not (is_tall or is_smooth) and data.count > 1)
    plan = (plan or FoldPlan()).in_full() if is_scored else CALIBRATION
    folds = plan.count(data.count) * holds_out
    cost = method.operations_with_folds(data.count, len(rows.names), folds)
    afford(cost, "This fit", "Use fewer folds, terms or candidates.")

    chosen, errors, held_out = 0, np.full((2, len(values)), np.nan), None
    if holds_out:
        chosen, errors, held_out = _chosen(method, data, plan, values, intervals=intervals)
        sample = RowSample.of(data)
        notes += sample.notes * is_scored
        plan = plan.as_made(Splits.of(sample.data, plan).assignment.folds)

    objective = replace(objective, method=method.with_value(values[chosen]))
    fit, point = _fitted(objective, data.design, values[chosen])
    lines, losses = fit.line if len(values) == 1 else None, np.full(len(values), np.nan)
    if len(values) > 1 and not data.is_fold:
        is_rough = method.asked == "auto" and objective.has_many_rows
        points = _points(objective, values, is_rough=is_rough)
        points[chosen] = point
        lines = objective.lines(points)
    if lines:
        losses = _losses(fit.form.family, objective, lines)
    cv_mse, cv_se = errors if is_scored else errors * np.nan
    path = Path(values, lines, losses, cv_mse, cv_se, chosen, rows.summary.weight)
    notes += _sign_notes(objective, fit.line)
    return Tuned(fit.method, fit, path, plan if is_scored else None, held_out, notes)


def _chosen(
    method: LinearMethod, data: Dataset, plan: FoldPlan, values: Floats, *, intervals: bool
) -> tuple[int, Floats, HeldOut | None]:
    """Choose a value by cross-validation, and give the errors of all, and its held-out rows."""
    errors, held_out = _validated(method, data, plan, values)
    if len(values) == 1:
        return 0, errors, held_out
    errors[:, ~method.feasible(without_offset(data).whole, values)] = np.nan
    slack = errors[1] * (plan.rule == "1se")
    chosen = choose(values, errors[0], slack, np.ones(len(values), bool), method)
    if data.is_fold and not intervals:
        return chosen, errors, None
    # The path was followed roughly. The chosen value gets the very error that it has alone.
    exact, held_out = _validated(method, data, plan, values[[chosen]])
    errors[0] += exact[0] - errors[0, chosen]
    errors[:, [chosen]] = exact
    return chosen, errors, held_out


def _validated(
    method: LinearMethod, data: Dataset, plan: FoldPlan, values: Floats
) -> tuple[Floats, HeldOut]:
    """Cross-validate on a sample of the rows.

    The first part has a row of mean losses and a row of their standard errors. The second has the
    rows that were held out, as predicted at the first value.
    """
    sample = RowSample.of(data).data
    splits = Splits.of(sample, plan)
    # The lasso's best λ falls as 1/√n (Bickel, Ritov and Tsybakov 2009), and ridge's stays.
    factor = (data.count / sample.count) ** 0.5 if method.penalises_per_weight else 1.0
    is_rough = method.asked == "auto" and len(values) > 1

    def predict(training: Dataset, test: Rows) -> Floats:
        objective = _objective(method, training)
        lines = objective.lines(_points(objective, values * factor, is_rough=is_rough))
        test = test if training.design.offset is None else split_offset(test)
        return method.objective.link.inverse(sums_of(lines, test))

    tested, predictions = sample.rows.take(splits.tested), splits.cross_predict(sample, predict)
    errors = np.array(splits.errors(tested, predictions, method.objective))
    held_out = HeldOut(tested, predictions[:, 0], ahead=splits.ahead)
    return errors, held_out.take(sample_positions(len(tested), method.held_out_rows))


def _is_at_bound(method: LinearMethod, data: Dataset) -> bool:
    """Tell whether every target is at one end of the family's range, as when all are 0."""
    summary = data.summary
    return bool(is_constant(summary)[-1]) and summary.mean[-1] in method.objective.bounds


def _objective(method: LinearMethod, data: Dataset) -> Objective:
    """Set up the method's loss on these rows.

    Beside a penalty, Huber's threshold is fixed by a fit with none, or else by the constant. If it
    followed the errors, shrinking would widen it, and a wider one would undo the shrinking.
    """
    found = Objective.of(method, signs_of(method, data.design), without_offset(data))
    if not (isinstance(found.family, Huber) and method.parameter):
        return found
    point, family = found.constant()
    if data.count >= _ROWS_A_TERM_FOR_A_SCALE * len(point):
        scale = descend(found, 0.0, point, family, 1e-2 if data.is_fold else 1e-7).family.unit
        family = replace(found.family, scale=max(scale, 1e-6 * family.unit))
    return replace(found, family=family, rescales=False)


def _grid(objective: Objective) -> Floats:
    """Draw the candidates from the working problem at the best constant."""
    factor = objective.linearised(*objective.constant()).factor
    grid = objective.method.grid(objective.working_problem(factor))
    most = _ROBUST_CANDIDATES if isinstance(objective.family, Robust) else _CANDIDATES
    return np.geomspace(grid[0], grid[-1], most) if len(grid) > most else grid


def _is_programme(objective: Objective) -> bool:
    """Tell whether the least point is found by `exact_minima`, rather than by reweighting."""
    is_penalised_huber = not (objective.rescales or objective.has_many_rows)
    return is_penalised_huber or isinstance(objective.family, Quantile)


def _points(objective: Objective, values: Floats, *, is_rough: bool = False) -> Floats:
    """Find the least point at each value. With `is_rough`, points near them will do."""
    if _is_at_bound(objective.method, objective.data):  # only a fold gets here
        return np.tile(objective.constant()[0], (len(values), 1))
    is_few = isinstance(objective.family, Robust) and objective.data.count <= _EXACTLY_TUNED_ROWS
    if objective.family == GAUSSIAN or (is_rough and not is_few):
        return rough_path(objective, values)
    return (exact_minima if _is_programme(objective) else exact_path)(objective, values)


def _fitted(objective: Objective, design: Design, value: float) -> tuple[GeneralisedFit, Floats]:
    """Make the fit at one value, and give its point too."""
    family, rows, working, loss = objective.family, objective.sample, None, np.nan
    if _is_programme(objective) or _is_at_bound(objective.method, objective.data):
        point = _points(objective, np.array([value]))[0]
        residuals = replace(rows, y=rows.y - sums_of(objective.lines(point), rows)[:, 0])
        family = family.scaled_to(residuals.y, residuals.w) if objective.rescales else family
    else:
        tolerance = POINT_TOLERANCE if objective.data.is_fold else None
        point, (_, loss, residuals, working), family = minimum(objective, value, tolerance)
    terms = np.count_nonzero(point[1:]) + objective.method.intercept
    information = Information.of(family, residuals, objective.data.count, int(terms))
    working = working if information.is_canonical else None
    fit = GeneralisedFit.of(objective, design, objective.lines(point), information, working)
    return replace(fit, added_loss=loss), point


def _losses(family: Family, objective: Objective, lines: LinearFits) -> Floats:
    """Sum each line's loss on the training rows, or estimate that from a sample of them."""
    rows = objective.sample
    losses = rows.w @ family.loss(rows.y[:, None], family.link.inverse(sums_of(lines, rows)))
    return losses * (objective.problem.summary.weight / rows.w.sum())


def _sign_notes(objective: Objective, line: LinearFits) -> list[Note]:
    """Name the terms that a sign holds at 0."""
    names, terms = objective.data.names, objective.problem.terms
    is_held = ((objective.signs != 0) & (line.dense(len(names))[0] == 0))[terms]
    if is_held.any() and not objective.method.parameter:  # `ols` drops the dependent ones
        is_held &= objective.is_independent
    if objective.method.norm_weights(1, 1)[0] or not is_held.any():  # the lasso has its own zeros
        return []
    held = listed([names[term] for term in terms[is_held].tolist()])
    message = f"Coefficient 0 for {held}: the rows alone would give the sign that was ruled out."
    return [Note(code="sign_held", message=message)]
