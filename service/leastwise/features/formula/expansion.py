"""From a formula to a table's columns, terms and products (Wilkinson and Rogers 1973)."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from typing import Any

from leastwise.core.errors import Fix, InvalidRequest, LimitExceeded, quoted
from leastwise.core.work import checkpoint, limits
from leastwise.features.formula.syntax import (
    AS_IS,
    SMOOTH,
    Factor,
    Formula,
    Node,
    Operation,
    Symbol,
    leaves,
    parse,
)
from leastwise.features.options import Purpose, TableOptions
from leastwise.features.request import Request, resolve
from leastwise.features.terms import TERMS
from leastwise.features.terms.base import Reads, Scalar, Term
from leastwise.features.terms.category import Category
from leastwise.features.terms.power import Power
from leastwise.features.views.effects import MAX_FACTORS, Effect
from leastwise.features.views.recipe import Recipe, extra_terms, plain_term
from leastwise.tables.names import Finder
from leastwise.tables.table import Table

# Products in order of appearance, each once whatever the order of its factors.
_Effects = dict[frozenset[int], Effect]

# A formula says what these would.
_REPLACED = ("features", "degree", "interactions")
_HOLDS = {"number": "numbers", "category": "text or categories", "date": "dates"}
# Products that may be formed on the way, for each term that a model may have.
_STEPS_A_TERM = 20


@dataclass(frozen=True)
class Bound:
    """A formula whose names have been found in a table."""

    formula: Formula
    request: Request
    columns: Mapping[str, str]  # each name in the formula, and the table's own for that column


def bind(text: str, table: Table, options: TableOptions, given: Mapping[str, Any]) -> Bound:
    formula, names = parse(text), table.names
    finder = Finder(names)
    for name in options.model_dump(include={*_REPLACED}, exclude_defaults=True):
        message = f"A formula chooses the terms, so it cannot go with `{name}`. Leave one out."
        raise InvalidRequest(
            message, errors=[([name], "cannot go with a formula")], fixes=[Fix(name)]
        )

    def find(factor: Factor) -> int:
        if (column := finder.find(factor.name)) is None:
            message = f"{quoted(factor.name)} is not a column. {finder.hint(factor.name)}"
            raise formula.mistake(factor.at, message, factor.name)
        return column

    if (target := formula.target) is not None:
        name = target.name if table.y is not None else names[find(target)]
        if options.target is not None and Finder([name]).find(options.target) is None:
            message = f"The target is {quoted(name)}, and `target` names another. Leave it out."
            error = formula.mistake(target.at, message)
            error.fixes = [Fix("target")]
            raise error
        options = options.model_copy(update={"target": name})
    request = resolve(table, options, given)
    parts = {column: f"the `{role}` column" for role, column in request.roles.items()}
    usable = {*request.candidates, *(request.key_columns - parts.keys())}
    asked, columns = dict[int, None](), {}
    for leaf, kept in leaves(formula.terms):
        if isinstance(leaf, Factor):
            column = find(leaf)
            columns[leaf.name] = names[column]
            if kept and column not in usable:
                part = parts.get(column, "in `exclude`")
                message = f"{quoted(leaf.name)} is {part}, so it cannot be a feature too."
                raise formula.mistake(leaf.at, message, names[column])
            if kept:
                asked[column] = None
    has_dot = any(
        isinstance(leaf, Symbol) and leaf.text == "." for leaf, _ in leaves(formula.terms)
    )
    candidates = list(dict.fromkeys([*request.candidates, *asked]) if has_dot else asked)
    if not candidates:
        raise formula.mistake(len(text), "There is no column to predict from. Add one.")
    request = replace(request, candidates=candidates, asked=request.asked.union(asked))
    return Bound(formula, request, columns)


def formula_recipe(
    bound: Bound, kinds: Mapping[str, Reads], options: TableOptions, purpose: Purpose
) -> Recipe:
    expansion = _Expansion(bound, kinds, options, purpose)
    effects = sorted(expansion.of(bound.formula.terms).values(), key=len)
    if not effects:
        message = "No term is left to predict from. Add one."
        raise bound.formula.mistake(len(bound.formula.text), message)
    used = {old: new for new, old in enumerate(dict.fromkeys(p for own in effects for p in own))}
    terms = [expansion.terms[place] for place in used]
    alone = {effect[0] for effect in effects if len(effect) == 1}
    dotted = [expansion.terms[place].column for place in sorted(alone & expansion.dotted)]
    names = {term.name for term in terms}
    extras = extra_terms({name: kinds[name] for name in dotted}, options, purpose)
    return Recipe(
        terms,
        [term for term in extras if term.name not in names],
        tuple(tuple(used[place] for place in effect) for effect in effects),
        curves=frozenset(used[p] for p in used.keys() & (expansion.smooth | expansion.dotted)),
        smooths=[expansion.terms[place].name for place in used if place in expansion.smooth],
    )


class _Expansion:
    def __init__(
        self, bound: Bound, kinds: Mapping[str, Reads], options: TableOptions, purpose: Purpose
    ) -> None:
        self.formula, self.columns = bound.formula, bound.columns
        self.kinds, self.options, self.purpose = kinds, options, purpose
        self.terms: list[Term] = []
        self.places: dict[Term, int] = {}
        self.smooth: set[int] = set()
        self.dotted: set[int] = set()
        self.steps = 0

    def of(self, node: Node) -> _Effects:
        if isinstance(node, Factor):
            return _alone(self.factor(node))
        if not isinstance(node, Operation):
            if node.text != ".":
                message = (
                    f"{node.text} stands for the intercept, and can only be a term of its own."
                )
                raise self.formula.mistake(node.at, message)
            return _alone(self.dot())
        effects: _Effects = {}
        for position, (sign, operand) in enumerate(zip(node.signs, node.operands, strict=True)):
            other = self.of(operand)
            self.spend(len(other))
            if sign == "-":
                for key in other:
                    effects.pop(key, None)
            elif sign.startswith("^"):
                effects = dict(other)
                for _ in range(1, min(int(sign[1:]), len(other))):
                    _add(effects, self.products(effects, other, node.at))
            elif sign == "+" or not position:
                _add(effects, other)
            elif sign == ":":
                effects = self.products(effects, other, node.at)
            else:
                products = self.products(effects, other, node.at)
                _add(_add(effects, other), products)
        return effects

    def spend(self, steps: int) -> None:
        checkpoint()
        self.steps += steps
        if self.steps > _STEPS_A_TERM * limits().max_terms:
            raise LimitExceeded(
                f"The formula multiplies out to far more than {limits().max_terms:,} terms "
                "(LEASTWISE_MAX_TERMS). Use fewer products."
            )

    def products(self, left: _Effects, right: _Effects, at: int) -> _Effects:
        self.spend(len(left) * len(right))
        found: _Effects = {}
        for first, effect in left.items():
            for second, other in right.items():
                if (key := first | second) not in found:
                    if len(key) > MAX_FACTORS:
                        message = f"A product may have at most {MAX_FACTORS} factors."
                        raise self.formula.mistake(at, message)
                    found[key] = tuple(dict.fromkeys(effect + other))
        return found

    def place(self, term: Term, spelling: str | None = None) -> int:
        """One term may be written in two ways, as x^2 and I(x^2) are. The first names it."""
        if term not in self.places:
            self.places[term] = len(self.terms)
            self.terms.append(term)
        place = self.places[term]
        if spelling and self.terms[place].spelling is None:
            self.terms[place] = replace(term, spelling=spelling)
        return place

    def dot(self) -> list[int]:
        """As in R, it holds x beside log(x). But x beside C(x) would repeat it."""
        factors = [f for f, kept in leaves(self.formula.terms) if kept and isinstance(f, Factor)]
        as_levels = {self.columns[f.name] for f in factors if f.function == Category.function}
        self.spend(len(self.kinds) + len(factors))
        places = [
            self.place(plain_term(name, "category" if name in as_levels else kind, self.options))
            for name, kind in self.kinds.items()
            if kind != "date" or self.purpose.uses_dates(self.options)
        ]
        self.dotted.update(places)
        return places

    def factor(self, factor: Factor) -> list[int]:
        name, function = self.columns[factor.name], factor.function
        if name not in self.kinds:
            return []  # it is only taken away, and was not usable anyway
        plain = plain_term(name, self.kinds[name], self.options)
        if function == Category.function:
            return [self.place(plain_term(name, "category", self.options), f"C({name})")]
        if factor.exponent > 1:
            self.require(factor, isinstance(plain, Scalar), "A power", "number")
            power = Power(name, factor.exponent)
            return [self.place(power, f"I({power.name})" if function else None)]
        if function in (None, AS_IS):
            return [self.place(plain)]
        if function == SMOOTH:
            self.require(factor, isinstance(plain, Scalar), "s()", "number")
            self.smooth.add(place := self.place(plain, f"s({name})"))
            return [place]
        kind = next(kind for kind in TERMS.values() if kind.function == function)
        self.require(factor, plain.reads == kind.reads, f"{function}()", kind.reads)
        return [self.place(kind(name))]

    def require(self, factor: Factor, holds: bool, what: str, needs: Reads) -> None:
        if not holds:
            name = self.columns[factor.name]
            has = _HOLDS[self.kinds[name]]
            message = f"{what} takes {_HOLDS[needs]}, and {quoted(name)} holds {has}."
            raise self.formula.mistake(factor.at, message, name)


def _alone(places: Iterable[int]) -> _Effects:
    return {frozenset([place]): (place,) for place in places}


def _add(effects: _Effects, more: _Effects) -> _Effects:
    for key, effect in more.items():
        effects.setdefault(key, effect)
    return effects
