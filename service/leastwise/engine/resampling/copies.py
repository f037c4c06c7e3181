"""Find the rows that were sent more than once, so that none is tested against its own copy."""

from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from leastwise.engine.arrays import BLOCK_CELLS, Floats, Indices, spans
from leastwise.engine.data.dataset import Dataset
from leastwise.engine.data.rows import Rows

# Fewer distinct rows than this are the cells of a table of results, which repeat by nature: if
# their targets are coarse, and if they are not.
_LEAST_COARSE_ROWS, _LEAST_DISTINCT_ROWS = 20, 10
_MIXER = np.uint64(0x9E3779B97F4A7C15)


def originals(data: Dataset) -> Indices | None:
    """Rank each row by the first row that it copies, or by itself. Without copies, give None."""
    if "originals" not in data.derived:
        data.derived["originals"] = _find_originals(data)
    return data.derived["originals"]


def without_copies(data: Dataset) -> Rows:
    """Keep each row once, with all its copies' weight."""
    rows, distinct = data.rows, originals(data)
    if distinct is None:
        return rows
    firsts = np.unique(distinct, return_index=True)[1]
    return replace(rows.take(firsts), weights=np.bincount(distinct, rows.w).astype(float))


def _find_originals(data: Dataset) -> Indices | None:
    if len(data.batches) == 1:
        ordered = np.sort(data.rows.y)
        if not np.count_nonzero(ordered[1:] == ordered[:-1]):
            return None
    features, y = map(np.concatenate, zip(*data.map(_hashes_and_targets), strict=True))
    keys = features + _mixed(y) * _MIXER
    _, first, distinct = np.unique(keys, return_index=True, return_inverse=True)
    if not _LEAST_DISTINCT_ROWS <= len(first) < len(y):
        return None
    source = first[distinct]
    if _is_coarse(y[first]):
        if len(first) < _LEAST_COARSE_ROWS:
            return None
        # Trials with the same features then often agree by chance, as in a designed experiment.
        _, cell, outcomes = np.unique(features[first], return_inverse=True, return_counts=True)
        source = np.where(outcomes[cell][distinct] > 1, np.arange(len(y)), source)
    is_original = source == np.arange(len(y))
    return None if is_original.all() else (is_original.cumsum() - 1)[source]


def _is_coarse(targets: Floats) -> bool:
    """Tell whether distinct rows' targets take few values, or crowd the grid that they lie on."""
    gaps = np.diff(np.unique(targets))
    return 2 * len(gaps) < len(targets) or bool(np.median(gaps) < 1.5 * gaps.min())


def _mixed(values: Floats) -> NDArray[np.uint64]:
    bits = (values + 0.0).view(np.uint64)  # adding 0 makes −0 and 0 one
    return bits ^ (bits >> np.uint64(32))


def _hashes_and_targets(rows: Rows) -> tuple[NDArray[np.uint64], Floats]:
    width = rows.x.shape[1]
    multipliers = np.random.default_rng(0).integers(2**64, size=width, dtype=np.uint64) | 1
    blocks = spans(len(rows), BLOCK_CELLS // width)
    return np.concatenate([_mixed(rows.x[block]) @ multipliers for block in blocks]), rows.y
