"""Fit a method along its tunable, and choose a value (Hastie et al. 2009, section 7.10)."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import islice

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
from leastwise.engine.tuning.grid import GridMethod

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
    scored = plan is not None or method.needs_cross_validation
    calibrates = intervals and (even_nested or not data.is_fold)
    if calibrates and not scored:
        # A transform's correction rests on the held-out rows too, and that is learned on folds.
        return _with_held_out_rows(method, data, by_leverage=not even_nested)
    plan = (plan or FoldPlan()).in_full()
    return _tune(method, data, plan, scored=scored, calibrates=calibrates)


def _tune(
    method: GridMethod, data: Dataset, plan: FoldPlan, *, scored: bool, calibrates: bool
) -> Tuned:
    data, nested, recorded = data.in_memory() if method.is_local else data, data.is_fold, plan
    if _ignores_copies(method, data):
        plan = plan.model_copy(update={"copies": "apart"})

    def folds() -> Folds:
        sample = method.held_out_rows // (_NESTED_SHARE if nested else 1)
        return Folds.of(data, plan, sample, sample_only=not scored)

    holds_out = scored or (calibrates and data.count > 1)
    by_row = holds_out and leaves_one_row_out(plan, data)
    whole = folds().whole if holds_out and not by_row else data.whole
    method, values, eligible, notes = method.candidates(whole)
    notes += [] if nested else method.require_solvable(whole, values)
    tally, trials = Tally(whole.summary.target_variance), list[Trial]()

    left_out = method.leave_one_out(whole, values) if by_row else None
    if left_out is not None:
        rows, sampled = data.rows, sample_positions(data.count, method.held_out_rows)
        tally.add((rows.y[:, None] - left_out) ** 2, rows.w)
        trials.append(Trial.of(rows.take(sampled), left_out[sampled]))
    tested = folds() if holds_out and left_out is None else None
    results = _fit_and_test(method, values, whole, tested)
    fits = next(results)[0]
    for _, trial in results:
        if trial and trial.weight:
            if scored:
                tally.add(trial.rss[None] / trial.weight, np.array([trial.weight]))
            trials.append(trial)

    unknown, lines = np.full(len(values), np.nan), method.lines(fits)
    # A local fit's RSS is costly, so it is measured only for a path that will be shown.
    rss = fits.rss(whole) if lines or (len(values) > 1 and not nested) else unknown
    cv_mse, cv_se = unknown, unknown
    if scored:
        cv_mse, cv_se = np.where(method.feasible(whole, values), tally.errors(), np.nan)
    if method.needs_cross_validation:
        scores = np.where(np.isfinite(rss), cv_mse, np.nan) if lines else cv_mse
        slack = cv_se if plan.rule == "1se" else unknown
    else:
        scores, slack = method.scores(whole, values, rss), unknown
    chosen = choose(values, scores, slack, eligible, method)
    path = Path(values, lines, rss, cv_mse, cv_se, chosen, whole.summary.weight)
    notes += [] if nested else _grid_notes(method, cv_mse, chosen) or method.review(whole, path)
    return replace(
        _at_chosen(method, whole, fits, path),
        plan=recorded.as_made(tested.count if tested else data.count) if scored else None,
        held_out=_held_out(trials, chosen, tested) if calibrates and trials else None,
        notes=notes,
    )


def _ignores_copies(method: GridMethod, data: Dataset) -> bool:
    return not method.is_local and data.count > ROWS_A_TERM_TO_IGNORE_COPIES * len(data.names)


def _with_held_out_rows(method: GridMethod, data: Dataset, *, by_leverage: bool) -> Tuned:
    """Fit with no folds to score, and hold rows out for intervals in the cheapest honest way."""
    is_tall = not method.is_local and data.count >= ROWS_A_TERM_FOR_LEVERAGES * len(data.names)
    is_small = data.count <= method.held_out_rows
    is_smoother = method.is_linear_smoother and is_small and not data.design.fills
    is_possible = by_leverage and (is_tall or is_smoother)
    if is_possible and (_ignores_copies(method, data) or originals(data) is None):
        tuned = tune(method, data, None, intervals=False)
        if is_tall:
            return replace(tuned, held_out=tuned.fit.hold_out(data.sample(method.held_out_rows)))
        left_out = method.smoothed_left_out(data.whole, tuned.path.values)
        if left_out is not None:
            return replace(tuned, held_out=HeldOut(data.rows, left_out[:, 0]))
    if not isinstance(method.asked, list | str):
        return _tune(method, data, CALIBRATION, scored=False, calibrates=True)
    tuned = tune(method, data, None, intervals=False)  # the folds then need only one value
    settled = method.model_validate(tuned.method.model_dump())
    return replace(
        tuned, held_out=_with_held_out_rows(settled, data, by_leverage=by_leverage).held_out
    )


def refit(method: GridMethod, whole: Part) -> Tuned:
    """Fit a method whose tunable is settled, with no rows held out."""
    method, values, eligible, notes = method.candidates(whole)
    notes += method.require_solvable(whole, values)
    fits = method.fit_each([whole], values)[0]
    unknown, lines = np.full(len(values), np.nan), method.lines(fits)
    rss = lines.rss(whole) if lines else unknown
    path = Path(values, lines, rss, unknown, unknown, int(eligible.argmax()), whole.summary.weight)
    return replace(_at_chosen(method, whole, fits, path), notes=notes)


def _at_chosen(method: GridMethod, whole: Part, fits: PathFits, path: Path) -> Tuned:
    if path.lines and not np.isfinite(path.rss[path.chosen]):
        raise SingularMatrix(
            f"{method.method} cannot reach an accurate solution in float64 with these "
            "options. Use scale=std, more shrinkage or a smaller step.",
            fixes=[Fix("scale", "std")] * (method.params.get("scale") != "std"),
        )
    method = method.with_value(path.values[path.chosen])
    return Tuned(method, method.chosen_fit(whole, fits, path.chosen), path)


def _held_out(trials: Sequence[Trial], chosen: int, folds: Folds | None) -> HeldOut:
    predictions = np.concatenate([trial.predictions(chosen) for trial in trials])
    variances = [trial.variances(chosen) for trial in trials if trial.variances]
    rows = concatenate(trial.sample for trial in trials)
    ahead = folds.assignment.ahead(rows) if folds else None
    return HeldOut(rows, predictions, np.concatenate(variances) if variances else None, ahead)


def _fit_and_test(
    method: GridMethod, values: Floats, whole: Part, folds: Folds | None
) -> Iterator[tuple[PathFits, Trial | None]]:
    """The fit to all the rows, then each fold's, a few at a time."""
    count, terms, tested = whole.summary.count, len(whole.names), folds.tested if folds else 0
    afford(
        method.operations_with_folds(count, terms, tested),
        "Cross-validation",
        "Use fewer folds, terms or candidates.",
    )
    path_bytes = 8.0 * len(values) * (terms + 4)
    fold_bytes = 5.0 * whole.summary.factor.nbytes + 4 * path_bytes
    together = int(min(max(256 * MIB // fold_bytes, 2), 12))

    def jobs() -> Iterator[tuple[Part, Part | None]]:
        yield whole, None
        yield from folds or ()

    tick = ticks(range(tested + 1), 0.6)
    with borrowed(
        min(together, tested + 1) * fold_bytes + min(tested, 2_000 / terms) * path_bytes,
        "Cross-validation",
    ):
        waiting = jobs()
        while chunk := list(islice(waiting, together)):
            fitted = list(method.fit_each([training for training, _ in chunk], values))
            while chunk:
                checkpoint()
                next(tick)
                fits, test = fitted.pop(0), chunk.pop(0)[1]
                yield fits, fits.test(test) if test else None


def _grid_notes(method: GridMethod, cv_mse: Floats, chosen: int) -> list[Note]:
    """Automatic grids end with their most flexible value."""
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
