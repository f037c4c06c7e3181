"""A model's terms, and the matrix that they make of the rows in one of the two views."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from itertools import groupby

import numpy as np

from leastwise.core.caching import cached_property
from leastwise.core.errors import Fix, InvalidData, LimitExceeded, listed, quoted
from leastwise.core.work import limits
from leastwise.engine.arrays import Floats
from leastwise.features.frame.frame import Frame, Masks, as_index, by_column
from leastwise.features.terms.base import Scalar, Term, numeric_inputs_of
from leastwise.features.terms.gap import Gap
from leastwise.features.terms.key import Key
from leastwise.features.terms.levels import Levels
from leastwise.features.terms.number import PlainNumbers
from leastwise.features.views.effects import Atom, Coding, Effect, Monomial
from leastwise.tables.names import repeated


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
        """The terms, and then one for each of the gaps."""
        if not (self.expanded and self.gaps):
            return self.terms
        readers = {term.column: term for term in self.terms}
        return [*self.terms, *(Gap(name, readers[name]) for name in self.gaps)]

    @cached_property
    def gap_places(self) -> dict[str, int]:
        return {name: place for place, name in enumerate(self.gaps, len(self.terms))}

    @cached_property
    def numeric(self) -> dict[str, int]:
        """The columns that are read as numbers or dates, with their places in `Frame.numbers`."""
        names = numeric_inputs_of([*self.terms, *self.offsets])
        return {name: place for place, name in enumerate(names)}

    @cached_property
    def computed(self) -> dict[int, Term]:
        """The terms that are more than a copy of the frame's numbers, by place."""
        terms = () if isinstance(self.all_terms, PlainNumbers) else self.all_terms
        return {place: term for place, term in enumerate(terms) if not term.is_as_read}

    @cached_property
    def categorical(self) -> dict[int, Levels]:
        return {place: term for place, term in self.computed.items() if isinstance(term, Levels)}

    @cached_property
    def is_plain(self) -> bool:
        """Whether the columns are just the numbers that were read."""
        return not (self.computed or self.effects or self.crossed > 1 or self.offsets)

    @cached_property
    def _coding(self) -> Coding | None:
        """The coding of the effects, or None where each term is one column."""
        if self.is_plain or not self.expanded:
            return None
        effects = self.effects or [(place,) for place in range(len(self.terms))]
        return Coding(self.terms, effects, self.crossed, self.gap_places, self.intercept)

    @cached_property
    def monomials(self) -> list[Monomial]:
        """For each column, the atoms that it is the product of."""
        if self._coding:
            return self._coding.monomials()
        return [((place, 0),) for place in range(len(self.terms))]

    @cached_property
    def factors(self) -> list[list[Term]]:
        """For each column, the terms of those atoms."""
        terms = self.all_terms
        return [[terms[place] for place, _ in own] for own in self.monomials]

    @cached_property
    def positions(self) -> dict[frozenset[Atom], int]:
        return {frozenset(monomial): column for column, monomial in enumerate(self.monomials)}

    @cached_property
    def names(self) -> list[str]:
        terms = self.all_terms
        if self._coding:
            return [":".join([terms[p].label(slot) for p, slot in own]) for own in self.monomials]
        return terms.columns if isinstance(terms, PlainNumbers) else [term.name for term in terms]

    @property
    def width(self) -> int:
        """The number of columns before those of the keys."""
        return len(self.names) + bool(self.offsets)

    def check_count(self) -> None:
        """Refuse more columns than the limit, before any is made."""
        own, pairs = self._coding.counts() if self._coding else (len(self.terms), 0)
        check_count(own, pairs, list(self.categorical.values()))

    def checked(self) -> "View":
        """Refuse a view with no column, with too many, or with two of one name."""
        self.check_count()
        if not self.names:
            features = list(dict.fromkeys(term.column for term in self.terms))
            raise InvalidData(
                f"In the rows that can be used, {listed(features)} never varies, so there is "
                "nothing to predict from. Add rows or features.",
                columns=features[:20],
            )
        if twice := repeated(self.names):
            is_column = len(twice) == 1 and any(term.column == twice[0] for term in self.terms)
            raise InvalidData(
                f"Two terms would both be named {listed(twice)}. Rename the column that has ^, : "
                "or = in its name, or leave it out with `exclude`.",
                columns=twice[:20],
                fixes=[Fix("exclude", twice[0], adds=True)] if is_column else [],
            )
        return self

    def codes(self, rows: Frame) -> dict[int, Floats]:
        """Find each row's level of each categorical term, by the term's place."""
        return {place: term.raw(rows) for place, term in self.categorical.items()}

    def unseen(self, rows: Frame, codes: Mapping[int, Floats]) -> Masks:
        """Find the rows with a level that the terms do not know."""
        terms = self.categorical.items()
        return by_column((term.column, term.is_unseen(rows, codes[at])) for at, term in terms)

    def matrix(
        self, rows: Frame, codes: Mapping[int, Floats], keys: Sequence[Floats] = ()
    ) -> Floats:
        """Compute the columns for these rows, given the codes of their categories and keys."""
        if self.is_plain and not (keys or (self.expanded and rows.gaps and rows.impute)):
            return rows.numbers

        def raw(place: int) -> Floats:
            return codes[place] if place in codes else self.all_terms[place].raw(rows)

        x = np.zeros((len(rows), self.width + len(keys)), order="F")
        copied = self._copied
        sources = as_index([rows.places[name] for name in copied])
        x[:, as_index([column for _, column in copied.values()])] = rows.numbers[:, sources]
        filled = [(*copied[name], (0,)) for name in rows.gaps if name in copied]
        for place, column, slots in (*self._mains, *filled):
            if self.expanded:
                self.all_terms[place].write(raw(place), slots, x[:, column : column + len(slots)])
            else:
                x[:, column] = raw(place)
        for offset in self.offsets:
            x[:, len(self.names)] += offset.raw(rows)
        for column, key in enumerate(keys, self.width):
            x[:, column] = key
        if self._products:
            self._multiply(rows, x, self._atoms(x, raw))
        return x

    def _atoms(self, x: Floats, raw: Callable[[int], Floats]) -> dict[Atom, Floats]:
        """Give the values of each atom of a product, from its own column if it has one."""
        atoms = {}
        for atom in {atom for own in self._products.values() for atom in own}:
            if (column := self.positions.get(frozenset([atom]))) is not None:
                atoms[atom] = x[:, column]
            else:
                atoms[atom] = np.zeros(len(x))
                self.all_terms[atom[0]].write(raw(atom[0]), atom[1:], atoms[atom][:, None])
        return atoms

    @np.errstate(over="ignore", invalid="ignore")
    def _multiply(self, rows: Frame, x: Floats, atoms: Mapping[Atom, Floats]) -> None:
        for column, (first, second, *others) in self._products.items():
            np.multiply(atoms[first], atoms[second], out=x[:, column])
            for atom in others:
                x[:, column] *= atoms[atom]
        for column in np.flatnonzero(np.isinf(x[:, : len(self.names)]).any(axis=0))[:1]:
            rows.refuse_overflow(x[:, column], self.names[column], self.factors[column][-1].column)

    @cached_property
    def _products(self) -> dict[int, Monomial]:
        return {column: own for column, own in enumerate(self.monomials) if len(own) > 1}

    @cached_property
    def _alone(self) -> list[tuple[int, int, int]]:
        """The columns that are one atom, each after that atom's place and slot."""
        return [(*own[0], column) for column, own in enumerate(self.monomials) if len(own) == 1]

    @cached_property
    def _copied(self) -> dict[str, tuple[int, int]]:
        """The numbers that are columns as they were read, each with its term's place and column."""
        alone = ((place, column) for place, _, column in self._alone if place not in self.computed)
        return {self.terms[place].column: (place, column) for place, column in alone}

    @cached_property
    def _mains(self) -> list[tuple[int, int, Sequence[int]]]:
        """The computed terms that stand alone, each as its place, first column and slots."""
        groups = ((place, list(own)) for place, own in groupby(self._alone, lambda own: own[0]))
        return [
            (at, own[0][2], [s for _, s, _ in own]) for at, own in groups if at in self.computed
        ]


def check_count(count: int, pairs: int = 0, categories: Sequence[Levels] = ()) -> None:
    """Refuse more terms than the limit. `pairs` counts those that `interactions` adds."""
    if count + pairs > (limit := limits().max_terms):
        largest = max(categories, key=lambda term: len(term.levels), default=None)
        raise LimitExceeded(
            f"The features make {count + pairs:,} terms, and the limit is {limit:,} "
            "(LEASTWISE_MAX_TERMS). Use fewer features, a lower `degree` or no `interactions`."
            + (f" The category with most levels is {quoted(largest.name)}." if largest else ""),
            fixes=[Fix("interactions")] if count <= limit else [],
        )
