"""A blueprint that has learned from more rows, for an update."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

from leastwise.core.errors import Note, listed, quoted
from leastwise.engine.data.design import Design
from leastwise.engine.response.family import Family
from leastwise.features.blueprint import Blueprint
from leastwise.features.encoded import Encoded, encode_training
from leastwise.features.infer.letter_case import later_notes
from leastwise.features.learning import survey
from leastwise.features.options import Roles, RowOptions, TableOptions
from leastwise.features.replay import match
from leastwise.features.terms.base import Scalar, Term
from leastwise.features.terms.category import Category
from leastwise.features.terms.date import Date, DatePart, Hour, Month, Weekday
from leastwise.features.terms.levels import Levels
from leastwise.features.update.dormant import wake
from leastwise.features.update.recoding import recoding
from leastwise.features.views.design import design_of
from leastwise.features.views.recipe import can_recur, gapped_columns, has_column_of_ones
from leastwise.features.views.view import View
from leastwise.tables.table import Table

# The code of the notes on what an update cannot do as a refit would.
DIFFERS = "update_differs"


def grow(
    parent: Blueprint,
    table: Table,
    options: RowOptions,
    roles: Roles,
    asked: TableOptions,
    *,
    intercept: bool,
    family: Family,
) -> tuple[Blueprint, Encoded, Design]:
    """Return the blueprint of a fit on all the rows, and the new rows in its view.

    `asked`, `intercept` and `family` are those of the first fit. In the unexpanded view, known
    levels keep their codes and new ones come after them.
    """
    as_read, plan, frames, notes = match(parent, table, options, roles, target=True, family=family)
    blueprint, lacking = wake(parent, as_read, options, asked)
    old, woken = blueprint.view, dict[int, Term]()
    if blueprint.features != parent.features:
        as_read, plan, frames, notes = match(blueprint, table, options, roles, target=True)
        woken = {at: t for at, t in enumerate(old.terms) if t.column not in parent.features}
        names = listed([term.column for term in woken.values()])
        message = f"The model now also uses {names}, which did not vary before"
        notes.append(Note(code="new_features", message=message))
    parts = _date_parts_absent(old, asked)
    groups = {"terms": old.terms, "parts": parts, "arguments": blueprint.arguments}
    observed, account = survey(frames, groups)
    notes += account.notes(blueprint.signs, needs_rows=True)

    learned = partial(_learned, blueprint, plan.level_orders(as_read))
    terms = tuple(map(learned, old.terms, observed["terms"]))
    empty = [t.column for t in woken.values() if not isinstance(t, Levels) or None in t.levels]
    view = _grown_view(old, terms, {*empty, *account.imputed_columns}, intercept=intercept)
    notes += _new_level_notes(old, view)
    seen = ((term, observed["terms"][place]) for place, term in old.categorical.items())
    notes += later_notes((term, own) for term, own in seen if isinstance(term, Category))
    parts = list(map(DatePart.learned, parts, observed["parts"]))
    lacking += [part.name for part in parts if _is_now_informative(part, old, view)]
    notes += _difference_notes(lacking, view, asked.max_levels)

    if old.expanded:
        design = replace(design_of(view), from_parent=recoding(parent.view, view, woken))
    else:
        design = replace(design_of(view), parent_values=list(map(_earlier_value, old.terms)))
    grown = blueprint.learned(view, account, observed["arguments"])
    return grown, encode_training(as_read, frames, view, account, notes), design


def _grown_view(old: View, terms: Sequence[Term], gapped: set[str], *, intercept: bool) -> View:
    gapped = gapped.union(old.gaps) if old.expanded else set()
    view = replace(old, terms=terms, gaps=gapped_columns(terms, gapped) if gapped else ())
    # A column of ones stands in for the intercept only as long as it is constant.
    if not intercept and has_column_of_ones(old.terms) and not has_column_of_ones(terms):
        view = replace(view, intercept=False)
    return view.checked()


def _learned(
    blueprint: Blueprint, orders: Mapping[str, list[str]], old: Term, observed: Any
) -> Term:
    if not isinstance(old, Levels):
        # A model that cannot impute does not know the range and the mean of its earlier rows.
        return old.learned(observed) if blueprint.can_impute else old
    new = old.learned(observed)
    if new.levels == old.levels or not blueprint.view.expanded:
        return new
    # Levels that are out of the usual order had one declared, which they keep.
    declared = [] if old.in_order() == old else [text for text in old.levels if text is not None]
    return new.in_order(orders.get(old.column, declared))


def _new_level_notes(old: View, new: View) -> list[Note]:
    notes = []
    for place, term in new.categorical.items():
        known = {None, *old.categorical[place].levels}
        if added := [level for level in term.levels if level not in known]:
            message = f"{quoted(term.name)} has new levels: {listed(added)}"
            notes.append(Note(code="new_levels", message=message))
    return notes


def _date_parts_absent(view: View, asked: TableOptions) -> list[DatePart]:
    """List the parts of dates that the fit was asked for, and left out as uninformative."""
    if not (view.expanded and asked.date_parts and "." in (asked.formula or ".")):
        return []
    names = {term.name for term in view.terms}
    dates = [term.column for term in view.terms if isinstance(term, Date)]
    parts = (part(name) for name in dates for part in (Month, Weekday, Hour))
    return [part for part in parts if part.name not in names]


def _is_now_informative(part: DatePart, old: View, new: View) -> bool:
    """Tell whether a refit may use a part, which has learned from the new rows alone."""
    could, can = (can_recur(part, view.terms) for view in (old, new))
    return can and (not could or bool(part.slots(full=False)))


def _difference_notes(lacking: list[str], view: View, most_levels: int | None) -> list[Note]:
    """Say how a fit on all the rows may differ."""
    causes = [f"use {listed(lacking)}, which this model left out"] if lacking else []
    if crowded := [
        term.name
        for term in view.categorical.values()
        if isinstance(term, Category)
        and (term.pooled or len(term.slots(full=True)) > (most_levels or math.inf))
    ]:
        causes.append(f"pool other levels of {listed(crowded)}")
    remedy = "That needs the earlier rows, which are not kept, so fit again on them all"
    return [
        Note(code=DIFFERS, message=f"A fit on all the rows may {cause}. {remedy}")
        for cause in causes
    ]


def _earlier_value(term: Term) -> float:
    if isinstance(term, Scalar):
        return term.seen.mean if term.seen.weight else math.nan
    return 0.0
