"""Groups of nearby queries, which can share a centre and a window of rows."""

import numpy as np

from leastwise.engine.arrays import Floats, Indices
from leastwise.engine.local.layout import SortedRows

WORTH_A_TILE = 300_000  # pairs of a query and a row that take as long as setting a tile up


def tiles(rows: SortedRows, points: Floats, width: float, size: int) -> list[Indices]:
    """Halve the points as a k-d tree does (Bentley 1975), into tiles of at most `size`.

    A smaller tile is halved too while it is wider than `width` and spans many rows.
    """
    if 0 < len(points) <= size and rows.count * (len(points) + 8) <= WORTH_A_TILE:
        return [np.arange(len(points))]
    finished = []
    pending = [np.arange(len(points))] if len(points) else []
    while pending:
        tile = pending.pop()
        axis = _axis_to_halve(rows, points[tile], width, size) if len(tile) > 1 else None
        if axis is None:
            finished.append(tile)
        else:
            half = len(tile) // 2
            tile = tile[np.argpartition(points[tile, axis], half)]
            pending += [tile[half:], tile[:half]]
    return finished


def _axis_to_halve(rows: SortedRows, points: Floats, width: float, size: int) -> int | None:
    sides = np.ptp(points, axis=0) * rows.metric
    if len(points) > size:
        return int(sides.argmax())
    spanned = rows.window(points, 0.0)
    pairs = (spanned.stop - spanned.start) * (len(points) + 8)  # the rows are set up once, too
    return rows.axis if sides[rows.axis] > width and pairs > WORTH_A_TILE else None
