"""Fit a method along its tunable, and choose a value (Hastie et al. 2009, section 7.10)."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from itertools import islice

import numpy as np

from leastwise.engine.arrays import Floats, Mask, Vector
from leastwise.engine.data.dataset import Dataset, Part, sample_positions
from leastwise.engine.fits import Fits, Trial, scaled_residuals
from leastwise.engine.linear import LinearFits
from leastwise.engine.methods import Method
from leastwise.engine.validation.folds import CrossValidation, Folds
from leastwise.errors import LimitExceeded, Note, SingularMatrix
from leastwise.work import MIB, afford, borrowed, checkpoint, limits

# A nested fit is one of many whose errors average out, so it samples fewer held-out rows.
_NESTED_SHARE = 4
_CALIBRATION = CrossValidation(folds=5)

# The folds of one dataset, which several methods can share.
KnownFolds = dict[object, Folds]


@dataclass(frozen=True)
class Path:
    """Errors, and coefficients where the method has them, for each value tried. NaN is unknown."""

    values: Vector
    lines: LinearFits | None
    rss: Vector
    cv_mse: Vector
    cv_se: Vector
    chosen: int


@dataclass(frozen=True)
class Tuned:
    method: Method  # with its defaults and the chosen value filled in
    whole: Part
    fit: Fits
    path: Path
    folds: int  # 0 unless every fold was tested
    held_out: Floats  # scaled residuals of the chosen value
    notes: list[Note]

    def __post_init__(self) -> None:
        if self.path.lines and not np.isfinite(self.path.rss[self.path.chosen]):
            raise SingularMatrix(
                f"{self.method.method} cannot reach an accurate solution in float64 with these "
                "options. Use scale=std, more shrinkage or a smaller step."
            )


class Tally:
    """Pools held-out errors over folds. The standard error weighs folds as glmnet does."""

    def __init__(self, n_values: int, whole: Part) -> None:
        # Errors are counted in the target's own spread, so that their squares cannot overflow.
        self._unit = (whole.summary.centred_norms[-1] ** 2 / whole.summary.weight) or 1.0
        self._sums, self._squares = np.zeros((2, n_values))
        self._weight, self.folds = 0.0, 0

    def add(self, rss: Floats, weights: Floats) -> None:
        """Folds × values of RSS, with each fold's weight."""
        mse = rss / weights[:, None] / self._unit
        self._sums += weights @ mse
        self._squares += weights @ mse**2
        self._weight += weights.sum()
        self.folds += len(weights)

    def errors(self) -> tuple[Floats, Floats]:
        mean = self._sums / self._weight
        spread = np.maximum(self._squares / self._weight - mean**2, 0)
        return mean * self._unit, np.sqrt(spread / (self.folds - 1)) * self._unit


def tune(
    method: Method,
    data: Dataset,
    validation: CrossValidation | None,
    *,
    intervals: bool = True,
    known_folds: KnownFolds | None = None,
) -> Tuned:
    """Cross-validate when there is a value to choose, or `validation` is given.

    Otherwise hold out only as many folds as prediction intervals need. A fit that is itself a
    fold of another needs no intervals, and drops dependent terms.
    """
    nested = data.is_fold
    scored = validation is not None or method.needs_cross_validation
    options = validation or (CrossValidation() if scored else _CALIBRATION)
    sample = method.held_out_rows if intervals and not nested else 0
    if sample and not scored and isinstance(method.asked, list | str):
        tuned = tune(method, data, None, intervals=False)  # the folds then need only one value
        return replace(tuned, held_out=tune(tuned.method, data, None).held_out)
    data = data.in_memory() if method.needs_rows else data
    known = {} if known_folds is None else known_folds

    def folds() -> Folds:
        size = method.held_out_rows // (_NESTED_SHARE if nested else 1)
        key = (options.folds, options.seed, options.split, size, scored)
        if key not in known:
            known[key] = Folds(data, options, size, sample_only=not scored)
        return known[key]

    held = scored or (sample > 0 and data.count > 1)
    by_row = options.leaves_one_row_out(data)
    whole = folds().whole if held and not by_row else data.part(data.summary)
    method, values, eligible, notes = candidates(method, whole)
    notes += [] if nested else method.require_solvable(whole, values)
    tally = Tally(len(values), whole)
    residuals: list[Callable[[int], Floats]] = []

    left_out = method.leave_one_out(whole, values) if by_row else None
    if left_out is not None:
        scaled = scaled_residuals(data.rows, left_out)
        tally.add(scaled**2, data.rows.w)
        residuals.append(lambda index: scaled[sample_positions(data.count, sample), index])
    results = _fit_and_test(method, values, whole, folds() if held and left_out is None else None)
    fits = next(results)[0]
    for _, trial in results:
        if trial and trial.weight:
            tally.add(trial.rss[None], np.array([trial.weight]))
            residuals.append(trial.residuals)

    unknown = np.full(len(values), np.nan)
    lines = fits if isinstance(fits, LinearFits) else None
    rss = fits.rss(whole) if lines or (len(values) > 1 and not nested) else unknown
    cv_mse, cv_se = unknown, unknown
    if scored:
        cv_mse, cv_se = np.where(method.feasible(whole, values), tally.errors(), np.nan)
    if method.needs_cross_validation:
        scores, slack = cv_mse + 0 * (rss if lines else 0), cv_se * (options.rule == "1se")
    else:
        scores, slack = method.scores(whole, values, rss), unknown
    chosen = _choose(method, values, scores, slack, eligible)
    notes += _grid_notes(method, cv_mse, chosen)
    held_out = np.concatenate([np.zeros(0), *(r(chosen) for r in residuals if sample)])
    return Tuned(
        method.with_value(values[chosen]),
        whole,
        fits.only(chosen),
        Path(values, lines, rss, cv_mse, cv_se, chosen),
        (data.count if left_out is not None else folds().count) if scored else 0,
        held_out[np.isfinite(held_out)][:sample],
        notes,
    )


