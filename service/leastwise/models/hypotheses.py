"""Wald tests of linear hypotheses on a model's coefficients, which are parsed and never run."""

import re
from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from itertools import pairwise
from typing import Annotated, Any

import numpy as np
import scipy
from pydantic import Field

from leastwise.core.errors import InvalidRequest, listed, quoted
from leastwise.core.suggestions import near_miss
from leastwise.core.work import checkpoint, reserve
from leastwise.engine.arrays import Floats, Indices, column_norms, defined
from leastwise.engine.inference.anova import f_test
from leastwise.engine.inference.covariance import t_quantile
from leastwise.engine.options import Options
from leastwise.features.formula.tokens import MAX_NESTING, NUMBER
from leastwise.models.estimates import estimates_of
from leastwise.models.model import Model

_MOST_HYPOTHESES, _LONGEST = 500, 2_000
# A hypothesis this close to a sum of others, at unit length, only repeats them.
_REPEATED = 1e-10
_INTERCEPT_NAMES = "(intercept)", "(Intercept)", "intercept", "Intercept"
_QUOTED, _SIGN, _WORD = map(re.compile, [r"`(?:[^`]|``)+`", r"==|[-+*/()=]", r"[^\s+*/]+"])
_JOINED = re.compile(r"\w\w")

# The multiple of each coefficient, by its place after the intercept's 0, and of the number 1.
LinearForm = Mapping[int, float]
_ONE = -1


class Hypotheses(Options):
    """The linear restrictions that are to be tested together."""

    hypotheses: list[Annotated[str, Field(max_length=_LONGEST)]] = Field(
        min_length=1,
        max_length=_MOST_HYPOTHESES,
        description="Linear equations in the names of `inference.terms`, as `a = 2 * b`.",
    )


@np.errstate(all="ignore")
def wald_test(model: Model, texts: list[str]) -> dict[str, Any]:
    """Test the hypotheses together, and estimate the left side less the right of each."""
    fit, terms = estimates_of(model, "A test"), model.report.terms
    covariance, directions = fit.covariance, fit.covariance.directions()
    places = dict.fromkeys(_INTERCEPT_NAMES, 0) | {name: at for at, name in enumerate(terms, 1)}
    labels, forms = zip(*_equations(texts, places), strict=True)
    reserve(64.0 * len(forms) * len(directions), "The test")
    multiples = np.zeros((len(forms), len(directions) + 1))
    for row, form in zip(multiples, forms, strict=True):
        row[list(form)] = list(form.values())
    if len(absent := np.flatnonzero(multiples[:, :_ONE].any(axis=0) & ~directions.any(axis=1))):
        names = listed([[_INTERCEPT_NAMES[0], *terms][place] for place in absent])
        raise InvalidRequest(f"The fit did not estimate {names}, so no hypothesis can use it.")

    estimates = multiples @ np.concatenate([fit.line.intercepts, *fit.line.dense(len(terms)), [1]])
    tested, directions = _independent(multiples, labels), multiples[:, :_ONE] @ directions
    wald = covariance.wald(directions[tested], estimates[tested])
    joint = f_test("", covariance, wald, len(tested))
    errors = covariance.variances(directions) ** 0.5
    margin = t_quantile(covariance.df, 0.95) * errors
    return {name: value for name, value in joint.items() if name != "term"} | {
        "df_tests": None if covariance.df == np.inf else int(covariance.df),
        "hypotheses": labels,
        "estimates": defined(estimates),
        "std_errors": defined(errors),
        "t_values": defined(estimates / errors),
        "p_values": defined(covariance.p_of_t(estimates / errors)),
        "lower": defined(estimates - margin),
        "upper": defined(estimates + margin),
        "model": model.id,
    }


def _independent(multiples: Floats, labels: tuple[str, ...]) -> Indices:
    """Choose hypotheses that imply the others, and refuse those that cannot all hold."""
    unit = multiples / np.abs(multiples[:, :_ONE]).max(axis=1, keepdims=True)
    unit /= column_norms(unit[:, :_ONE].T)[:, None]
    triangle, order = scipy.linalg.qr(unit[:, :_ONE].T, mode="r", pivoting=True)
    rank = int(np.count_nonzero(np.abs(triangle.diagonal()) > _REPEATED))
    weights = scipy.linalg.solve_triangular(triangle[:rank, :rank], triangle[:rank, rank:])
    chosen, others = np.split(unit[order, _ONE], [rank])
    for place in order[rank:][np.abs(chosen @ weights - others) > 1e-9 * np.abs(chosen).max()]:
        raise InvalidRequest(f"{quoted(labels[place])} contradicts the other hypotheses.")
    return np.asarray(order[:rank])


