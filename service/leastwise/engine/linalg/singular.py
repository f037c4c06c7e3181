"""Say which terms are constant or dependent, and what the user can do about it."""

from collections.abc import Mapping, Sequence

import numpy as np

from leastwise.core.errors import Fix, Note, SingularMatrix, counted, listed
from leastwise.engine.arrays import Indices, column_norms
from leastwise.engine.linalg.problem import Problem, is_constant
from leastwise.engine.linalg.rank import LeastSquares, least_squares

# A term takes part in a dependency when its share is above this, or above rounding.
_LEAST_SHARE = 1e-6


def constant_terms(problem: Problem) -> Indices:
    return np.delete(np.arange(problem.summary.n_terms), problem.terms)


def constant_notes(problem: Problem, names: Sequence[str]) -> list[Note]:
    if problem.n_terms == problem.summary.n_terms:
        return []
    constant = [names[j] for j in constant_terms(problem)]
    reason = "constant, so the intercept stands in" if problem.intercept else "all zero"
    return [
        Note(code="constant_column", message=f"Coefficient 0 for {listed(constant)}: {reason}.")
    ]


def dropped_notes(fit: LeastSquares, names: Sequence[str]) -> list[Note]:
    dropped = [names[j] for j in np.delete(fit.problem.terms, fit.columns).tolist()]
    message = f"Coefficient 0 for {listed(dropped)}: linearly dependent on earlier terms."
    return [Note(code="dependent_terms_dropped", message=message)] if dropped else []


def idle_products(problem: Problem, products: Mapping[int, tuple[int, int]]) -> list[int]:
    """List products with the column of ones, and powers of a flag, which nobody asks for."""
    summary, places = problem.summary, {int(term): j for j, term in enumerate(problem.terms)}
    ones = set(np.flatnonzero(is_constant(summary) & (summary.raw_norms > 0)).tolist())
    # Far from zero, a square can be dependent through rounding alone, and that is an error.
    near = summary.raw_norms < 1e3 * summary.centred_norms
    idle: set[int] = set()
    for term, (left, right) in products.items():
        if left == right and near[left] and {left, term} <= places.keys():
            pair = np.array([places[left], places[term]])
            if len(least_squares(problem, pair).columns) < 2 < summary.count:
                idle.add(term)
        elif left in idle or {left, right} & ones or (left == right and term in ones):
            idle.add(term)
    return sorted(idle)


def require_bias_column_at_most(
    problem: Problem, names: Sequence[str], remedy: str, idle: Sequence[int], fixes: Sequence[Fix]
) -> None:
    """Refuse constant terms, but for one beside varying terms: the book's column of ones."""
    constant = np.setdiff1d(constant_terms(problem), np.array(idle, np.intp))
    zero = constant[problem.summary.raw_norms[constant] == 0]
    if len(constant) - len(zero) == 1 and problem.n_terms:
        constant = zero
    if len(constant):
        columns = [names[j] for j in constant]
        raise SingularMatrix(
            f"The matrix is singular: there is no variation in {listed(columns)}. "
            f"Leave out constant terms, or {remedy}.",
            columns=columns,
            fixes=fixes,
        )


def dependent_terms(fit: LeastSquares, idle: Sequence[int] = ()) -> Indices:
    """List the terms that were left out, but for the `idle` ones, and those they depend on."""
    problem, kept = fit.problem, fit.columns
    others, recipes = fit.dependencies()
    meant = ~np.isin(problem.terms[others], idle)
    others, sizes = others[meant], np.abs(recipes[:, meant])
    rounding = np.outer(
        column_norms(fit.inverse.T), problem.noise[others] + problem.noise[kept] @ sizes
    )
    visible = _LEAST_SHARE * problem.norms[others] / problem.norms[kept, None]
    involved = (sizes > np.minimum(rounding, visible)).any(axis=1)
    return problem.terms[np.union1d(others, kept[involved])]


def require_full_rank(
    fit: LeastSquares,
    names: Sequence[str],
    remedy: str,
    idle: Sequence[int] = (),
    fixes: Sequence[Fix] = (),
) -> None:
    problem = fit.problem
    columns = [] if fit.full_rank else [names[j] for j in dependent_terms(fit, idle)]
    if not columns:
        return
    beside = " and the intercept" if problem.intercept else ""
    if problem.n_terms + problem.intercept > problem.summary.count:
        cause = (
            f"{counted(problem.summary.count, 'row')} cannot determine "
            f"{counted(problem.n_terms, 'term')}{beside}. Send more rows, use fewer terms"
        )
    else:
        cause = f"{listed(columns)} are linearly dependent. Leave one of them out"
    raise SingularMatrix(
        f"The matrix is singular: {cause}, or {remedy}.", columns=columns, fixes=fixes
    )
