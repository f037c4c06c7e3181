"""A blueprint that has learned from more rows, and how its old columns become its new ones."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import product
from math import prod
from typing import Any

import numpy as np

from leastwise.core.errors import InvalidData, Note, listed, quoted
from leastwise.engine.data.design import Design
from leastwise.engine.data.recoding import CONSTANT, Addition, Recoding
from leastwise.features.blueprint import Blueprint
from leastwise.features.effects import Atom
from leastwise.features.encoded import Encoded, encode_training
from leastwise.features.infer.letter_case import later_notes
from leastwise.features.options import Roles, RowOptions
from leastwise.features.recipe import checked
from leastwise.features.replay import match
from leastwise.features.terms.base import Scalar, Term
from leastwise.features.terms.category import Category
from leastwise.features.terms.levels import Levels
from leastwise.features.terms.plain_numbers import PlainNumbers
from leastwise.features.view import View
from leastwise.tables.table import Table

# A sum of multiples of old atoms, where None is the constant 1.
_Sum = list[tuple[Atom | None, float]]


def grow(
    blueprint: Blueprint, table: Table, options: RowOptions, roles: Roles
) -> tuple[Blueprint, Encoded, Design]:
    """For an update: the blueprint of a fit on all the rows, and the new rows in its view.

    In the unexpanded view, known levels keep their codes and new ones come after them.
    """
    frame, notes = match(blueprint, table, options, roles, target=True)
    old = blueprint.view
    (observed,), account = frame.survey(old.terms)
    notes += account.notes(needs_rows=True)
    gapped = {*old.gaps, *account.imputed.columns} if old.expanded else ()
    gaps = tuple(name for name in blueprint.features if name in gapped)
    view = checked(replace(old, terms=_learned(blueprint, observed), gaps=gaps))
    notes += _new_level_notes(old, view)
    seen = ((term, observed[place]) for place, term in old.categorical.items())
    notes += later_notes((term, own) for term, own in seen if isinstance(term, Category))
    design = replace(view.design, from_parent=_recoding(old, view) if old.expanded else None)
    grown = replace(blueprint, view=view, clocks=account.clocks(blueprint.clocks))
    return grown, encode_training(frame, view, account, notes), design


def _learned(blueprint: Blueprint, observed: list[Any]) -> Sequence[Term]:
    terms = blueprint.view.terms
    if isinstance(terms, PlainNumbers) and blueprint.can_impute:
        return terms.learned(observed)
    return tuple(_learned_term(blueprint, *pair) for pair in zip(terms, observed, strict=True))


def _learned_term(blueprint: Blueprint, term: Term, observed: object) -> Term:
    if isinstance(term, Scalar) and not blueprint.can_impute:
        return term  # the range and the mean of the earlier rows are not known
    term = term.learned(observed)
    return term.in_order() if isinstance(term, Levels) and blueprint.view.expanded else term


def _new_level_notes(old: View, new: View) -> list[Note]:
    notes = []
    for place, term in new.categorical.items():
        known = {None, *old.categorical[place].levels}
        if added := [level for level in term.levels if level not in known]:
            message = f"{quoted(term.name)} has new levels: {listed(added)}"
            notes.append(Note(code="new_levels", message=message))
    return notes


def _recoding(old: View, new: View) -> Recoding | None:
    """What the new columns would hold for the earlier rows, which are no longer at hand."""
    if not old.gaps and old.names == new.names:
        return None
    copies, additions = np.full(len(new.names), CONSTANT), []
    for column, monomial in enumerate(new.monomials):
        sums = Counter[int]()
        for choice in product(*(_in_old_atoms(atom, old, new) for atom in monomial)):
            atoms = frozenset(atom for atom, _ in choice if atom is not None)
            multiplier = prod(factor for _, factor in choice)
            for source, sign in _in_old_columns(atoms, old):
                sums[source] += sign * multiplier  # type: ignore[assignment]
        copies[column] = next((s for s, by in sums.items() if by == 1 and s != CONSTANT), CONSTANT)
        additions += _additions(column, sums, int(copies[column]))
    return Recoding(copies, additions)


def _additions(column: int, sums: Mapping[int, float], copied: int) -> list[Addition]:
    rest = [(source, by) for source, by in sums.items() if source != copied or source == CONSTANT]
    return [Addition(column, source, by) for source, by in rest if by]


def _in_old_atoms(atom: Atom, old: View, new: View) -> _Sum:
    place, slot = atom
    term = new.all_terms[place]
    gap = (old.gap_places[term.column], 0) if term.column in old.gap_places else None
    if place >= len(new.terms):
        return [(gap, 1.0)] if gap else []
    earlier = old.terms[place]
    if isinstance(term, Levels) and isinstance(earlier, Levels):
        level = term.levels[slot]
        return [((place, earlier.levels.index(level)), 1.0)] if level in earlier.levels else []
    if isinstance(term, Scalar) and isinstance(earlier, Scalar) and gap:
        return [(atom, 1.0), (gap, term.seen.mean - earlier.seen.mean)]
    return [(atom, 1.0)]


def _in_old_columns(atoms: frozenset[Atom], old: View) -> Iterator[tuple[int, int]]:
    """With their signs. A baseline had no column: it is 1 less the other levels and the gap."""
    if not atoms or atoms in old.positions:
        yield old.positions.get(atoms, CONSTANT), 1
        return
    for place, slot in sorted(atoms):
        term = old.categorical.get(place)
        if term is not None and slot not in (slots := term.slots(full=False)):
            rest = atoms - {(place, slot)}
            others = [(place, other) for other in slots]
            others += [(old.gap_places[term.column], 0)] if term.column in old.gap_places else []
            yield from _in_old_columns(rest, old)
            for other in others:
                yield from ((found, -sign) for found, sign in _in_old_columns(rest | {other}, old))
            return
    raise InvalidData(
        "The new levels or gaps change this model's products in a way that the earlier rows, "
        "which are not kept, would be needed for. Fit on all the rows."
    )
