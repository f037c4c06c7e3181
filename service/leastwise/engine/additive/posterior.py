"""Ridge regression with one prior variance for each column, from the cross-products alone.

With V the prior variances in units of the noise's and G the cross-products, the coefficients are
V½·A⁻¹·V½·Zᵀy for A = I + V½·G·V½. A is positive definite whatever the rank of G, and has no
units. Columns by level are eliminated first, a level at a time (Henderson 1975).
"""

from copy import copy
from dataclasses import dataclass
from typing import Any

import numpy as np
import scipy
from numpy.typing import NDArray

from leastwise.core.caching import cached_property
from leastwise.core.errors import SingularMatrix
from leastwise.engine.additive import constants
from leastwise.engine.additive.matrix import ColumnValues, Precision
from leastwise.engine.additive.products import CrossProducts, level_copies
from leastwise.engine.arrays import BLOCK_CELLS, Floats, Indices, Mask, spans

# A column's information is its prior's variance over the variance that the data alone would leave.
_CONSTANT_INFORMATION = 1e8
# The least noise, as a share of the target's variance, that the cross-products can show.
_LEAST_NOISE = 1e-13


@dataclass(frozen=True)
class Eliminated:
    """The columns by level, eliminated: R·Rᵀ inverts each level's own precision."""

    roots: Floats  # R, levels × columns × columns
    across: NDArray[Any]  # Rᵀ times the cross-products with the active columns and the targets
    variances: Floats


