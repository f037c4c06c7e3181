"""Choose one method for `method=auto`, spending little on candidates that cannot win."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from leastwise.core.errors import InvalidData, LeastwiseError, Note
from leastwise.engine.comparison.compare import Contest, Standing, View, first_with_a_view
from leastwise.engine.method import Method
from leastwise.engine.resampling.plan import FoldPlan

# With fewer rows than this, or than twice the features, there is too little to learn curves from.
_LEAST_ROWS, _ROWS_A_FEATURE = 30, 2
# The linear methods stay within about this factor of ridge's squared error, given this many rows
# a term. With fewer, choosing among the terms can do better, and among features far better.
_OUT_OF_REACH, _ROWS_A_TERM = 1.1, 10
# A line is simpler to use, so curves must beat it by a standard error or by this share.
_CLEAR_GAIN = 0.03
# Ridge's own shrinkage leaves up to this share of the variance, where another line would be exact.
_NEARLY_EXACT = 1e-8
# These name parts of the table, for some of the candidates only.
_NAMING_OPTIONS = ("baseline", "pairs")


class Skipped(LeastwiseError):
    """Why a candidate was not scored. It is shown in the comparison, and never raised."""

    code = "skipped"


@dataclass(frozen=True)
class Choice:
    """The method that `auto` chose, and the candidates that it beat."""

    standings: list[Standing]  # the winner first, and the only one tuned on all the rows
    mse_of_mean: float  # on the same held-out rows
    notes: list[Note]


def choose_method(
    methods: Sequence[Method], view: View, plan: FoldPlan, *, tunes: bool = True
) -> Choice:
    standings = [Standing(method) for method in methods]
    curved = [standing for standing in standings if not standing.method.expands_terms]
    others = [standing for standing in standings if standing.method.expands_terms]
    if others:
        _skip_curves_on_few_rows(curved, view)
    first = first_with_a_view([s for s in curved + others if not s.error] or others, view)
    contest = Contest(view, first, plan)

    scouts = [s for s in others if s.method.method == "ridge" and s.method.asked == "auto"][:1]
    for group in (curved, scouts):
        contest.admit([standing for standing in group if not standing.error])
        contest.score(group)
    rest = [standing for standing in others if standing not in scouts]
    if scouts and curved and scouts[0].cv_mse > _NEARLY_EXACT * np.var(contest.tested.y):
        _skip_lines_out_of_reach(rest, scouts[0], contest.ranked(curved)[0], view)
    contest.admit([standing for standing in rest if not standing.error])
    contest.score(rest)
    _refuse_mistakes(standings)

    # The best may yet fail on all the rows, as ols does when terms are dependent.
    while not (winner := _winner(contest, standings)).error:
        if tunes:
            contest.tune(winner, to_keep=True)
        if winner.tuned:
            contest.reproduce(winner)
        if not winner.error:
            ranked = [winner, *(s for s in contest.ranked(standings) if s is not winner)]
            return Choice(ranked, contest.mse_of_mean(), contest.notes)
    failures = (s.error for s in standings if s.error and not isinstance(s.error, Skipped))
    raise next(failures, InvalidData("No candidate could be fitted."))


def _refuse_mistakes(standings: Sequence[Standing]) -> None:
    """Raise a candidate's wrong name, which must not just take it out of the contest."""
    for standing in standings:
        if standing.error and any(
            at[0] in _NAMING_OPTIONS for at, _ in standing.error.errors if at
        ):
            raise standing.error


def _skip_curves_on_few_rows(curved: Sequence[Standing], view: View) -> None:
    for standing in curved:
        with standing.failing_alone():
            data = view(standing.method)
            if data.count < max(_LEAST_ROWS, _ROWS_A_FEATURE * len(data.names)):
                standing.error = Skipped(
                    f"Skipped: {data.count:,} rows are too few to learn a curve for each of "
                    f"{len(data.names):,} features."
                )


def _skip_lines_out_of_reach(
    rest: Sequence[Standing], ridge: Standing, curved: Standing, view: View
) -> None:
    if ridge.error or curved.error:
        return
    data = view(ridge.method)
    reach = _OUT_OF_REACH if data.count >= _ROWS_A_TERM * len(data.names) else _OUT_OF_REACH**4
    is_wide = data.count < _ROWS_A_TERM * len(view(curved.method).names)
    if ridge.cv_mse > reach * curved.cv_mse and not is_wide:
        for standing in rest:
            if not standing.method.is_local:
                standing.error = Skipped(
                    f"Skipped: ridge, which it resembles, was far behind {curved.method.method}."
                )


def _winner(contest: Contest, standings: Sequence[Standing]) -> Standing:
    ranked = contest.ranked(standings)
    best, line = ranked[0], next((s for s in ranked if s.method.expands_terms), None)
    if line is None or line is best or line.error or line.held_out is None or best.held_out is None:
        return best
    rows, unit = contest.tested, line.cv_mse or 1.0
    gains = ((rows.y - line.held_out) ** 2 - (rows.y - best.held_out) ** 2) / unit
    gains *= rows.w / rows.w.mean()
    return best if gains.mean() > min(gains.std() / np.sqrt(len(gains)), _CLEAR_GAIN) else line
