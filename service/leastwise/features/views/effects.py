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


def coded_effects(
    terms: Sequence[Term], effects: Sequence[Effect], *, intercept: bool
) -> Iterator[tuple[Effect, list[Sequence[int]], int]]:
    """Yield each effect, its terms' slots, and how many of its first columns to skip."""
    categorical = {place for place, term in enumerate(terms) if isinstance(term, Levels)}
    spanned = {frozenset[int]()} if intercept else set()
    for effect in effects:
        own = frozenset(effect)
        factors = own & categorical
        if not factors:
            spanned.add(own)
            yield effect, [(0,)] * len(effect), 0
            continue
        full = {place for place in factors if own - {place} not in spanned}
        # All the cells of a table of levels add up to what is left without the categories.
        redundant = full == factors and own - factors in spanned
        spanned |= {own, own - full, *(own - {place} for place in full)}
        yield effect, [terms[place].slots(full=place in full) for place in effect], int(redundant)


def count_columns(
    terms: Sequence[Term],
    effects: Sequence[Effect],
    crossed: int,
    gaps: Mapping[str, int],
    *,
    intercept: bool,
) -> int:
    """Bound the number of columns from above, without making them."""
    count = len(gaps)
    for effect, slots, skipped in coded_effects(terms, effects, intercept=intercept):
        beside = [len(effect) > 1 and terms[place].column in gaps for place in effect]
        count += prod(len(own) + gap for own, gap in zip(slots, beside, strict=True)) - skipped
    widths = [len(term.slots(full=False)) + (term.column in gaps) for term in terms[:crossed]]
    return count + (sum(widths) ** 2 - sum(width**2 for width in widths)) // 2


def monomials(
    terms: Sequence[Term],
    effects: Sequence[Effect],
    crossed: int,
    gaps: Mapping[str, int],
    *,
    intercept: bool,
) -> list[Monomial]:
    """List the columns: main effects, gaps, products, and products in which a cell is missing.

    Each pair of the first `crossed` terms is multiplied. `gaps` gives the position of the term that
    marks each column's missing cells.
    """
    mains: list[Monomial] = []
    products: list[Monomial] = []
    patterns: list[Monomial] = []
    for effect, slots, skipped in coded_effects(terms, effects, intercept=intercept):
        if len(effect) == 1:
            mains += [((effect[0], slot),) for slot in slots[0]]
            continue
        atoms = [[(place, slot) for slot in own] for place, own in zip(effect, slots, strict=True)]
        cells = [cell[::-1] for cell in product(*atoms[::-1])]  # the first varies fastest, as in R
        products += cells[skipped:]
        patterns += cells
    base = [(place, slot) for place in range(crossed) for slot in terms[place].slots(full=False)]
    pairs: list[Monomial] = [(a, b) for a, b in combinations(base, 2) if a[0] != b[0]]
    with_gaps = [((place, 0),) for place in gaps.values()]
    varied = (found for own in (*patterns, *pairs) for found in _with_gaps(own, terms, gaps))
    return list(dict.fromkeys([*mains, *with_gaps, *products, *pairs, *(varied if gaps else ())]))


def _with_gaps(
    monomial: Monomial, terms: Sequence[Term], gaps: Mapping[str, int]
) -> Iterator[Monomial]:
    columns = [terms[place].column for place, _ in monomial]
    gapped = [column for column in dict.fromkeys(columns) if column in gaps]
    for size in range(1, len(gapped) + 1):
        for missing in combinations(gapped, size):
            atoms = zip(monomial, columns, strict=True)
            yield tuple(dict.fromkeys((gaps[c], 0) if c in missing else atom for atom, c in atoms))
