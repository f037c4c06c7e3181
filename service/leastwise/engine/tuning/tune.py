"""Fit a method along its tunable, and choose a value (Hastie et al. 2009, section 7.10)."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from itertools import chain, islice

import numpy as np

from leastwise.core.errors import Fix, Note, SingularMatrix
from leastwise.core.progress import ticks
from leastwise.core.work import MIB, afford, borrowed, checkpoint
from leastwise.engine.arrays import Floats, Indices, Mask
from leastwise.engine.data.dataset import Dataset, Part, sample_positions
from leastwise.engine.data.rows import concatenate
from leastwise.engine.method import Method, Tuned
from leastwise.engine.resampling.assignment import leaves_one_row_out
from leastwise.engine.resampling.copies import originals
from leastwise.engine.resampling.errors import Tally
from leastwise.engine.resampling.folds import Folds
from leastwise.engine.resampling.plan import FoldPlan
from leastwise.engine.results import HeldOut, Path
from leastwise.engine.trial import PathFits, Trial
from leastwise.engine.tuning.grid import GridMethod, TuningGrid

# A nested fit is one of many whose errors average out, so it samples fewer held-out rows.
_NESTED_SHARE = 4
# The folds of a fit that holds rows out only for its intervals.
CALIBRATION = FoldPlan(folds=5)
# Scores that agree to this share are tied, and the simpler model wins.
_TIE = 1e-12
# With this many rows a term, even a method that selects terms gains little more on its own rows
# than the leverages of all the terms allow for.
ROWS_A_TERM_FOR_LEVERAGES = 20
# With this many rows a term, a linear model memorises too little to be worth a pass for copies.
ROWS_A_TERM_TO_IGNORE_COPIES = 400


def tune(
    method: GridMethod,
    data: Dataset,
    plan: FoldPlan | None,
    *,
    intervals: bool = True,
    even_nested: bool = False,
) -> Tuned:
    """Cross-validate when there is a value to choose, or `plan` is given.

    Otherwise hold out only as many folds as prediction intervals need. A fit that is itself a
    fold of another drops dependent terms, and gives held-out rows only if `even_nested`.
    """
    data = data.in_memory() if method.is_local else data
    calibrates = intervals and (even_nested or not data.is_fold)
    if plan is not None or method.needs_cross_validation:
        plan = (plan or FoldPlan()).in_full()
        return _on_folds(method, data, plan, is_scored=True, calibrates=calibrates)
    if calibrates and data.count > 1:
        # A transform's correction rests on the held-out rows too, and that is learned on folds.
        return _with_held_out_rows(method, data, by_leverage=not even_nested)
    return refit(method, data.whole, is_fold=data.is_fold)


def refit(method: GridMethod, whole: Part, *, is_fold: bool = False) -> Tuned:
    """Fit with no rows held out. The method's own criterion chooses among several values."""
    grid = method.candidates(whole, is_fold=is_fold)
    with borrowed(_working_bytes(grid, whole)[1], "This fit"):
        fits = grid.method.fit_each([whole], grid.values)[0]
    return _at_best(grid, whole, fits, is_fold=is_fold)


def _with_held_out_rows(method: GridMethod, data: Dataset, *, by_leverage: bool) -> Tuned:
    """Fit with no folds to score, and hold rows out for intervals in the cheapest honest way."""
    is_tall = not method.is_local and data.count >= ROWS_A_TERM_FOR_LEVERAGES * len(data.names)
    is_small = data.count <= method.held_out_rows
    is_smoother = method.is_linear_smoother and is_small and not data.design.fills
    is_possible = by_leverage and (is_tall or is_smoother)
    if is_possible and (_ignores_copies(method, data) or originals(data) is None):
        tuned = refit(method, data.whole)
        if is_tall:
            return replace(tuned, held_out=tuned.fit.hold_out(data.sample(method.held_out_rows)))
        if (left_out := method.smoothed_left_out(data.whole, tuned.path.values)) is not None:
            return replace(tuned, held_out=HeldOut(data.rows, left_out[:, 0]))
    if not isinstance(method.asked, list | str):
        return _on_folds(method, data, CALIBRATION, is_scored=False, calibrates=True)
    tuned = refit(method, data.whole, is_fold=data.is_fold)  # the folds then need only one value
    settled = method.model_validate(tuned.method.model_dump())
    held_out = _with_held_out_rows(settled, data, by_leverage=by_leverage).held_out
    return replace(tuned, held_out=held_out)


