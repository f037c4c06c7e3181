"""Minimise ½‖y − x·b‖² + l1·‖b‖₁ + ½·l2·‖b‖² until its optimality conditions hold.

An active-set method (Osborne, Presnell and Turlach 2000): Newton steps on the non-zero
coefficients with their signs held, cut short where one reaches zero. The objective falls at every
step, so no active set recurs.
"""

import numpy as np
import scipy

from leastwise.core.work import checkpoint
from leastwise.engine.arrays import EPSILON, Floats, Indices, Mask
from leastwise.engine.data.factor import triangle_of
from leastwise.engine.linalg.problem import Problem

# The conditions hold to this share of the largest correlation that a term could have.
_TOLERANCE = 1e-12
# Cholesky serves while the ridge term keeps the condition number under this.
_LARGEST_CONDITION = 1e10


def _tolerance(problem: Problem, sizes: Floats) -> Floats:
    """Compute the tolerance for a term of length 1, where Σ|b|·‖x‖ = `sizes`."""
    return _TOLERANCE * np.linalg.norm(problem.y) + 8 * EPSILON * sizes


def is_optimal(problem: Problem, scaled: Floats, l1: Floats) -> Mask:
    """Tell which rows of lasso coefficients meet the Karush–Kuhn–Tucker conditions."""
    used = np.flatnonzero(scaled.any(axis=0))
    active = scaled[:, used]
    gradient = (problem.y - active @ problem.x[:, used].T) @ problem.x
    held = np.abs(gradient[:, used] - l1[:, None] * np.sign(active)) * (active != 0)
    tolerance = _tolerance(problem, np.abs(active) @ problem.norms[used])
    optimal: Mask = (held <= np.outer(tolerance, problem.norms[used])).all(axis=1)
    past = np.flatnonzero(np.abs(gradient, out=gradient) > l1[:, None])
    rows, columns = np.divmod(past, max(1, problem.n_terms))
    excess = gradient[rows, columns] - tolerance[rows] * problem.norms[columns]
    optimal[rows[excess > l1[rows]]] = False
    return optimal


def minimise(
    problem: Problem, start: Floats, l1: float, l2: float, allowed: Floats | None = None
) -> Floats:
    """Find the minimiser from a warm start. It is all NaN if float64 cannot reach it.

    `allowed` has the sign that each coefficient must have, or 0 for any. With no penalty, this is
    then Lawson and Hanson's (1974) non-negative least squares.
    """
    x, b = problem.x, start.copy() if allowed is None else np.where(start * allowed < 0, 0, start)
    for _ in range(200 + 20 * problem.n_terms):
        checkpoint()
        active = b.nonzero()[0]
        gradient = (problem.y - x[:, active] @ b[active]) @ x - l2 * b
        signs = np.sign(np.where(b, b, gradient))
        unmet = gradient - l1 * signs
        excess = np.where(b, np.abs(unmet), signs * unmet)
        excess -= _tolerance(problem, np.abs(b) @ problem.norms) * problem.norms
        if allowed is not None:
            excess[signs * allowed < 0] = 0
        violated = (excess > 0).nonzero()[0]
        if not len(violated):
            return b
        entering = violated[b[violated] == 0]
        most = max(8, len(active)) if l2 else 1
        # Rounded, so that the first of two equal terms enters.
        urgency = (excess[entering] / excess[violated].max()).astype(np.float32)
        entering = entering[np.argsort(-urgency, kind="stable")[:most]]
        _descend(problem, b, np.concatenate([active, entering]), signs, unmet, l2)
    return np.full_like(b, np.nan)


def _descend(
    problem: Problem, b: Floats, active: Indices, signs: Floats, unmet: Floats, l2: float
) -> None:
    """Move b to the least objective on `active` with these signs, dropping terms that reach 0."""
    unmet = unmet[active]
    while len(active):
        step = _newton_step(problem, active, unmet, l2)
        now = b[active]
        crossing = (signs[active] * (now + step) < 0).nonzero()[0]
        if not len(crossing):
            b[active] += step
            return
        shares = now[crossing] / -step[crossing]
        share = shares.min()
        b[active] += share * step
        leaving = crossing[shares <= share]
        b[active[leaving]] = 0
        active, unmet = np.delete(active, leaving), np.delete(unmet, leaving) * (1 - share)


def _newton_step(problem: Problem, active: Indices, unmet: Floats, l2: float) -> Floats:
    """Solve (xᵀx + l2·I)·step = unmet on the active columns."""
    x, norms = problem.x[:, active], problem.norms[active]
    wide = x.shape[1] > x.shape[0]
    step: Floats
    if l2 * _LARGEST_CONDITION > norms @ norms:
        if problem.n_terms <= len(x):
            gram = problem.gram[active][:, active]
        else:
            gram = x @ x.T if wide else x.T @ x
        gram.flat[:: len(gram) + 1] += l2
        step = scipy.linalg.lapack.dposv(gram.T, x @ unmet if wide else unmet, overwrite_a=True)[1]
        return (unmet - step @ x) / l2 if wide else step  # Woodbury's identity
    # Damping at the level of rounding turns a dependent set into a long step along the
    # dependency, which ends where a coefficient reaches zero.
    damping = np.diag(np.hypot(np.sqrt(l2), 16 * problem.noise[active]))
    triangle = triangle_of(np.concatenate([x, damping]))
    step = scipy.linalg.cho_solve((triangle, False), unmet, check_finite=False)
    return step
