"""Columns that a fit left out as constant or empty, and that an update takes in once they vary.

The earlier rows are not kept, but what they held in such a column is known, so the updated model
can equal a fit on all the rows. The blueprint keeps each as a category with that one level: None
if the column was empty, and no level if its cells were not all alike.
"""

from collections.abc import Sequence
from dataclasses import replace

from leastwise.features.blueprint import Blueprint
from leastwise.features.infer.selection import select
from leastwise.features.options import Purpose, RowOptions, TableOptions
from leastwise.features.request import Request
from leastwise.features.terms.base import Reads, Term
from leastwise.features.terms.category import Category
from leastwise.features.terms.number import Number
from leastwise.tables.names import Finder
from leastwise.tables.table import Table


def wake(
    blueprint: Blueprint, table: Table, options: RowOptions, asked: TableOptions
) -> tuple[Blueprint, list[str]]:
    """Return the blueprint with a term for each dormant column that now varies.

    With it come the columns that a refit may use, and that the earlier rows would be needed for.
    """
    if not blueprint.dormant:
        return blueprint, []
    names = table.header or (blueprint.layout if len(blueprint.layout or ()) == table.width else [])
    finder = Finder(names or [])
    found = {term.column: finder.find(term.column) for term in blueprint.dormant}
    taken = {None, *table.unreadable, *map(finder.find, [*blueprint.features, blueprint.target])}
    columns = {name: at for name, at in found.items() if at is not None and at not in taken}
    sent = dict(options) | {"na": [*blueprint.na, *(options.na or ())]}
    expanded = blueprint.view.expanded
    selection = select(
        table,
        Request(list(columns.values())),
        asked.model_copy(update=sent),
        Purpose(expanded, not expanded, blueprint.impute),
    )
    dormant, beyond_reach = [], []
    for earlier in blueprint.dormant:
        column = columns.get(earlier.column, -1)
        kind = selection.kinds.get(column)
        cells = (None,) if column < 0 else selection.dormant.get(table.names[column])
        if cells and _are_alike(earlier, cells[0]):
            dormant.append(earlier)
        elif column >= 0 and (term := _woken(blueprint, earlier, kind, cells, asked)):
            later = {name for name in blueprint.features if (finder.find(name) or 0) > column}
            blueprint = _with_term(blueprint, term, later)
            if notation := selection.notations.get(column):
                notations = blueprint.notations | {term.column: notation}
                blueprint = replace(blueprint, notations=notations)
        else:
            dormant.append(replace(earlier, levels=(), weights=()))
            beyond_reach += [earlier.column] * bool(kind or (cells and cells[0]))
    return replace(blueprint, dormant=tuple(dormant)), beyond_reach


def _are_alike(earlier: Category, cell: str | None) -> bool:
    return (earlier.missing_code if cell is None else earlier.code(cell)) is not None


def _woken(
    blueprint: Blueprint,
    earlier: Category,
    kind: Reads | None,
    cells: tuple[str | None, ...] | None,
    asked: TableOptions,
) -> Term | None:
    """Return the term as the earlier rows would have taught it, if a refit would have one."""
    was_empty = earlier.missing_code is not None
    if not earlier.levels or blueprint.view.effects or (was_empty and not blueprint.impute):
        return None
    if kind == "category" or (cells and cells[0]):
        return earlier
    if not was_empty:  # its absence is a value, where that is imputed
        return earlier if blueprint.impute and cells is not None else None
    if kind == "number" and asked.degree == 1:
        return Number(earlier.column, curved=not blueprint.view.expanded)
    return None


def _with_term(blueprint: Blueprint, term: Term, later: set[str]) -> Blueprint:
    """Add a term before the features that come `later` in the table, as a refit would have it.

    In the unexpanded view it goes last, so that the fitted columns keep their places.
    """
    view, features, name = blueprint.view, blueprint.features, term.column
    later = later if view.expanded else set()
    place = next((at for at, other in enumerate(features) if other in later), len(features))
    terms: Sequence[Term] = (*view.terms[:place], term, *view.terms[place:])
    layout = blueprint.layout
    return replace(
        blueprint,
        features=[*features[:place], name, *features[place:]],
        view=replace(view, terms=terms, crossed=view.crossed + bool(view.crossed)),
        layout=layout if layout is None or name in layout else [*layout, name],
    )
