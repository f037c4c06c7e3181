"""How the size of the errors varies with the prediction and the features.

The logarithm of the mean absolute error is a sum of one small curve for each column, fitted by
backfitting on bins. A curve is a Gaussian process over its bins, and is kept only if its marginal
likelihood beats a flat one's (MacKay 1992). So where the noise is even, the spread is 1.
"""

from dataclasses import dataclass, replace
from functools import cache, lru_cache
from itertools import compress
from typing import Self

import numpy as np
import scipy

from leastwise.engine.arrays import Floats, Indices
from leastwise.engine.data.design import Design
from leastwise.engine.record import Record, RecordReader

# Stands for the prediction among the columns of x.
PREDICTION = -1
LEAST_ROWS = 20
_ROWS_A_BIN, _LEAST_BINS, _MOST_BINS = 40, 3, 16
_MOST_SCREENED, _MOST_CANDIDATES = 48, 24
# A normal variable's variance over that of its absolute value.
_FOLDED_GAIN = 1 / (1 - 2 / np.pi)
_SWEEPS = 3
# The prior variances of a curve that are tried.
_PRIORS = np.geomspace(1e-3, 2, 9)[:, None]
# The log Bayes factor that a curve needs. The first also pays for the search among the columns.
_LEAST_EVIDENCE = 2.0
# An error counts as at most this many times its expected size, so that one outlier makes no curve.
_LARGEST_RATIO = 5.0
# χ² with 3 degrees of freedom passes this once in 1,000 times. More columns raise the bar.
_SCREEN = 16.3
_RIDGE = 1e-9 * np.eye(3)
# The correlation with the time at which a column is taken to follow it.
_MOST_TREND = 0.3
# No row's spread is further than this from the typical one, as a logarithm.
_LARGEST_LOG = 7.0


@dataclass(frozen=True)
class NoiseCurve:
    """The logarithm of one column's factor: straight between the knots, and level beyond them."""

    column: int
    knots: Floats  # values of a number, or every code of a category
    logs: Floats
    missing: float  # at NaN

    def at(self, values: Floats) -> Floats:
        logs = np.interp(values, self.knots, self.logs)
        logs[np.isnan(values)] = self.missing
        return logs


@dataclass(frozen=True)
class NoiseModel:
    """The size of the errors at a row, as a product of one factor for each of some columns."""

    curves: tuple[NoiseCurve, ...] = ()
    # The log Bayes factor of the clearest curve, less the price of the search.
    evidence: float = 0.0
    # The effective number of values that were learned.
    df: float = 0.0

    def at(self, x: Floats, predictions: Floats) -> Floats | float:
        if not self.curves:
            return 1.0
        logs = sum(curve.at(_values(curve.column, x, predictions)) for curve in self.curves)
        return np.exp(np.clip(logs, -_LARGEST_LOG, _LARGEST_LOG))

    def record(self) -> Record:
        curves = [
            {
                "column": c.column - PREDICTION,
                "knots": c.knots,
                "logs": c.logs,
                "missing": c.missing,
            }
            for c in self.curves
        ]
        return {"curves": curves, "evidence": self.evidence}

    @classmethod
    def restore(cls, stored: RecordReader, n_terms: int) -> Self:
        curves = []
        for part in stored.parts("curves"):
            knots = part.floats("knots", None)
            part.require(len(knots) and (np.diff(knots) > 0).all(), "knots")
            column = part.count("column", n_terms + 1) + PREDICTION
            logs = part.floats("logs", len(knots))
            curves.append(NoiseCurve(column, knots, logs, part.number("missing")))
        return cls(tuple(curves), stored.number("evidence"))


def _values(column: int, x: Floats, predictions: Floats) -> Floats:
    return predictions if column == PREDICTION else x[:, column]


