"""Iterative refinement of least squares, to all the digits that the input holds.

Each step computes residuals and xᵀr in double-double, and corrects the coefficients through the
triangular factor (corrected semi-normal equations: Björck 1996, section 2.9.3).
"""

from collections.abc import Mapping
from dataclasses import replace
from functools import partial, reduce

import numpy as np

from leastwise.core.work import parallel
from leastwise.engine.arrays import EPSILON, Floats, Indices, column_norms, norm, spans
from leastwise.engine.data.dataset import Dataset
from leastwise.engine.data.rows import Rows
from leastwise.engine.linalg import doubledouble as dd
from leastwise.engine.linalg.lines import LinearFits
from leastwise.engine.linalg.rank import LeastSquares

# Data of up to this many cells is refined unless it has surely kept its digits; larger data when
# its error bound asks.
_SMALL_CELLS = 50_000
# How many times rounding may be magnified in the residuals, and in an estimate, for 13 digits.
_RESIDUAL_LOSS, _ESTIMATE_LOSS = 30.0, 200.0
_LARGEST_ERROR = 1e-10
_MOST_STEPS = 8


def error_bound(fit: LeastSquares) -> float:
    """Estimate the relative error of unrefined coefficients (Higham 2002, theorem 20.1)."""
    problem = fit.problem
    norms = problem.norms[fit.columns]
    if not norm(fit.rotated_y):
        return 0.0
    amplification = (column_norms(fit.inverse.T) * norms).max()
    coefficients = fit.coefficients
    residual = norm(problem.y - problem.x @ coefficients)
    size = norm(coefficients * problem.norms)
    return float(EPSILON * amplification * (1 + amplification * residual / size))


def _keeps_its_digits(fit: LeastSquares, line: LinearFits) -> bool:
    """Tell whether the rounding of the raw columns is small beside the residuals and each estimate.

    It is not where terms are nearly dependent, are far from zero, or fit almost exactly.
    """
    problem, summary = fit.problem, fit.problem.summary
    sizes = summary.raw_norms[problem.terms[fit.columns]] / problem.scales[fit.columns]
    rounding = (column_norms(fit.inverse.T) * sizes).max() * summary.raw_norms[-1]
    residual = norm(problem.y - problem.x @ fit.coefficients)
    least = np.abs(line.coefficients[0] * summary.raw_norms[line.terms]).min(initial=np.inf)
    if problem.intercept:
        least = min(least, abs(line.intercepts[0]) * summary.weight**0.5)
    return bool(rounding < min(_RESIDUAL_LOSS * residual, _ESTIMATE_LOSS * least))


def refine(fit: LeastSquares, line: LinearFits, data: Dataset) -> tuple[LinearFits, float | None]:
    """Give a better `line` and its RSS; or the same and None, where that is not worth a pass."""
    problem, summary = fit.problem, fit.problem.summary
    small = data.count * len(data.names) <= _SMALL_CELLS
    if not (len(fit.columns) and problem.y.any()):
        return line, None
    if small and not data.design.products and _keeps_its_digits(fit, line):
        return line, None
    if not small and error_bound(fit) <= _LARGEST_ERROR:
        return line, None
    terms, scales = problem.terms[fit.columns], problem.scales[fit.columns]
    norms = problem.norms[fit.columns] * scales
    # The model is b[0] + (x − origin)·b[1:].
    origin, offset = (
        values[terms] * problem.intercept for values in (summary.origin, summary.offset)
    )
    slopes = fit.coefficients[fit.columns] / scales
    level = (summary.mean[-1] - slopes @ offset) * problem.intercept
    b = np.concatenate([[level], slopes]), np.zeros(len(terms) + 1)
    enough = (1e-3 * EPSILON if small else EPSILON) / max(error_bound(fit), EPSILON)

    for _ in range(_MOST_STEPS):
        measure = partial(_moments, terms=terms, products=data.design.products, origin=origin, b=b)
        moments = reduce(dd.add, data.map(measure))
        total, gradient, rss = (tuple(m[s] for m in moments) for s in (0, slice(1, -1), -1))
        centred = dd.add(
            (gradient[0], gradient[1]), dd.multiply((-offset, 0.0), (total[0], total[1]))
        )
        rotated = fit.solve(centred[0] / scales, transposed=True)
        change = fit.solve(rotated) / scales
        shift = total[0] / summary.weight * problem.intercept
        b = dd.add(b, (np.concatenate([[shift - change @ offset], change]), 0.0))
        # Each step shrinks the error by about the error bound, so what is left is below rounding.
        if norm(change * norms) <= enough * norm(b[0][1:] * norms):
            break

    far = np.zeros(summary.n_terms)
    far[line.terms] = line.origin
    points = np.zeros((2, len(terms) + 1))  # the line's own origin, and zero
    points[:, 0], points[0, 1:] = 1, far[terms]
    shifted = dd.two_sum(points, np.concatenate([[0.0], -origin]))
    values = dd.total(dd.multiply(shifted, b), axis=1)[0]
    refined = replace(
        line,
        terms=terms,
        scales=scales,
        origin=far[terms],
        coefficients=b[0][None, 1:].copy(),
        at_origin=values[:1],
        intercepts=values[1:],
    )
    return refined, max(0.0, float(rss[0] - rotated @ rotated - shift * total[0]))


def exact_terms(x: Floats, products: Mapping[int, tuple[int, int]]) -> dd.Pair:
    """Compute terms × rows, with powers and interactions free of their rounding."""
    high, low = np.array(x.T, order="C"), np.zeros(x.shape[::-1])
    for term, (left, right) in products.items():
        high[term], low[term] = dd.multiply((high[left], low[left]), (high[right], low[right]))
    return high, low


def _moments(
    rows: Rows,
    *,
    terms: Indices,
    products: Mapping[int, tuple[int, int]],
    origin: Floats,
    b: dd.Pair,
) -> dd.Pair:
    """Compute Σw·r, then Σw·r·(x − origin) for each term, then Σw·r²."""

    def of_block(span: slice) -> dd.Pair:
        block = rows.take(span)
        # Rows of ones, then the terms, and last the residuals.
        high, low = np.zeros((2, len(terms) + 2, len(block)))
        high[0] = 1
        if products:
            exact, rest = exact_terms(block.x, products)
            high[1:-1], error = dd.two_sum(exact[terms], -origin[:, None])
            low[1:-1] = error + rest[terms]
        else:
            high[1:-1], low[1:-1] = dd.two_sum(block.x.T[terms], -origin[:, None])
        design = high[:-1], low[:-1]
        fitted = dd.total(dd.multiply(design, (b[0][:, None], b[1][:, None])), axis=0)
        high[-1], low[-1] = residuals = dd.add((block.y, 0.0), dd.negate(fitted))
        weighted = (
            residuals if block.weights is None else dd.multiply(residuals, (block.weights, 0.0))
        )
        return dd.total(dd.multiply((high, low), weighted), axis=1)

    return reduce(dd.add, parallel(of_block, spans(len(rows), 16_000 // rows.x.shape[1])))
