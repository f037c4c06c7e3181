"""Distances, the Matérn kernel of them, and a Cholesky factor of its matrix that can grow.

The kernel is a mixture of the Matérn kernels of order 1/2, 3/2 and 5/2 (Rasmussen and Williams
2006, 4.2), which is exp(−r) times a quadratic in the distance r.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, Self

import numpy as np
import scipy
from numpy.typing import NDArray

from leastwise.core.work import checkpoint, cores, parallel
from leastwise.engine.arrays import BLOCK_CELLS, Floats, spans

Singles = NDArray[np.float32]

# Taken off a squared distance in proportion, so that rounding leaves a point at 0 from itself.
_ROUNDING = 1e-14
_TILE = 512


def as_columns(centres: Floats) -> Floats:
    """Lay centres out so that one product gives all the squared distances to them."""
    lengths = (1 - _ROUNDING) * np.vecdot(centres, centres)
    return np.vstack([-2 * centres.T, np.full(len(centres), 1 - _ROUNDING), lengths])


def squared_distances(points: Floats, columns: Floats) -> Floats:
    """Compute points × centres. Some may fall just below 0."""
    rows = np.ones((len(points), len(columns)))
    rows[:, :-2], rows[:, -2] = points, np.vecdot(points, points)
    return rows @ columns


def distances(points: Floats, columns: Floats, precision: type = np.float64) -> NDArray[Any]:
    found: NDArray[Any] = squared_distances(points, columns).astype(precision, copy=False)
    return np.sqrt(found.clip(0, np.inf, out=found), out=found)


def matern(r: NDArray[Any], polynomial: Sequence[float]) -> NDArray[Any]:
    """Compute the kernel at distances r, which are overwritten."""
    found = r * polynomial[2]
    found += polynomial[1]
    found *= r
    found += polynomial[0]
    found *= np.exp(np.negative(r, out=r), out=r)
    return found


def blocks_of(points: int, centres: int) -> list[slice]:
    """Split points so that the distances of each block stay in the processor's cache."""
    return spans(points, max(BLOCK_CELLS // centres, 16))


@dataclass(frozen=True)
class KernelFactor:
    """The lower Cholesky factor of a kernel matrix plus a diagonal, in float32.

    It is held as bands of rows, each as long as the triangle needs, which halves the memory. More
    centres add bands and leave the earlier ones as they are.
    """

    centres: Floats
    polynomial: Sequence[float]
    bands: Sequence[Singles] = ()

    def extended(self, centres: Floats, diagonal: Floats) -> Self:
        """Add centres. It raises LinAlgError where rounding leaves the matrix indefinite."""
        every, bands = np.vstack([self.centres, centres]), list(self.bands)
        for tile in spans(len(centres), _TILE):
            checkpoint()
            points, start = centres[tile], len(self.centres) + tile.start
            band = np.empty((len(points), start + len(points)), np.float32)
            fill = partial(self._fill, band, points, as_columns(every[: band.shape[1]]), bands)
            parallel(fill, spans(len(points), _TILE // min(cores(), 4)))
            corner = band[:, start:] - band[:, :start] @ band[:, :start].T
            corner.flat[:: len(points) + 1] += diagonal[tile]
            band[:, start:], failed = scipy.linalg.lapack.spotrf(corner, lower=True)
            if failed:
                raise np.linalg.LinAlgError
            bands.append(band)
        return type(self)(every, self.polynomial, bands)

    def _fill(
        self, band: Singles, points: Floats, columns: Floats, earlier: list[Singles], rows: slice
    ) -> None:
        """Compute some rows of a band, but for the corner, which is left as the kernel's."""
        band, points = band[rows], points[rows]
        for block in blocks_of(len(points), band.shape[1]):
            band[block] = matern(distances(points[block], columns, np.float32), self.polynomial)
        for other in earlier:
            start, end = _corner(other)
            rest = band[:, start:end] - band[:, :start] @ other[:, :start].T
            band[:, start:end] = _divided(other, rest.T).T

    def solve(self, targets: Floats) -> Floats:
        """Multiply centres × columns by the matrix's inverse."""
        units = np.abs(targets).max(axis=0).clip(min=1e-300)
        found = (targets / units).astype(np.float32)
        for band in self.bands:
            start, end = _corner(band)
            rest = found[start:end] - band[:, :start] @ found[:start]
            found[start:end] = _divided(band, rest)
        for band in reversed(self.bands):
            start, end = _corner(band)
            found[start:end] = _divided(band, found[start:end], transposed=True)
            found[:start] -= band[:, :start].T @ found[start:end]
        return found * units


def _corner(band: Singles) -> tuple[int, int]:
    """Give the range of columns in which a band meets the diagonal."""
    return band.shape[1] - len(band), band.shape[1]


def _divided(band: Singles, right: Singles, *, transposed: bool = False) -> Singles:
    """Solve with the triangle in a band's corner, or with its transpose."""
    upper = band[:, -len(band) :].T
    solution: Singles = scipy.linalg.blas.strsm(1, upper, right, trans_a=not transposed)
    return solution
