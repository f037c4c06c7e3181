"""Local regression on one set of rows, at several widths of its kernel."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from leastwise.core.caching import cached_property
from leastwise.core.errors import listed
from leastwise.core.work import afford
from leastwise.engine.arrays import Floats, Indices, Mask, column_norms
from leastwise.engine.data.dataset import Part, sample_positions
from leastwise.engine.data.rows import Rows
from leastwise.engine.linalg.problem import INPUT_ROUNDING, Problem, Scale
from leastwise.engine.linalg.rank import LeastSquares, least_squares
from leastwise.engine.linalg.singular import dependent_terms
from leastwise.engine.local.regression import LocalFits, LocalRegression
from leastwise.engine.results import HeldOut
from leastwise.engine.trial import Trial

AUTO_CANDIDATES, HELD_OUT_ROWS = 12, 1_000
# The share of rows that may lack a leave-one-out error before the rest cease to be typical.
_MOST_UNKNOWN = 0.01
# An automatic candidate whose stiff queries cost more than this in one fold is too narrow to use.
_AUTO_STIFF_OPERATIONS = 2e8
_TRAINING_SAMPLE = 200
# A fold with more rows than this has too little variance to be worth sorting them again for.
_MOST_ROWS_FOR_FOLD_VARIANCE = 20_000
_MOST_HELD_CELLS = 10_000
_MOST_DOUBLINGS = 40


def _extent(spreads: Floats, rows: float) -> tuple[float, float]:
    """The radius of a cloud of rows, and about the distance between neighbours in it."""
    dimensions = np.linalg.norm(spreads / spreads.max()) ** 2
    radius = spreads.max() * np.sqrt(dimensions)
    return radius, radius * np.clip(0.3 * (rows / 6) ** (-1 / dimensions), 1e-3, 0.2)


@dataclass(frozen=True)
class Kernels:
    """Local regression on a part's rows, at each of the widths `ks`."""

    part: Part
    ks: Floats
    intercept: bool
    scale: Scale
    is_auto: bool  # were the widths drawn from the data, not given?
    widens: bool  # does the kernel grow with a query's distance outside the rows?
    wider: Floats | None  # the widths that it grows to in scoring, if not the `ks`

    @cached_property
    def overall(self) -> LeastSquares:
        """The global fit: terms that are dependent in it are dependent in every local one."""
        return least_squares(
            Problem.of(self.part.summary, intercept=self.intercept, scale=self.scale)
        )

    @cached_property
    def metric(self) -> Floats:
        """Each term's weight in the distance. Powers and interactions have none."""
        problem = self.overall.problem
        metric = np.zeros(len(self.part.names))
        metric[problem.terms] = 1 / problem.scales
        metric[list(self.part.design.derived)] = 0
        return metric

    @cached_property
    def regression(self) -> LocalRegression:
        rows, terms = self.part.rows(), self.overall.problem.terms[self.overall.columns]
        return LocalRegression(
            rows.x, rows.y, rows.weights, metric=self.metric, terms=terms, intercept=self.intercept
        )

    def grid(self) -> Floats:
        """The automatic widths, from all but global down to about the distance between rows."""
        summary = self.part.summary
        spreads = self.metric * summary.centred_norms[:-1] / np.sqrt(summary.weight)
        if not spreads.any():
            return np.ones(1)
        radius, narrowest = _extent(spreads, summary.count)
        # Flags only sort the rows into cells, within which the other terms set the distances.
        x = self.part.rows().take(sample_positions(summary.count, _TRAINING_SAMPLE)).x
        flags = ((x == x.min(axis=0)) | (x == x.max(axis=0))).all(axis=0)
        if spreads[flags].any() and spreads[~flags].any():
            cells = len(np.unique(x[:, flags], axis=0))
            narrowest = min(narrowest, _extent(spreads[~flags], summary.count / cells)[1])
        return np.append(30 * radius, np.geomspace(2 * radius, narrowest, AUTO_CANDIDATES - 1))

    def predict(self, x: Floats) -> Floats:
        """Rows × widths, to the six digits that scoring needs. Users' rows go to `answer`."""
        if not len(x):
            return np.zeros((0, len(self.ks)))
        is_auto, is_chosen = self.is_auto, len(self.ks) == 1
        most = _AUTO_STIFF_OPERATIONS if is_auto and not is_chosen else np.inf
        found = self.regression.predict_each(x, self.ks, max_stiff_operations=most)
        if self.widens:
            self._widen_roughly(found, x)
        # A lone far row must not disqualify a tuned k in a comparison, so it gets a wider one.
        for widening in 2.0 ** np.arange(1, 12) if is_auto and is_chosen else ():
            if not len(far := np.flatnonzero(np.isnan(found[:, 0]))):
                break
            found[far] = self.regression.predict_each(x[far], widening * self.ks)
        return found

    def _widen_roughly(self, found: Floats, x: Floats) -> None:
        """Refit far rows in place, at a k within a factor of 2 of their distance outside.

        That k does not depend on the candidates, so each scores as it would alone.
        """
        distances, steps = self._distances_outside(x), self.ks if self.wider is None else self.wider
        outside = np.flatnonzero((distances > self.ks.min()) & (distances < np.inf))
        doublings = np.abs(np.log2(distances[outside, None] / steps))
        rounded = np.exp2(np.log2(distances[outside]).round())
        widths = np.where(doublings.min(axis=1) > 1, rounded, steps[doublings.argmin(axis=1)])
        is_known = widths[:, None] == self.ks
        wider = found[outside, is_known.argmax(axis=1)]
        for width in np.unique(widths[~is_known.any(axis=1)]):
            queries = x[outside[widths == width]]
            wider[widths == width] = self.regression.predict_each(queries, np.array([width]))[:, 0]
        found[outside] = np.where(
            self.ks < distances[outside, None], wider[:, None], found[outside]
        )

    def rss(self, part: Part) -> Floats:
        sample = part.rows().take(sample_positions(part.summary.count, _TRAINING_SAMPLE))
        trial = Trial.of(sample, self.predict(sample.x))
        return trial.rss * (part.summary.weight / trial.weight)

    def test(self, part: Part) -> Trial:
        sample = part.rows()
        # A trial lasts until every fold is done, so it holds the sorted rows of small folds only.
        is_small = self.part.summary.count * len(self.part.names) <= _MOST_HELD_CELLS
        is_small &= len(sample) > 1  # or there may be as many folds as rows
        held = self if is_small else replace(self)

        def variances(index: int) -> Floats:
            if held.part.summary.count > _MOST_ROWS_FOR_FOLD_VARIANCE:
                return np.zeros(len(sample))
            return (held if is_small else replace(held)).variance(sample.x, index)

        return replace(Trial.of(sample, self.predict(sample.x)), variances=variances)

    def only(self, index: int) -> "Kernels":
        """The regression at one width. It holds its rows, and so lets go of their table."""
        part, rows = self.part, self.part.rows()
        held = Part.held(part.summary, Rows(rows.x, rows.y, rows.weights), part.design)
        return replace(self, part=held, ks=self.ks[[index]])

    @cached_property
    def _sampled(self) -> tuple[Indices, Floats, Floats, Floats]:
        """The positions of a sample of the rows, and `leave_one_out` at them."""
        positions, k = sample_positions(self.part.summary.count, HELD_OUT_ROWS), float(self.ks[0])
        operations = self.regression.operations(len(positions), k)
        afford(operations, "Holding rows out", "Use fewer rows or terms.")
        return positions, *self.regression.leave_one_out(positions, k)

    def left_out(self) -> HeldOut | None:
        """A sample of the rows, each left out in turn. None where the kernel is too narrow."""
        positions, _, predictions, variances = self._sampled
        if not np.isnan(predictions).mean() <= _MOST_UNKNOWN:
            return None
        return HeldOut(self.part.rows().take(positions), predictions, variances)

    def _values(self, x: Floats, k: float) -> Floats:
        """The fitted values. Those of the training rows start from the pass over the sample."""
        own = self.part.rows().x
        # Along one coordinate, a pass over all the rows costs hardly more than the sample's.
        if len(x) < min(len(own), HELD_OUT_ROWS) or np.count_nonzero(self.metric) < 2:
            return self.regression.fit(x, k).values
        values = np.full(len(x), np.nan)
        if np.array_equal(x, own):
            values[self._sampled[0]] = self._sampled[1]
        elif np.array_equal(x, own[sample_positions(len(own), HELD_OUT_ROWS)]):
            values[:] = self._sampled[1]
        if len(rest := np.flatnonzero(np.isnan(values))):
            values[rest] = self.regression.fit(x[rest], k).values
        return values

    def answer(self, x: Floats, *, coefficients: bool) -> LocalFits:
        """A finished model's fits. Unlike a fold, it gives NaN where its rows say nothing."""

        def fit(queries: Floats, k: float) -> Floats:
            if not coefficients:
                return self._values(queries, k)[:, None]
            found = self.regression.fit(queries, k, coefficients=True)
            assert found.coefficients is not None
            return np.column_stack([found.values, found.coefficients])

        table = self._at_own_widths(fit, x, 0)
        values = table[:, 0].copy()
        if not self.overall.full_rank:
            values[self._breaks_dependencies(x)] = np.nan
        return LocalFits(values, table[:, 1:] if coefficients else None)

    def variance(self, x: Floats, index: int = 0) -> Floats:
        """The fits' variances. Blending two standard deviations bounds that of the blended fit."""

        def deviations(queries: Floats, k: float) -> Floats:
            return np.sqrt(self.regression.variances(queries, k))[:, None]

        return self._at_own_widths(deviations, x, index)[:, 0] ** 2

    @cached_property
    def _box(self) -> tuple[Floats, Floats]:
        by_term = np.asfortranarray(self.part.rows().x)
        return by_term.min(axis=0), by_term.max(axis=0)

    def _distances_outside(self, x: Floats) -> Floats:
        return column_norms(((x - x.clip(*self._box)) * self.metric).T)

    def _at_own_widths(
        self, evaluate: Callable[[Floats, float], Floats], x: Floats, index: int
    ) -> Floats:
        """`evaluate(queries, k)`, where a query far outside the rows has a k of that distance.

        With a fixed k, the further the query, the fewer rows would set its line. Such a query
        blends the two doublings of k around its distance, so that queries share their passes.
        """
        k = float(self.ks[index])
        if not (self.widens and ((distances := self._distances_outside(x)) > k).any()):
            return evaluate(x, k)
        doublings = np.log2(np.fmax(distances / k, 1)).clip(max=_MOST_DOUBLINGS)
        pieces = []
        for doubling in np.union1d(np.floor(doublings), np.ceil(doublings)):
            near = np.flatnonzero(np.abs(doublings - doubling) < 1)
            shares = 1 - np.abs(doublings[near] - doubling)
            pieces.append((near, shares[:, None] * evaluate(x[near], k * 2**doubling)))
        blend = np.zeros((len(x), pieces[0][1].shape[1]))
        for near, piece in pieces:
            blend[near] += piece
        return blend

    def remedy(self) -> str:
        """The advice to give about a row that has no local fit."""
        advice = "The training rows near it do not pin down a local fit. Fit with a larger k"
        if self.overall.full_rank:
            return advice
        names = listed([self.part.names[j] for j in dependent_terms(self.overall)])
        return f"{advice} or, if it breaks the dependency of {names} in them, with fewer terms"

    def _breaks_dependencies(self, x: Floats) -> Mask:
        problem, kept = self.overall.problem, self.overall.columns
        others, recipes = self.overall.dependencies()
        gap = problem.centre(x, others) - problem.centre(x, kept) @ recipes
        typical = self.part.summary.raw_norms[problem.terms] / np.sqrt(self.part.rows().w.min())
        sizes = (np.abs(x[:, problem.terms]) + typical) / problem.scales
        rounding = 64 * INPUT_ROUNDING * (sizes[:, others] + sizes[:, kept] @ np.abs(recipes))
        broken: Mask = (np.abs(gap) > rounding).any(axis=1)
        return broken
