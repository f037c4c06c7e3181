"""One round of `auto`: score the candidates under one family, and name the winner.

Curves and ridge go first. Their errors tell which of the other candidates cannot win.
"""

from collections.abc import Sequence

import numpy as np

from leastwise.core.progress import stage
from leastwise.engine.additive.method import Additive
from leastwise.engine.arrays import Floats
from leastwise.engine.comparison.compare import Contest, Skipped, Standing, View, first_view
from leastwise.engine.data.dataset import Dataset
from leastwise.engine.forecast.layout import Layout
from leastwise.engine.kernel.method import KernelMethod
from leastwise.engine.method import Method
from leastwise.engine.resampling.plan import FoldPlan
from leastwise.engine.response.family import GAUSSIAN
from leastwise.engine.response.links import IDENTITY

# With fewer rows than this, or than twice the features, there is too little to learn curves from.
_LEAST_ROWS, _ROWS_A_FEATURE = 30, 2
# With fewer rows, a blend's held-out gain is too much a matter of chance.
_LEAST_BLENDED_ROWS = 100
# The linear methods stay within about this factor of ridge's squared error, given this many rows
# a term. With fewer, choosing among the terms can do better, and among features far better.
_OUT_OF_REACH, ROWS_A_TERM = 1.1, 10
# A line is simpler to use, so curves must beat it by a standard error or by this share. A blend
# cannot be drawn whole, so it must gain both this share and this many standard errors.
_CLEAR_GAIN, _BLEND_MARGIN = 0.03, 0.5
# Only the additive model follows a series' level, which a few folds may not show. So there a line
# must beat it by this many standard errors, as must `ols` under a link.
_CLEAR_LOSS = 2.0
# Ridge's own shrinkage leaves up to this share of the variance, where another line would be exact.
_NEARLY_EXACT = 1e-8
# Bare series get the other lines only where ridge leaves less than this share of the variance.
_NEARLY_STRAIGHT = 1e-3
# These name parts of the table, for some of the candidates only.
_NAMING_OPTIONS = ("baseline", "pairs")


def has_rows_for_curves(data: Dataset) -> bool:
    return data.count >= max(_LEAST_ROWS, _ROWS_A_FEATURE * len(data.names))


