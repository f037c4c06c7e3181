"""The expansion of a formula into terms and their products (Wilkinson and Rogers 1973)."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace

from leastwise.core.errors import LimitExceeded, quoted
from leastwise.core.work import checkpoint, limits
from leastwise.features.formula.factors import AS_IS, OFFSET, POLYNOMIAL, SMOOTH, Factor
from leastwise.features.formula.syntax import Combination, Formula, Node, Symbol, leaves
from leastwise.features.options import Purpose, TableOptions
from leastwise.features.terms import TERMS
from leastwise.features.terms.arithmetic import COLUMN, Arithmetic, Step, written
from leastwise.features.terms.base import Reads, Scalar, Term, inputs_of
from leastwise.features.terms.category import Category
from leastwise.features.terms.number import Power
from leastwise.features.views.effects import MAX_FACTORS, Effect
from leastwise.features.views.recipe import Recipe, extra_terms, plain_term
from leastwise.tables.names import Finder

# Products in order of appearance, each once whatever the order of its factors.
_Effects = dict[frozenset[int], Effect]

_HOLDS = {"number": "numbers", "category": "text or categories", "date": "dates"}
# Products that may be formed on the way, for each term that a model may have.
_STEPS_A_TERM = 20


def formula_recipe(
    formula: Formula,
    finder: Finder,
    kinds: Mapping[str, Reads],
    options: TableOptions,
    purpose: Purpose,
) -> Recipe:
    """Expand a formula whose names are all among the `finder`'s columns."""
    recipe = _Expansion(formula, finder, kinds, options, purpose).recipe(formula.terms)
    others = _Expansion(formula, finder, kinds, options, purpose)
    recipe = replace(recipe, offsets=tuple(map(others.offset, formula.offsets)))
    if formula.endogenous is None or formula.instruments is None:
        return recipe
    instruments = others.recipe(formula.instruments)
    endogenous = _endogenous_columns(others, formula.endogenous, instruments)
    return replace(
        recipe,
        smooths=recipe.smooths or instruments.smooths,
        instruments=instruments.terms,
        instrument_effects=instruments.effects,
        endogenous=endogenous,
    )


def _endogenous_columns(expansion: "_Expansion", left: Node, instruments: Recipe) -> frozenset[str]:
    """Find the columns on the left of [d ~ z] that the instruments stand in for.

    Every term that is made of one is endogenous, so that d:w beside [d ~ z] is not taken on trust.
    A column that the left only shares, as cpi in [I(price / cpi) ~ z] + I(wage / cpi), is not one.
    """
    formula = expansion.formula
    assert isinstance(formula.terms, Combination)

    def effects(node: Node) -> list[list[Term]]:
        return [[expansion.terms[place] for place in own] for own in expansion.of(node).values()]

    pairs = zip(formula.terms.operands, formula.terms.signs, strict=True)
    named = [n for n, sign in pairs if sign == "+" and n is not left and not isinstance(n, Symbol)]
    inside = effects(left)
    sole = {own[0] for own in map(inputs_of, inside) if len(own) == 1}
    exogenous = set(inputs_of(instruments.terms))
    for own in (inputs_of(terms) for node in named for terms in effects(node)):
        exogenous |= set(own) - (sole if len(own) > 1 else set())
    endogenous = expansion.named_in(left) - exogenous
    for terms in inside:
        if endogenous.isdisjoint(inputs_of(terms)):
            message = (
                f"{quoted(':'.join(term.name for term in terms))} is endogenous here, so its "
                "column cannot also be an instrument or a term outside the brackets."
            )
            raise formula.mistake(left.at, message, *inputs_of(terms))
    return frozenset(endogenous)


