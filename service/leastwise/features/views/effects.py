"""Which columns a list of main effects and products expands to.

A column is a product of atoms, and an atom is one slot of one term. A category in a product loses
its baseline only where the product without it is in the model too (Chambers and Hastie 1992,
section 2.4.1).
"""

from collections.abc import Iterator, Mapping, Sequence
from itertools import combinations, product
from math import prod

from leastwise.features.terms.base import Term
from leastwise.features.terms.levels import Levels

MAX_FACTORS = 8

Atom = tuple[int, int]  # a term's position, and one of its slots
Monomial = tuple[Atom, ...]
Effect = tuple[int, ...]  # the positions of the terms that are multiplied


class Coding:
    """The slots that each term of each effect takes, from which the columns follow.

    Each pair of the first `crossed` terms is multiplied too. `gaps` gives the position of the term
    that marks each column's missing cells.
    """

    def __init__(
        self,
        terms: Sequence[Term],
        effects: Sequence[Effect],
        crossed: int,
        gaps: Mapping[str, int],
        intercept: bool,
    ) -> None:
        self._terms, self._gaps = terms, gaps
        self._crossed = [terms[place].slots(full=False) for place in range(crossed)]
        # Each effect, its terms' slots, and how many of its first columns to skip.
        self._coded: list[tuple[Effect, list[Sequence[int]], int]] = []
        categorical = {place for place, term in enumerate(terms) if isinstance(term, Levels)}
        spanned = {frozenset[int]()} if intercept else set()
        for effect in effects:
            own = frozenset(effect)
            if factors := own & categorical:
                full = {place for place in factors if own - {place} not in spanned}
                # All the cells of a table of levels add up to what is left without the categories.
                redundant = full == factors and own - factors in spanned
                spanned |= {own - full, *(own - {place} for place in full)}
                slots = [terms[place].slots(full=place in full) for place in effect]
                self._coded.append((effect, slots, int(redundant)))
            else:
                self._coded.append((effect, [(0,)] * len(effect), 0))
            spanned.add(own)

    def counts(self) -> tuple[int, int]:
        """Bound the columns of the effects and gaps, and those of the pairs, without making any."""

        def width(place: int, slots: Sequence[int]) -> int:
            return len(slots) + (self._terms[place].column in self._gaps)

        count = len(self._gaps)
        for effect, slots, skipped in self._coded:
            count += prod(map(width, effect, slots)) - skipped if effect[1:] else len(slots[0])
        widths = [width(place, slots) for place, slots in enumerate(self._crossed)]
        return count, (sum(widths) ** 2 - sum(own**2 for own in widths)) // 2

    def monomials(self) -> list[Monomial]:
        """List the columns: main effects, gaps, products, and products with a missing cell."""
        mains: list[Monomial] = []
        products: list[Monomial] = []
        patterns: list[Monomial] = []
        for effect, slots, skipped in self._coded:
            if len(effect) == 1:
                mains += [((effect[0], slot),) for slot in slots[0]]
                continue
            atoms = [[(at, slot) for slot in own] for at, own in zip(effect, slots, strict=True)]
            cells = [cell[::-1] for cell in product(*atoms[::-1])]  # the first varies fastest
            products += cells[skipped:]
            patterns += cells
        base = [(place, slot) for place, slots in enumerate(self._crossed) for slot in slots]
        pairs: list[Monomial] = [(a, b) for a, b in combinations(base, 2) if a[0] != b[0]]
        gaps = [((place, 0),) for place in self._gaps.values()]
        varied = (found for own in (*patterns, *pairs) for found in self._with_gaps(own))
        return list(dict.fromkeys([*mains, *gaps, *products, *pairs, *(varied if gaps else ())]))

    def _with_gaps(self, monomial: Monomial) -> Iterator[Monomial]:
        """Yield the product with each set of its columns replaced by their gaps."""
        gaps, atoms = self._gaps, [(atom, self._terms[atom[0]].column) for atom in monomial]
        gapped = list(dict.fromkeys(column for _, column in atoms if column in gaps))
        for size in range(1, len(gapped) + 1):
            for missing in combinations(gapped, size):
                yield tuple(dict.fromkeys((gaps[c], 0) if c in missing else a for a, c in atoms))
