"""What the engine is told of a view's columns."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import product

import numpy as np

from leastwise.engine.data.design import Design, Fill, PenaltyKind, Shift
from leastwise.features.terms.arithmetic import Arithmetic
from leastwise.features.terms.base import Scalar, Term, inputs_of
from leastwise.features.terms.date import Date
from leastwise.features.terms.gap import Gap
from leastwise.features.views.effects import Atom
from leastwise.features.views.view import View

# The kinds of term, and the steps of arithmetic, that rise with what they are first given.
_RISING = {"number", "date", "log", "sqrt", "log10", "log1p", "exp", "+", "-"}


def design_of(view: View) -> Design:
    """Describe the columns of the terms, then that of the offsets, and then those of the keys."""
    design = _expanded(view) if view.expanded else _unexpanded(view)
    if view.offsets:
        name = " + ".join(term.name for term in view.offsets)
        design = replace(_extended(design, [name], "line"), offset=len(design.names))
    if view.keys:
        factors = enumerate(view.factors if view.expanded else ())
        design = replace(
            _extended(design, [key.column for key in view.keys], "levels"),
            keys=[key.labels for key in view.keys],
            indicators=[at for at, own in factors if not all(isinstance(t, Scalar) for t in own)],
        )
    return design


def _extended(design: Design, names: list[str], penalty: PenaltyKind) -> Design:
    return replace(
        design,
        names=[*design.names, *names],
        owners=[*(design.owners or design.names), *names],
        penalties=design.penalties and [*design.penalties, *[penalty] * len(names)],
        slopes=design.slopes and [*design.slopes, *({} for _ in names)],
    )


def _unexpanded(view: View) -> Design:
    pairs = [(effect[0], effect[1]) for effect in view.effects or () if len(effect) == 2]
    return Design(
        view.names,
        owners=[term.column for term in view.terms],
        penalties=[term.penalty for term in view.terms],
        acyclic=[at for at, t in view.computed.items() if isinstance(t, Date) and not t.cyclic],
        levels={place: term.labels for place, term in view.categorical.items()},
        pairs=None if view.effects is None else pairs,
        slopes=list(map(_slopes, view.factors)),
    )


def _expanded(view: View) -> Design:
    if view.is_plain:
        return Design(view.names)
    fills, shifts = _fills(view)
    return Design(
        view.names,
        products=_products(view),
        derived=_derived(view),
        spare=_spare(view),
        fills=fills,
        shifts=shifts,
        owners=[":".join(dict.fromkeys([term.column for term in own])) for own in view.factors],
        slopes=list(map(_slopes, view.factors)),
        effects=[tuple(dict.fromkeys([t.part_of or t.name for t in own])) for own in view.factors],
    )


def _slopes(factors: Sequence[Term]) -> dict[str, float]:
    """Give each numeric feature of a column 1 if the column rises with it, and otherwise NaN."""
    return {
        name: 1.0 if len(factors) == 1 and _rises(term) else np.nan
        for term in factors
        if term.reads != "category" and not isinstance(term, Gap)
        for name in term.inputs
    }


def _rises(term: Term) -> bool:
    if isinstance(term, Arithmetic):
        return all(step in _RISING for step in term.steps[1:] if isinstance(step, str))
    return term.kind in _RISING


def _products(view: View) -> dict[int, tuple[int, int]]:
    """Find the columns that are the product of two earlier ones."""
    products = {}
    named = {name: column for column, name in enumerate(view.names)}
    for column, (own, (term, *others)) in enumerate(zip(view.monomials, view.factors, strict=True)):
        if others:
            left, right = (view.positions.get(frozenset(part)) for part in (own[:-1], own[-1:]))
        elif term.factors and term.column not in view.gap_places:
            left, right = map(named.get, term.factors)
        else:
            continue
        if left is not None and right is not None and max(left, right) < column:
            products[column] = left, right
    return products


def _derived(view: View) -> list[int]:
    """Find the columns that are functions of features which have columns of their own."""
    plain = {own[0].column for own in view.factors if len(own) == 1 and own[0].plain}
    return [
        column
        for column, own in enumerate(view.factors)
        if (len(own) > 1 or not (own[0].plain or isinstance(own[0], Gap)))
        and plain.issuperset(inputs_of(own))
    ]


def _spare(view: View) -> list[int]:
    """Find the columns that may go if they repeat others."""

    def is_spare(term: Term) -> bool:
        if term.column in view.gap_places and isinstance(term, Scalar):
            # Beside its gaps, a flag has no powers, and a constant nothing of its own.
            return bool(term.factors) or term.seen.low == term.seen.high
        return term.is_spare

    return [column for column, own in enumerate(view.factors) if any(map(is_spare, own))]


def _fills(view: View) -> tuple[list[Fill], list[Shift]]:
    """Find the imputed values, and the columns that move when one of them does."""
    fills: list[Fill] = []
    swaps: dict[Atom, tuple[Atom, int]] = {}
    for place, term in enumerate(view.terms):
        if term.column in view.gap_places and isinstance(term, Scalar):
            gap = view.gap_places[term.column], 0
            if (column := view.positions.get(frozenset([(place, 0)]))) is not None:
                swaps[place, 0] = gap, len(fills)
                fills.append(Fill(column, view.positions[frozenset([gap])], term.seen.mean))
    shifts = []
    for column, own in enumerate(view.monomials):
        if swaps.keys().isdisjoint(own):
            continue
        choices = [[(atom, None), *([swaps[atom]] if atom in swaps else ())] for atom in own]
        for choice in list(product(*choices))[1:]:
            source = view.positions.get(frozenset(atom for atom, _ in choice))
            if source is not None:
                shifts.append(Shift(column, source, [f for _, f in choice if f is not None]))
    return fills, shifts
