"""Ridge regression with one prior variance for each column, from the cross-products alone.

With V the prior variances in units of the noise's and G the cross-products, the coefficients are
V½·A⁻¹·V½·Zᵀy for A = I + V½·G·V½. A is positive definite whatever the rank of G, and has no
units. Columns by level are eliminated first, a level at a time (Henderson 1975).
"""

from copy import copy
from dataclasses import dataclass

import numpy as np
import scipy

from leastwise.core.caching import cached_property
from leastwise.core.errors import SingularMatrix
from leastwise.engine.additive import constants
from leastwise.engine.additive.products import CrossProducts
from leastwise.engine.arrays import Floats, Indices, Mask

# A column's information is its prior's variance over the variance that the data alone would leave.
_CONSTANT_INFORMATION = 1e8
# The least noise, as a share of the target's variance, that the cross-products can show.
_LEAST_NOISE = 1e-13


@dataclass(frozen=True)
class Eliminated:
    """The columns by level, eliminated: R·Rᵀ inverts each level's own precision."""

    roots: Floats  # R, levels × columns × columns
    across: Floats  # Rᵀ times the cross-products with the active shared columns and the targets
    variances: Floats


class Posterior:
    """The Gaussian posterior of the coefficients, for each target. Idle columns are left out."""

    def __init__(self, products: CrossProducts, variances: Floats, level_variances: Floats) -> None:
        """`variances` is for the shared columns after the constant, which is all but free."""
        self.width = len(variances) + 1
        squares = products.shared.diagonal()[: self.width]
        self.weight = float(squares[0])
        information = np.concatenate([[_CONSTANT_INFORMATION], variances * squares[1:]])
        self.active = (information > constants.INFORMATION_TO_SOLVE).nonzero()[0]
        capped = np.minimum(information[self.active], products.most_information)
        self.variances = capped / squares[self.active]
        used = np.concatenate([self.active, np.arange(self.width, len(products.shared))])
        gram = products.shared.take(used, 0).take(used, 1)
        size = len(self.active)
        total_squares = gram.diagonal()[size:].copy()
        self.levels = _eliminate(products, level_variances, used)
        if len(level_variances):
            flat = self.levels.across.reshape(-1, len(used))
            gram -= flat.T @ flat
        self._scales = scales = np.sqrt(self.variances)
        system = gram[:size, :size] * scales
        system *= scales[:, None]
        system.flat[:: size + 1] += 1
        self._factor, failed = scipy.linalg.lapack.dpotrf(system.T, lower=True, overwrite_a=True)
        if failed:
            raise SingularMatrix("The additive model cannot be solved in float64. Raise smoothing.")
        xty = gram[:size, size:] * scales[:, None]
        solved = scipy.linalg.lapack.dpotrs(self._factor, xty, lower=True)[0]
        self.active_coefficients = scales[:, None] * solved
        penalised = gram.diagonal()[size:] - (xty * solved).sum(axis=0)
        # For each target, the noise's variance at a weight of 1.
        self.noise = np.maximum(penalised, total_squares * _LEAST_NOISE) / max(self.weight - 1, 0.5)

    @cached_property
    def _inverse_factor(self) -> Floats:
        return scipy.linalg.lapack.dtrtri(self._factor, lower=True)[0]

    @property
    def coefficients(self) -> Floats:
        """The posterior means, as shared columns × targets."""
        coefficients = np.zeros((self.width, len(self.noise)))
        coefficients[self.active] = self.active_coefficients
        return coefficients

    @cached_property
    def level_coefficients(self) -> Floats:
        """The posterior means, as levels × columns by level × targets."""
        across, size = self.levels.across, len(self.active)
        left = across[..., size:] - np.tensordot(across[..., :size], self.active_coefficients, 1)
        return self.levels.roots @ left

    @cached_property
    def edf(self) -> Floats:
        """The effective degrees of freedom of each active column."""
        return 1 - np.einsum("ij,ij->j", self._inverse_factor, self._inverse_factor)

    @property
    def level_edf(self) -> Floats:
        """Those of the columns by level, with the shared taken as known: a little too many."""
        return 1 - (self.levels.roots**2).sum(axis=2) / self.levels.variances

    def covariance(self, columns: slice) -> Floats:
        """Return the covariance of these active columns' coefficients, over the noise's."""
        root = self._inverse_factor[columns.start :, columns] * self._scales[columns]
        return root.T @ root

    def nearest(self, target: int, constraints: Floats) -> tuple[Floats, Mask]:
        """Return the likeliest active coefficients b with constraints·b ≥ 0, and which rows bind.

        Where the posterior is a standard normal, that is a projection on a cone, whose dual is
        non-negative least squares (Lawson and Hanson 1974, chapter 23).
        """
        mean, root = self.active_coefficients[:, target], self._inverse_factor * self._scales
        normals = root @ constraints.T
        normals /= np.linalg.norm(normals, axis=0)
        centre = np.tril(self._factor).T @ (mean / self._scales)
        multipliers = scipy.optimize.nnls(normals, -centre, maxiter=30 * len(constraints))[0]
        return mean + normals @ multipliers @ root, multipliers > 0

    def moved(self, active_coefficients: Floats) -> "Posterior":
        """Return it about other shared coefficients, which those by level then follow."""
        other = copy(self)
        other.active_coefficients = active_coefficients
        moves = (active_coefficients - self.active_coefficients) / self._scales[:, None]
        added = ((np.tril(self._factor).T @ moves) ** 2).sum(axis=0)
        other.noise = self.noise + added / max(self.weight - 1, 0.5)
        vars(other).pop("level_coefficients", None)
        return other

    def fitted(self, shared: Floats, own: Floats, level: Indices | None) -> Floats:
        """Return the fitted values as targets × rows, from `ModelMatrix.at` those rows."""
        fitted = self.coefficients.T @ shared
        if level is not None:
            fitted += np.einsum("rct,cr->tr", self.level_coefficients[level], own)
        return fitted

    def leverages(self, shared: Floats, own: Floats, level: Indices | None) -> Floats:
        """Return the fit's variance at those rows over the noise's: leverages at a weight of 1."""
        shared, local = shared[self.active], 0.0
        if level is not None:
            own = np.einsum("rij,ir->rj", self.levels.roots[level], own)
            for column, values in enumerate(own.T):
                shared -= self.levels.across[level, column, : len(self.active)].T * values
            local = (own**2).sum(axis=1)
        shared *= self._scales[:, None]
        solved = scipy.linalg.blas.dtrmm(
            1.0, self._inverse_factor, shared.T, side=1, lower=1, trans_a=1
        )
        return np.einsum("ij,ij->i", solved, solved) + local


def _eliminate(products: CrossProducts, variances: Floats, used: Indices) -> Eliminated:
    if not len(variances):
        return Eliminated(products.within, np.zeros((0, 0, len(used))), variances)
    largest = products.within.diagonal(axis1=1, axis2=2).max(axis=0)
    variances = np.clip(variances, 1e-12, products.most_information / np.maximum(largest, 1))
    precision = products.within + np.diag(1 / variances)
    roots = np.linalg.inv(np.linalg.cholesky(precision)).transpose(0, 2, 1)
    across = products.across.take(used, axis=2)
    across = roots * across if len(variances) == 1 else roots.transpose(0, 2, 1) @ across
    return Eliminated(roots, across, variances)
