"""A model's prediction as one expression of a table's cells: its fit's tree over its terms'."""

from collections import defaultdict
from functools import reduce
from operator import mul

import numpy as np

from leastwise.core.errors import LimitExceeded
from leastwise.core.work import checkpoint, reserve
from leastwise.engine.arrays import Floats, Indices
from leastwise.engine.predictor.expression import (
    Expression,
    Grid,
    Operand,
    Refusal,
    Scale,
    Total,
    trace,
    where,
)
from leastwise.features.blueprint import Blueprint
from leastwise.features.terms.base import Scalar
from leastwise.models.model import Model

_MOST_NUMBERS = 500_000


def require_size(numbers: int) -> None:
    if numbers > _MOST_NUMBERS:
        raise LimitExceeded(
            f"In this format the model would hold more than {_MOST_NUMBERS:,} numbers. Fit one "
            "with fewer terms, pairs or members."
        )


def prediction_of(model: Model) -> Expression:
    """Express the prediction. It is NaN for a row that a model which drops would not predict."""
    columns = DesignColumns(model.blueprint)
    value = model.fit.predictor.expression(columns)
    fault = Refusal("The values of a row are too large for float64, and give", value)
    checked = where(trace(np.isfinite, value), value, fault)
    if model.blueprint.impute:
        flaws = [term.is_missing() for term in model.blueprint.view.offsets]
    else:
        flaws = columns.flaws()
    return where(Total(flaws) > 0, np.nan, checked) if flaws else checked


class DesignColumns:
    """The `Inputs` of a blueprint's design."""

    def __init__(self, blueprint: Blueprint) -> None:
        self._view = view = blueprint.view
        self._numbers = 0
        self._raw = [term.expression() for term in view.all_terms]
        offsets = [Total([term.expression() for term in view.offsets])] if view.offsets else []
        self._after_terms = [*offsets, *(key.expression() for key in view.keys)]
        self._filled = [
            where(term.is_missing(), term.seen.mean, raw)
            if isinstance(term, Scalar) and blueprint.impute
            else raw
            for term, raw in zip(view.all_terms, self._raw, strict=True)
        ]

    def flaws(self) -> list[Expression]:
        """List the conditions that a cell is missing, or that a term's level was never seen."""
        view = self._view
        gaps = {
            (*term.inputs,): term.is_missing() for term in (*view.terms, *view.keys, *view.offsets)
        }
        return [*gaps.values(), *(trace(np.isnan, self._raw[at]) for at in view.categorical)]

    def column(self, index: int) -> Expression:
        if index >= (width := len(self._view.names)):
            return self._after_terms[index - width]
        if not self._view.expanded:
            return self._raw[index]
        return Total([self.dot(np.array([index]), np.ones(1), np.zeros(1), 0.0)])

    def dot(self, columns: Indices, coefficients: Floats, origin: Floats, start: float) -> Operand:
        """Express a line, with one lookup for the dummies of each category or product of them."""
        checkpoint()
        self._numbers += 1 + int(np.count_nonzero(coefficients))
        require_size(self._numbers)
        view = self._view
        tables: dict[tuple[int, ...], dict[tuple[int, ...], float]] = defaultdict(dict)
        origins: dict[tuple[int, ...], float] = {}
        for column, coefficient, zero in zip(columns, coefficients.tolist(), origin, strict=True):
            monomial = view.monomials[column]
            places = tuple(place for place, _ in monomial)
            slots = tuple(slot for place, slot in monomial if place in view.categorical)
            if coefficient:
                tables[places][slots] = coefficient
                if slots:
                    start -= coefficient * zero
                else:
                    origins[places] = zero
        addends: list[Operand] = [start]
        for places, cells in tables.items():
            factors = [self._filled[place] for place in places if place not in view.categorical]
            if origins.get(places):
                factors = [reduce(mul, factors) - origins[places]]
            categories = [place for place in places if place in view.categorical]
            addends.append(reduce(mul, factors, self._table(categories, cells)))
        return Total(addends)

    def _table(self, places: list[int], cells: dict[tuple[int, ...], float]) -> Operand:
        """Look a coefficient up by levels. One that is unknown gets the average of the others."""
        if not places:
            return cells[()]
        terms = [self._view.categorical[place] for place in places]
        values = np.zeros([len(term.levels) for term in terms])
        reserve(values.nbytes, "The export")
        values[*np.array(list(cells)).T] = list(cells.values())
        scales = []
        for axis, (place, term) in enumerate(zip(places, terms, strict=True)):
            average = np.expand_dims(np.tensordot(term.shares, values, (0, axis)), axis)
            values = np.concatenate([values, average], axis)
            scales.append(Scale(self._raw[place], np.arange(float(len(term.levels))), False))
        return Grid(scales, values)