def _ignores_copies(method: GridMethod, data: Dataset) -> bool:
    return not method.is_local and data.count > ROWS_A_TERM_TO_IGNORE_COPIES * len(data.names)


def _on_folds(
    method: GridMethod, data: Dataset, plan: FoldPlan, *, is_scored: bool, calibrates: bool
) -> Tuned:
    """Fit all the rows and each fold. Folds that are not scored only serve the intervals."""
    used = plan.model_copy(update={"copies": "apart"}) if _ignores_copies(method, data) else plan
    sample = method.held_out_rows // (_NESTED_SHARE if data.is_fold else 1)
    made_folds = partial(Folds.of, data, used, sample, sample_only=not is_scored)
    by_row = leaves_one_row_out(used, data)
    whole = data.whole if by_row else made_folds().whole
    grid = method.candidates(whole, is_fold=data.is_fold)
    left_out = grid.method.leave_one_out(whole, grid.values) if by_row else None
    folds = made_folds() if left_out is None else None
    fits, trials = _fit_and_test(grid, whole, folds)
    tally = Tally(whole.summary.target_variance)
    if left_out is not None:
        rows, sampled = data.rows, sample_positions(data.count, method.held_out_rows)
        tally.add((rows.y[:, None] - left_out) ** 2, rows.w)
        trials = [Trial.of(rows.take(sampled), left_out[sampled])]
    elif is_scored and trials:
        weights = np.array([trial.weight for trial in trials])
        tally.add(np.array([trial.rss for trial in trials]) / weights[:, None], weights)

    errors = None
    if is_scored:
        errors = np.where(grid.method.feasible(whole, grid.values), tally.errors(), np.nan)
    tuned = _at_best(grid, whole, fits, errors, plan.rule, is_fold=data.is_fold)
    return replace(
        tuned,
        plan=plan.as_made(folds.count if folds else data.count) if is_scored else None,
        held_out=_held_out(trials, tuned.path.chosen, folds) if calibrates and trials else None,
    )


def _at_best(
    grid: TuningGrid,
    whole: Part,
    fits: PathFits,
    errors: Floats | None = None,
    rule: str = "min",
    *,
    is_fold: bool,
) -> Tuned:
    """Choose a value, and make its fit. `errors` has a row of held-out MSEs, and one of SEs."""
    method, values, eligible, notes = grid
    unknown, lines = np.full(len(values), np.nan), method.lines(fits)
    cv_mse, cv_se = (unknown, unknown) if errors is None else errors
    # A local fit's RSS is costly, so it is measured only for a path that will be shown.
    rss = fits.rss(whole) if lines or (len(values) > 1 and not is_fold) else unknown
    if method.needs_cross_validation:
        scores = np.where(np.isfinite(rss), cv_mse, np.nan) if lines else cv_mse
        chosen = choose(values, scores, cv_se if rule == "1se" else unknown, eligible, method)
    else:
        chosen = choose(values, method.scores(whole, values, rss), unknown, eligible, method)
    if lines and not np.isfinite(rss[chosen]):
        raise SingularMatrix(
            f"{method.method} cannot reach an accurate solution in float64 with these "
            "options. Use scale=std, more shrinkage or a smaller step.",
            fixes=[Fix("scale", "std")] * (method.option("scale") != "std"),
        )
    path = Path(values, lines, rss, cv_mse, cv_se, chosen, whole.summary.weight)
    if not is_fold:
        notes += _grid_notes(method, cv_mse, chosen) or method.review(whole, path)
    method = method.with_value(values[chosen])
    return Tuned(method, method.chosen_fit(whole, fits, chosen), path, notes=notes)


