"""Reduce many rows to a few with the same cross-products."""

from collections.abc import Callable, Iterable
from functools import lru_cache
from typing import cast

import numpy as np
import scipy

from leastwise.core.work import checkpoint
from leastwise.engine.arrays import BLOCK_CELLS, Floats, Mask, spans

# Cholesky of the Gram matrix errs by about eps·κ² (Higham 2002, section 20.4), so these two bounds
# keep about 11 digits in the coefficients and 9 in the RSS.
_LARGEST_GRAM_CONDITION = 500.0
_LEAST_RESIDUAL_SHARE = 1e-3
# Below this many multiplications QR costs no more than the checks that Cholesky needs.
_SMALL = 100_000
# Up to this size, numpy's wrapper around LAPACK takes longer than the factorisation.
_TINY_CELLS = 4_096


def reduce_rows(blocks: Callable[[], Iterable[Floats]], height: int, width: int) -> Floats:
    """Compute F with FᵀF = AᵀA, at most min(height, width) rows, and zeros below its corner.

    `blocks` yields A in pieces, and may be called twice. A's last column is the target.
    """
    if height <= width:
        rows, filled = np.empty((height, width)), 0
        for block in blocks():
            rows[filled : filled + len(block)] = block
            filled += len(block)
        return _reflect_first_column(rows)
    factor = by_cholesky(_cross_products(blocks(), width)) if height * width**2 > _SMALL else None
    return _by_qr(blocks(), width) if factor is None else factor


def cached_rows(width: int) -> int:
    """Count the rows that stay in the cache, yet are worth adding to a factor of this width."""
    return max(BLOCK_CELLS // width, 4 * width)


def triangle_of(matrix: Floats) -> Floats:
    """Compute R of the Householder QR factorisation."""
    if not 0 < matrix.size <= _TINY_CELLS:
        return cast(Floats, np.linalg.qr(matrix, mode="r"))
    reflected = scipy.linalg.lapack.dgeqrf(matrix)[0][: min(matrix.shape)]
    return np.where(_upper(*reflected.shape), reflected, 0.0)


def is_triangular(matrix: Floats) -> bool:
    upper = _upper if matrix.size <= _TINY_CELLS else _upper.__wrapped__  # only small ones are kept
    return not np.count_nonzero(matrix[~upper(*matrix.shape)])


@lru_cache(maxsize=64)
def _upper(height: int, width: int) -> Mask:
    return ~np.tri(height, width, -1, dtype=bool)


def _reflect_first_column(rows: Floats) -> Floats:
    """Apply one Householder reflection in place (Golub and Van Loan 2013, section 5.1)."""
    mirror = rows[:, 0].copy()
    length = np.copysign(np.linalg.norm(mirror), mirror[0])
    mirror[0] += length
    shares = (mirror / mirror[0]) @ rows / length
    scipy.linalg.blas.dger(-1.0, shares, mirror, a=rows.T, overwrite_a=True)
    rows[1:, 0] = 0
    return rows


def _cross_products(blocks: Iterable[Floats], width: int) -> Floats:
    gram = np.zeros((width, width))
    for block in blocks:
        checkpoint()
        gram += block.T @ block
    return gram


def by_cholesky(gram: Floats) -> Floats | None:
    """Compute the factor of `reduce_rows` by Cholesky, or None if that would lose its digits."""
    width, norms = len(gram), np.sqrt(gram.diagonal())
    # Constant columns are exactly zero here, and stay so. Their cross-products tell them from
    # columns whose squares merely underflowed.
    used = np.flatnonzero(gram.any(axis=0))
    if not (np.isfinite(norms).all() and norms[used].min() > 1e-145):
        return None
    kept = slice(None) if len(used) == width else used
    try:
        unit = np.linalg.cholesky(gram[kept][:, kept] / np.outer(norms[kept], norms[kept])).T
    except np.linalg.LinAlgError:
        return None
    terms = unit[:-1, :-1] if norms[-1] and len(used) > 1 else unit
    if scipy.linalg.lapack.dtrcon(terms)[0] < 1 / _LARGEST_GRAM_CONDITION:
        return None
    if unit[-1, -1] < _LEAST_RESIDUAL_SHARE:
        return None
    factor = np.zeros((len(used), width))
    factor[:, kept] = unit * norms[kept]
    return factor


def _by_qr(blocks: Iterable[Floats], width: int) -> Floats:
    factor: Floats = np.empty((0, width))
    for block in blocks:
        for span in spans(len(block), cached_rows(width)):
            checkpoint()
            piece = block[span]
            factor = triangle_of(np.concatenate([factor, piece]) if len(factor) else piece)
    return factor
