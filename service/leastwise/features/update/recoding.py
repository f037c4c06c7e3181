"""How the columns of a model become those of its update, for rows that are no longer at hand."""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from itertools import product
from math import prod

import numpy as np

from leastwise.core.errors import InvalidData
from leastwise.engine.data.recoding import CONSTANT, Addition, Recoding
from leastwise.features.terms.base import Scalar, Term
from leastwise.features.terms.levels import Levels
from leastwise.features.views.effects import Atom
from leastwise.features.views.view import View

# A sum of multiples of old atoms, where None is the constant 1.
_Sum = list[tuple[Atom | None, float]]


def recoding(old: View, new: View, woken: Mapping[int, Term]) -> Recoding | None:
    """Express the new columns in the old ones, or return None if they are the same.

    `woken` has the terms that the old view lacks, by place, as the earlier rows taught them.
    """
    if not old.gaps and old.names == new.names:
        return None
    copies, additions = np.full(len(new.names), CONSTANT), []
    for column, monomial in enumerate(new.monomials):
        sums = defaultdict[int, float](float)
        for choice in product(*(_in_old_atoms(atom, old, new, woken) for atom in monomial)):
            atoms = frozenset(atom for atom, _ in choice if atom is not None)
            multiplier = prod(factor for _, factor in choice)
            for source, sign in _in_old_columns(atoms, old):
                sums[source] += sign * multiplier
        copied = next((at for at, by in sums.items() if by == 1 and at != CONSTANT), None)
        if copied is not None:
            copies[column], sums[copied] = copied, 0
        additions += [Addition(column, source, by) for source, by in sums.items() if by]
    return Recoding(copies, additions)


def _in_old_atoms(atom: Atom, old: View, new: View, woken: Mapping[int, Term]) -> _Sum:
    """Express what the earlier rows hold in a new atom."""
    place, slot = atom
    term = new.all_terms[place]
    for earlier in woken.values():
        if earlier.column == term.column:
            return [(None, _constant(term, slot, earlier))]
    gap = (old.gap_places[term.column], 0) if term.column in old.gap_places else None
    if place >= len(new.terms):
        return [(gap, 1.0)] if gap else []
    place -= sum(other < place for other in woken)
    atom, earlier = (place, slot), old.terms[place]
    if isinstance(term, Levels) and isinstance(earlier, Levels):
        level = term.levels[slot]
        return [((place, earlier.levels.index(level)), 1.0)] if level in earlier.levels else []
    if isinstance(term, Scalar) and isinstance(earlier, Scalar) and gap:
        return [(atom, 1.0), (gap, term.seen.mean - earlier.seen.mean)]
    return [(atom, 1.0)]


def _constant(term: Term, slot: int, earlier: Term) -> float:
    """Return what every earlier row holds in this slot of a column that was dormant."""
    level = earlier.levels[0] if isinstance(earlier, Levels) else None
    if isinstance(term, Scalar):
        return term.seen.mean
    return float(level == (term.levels[slot] if isinstance(term, Levels) else None))


def _in_old_columns(atoms: frozenset[Atom], old: View) -> Iterator[tuple[int, int]]:
    """Yield columns and signs. A baseline had no column: it is 1 less the others and the gap."""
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
