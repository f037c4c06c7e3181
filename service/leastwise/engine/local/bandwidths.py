"""Local regression on one set of rows, at each of several bandwidths, as tuning needs it."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from leastwise.core.caching import cached_property
from leastwise.engine.arrays import Floats, column_norms
from leastwise.engine.data.dataset import Part, sample_positions
from leastwise.engine.data.rows import Rows
from leastwise.engine.linalg.problem import Problem, Scale
from leastwise.engine.linalg.rank import LeastSquares, least_squares
from leastwise.engine.local.regression import LocalRegression
from leastwise.engine.trial import Trial

AUTO_CANDIDATES = 12
# An automatic candidate whose stiff queries cost more than this in one fold is too narrow to use.
_AUTO_STIFF_OPERATIONS = 2e8
_TRAINING_SAMPLE = 200
# A fold with more rows than this has too little variance to be worth sorting them again for.
_MOST_ROWS_FOR_FOLD_VARIANCE = 20_000
_MOST_HELD_CELLS = 10_000
_MOST_DOUBLINGS = 40


@dataclass(frozen=True)
class LocalPath:
    """Local regression on a part's rows, at each of the bandwidths `ks`."""

    part: Part
    ks: Floats
    intercept: bool
    scale: Scale
    is_auto: bool  # whether the bandwidths were drawn from the data, and not given
    widens: bool  # whether the kernel grows with a query's distance outside the rows
    wider: Floats | None  # the bandwidths that it grows to in scoring, if not the `ks`

    @cached_property
    def overall(self) -> LeastSquares:
        """The global fit. Terms that are dependent in it are dependent in every local one."""
        problem = Problem.of(self.part.summary, intercept=self.intercept, scale=self.scale)
        return least_squares(problem)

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
        """List the automatic bandwidths, from all but global to about the gap between rows."""
        summary = self.part.summary
        spreads = self.metric * summary.centred_norms[:-1] / np.sqrt(summary.weight)
        if not spreads.any():
            return np.ones(1)
        radius, narrowest = _radius_and_gap(spreads, summary.count)
        # Flags only sort the rows into cells, within which the other terms set the distances.
        x = self.part.rows().take(sample_positions(summary.count, _TRAINING_SAMPLE)).x
        flags = ((x == x.min(axis=0)) | (x == x.max(axis=0))).all(axis=0)
        if spreads[flags].any() and spreads[~flags].any():
            cells = len(np.unique(x[:, flags], axis=0))
            narrowest = min(narrowest, _radius_and_gap(spreads[~flags], summary.count / cells)[1])
        return np.append(30 * radius, np.geomspace(2 * radius, narrowest, AUTO_CANDIDATES - 1))

    def predict(self, x: Floats) -> Floats:
        """Compute rows × bandwidths of predictions, to the six digits that scoring needs."""
        is_chosen = len(self.ks) == 1
        budget = _AUTO_STIFF_OPERATIONS if self.is_auto and not is_chosen else np.inf
        found = self.regression.rough_values(x, self.ks, budget)
        if self.widens:
            self._refit_far_rows(found, x)
        # A lone far row must not disqualify a tuned k in a comparison, so it gets a wider one.
        for widening in 2.0 ** np.arange(1, 12) if self.is_auto and is_chosen else ():
            if not len(far := np.flatnonzero(np.isnan(found[:, 0]))):
                break
            found[far] = self.regression.rough_values(x[far], widening * self.ks)
        return found

    def _refit_far_rows(self, found: Floats, x: Floats) -> None:
        """Refit far rows in place, at a k within a factor of 2 of their distance outside.

        That k does not depend on the candidates, so each scores as it would alone.
        """
        distances, steps = self._distances_outside(x), self.ks if self.wider is None else self.wider
        outside = np.flatnonzero((distances > self.ks.min()) & (distances < np.inf))
        distances = distances[outside, None]
        doublings = np.abs(np.log2(distances / steps))
        rounded = np.exp2(np.log2(distances[:, 0]).round())
        widths = np.where(doublings.min(axis=1) > 1, rounded, steps[doublings.argmin(axis=1)])
        is_known = widths[:, None] == self.ks
        wider = found[outside, is_known.argmax(axis=1), None]
        for width in np.unique(widths[~is_known.any(axis=1)]):
            own = widths == width
            wider[own] = self.regression.rough_values(x[outside[own]], np.array([width]))
        found[outside] = np.where(self.ks < distances, wider, found[outside])

    def rss(self, part: Part) -> Floats:
        sample = part.rows().take(sample_positions(part.summary.count, _TRAINING_SAMPLE))
        trial = Trial.of(sample, self.predict(sample.x))
        return trial.rss * (part.summary.weight / trial.weight)

    def test(self, part: Part) -> Trial:
        rows, count = part.rows(), self.part.summary.count
        trial = Trial.of(rows, self.predict(rows.x))
        if count > _MOST_ROWS_FOR_FOLD_VARIANCE:
            return replace(trial, variances=lambda _: np.zeros(len(rows)))
        # A trial lasts until every fold is done, so only a few small folds keep their sorted rows.
        if len(rows) > 1 and count * len(self.part.names) <= _MOST_HELD_CELLS:
            return replace(trial, variances=lambda index: self.variance(rows.x, index))
        unsorted = replace(self)
        return replace(trial, variances=lambda index: replace(unsorted).variance(rows.x, index))

    def only(self, index: int) -> "LocalPath":
        """Give the regression at one bandwidth. It holds its rows, and lets go of their table."""
        part, rows = self.part, self.part.rows()
        held = Part.held(part.summary, Rows(rows.x, rows.y, rows.weights), part.design)
        return replace(self, part=held, ks=self.ks[[index]])

    def variance(self, x: Floats, index: int = 0) -> Floats:
        """Compute the fits' variances. A blend of standard deviations bounds a blended fit's."""

        def deviations(queries: Floats, k: float) -> Floats:
            return np.sqrt(self.regression.variances(queries, k))

        return self.widened(deviations, x, index) ** 2

    def widened(
        self, evaluate: Callable[[Floats, float], Floats], x: Floats, index: int = 0
    ) -> Floats:
        """Call `evaluate(queries, k)`, where a query far outside the rows has that distance for k.

        With a fixed k, the further the query, the fewer rows would set its line. Such a query
        blends the two doublings of k around its distance, so that queries share their passes.
        """
        k = float(self.ks[index])
        if not (self.widens and ((distances := self._distances_outside(x)) > k).any()):
            return evaluate(x, k)
        doublings = np.log2(np.fmax(distances / k, 1)).clip(max=_MOST_DOUBLINGS)
        blend = np.zeros((len(x), *evaluate(x[:0], k).shape[1:]))
        for doubling in np.union1d(np.floor(doublings), np.ceil(doublings)):
            shares = 1 - np.abs(doublings - doubling)
            near = np.flatnonzero(shares > 0)
            blend[near] += (shares[near] * evaluate(x[near], k * 2**doubling).T).T
        return blend

    @cached_property
    def _box(self) -> tuple[Floats, Floats]:
        by_term = np.asfortranarray(self.part.rows().x)
        return by_term.min(axis=0), by_term.max(axis=0)

    def _distances_outside(self, x: Floats) -> Floats:
        return column_norms(((x - x.clip(*self._box)) * self.metric).T)


def _radius_and_gap(spreads: Floats, rows: float) -> tuple[float, float]:
    """Estimate the radius of a cloud of rows, and the distance between neighbours in it."""
    dimensions = np.linalg.norm(spreads / spreads.max()) ** 2
    radius = spreads.max() * np.sqrt(dimensions)
    return radius, radius * np.clip(0.3 * (rows / 6) ** (-1 / dimensions), 1e-3, 0.2)
