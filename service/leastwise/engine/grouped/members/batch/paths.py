"""Each linear method's candidates and coefficients, for many problems at once.

The methods' own files say what is computed and why. These cover the problems whose terms are
clearly independent; ridge and pcr also those whose terms are clearly dependent.
"""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from leastwise.core.caching import cached_property
from leastwise.engine.arrays import Floats, Mask
from leastwise.engine.grouped.members.batch.problems import Problems
from leastwise.engine.grouped.members.batch.searches import (
    best_subsets,
    elastic_net,
    homotopy,
    stagewise,
)
from leastwise.engine.linear.generalised.method import GeneralisedMethod
from leastwise.engine.linear.lasso import LASSO_CANDIDATES, Lasso
from leastwise.engine.linear.ridge import RIDGE_CANDIDATES, ridge_grid
from leastwise.engine.method import Method

# Cross-products keep about 10 digits of a solution up to this variance inflation.
_MOST_INFLATION = 1e5
# An eigenvalue under the first share of the largest is 0; under the second it has too few digits.
_ZERO, _BLURRED = 1e-14, 1e-7
_MOST_TERMS, _MOST_TERMS_FOR_SUBSETS = 32, 10
# Least squares refines its solution on the rows, and so can take more.
_MOST_REFINED_INFLATION = 1e8


@dataclass(frozen=True)
class Paths(ABC):
    """One method's coefficients along its tunable, for each of the problems."""

    method: Any
    problems: Problems

    # The length of its automatic grid, where that is not about one value for each term.
    grid_size: ClassVar[int] = 0

    @classmethod
    def covers(cls, method: Any, terms: int) -> bool:
        return terms <= _MOST_TERMS

    @cached_property
    def _nearly_dependent(self) -> Mask:
        problems = self.problems
        is_dependent = (problems.active & ~problems.cholesky.kept).any(axis=1)
        return is_dependent | problems.is_unsound(_MOST_INFLATION)

    @property
    @abstractmethod
    def doubtful(self) -> Mask:
        """The problems whose answers here are not to be trusted."""

    @cached_property
    def usable(self) -> Mask:
        """The terms that each problem may use: none, if they nearly depend on each other."""
        return self.problems.active & ~self._nearly_dependent[:, None]

    def candidates(self) -> Floats:
        """The values to try, as problems × values. A problem that has fewer repeats its last."""
        if self.method.asked == "auto":
            return self.grid()
        asked = np.tile(np.array(self.method.asked, float, ndmin=1), (len(self.problems.total), 1))
        return np.minimum(asked, self.last[:, None])

    @property
    def last(self) -> Floats:
        """The largest value that each problem allows."""
        return np.full(len(self.problems.total), np.inf)

    def grid(self) -> Floats:
        return np.minimum(np.arange(self.last.max() + 1), self.last[:, None])

    @abstractmethod
    def solve(self, values: Floats) -> Floats:
        """Scaled coefficients, as problems × values × terms. NaN where none were found."""


class OlsPaths(Paths):
    @classmethod
    def covers(cls, method: Any, terms: int) -> bool:
        return True

    @property
    def doubtful(self) -> Mask:
        return self.problems.is_unsound(_MOST_REFINED_INFLATION)

    def solve(self, values: Floats) -> Floats:
        return self.problems.least_squares[:, None]


class _Spectral(Paths):
    @cached_property
    def _spectrum(self) -> tuple[Floats, Floats, Floats]:
        """Eigenvalues, largest first; directions; and xᵀy along them."""
        squares, directions = np.linalg.eigh(self.problems.gram)
        squares, directions = squares[:, ::-1], directions[:, :, ::-1]
        is_real = squares > _ZERO * squares[:, :1]
        xty = np.vecmat(self.problems.xty, directions) * is_real
        return (
            np.where(is_real, squares, np.inf),
            directions * self.problems.active[:, :, None],
            xty,
        )

    @property
    def doubtful(self) -> Mask:
        squares, problems = self._spectrum[0], self.problems
        rank = np.isfinite(squares).sum(axis=1)
        is_blurred = (squares < _BLURRED * squares[:, :1]).any(axis=1)
        is_blurred |= rank != problems.cholesky.kept.sum(axis=1)
        return is_blurred | problems.is_unsound(1 / _BLURRED)


def _is_positive(method: Method) -> bool:
    return method.asked == "auto" or bool(np.min(method.asked) > 0)


class RidgePaths(_Spectral):
    grid_size = RIDGE_CANDIDATES

    @classmethod
    def covers(cls, method: Any, terms: int) -> bool:
        return super().covers(method, terms) and _is_positive(method)

    def grid(self) -> Floats:
        squares = self._spectrum[0]
        return np.where(np.isinf(squares[:, :1]), 1, ridge_grid(squares[:, 0], squares.min(axis=1)))

    def solve(self, values: Floats) -> Floats:
        squares, directions, xty = self._spectrum
        return xty[:, None] / (squares[:, None] + values[:, :, None]) @ directions.mT


class PcrPaths(_Spectral):
    @property
    def doubtful(self) -> Mask:
        """Also those with components of equal variance, which have no order."""
        squares = self._spectrum[0]
        return super().doubtful | (-np.diff(squares) < _BLURRED * squares[:, 1:]).any(
            axis=1, where=np.isfinite(squares[:, 1:])
        )

    @property
    def last(self) -> Floats:
        return np.isfinite(self._spectrum[0]).sum(axis=1, dtype=float)

    def grid(self) -> Floats:
        return super().grid()[:, int(self.last.any()) :]

    def solve(self, values: Floats) -> Floats:
        squares, directions, xty = self._spectrum
        kept = np.arange(squares.shape[1]) < values[:, :, None]
        return kept * (xty / squares)[:, None] @ directions.mT


