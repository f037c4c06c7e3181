"""A blueprint that has learned from more rows, for an update."""

import math
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Any

from leastwise.core.errors import Note, listed, quoted
from leastwise.engine.data.design import Design
from leastwise.engine.response.family import Family
from leastwise.features.blueprint import Blueprint
from leastwise.features.encoded import Encoded, encode_training
from leastwise.features.frame.clocks import merged_clocks
from leastwise.features.frame.reading import Frame
from leastwise.features.infer.letter_case import later_notes
from leastwise.features.options import Roles, RowOptions, TableOptions
from leastwise.features.replay import match
from leastwise.features.terms.base import Scalar, Term, gapped_columns
from leastwise.features.terms.category import Category
from leastwise.features.terms.date import Date
from leastwise.features.terms.date_part import DatePart, Hour, Month, Weekday
from leastwise.features.terms.levels import Levels
from leastwise.features.terms.number import Number
from leastwise.features.terms.plain_numbers import PlainNumbers, observe
from leastwise.features.update.dormant import wake
from leastwise.features.update.recoding import recoding
from leastwise.features.views.recipe import can_recur, checked, has_column_of_ones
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
    frame, notes = match(parent, table, options, roles, target=True, family=family)
    blueprint, lacking = wake(parent, frame.table, options, asked)
    old, woken = blueprint.view, dict[int, Term]()
    if blueprint.features != parent.features:
        frame, notes = match(blueprint, table, options, roles, target=True)
        woken = {
            at: term for at, term in enumerate(old.terms) if term.column not in parent.features
        }
        names = listed([term.column for term in woken.values()])
        message = f"The model now also uses {names}, which did not vary before"
        notes.append(Note(code="new_features", message=message))
    parts = _date_parts_absent(old, asked)
    wrapped = [Number(name, seen=seen) for name, seen in blueprint.raw_ranges.items()]
    observers = [partial(observe, terms) for terms in (old.terms, parts, wrapped)]
    (observed, of_parts, spreads), account = frame.survey(*observers)
    notes += account.notes(needs_rows=True)

    empty = [t.column for t in woken.values() if not isinstance(t, Levels) or None in t.levels]
    gapped = {*empty, *account.imputed.columns}
    view = _grown_view(blueprint, _learned(blueprint, frame, observed), gapped, intercept=intercept)
    notes += _new_level_notes(old, view)
    seen = ((term, observed[place]) for place, term in old.categorical.items())
    notes += later_notes((term, own) for term, own in seen if isinstance(term, Category))
    parts = [part.learned(found) for part, found in zip(parts, of_parts, strict=True)]
    lacking += [part.name for part in parts if _is_now_informative(part, old, view)]
    notes += _difference_notes(lacking, view, asked.max_levels)

    if old.expanded:
        design = replace(view.design, from_parent=recoding(parent.view, view, woken))
    else:
        design = replace(view.design, parent_values=list(map(_earlier_value, old.terms)))
    dormant = tuple(
        replace(term, weights=tuple(weight + account.weight for weight in term.weights))
        for term in blueprint.dormant
    )
    clocks = merged_clocks(blueprint.clocks, account.sightings)
    ranges = {t.column: t.seen.merge(seen) for t, seen in zip(wrapped, spreads, strict=True)}
    grown = replace(blueprint, view=view, clocks=clocks, dormant=dormant, raw_ranges=ranges)
    return grown, encode_training(frame, view, account, notes), design


def _grown_view(
    blueprint: Blueprint, terms: Sequence[Term], gapped: set[str], *, intercept: bool
) -> View:
    old = blueprint.view
    gapped = gapped.union(old.gaps) if old.expanded else set()
    view = replace(old, terms=terms, gaps=tuple(gapped_columns(terms, gapped)))
    # A column of ones stands in for the intercept only as long as it is constant.
    if not intercept and has_column_of_ones(old.terms) and not has_column_of_ones(terms):
        view = replace(view, intercept=False)
    return checked(view)


def _learned(blueprint: Blueprint, frame: Frame, observed: list[Any]) -> Sequence[Term]:
    terms, orders = blueprint.view.terms, frame.level_orders
    if isinstance(terms, PlainNumbers) and blueprint.can_impute:
        return terms.learned(observed)

    def learned(old: Term, found: object) -> Term:
        if isinstance(old, Scalar) and not blueprint.can_impute:
            return old  # the range and the mean of the earlier rows are not known
        new = old.learned(found)
        if not (isinstance(old, Levels) and isinstance(new, Levels) and blueprint.view.expanded):
            return new
        if new.levels == old.levels:
            return new
        # Levels that are out of the usual order had one declared, which they keep.
        declared = (
            [] if old.in_order() == old else [text for text in old.levels if text is not None]
        )
        return new.in_order(orders.get(old.column, declared))

    return tuple(map(learned, terms, observed))


def _new_level_notes(old: View, new: View) -> list[Note]:
    notes = []
    for place, term in new.categorical.items():
        known = {None, *old.categorical[place].levels}
        if added := [level for level in term.levels if level not in known]:
            message = f"{quoted(term.name)} has new levels: {listed(added)}"
            notes.append(Note(code="new_levels", message=message))
    return notes


def _date_parts_absent(view: View, asked: TableOptions) -> list[Term]:
    """List the parts of dates that the fit was asked for, and left out as uninformative."""
    if not (view.expanded and asked.date_parts and "." in (asked.formula or ".")):
        return []
    names = {term.name for term in view.terms}
    dates = [term.column for term in view.terms if isinstance(term, Date)]
    parts = (part(name) for name in dates for part in (Month, Weekday, Hour))
    return [part for part in parts if part.name not in names]


def _is_now_informative(part: Term, old: View, new: View) -> bool:
    """`part` has learned from the new rows alone, which may show just one of its levels."""
    assert isinstance(part, DatePart)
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
