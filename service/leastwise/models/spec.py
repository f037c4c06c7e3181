"""All the options of a fit, or of a study, as one checked value.

Every front parses what its user sent into a spec. A new option is a field of one of the models in
`GROUPS` or `VARIANTS`, from which the OpenAPI document, `--help` and the page's form are drawn.
"""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, ClassVar, Self

import numpy as np
from pydantic import BaseModel

from leastwise.core.errors import Fix, InvalidRequest
from leastwise.engine.comparison.bias_variance import Resampling
from leastwise.engine.methods import METHODS, Method
from leastwise.engine.options import refusal
from leastwise.engine.resampling.plan import FoldPlan
from leastwise.features.formula.syntax import Formula
from leastwise.features.formula.syntax import parse as parse_formula
from leastwise.features.options import MAX_FORMULA_LENGTH, KeyedOptions, Keys, Roles, TableOptions
from leastwise.models.measurement import FitOutput
from leastwise.models.options.methods import Candidates, NamedOrAuto, finish, take_method
from leastwise.models.options.roles import Groups, Time, Truth, Weights, take_roles
from leastwise.models.options.sent import SentOptions
from leastwise.models.training import Views
from leastwise.tables.table import Table

Models = Sequence[type[BaseModel]]

_NOT_LEAST_SQUARES = ("family", "increasing", "decreasing")
_EACH_METHOD: Mapping[str, Models] = {name: [method] for name, method in METHODS.items()}


@dataclass(frozen=True)
class Spec(ABC):
    """What fits and studies share: the columns, the methods, and the rows to hold out."""

    table: TableOptions
    roles: Roles
    method: Method | None  # None where the candidates are compared
    candidates: list[Method]
    plan: FoldPlan | None  # None holds out only the rows that the method needs

    # The options that it always takes, and those that it takes with each value of `method`.
    GROUPS: ClassVar[Models]
    VARIANTS: ClassVar[Mapping[str, Models]]

    @classmethod
    def of(cls, sent: SentOptions) -> Self:
        """Validate the options, which stay in `sent`."""
        sent = sent.copy()
        formula = _imply_from_formula(sent)
        spec = cls._taken_from(sent)
        if formula and formula.instruments:
            _check_instruments(spec)
        return spec

    @classmethod
    @contextmanager
    def parsed(cls, sent: SentOptions) -> Iterator[Self]:
        """Give the spec to a block, whose errors then keep only the fixes that suit it."""
        with sent.checking_fixes(cls.of):
            yield cls.of(sent)

    @classmethod
    @abstractmethod
    def _taken_from(cls, sent: SentOptions) -> Self: ...

    def views(self, table: Table) -> Views:
        """Read the table for its method, or for its candidates."""
        methods = [self.method] if self.method else self.candidates
        in_time = self.plan is not None and self.plan.looks_forward
        return Views(
            table, self.table, self.roles, methods, comparing=not self.method, in_time=in_time
        )


@dataclass(frozen=True)
class FitSpec(Spec):
    """The options of a fit. Without a `method`, the best of the `candidates` is chosen."""

    table: KeyedOptions
    output: FitOutput

    GROUPS = (TableOptions, Keys, Weights, Groups, Time, FoldPlan, FitOutput)
    VARIANTS = {**_EACH_METHOD, "auto": [Candidates]}  # noqa: RUF012

    @classmethod
    def _taken_from(cls, sent: SentOptions) -> Self:
        name = sent.take(NamedOrAuto).method
        method = None if name == "auto" else sent.take(METHODS[name])
        candidates = [] if method else sent.take(Candidates).for_auto()
        is_tested = sent.mentions(FoldPlan) or sent.mentions(Groups)
        roles = take_roles(sent, Weights, Groups, Time)
        plan = _take_plan(sent, roles)
        table, output = sent.take(KeyedOptions), sent.take(FitOutput)
        finish(sent, method)
        if table.by is not None:
            _check_members(table, [method] if method else candidates)
        elif table.key_names:
            _check_panel(table, method)
        if plan.tuned_from is not None and (table.by or table.absorb):
            reason = "repeats a comparison of single models, so it cannot go with `by` or `absorb`"
            raise refusal("tuned_from", reason, "Leave it out", Fix("tuned_from"))
        output.require_method(method)
        asked = plan if is_tested or roles.time is not None else None
        return cls(table, roles, method, candidates, asked, output)

    def as_json(self) -> dict[str, Any]:
        """Write the options of a request that gives this spec."""

        def of_method(method: Method) -> dict[str, Any]:
            return {"method": method.method} | method.model_dump(exclude_unset=True)

        chosen = {"method": "auto", "candidates": list(map(of_method, self.candidates))}
        options = of_method(self.method) if self.method else chosen
        if self.plan:
            options |= self.plan.model_dump()
        for role, source in self.roles.given().items():
            options[role] = source.tolist() if isinstance(source, np.ndarray) else source
        for group in (self.table, self.output):
            options |= group.model_dump(exclude_defaults=True)
        return options


