"""The terms that the options ask for, and their arrangement in each view."""

from bisect import bisect_right
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace

from leastwise.core.errors import Fix, InvalidRequest, Note, listed, quoted
from leastwise.core.work import limits
from leastwise.features.frame.spread import Spread
from leastwise.features.options import Purpose, TableOptions
from leastwise.features.terms.base import Reads, Scalar, Term
from leastwise.features.terms.category import Category
from leastwise.features.terms.date import Date, DatePart, Hour, Month, Weekday
from leastwise.features.terms.key import Key
from leastwise.features.terms.levels import Levels
from leastwise.features.terms.number import Number, PlainNumbers, Power
from leastwise.features.views.effects import Effect
from leastwise.features.views.view import View
from leastwise.tables.names import Finder

# Beside a method that shrinks levels by itself, linear candidates get no more dummies than this,
# and no more cells of them.
_MOST_DUMMIES = 400
_MOST_DUMMY_CELLS = 10_000_000


@dataclass
class Recipe:
    """The terms of a fit, and what a formula says of them. Both views are made from it."""

    terms: Sequence[Term]  # of both views
    extras: Sequence[Term] = ()  # of the expanded view alone
    effects: tuple[Effect, ...] | None = None
    # The terms that the unexpanded view bends. None stands for every number and date.
    curves: frozenset[int] | None = None
    smooths: Sequence[str] = ()  # the terms that a formula wrote as s(x)
    offsets: tuple[Scalar, ...] = ()  # the exposure, and what a formula wrote as offset(x)
    keys: Sequence[Key] = ()
    # Of a formula's [d ~ z]: the right side, and the columns that it stands in for.
    instruments: Sequence[Term] = ()
    instrument_effects: tuple[Effect, ...] | None = None
    endogenous: frozenset[str] = frozenset()

    @property
    def kept_keys(self) -> tuple[Key, ...]:
        """The keys that a model keeps, since its predictions depend on them."""
        return tuple(key for key in self.keys if key.role != "cluster")

    def unexpanded(self, options: TableOptions) -> View:
        """Arrange the terms as one column each, for a method that makes its own basis."""
        for effect in self.effects or ():
            if len(effect) > 2:
                name = quoted(":".join(self.terms[place].name for place in effect))
                raise InvalidRequest(f"additive takes pairs, not {name}. Take it out of `formula`.")
        terms = list(_pooled(self.terms, options.max_levels))
        for place, term in enumerate(terms):
            if isinstance(term, Scalar) and (self.curves is None or place in self.curves):
                terms[place] = term = replace(term, curved=True)
            if isinstance(term, Date) and options.date_parts is False:
                terms[place] = replace(term, cyclic=False)
        keys, offsets = self.kept_keys, self.offsets
        return View((*terms,), self.effects, expanded=False, keys=keys, offsets=offsets).checked()

    def expanded(self, options: TableOptions, imputed: Collection[str], intercept: bool) -> View:
        """Arrange the terms as dummies, powers and products, for a linear method."""
        if self.smooths:
            raise InvalidRequest(
                f"Only additive can fit {listed(self.smooths)}. Send method=additive, or write a "
                "line or powers in `formula`.",
                fixes=[Fix("method", "additive")],
            )
        terms = _with_baselines(self.terms, options.baseline) if options.baseline else self.terms
        terms, effects = _pooled(terms, options.max_levels), self.effects
        crossed = len(terms) if options.interactions else 0
        intercept = intercept or has_column_of_ones(terms)
        gaps = gapped_columns(terms, imputed) if imputed else ()
        if extras := [term for term in self.extras if _is_informative(term, terms)]:
            alone = [(place,) for place in range(len(terms), len(terms) + len(extras))]
            terms, effects = (*terms, *extras), effects and (*sorted([*effects, *alone], key=len),)
        keys, offsets = self.kept_keys, self.offsets
        return View(terms, effects, crossed, gaps, intercept, keys=keys, offsets=offsets).checked()


def plain_term(name: str, kind: Reads, options: TableOptions) -> Term:
    if kind == "category":
        return Category(name, cased=options.cased)
    return Date(name) if kind == "date" else Number(name)


