"""Finding a formula's names among a table's columns."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

from leastwise.core.errors import Fix, InvalidRequest, quoted
from leastwise.features.formula.factors import Factor
from leastwise.features.formula.syntax import Formula, Symbol, leaves
from leastwise.features.formula.tokens import NUMBER
from leastwise.features.options import TableOptions
from leastwise.features.request import Request, resolve
from leastwise.tables.names import Finder
from leastwise.tables.table import Table

# A formula says what these would.
_REPLACED = ("features", "degree", "interactions")


def bind(
    formula: Formula, table: Table, options: TableOptions, given: Mapping[str, Any]
) -> Request:
    """Find the formula's columns and those of the options, and refuse contradictions."""
    text, names = formula.text, table.names
    finder = Finder(names)
    for name in options.model_dump(include={*_REPLACED}, exclude_defaults=True):
        message = f"A formula chooses the terms, so it cannot go with `{name}`. Leave one out."
        raise InvalidRequest(
            message, errors=[([name], "cannot go with a formula")], fixes=[Fix(name)]
        )

    def find(factor: Factor) -> int:
        if (column := finder.find(factor.name)) is None:
            advice = _advice(text, factor, names) or finder.hint(factor.name)
            message = f"{quoted(factor.name)} is not a column. {advice}"
            raise formula.mistake(factor.at, message, factor.name)
        return column

    if (target := formula.target) is not None:
        name = target.name if table.y is not None else names[find(target)]
        if options.target is not None and Finder([name]).find(options.target) is None:
            message = f"The target is {quoted(name)}, and `target` names another. Leave it out."
            error = formula.mistake(target.at, message)
            error.fixes = [Fix("target")]
            raise error
        options = options.model_copy(update={"target": name})
    request = resolve(table, options, given)
    parts = {column: f"the `{role}` column" for role, column in request.roles.items()}
    usable = {*request.candidates, *(request.keys.keys() - parts.keys())}
    found = [*leaves(formula.terms), *leaves(formula.instruments)]
    found += [(offset, True) for offset in formula.offsets]
    asked: dict[int, None] = {}
    for leaf, kept in found:
        for factor in leaf.columns if isinstance(leaf, Factor) else ():
            column = find(factor)
            if kept and column not in usable:
                part = parts.get(column, "in `exclude`")
                message = f"{quoted(factor.name)} is {part}, so it cannot be a feature too."
                raise formula.mistake(factor.at, message, names[column])
            if kept:
                asked[column] = None
    has_dot = any(isinstance(leaf, Symbol) and leaf.text == "." for leaf, _ in found)
    candidates = list(dict.fromkeys([*request.candidates, *asked]) if has_dot else asked)
    if not candidates:
        raise formula.mistake(len(text), "There is no column to predict from. Add one.")
    return replace(request, candidates=candidates, asked=request.asked.union(asked))


def _advice(text: str, factor: Factor, names: Sequence[str]) -> str | None:
    """Explain a word that is a number, or part of a column's name that lacks its backticks."""
    for name in sorted(names, key=len, reverse=True):
        if factor.name in name and name in text[max(0, factor.at - len(name)) :][: 2 * len(name)]:
            return f"Put a name like this in backticks: `{name.replace('`', '``')}`."
    return "Arithmetic goes inside I(), as in I(2 * x)." if NUMBER.fullmatch(factor.name) else None
