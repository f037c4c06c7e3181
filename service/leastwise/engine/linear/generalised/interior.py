"""An interior-point method for pinball and Huber losses (Portnoy and Koenker 1997)."""

import numpy as np
import scipy

from leastwise.core.errors import InvalidData
from leastwise.core.work import checkpoint
from leastwise.engine.arrays import Floats
from leastwise.engine.data.factor import triangle_of

_BOLD_STEPS, _MOST_STEPS, _TO_THE_BOUNDARY = 50, 200, 0.9995
_SIDES = np.array([1.0, -1.0])[:, None, None]


def interior_point(
    x: Floats, y: Floats, above: Floats, below: Floats, give: Floats, ridge: Floats, gap: float
) -> Floats:
    """Minimise above·r⁺ + below·r⁻ + ½·e²/give + ½·ridge·b², where r + e = y − x·b.

    `above`, `below`, `ridge` and the answer have a row for each of several such programmes. Each
    ends once its duality gap is the share `gap` of its loss.

    The steps are Mehrotra's (1992). `parts` holds r⁺ and r⁻. Each row's dual value, e/give, lies
    between −below and above, and `slack` holds its two distances from them.
    """
    if not x.shape[1]:
        return np.zeros_like(ridge)
    costs = above + below
    bases = _orthonormalising(x, ridge / costs.mean(axis=1, keepdims=True))
    columns, roots = bases.mT @ x.T, np.sqrt(ridge)[..., None] * bases
    penalty = roots.mT @ roots
    b = columns @ y
    residuals = y - np.vecmat(b, columns)
    slack = np.array([above, below]).clip(0.01 * costs, 0.99 * costs)
    parts = np.maximum(_SIDES * residuals, 0) + np.abs(residuals).mean(axis=1, keepdims=True) + 1e-9
    infeasible, is_quadratic = np.ones(len(b)), ridge.any() or give.any()
    gap *= 1e-3 if give.any() else 1  # near a smooth minimum, the loss tells fewer digits of b
    for steps in range(_MOST_STEPS):
        checkpoint()
        products, duals = parts * slack, above - slack[0]
        gaps = products.sum(axis=(0, 2))
        losses = np.vecdot(above, parts[0]) + np.vecdot(below, parts[1]) + duals**2 @ give / 2
        is_done = np.maximum(gaps / losses.clip(1e-3, len(y)), infeasible) <= gap
        if is_done.all():
            return np.matvec(bases, b)
        weights, wanted = 1 / ((parts / slack).sum(axis=0) + give), -products
        weights[is_done] = 1  # which keeps their idle steps well conditioned
        unmet = np.matvec(columns, duals) - np.matvec(penalty, b)
        unfitted = y - np.vecmat(b, columns) - parts[0] + parts[1] - give * duals
        factors = list(map(_factor, columns * np.sqrt(weights)[:, None], roots, penalty))
        for is_corrector in False, True:
            targets = unfitted - wanted[0] / slack[0] + wanted[1] / slack[1]
            right = np.matvec(columns, weights * targets) + unmet
            step = np.array([own[0] for own in map(scipy.linalg.lapack.dpotrs, factors, right)])
            of_slack = _SIDES * (weights * (np.vecmat(step, columns) - targets))
            of_parts = (wanted - parts * of_slack) / slack
            primal, dual = _length(parts, of_parts) * ~is_done, _length(slack, of_slack) * ~is_done
            if is_quadratic:  # one constraint then holds both kinds of value
                primal = dual = np.minimum(primal, dual)
            moved = parts + primal[:, None] * of_parts, slack + dual[:, None] * of_slack
            if not is_corrector:
                left, usual = np.vecdot(*moved).sum(axis=0) / gaps, gaps / (2 * len(y))
                wanted = (left**3 * usual)[:, None] - products - of_parts * of_slack
                if steps > _BOLD_STEPS:  # they can go in circles, which short ones cannot
                    wanted = usual[:, None] / 4 - products
        b, (parts, slack) = b + primal[:, None] * step, moved
        infeasible *= 1 - dual
    raise InvalidData("The robust fit did not converge. Check the rows for extreme values.")


def _orthonormalising(x: Floats, ridge: Floats) -> Floats:
    """Find, for each row of `ridge`, the basis in which x and that penalty are orthonormal.

    There the normal equations are no worse conditioned than their weights.
    """
    triangle, floor = triangle_of(x), 1e-9 * (np.linalg.norm(x, axis=0) + 1e-9)
    damped = [np.concatenate([triangle, np.diag(own + floor)]) for own in np.sqrt(ridge)]
    return np.linalg.inv(np.array(list(map(triangle_of, damped))))


def _factor(columns: Floats, roots: Floats, penalty: Floats) -> Floats:
    """Factorise one programme's normal equations by Cholesky, or by QR if that loses digits."""
    factor, failed = scipy.linalg.lapack.dpotrf(columns @ columns.T + penalty)
    if failed or (diagonal := factor.diagonal()).min() < 1e-5 * diagonal.max():
        return triangle_of(np.concatenate([columns.T, roots + 1e-12 * np.eye(len(roots))]))
    return np.asarray(factor)


def _length(now: Floats, change: Floats) -> Floats:
    """Find each programme's longest step, of at most 1, that keeps these values above 0."""
    return _TO_THE_BOUNDARY / np.maximum(-(change / now).min(axis=(0, 2)), _TO_THE_BOUNDARY)