class Round:
    """The candidates under one family, scored on the same rows as those under any other."""

    def __init__(self, methods: Sequence[Method], view: View, plan: FoldPlan) -> None:
        self.standings = standings = [Standing(method) for method in methods]
        additive = [s for s in standings if s.method.method == "additive"]
        self._blends = [s for s in standings if additive and s.method.method == "blend"]
        self._lines = [s for s in standings if s.method.expands_terms]
        self._curves = [s for s in standings if s not in self._lines + self._blends]
        # The additive model where the rows are series, and whether those have no other features.
        self._forecaster, self.is_bare_series = _forecaster(additive, view)
        if self._lines:
            _skip_on_few_rows([s for s in self._curves if s is not self._forecaster], view)
        running = [s for s in self._curves + self._lines if not s.error] or self._lines
        self.contest = Contest(view, first_view([s.method for s in running], view), plan, methods)
        self._variance = float(np.var(self.contest.tested.y))
        self._score()
        for error in filter(None, (standing.error for standing in standings)):
            # A wrong name is the user's mistake, and must not just take a candidate out.
            if any(place[0] in _NAMING_OPTIONS for place, _ in error.errors if place):
                raise error

    def _score(self) -> None:
        contest, curves, lines = self.contest, self._curves, self._lines
        contest.run(curves)
        # Trying transforms triples a line's cost, so curves that want none settle the matter.
        if any(not s.error and self._transformed_share(s.method) == 0 for s in curves):
            for standing in (s for s in lines if s.method.option("transform") == "auto"):
                standing.method = standing.method.with_options(transform="none")
        ridges = [s for s in lines if s.method.method == "ridge" and s.method.asked == "auto"][:1]
        contest.run(ridges)
        exact = _NEARLY_EXACT * self._variance * (contest.family == GAUSSIAN)
        for blend in self._blends:
            self._score_blend(blend, exact)
        others = [standing for standing in lines if standing not in ridges]
        for ridge in ridges:
            if curves and ridge.cv_mse > exact:
                self._skip_out_of_reach([s for s in others if not s.method.is_local], ridge)
            if self.is_bare_series and ridge.cv_mse > _NEARLY_STRAIGHT * self._variance:
                _skip(others, "a line cannot follow the level of a series")
        contest.run(others)

    def _transformed_share(self, method: Method) -> float:
        """Find the share of folds whose curves are of a transformed target. NaN for no curves."""
        if not isinstance(method, Additive):
            return np.nan
        contest = self.contest
        models = method.fold_models(contest.view(method), contest.splits, contest.plan)
        return float(np.mean([model.transform != IDENTITY for model in models]))

    def _score_blend(self, blend: Standing, exact: float) -> None:
        """Score a blend, unless the other errors or a probe show that it gains nothing."""
        contest, method = self.contest, blend.method
        curves = contest.ranked(self._curves)[0]
        if self._forecaster and (self.is_bare_series or contest.plan.looks_forward):
            _skip([blend], "a kernel adds nothing past the end of a series")
        elif any(standing.cv_mse <= exact for standing in self.standings):
            _skip([blend], "a simpler model is exact")
        elif curves.error:
            blend.error = curves.error
        elif not isinstance(method, KernelMethod):
            _skip([blend], "with `by`, every member would need a kernel of its own")
        elif (data := contest.view(curves.method)).count < _LEAST_BLENDED_ROWS:
            _skip([blend], f"{data.count:,} rows are too few to learn a distance")
        elif data.design.pairs is not None or _is_dictated(curves.method):
            _skip([blend], "the options say how the features are to act")
        else:
            with stage("Trying a blend", 0.5):
                contest.admit([blend])
                with blend.failing_alone():
                    if not (blend.error or method.is_promising(data, contest.splits, contest.plan)):
                        _skip([blend], "a small kernel gained nothing over additive")
                contest.score([blend])

    def _skip_out_of_reach(self, lines: Sequence[Standing], ridge: Standing) -> None:
        view, best = self.contest.view, self.contest.ranked(self._curves + self._blends)[0]
        if ridge.error or best.error:
            return
        data = view(ridge.method)
        reach = _OUT_OF_REACH if data.count >= ROWS_A_TERM * len(data.names) else _OUT_OF_REACH**4
        is_wide = data.count < ROWS_A_TERM * len(view(best.method).names)
        if ridge.cv_mse > reach * best.cv_mse and not is_wide:
            _skip(lines, f"ridge, which it resembles, was far behind {best.method.method}")

    @property
    def winner(self) -> Standing:
        """The best candidate, unless a simpler kind of model, or a forecast, is about as good."""
        contest, forecaster = self.contest, self._forecaster
        first, best = contest.ranked(self.standings)[0], self._curves_or_line()
        if first in self._blends and not first.error:
            gain, error = (np.inf, 0.0) if best.error else contest.gain(first, best)
            best = first if gain > max(_CLEAR_GAIN, _BLEND_MARGIN * error) else best
        is_rough_line = best in self._lines and not best.cv_mse <= _NEARLY_EXACT * self._variance
        if forecaster is None or forecaster.error or not is_rough_line:
            return best
        gain, error = contest.gain(best, forecaster)
        return best if gain > _CLEAR_LOSS * error and not self.is_bare_series else forecaster

    def _curves_or_line(self) -> Standing:
        contest = self.contest
        ranked = contest.ranked([s for s in self.standings if s not in self._blends])
        best, line = ranked[0], next((s for s in ranked if s in self._lines), None)
        curves = next((s for s in ranked if s in self._curves and not s.error), None)
        if line is None or line.error or curves is None:
            return best
        if line.method.method == "ols" and contest.family.link != IDENTITY:
            # Under a link, a line that nothing shrinks can be far off where rows are few.
            gain, error = contest.gain(best, curves)
            return best if gain > _CLEAR_LOSS * error else curves
        gain, error = contest.gain(best, line)
        return best if gain > min(error, _CLEAR_GAIN) else line

    @property
    def predictions(self) -> Floats:
        """The winner's predictions of the tested rows."""
        held_out = self.winner.held_out
        assert held_out is not None
        return held_out

    def is_hard_to_beat(self) -> bool:
        """Tell whether a blend won, or curves on a transform of the target in most folds."""
        method = self.winner.method
        return not (method.expands_terms or self._transformed_share(method) < 0.5)


def _skip(standings: Sequence[Standing], reason: str) -> None:
    for standing in standings:
        standing.error = Skipped(f"Skipped: {reason}.")


def _skip_on_few_rows(curves: Sequence[Standing], view: View) -> None:
    for standing in curves:
        with standing.failing_alone():
            if not has_rows_for_curves(data := view(standing.method)):
                curves_of = f"a curve for each of {len(data.names):,} features"
                _skip([standing], f"{data.count:,} rows are too few to learn {curves_of}")


def _forecaster(additive: Sequence[Standing], view: View) -> tuple[Standing | None, bool]:
    """Find the additive model if the rows are series, and tell if they have no other features."""
    for standing in additive[:1]:
        with standing.failing_alone():
            layout = Layout.of(data := view(standing.method))
            if layout and layout.is_series and data.count > _ROWS_A_FEATURE * len(data.names):
                return standing, layout.is_alone(data)
    return None, False


def _is_dictated(curves: Method) -> bool:
    """Tell whether the user set the additive model's pairs or smoothness."""
    return any(curves.option(name) != Additive().option(name) for name in ("pairs", "smoothing"))