def _equations(texts: list[str], places: Mapping[str, int]) -> Iterator[tuple[str, LinearForm]]:
    """Yield each equation as a form that is 0. a = b = 0 is two, and a side alone equals 0."""
    lengths, count = sorted(set(map(len, places)), reverse=True), 0
    for number, text in enumerate(texts):
        checkpoint()
        parser = _HypothesisParser(text, number, places, lengths)
        sides = parser.sides()
        for (left, first), (right, second) in pairwise(sides + [("0", {})] * (len(sides) == 1)):
            form = _added(first, second, -1)
            if not np.isfinite(list(form.values())).all() or _is_number(form):
                raise parser.mistake("It must have a coefficient, and finite numbers.")
            if (count := count + 1) > _MOST_HYPOTHESES:
                raise parser.mistake(f"A test may have at most {_MOST_HYPOTHESES} equations.")
            yield f"{left} = {right}", form


def _added(first: LinearForm, second: LinearForm, times: float) -> LinearForm:
    total = defaultdict(float, first)
    for place, multiple in second.items():
        total[place] += times * multiple
    return total


def _is_number(form: LinearForm) -> bool:
    return not any(multiple for place, multiple in form.items() if place != _ONE)


@dataclass
class _HypothesisParser:
    """A recursive-descent parser. Names may hold signs, so the longest that matches is taken."""

    text: str
    number: int  # of the hypothesis, from 0
    places: Mapping[str, int]  # of each name
    lengths: list[int]  # of the names, the longest first
    at: int = 0

    def sides(self) -> list[tuple[str, LinearForm]]:
        """Read each side of the equation, as its text and its form."""
        self._skip(0)
        sides = [self._side()]
        while self._accept("=", "=="):
            sides.append(self._side())
        if self.at < len(self.text):
            raise self.mistake("A sign such as + or = is expected.")
        return sides

    def mistake(self, message: str) -> InvalidRequest:
        where = f"Hypothesis {self.number + 1} ({quoted(self.text)}), at character {self.at + 1}"
        return InvalidRequest(
            f"{where}: {message}", errors=[(["hypotheses", self.number], message)]
        )

    def _skip(self, length: int) -> None:
        self.at = len(self.text) - len(self.text[self.at + length :].lstrip())

    def _accept(self, *signs: str) -> str | None:
        if not ((match := _SIGN.match(self.text, self.at)) and match[0] in signs):
            return None
        self._skip(len(match[0]))
        return match[0]

    def _side(self) -> tuple[str, LinearForm]:
        start, form = self.at, self._sum(0)
        return self.text[start : self.at].rstrip(), form

    def _sum(self, depth: int) -> LinearForm:
        form = self._product(depth)
        while sign := self._accept("+", "-"):
            form = _added(form, self._product(depth), 1 if sign == "+" else -1)
        return form

    def _product(self, depth: int) -> LinearForm:
        form = self._operand(depth)
        while sign := self._accept("*", "/"):
            other = self._operand(depth)
            if sign == "*" and _is_number(form):
                form, other = other, form
            number = other.get(_ONE, 0.0)
            if not _is_number(other) or (sign == "/" and not number):
                raise self.mistake("It must be linear: multiply or divide by numbers only, not 0.")
            form = _added({}, form, number if sign == "*" else 1 / number)
        return form

    def _operand(self, depth: int) -> LinearForm:
        text, at = self.text, self.at
        if depth > MAX_NESTING:
            raise self.mistake(f"Brackets may be nested at most {MAX_NESTING} deep.")
        ends = (at + n for n in self.lengths if not _JOINED.match(text, at + n - 1))
        name = next((text[at:end] for end in ends if text[at:end] in self.places), "")
        number, in_backticks = NUMBER.match(text, at), _QUOTED.match(text, at)
        if number and len(number[0]) >= len(name):
            self._skip(len(number[0]))
            return {_ONE: float(number[0])}
        if in_backticks and not name:
            name = in_backticks[0][1:-1].replace("``", "`")
        if name in self.places:
            self._skip(len(in_backticks[0] if in_backticks else name))
            return {self.places[name]: 1.0}
        if sign := self._accept("+", "-"):
            return _added({}, self._operand(depth + 1), 1 if sign == "+" else -1)
        if self._accept("("):
            form = self._sum(depth + 1)
            if not self._accept(")"):
                raise self.mistake("`)` is expected.")
            return form
        raise self._unknown(name or next(iter(_WORD.findall(text, at)), ""))

    def _unknown(self, word: str) -> InvalidRequest:
        terms = [name for name, place in self.places.items() if place]
        if levels := [name for name in terms if name.startswith(f"{word}=")]:
            advice = f"Name its levels, {listed(levels)}; `inference.anova` tests them together."
        elif close := near_miss(word, terms):
            advice = f"Did you mean {quoted(close)}?"
        else:
            advice = f"The terms are {listed(terms)}."
        found = f"{quoted(word)} is not a term" if word else "A term or a number is expected"
        return self.mistake(f"{found}. {advice}")
