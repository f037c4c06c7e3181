"""Searches for the subset of each size with the least RSS.

Dropping works on the rows W of the inverse triangular factor, for which b = W·z: leaving out term
j raises the RSS by (wⱼ·z)²/‖wⱼ‖², and projects wⱼ out of the other rows. Unlike sweeping the
inverse Gram matrix, that does not square the condition number.
"""

from contextlib import ExitStack
from dataclasses import dataclass

import numpy as np

from leastwise.core.errors import Fix, LimitExceeded
from leastwise.core.work import MIB, borrowed, checkpoint, cores, limits
from leastwise.engine.arrays import Floats, Indices, column_norms
from leastwise.engine.linalg.problem import Problem
from leastwise.engine.linalg.rank import OrthonormalBasis, least_squares

_TIE = 1 - 1e-12
# Nodes are expanded this many at a time, or fewer where the memory budget is small.
_LARGEST_BATCH, _SMALLEST_BATCH = 2_000, 32
_MOST_NODES = 30_000_000
# A ridge this small gives dependent terms an inverse, and changes no RSS that float64 can tell.
_NUDGE = 1e-7


def forward(problem: Problem, most: int) -> Floats:
    """Compute scaled coefficients for each size, adding the term that lowers the RSS most."""
    basis = OrthonormalBasis(problem)
    path = [np.zeros(problem.n_terms)]
    rest, residual = problem.x / problem.norms, problem.y.copy()
    squares, pending = np.ones(problem.n_terms), []
    while basis.size < most and not basis.full:
        checkpoint()
        gain = np.abs(residual @ rest) / np.sqrt(np.maximum(squares, 1e-300))
        gain[np.isinf(squares)] = -1
        added = None
        while added is None and gain.max() >= 0:
            column = int((gain >= _TIE * gain.max()).argmax())
            added = basis.add(column)
            gain[column], squares[column] = -1, np.inf
        if added is None:
            break
        direction, recipe = added
        along = direction @ residual
        residual -= along * direction
        path.append(path[-1].copy())
        path[-1][basis.columns] += along * recipe[: basis.size]
        pending.append(direction)
        squares -= (direction @ rest) ** 2
        # Downdated lengths lose their digits as they shrink, so those are computed afresh.
        worn = np.flatnonzero(squares < 1e-6)
        if len(worn) and not basis.full:
            known = np.array(pending)
            rest[:, worn] -= known.T @ (known @ rest[:, worn])
            lengths = column_norms(rest[:, worn])
            rest[:, worn] /= np.maximum(lengths, 1e-300)
            squares[worn] = np.where(lengths > 0, 1.0, np.inf)
    return np.array(path)


def backward(problem: Problem) -> Floats:
    """Compute scaled coefficients for each size, dropping the term that raises the RSS least."""
    fit = least_squares(problem)
    columns, rows = fit.columns, fit.inverse
    path = np.zeros((len(columns) + 1, problem.n_terms))
    while len(columns):
        checkpoint()
        path[len(columns), columns] = coefficients = rows @ fit.rotated_y
        lengths = column_norms(rows.T)
        weakest = len(columns) - 1 - int((np.abs(coefficients) / lengths)[::-1].argmin())
        unit = rows[weakest] / lengths[weakest]
        columns, rows = np.delete(columns, weakest), np.delete(rows, weakest, axis=0)
        rows -= np.outer(rows @ unit, unit)
    return path


@dataclass(frozen=True)
class _Nodes:
    """Subsets, as bit sets, each with the same number of terms that may still be dropped."""

    members: Indices
    rss: Floats  # above that of all the terms
    free: Indices  # nodes × free terms
    rows: Floats  # nodes × free terms × all terms


class _Frontier:
    """The nodes that wait to be expanded, by their number of free terms. It claims their memory."""

    def __init__(self, n_terms: int, claims: ExitStack) -> None:
        self._queues: list[list[_Nodes]] = [[] for _ in range(n_terms + 1)]
        self._counts = [0] * (n_terms + 1)
        self._claims, self._bytes, self._claimed = claims, 0, 0
        # Each level holds under two batches, so all the levels under 8·terms³ bytes for each node
        # of a batch. A search runs on each core, and together they may take half the budget.
        affordable = limits().work_memory_bytes // (2 * cores() * 8 * n_terms**3)
        self._batch = int(np.clip(affordable, _SMALLEST_BATCH, _LARGEST_BATCH))

    def add(self, nodes: _Nodes) -> None:
        level = nodes.free.shape[1]
        self._queues[level].append(nodes)
        self._counts[level] += len(nodes.rss)
        self._bytes += nodes.rows.nbytes
        if self._bytes > self._claimed:
            more = self._bytes - self._claimed + MIB
            self._claims.enter_context(borrowed(more, "The search for the best subsets"))
            self._claimed += more

    def take(self) -> _Nodes | None:
        """Take the highest nodes, so that batches fill; but full lower ones first, for memory."""
        crowded = [level for level, count in enumerate(self._counts) if count >= self._batch]
        levels = crowded[:1] or [level for level, count in enumerate(self._counts) if count]
        if not levels:
            return None
        level, taken, count = levels[-1], list[_Nodes](), 0
        queue = self._queues[level]
        while queue and (not taken or count + len(queue[-1].rss) <= self._batch):
            taken.append(queue.pop())
            count += len(taken[-1].rss)
        self._counts[level] -= count
        self._bytes -= sum(nodes.rows.nbytes for nodes in taken)
        fields = zip(*((n.members, n.rss, n.free, n.rows) for n in taken), strict=True)
        return _Nodes(*map(np.concatenate, fields))