def _held_out(trials: Sequence[Trial], chosen: int, folds: Folds | None) -> HeldOut:
    predictions = np.concatenate([trial.predictions(chosen) for trial in trials])
    variances = [trial.variances(chosen) for trial in trials if trial.variances]
    rows = concatenate(trial.sample for trial in trials)
    ahead = folds.assignment.ahead(rows) if folds else None
    return HeldOut(rows, predictions, np.concatenate(variances) if variances else None, ahead)


def _working_bytes(grid: TuningGrid, whole: Part) -> tuple[float, float]:
    """Estimate the memory of one finished path, and of one while it is being fitted."""
    path_bytes = 8.0 * len(grid.values) * (len(whole.names) + 4)
    return path_bytes, 5.0 * whole.summary.factor.nbytes + 4 * path_bytes


def _fit_and_test(
    grid: TuningGrid, whole: Part, folds: Folds | None
) -> tuple[PathFits, list[Trial]]:
    """Fit all the rows, and fit and test the folds, a few at a time to bound the memory."""
    terms, tested = len(whole.names), folds.tested if folds else 0
    cost = grid.method.operations_with_folds(whole.summary.count, terms, tested)
    afford(cost, "Cross-validation", "Use fewer folds, terms or candidates.")
    path_bytes, fold_bytes = _working_bytes(grid, whole)
    together = int(min(max(256 * MIB // fold_bytes, 2), 12))
    size = min(together, tested + 1) * fold_bytes + min(tested, 2_000 / terms) * path_bytes
    waiting, tick = chain([(whole, None)], folds or ()), ticks(range(tested + 1), 0.6)
    trials = []
    with borrowed(size, "Cross-validation"):
        while chunk := list(islice(waiting, together)):
            fitted = list(grid.method.fit_each([training for training, _ in chunk], grid.values))
            while chunk:  # popping frees each fold as soon as it is tested
                checkpoint()
                next(tick)
                fits, test = fitted.pop(0), chunk.pop(0)[1]
                if test is None:
                    of_whole = fits
                elif (trial := fits.test(test)).weight:
                    trials.append(trial)
    return of_whole, trials


def _grid_notes(method: GridMethod, cv_mse: Floats, chosen: int) -> list[Note]:
    """Say so if the error was still falling at an automatic grid's last, most flexible value."""
    near = 1 + len(cv_mse) // 10
    at_the_end = near < len(cv_mse) <= chosen + near // 5 + 1
    if not (method.open_ended and method.asked == "auto" and at_the_end):
        return []
    way = "smaller" if method.larger_is_simpler else "larger"
    message = f"The error was still falling at the grid's end. Try {way} {method.parameter}."
    falling = cv_mse[chosen - near] > 1.01 * cv_mse[chosen]
    return [Note(code="grid_ended", message=message)] if falling else []


def choose(values: Floats, scores: Floats, slack: Floats, eligible: Mask, method: Method) -> int:
    """Choose the `simplest` of the eligible values, or refuse if none has a score."""
    if np.count_nonzero(eligible) == 1:
        return int(eligible.argmax())
    scores = np.where(eligible & np.isfinite(scores), scores, np.inf)
    if np.isinf(scores.min()):
        raise SingularMatrix(
            f"No value of {method.parameter} could be fitted in every fold. "
            f"Try {'larger' if method.larger_is_simpler else 'smaller'} ones."
        )
    return int(simplest(values, scores, slack, method))


def simplest(values: Floats, scores: Floats, slack: Floats, method: Method) -> Indices:
    """Find, along the last axis, the simplest value that scores within the best one's slack."""
    scores = np.fmin(scores, np.inf)
    best = scores.argmin(axis=-1, keepdims=True)
    least, spare = (np.take_along_axis(own, best, axis=-1) for own in (scores, slack))
    is_close = scores <= least + np.fmax(spare, 0) + _TIE * np.abs(least)
    complexity = -values if method.larger_is_simpler else values
    chosen: Indices = np.where(is_close, complexity, np.inf).argmin(axis=-1)
    return chosen
