"""Which terms the options ask for, before anything has been learned."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from leastwise.features.effects import Effect
from leastwise.features.options import Purpose, TableOptions
from leastwise.features.terms.base import Reads, Term
from leastwise.features.terms.category import Category
from leastwise.features.terms.date import Date
from leastwise.features.terms.date_part import Hour, Month, Weekday
from leastwise.features.terms.number import Number
from leastwise.features.terms.power import Power


@dataclass(frozen=True)
class Recipe:
    terms: list[Term]  # of both views
    extras: list[Term]  # of the expanded view alone
    effects: tuple[Effect, ...] | None = None
    # The terms that the unexpanded view bends. None stands for every number and date.
    curves: frozenset[int] | None = None
    smooths: Sequence[str] = ()  # the terms that a formula wrote as s(x)


def plain_term(name: str, kind: Reads, options: TableOptions) -> Term:
    if kind == "category":
        return Category(name, cased=options.letter_case == "keep")
    return Date(name) if kind == "date" else Number(name)


def recipe(kinds: Mapping[str, Reads], options: TableOptions, purpose: Purpose) -> Recipe:
    terms = [plain_term(name, kind, options) for name, kind in kinds.items()]
    return Recipe(terms, extra_terms(kinds, options, purpose))


def extra_terms(kinds: Mapping[str, Reads], options: TableOptions, purpose: Purpose) -> list[Term]:
    extras: list[Term] = []
    if purpose.expanded and options.degree > 1:
        numeric = [name for name, kind in kinds.items() if kind != "category"]
        extras += [Power(name, power) for name in numeric for power in range(2, options.degree + 1)]
    if purpose.expanded and purpose.uses_dates(options):
        dates = [name for name, kind in kinds.items() if kind == "date"]
        extras += [part(name, asked=False) for name in dates for part in (Month, Weekday, Hour)]
    return extras