def learn_noise(
    x: Floats, predictions: Floats, sizes: Floats, design: Design, time: Floats | None = None
) -> NoiseModel:
    """Learn the model from held-out rows and the absolute `sizes` of their errors.

    With `time`, columns that follow it are passed over: they would learn which folds went badly.
    """
    if len(sizes) < LEAST_ROWS or not sizes.any():
        return NoiseModel()
    columns = _candidates(x, predictions, _ratios(sizes), design)
    if not columns:
        return NoiseModel()
    if design.keys:
        # Their codes are in no order. The errors of a small level all stem from its one fit.
        keys = dict(enumerate(design.keys, x.shape[1] - len(design.keys)))
        design = replace(design, levels={**design.levels, **keys})
        columns = [c for c in columns if LEAST_ROWS * len(keys.get(c, ())) <= len(sizes)]
    if time is not None:
        steady = (
            c in design.levels or _is_steady(_values(c, x, predictions), time) for c in columns
        )
        columns = list(compress(columns, list(steady)))
    binned = [_Binned(column, _values(column, x, predictions), design) for column in columns]
    logs, price = np.zeros(len(sizes)), np.log(x.shape[1] + 1)
    for candidate in binned:
        candidate.fit(sizes, np.inf)
    binned.sort(key=lambda candidate: -candidate.evidence)
    if not binned or (evidence := binned[0].evidence - price) < _LEAST_EVIDENCE:
        return NoiseModel()
    for _ in range(_SWEEPS):
        for candidate in binned:
            logs -= candidate.logs[candidate.bins]
            candidate.fit(sizes * np.exp(-logs), _LEAST_EVIDENCE)
            logs += candidate.logs[candidate.bins]
    kept = [candidate for candidate in binned if candidate.logs.any()]
    return NoiseModel(tuple(c.curve() for c in kept), float(evidence), sum(c.df for c in kept))


def _is_steady(values: Floats, time: Floats) -> bool:
    present = ~np.isnan(values)
    if np.count_nonzero(present) < LEAST_ROWS:
        return False
    return bool(abs(np.corrcoef(values[present], time[present])[0, 1]) < _MOST_TREND)


def _ratios(sizes: Floats) -> Floats:
    """Divide the sizes by their mean, with outliers winsorised."""
    capped = np.minimum(sizes, _LARGEST_RATIO * (sizes.sum() / len(sizes)))
    return capped / (capped.sum() / len(sizes))


def _candidates(x: Floats, predictions: Floats, ratios: Floats, design: Design) -> list[int]:
    """Pick the columns most worth binning, by a score test against a cubic (Koenker 1981)."""
    columns = np.arange(x.shape[1])
    if len(columns) > _MOST_SCREENED and not design.penalties:
        columns = _likeliest(x, ratios)
    powers = np.empty((3, 1 + len(columns), len(x)))
    values = powers[0]
    values[0], values[1:] = predictions, x.T[columns]
    if design.penalties:
        values[:] = np.where(
            np.isnan(values), np.nan_to_num(np.nanmean(values, 1))[:, None], values
        )
    average = np.full(len(ratios), 1 / len(ratios))
    values -= (values @ average)[:, None]
    values /= (np.abs(values) @ average + 1e-300)[:, None]
    values /= np.sqrt(1 + values * values / 9)  # bounded, so that a far row has little influence
    np.multiply(np.multiply(values, values, out=powers[1]), values, out=powers[2])
    powers, errors = powers.swapaxes(0, 1), ratios - 1
    means, moments = powers @ average, powers @ errors
    # The ridge keeps a column of two values, whose powers are dependent, from scoring by rounding.
    covariance = np.vecdot(powers[:, None], powers[:, :, None]) / len(ratios)
    covariance += _RIDGE - means[:, None] * means[..., None]
    scores = np.vecdot(moments, np.linalg.solve(covariance, moments[..., None])[..., 0])
    scores /= errors @ errors + 1e-300
    # Raw features may be categories or have gaps, which a cubic says nothing of.
    if not design.penalties and scores.max() < _SCREEN + 2 * np.log(max(x.shape[1] / 8, 1)):
        return []
    scores[[0, *(1 + column for column in design.levels)]] = np.inf
    best = np.argsort(-scores, kind="stable")[:_MOST_CANDIDATES]
    return np.append(PREDICTION, columns)[best].tolist()


def _likeliest(x: Floats, ratios: Floats) -> Indices:
    """Pick the columns whose value, or distance from the mean, goes most with the ratios."""
    centred = x - x.mean(axis=0)
    squares = np.einsum("ij,ij->j", centred, centred) + 1e-300
    scores = ((ratios - 1) @ centred) ** 2
    scores += _FOLDED_GAIN * ((ratios - 1) @ np.abs(centred, out=centred)) ** 2
    return np.argsort(-scores / squares)[:_MOST_SCREENED]


