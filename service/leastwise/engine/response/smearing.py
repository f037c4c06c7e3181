"""The correction from the inverse of a link to the target's mean, as a curve of the prediction.

The spread of the errors often varies with the prediction z, so Duan's (1983) estimate is made in
bands of z. It needs only sums over narrow bands, which an update can move and add to.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np

from leastwise.engine.arrays import Floats
from leastwise.engine.response.links import Link

ROWS_A_KNOT, _MOST_KNOTS = 100, 8
_BANDS_A_KNOT, _LEAST_BAND_ROWS = 8, 10
# The columns of `Smearing.sums`, for weights w, predictions z, residuals r and their excesses e.
_COUNT, _W, _WZ, _WR, _WE, _WW, _WWE, _WWEE = range(8)
WIDTH = 8


@dataclass(frozen=True)
class Smearing:
    """Sums over the rows in each band of the prediction."""

    sums: Floats

    @classmethod
    def of(cls, z: Floats, residuals: Floats, excess: Floats, w: Floats, count: float = 1) -> Self:
        """Make a band of each entry, which stands for `count` equal rows of total weight w."""
        squares, counts = w * w / count, np.full(len(z), float(count))
        weighted = [w, w * z, w * residuals, w * excess]
        return cls(np.array([counts, *weighted, squares, squares * excess, squares * excess**2]).T)

    @property
    def _knot_count(self) -> int:
        return min(max(round(float(self.sums[:, _COUNT].sum())) // ROWS_A_KNOT, 1), _MOST_KNOTS)

    def _grouped(self, bands: int) -> Floats:
        """Add the sums up in bands of about equal counts. Equal predictions stay together."""
        z = self.sums[:, _WZ] / self.sums[:, _W]
        order = z.argsort(kind="stable")
        z, sums = z[order], self.sums[order]
        counts = sums[:, _COUNT]
        ranks = (counts.cumsum() - (counts + 1) / 2)[z.searchsorted(z)]
        band = np.ceil(ranks * bands / max(counts.sum() - 1, 1)).clip(1, bands)
        starts = np.concatenate([[True], band[1:] != band[:-1]]).nonzero()[0]
        return np.add.reduceat(sums, starts)

    def compacted(self) -> Self:
        """Keep few enough bands that none tells of a single row."""
        most = max(1, int(self.sums[:, _COUNT].sum()) // _LEAST_BAND_ROWS)
        return type(self)(self._grouped(min(most, _BANDS_A_KNOT * self._knot_count)))

    def curve(self) -> tuple[Floats, Floats]:
        """Estimate the knots, and the correction at each.

        A band's mean excess is drawn to the overall one as far as chance explains their
        differences. Their variance is estimated by moments (Efron and Morris 1975), less a margin.
        """
        sums = self._grouped(self._knot_count).T
        overall, means = sums[_WE].sum() / sums[_W].sum(), sums[_WE] / sums[_W]
        chance = (sums[_WWEE] - 2 * means * sums[_WWE] + means**2 * sums[_WW]) / sums[_W] ** 2
        chance = np.maximum(chance, 0)
        between = max(float(((means - overall) ** 2 - 2 * chance).mean()), 0.0)
        trust = np.divide(between, between + chance, out=np.zeros_like(chance), where=between > 0)
        return sums[_WZ] / sums[_W], overall + trust * (means - overall)

    def standing_for(self, weight: float) -> Self:
        """Scale the sums of a sample up to rows of this total weight."""
        factor = weight / self.sums[:, _W].sum()
        return type(self)(self.sums * factor ** np.array([1, 1, 1, 1, 1, 2, 2, 2]))

    def moved(self, link: Link, before: "Moments", after: "Moments") -> Self:
        """Follow a change of the fit, known by the moments of these rows before and after it."""
        sums = self.sums.T.copy()
        z, residuals, excess = sums[[_WZ, _WR, _WE]] / sums[_W]
        stretch = after.z_spread / before.z_spread if before.z_spread else 0.0
        new_z = after.z_mean + (z - before.z_mean) * stretch
        shift = after.residual_at(new_z) - before.residual_at(z)
        new_excess = link.moved_excess(excess, residuals, shift, after.noise - before.noise)
        ratio = np.divide(new_excess, excess, out=np.ones_like(excess), where=excess != 0)
        sums[[_WZ, _WR, _WE]] = sums[_W] * np.array([new_z, residuals + shift, new_excess])
        sums[[_WWE, _WWEE]] *= np.array([ratio, ratio**2])
        return type(self)(sums.T) if np.isfinite(sums).all() else self

    def __add__(self, other: Self) -> Self:
        return type(self)(np.concatenate([self.sums, other.sums]))


@dataclass(frozen=True)
class Moments:
    """The mean and spread of some rows' predictions z, and the line of their residuals on z."""

    z_mean: float
    z_spread: float
    residual_mean: float
    residual_slope: float
    noise: float  # the variance of the residuals about that line

    @classmethod
    def of(cls, means: Floats, covariance: Floats) -> Self:
        """Make them from the means and the covariance of (z, residual)."""
        (of_z, shared), (_, of_residuals) = covariance.tolist()
        slope = shared / of_z if of_z > 1e-12 * of_residuals else 0.0
        return cls(means[0], max(of_z, 0) ** 0.5, means[1], slope, of_residuals - slope * shared)

    def residual_at(self, z: Floats) -> Floats:
        return self.residual_mean + self.residual_slope * (z - self.z_mean)
