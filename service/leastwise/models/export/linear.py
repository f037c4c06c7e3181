"""A linear model as SQL, with one lookup for each category rather than a test for each level."""

from collections import defaultdict
from collections.abc import Sequence

from leastwise.engine.linalg.lines import LinearFits
from leastwise.features.blueprint import Blueprint
from leastwise.features.sql.builder import Expression, Operand
from leastwise.features.sql.cells import Sql
from leastwise.features.terms.levels import Levels

# The coefficients of one effect, by the slots of its categories.
_Cells = dict[tuple[int, ...], float]


class LinearWriter:
    """Writes any number of lines on one blueprint."""

    def __init__(self, sql: Sql, blueprint: Blueprint) -> None:
        self._sql, self._view, self._impute = sql, blueprint.view, blueprint.impute
        self._columns: dict[int, Expression] = {}

    def addends(self, line: LinearFits) -> list[Operand]:
        sql, view = self._sql, self._view
        constant = float(line.at_origin[0])
        effects: dict[tuple[int, ...], _Cells] = defaultdict(dict)
        origins: dict[tuple[int, ...], float] = {}
        for column, coefficient, origin in zip(
            line.terms.tolist(), line.coefficients[0].tolist(), line.origin.tolist(), strict=True
        ):
            monomial = view.monomials[column]
            places = tuple(place for place, _ in monomial)
            slots = tuple(slot for place, slot in monomial if place in view.categorical)
            if coefficient:
                effects[places][slots] = coefficient
                if slots:
                    constant -= coefficient * origin
                else:
                    origins[places] = origin
        addends: list[Operand] = [constant]
        for places, cells in effects.items():
            categories = [view.categorical[place] for place in places if place in view.categorical]
            factors = [self._column(place) for place in places if place not in view.categorical]
            if origins.get(places):
                factors = [sql.minus(sql.times(*factors), origins[places])]
            addends.append(sql.times(self._by_levels(categories, cells), *factors))
        return addends

    def _column(self, place: int) -> Expression:
        if place not in self._columns:
            term = self._view.all_terms[place]
            self._columns[place] = self._sql.frozen(term.sql_column(self._sql, fill=self._impute))
        return self._columns[place]

    def _by_levels(self, categories: Sequence[Levels], cells: _Cells) -> Operand:
        if not categories or not cells:
            return cells.get((), 0.0)
        term, *others = categories
        within: list[_Cells] = [{} for _ in term.levels]
        average: _Cells = defaultdict(float)
        for (slot, *rest), coefficient in cells.items():
            within[slot][*rest,] = coefficient
            average[*rest,] += coefficient * float(term.shares[slot])
        values = [self._by_levels(others, own) for own in within]
        return term.sql_lookup(self._sql, values, self._by_levels(others, dict(average)))