@cache
def _smooth_prior(bins: int) -> tuple[Floats, Floats]:
    """Compute the bins' inner edges, as ranks, and a root of a curve's covariance over them.

    The bins are finer in the tails. Two empty ones carry the curve to the column's least and
    greatest values, and the last is for NaN.
    """
    ranks = (1 - np.cos(np.linspace(0, np.pi, 2 * bins + 1))) / 2
    ranks = (ranks + np.linspace(0, 1, len(ranks)) / 3) * 3 / 4
    middles = scipy.special.ndtri(ranks[1::2])
    places = np.concatenate([middles[:1] - 0.5, middles, middles[-1:] + 0.5])
    gaps = np.abs(places[:, None] - places) * np.sqrt(3) / 1.5
    covariance = np.eye(bins + 3)
    covariance[:-1, :-1] = np.outer(places, places) / 2 + (1 + gaps) * np.exp(-gaps)  # Matérn 3/2
    return ranks[2:-1:2], scipy.linalg.cholesky(covariance, lower=True)


@lru_cache(maxsize=256)
def _modes(*counts: int) -> tuple[Floats, Floats]:
    """Find the precisions and the curves of mean 0 that the prior and the data leave independent.

    Columns without ties all have the same counts in their bins.
    """
    root, weights = _smooth_prior(len(counts) - 3)[1], np.array(counts)
    centred = root - weights @ root / weights.sum()
    precisions, rotation = np.linalg.eigh(centred.T * weights @ centred)
    return precisions, centred @ rotation


class _Binned:
    """One candidate column, and its curve so far."""

    def __init__(self, column: int, values: Floats, design: Design) -> None:
        self.column, self.evidence, self.df = column, 0.0, 0.0
        self._modes: Floats | None = None
        if column in design.levels:
            size = len(design.levels[column])
            self.bins: Indices = np.nan_to_num(values, nan=size).astype(np.intp)
            self._counts: Indices = np.bincount(self.bins, minlength=size + 1)
            self._precisions: Floats = self._counts.astype(float)
            self._knots = np.arange(size + 1.0)  # the last stands for levels that updates add
        else:
            self._bin_numbers(values)
        self.logs: Floats = np.zeros(len(self._counts))

    def _bin_numbers(self, values: Floats) -> None:
        order = values.argsort()[: np.count_nonzero(values == values)]  # NaN sorts last
        present = values[order]
        bins = min(max(len(present) // _ROWS_A_BIN, _LEAST_BINS), _MOST_BINS)
        edges = _smooth_prior(bins)[0]
        midranks = present.searchsorted(present) + present.searchsorted(present, "right")
        self.bins = np.full(len(values), bins + 2)
        self.bins[order] = 1 + (2 * len(present) * edges).searchsorted(midranks)
        self._counts = counts = np.bincount(self.bins, minlength=bins + 3)
        self._knots = np.full(bins + 2, np.nan)
        if len(present):
            used = np.flatnonzero(counts[:-1])
            self._knots[used] = present[counts[used].cumsum() - (counts[used] + 1) // 2]
            self._knots[0] = present[0] if present[0] < self._knots[used[0]] else np.nan
            self._knots[-1] = present[-1] if present[-1] > self._knots[used[-1]] else np.nan
        self._precisions, self._modes = _modes(*counts.tolist())

    def fit(self, sizes: Floats, least_evidence: float) -> None:
        """Refit the curve to `sizes`, which have been divided by the other columns' factors."""
        counts, known = self._counts, np.exp(self.logs)[self.bins]
        ratios = _ratios(sizes / known)
        noise = ratios.var() + 1e-3
        ratios *= known
        sums = np.bincount(self.bins, ratios / ratios.mean(), len(counts))
        # Each bin's log mean times its count. One more typical row keeps the logarithm finite.
        moments: Floats = np.log((sums + 1) / (counts + 1)) * (counts + 1)
        moments = moments if self._modes is None else moments @ self._modes
        posterior = self._precisions + noise / _PRIORS
        fits = moments**2 / posterior / noise
        evidences = (fits - np.log(posterior * _PRIORS / noise)).sum(axis=1) / 2
        best = int(evidences.argmax())
        self.evidence, logs = float(evidences[best]), moments / posterior[best]
        self.df = float((self._precisions / posterior[best]).sum())
        logs = logs if self._modes is None else self._modes @ logs
        self.logs = logs * (self.evidence > least_evidence)

    def curve(self) -> NoiseCurve:
        used = np.flatnonzero(~np.isnan(self._knots))
        missing = float(self.logs[-1]) if self._counts[-1] else 0.0
        return NoiseCurve(self.column, self._knots[used], self.logs[used], missing)