def recipe_of(kinds: Mapping[str, Reads], options: TableOptions, purpose: Purpose) -> Recipe:
    """Make the recipe of a fit without a formula, from its features' kinds."""
    terms: Sequence[Term]
    if set(kinds.values()) == {"number"}:
        terms = PlainNumbers(list(kinds), [Spread()] * len(kinds))
    else:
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


def _is_informative(extra: Term, terms: Sequence[Term]) -> bool:
    """Tell whether to keep a term. Within one period, a part of a date only repeats the trend."""
    if not isinstance(extra, DatePart):
        return True
    return can_recur(extra, terms) and bool(extra.slots(full=False))


def can_recur(part: DatePart, terms: Sequence[Term]) -> bool:
    """Tell whether the rows span more than the part's period, at steps that can show it."""
    date = next(term for term in terms if isinstance(term, Date) and term.column == part.column)
    is_by_chance = isinstance(part, Weekday) and date.is_monthly
    return date.seen.high - date.seen.low > part.period and not is_by_chance


def gapped_columns(terms: Sequence[Term], lacking: Collection[str]) -> tuple[str, ...]:
    """List the terms' own columns that have gaps, given the table's columns that have."""
    gapped = (t.column for t in terms if any(name in lacking for name in (t.column, *t.inputs)))
    return tuple(dict.fromkeys(gapped))


def has_column_of_ones(terms: Sequence[Term]) -> bool:
    """Tell whether a constant column stands in for the intercept."""
    return any(t.plain and isinstance(t, Scalar) and t.seen.low == t.seen.high != 0 for t in terms)


def affordable_levels(terms: Sequence[Term], rows: int) -> int | None:
    """Return the most levels that each category may keep, or None if there is no category."""
    sizes = [len(term.levels) for term in terms if isinstance(term, Category)]
    if not sizes:
        return None
    budget = min(_MOST_DUMMIES, _MOST_DUMMY_CELLS // rows, limits().max_terms // 2)
    caps = range(2, _MOST_DUMMIES + 1)
    found = bisect_right(caps, budget, key=lambda cap: sum(min(s, cap) - 1 for s in sizes))
    return caps[max(0, found - 1)]


def _pooled(terms: Sequence[Term], most: int | None) -> Sequence[Term]:
    if most is None or isinstance(terms, PlainNumbers):
        return terms
    return tuple(term.at_most(most) if isinstance(term, Category) else term for term in terms)


def pooled_notes(view: View) -> list[Note]:
    if not (names := [term.name for term in view.categorical.values() if term.pooled]):
        return []
    message = f"The rarest levels of {listed(names)} were pooled as (other); see `max_levels`"
    return [Note(code="levels_pooled", message=message)]


def _with_baselines(terms: Sequence[Term], baselines: Sequence[str]) -> Sequence[Term]:
    terms = list(terms)
    places = {t.column: p for p, t in enumerate(terms) if isinstance(t, Category)}
    places |= {t.name: p for p, t in enumerate(terms) if isinstance(t, Levels)}
    finder = Finder(list(places))
    for asked in baselines:
        # Both a name and a level may hold an equals sign.
        cuts = [(asked[:at], asked[at + 1 :]) for at, sign in enumerate(asked[:200]) if sign == "="]
        found = [(at, level) for name, level in cuts if (at := finder.find(name)) is not None]
        if not found:
            hint = finder.hint(cuts[0][0]) if cuts and places else "Write it as city=Oslo."
            raise InvalidRequest(
                f"`baseline` has {quoted(asked)}, which does not name a category of the model. "
                f"{hint} A column of numbers needs `categorical` too.",
                errors=[(["baseline"], "names no category")],
                fixes=[Fix("baseline")],
            )
        place = places[finder.names[found[0][0]]]
        term = terms[place]
        assert isinstance(term, Levels)
        if term.baseline is not None:
            raise InvalidRequest(
                f"`baseline` names {quoted(term.name)} twice. Give it one level.",
                errors=[(["baseline"], "names a category twice")],
                fixes=[Fix("baseline")],
            )
        terms[place] = term.measured_from(" ".join(found[0][1].split()))
    return tuple(terms)
