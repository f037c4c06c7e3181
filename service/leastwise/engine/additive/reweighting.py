"""Fit any family, and any offset, by reweighting the cross-products.

Each pass makes the loss a weighted sum of squares about the latest fit, and estimates the priors on
that working model: penalised quasi-likelihood (Breslow and Clayton 1993).
"""

from dataclasses import replace
from functools import partial

import numpy as np

from leastwise.core.errors import InvalidData
from leastwise.engine.additive import constants
from leastwise.engine.additive.matrix import ModelMatrix
from leastwise.engine.additive.mixed import MixedModel
from leastwise.engine.additive.search import Search, SearchOptions
from leastwise.engine.additive.working import Linearisation, Targets, is_gross, pass_over, smoothed
from leastwise.engine.arrays import Floats, Indices
from leastwise.engine.data.dataset import Dataset
from leastwise.engine.data.rows import Rows, concatenate
from leastwise.engine.response.family import GAUSSIAN, Binomial, Poisson, are_whole
from leastwise.engine.response.limits import with_limits
from leastwise.engine.response.links import IDENTITY
from leastwise.engine.response.response import Response
from leastwise.engine.response.robust import Huber, Quantile, Robust


def _base(centre: float, offset: int | None, x: Floats) -> Floats:
    return np.full(len(x), centre) if offset is None else centre + x[:, offset]


