"""The choice of `auto`: a round of the candidates under each family that is worth a trial."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import partial

import numpy as np

from leastwise.core.errors import InvalidData, InvalidRequest, Note
from leastwise.core.progress import stage
from leastwise.engine.arrays import Floats
from leastwise.engine.comparison.compare import Skipped, Standing, View, first_view
from leastwise.engine.comparison.family_choice import Evidence, family_notes, natural_family
from leastwise.engine.comparison.round import ROWS_A_TERM, Round, has_rows_for_curves
from leastwise.engine.data.sample import RowSample
from leastwise.engine.method import Method
from leastwise.engine.resampling.plan import FoldPlan
from leastwise.engine.response.family import GAUSSIAN, Family, Poisson, Tweedie
from leastwise.engine.response.links import IDENTITY
from leastwise.engine.response.robust import Huber

# `ols` stands for a family with at most these terms; for a robust one, with these rows for each.
_TRIED_TERMS, _TRIED_ROWS = 60, 3


@dataclass(frozen=True)
class Choice:
    """The method that `auto` chose, and the candidates that it beat."""

    standings: list[Standing]  # the winner first, and the only one tuned on all the rows
    family: Family  # whose loss the errors are
    error_of_constant: float  # on the same held-out rows
    notes: list[Note]

    def verdict(self, expanding_options: Sequence[str]) -> list[Note]:
        """Say what was chosen, and which options therefore had no effect.

        `expanding_options` names those that were sent and that only the expanded view follows.
        """
        winner, notes = self.standings[0].method, [self._note()]
        unused, remedy = expanding_options, "ridge"
        if winner.expands_terms:
            asked = (standing.method.option("pairs") for standing in self.standings)
            unused = ["pairs"] if any(pairs not in (None, "auto") for pairs in asked) else []
            remedy = "additive"
        if unused:
            names = ", ".join(f"`{name}`" for name in unused)
            message = f"{winner.method} has no use for {names}. To insist, send method={remedy}."
            notes.append(Note(code="option_unused", message=message))
        return notes

    def _note(self) -> Note:
        """Name the winner, and set its error beside that of a constant."""
        winner, error, guess = self.standings[0], self.standings[0].cv_mse, self.error_of_constant
        scored = [standing for standing in self.standings if not standing.error]
        message = f"auto chose {winner.method.method}"
        if (best := min(scored, key=lambda standing: standing.cv_mse)).cv_mse < error * (1 - 1e-6):
            reason = f"is simpler than {best.method.method} and about as good"
            can_forecast = best.method.expands_terms and not winner.method.expands_terms
            message += f", which {'can forecast a series' if can_forecast else reason}"
        measure, constant = f"mean {self.family.loss_name}", "a constant"
        if self.family == GAUSSIAN:
            measure, constant, error, guess = "RMSE", "the mean", error**0.5, guess**0.5
        message += (
            f": on held-out rows its {measure} is {_rounded(error)}, against "
            f"{_rounded(guess)} for predicting {constant}"
        )
        gain = 1 - error / guess if guess else 0.0
        if gain >= 0.01:
            message += f" ({min(gain, 0.99):.0%} less)."
        else:
            message += ", so it has learned nothing of use."
        return Note(code="method_chosen", message=message)


def _rounded(value: float) -> str:
    return f"{value:,.0f}" if 1e3 <= value < 1e15 else f"{value:.3g}"


def choose_method(
    methods: Sequence[Method], view: View, plan: FoldPlan, *, tunes: bool = True
) -> Choice:
    """Choose a method, and a family for those that leave it open."""
    has_open = any(map(_is_open, methods))
    rounds, notes = _rounds(methods, view, plan) if has_open else ([Round(methods, view, plan)], [])
    # The best may yet fail on all the rows, as ols does when terms are dependent.
    for own in rounds:
        contest = own.contest
        while not (winner := own.winner).error:
            if tunes:
                contest.tune(winner, to_keep=True)
            if winner.tuned:
                contest.reproduce(winner)
            if not winner.error:
                ranked = [winner, *(s for s in contest.ranked(own.standings) if s is not winner)]
                notes = contest.notes + family_notes(contest.family) * has_open + notes
                return Choice(ranked, contest.family, contest.error_of_constant(), notes)
    errors = (standing.error for standing in rounds[-1].standings)
    failures = (error for error in errors if error and not isinstance(error, Skipped))
    raise next(failures, InvalidData("No candidate could be fitted."))


def _is_open(method: Method) -> bool:
    return method.option("family") == "auto"


def _under(family: Family, methods: Sequence[Method]) -> list[Method]:
    """Settle the open families. Beside any but the Gaussian, the other methods are left out."""
    settled = []
    for method in methods:
        with suppress(InvalidRequest):  # a transform that was asked for rules a family out
            if _is_open(method):
                settled.append(method.with_options(family=family.name))
            elif family == GAUSSIAN:
                settled.append(method)
    return settled


def _entrants(family: Family, methods: Sequence[Method], view: View) -> list[Method]:
    """Pick the few methods that stand for a family, since tuning a line under one is dear.

    They are the additive model and `ols` where each has rows enough, and else one that shrinks.
    """
    settled, curves, plain = _under(family, methods), [], []
    rows_a_term = _TRIED_ROWS if family.link == IDENTITY else ROWS_A_TERM
    for method in settled:
        with Standing(method).failing_alone():
            if not method.expands_terms and has_rows_for_curves(view(method)):
                curves.append(method)
            elif method.method == "ols":
                most = min(_TRIED_TERMS, view(method).count / rows_a_term)
                plain += [method] * (len(view(method).names) <= most)
    unexpanded = [method for method in settled if not method.expands_terms]
    return curves + plain or unexpanded or sorted(settled, key=lambda m: m.method != "ridge")[:1]


def _rounds(
    methods: Sequence[Method], view: View, plan: FoldPlan
) -> tuple[list[Round], list[Note]]:
    """Score the candidates under each family that is worth a trial. The preferred comes first."""
    data = first_view(list(filter(_is_open, methods)), view)
    sample, first = RowSample.of(data), _under(GAUSSIAN, methods)
    has_exposure = data.design.offset is not None and not _has_view(first, view)
    if has_exposure:
        family = natural_family(np.append(sample.data.rows.y, sample.extremes), has_exposure=True)
        first = _entrants(family or GAUSSIAN, methods, view) or first
    rounds = [plain := Round(first, view, plan)]
    # A family helps the forecast of bare series only by keeping their closed days at 0.
    may_close = sample.extremes[0] == 0 and natural_family(sample.data.rows.y)
    is_constant = not np.ptp(sample.extremes)
    if plain.winner.error or is_constant or (plain.is_bare_series and not may_close):
        return rounds, []
    evidence, predictions = Evidence(plain.contest.tested, sample, data.count), plain.predictions

    def trial(family: Family, is_better: Callable[[Floats, Floats], bool]) -> None:
        if entrants := _entrants(family, methods, view):
            with stage(f"Trying family={family.name}", 0.3):
                own = Round(entrants, view, plan)
            if not own.winner.error and is_better(own.predictions, rounds[0].predictions):
                rounds.insert(0, own)

    if not has_exposure and (family := evidence.family_to_try(predictions, plain.is_hard_to_beat)):
        trial(family, partial(evidence.prefers, family))
    if rounds[0].contest.family == Poisson() and evidence.is_overdispersed(rounds[0].predictions):
        trial(Tweedie(), evidence.prefers_for_counts)
    if has_exposure:  # which Huber's family cannot take
        return rounds, evidence.gross_error_notes(predictions)
    if evidence.suspects_errors(predictions):
        trial(Huber(), evidence.prefers_huber)
    return rounds, []


def _has_view(methods: Sequence[Method], view: View) -> bool:
    with suppress(InvalidRequest):
        first_view(methods, view)
        return True
    return False
