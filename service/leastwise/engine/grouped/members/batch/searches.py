"""The searches of `engine/linear/solvers/`, with many small problems stepping together."""

import numpy as np

from leastwise.core.work import checkpoint
from leastwise.engine.arrays import Floats, Mask
from leastwise.engine.grouped.members.batch.problems import Problems

# Events this close are a tie, whose order cross-products cannot tell.
_TIE = 1e-9
# A correlation under this share of the largest possible is rounding.
_ROUNDING = 1e-11
_MOVES_TIE = 1e-13
_KNOTS_A_TERM, _ROUNDS_AT_ONCE = 3, 4


def homotopy(problems: Problems, *, drops: bool) -> tuple[Floats, Floats, Mask]:
    """Give the penalties and coefficients at each knot of LAR or the lasso, and those in doubt.

    A tie puts a problem in doubt. A path that has ended repeats least squares, at penalty 0.
    """
    count, terms = (usable := problems.usable).shape
    every, signs, penalty = np.arange(count), np.zeros(usable.shape), np.full(count, np.inf)
    floor = _ROUNDING * problems.norms * np.sqrt(problems.total)[:, None]
    penalties, knots, is_tied = [], [], np.zeros(count, bool)
    for _ in range(_KNOTS_A_TERM * terms + 1):
        checkpoint()
        is_in = signs != 0
        lines = problems.solved(is_in, np.stack([problems.xty, signs], axis=2))
        fitted, slope = lines[:, :, 0], lines[:, :, 1]
        reach = problems.gram @ lines
        correlation, rate = problems.xty - reach[:, :, 0], reach[:, :, 1]
        may_enter = usable & ~is_in & (np.abs(correlation) > floor)
        events = np.where(may_enter, np.abs(correlation) / (1 - np.sign(correlation) * rate), 0)
        if drops:
            events = np.where(signs * fitted < 0, fitted / slope, events)
        events *= penalty[:, None] > 0
        column, earlier = events.argmax(axis=1), penalty
        penalty = events[every, column]
        is_tied |= (events < 0).any(axis=1) | (penalty > (1 - _TIE) * earlier)
        penalty = np.where(is_tied | ~(penalty > 0), 0, penalty)
        knot, leaves = fitted - penalty[:, None] * slope, is_in[every, column]
        going = np.flatnonzero(penalty)
        knot[going, column[going]] = 0
        penalties.append(penalty)
        knots.append(knot)
        if not len(going):
            break
        signs[going, column[going]] = (np.sign(correlation[every, column]) * ~leaves)[going]
    doubtful = problems.is_nearly_dependent | is_tied | (penalty > 0)
    return np.stack(penalties, axis=1), np.stack(knots, axis=1), doubtful


def elastic_net(problems: Problems, l1: Floats, l2: Floats) -> Floats:
    """Solve for problems × penalties × terms, starting each from the last penalty's signs.

    Every sign that breaks the optimality conditions is changed at once. That can cycle, so after a
    few rounds only the first is (Murty 1974; Júdice and Pires 1994).
    """
    count, terms = (usable := problems.usable).shape
    path, signs, unit = np.zeros((*l1.shape, terms)), np.zeros(usable.shape), np.eye(terms)
    slack = _MOVES_TIE * problems.norms * np.sqrt(problems.total)[:, None]
    for value in np.argsort(-l1[0] - l2[0]):
        waiting = np.arange(count)
        for turn in range(_ROUNDS_AT_ONCE + _KNOTS_A_TERM * terms):
            checkpoint()
            gram, xty, own = problems.gram[waiting], problems.xty[waiting], signs[waiting]
            is_in, lasso = own != 0, l1[waiting, value, None]
            ridge = np.where(is_in, l2[waiting, value, None], 1)[:, None] * unit
            matrix = gram * is_in[:, None] * is_in[:, :, None] + ridge
            b = np.linalg.solve(matrix, (is_in * xty - lasso * own)[:, :, None])[:, :, 0]
            path[waiting, value], left = b, xty - np.matvec(gram, b)
            enters = usable[waiting] & (np.abs(left) > lasso + slack[waiting])
            wrong = np.where(is_in, b * own < 0, enters)
            if turn >= _ROUNDS_AT_ONCE:
                wrong &= wrong.cumsum(axis=1) == 1
            signs[waiting] = np.where(wrong, np.sign(left) * ~is_in, own)
            if not len(waiting := waiting[wrong.any(axis=1)]):
                break
        path[waiting, value] = np.nan
    return path


def best_subsets(problems: Problems) -> Floats:
    """Sweep every subset, and give the best ones' coefficients as problems × sizes × terms."""
    count, terms = (usable := problems.usable).shape
    left = np.empty((terms + 1, terms + 1, 1, count))
    left[:-1, :-1, 0], left[-1, -1, 0] = problems.gram.T, problems.total
    left[:-1, -1, 0] = left[-1, :-1, 0] = problems.xty.T
    for term in range(terms):
        out = left[1:, 1:]
        swept = out - left[1:, :1] * (left[:1, 1:] / left[0, 0])
        left = np.concatenate([out, np.where(usable[:, term], swept, np.nan)], axis=2)
    rss = np.nan_to_num(left[0, 0], nan=np.inf)
    members = (np.arange(2**terms)[:, None] >> np.arange(terms)) & 1 == 1
    path = np.zeros((count, terms + 1, terms))
    for size in range(1, terms + 1):
        subsets = np.flatnonzero(members.sum(axis=1) == size)
        best = members[subsets[rss[subsets].argmin(axis=0)]]
        columns = np.where((usable.sum(axis=1) <= size)[:, None], usable, best)
        path[:, size] = problems.solved(columns, problems.xty[:, :, None])[:, :, 0]
    return path


def stagewise(problems: Problems, eps: float, steps: int) -> Floats:
    """Make `steps` moves. Move 2j lowers the j-th coefficient, and move 2j + 1 raises it."""
    count, terms = problems.active.shape
    signs = np.tile([-1.0, 1.0], terms)
    cost = np.where(problems.active, eps / 2 * problems.norms**2, np.inf)
    tie = _MOVES_TIE * (np.abs(problems.xty).max(axis=1) + cost.min(axis=1))
    ranks = 2 * problems.active.cumsum(axis=1).repeat(2, axis=1) + np.tile([-2, -1], terms)
    changes = cost.repeat(2, axis=1) - signs * problems.xty.repeat(2, axis=1) + tie[:, None] * ranks
    effects = eps * np.outer(signs, signs) * problems.gram.repeat(2, axis=1).repeat(2, axis=2)
    effects, starts = effects.reshape(-1, 2 * terms), 2 * terms * np.arange(count)
    taken = np.zeros(len(effects))
    for _ in range(steps):
        checkpoint()
        moves = changes.argmin(axis=1) + starts
        changes += effects.take(moves, axis=0)
        taken[moves] += 1
    return eps * np.diff(taken.reshape(count, terms, 2))[:, :, 0] * problems.active