class _Homotopy(Paths):
    @cached_property
    def _knots(self) -> tuple[Floats, Floats, Mask]:
        drops = getattr(self.method, "variant", "lasso") == "lasso"
        return homotopy(self.problems, self.usable, drops=drops)

    @property
    def doubtful(self) -> Mask:
        return self._nearly_dependent | self._knots[2]


class LarPaths(_Homotopy):
    @property
    def last(self) -> Floats:
        return (self._knots[0] > 0).sum(axis=1, dtype=float)

    def solve(self, values: Floats) -> Floats:
        return _at_steps(self._knots[1], values)


class LassoPaths(_Homotopy):
    grid_size = LASSO_CANDIDATES

    @classmethod
    def covers(cls, method: Any, terms: int) -> bool:
        is_plain = method.l1_ratio == 1 and method.bound is None
        return super().covers(method, terms) and is_plain and _is_positive(method)

    def grid(self) -> Floats:
        return _lasso_grid(self.method, self.problems)

    def solve(self, values: Floats) -> Floats:
        penalties, knots, _ = self._knots
        asked = values * self.problems.weight[:, None]
        after = np.zeros(asked.shape, np.intp)
        for penalty in penalties.T:  # a penalty within rounding of a knot is at it
            after += penalty[:, None] > asked * (1 + 1e-13)
        widths = -np.diff(penalties, axis=1, prepend=np.inf)
        slopes = (
            np.diff(knots, axis=1, prepend=0) / np.where(widths > 0, widths, np.inf)[:, :, None]
        )
        short = (asked - np.take_along_axis(penalties, after, axis=1))[:, :, None]
        short[short < 1e-13 * asked[:, :, None]] = 0
        return _at_steps(knots, after) - short * _at_steps(slopes, after)


class ElasticNetPaths(Paths):
    grid_size = LASSO_CANDIDATES

    @classmethod
    def covers(cls, method: Any, terms: int) -> bool:
        return super().covers(method, terms) and method.l1_ratio < 1 and _is_positive(method)

    @property
    def doubtful(self) -> Mask:
        return self._nearly_dependent

    def grid(self) -> Floats:
        return _lasso_grid(self.method, self.problems)

    def solve(self, values: Floats) -> Floats:
        penalties, share = values * self.problems.weight[:, None], self.method.l1_ratio
        return elastic_net(self.problems, self.usable, share * penalties, (1 - share) * penalties)


def _lasso_grid(method: Lasso, problems: Problems) -> Floats:
    b, norms, weight = problems.least_squares, problems.norms, problems.weight
    largest = np.abs(problems.xty).max(axis=1) / weight
    shortest = np.where(norms > 0, norms, np.inf).min(axis=1)
    last = method.deepest(largest, shortest, norms.max(axis=1), weight, is_wide=False)
    rss, root = problems.total - np.vecdot(b, problems.xty), problems.cholesky.inverse
    last = np.fmin(last, method.negligible(b, root, rss, problems.total, problems.count) / weight)
    return np.where(largest[:, None] > 0, method.penalties(largest, last), 1)


class SubsetPaths(Paths):
    @classmethod
    def covers(cls, method: Any, terms: int) -> bool:
        return terms <= _MOST_TERMS_FOR_SUBSETS and method.search in (None, "best")

    @property
    def last(self) -> Floats:
        return self.usable.sum(axis=1, dtype=float)

    @property
    def doubtful(self) -> Mask:
        return self._nearly_dependent | (self.last >= self.problems.count - 1)

    def solve(self, values: Floats) -> Floats:
        return _at_steps(best_subsets(self.problems, self.usable), values)


class StagewisePaths(Paths):
    @classmethod
    def covers(cls, method: Any, terms: int) -> bool:
        is_fixed = method.eps is not None and not method.needs_cross_validation
        return super().covers(method, terms) and is_fixed and method.directions != "orthogonal"

    @property
    def doubtful(self) -> Mask:
        return self.problems.doubtful

    def solve(self, values: Floats) -> Floats:
        return stagewise(self.problems, self.method.eps, self.method.asked)[:, None]


def _at_steps(path: Floats, steps: Any) -> Floats:
    """Each problem's coefficients at its own steps, or at its path's end if that comes first."""
    count, length, terms = path.shape
    rows = np.minimum(steps, length - 1).astype(np.intp) + length * np.arange(count)[:, None]
    return path.reshape(-1, terms).take(rows, axis=0)


_BY_METHOD: dict[str, list[type[Paths]]] = {
    "ols": [OlsPaths],
    "ridge": [RidgePaths],
    "lasso": [LassoPaths, ElasticNetPaths],
    "lar": [LarPaths],
    "pcr": [PcrPaths],
    "subset": [SubsetPaths],
    "stagewise": [StagewisePaths],
}


def paths_for(method: Method, terms: int) -> type[Paths] | None:
    """The stacked solver for this method, or None if members must be fitted one by one."""
    is_generalised = isinstance(method, GeneralisedMethod) and method.is_generalised
    is_alone = is_generalised or method.params.get("transform") == "auto"
    kinds = [] if is_alone else _BY_METHOD.get(method.method, [])
    return next((kind for kind in kinds if kind.covers(method, terms)), None)
