"""The local model: queries go to the fast path, and those it cannot vouch for to the stable one."""

from dataclasses import dataclass
from math import inf

import numpy as np

from leastwise.core import work
from leastwise.core.caching import cached_property
from leastwise.core.progress import steps
from leastwise.engine.arrays import Floats, Indices, spans
from leastwise.engine.local.curve import MANY_QUERIES, curve_values
from leastwise.engine.local.fast import REACH, fast_fits
from leastwise.engine.local.layout import Queries, SortedRows
from leastwise.engine.local.stable import LIVE_REACH, stable_fits
from leastwise.engine.local.variance import local_variances

# What the error bounds may reach, relative to the value. Actual errors are well below them.
TOLERANCE = 2e-10
TUNING_TOLERANCE = 1e-6

_MOST_LEVERAGE = 0.999  # past this, a fit without the row is lost in rounding
_TARGET_CELLS = 1 << 22  # queries are taken in runs whose targets hold this many numbers


@dataclass(frozen=True)
class LocalFits:
    """Fitted values and coefficients, with NaN for those that the nearby rows do not determine."""

    values: Floats
    coefficients: Floats | None  # queries × (the intercept, then each column of x)


class LocalRegression:
    """At each query q, least squares with weights·exp(−‖metric·(x − q)‖² / 2k²).

    The regressors are the columns `terms`, and a constant if `intercept`. A row counts if its
    weight, relative to the heaviest, has a square root that float64 can hold. The arrays are read
    on first use, and must not change.
    """

    def __init__(
        self,
        x: Floats,
        y: Floats,
        weights: Floats | None,
        *,
        metric: Floats,
        terms: Indices,
        intercept: bool,
    ) -> None:
        self._x, self._y, self._weights, self._metric = x, y, weights, metric
        self._terms = np.asarray(terms, np.intp)
        # A constant column does an intercept's work, and so allows centring too.
        self._bias = None if intercept else _constant_column(x, self._terms)
        if self._bias is not None:
            self._terms = self._terms[self._terms != self._bias]
        self._constant = intercept or self._bias is not None
        self._width = self._constant + len(self._terms)

    def fit(self, queries: Floats, k: float, *, coefficients: bool = False) -> LocalFits:
        """The fits at the queries, each by the quickest solver whose error bound it passes."""
        functions = 1 + coefficients * self._width
        columns = 1 + coefficients * (1 + self._x.shape[1])
        with (
            work.borrowed(8 * len(queries) * (functions + columns), "Local regression"),
            np.errstate(all="ignore"),  # overflow ends as NaN, which no error bound lets pass
        ):
            found = np.zeros((len(queries), functions))
            pending = np.arange(len(queries))
            if len(queries) >= MANY_QUERIES and self._is_curve and not coefficients:
                values = curve_values(self._rows, queries[:, self._terms[0]], k, TOLERANCE)
                found[:, 0] = values * self._rows.units[-1]
                pending = np.flatnonzero(~np.isfinite(found[:, 0]))
            for span in steps(self._runs(len(pending), functions), 0.9):
                run = span if len(pending) == len(queries) else pending[span]
                asked = self._ask(queries[run], coefficients)
                estimates = fast_fits(self._rows, asked, np.array([k], float), TOLERANCE)[0]
                if len(stiff := np.flatnonzero(np.isnan(estimates[:, 0]))):
                    estimates[stiff] = stable_fits(self._rows, asked[stiff], k, TOLERANCE)
                found[run] = self._in_data_units(estimates)
            return LocalFits(
                found[:, 0].copy(), self._spread(found[:, 1:]) if coefficients else None
            )

    def predict_each(
        self, queries: Floats, ks: Floats, *, max_stiff_operations: float = inf
    ) -> Floats:
        """The values to about six digits, as queries × ks.

        Where one k's stiff queries would take over `max_stiff_operations`, they are left NaN.
        """
        ks = np.asarray(ks, float)
        with (
            work.borrowed(24 * len(queries) * len(ks), "Tuning k"),
            np.errstate(all="ignore"),
        ):
            values = np.zeros((len(queries), len(ks)))
            runs = self._runs(len(queries), 1)
            for run in steps(runs, 0.1):
                asked = self._ask(queries[run], False)
                for group in self._groups(ks):
                    estimates = fast_fits(self._rows, asked, ks[group], TUNING_TOLERANCE)
                    values[run, group] = estimates[..., 0].T
            for line, k in zip(values.T, ks, strict=True):
                stiff = np.flatnonzero(np.isnan(line))
                if len(stiff) and self._stiff_operations(len(stiff), k) <= max_stiff_operations:
                    for run in self._runs(len(stiff), 1):
                        asked = self._ask(queries[stiff[run]], False)
                        line[stiff[run]] = stable_fits(self._rows, asked, k, TUNING_TOLERANCE)[:, 0]
            return self._in_data_units(values[..., None])[..., 0] if runs else values

    def leave_one_out(self, positions: Indices, k: float) -> tuple[Floats, Floats, Floats]:
        """At these rows: the fitted values, those without the row itself, and their variances.

        A row's kernel weight in its own fit is 1, so leaving it out is the rank-one change of least
        squares (Allen 1974). NaN marks a stiff row, or one that all but decides its own fit.
        """
        found, y = np.zeros((len(positions), 3)), self._y[positions]
        heaviest = 1.0 if self._weights is None else self._weights.max()
        weights = 1.0 if self._weights is None else self._weights[positions] / heaviest
        with np.errstate(all="ignore"):
            for run in self._runs(len(positions), 1):
                asked, ks = self._ask(self._x[positions[run]], False), np.array([k], float)
                found[run] = fast_fits(self._rows, asked, ks, TOLERANCE, leverages=True)[0]
                found[run, :1] = self._in_data_units(found[run, :1])
            fitted, influence, variances = found.T
            spare = np.where(weights * influence < _MOST_LEVERAGE, 1 - weights * influence, np.nan)
            variances = np.maximum(variances - weights * influence**2, 0) / spare**2 / heaviest
            return fitted, y - (y - fitted) / spare, variances

    def variances(self, queries: Floats, k: float) -> Floats:
        """The variances of the fitted values, in units of the noise's variance at weight 1."""
        variances = np.zeros(len(queries))
        with np.errstate(all="ignore"):
            for run in self._runs(len(queries), 1):
                variances[run] = local_variances(self._rows, self._ask(queries[run], False), k)
        return variances / (1.0 if self._weights is None else self._weights.max())

    def operations(self, n_queries: int, k: float) -> float:
        """Roughly the floating-point operations of `fit`, if few of the queries are stiff."""
        with np.errstate(all="ignore"):
            rows = self._rows
            share = rows.share(REACH * k)
        passes = float(n_queries)
        if len(rows.points) == 1:  # Chebyshev nodes stand in for the queries of a tile
            passes = min(passes, n_queries / 40 + 150 / share)
        pair = (self._width + 2) ** 2 + 2 * len(rows.points) + 30
        each = 3 * self._width**3 + 3 * work.MICROSECOND
        return passes * share * rows.count * pair + n_queries * each

    def _stiff_operations(self, n_queries: int, k: float) -> float:
        """The cost of weighing every row in reach, and of eliminating on a few hundred."""
        rows = self._rows
        near = rows.count * rows.share(LIVE_REACH * k)
        kept = min(near, 300 + 4 * self._width) + 2 * self._width
        return n_queries * (
            near * (30 * len(rows.points) + 100) + 30 * kept * (self._width + 4) ** 2
        )

    @property
    def _is_curve(self) -> bool:
        """Is each fit a line, with an intercept, in the one column that sets the distance?"""
        is_line = self._constant and self._bias is None and len(self._terms) == 1
        return is_line and np.array_equal(np.flatnonzero(self._metric), self._terms)

    @cached_property
    def _rows(self) -> SortedRows:
        lines = np.count_nonzero(self._metric) + self._width + 5
        with work.borrowed(8 * float(lines) * len(self._y), "Local regression"):
            return SortedRows(
                self._x, self._y, self._weights, self._metric, self._terms, self._constant
            )

    def _runs(self, count: int, functions: int) -> list[slice]:
        """The runs to take queries in. Without regressors there are none, and each value is 0."""
        size = _TARGET_CELLS // (functions * self._width + self._x.shape[1])
        return spans(count, size) if self._width else []

    def _groups(self, ks: Floats) -> list[Indices]:
        """The sets of ks that share a pass. One that can skip most of the rows goes alone."""
        rows = self._rows
        alone = np.zeros(len(ks), bool)
        if rows.count > 10_000:
            alone[:] = [len(rows.points) == 1 or rows.share(REACH * k) < 0.25 for k in ks]
        groups = [np.flatnonzero(~alone), *np.flatnonzero(alone)[:, None]]
        return [group for group in groups if len(group)]

    def _ask(self, queries: Floats, coefficients: bool) -> Queries:
        rows = self._rows
        targets = np.empty((len(queries), 1 + coefficients * self._width, self._width))
        targets[:, 0, 0] = 1 if self._bias is None else queries[:, self._bias] / self._level()
        targets[:, 0, int(self._constant) :] = queries[:, self._terms]
        targets[:, 0] /= rows.units[:-1]
        if coefficients:
            targets[:, 1:] = np.eye(self._width)
        return Queries(queries[:, rows.coordinates], targets)

    def _level(self) -> float:
        return float(self._x[0, self._bias])

    def _in_data_units(self, estimates: Floats) -> Floats:
        units = self._rows.units
        estimates = estimates * (units[-1] / np.append(1, units[: estimates.shape[-1] - 1]))
        return np.where(np.isfinite(estimates), estimates, np.nan)

    def _spread(self, found: Floats) -> Floats:
        """The regressors' coefficients, laid out as the intercept and then each column of x."""
        coefficients = np.zeros((len(found), 1 + self._x.shape[1]))
        coefficients[:, 1 + self._terms] = found[:, int(self._constant) :]
        if self._bias is not None:
            coefficients[:, 1 + self._bias] = found[:, 0] / self._level()
        elif self._constant:
            coefficients[:, 0] = found[:, 0]
        return coefficients


def _constant_column(x: Floats, terms: Indices) -> int | None:
    likely = terms[(x[0, terms] == x[-1, terms]) & (x[0, terms] != 0)]
    return next((int(j) for j in likely if (x[:, j] == x[0, j]).all()), None)
