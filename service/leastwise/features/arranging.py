"""From learned terms to a view of them: pooled levels, baselines, and the parts of dates."""

from bisect import bisect_right
from collections.abc import Sequence
from dataclasses import replace

from leastwise.core.errors import InvalidData, InvalidRequest, Note, listed, quoted
from leastwise.core.work import limits
from leastwise.features.options import TableOptions
from leastwise.features.recipe import Recipe
from leastwise.features.terms.base import Scalar, Term
from leastwise.features.terms.category import Category
from leastwise.features.terms.date import Date
from leastwise.features.terms.date_part import DatePart
from leastwise.features.terms.levels import Levels
from leastwise.features.view import View
from leastwise.tables.names import Finder, repeated

# Beside a method that shrinks levels by itself, linear candidates get no more dummies than this,
# and no more cells of them.
_MOST_DUMMIES = 400
_MOST_DUMMY_CELLS = 10_000_000


def unexpanded_view(recipe: Recipe, options: TableOptions) -> View:
    for effect in recipe.effects or ():
        if len(effect) > 2:
            name = quoted(":".join(recipe.terms[place].name for place in effect))
            raise InvalidRequest(f"additive takes pairs, not {name}. Take it out of `formula`.")
    terms = [
        replace(term, curved=True)
        if isinstance(term, Scalar) and (recipe.curves is None or place in recipe.curves)
        else term
        for place, term in enumerate(_pooled(recipe.terms, options.max_levels))
    ]
    return checked(View(tuple(terms), recipe.effects, expanded=False))


def expanded_view(
    recipe: Recipe, options: TableOptions, gaps: Sequence[str], *, intercept: bool
) -> View:
    if recipe.smooths:
        raise InvalidRequest(
            f"Only additive can fit {listed(recipe.smooths)}. Send method=additive, or write a "
            "line or powers in `formula`."
        )
    terms = _pooled(_with_baselines(recipe.terms, options.baseline or ()), options.max_levels)
    spans = {t.column: t.seen.high - t.seen.low for t in terms if isinstance(t, Date)}
    # Within one turn of its period, a part of a date only repeats the trend.
    extras = [
        term
        for term in recipe.extras
        if not isinstance(term, DatePart)
        or (spans[term.column] > term.period and len(term.slots(full=False)))
    ]
    effects = recipe.effects
    if effects is not None:
        alone = [(place,) for place in range(len(terms), len(terms) + len(extras))]
        effects = tuple(sorted([*effects, *alone], key=len))
    crossed = len(terms) if options.interactions else 0
    intercept = intercept or any(map(_is_column_of_ones, terms))
    return checked(View((*terms, *extras), effects, crossed, tuple(gaps), intercept))


def _is_column_of_ones(term: Term) -> bool:
    return term.plain and isinstance(term, Scalar) and term.seen.low == term.seen.high != 0


def affordable_levels(terms: Sequence[Term], rows: int) -> int | None:
    """The most levels that each category may keep, or None if there is no category."""
    sizes = [len(term.levels) for term in terms if isinstance(term, Category)]
    if not sizes:
        return None
    budget = min(_MOST_DUMMIES, _MOST_DUMMY_CELLS // rows, limits().max_terms // 2)
    caps = range(2, _MOST_DUMMIES + 1)
    found = bisect_right(caps, budget, key=lambda cap: sum(min(s, cap) - 1 for s in sizes))
    return caps[max(0, found - 1)]


def _pooled(terms: Sequence[Term], most: int | None) -> Sequence[Term]:
    if most is None:
        return terms
    return [term.at_most(most) if isinstance(term, Category) else term for term in terms]


def pooled_notes(view: View) -> list[Note]:
    names = [term.name for term in view.categorical.values() if term.pooled]
    message = f"The rarest levels of {listed(names)} were pooled as (other); see `max_levels`"
    return [Note(code="levels_pooled", message=message)] if names else []


def _with_baselines(terms: Sequence[Term], baselines: Sequence[str]) -> Sequence[Term]:
    if not baselines:
        return terms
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
            )
        place = places[finder.names[found[0][0]]]
        term = terms[place]
        assert isinstance(term, Levels)
        if term.baseline is not None:
            raise InvalidRequest(
                f"`baseline` names {quoted(term.name)} twice. Give it one level.",
                errors=[(["baseline"], "names a category twice")],
            )
        terms[place] = term.measured_from(" ".join(found[0][1].split()))
    return terms


def checked(view: View) -> View:
    view.check_count()
    if not view.names:
        features = list(dict.fromkeys(term.column for term in view.terms))
        raise InvalidData(
            f"In the rows that can be used, {listed(features)} never varies, so there is "
            "nothing to predict from. Add rows or features.",
            columns=features[:20],
        )
    if twice := repeated(view.names):
        raise InvalidData(
            f"Two terms would both be named {listed(twice)}. Rename the column that has ^, : or = "
            "in its name, or leave it out with `exclude`.",
            columns=twice[:20],
        )
    return view