def refit(method: Method, whole: Part) -> Tuned:
    """Fit a method whose tunable is settled, with no rows held out."""
    method, values, eligible, notes = candidates(method, whole)
    notes += method.require_solvable(whole, values)
    fits, chosen = method.fit_each([whole], values)[0], int(eligible.argmax())
    unknown = np.full(len(values), np.nan)
    lines = fits if isinstance(fits, LinearFits) else None
    path = Path(values, lines, lines.rss(whole) if lines else unknown, unknown, unknown, chosen)
    return Tuned(
        method.with_value(values[chosen]), whole, fits.only(chosen), path, 0, np.zeros(0), notes
    )


def candidates(method: Method, whole: Part) -> tuple[Method, Floats, Mask, list[Note]]:
    """The values of the path, and which of them may be chosen."""
    most = limits()
    if np.size(method.asked) > most.max_candidates:
        raise LimitExceeded(
            f"{method.parameter} lists more than {most.max_candidates:,} candidates "
            "(LEASTWISE_MAX_CANDIDATES). Send fewer."
        )
    afford(
        method.operations(whole.summary.count, len(whole.names)),
        "This fit",
        "Use fewer terms or steps.",
    )
    method, asked, notes = method.prepare(whole)
    values = np.arange(asked.max() + 1) if method.every_step else asked
    if len(values) * len(whole.names) > most.max_path_cells:
        raise LimitExceeded(
            f"A path of {len(values):,} values by {len(whole.names):,} terms is past the limit of "
            f"{most.max_path_cells:,} cells (LEASTWISE_MAX_PATH_CELLS). "
            f"Ask for fewer or smaller values of {method.parameter}."
        )
    eligible = np.isin(values, asked) if method.every_step else np.ones(len(values), bool)
    return method, values, eligible, notes


def _fit_and_test(
    method: Method, values: Floats, whole: Part, folds: Folds | None
) -> Iterator[tuple[Fits, Trial | None]]:
    """The fit to all the rows, then each fold's, a few at a time."""
    count, terms, tested = whole.summary.count, len(whole.names), folds.tested if folds else 0
    afford(
        method.operations_with_folds(count, terms, tested),
        "Cross-validation",
        "Use fewer folds, terms or candidates.",
    )
    path_bytes = 8.0 * len(values) * (terms + 4)
    each = 5.0 * whole.summary.factor.nbytes + 4 * path_bytes
    together = int(np.clip(256 * MIB // each, 2, 12))

    def jobs() -> Iterator[tuple[Part, Part | None]]:
        yield whole, None
        yield from folds or ()

    with borrowed(
        min(together, tested + 1) * each + min(tested, 2_000 / terms) * path_bytes,
        "Cross-validation",
    ):
        waiting = jobs()
        while chunk := list(islice(waiting, together)):
            fitted = list(method.fit_each([training for training, _ in chunk], values))
            while chunk:
                checkpoint()
                fits, test = fitted.pop(0), chunk.pop(0)[1]
                yield fits, fits.test(test) if test else None


def _grid_notes(method: Method, cv_mse: Floats, chosen: int) -> list[Note]:
    """Automatic grids end with their most flexible value."""
    near = 1 + len(cv_mse) // 10
    if not (
        method.open_ended
        and method.asked == "auto"
        and near < len(cv_mse) <= chosen + near // 5 + 1
    ):
        return []
    way = "smaller" if method.larger_is_simpler else "larger"
    message = f"The error was still falling at the grid's end. Try {way} {method.parameter}."
    falling = cv_mse[chosen - near] > 1.01 * cv_mse[chosen]
    return [Note(code="grid_ended", message=message)] if falling else []


def _choose(method: Method, values: Floats, scores: Floats, slack: Floats, eligible: Mask) -> int:
    """The simplest value whose score is within the best one's slack, or tied with it."""
    if eligible.sum() == 1:
        return int(eligible.argmax())
    scores = np.where(eligible & np.isfinite(scores), scores, np.inf)
    best = int(scores.argmin())
    if np.isinf(scores[best]):
        raise SingularMatrix(
            f"No value of {method.parameter} could be fitted in every fold. "
            f"Try {'larger' if method.larger_is_simpler else 'smaller'} ones."
        )
    close = np.flatnonzero(
        scores <= scores[best] + np.nan_to_num(slack[best]) + 1e-12 * abs(scores[best])
    )
    return int(
        close[values[close].argmax() if method.larger_is_simpler else values[close].argmin()]
    )
