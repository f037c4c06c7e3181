"""A model's terms, and the matrix that they make of the rows in one of the two views."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import groupby, product

import numpy as np

from leastwise.core.caching import cached_property
from leastwise.core.errors import Fix, LimitExceeded, quoted
from leastwise.core.work import limits
from leastwise.engine.arrays import Floats
from leastwise.engine.data.design import Design, Fill, Shift
from leastwise.features.frame.values import Values
from leastwise.features.terms.arithmetic import Arithmetic
from leastwise.features.terms.base import Scalar, Term, inputs_of
from leastwise.features.terms.date import Date
from leastwise.features.terms.gap import Gap
from leastwise.features.terms.key import Key
from leastwise.features.terms.levels import Levels
from leastwise.features.terms.number import Number
from leastwise.features.terms.plain_numbers import PlainNumbers
from leastwise.features.views.effects import Atom, Effect, Monomial, count_columns, monomials

# The kinds of term, and the steps of arithmetic, that rise with what they are first given.
_RISING = {"number", "date", "log", "sqrt", "log10", "log1p", "exp", "+", "-"}


@dataclass(frozen=True)
class View:
    """The columns of a design matrix, as functions of the terms.

    An expanded view has the columns of its `effects`; an unexpanded one has one for each term.
    """

    terms: Sequence[Term]
    effects: tuple[Effect, ...] | None = None  # a formula's; otherwise each term is one
    crossed: int = 0  # each pair of this many first terms is multiplied too
    gaps: tuple[str, ...] = ()  # the columns whose missing cells have an effect
    intercept: bool = True
    expanded: bool = True
    keys: tuple[Key, ...] = ()  # whose codes follow its columns, and are not among its `names`
    offsets: tuple[Scalar, ...] = ()  # whose sum is one more column, before those of the keys

    @cached_property
    def all_terms(self) -> Sequence[Term]:
        if not (self.expanded and self.gaps):
            return self.terms
        readers = {term.column: term for term in self.terms}
        return [*self.terms, *(Gap(name, readers[name]) for name in self.gaps)]

    @cached_property
    def gap_places(self) -> dict[str, int]:
        return {name: place for place, name in enumerate(self.gaps, len(self.terms))}

    @cached_property
    def numeric(self) -> dict[str, int]:
        """The columns that are read as numbers or dates, with their places in `Values.numbers`."""
        names = self._plain_names or inputs_of(t for t in self.terms if t.reads != "category")
        if self.offsets:
            names = list(dict.fromkeys([*names, *inputs_of(self.offsets)]))
        return {name: place for place, name in enumerate(names)}

    @property
    def width(self) -> int:
        """The number of columns of `matrix`."""
        return len(self.names) + bool(self.offsets)

    @cached_property
    def categorical(self) -> dict[int, Levels]:
        terms = () if self._plain_names else self.terms
        return {place: term for place, term in enumerate(terms) if isinstance(term, Levels)}

    @property
    def _plain_names(self) -> list[str]:
        """The terms' names if all are plain numbers, which spares making them; else empty."""
        return self.terms.columns if isinstance(self.terms, PlainNumbers) else []

    @cached_property
    def is_plain(self) -> bool:
        """Whether the columns are just the numbers that were read."""
        simple = not (self.effects or self.crossed > 1 or (self.gaps and self.expanded))
        simple &= not self.offsets
        return simple and bool(self._plain_names or all(map(_is_as_read, self.terms)))

    @property
    def _effects(self) -> Sequence[Effect]:
        return self.effects or [(place,) for place in range(len(self.terms))]

    def _count(self, crossed: int) -> int:
        if self.is_plain or not self.expanded:
            return len(self.terms)
        return count_columns(
            self.terms, self._effects, crossed, self.gap_places, intercept=self.intercept
        )

    def check_count(self) -> None:
        """Refuse more columns than the limit, before any is made."""
        if (count := self._count(self.crossed)) > limits().max_terms:
            largest = max(self.categorical.values(), key=lambda t: len(t.levels), default=None)
            raise LimitExceeded(
                f"The features make {count:,} terms, and the limit is {limits().max_terms:,} "
                "(LEASTWISE_MAX_TERMS). Use fewer features, a lower `degree` or no `interactions`."
                + (f" The category with most levels is {quoted(largest.name)}." if largest else ""),
                fixes=[Fix("interactions")] if self._count(0) <= limits().max_terms else [],
            )

    @cached_property
    def monomials(self) -> list[Monomial]:
        """For each column, the atoms that it is the product of."""
        if self.is_plain or not self.expanded:
            return [((place, 0),) for place in range(len(self.terms))]
        return monomials(
            self.terms, self._effects, self.crossed, self.gap_places, intercept=self.intercept
        )

    @cached_property
    def positions(self) -> dict[frozenset[Atom], int]:
        return {frozenset(monomial): column for column, monomial in enumerate(self.monomials)}

    @cached_property
    def names(self) -> list[str]:
        if self.is_plain or not self.expanded:
            return self._plain_names or [term.name for term in self.terms]
        terms = self.all_terms
        return [":".join([terms[p].label(slot) for p, slot in own]) for own in self.monomials]

    @cached_property
    def owners(self) -> list[str]:
        """For each column, the feature or the product of features that it belongs to."""
        terms = self.all_terms
        return [":".join(dict.fromkeys(terms[p].column for p, _ in own)) for own in self.monomials]

    @cached_property
    def design(self) -> Design:
        design = self._design_of_terms()
        if not self.offsets:
            return design
        name = " + ".join(term.name for term in self.offsets)
        return replace(
            design,
            names=[*design.names, name],
            owners=[*design.owners, name],
            penalties=design.penalties and [*design.penalties, "line"],
            slopes=[*design.slopes, {}],
            offset=len(design.names),
        )

    def _slopes(self) -> list[dict[str, float]]:
        slopes = []
        for own in self.monomials:
            terms = [self.all_terms[place] for place, _ in own if place < len(self.terms)]
            numbers = [term for term in terms if term.reads != "category"]
            rises = len(own) == 1 and all(map(_rises, numbers))
            slopes.append(dict.fromkeys(inputs_of(numbers), 1.0 if rises else np.nan))
        return slopes

    def _design_of_terms(self) -> Design:
        if not self.expanded:
            pairs = [(effect[0], effect[1]) for effect in self.effects or () if len(effect) == 2]
            return Design(
                self.names,
                owners=self.owners,
                penalties=[term.penalty for term in self.terms],
                acyclic=[
                    j for j, t in enumerate(self.terms) if isinstance(t, Date) and not t.cyclic
                ],
                levels={place: term.labels for place, term in self.categorical.items()},
                pairs=None if self.effects is None else pairs,
                slopes=self._slopes(),
            )
        if self.is_plain:
            return Design(self.names)
        fills, shifts = self._fills()
        kinds = self._products(), self._derived(), self._spare()
        design = Design(self.names, *kinds, fills, shifts, self.owners, slopes=self._slopes())
        return replace(design, effects=self._written_effects())

    def _written_effects(self) -> list[tuple[str, ...]]:
        names = [term.part_of or term.name for term in self.all_terms]
        return [tuple(dict.fromkeys(names[place] for place, _ in own)) for own in self.monomials]

    def _products(self) -> dict[int, tuple[int, int]]:
        products = {}
        named = {name: column for column, name in enumerate(self.names)}
        for column, monomial in enumerate(self.monomials):
            term = self.all_terms[monomial[0][0]]
            if len(monomial) > 1:
                left, right = (
                    self.positions.get(frozenset(p)) for p in (monomial[:-1], monomial[-1:])
                )
            elif term.factors and term.column not in self.gap_places:
                left, right = map(named.get, term.factors)
            else:
                continue
            if left is not None and right is not None and max(left, right) < column:
                products[column] = left, right
        return products

    def _derived(self) -> list[int]:
        terms = self.all_terms
        alone = {own[0][0] for own in self.monomials if len(own) == 1}
        plain = {terms[place].column for place in alone if terms[place].plain}
        return [
            column
            for column, own in enumerate(self.monomials)
            if (len(own) > 1 or not (terms[own[0][0]].plain or own[0][0] >= len(self.terms)))
            and plain.issuperset(inputs_of(terms[place] for place, _ in own))
        ]

    def _spare(self) -> list[int]:
        spare = {place for place, term in enumerate(self.all_terms) if term.is_spare}
        for place, term in enumerate(self.terms if self.gaps else ()):
            # Beside its gaps, a flag has no powers, and a constant nothing of its own.
            constant = isinstance(term, Scalar) and term.seen.low == term.seen.high
            if term.column in self.gap_places and (term.factors or constant):
                spare.add(place)
        return [c for c, own in enumerate(self.monomials) if any(p in spare for p, _ in own)]

    def _fills(self) -> tuple[list[Fill], list[Shift]]:
        fills: list[Fill] = []
        swaps: dict[Atom, tuple[Atom, int]] = {}
        for place, term in enumerate(self.terms if self.gaps else ()):
            column = self.positions.get(frozenset([(place, 0)]))
            if isinstance(term, Scalar) and term.column in self.gap_places and column is not None:
                gap = self.gap_places[term.column], 0
                swaps[place, 0] = gap, len(fills)
                fills.append(Fill(column, self.positions[frozenset([gap])], term.seen.mean))
        shifts = []
        for column, own in enumerate(self.monomials if fills else ()):
            choices = [[(atom, None), *([swaps[atom]] if atom in swaps else ())] for atom in own]
            for choice in list(product(*choices))[1:]:
                source = self.positions.get(frozenset(atom for atom, _ in choice))
                if source is not None:
                    shifts.append(Shift(column, source, [f for _, f in choice if f is not None]))
        return fills, shifts

    def matrix(self, rows: Values, codes: Mapping[int, Floats]) -> Floats:
        """Compute the columns for these rows, given the categorical terms' raw `codes`."""
        if self.is_plain and not (self.expanded and rows.gaps and rows.impute):
            return rows.numbers

        def raw(place: int) -> Floats:
            return codes[place] if place in codes else self.all_terms[place].raw(rows)

        x = np.zeros((len(rows), self.width), order="F")
        for offset in self.offsets:
            x[:, -1] += offset.raw(rows)
        for place, start, source, count in self._runs:
            x[:, start : start + count] = rows.numbers[:, source : source + count]
            for at, term in enumerate(self.terms[place : place + count] if rows.gaps else ()):
                if self.expanded and term.column in rows.gaps:
                    term.write(raw(place + at), (0,), x[:, start + at :])
        for place, start, slots in self._mains:
            if self.expanded:
                self.all_terms[place].write(raw(place), slots, x[:, start : start + len(slots)])
            else:
                x[:, start] = raw(place)
        atoms: dict[Atom, Floats] = {}

        def values(atom: Atom) -> Floats:
            if atom not in atoms:
                if (column := self.positions.get(frozenset([atom]))) is not None:
                    atoms[atom] = x[:, column]
                else:
                    out = np.zeros((len(rows), 1))
                    self.all_terms[atom[0]].write(raw(atom[0]), atom[1:], out)
                    atoms[atom] = out[:, 0]
            return atoms[atom]

        if self._multiplied:
            with np.errstate(over="ignore", invalid="ignore"):
                for column, (first, second, *others) in self._multiplied:
                    np.multiply(values(first), values(second), out=x[:, column])
                    for atom in others:
                        x[:, column] *= values(atom)
            for column in np.flatnonzero(np.isinf(x).any(axis=0))[:1]:
                last = self.all_terms[self.monomials[column][-1][0]].column
                rows.refuse_overflow(x[:, column], self.names[column], last)
        return x

    @cached_property
    def _multiplied(self) -> list[tuple[int, Monomial]]:
        return [(column, own) for column, own in enumerate(self.monomials) if len(own) > 1]

    @cached_property
    def _mains(self) -> list[tuple[int, int, list[int]]]:
        """Each term that is worked out and stands alone: its place, first column and slots."""
        alone = [(own[0], column) for column, own in enumerate(self.monomials) if len(own) == 1]
        mains = []
        for place, group in groupby(alone, lambda item: item[0][0]):
            own = list(group)
            if not _is_as_read(self.all_terms[place]):
                mains.append((place, own[0][1], [slot for (_, slot), _ in own]))
        return mains

    @cached_property
    def _runs(self) -> list[list[int]]:
        """Numbers copied side by side: the first's term, column and source; and how many."""
        runs: list[list[int]] = []
        for column, ((place, _), *others) in enumerate(self.monomials):
            if not others and _is_as_read(term := self.all_terms[place]):
                start = [place, column, self.numeric[term.column]]
                if runs and [at + runs[-1][3] for at in runs[-1][:3]] == start:
                    runs[-1][3] += 1
                else:
                    runs.append([*start, 1])
        return runs


def _rises(term: Term) -> bool:
    steps = term.steps[1:] if isinstance(term, Arithmetic) else [term.kind]
    return all(step in _RISING for step in steps if isinstance(step, str))


def _is_as_read(term: Term) -> bool:
    return type(term) is Number or (type(term) is Date and not term.curved)