def best(problem: Problem, sizes: Indices) -> list[Indices]:
    """Find the columns of the best subset of each of `sizes`, exactly."""
    with ExitStack() as claims:
        return _branch_and_bound(problem, sizes, _Frontier(problem.n_terms, claims))


def _branch_and_bound(problem: Problem, sizes: Indices, frontier: _Frontier) -> list[Indices]:
    """Search the dropping tree, in batches, with each node's terms in order of importance
    (Furnival and Wilson 1974; Hofmann, Gatu and Kontoghiorghes 2007).
    """
    n_terms = problem.n_terms
    bits = 1 << np.arange(n_terms)
    inverse, z, x = _inverse_factor(problem)
    least = np.full(n_terms + 1, np.inf)
    winners = np.zeros(n_terms + 1, dtype=np.intp)
    least[-1], winners[-1] = 0.0, bits.sum()

    def record(members: Indices, rss: Floats) -> None:
        counts = np.bitwise_count(members)
        better = np.flatnonzero(rss < least[counts])
        better = better[np.argsort(-rss[better])]  # so that the best is written last
        least[counts[better]], winners[counts[better]] = rss[better], members[better]

    for greedy in (forward(problem, n_terms), backward(problem)):
        record((greedy != 0) @ bits, column_norms(z[:, None] - x @ greedy.T) ** 2)
    wanted = np.isin(np.arange(n_terms + 1), sizes)
    within = np.triu(np.ones((n_terms + 1, n_terms + 1), dtype=bool)) & wanted
    first_lengths = column_norms(inverse.T)
    overlaps = _overlaps(inverse / first_lengths[:, None])

    root = _Nodes(winners[-1:].copy(), np.zeros(1), np.arange(n_terms)[None], inverse[None])
    frontier.add(root)
    visited = 0
    while nodes := frontier.take():
        checkpoint()
        visited += len(nodes.rss)
        if visited > _MOST_NODES:
            raise LimitExceeded(
                "Too many subsets of these terms fit about equally well for an exact search. "
                "Use search=forward.",
                fixes=[Fix("search", "forward")],
            )
        lengths = np.sqrt(np.einsum("nft,nft->nf", nodes.rows, nodes.rows))
        coefficients = nodes.rows @ z
        costs = (coefficients / lengths) ** 2
        order = np.argsort(-costs, axis=1)
        each = np.arange(len(order))[:, None]
        # Child i drops the i-th most important term and keeps those before it for good.
        rss, free = nodes.rss[:, None] + costs[each, order], nodes.free[each, order]
        members = nodes.members[:, None] ^ bits[free]
        record(members.ravel(), rss.ravel())
        # bounds[a, b] is the largest RSS still to beat among the wanted sizes from a to b.
        bounds = np.maximum.accumulate(np.where(within, least, -np.inf), axis=1)
        size = np.bitwise_count(nodes.members).astype(np.intp)[:, None]
        n_free = order.shape[1]
        smallest = size - n_free + np.arange(n_free - 1)
        promising = rss[:, :-1] < bounds[smallest, np.maximum(size - 2, 0)]
        # Dropping a set of terms raises the RSS by at least Σ shares / overlap.
        shares = (coefficients[each, order] / first_lengths[free]) ** 2
        more = np.arange(1, n_free)
        room = np.where(wanted, least, -np.inf)[size - 1 - more] - nodes.rss[:, None]
        room = room * overlaps[more] - np.sort(shares, axis=1)[:, :-1].cumsum(axis=1)
        promising &= shares[:, :-1] < np.maximum.accumulate(room, axis=1)[:, ::-1]
        for child in np.flatnonzero(promising.any(axis=0)):
            kept = np.flatnonzero(promising[:, child])
            rows = nodes.rows[kept[:, None], order[kept, child:]]
            unit = rows[:, :1] / lengths[kept, order[kept, child], None, None]
            rows = rows[:, 1:] - (rows[:, 1:] @ unit.mT) * unit
            frontier.add(
                _Nodes(members[kept, child], rss[kept, child], free[kept, child + 1 :], rows)
            )
    return [np.flatnonzero(winners[size] & bits) for size in sizes]


def _overlaps(units: Floats) -> Floats:
    """Bound, for each k, the largest eigenvalue of the Gram matrix of any k + 1 unit rows.

    It is Gershgorin's, or that of all the rows. Projecting terms out only shrinks the matrix, so
    the bound holds at every node.
    """
    gram = units @ units.T
    discs = np.sort(np.abs(gram), axis=1)[:, ::-1].cumsum(axis=1).max(axis=0)
    return np.minimum(discs, np.linalg.eigvalsh(gram)[-1])


def _inverse_factor(problem: Problem) -> tuple[Floats, Floats, Floats]:
    """Compute R⁻¹, Qᵀy and R, for x = Q·R."""
    fit = least_squares(problem)
    if fit.full_rank:
        return fit.inverse, fit.rotated_y, fit.triangle
    basis, triangle = np.linalg.qr(np.concatenate([problem.x, np.diag(_NUDGE * problem.norms)]))
    return np.linalg.inv(triangle), problem.y @ basis[: len(problem.y)], triangle
