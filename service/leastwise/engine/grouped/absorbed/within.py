"""The within transformation: each column less the effects that are fitted to it.

By the theorem of Frisch, Waugh and Lovell, least squares on the demeaned columns has the slopes and
residuals of the fit with dummies. Where the effects take nearly all of a column, the solver's
tolerance is too coarse for what is left, so convergence is judged on the rows, afresh each round.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import Self

import numpy as np

from leastwise.core.errors import SingularMatrix, listed
from leastwise.core.work import cores, parallel, reserve
from leastwise.engine.arrays import Floats, column_norms
from leastwise.engine.data.grouping import Grouping
from leastwise.engine.grouped.absorbed.equations import Equations
from leastwise.engine.linalg.problem import INPUT_ROUNDING

# A column is done when its levels' means are this share of what is left of it.
_CONVERGED, _CONVERGED_IF_WEAK = 1e-10, 1e-12
_MOST_ROUNDS = 6


@dataclass(frozen=True)
class Within:
    """Demeaned columns, and the mean and effects that were taken out of them."""

    demeaned: Floats  # rows × columns
    norms: Floats  # of those
    mean: Floats
    effects: list[Floats]  # for each factor, levels × columns, with a weighted mean of 0
    raw_norms: Floats  # of the columns as they came
    centred_norms: Floats

    @classmethod
    def of(
        cls, columns: Sequence[Floats], weights: Floats | None, factors: Sequence[Grouping]
    ) -> Self:
        """Demean the `columns`. Every level of the `factors` must have rows."""
        count, width = len(columns[0]), len(columns)
        cells = width * (count + 12 * sum(factor.size for factor in factors))
        reserve(8.0 * (cells + count * (2 * len(factors) ** 2 + 2 * cores())), "Absorbing effects")
        order = np.argsort([-factor.size for factor in factors], kind="stable").tolist()
        factors = [factors[place] for place in order]
        w = np.ones(count) if weights is None else weights
        equations, demeaned = Equations(factors, w), np.empty((width, count))
        totals, weight = equations.totals, float(equations.totals[0].sum())
        # Medians that occur in the data, so that columns far from zero keep their digits.
        probes = np.sort([column[:: 1 + count // 9] for column in columns])
        origin = probes[:, probes.shape[1] // 2]
        summing = [factor.summing(w) for factor in factors]

        def measure(column: Floats, error: float = np.inf) -> list[Floats]:
            """Sum the column by the levels of each factor, and last sum its squares.

            The sums count as 0 if `error`, a bound on the levels' means, shows convergence.
            """
            squares = np.vecdot(column if weights is None else weights * column, column)
            if error < _CONVERGED * np.sqrt(squares):
                return [*(np.zeros(factor.size) for factor in factors), squares]
            return [*(matrix @ column for matrix in summing), squares]

        def load(column: int) -> list[Floats]:
            return measure(np.subtract(columns[column], origin[column], out=demeaned[column]))

        def subtract(steps: Sequence[Floats], errors: Floats, column: int) -> list[Floats]:
            for factor, step in zip(factors, steps, strict=True):
                demeaned[column] -= step[:, column].take(factor.codes)
            return measure(demeaned[column], errors[column])

        sums, norms = _by_factor(parallel(load, range(width)))
        offset = sums[0].sum(axis=0) / weight
        centred_norms = np.sqrt(np.maximum(norms**2 - weight * offset**2, 0))
        raw_norms = np.hypot(centred_norms, (origin + offset) * np.sqrt(weight))
        effects = [np.zeros_like(own) for own in sums]
        for _ in range(_MOST_ROUNDS):
            steps, errors = equations.solve(sums, norms)
            effects = [effect + step for effect, step in zip(effects, steps, strict=True)]
            sums, norms = _by_factor(parallel(partial(subtract, steps, errors), range(width)))
            means = np.concatenate(sums) / np.sqrt(np.concatenate(totals))
            tolerance = _CONVERGED_IF_WEAK if equations.is_weak else _CONVERGED
            is_rounding = norms <= INPUT_ROUNDING / 2 * raw_norms
            if (is_rounding | ~(column_norms(means) > tolerance * norms)).all():
                break
        else:
            raise _not_converged(factors)
        centred = [e - total.T @ e / weight for e, total in zip(effects, totals, strict=True)]
        in_order = [centred[order.index(place)] for place in range(len(factors))]
        return cls(demeaned.T, norms, origin + offset, in_order, raw_norms, centred_norms)


def _by_factor(by_column: list[list[Floats]]) -> tuple[list[Floats], Floats]:
    """Stack the level sums as levels × columns for each factor, and the columns' norms."""
    *sums, squares = (np.stack(own, axis=-1) for own in zip(*by_column, strict=True))
    return sums, np.sqrt(squares)


def _not_converged(factors: Sequence[Grouping]) -> SingularMatrix:
    names = [factor.name for factor in factors]
    return SingularMatrix(
        f"The effects of {listed(names)} are so weakly connected that they did not converge "
        "within LEASTWISE_MAX_OPERATIONS. Take one of them out of `absorb`, or leave out the "
        "levels that few rows link to the rest.",
        columns=names,
    )