class Posterior:
    """The Gaussian posterior of the coefficients, for each target. Idle columns are left out."""

    def __init__(self, products: CrossProducts, variances: Floats, level_variances: Floats) -> None:
        """Solve with these prior variances. The constant comes before them, and is all but free."""
        self.width = len(variances) + 1
        squares = products.shared.diagonal()[: self.width]
        self.weight = float(squares[0])
        information = np.concatenate([[_CONSTANT_INFORMATION], variances * squares[1:]])
        self.active = (information > constants.INFORMATION_TO_SOLVE).nonzero()[0]
        capped = np.minimum(information[self.active], products.most_information)
        self.variances = capped / squares[self.active]
        used, size = np.append(self.active, range(self.width, len(products.shared))), len(capped)
        self.levels = _eliminate(products, level_variances, used)
        self._scales = scales = np.sqrt(self.variances)
        # Eliminating the levels takes this from the cross-products of the used columns.
        across = self.levels.across.reshape(-1, len(used))
        downdate = across.T @ across if len(across) else None
        self._factor = self._factorised(products.shared, downdate, products.precision)
        with_targets = products.shared[used, self.width :]
        least = with_targets[size:].diagonal() * _LEAST_NOISE
        if downdate is not None:
            with_targets -= downdate[:, size:]
        xty = with_targets[:size] * scales[:, None]
        solved = _lapack("potrs", self._factor)(self._factor, xty, lower=True)[0]
        self.active_coefficients = scales[:, None] * solved
        penalised = with_targets[size:].diagonal() - np.vecdot(xty.T, solved.T)
        # For each target, the noise's variance at a weight of 1.
        self.noise = np.maximum(penalised, least) / max(self.weight - 1, 0.5)

    def _factorised(self, gram: Floats, downdate: Floats | None, precision: Precision) -> Any:
        """Return the Cholesky factor of A. One triangle is made, in strips that fit the cache."""
        active, scales = self.active, self._scales
        system = np.empty((len(active), len(active)), precision)
        for rows in spans(len(active), BLOCK_CELLS // len(active)):
            rest = slice(rows.start, len(active))
            strip = gram.take(active[rows], 0).take(active[rest], 1)
            if downdate is not None:
                strip -= downdate[rows, rest]
            strip *= scales[rest]
            np.multiply(strip, scales[rows, None], out=system[rows, rest])
        system.ravel()[:: len(active) + 1] += 1
        factor, failed = _lapack("potrf", system)(system.T, lower=True, overwrite_a=True)
        if failed and precision is np.float32:
            return self._factorised(gram, downdate, np.float64)
        if failed:
            raise SingularMatrix("The additive model cannot be solved in float64. Raise smoothing.")
        return factor

    @cached_property
    def _inverse_factor(self) -> Any:
        """The factor's inverse, which takes its memory: a fresh matrix costs as much as a solve."""
        factor = vars(self).pop("_factor")
        return _lapack("trtri", factor)(factor, lower=True, overwrite_c=True)[0]

    def _whitened(self, coefficients: Floats) -> Floats:
        """Map active coefficients to where the posterior's covariance is the identity."""
        inverse, scaled = self._inverse_factor, (coefficients.T / self._scales).T
        return scipy.linalg.solve_triangular(inverse, scaled, trans="T", lower=True)

    @property
    def coefficients(self) -> Floats:
        """The posterior means, as shared columns × targets."""
        coefficients = np.zeros((self.width, len(self.noise)))
        coefficients[self.active] = self.active_coefficients
        return coefficients

    @cached_property
    def level_coefficients(self) -> Floats:
        """The posterior means, as levels × columns by level × targets."""
        residual = np.vstack([-self.active_coefficients, np.eye(len(self.noise))])
        across = self.levels.across
        return self.levels.roots @ np.tensordot(across, residual.astype(across.dtype), 1)

    @cached_property
    def edf(self) -> Floats:
        """The effective degrees of freedom of each active column."""
        columns = self._inverse_factor.T
        return 1 - np.vecdot(columns, columns).astype(float)

    @property
    def level_edf(self) -> Floats:
        """The same for the columns by level. The shared count as known, so it is a little high."""
        return 1 - (self.levels.roots**2).sum(axis=2) / self.levels.variances

    @property
    def total_edf(self) -> float:
        return float(self.edf.sum() + self.level_edf.sum())

    def variances_of(self, columns: slice, combinations: Floats) -> Floats:
        """Return the variances, over the noise's, of combinations of these active coefficients."""
        root = self._inverse_factor[columns.start :, columns] * self._scales[columns]
        return np.maximum(np.vecdot(root.T.dot(root).dot(combinations).T, combinations.T), 0)

    def nearest(self, target: int, constraints: Floats) -> tuple[Floats, Mask]:
        """Return the likeliest active coefficients b with constraints·b ≥ 0, and which rows bind.

        Where the posterior is a standard normal, that is a projection on a cone, whose dual is
        non-negative least squares (Lawson and Hanson 1974, chapter 23).
        """
        mean, root = self.active_coefficients[:, target], self._inverse_factor * self._scales
        normals = root @ constraints.T
        normals /= np.linalg.norm(normals, axis=0)
        centre = self._whitened(mean)
        multipliers = scipy.optimize.nnls(normals, -centre, maxiter=30 * len(constraints))[0]
        return mean + normals @ multipliers @ root, multipliers > 0

    def moved(self, active_coefficients: Floats) -> "Posterior":
        """Return the posterior about other shared coefficients, which those by level follow."""
        added = (self._whitened(active_coefficients - self.active_coefficients) ** 2).sum(axis=0)
        other = copy(self)
        other.active_coefficients = active_coefficients
        other.noise = self.noise + added / max(self.weight - 1, 0.5)
        vars(other).pop("level_coefficients", None)
        return other

    def fitted(self, columns: ColumnValues) -> Floats:
        """Return the fitted values at some rows, as targets × rows."""
        shared, by_level, level = columns
        fitted = np.asarray(self.coefficients.T.astype(shared.dtype) @ shared, float)
        if level is not None:
            fitted += np.einsum("rct,cr->tr", self.level_coefficients[level], by_level)
        return fitted

    def leverages(self, columns: ColumnValues) -> Floats:
        """Return the fit's variance at some rows over the noise's: leverages at a weight of 1."""
        shared, level, local = columns.shared[self.active], columns.level, 0.0
        if level is not None:
            own = np.einsum("rij,ir->rj", self.levels.roots[level], columns.by_level)
            levels, _, used = self.levels.across.shape
            copies = level_copies(own.astype(shared.dtype), level, levels)
            shared -= (copies @ self.levels.across.reshape(-1, used)).T[: len(shared)]
            local = (own**2).sum(axis=1)
        shared *= self._scales[:, None].astype(shared.dtype)
        multiply = scipy.linalg.get_blas_funcs("trmm", dtype=self._inverse_factor.dtype)
        solved = multiply(
            1.0, self._inverse_factor, shared.T, side=1, lower=1, trans_a=1, overwrite_b=1
        )
        return np.einsum("ij,ij->i", solved, solved) + local


def _lapack(routine: str, matrix: Any) -> Any:
    """Return the routine for the matrix's precision."""
    return scipy.linalg.get_lapack_funcs(routine, dtype=matrix.dtype)


def _eliminate(products: CrossProducts, variances: Floats, used: Indices) -> Eliminated:
    if not len(variances):
        return Eliminated(products.within, np.zeros((0, 0, len(used))), variances)
    largest = products.within.diagonal(axis1=1, axis2=2).max(axis=0)
    variances = np.clip(variances, 1e-12, products.most_information / np.maximum(largest, 1))
    precision = products.within + np.diag(1 / variances)
    roots = np.linalg.inv(np.linalg.cholesky(precision)).mT
    across = np.empty((*roots.shape[:2], len(used)), products.precision)
    multiply = np.multiply if len(variances) == 1 else np.matmul
    for some in spans(len(across), BLOCK_CELLS // across[0].size):
        across[some] = multiply(roots[some].mT, products.across[some].take(used, axis=2))
    return Eliminated(roots, across, variances)
