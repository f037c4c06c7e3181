"""Choose one method for `method=auto`, spending little on candidates that cannot win."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import partial

import numpy as np

from leastwise.core.errors import InvalidData, InvalidRequest, Note
from leastwise.core.progress import stage
from leastwise.engine.additive.method import Additive
from leastwise.engine.arrays import Floats
from leastwise.engine.comparison.blending import is_clear_gain, score_blend
from leastwise.engine.comparison.compare import Contest, Skipped, Standing, View, first_with_a_view
from leastwise.engine.comparison.family_choice import Evidence, family_notes, natural_family
from leastwise.engine.data.sample import RowSample
from leastwise.engine.forecast.layout import Layout
from leastwise.engine.method import Method
from leastwise.engine.resampling.plan import FoldPlan
from leastwise.engine.response.family import GAUSSIAN, Family, Poisson, Tweedie
from leastwise.engine.response.links import IDENTITY
from leastwise.engine.response.robust import Huber

# With fewer rows than this, or than twice the features, there is too little to learn curves from.
_LEAST_ROWS, _ROWS_A_FEATURE = 30, 2
# The linear methods stay within about this factor of ridge's squared error, given this many rows
# a term. With fewer, choosing among the terms can do better, and among features far better.
_OUT_OF_REACH, _ROWS_A_TERM = 1.1, 10
# A line is simpler to use, so curves must beat it by a standard error or by this share.
_CLEAR_GAIN = 0.03
# Only the additive model follows a series' level, which a few folds may not show. So there a line
# must beat it by this many standard errors, as must `ols` under a link.
_CLEAR_LOSS = 2.0
# Ridge's own shrinkage leaves up to this share of the variance, where another line would be exact.
_NEARLY_EXACT = 1e-8
# Bare series get the other lines only where ridge leaves less than this share of the variance.
_NEARLY_STRAIGHT = 1e-3
# `ols` stands for a family with at most these terms; for a robust one, with these rows for each.
_TRIED_TERMS, _TRIED_ROWS = 60, 3
# These name parts of the table, for some of the candidates only.
_NAMING_OPTIONS = ("baseline", "pairs")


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


@dataclass(frozen=True)
class _Round:
    """The candidates under one family, scored on the same rows as those under any other."""

    contest: Contest
    standings: list[Standing]
    forecaster: Standing | None = None  # the additive model, where the rows are series
    is_alone: bool = False  # do those have no other features?

    @property
    def winner(self) -> Standing:
        best, own = _winner(self.contest, self.standings), self.forecaster
        if (
            own is None
            or own.error
            or not best.method.expands_terms
            or best.cv_mse <= _NEARLY_EXACT * np.var(self.contest.tested.y)
        ):
            return best
        gain, error = _gain(self.contest, best, own)
        return best if gain > _CLEAR_LOSS * error and not self.is_alone else own

    @property
    def predictions(self) -> Floats:
        held_out = self.winner.held_out
        assert held_out is not None
        return held_out

    def is_hard_to_beat(self) -> bool:
        """Tell whether a blend won, or curves on a transform of the target in most folds."""
        method = self.winner.method
        return not (method.expands_terms or _transformed_share(method, self.contest) < 0.5)


def choose_method(
    methods: Sequence[Method], view: View, plan: FoldPlan, *, tunes: bool = True
) -> Choice:
    """Choose a method, and a family for those that leave it open."""
    has_open = any(map(is_open, methods))
    rounds = _rounds(methods, view, plan) if has_open else [_scored(methods, view, plan)]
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
                notes = contest.notes + (family_notes(contest.family) if has_open else [])
                return Choice(ranked, contest.family, contest.error_of_constant(), notes)
    errors = (standing.error for standing in rounds[-1].standings)
    failures = (error for error in errors if error and not isinstance(error, Skipped))
    raise next(failures, InvalidData("No candidate could be fitted."))


def is_open(method: Method) -> bool:
    return method.option("family") == "auto"


def _under(family: Family, methods: Sequence[Method]) -> list[Method]:
    """Settle the open families. Beside any but the Gaussian, the other methods are left out."""
    settled = []
    for method in methods:
        with suppress(InvalidRequest):  # a transform that was asked for rules a family out
            if is_open(method):
                settled.append(method.with_options(family=family.name))
            elif family == GAUSSIAN:
                settled.append(method)
    return settled


def _entrants(family: Family, methods: Sequence[Method], view: View) -> list[Method]:
    """Pick the few methods that stand for a family, since tuning a line under one is dear.

    They are the additive model and `ols` where each has rows enough, and else one that shrinks.
    """
    standings = [Standing(method) for method in _under(family, methods)]
    curved = [standing for standing in standings if not standing.method.expands_terms]
    _skip_curves_on_few_rows(curved, view)
    entrants = [standing for standing in curved if not standing.error]
    for plain in (s for s in standings if s.method.method == "ols"):
        with plain.failing_alone():
            data = view(plain.method)
            rows = _TRIED_ROWS if family.link == IDENTITY else _ROWS_A_TERM
            entrants += [plain] * (len(data.names) <= min(_TRIED_TERMS, data.count / rows))
    others = sorted(standings, key=lambda standing: standing.method.method != "ridge")
    return [standing.method for standing in entrants or curved or others[:1]]


def _rounds(methods: Sequence[Method], view: View, plan: FoldPlan) -> list[_Round]:
    """Score the candidates under each family that is worth a trial. The preferred comes first."""
    data = view(first_with_a_view([Standing(m) for m in methods if is_open(m)], view))
    sample, first = RowSample.of(data), _under(GAUSSIAN, methods)
    needs_log = data.design.offset is not None and not _has_view(first, view)
    if needs_log:
        family = natural_family(np.append(sample.data.rows.y, sample.extremes), has_exposure=True)
        first = _entrants(family or GAUSSIAN, methods, view) or first
    rounds = [plain := _scored(first, view, plan)]
    # A family helps the forecast of bare series only by keeping their closed days at 0.
    may_close = sample.extremes[0] == 0 and natural_family(sample.data.rows.y)
    if plain.winner.error or (plain.is_alone and not may_close):
        return rounds
    evidence = Evidence(plain.contest.tested, sample, data.count)

    def trial(family: Family, is_better: Callable[[Floats, Floats], bool]) -> None:
        if entrants := _entrants(family, methods, view):
            with stage(f"Trying family={family.name}", 0.3):
                own = _scored(entrants, view, plan)
            if not own.winner.error and is_better(own.predictions, rounds[0].predictions):
                rounds.insert(0, own)

    if not needs_log and (
        family := evidence.family_to_try(plain.predictions, plain.is_hard_to_beat)
    ):
        trial(family, partial(evidence.prefers, family))
    if rounds[0].contest.family == Poisson() and evidence.is_overdispersed(rounds[0].predictions):
        trial(Tweedie(), evidence.prefers_for_counts)
    if not needs_log and evidence.suspects_errors(plain.predictions):
        trial(Huber(), evidence.prefers_huber)
    return rounds


def _has_view(methods: Sequence[Method], view: View) -> bool:
    with suppress(InvalidRequest):
        view(first_with_a_view([Standing(method) for method in methods], view))
        return True
    return False


def _scored(methods: Sequence[Method], view: View, plan: FoldPlan) -> _Round:
    standings = [Standing(method) for method in methods]
    blends = _blends(standings)
    curved = [s for s in standings if not s.method.expands_terms and s not in blends]
    others = [standing for standing in standings if standing.method.expands_terms]
    forecaster, is_alone = _forecaster(curved, view)
    if others:
        _skip_curves_on_few_rows([s for s in curved if s is not forecaster], view)
    first = first_with_a_view([s for s in curved + others if not s.error] or others, view)
    contest = Contest(view, first, plan, methods)

    scouts = [s for s in others if s.method.method == "ridge" and s.method.asked == "auto"][:1]
    _admit_and_score(curved, contest)
    # Trying transforms triples a line's cost, so curves that want none settle the matter.
    if any(not s.error and _transformed_share(s.method, contest) == 0 for s in curved):
        for standing in (s for s in others if s.method.params.get("transform") == "auto"):
            standing.method = standing.method.with_options(transform="none")
    _admit_and_score(scouts, contest)
    rest = [standing for standing in others if standing not in scouts]
    exact = _NEARLY_EXACT * np.var(contest.tested.y) * (contest.family == GAUSSIAN)
    for blend in blends:
        blend.error = contest.ranked(curved)[0].error
        if any(standing.cv_mse <= exact for standing in standings):
            blend.error = Skipped("Skipped: a simpler model is exact.")
        if forecaster and (is_alone or plan.looks_forward):
            blend.error = Skipped("Skipped: a kernel adds nothing past the end of a series.")
        if not blend.error:
            with stage("Trying a blend", 0.5):
                score_blend(blend, contest.ranked(curved)[0], contest)
    if scouts and curved and scouts[0].cv_mse > exact:
        _skip_lines_out_of_reach(rest, scouts[0], contest.ranked(curved + blends)[0], view)
    if is_alone and scouts and scouts[0].cv_mse > _NEARLY_STRAIGHT * np.var(contest.tested.y):
        for standing in rest:
            standing.error = Skipped("Skipped: a line cannot follow the level of a series.")
    _admit_and_score(rest, contest)
    _refuse_mistakes(standings)
    return _Round(contest, standings, forecaster, is_alone)


def _admit_and_score(standings: Sequence[Standing], contest: Contest) -> None:
    contest.admit([standing for standing in standings if not standing.error])
    contest.score(standings)


def _transformed_share(method: Method, contest: Contest) -> float:
    """Find the share of folds whose curves are of a transformed target. NaN for other methods."""
    if not isinstance(method, Additive):
        return np.nan
    models = method.fold_models(contest.view(method), contest.splits, contest.plan)
    return float(np.mean([model.transform != IDENTITY for model in models]))


def _forecaster(curved: Sequence[Standing], view: View) -> tuple[Standing | None, bool]:
    """Find the additive model if the rows are series, and tell if they have no other features."""
    for standing in [s for s in curved if s.method.method == "additive"][:1]:
        with standing.failing_alone():
            layout = Layout.of(data := view(standing.method))
            if layout and layout.is_series and data.count > _ROWS_A_FEATURE * len(data.names):
                return standing, layout.is_alone(data)
    return None, False


def _blends(standings: Sequence[Standing]) -> list[Standing]:
    """List the blends that have an additive model to improve on."""
    has_curves = any(standing.method.method == "additive" for standing in standings)
    return [s for s in standings if has_curves and s.method.method == "blend"]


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
    """Take the best, unless a simpler kind of model is about as good."""
    ranked, blends = contest.ranked(standings), _blends(standings)
    simpler = _curves_or_line(contest, [s for s in ranked if s not in blends])
    if ranked[0] in blends and not ranked[0].error:
        return ranked[0] if simpler.error or is_clear_gain(ranked[0], simpler, contest) else simpler
    return simpler


def _curves_or_line(contest: Contest, ranked: Sequence[Standing]) -> Standing:
    best, line = ranked[0], next((s for s in ranked if s.method.expands_terms), None)
    curves = next((s for s in ranked if not (s.method.expands_terms or s.error)), None)
    if curves and line and line.method.method == "ols" and contest.family.link != IDENTITY:
        # Under a link, a line that nothing shrinks can be far off where rows are few.
        gain, error = _gain(contest, best, curves)
        return best if gain > _CLEAR_LOSS * error else curves
    if line is None or line is best or line.error or line.held_out is None or best.held_out is None:
        return best
    gain, error = _gain(contest, best, line)
    return best if gain > min(error, _CLEAR_GAIN) else line


def _gain(contest: Contest, better: Standing, worse: Standing) -> tuple[float, float]:
    """Compute the share of one's error that the other saves, and its standard error."""
    assert better.held_out is not None
    assert worse.held_out is not None
    rows, unit = contest.tested, worse.cv_mse or 1.0
    loss = contest.family.scaled_to(rows.y - better.held_out, rows.w).loss
    gains = (loss(rows.y, worse.held_out) - loss(rows.y, better.held_out)) / unit
    gains *= rows.w / rows.w.mean()
    return float(gains.mean()), float(gains.std() / np.sqrt(len(gains)))