class ReweightedSearch(Search):
    """A search under any loss, whose working targets and weights follow the fit."""

    sums: Floats  # at the rows, with the offset
    clean: Indices  # the rows that are no gross errors
    has_converged: bool
    _working: Linearisation

    def _set_targets(self, data: Dataset) -> None:
        rows, (transform,), family = self.rows, self._options.links, self._options.family
        y, offset = transform.forward(rows.y), _base(0.0, self.offset, rows.x)
        centre = family.start(y, rows.w, offset)
        scale, at = float(np.abs(y - offset - centre).max()) or 1.0, np.zeros(len(y))
        if (link := family.link) != IDENTITY:  # halfway to each target, as is usual for a GLM
            scale, at = 1.0, link.forward((y + link.inverse(centre + offset)) / 2) - centre - offset
        elif isinstance(family, Quantile):  # whose own steps are short
            pilot = ReweightedSearch(data, replace(self._options, family=Huber()))
            at = (pilot.sums - offset - centre) / scale
            at += family.start(y - pilot.sums, rows.w) / scale
        unit = float(rows.w.sum()) / self._count
        self.targets = Targets([transform], np.array([centre]), np.array([scale]), unit)
        self._y, self._base, self._row_weights = y, centre + offset, rows.w / unit
        base = partial(_base, centre, self.offset)
        self._working = Linearisation(family, transform, base, scale, unit)
        self._reweight(at)

    def _reweight(self, at: Floats, edf: float = 0.0) -> None:
        rows, point = self.rows, self._working
        # Residuals understate the noise, and a robust fit would shrink its own scale without end.
        inflation = 1 / max(1 - edf / len(rows), 0.25)
        self.sums = self._base + point.scale * at
        self.family = point.family.scaled_to(inflation * (self._y - self.sums), rows.w)
        point = replace(point, family=smoothed(self.family), weight_unit=self.targets.weight_unit)
        z, w = point.working(rows, at)
        self.information = float(w.sum()) / self._count
        self._working = point = replace(point, weight_unit=point.weight_unit * self.information)
        self._at, self._z, self._w = at, z[None], w / self.information
        if isinstance(self.family, Robust):
            self._known_noise = inflation * self._robust_noise(self.family.scale / point.scale / 2)
        elif isinstance(self.family, Binomial) and np.isin(rows.y, (0, 1)).all():
            self._known_noise = 1 / self.information
        elif self.family.link != IDENTITY and not rows.y.all():
            self._least_noise = max(self._least_dispersion() / self.information, 1e-300)

    def _least_dispersion(self) -> float:
        """Bound the dispersion of targets with zeros.

        A fit can pass through a few events and sink between them. Its residuals then show no noise,
        which would loosen its penalties further.
        """
        y, w, family = self.rows.y, self._row_weights, self.family
        if family == Poisson() and are_whole(y):  # a count's variance is at least μ·(1 − μ)
            return float(np.average(1 - np.exp(self.sums.clip(max=0)), weights=w))
        means, zeros = family.link.inverse(self._base), np.count_nonzero(y == 0)
        of_constant = np.average((y - means) ** 2 / family.variance(means), weights=w)
        trust = constants.PRIOR_EVENTS / (constants.PRIOR_EVENTS + len(y) - zeros)
        return float(of_constant * trust * (zeros / len(y)) ** 2)

    def _robust_noise(self, step: float) -> float:
        """Return the scores' variance over their slope, for which the posterior is the sandwich."""
        at = self._at
        below, above = (self._working.working(self.rows, at + move) for move in (-step, step))
        fall = below[1] @ (below[0] - at + step) - above[1] @ (above[0] - at - step)
        squares = ((self._w * (self._z[0] - at)) ** 2 / self._row_weights).sum()
        if isinstance(family := self._working.family, Quantile):  # whose scores have a known spread
            size = 2 * family.scale / self._working.scale / self.information
            squares = self._count * family.level * (1 - family.level) * size**2
        return max(float(squares / max(fall / (2 * step), 1e-3 * self._count)), 1e-14)

    def _fit(self, solutions: int) -> None:
        stride, earlier = 1.0, np.inf
        share = constants.QUANTILE_STEP if isinstance(self.family, Quantile) else 1.0
        for done in range(1, constants.MOST_REWEIGHTINGS + 1):
            super()._fit(1)
            move = (
                self._working.moved(self._at, self.mixed.fitted(self._located, [0])[0]) - self._at
            )
            size = float(self._w @ move**2) / self.mixed.noise  # in degrees of freedom
            if self.family.link != IDENTITY:  # a robust loss's steps never overshoot
                stride, earlier = (stride / 2 if size > earlier else min(1.5 * stride, 1.0)), size
            edf = self.mixed.posterior.total_edf
            self._reweight(self._at + stride * move, edf)
            settled = max(constants.SETTLED_SHARE * edf, 1)
            typical = np.sqrt(np.average(move**2, weights=self._w)) * self._working.scale
            self.has_converged = (
                self.family.link == IDENTITY
                or size <= edf + 1
                or typical < constants.UNSETTLED_MOVE
            )
            if done >= solutions and size < settled * share:
                break

    def with_rows(self, rows: Rows) -> MixedModel:
        return self.on_all(Dataset.of(concatenate([self.rows, rows]), self.design))

    def _on_all(self, data: Dataset, matrix: ModelMatrix) -> MixedModel:
        def solve(point: Linearisation) -> MixedModel:
            return self._mixed(matrix, pass_over(data, point, matrix, self._precision)).estimated(1)

        mixed, self._working = replace(self._working, steps=[self.mixed.function()]).solved(solve)
        return mixed

    def _choose_response(self) -> None:
        rows, family, transform = self.rows, self.family, self._working.transform
        left_out = self.mixed.left_out(self._located, self._z, self._w)[0]
        sums = self._base + self._working.scale * self._working.moved(self._at, left_out)
        self.clean = clean = np.flatnonzero(~is_gross(family, self._y - sums))
        sums, y, w = sums[clean], rows.y[clean], self._row_weights[clean]
        self.response = Response.plain(family.link)
        if transform != IDENTITY:
            self.response = Response.learn(transform, sums, y, w)
        if self._options.learns_limits and self.offset is None and family.name != Quantile.name:
            self.response = with_limits(
                self.response, sums, y, w, trend=self.mixed.matrix.has_trend
            )


def search(data: Dataset, options: SearchOptions) -> Search:
    """Run the search that the loss needs."""
    if options.family == GAUSSIAN and data.design.offset is None:
        return Search(data, options)
    if len(options.links) > 1:  # Huber's, whose scale is chosen by least squares on the sound rows
        quick = replace(options, most_pairs=0, named_pairs=())
        pilot = ReweightedSearch(data, replace(quick, links=options.links[1:2]))
        sound = data.like(pilot.rows.take(pilot.clean), is_fold=True)
        link = Search(sound, replace(quick, family=GAUSSIAN)).response.link
        options = replace(options, links=[link])
    found = ReweightedSearch(data, options)
    # A fold whose targets are all 0 has no finite fit, yet it predicts them as well as any could.
    if not found.has_converged and found.rows.y.any():
        raise InvalidData(
            f"The fit of family={options.family.name} did not converge. Check the rows for extreme "
            "values, or use another family."
        )
    return found