@dataclass(frozen=True)
class ComparisonSpec(Spec):
    """The options of a ranking of methods."""

    plan: FoldPlan

    GROUPS = (Candidates, TableOptions, Weights, Groups, Time, FoldPlan)
    VARIANTS = {"": ()}  # noqa: RUF012

    @classmethod
    def _taken_from(cls, sent: SentOptions) -> Self:
        candidates, roles = sent.take(Candidates).methods(), take_roles(sent, Weights, Groups, Time)
        spec = cls(sent.take(TableOptions), roles, None, candidates, _take_plan(sent, roles))
        finish(sent, None)
        return spec


@dataclass(frozen=True)
class BiasVarianceSpec(Spec):
    """The options of a bootstrap of one method's bias and variance."""

    method: Method
    resampling: Resampling

    GROUPS = (Resampling, TableOptions, Weights, Truth)
    VARIANTS = _EACH_METHOD

    @classmethod
    def _taken_from(cls, sent: SentOptions) -> Self:
        method, roles = take_method(sent), take_roles(sent, Weights, Truth)
        spec = cls(sent.take(TableOptions), roles, method, [], None, sent.take(Resampling))
        finish(sent, method)
        return spec


def _imply_from_formula(sent: SentOptions) -> Formula | None:
    """Parse any formula, which also sets the method's intercept and transform."""
    text = sent.peek("formula")
    if not isinstance(text, str) or len(text) > MAX_FORMULA_LENGTH:
        return None
    formula = parse_formula(text)
    if formula.intercept is not None:
        sent.imply("intercept", formula.intercept, "The formula")
    if formula.target and formula.target.function:
        sent.imply("transform", formula.target.function, "The formula's left side")
    return formula


def _take_plan(sent: SentOptions, roles: Roles) -> FoldPlan:
    if roles.time is not None:
        if sent.peek("split") == "random":
            raise InvalidRequest(
                "`time` implies split=time. Leave out `split`, or leave out `time`.",
                fixes=[Fix("split"), Fix("time")],
            )
        sent.defaults["split"] = "time"
    return sent.take(FoldPlan)


def _asks_for(method: Method, option: str) -> bool:
    """Tell whether an option makes the method more than plain least squares."""
    return method.option(option) not in (None, [], "classic", "gaussian")


def _check_members(keys: Keys, methods: list[Method]) -> None:
    """Refuse what cannot go with `by`."""
    clashing: list[str] = [name for name in keys.key_names if name != "by"]
    clashing += ["covariance" for method in methods if _asks_for(method, "covariance")]
    for name in clashing:
        reason = f"cannot go with `{name}`: members have no absorbed effects or standard errors"
        raise refusal("by", reason, "Leave one of them out", Fix(name), Fix("by"))


def _check_instruments(spec: Spec) -> None:
    """Refuse what cannot go with a formula's [d ~ z]."""
    if not (isinstance(spec, FitSpec) and spec.method and spec.method.takes("instruments")):
        fixes = [Fix("method", "ols")] * isinstance(spec, FitSpec)
        raise refusal("formula", "has instruments, which are for a fit by ols", "Send that", *fixes)
    clashes = {
        "by": spec.table.by is not None,
        "diagnostics": spec.output.diagnostics,
        "tuned_from": spec.plan and spec.plan.tuned_from is not None,
        "transform": spec.method.option("transform") == "auto",
    } | {name: _asks_for(spec.method, name) for name in _NOT_LEAST_SQUARES}
    for name in filter(clashes.get, clashes):
        raise refusal(name, "cannot go with instruments", "Leave it out", Fix(name))


def _check_panel(keys: Keys, method: Method | None) -> None:
    """Refuse what cannot go with `absorb` or `cluster`."""
    name = "absorb" if keys.absorb else "cluster"
    if method is None or not method.takes(name):
        remedy = f"Send method=ols, or leave `{name}` out"
        raise refusal(name, "is for ols only", remedy, Fix("method", "ols"), Fix(name))
    if keys.cluster and _asks_for(method, "covariance"):
        reason = "`cluster` gives its own errors, which allow for unequal variances too"
        raise InvalidRequest(
            f"{reason}. Leave `covariance` out.",
            errors=[(["covariance"], reason)],
            fixes=[Fix("covariance")],
        )
    for option in _NOT_LEAST_SQUARES if keys.absorb else ():
        if _asks_for(method, option):
            remedy = "Make its columns features, with `categorical` if they hold numbers"
            raise refusal(name, f"cannot go with `{option}`", remedy, Fix(option), Fix(name))
    if keys.absorb and not method.intercept:
        reason = "always includes a constant, among its effects"
        raise refusal(name, reason, "Leave `intercept` out", Fix("intercept"))
    if keys.absorb and method.option("transform") == "auto":
        fixes = Fix("transform", "log"), Fix("transform", "none")
        remedy = "Send transform=log or transform=none"
        raise refusal(name, "cannot choose a transform", remedy, *fixes)