@dataclass
class _Expansion:
    """The terms that a formula's parts stand for, each under one place."""

    formula: Formula
    finder: Finder
    kinds: Mapping[str, Reads]
    options: TableOptions
    purpose: Purpose

    def __post_init__(self) -> None:
        self.terms: list[Term] = []
        self.places: dict[Term, int] = {}
        self.smooth: set[int] = set()  # the places of what s() made
        self.dotted: set[int] = set()  # and of what the dot made
        self.steps = 0

    def column(self, factor: Factor) -> str:
        """Give the table's own name for a factor's column."""
        return self.finder.names[self.finder.require(factor.name, "formula")]

    def named_in(self, node: Node | None) -> set[str]:
        """Give the columns that a part of the formula adds."""
        factors = [leaf for leaf, kept in leaves(node) if kept and isinstance(leaf, Factor)]
        return {self.column(column) for own in factors for column in own.columns}

    def recipe(self, node: Node) -> Recipe:
        if not (effects := sorted(self.of(node).values(), key=len)):
            message = "No term is left to predict from. Add one."
            raise self.formula.mistake(len(self.formula.text), message)
        places = dict.fromkeys(place for effect in effects for place in effect)
        used = {old: new for new, old in enumerate(places)}
        terms = [self.terms[place] for place in used]
        alone = {effect[0] for effect in effects if len(effect) == 1}
        dotted = [self.terms[place].column for place in sorted(alone & self.dotted)]
        names = {term.name for term in terms}
        extras = extra_terms({n: self.kinds[n] for n in dotted}, self.options, self.purpose)
        return Recipe(
            terms,
            [term for term in extras if term.name not in names],
            tuple(tuple(used[place] for place in effect) for effect in effects),
            curves=frozenset(used[place] for place in used.keys() & (self.smooth | self.dotted)),
            smooths=[self.terms[place].name for place in used if place in self.smooth],
        )

    def of(self, node: Node) -> _Effects:
        if isinstance(node, Factor):
            return _alone(self.factor(node))
        if not isinstance(node, Combination):
            if node.text != ".":
                fault = "stands for the intercept, and can only be a term of its own."
                raise self.formula.mistake(node.at, f"{node.text} {fault}")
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

    def place(self, term: Term, spelling: str | None = None, part_of: str | None = None) -> int:
        """Find or add a term. One written in two ways, as x^2 and I(x^2), takes the first name."""
        if term not in self.places:
            self.places[term] = len(self.terms)
            self.terms.append(term)
        known = self.terms[place := self.places[term]]
        if spelling or part_of:
            names = {"spelling": known.spelling or spelling, "part_of": known.part_of or part_of}
            self.terms[place] = replace(known, **names)  # type: ignore[arg-type]
        return place

    def dot(self) -> list[int]:
        """List every column but offsets and instruments. As in R, x stays beside log(x)."""
        formula, named_in = self.formula, self.named_in
        factors = [f for f, kept in leaves(formula.terms) if kept and isinstance(f, Factor)]
        as_levels = {self.column(f) for f in factors if f.function == Category.function}
        apart = named_in(formula.instruments).union(*map(named_in, formula.offsets))
        apart -= named_in(formula.terms)
        self.spend(len(self.kinds) + len(factors))
        places = [
            self.place(plain_term(name, "category" if name in as_levels else kind, self.options))
            for name, kind in self.kinds.items()
            if name not in apart and (kind != "date" or self.purpose.uses_dates(self.options))
        ]
        self.dotted.update(places)
        return places

    def factor(self, factor: Factor) -> list[int]:
        name, function = self.column(factor), factor.function
        if any(self.column(column) not in self.kinds for column in factor.columns):
            return []  # it is only taken away, and was not usable anyway
        if function == OFFSET:
            raise self.formula.mistake(factor.at, "offset() must be added as a term of its own.")
        if function == Category.function:
            return [self.place(plain_term(name, "category", self.options), f"C({name})")]
        if function == POLYNOMIAL:
            whole = f"poly({written(self.arithmetic(factor, 'poly()'))}, {factor.exponent})"
            powers = range(1, factor.exponent + 1)
            return [self.place(self.power(factor, power), part_of=whole) for power in powers]
        if function == SMOOTH:
            spelling = f"s({written(self.arithmetic(factor, 's()'))})"
            self.smooth.add(place := self.place(self.power(factor, 1), spelling))
            return [place]
        if function in (None, AS_IS):
            term = self.power(factor, factor.exponent)
            is_wrapped = function and isinstance(term, Power)
            return [self.place(term, f"I({term.name})" if is_wrapped else None)]
        kind = next(kind for kind in TERMS.values() if kind.function == function)
        self.require(factor, f"{function}()", kind.reads)
        return [self.place(kind(name))]

    def power(self, factor: Factor, exponent: int) -> Term:
        """Make the term for a power, perhaps the first, of a factor's column or arithmetic."""
        name = self.column(factor)
        if factor.steps:
            power: list[Step] = [float(exponent), "^"] if exponent > 1 else []
            return Arithmetic.of(self.arithmetic(factor, "Arithmetic") + power)
        if exponent == 1:
            return plain_term(name, self.kinds[name], self.options)
        self.require(factor, "A power", "number", "date")
        return Power(name, exponent)

    def arithmetic(self, factor: Factor, what: str) -> list[Step]:
        """Give a factor's steps with the table's names. A date counts as its days."""
        for column in factor.columns:
            self.require(column, what, "number", "date")
        return [
            COLUMN + self.column(step) if isinstance(step, Factor) else step
            for step in factor.steps or [factor]
        ]

    def offset(self, factor: Factor) -> Scalar:
        steps = self.arithmetic(factor, "offset()")
        return replace(Arithmetic.of(steps), spelling=f"offset({written(steps)})")

    def require(self, factor: Factor, what: str, *kinds: Reads) -> None:
        """Refuse a factor whose column is of none of these kinds."""
        if self.kinds[name := self.column(factor)] not in kinds:
            has = _HOLDS[self.kinds[name]]
            message = f"{what} takes {_HOLDS[kinds[0]]}, and {quoted(name)} holds {has}."
            message += " Cross a category with a number as g:x." * (what == "Arithmetic")
            raise self.formula.mistake(factor.at, message, name)


def _alone(places: Iterable[int]) -> _Effects:
    return {frozenset([place]): (place,) for place in places}


def _add(effects: _Effects, more: _Effects) -> _Effects:
    for key, effect in more.items():
        effects.setdefault(key, effect)
    return effects
