"""Local regression at given queries, each by the quickest solver whose error bound it passes.

Most queries are solved by the normal equations. A stiff query, whose weights lie too many orders
apart for those, is solved by elimination. Many queries along one variable read an interpolant.
"""

from math import inf

import numpy as np

from leastwise.core import work
from leastwise.core.caching import cached_property
from leastwise.core.progress import steps
from leastwise.engine.arrays import Floats, Indices, spans
from leastwise.engine.local.curve import MANY_QUERIES, curve_values
from leastwise.engine.local.layout import Queries, SortedRows
from leastwise.engine.local.normal_equations import REACH, normal_fits, normal_variances
from leastwise.engine.local.stiff import LIVE_REACH, stiff_fits

# What the error bounds may reach, relative to the value. Actual errors are well below them.
_TOLERANCE, _SCORING_TOLERANCE, _VARIANCE_TOLERANCE = 2e-10, 1e-6, 1e-2
_MOST_LEVERAGE = 0.999  # past this, a fit without the row is lost in rounding
_TARGET_CELLS = 1 << 22  # queries are taken in runs whose targets hold this many numbers
_ROWS_WORTH_SKIPPING = 10_000


class LocalRegression:
    """At each query q, least squares with weights·exp(−‖metric·(x − q)‖² / 2k²).

    The regressors are the columns `terms`, and a constant if `intercept`. A row counts if its
    weight, relative to the heaviest, has a square root that float64 can hold. Whatever the rows
    near a query do not determine is NaN. The arrays are read on first use, and must not change.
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
        self._heaviest = 1.0 if weights is None else weights.max()
        # A constant column does an intercept's work, and so allows centring too.
        self._bias = None if intercept else _constant_column(x, terms)
        self._terms = terms[terms != self._bias]
        self._has_constant = intercept or self._bias is not None
        self._width = self._has_constant + len(self._terms)

    @np.errstate(all="ignore")
    def values(self, queries: Floats, k: float) -> Floats:
        """Compute the fitted values."""
        if len(queries) < MANY_QUERIES or not self._is_curve:
            return self._solve(queries, np.array([k]))[0, :, 0]
        values = curve_values(self._rows, queries[:, self._terms[0]], k, _TOLERANCE)
        rest = np.flatnonzero(~np.isfinite(values))
        values[rest] = self._solve(queries[rest], np.array([k]))[0, :, 0]
        return values

    def lines(self, queries: Floats, k: float) -> Floats:
        """Compute queries × (the fitted value, the intercept, and each column's coefficient)."""
        found = self._solve(queries, np.array([k]), with_coefficients=True)[0]
        lines = np.zeros((len(queries), 2 + self._x.shape[1]))
        lines[:, 0], lines[:, 2 + self._terms] = found[:, 0], found[:, 1 + self._has_constant :]
        if self._bias is not None:
            lines[:, 2 + self._bias] = found[:, 1] / self._x[0, self._bias]
        elif self._has_constant:
            lines[:, 1] = found[:, 1]
        return lines

    def rough_values(self, queries: Floats, ks: Floats, stiff_budget: float = inf) -> Floats:
        """Compute queries × ks of fitted values, to about six digits.

        Where one k's stiff queries would take over `stiff_budget` operations, they are left NaN.
        """
        return self._solve(queries, ks, _SCORING_TOLERANCE, stiff_budget)[..., 0].T

    @np.errstate(all="ignore")
    def variances(self, queries: Floats, k: float) -> Floats:
        """Compute the fitted values' variances, in units of the noise's variance at weight 1."""
        variances = np.zeros(len(queries))
        for run in self._runs(len(queries), 1):
            asked = self._ask(queries[run], 1, with_variance=True)
            variances[run] = normal_variances(self._rows, asked, k)
            if len(stiff := np.flatnonzero(np.isnan(variances[run]))):
                found = stiff_fits(self._rows, asked[stiff], k, _VARIANCE_TOLERANCE)
                variances[run][stiff] = found[:, 1]
        return variances / self._heaviest

    @np.errstate(all="ignore")
    def leave_one_out(self, positions: Indices, k: float) -> tuple[Floats, Floats, Floats]:
        """Compute these rows' fitted values, those without the row itself, and their variances.

        A row's kernel weight in its own fit is 1, so leaving it out is the rank-one change of least
        squares (Allen 1974). NaN marks a stiff row, or one that all but decides its own fit.
        """
        x, y = self._x[positions], self._y[positions]
        weights = 1.0 if self._weights is None else self._weights[positions] / self._heaviest
        found = self._solve(x, np.array([k]), stiff_budget=0, with_variance=True)
        fitted, variances, influence = found[0].T
        leverages = weights * influence
        spare = np.where(leverages < _MOST_LEVERAGE, 1 - leverages, np.nan)
        variances = np.maximum(variances - leverages * influence, 0) / spare**2
        return fitted, y - (y - fitted) / spare, variances / self._heaviest

    @np.errstate(all="ignore")  # overflow ends as NaN, which no error bound lets pass
    def _solve(
        self,
        queries: Floats,
        ks: Floats,
        tolerance: float = _TOLERANCE,
        stiff_budget: float = inf,
        *,
        with_coefficients: bool = False,
        with_variance: bool = False,
    ) -> Floats:
        """Compute ks × queries × the outputs that `Queries` lists, in the data's units."""
        functions = 1 + with_coefficients * self._width
        outputs = functions + 2 * with_variance
        with work.borrowed(24.0 * len(ks) * len(queries) * outputs, "Local regression"):
            found = np.zeros((len(ks), len(queries), outputs))
            for run in steps(self._runs(len(queries), functions), 0.9 / len(ks)):
                rows, asked = self._rows, self._ask(queries[run], functions, with_variance)
                for group in self._groups(ks):
                    found[group, run] = normal_fits(rows, asked, ks[group], tolerance)
                for own, k in zip(found[:, run], ks, strict=True):
                    stiff = np.flatnonzero(np.isnan(own[:, 0]))
                    if len(stiff) and len(stiff) * self._stiff_operations(k) <= stiff_budget:
                        own[stiff] = stiff_fits(rows, asked[stiff], k, tolerance)
                units = np.append(1, rows.units[: functions - 1])
                found[:, run, :functions] *= rows.units[-1] / units
            return np.where(np.isfinite(found), found, np.nan)

    def _runs(self, count: int, functions: int) -> list[slice]:
        """Split the queries into runs. Without regressors there are none, and each value is 0."""
        size = _TARGET_CELLS // (functions * self._width + self._x.shape[1])
        return spans(count, size) if self._width else []

    def _ask(self, queries: Floats, functions: int, with_variance: bool) -> Queries:
        """Put queries in the rows' units. The functions after the first are the coefficients."""
        targets, bias = np.empty((len(queries), functions, self._width)), self._bias
        targets[:, 0, 0] = 1 if bias is None else queries[:, bias] / self._x[0, bias]
        targets[:, 0, int(self._has_constant) :] = queries[:, self._terms]
        targets[:, 0] /= self._rows.units[:-1]
        targets[:, 1:] = np.eye(functions - 1, self._width)
        return Queries(queries[:, self._rows.coordinates], targets, with_variance)

    def _groups(self, ks: Floats) -> list[Indices]:
        """List the sets of ks that share a pass. One that can skip most of the rows goes alone."""
        rows = self._rows
        if rows.count <= _ROWS_WORTH_SKIPPING:
            return [np.arange(len(ks))]
        alone = np.array([len(rows.points) == 1 or rows.share(REACH * k) < 0.25 for k in ks])
        groups = [np.flatnonzero(~alone), *np.flatnonzero(alone)[:, None]]
        return [group for group in groups if len(group)]

    @np.errstate(all="ignore")
    def operations(self, queries: int, k: float) -> float:
        """Estimate the operations of `values` at this many queries, if few of them are stiff."""
        rows, passes = self._rows, float(queries)
        share = rows.share(REACH * k)
        if len(rows.points) == 1:  # Chebyshev nodes stand in for the queries of a tile
            passes = min(passes, queries / 40 + 150 / share)
        pair = (self._width + 2) ** 2 + 2 * len(rows.points) + 30
        each = 3 * self._width**3 + 3 * work.MICROSECOND
        return passes * share * rows.count * pair + queries * each

    def _stiff_operations(self, k: float) -> float:
        """Estimate a stiff query's cost: it weighs each row in reach, and eliminates on some."""
        rows = self._rows
        near = rows.count * rows.share(LIVE_REACH * k)
        kept = min(near, 300 + 4 * self._width) + 2 * self._width
        return near * (30 * len(rows.points) + 100) + 30 * kept * (self._width + 4) ** 2

    @property
    def _is_curve(self) -> bool:
        """Whether each fit is a line, with an intercept, in the one column of the distance."""
        is_line = self._has_constant and self._bias is None and len(self._terms) == 1
        return is_line and np.array_equal(np.flatnonzero(self._metric), self._terms)

    @cached_property
    def _rows(self) -> SortedRows:
        lines = np.count_nonzero(self._metric) + 2 * self._width + 5
        with work.borrowed(8 * float(lines) * len(self._y), "Local regression"):
            return SortedRows(
                self._x, self._y, self._weights, self._metric, self._terms, self._has_constant
            )


def _constant_column(x: Floats, terms: Indices) -> int | None:
    likely = terms[(x[0, terms] == x[-1, terms]) & (x[0, terms] != 0)]
    return next((int(j) for j in likely if (x[:, j] == x[0, j]).all()), None)
