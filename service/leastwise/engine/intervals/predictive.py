"""The distribution of a new count, amount or share, which turns errors into normal scores and back.

Residuals of small counts have no common shape, whatever they are divided by. Their randomised
quantile residuals do (Dunn and Smyth 1996), so those are what is calibrated. The distribution need
only be roughly right, since the calibration then sets the level.
"""

from dataclasses import dataclass, replace
from typing import Literal, Self, cast, get_args

import numpy as np
import scipy

from leastwise.core.work import checkpoint
from leastwise.engine.arrays import Floats, column_norms
from leastwise.engine.data.rows import Rows
from leastwise.engine.record import Record, RecordReader
from leastwise.engine.response.family import Binomial, Family, Gamma, Poisson, Tweedie, are_whole

# Whole numbers; whole numbers over their weights; any above 0; or any, with a chance of just 0.
Values = Literal["whole", "per_weight", "positive", "any"]

_REWEIGHTINGS = 4
_LEAST_TAIL = 1e-15
_STEPS_A_DEVIATION = 200  # of the grid on which a share of no known trials is sought
_LARGEST_COUNT = 100  # past which the usual whole amount of a Tweedie fit is as good as continuous


@dataclass(frozen=True)
class Predictive:
    """A target whose variance is dispersion·V(mean)/weight, and which also varies in its sum.

    Counts are negative binomial, amounts are gamma or 0, and shares are binomial in as many trials
    as give them that variance.
    """

    family: Family
    values: Values
    dispersion: float = 1.0
    heterogeneity: float = 0.0  # the variance between like rows, on the scale of the link

    @classmethod
    def learn(cls, family: Family, rows: Rows, means: Floats, of_sums: Floats) -> Self:
        """Match the squared errors of held-out rows, whose sums have the variances `of_sums`."""
        known = np.flatnonzero(np.isfinite(means + of_sums))
        rows, means, of_sums = rows.take(known), means[known], of_sums[known]
        found = cls(family, _values_of(family, rows))
        if found._is_binary or not len(rows):
            return found
        parts = np.column_stack(found._parts(means, rows.w, of_sums))
        squares, variances = (rows.y - means) ** 2, parts[:, 0]
        for _ in range(_REWEIGHTINGS):
            # The floor keeps a mean near 0, whose squared error is wild, from deciding everything.
            sizes = variances + np.quantile(variances, 0.25) + 1e-300
            shares = _not_negative(parts / sizes[:, None], squares / sizes)
            variances = parts @ shares
        return replace(found, dispersion=float(shares[0]), heterogeneity=float(shares[1]))

    @property
    def _is_binary(self) -> bool:
        return isinstance(self.family, Binomial) and self.values == "whole"

    def _parts(self, means: Floats, weights: Floats | float, of_sums: Floats) -> list[Floats]:
        slopes = self.family.link.slope(means) ** 2
        return [self.family.variance(means) / weights + slopes * of_sums, slopes]

    def _moments(
        self, means: Floats, weights: Floats | float, of_sums: Floats
    ) -> tuple[Floats, Floats]:
        means = np.clip(means, 1e-100, self.family.bounds[1] - 1e-15)
        own, between = self._parts(means, weights, of_sums)
        variances = self.dispersion * own + self.heterogeneity * between
        variances = self.family.variance(means) if self._is_binary else variances
        return means, np.maximum(variances, 1e-20 * between)

    def _steps(self, weights: Floats | float, variances: Floats) -> Floats | None:
        """Give the distance between the values that each row can take, unless it is an amount."""
        if self.values in ("whole", "per_weight"):
            return np.ones_like(variances) / (weights if self.values == "per_weight" else 1)
        if isinstance(self.family, Binomial):
            return 1 / np.ceil(_STEPS_A_DEVIATION / np.sqrt(variances))
        return None

    def _at_most(self, counts: Floats, means: Floats, variances: Floats, steps: Floats) -> Floats:
        """Compute the chance that the target is at most this many steps."""
        if isinstance(self.family, Binomial):  # for any number of trials (Ilienko 2013)
            trials = np.maximum(means * (1 - means) / variances, 1)
            edges = np.clip((counts + 0.5) * steps * trials + 0.5, 1e-9, trials + 1 - 1e-9)
            chances = scipy.special.betainc(trials + 1 - edges, edges, 1 - means)
            chances[(counts + 0.5) * steps > 1] = 1
        else:
            excess = np.maximum(variances / (means * steps) - 1, 1e-6)
            chances = scipy.special.betainc(means / steps / excess, counts + 1, 1 / (1 + excess))
        return np.where(counts < 0, 0.0, chances)

    def _amounts(self, means: Floats, variances: Floats) -> tuple[Floats, Floats, Floats]:
        """Give the chance of more than 0, and the shape and scale of the gamma that is then due."""
        relative, chances = variances / means**2, np.ones_like(means)
        if self.values == "any":  # of a Poisson number of claims
            chances = -np.expm1(-1 / relative / (2 - cast(Tweedie, self.family).power))
        spreads = np.maximum((1 + relative) * chances - 1, 1e-3 * np.minimum(relative, 1))
        return chances, 1 / spreads, means / chances * spreads

    def scores(self, rows: Rows, means: Floats, of_sums: Floats) -> Floats:
        """Compute the normal score of each row's target, at random within its own chance."""
        means, variances = self._moments(means, rows.w, of_sums)
        if (steps := self._steps(rows.w, variances)) is None:
            chances, shapes, scales = self._amounts(means, variances)
            high = 1 - chances * scipy.special.gammaincc(shapes, rows.y / scales)
            low = np.where(rows.y > 0, high, 0)
        else:
            counts = np.rint(rows.y / steps)
            low, high = (self._at_most(c, means, variances, steps) for c in (counts - 1, counts))
        ranks = low + (high - low) * np.random.default_rng(0).random(len(rows))
        scores: Floats = scipy.special.ndtri(np.clip(ranks, _LEAST_TAIL, 1 - _LEAST_TAIL))
        return np.where(np.isfinite(means + variances), scores, np.nan)

    def quantiles(
        self, scores: Floats | float, means: Floats, weights: Floats | float, of_sums: Floats
    ) -> Floats:
        """Find the target that has this normal score, in each row."""
        is_nothing = means == 0
        means, variances = self._moments(means, weights, of_sums)
        ranks = np.clip(scipy.special.ndtr(scores + 0 * means), _LEAST_TAIL, 1 - _LEAST_TAIL)
        if (steps := self._steps(weights, variances)) is None:
            chances, shapes, scales = self._amounts(means, variances)
            found = scales * scipy.special.gammainccinv(
                shapes, np.minimum((1 - ranks) / chances, 1)
            )
            return np.where(is_nothing, 0.0, found)
        # Bisection, from the bounds of Cantelli's inequality.
        deviations, odds = np.sqrt(variances + means * steps), np.sqrt(ranks / (1 - ranks))
        low = np.maximum(np.floor((means - deviations / odds) / steps), 0) - 1
        high = np.ceil(np.minimum(means + deviations * odds, self.family.bounds[1]) / steps)
        while len(at := np.flatnonzero(high - low > np.maximum(1e-9 * high, 1))):
            checkpoint()
            middle = np.floor((low[at] + high[at]) / 2)
            is_enough = self._at_most(middle, means[at], variances[at], steps[at]) >= ranks[at]
            high[at[is_enough]], low[at[~is_enough]] = middle[is_enough], middle[~is_enough]
        return np.minimum(high * steps, self.family.bounds[1])

    def record(self) -> Record:
        return {name: own for name, own in vars(self).items() if name != "family"}

    @classmethod
    def restore(cls, stored: RecordReader, family: Family) -> Self:
        values = stored.text("values")
        stored.require(values in get_args(Values) and has_distribution(family), "values")
        sizes = stored.number("dispersion", 0), stored.number("heterogeneity", 0)
        return cls(family, cast(Values, values), *sizes)


def has_distribution(family: Family) -> bool:
    return isinstance(family, Tweedie | Binomial)


def _not_negative(parts: Floats, y: Floats) -> Floats:
    """Fit y by two columns of positive values, or by the better alone if one would be negative."""
    norms = column_norms(parts) + 1e-300
    both, alone = np.linalg.lstsq(parts / norms, y, rcond=1e-6)[0], y @ parts / norms
    return (both if both.min() >= 0 else np.where(alone == alone.max(), alone, 0)) / norms


def _values_of(family: Family, rows: Rows) -> Values:
    y = rows.y
    is_small = not y.any() or np.median(y[y > 0]) < _LARGEST_COUNT
    if isinstance(family, Poisson | Binomial) or (is_small and not isinstance(family, Gamma)):
        if are_whole(y):
            return "whole"
        if are_whole(y * rows.w):
            return "per_weight"
    return "positive" if y.all() else "any"
