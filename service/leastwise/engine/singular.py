"""Say which terms are constant or dependent, and what the user can do about it."""

from collections.abc import Sequence

import numpy as np

from leastwise.engine.arrays import Indices
from leastwise.engine.problem import Problem
from leastwise.engine.rank import LeastSquares
from leastwise.errors import Note, SingularMatrix, counted, listed

# A term takes part in a dependency when its share of it is above this.
_LEAST_SHARE = 1e-6


def constant_terms(problem: Problem) -> Indices:
    return np.setdiff1d(np.arange(problem.summary.n_terms), problem.terms, assume_unique=True)


def constant_notes(problem: Problem, names: Sequence[str]) -> list[Note]:
    constant = [names[j] for j in constant_terms(problem)]
    if not constant:
        return []
    reason = "constant, so the intercept stands in" if problem.intercept else "all zero"
    return [
        Note(code="constant_column", message=f"Coefficient 0 for {listed(constant)}: {reason}.")
    ]


def dropped_notes(fit: LeastSquares, names: Sequence[str]) -> list[Note]:
    dropped = [names[j] for j in np.delete(fit.problem.terms, fit.columns).tolist()]
    message = f"Coefficient 0 for {listed(dropped)}: linearly dependent on earlier terms."
    return [Note(code="dependent_terms_dropped", message=message)] if dropped else []


def require_bias_column_at_most(problem: Problem, names: Sequence[str], remedy: str) -> None:
    """One non-zero constant beside varying terms is the book's column of ones. More is singular."""
    constant = constant_terms(problem)
    zero = constant[problem.summary.raw_norms[constant] == 0]
    if len(constant) - len(zero) == 1 and problem.n_terms:
        constant = zero
    if len(constant):
        columns = [names[j] for j in constant]
        raise SingularMatrix(
            f"The matrix is singular: there is no variation in {listed(columns)}. "
            f"Leave out constant terms, or {remedy}.",
            columns=columns,
        )


def require_full_rank(fit: LeastSquares, names: Sequence[str], remedy: str) -> None:
    if fit.full_rank:
        return
    problem = fit.problem
    others, recipes = fit.dependencies()
    shares = np.abs(recipes) * problem.norms[fit.columns, None] / problem.norms[others]
    involved = np.union1d(others, fit.columns[(shares > _LEAST_SHARE).any(axis=1)])
    columns = [names[j] for j in problem.terms[involved]]
    beside = " and the intercept" if problem.intercept else ""
    if problem.n_terms + problem.intercept > problem.summary.count:
        cause = (
            f"{counted(problem.summary.count, 'row')} cannot determine "
            f"{counted(problem.n_terms, 'term')}{beside}. Send more rows, use fewer terms"
        )
    else:
        cause = f"{listed(columns)} are linearly dependent. Leave one of them out"
    raise SingularMatrix(f"The matrix is singular: {cause}, or {remedy}.", columns=columns)
