"""The contract between a method and the rest of the service.

A `Method` holds options. Its `fit` tunes on a dataset and returns a `Tuned`, whose `Fit` gives a
`Predictor`, and updates and records itself. Nothing here assumes a summary or a linear model.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from keyword import iskeyword
from typing import Any, ClassVar, Self, TypeVar, cast, final

import numpy as np
from pydantic import Field, ValidationError

from leastwise.core.errors import InvalidRequest, Note
from leastwise.engine.arrays import Floats, Mask
from leastwise.engine.data.dataset import Dataset
from leastwise.engine.data.design import Design
from leastwise.engine.data.rows import Rows
from leastwise.engine.facets import Limited, LocalLines
from leastwise.engine.options import Options
from leastwise.engine.predictor.nodes import Predictor
from leastwise.engine.record import Record, RecordReader
from leastwise.engine.resampling.plan import FoldPlan
from leastwise.engine.resampling.splits import Splits
from leastwise.engine.response.family import GAUSSIAN, Family
from leastwise.engine.response.limits import Limits
from leastwise.engine.results import Description, HeldOut, ModelForm, Path, Refit

# Nearer to 1 than this, rounding blurs what a fit would do without the row.
MOST_LEVERAGE = 1 - 1e-5
_PLAIN = ModelForm()

F = TypeVar("F", bound=ABC)
# The class of a facet. mypy takes no abstract class for a `type[F]`.
Facet = Callable[..., F]


class Fit(ABC):
    """One fitted model. Rows `x` have the columns of the design that it was fitted on.

    A new kind gives its `predictor`, and can record and restore itself. The other members have
    defaults. Whatever else it can do, it offers by subclassing some of `engine.facets`.
    """

    # Its name in the stored format. Setting it registers the class for `restore_fit`.
    kind: ClassVar[str]
    _kinds: ClassVar[dict[str, type["Fit"]]] = {}

    def __init_subclass__(cls) -> None:
        if "kind" in vars(cls):
            Fit._kinds[cls.kind] = cls

    @property
    @abstractmethod
    def predictor(self) -> Predictor:
        """The target's mean in its own units, as a tree that is derived on first use."""

    @abstractmethod
    def record(self) -> Record:
        """Write all that `restore` needs, apart from the method and the design."""

    @classmethod
    @abstractmethod
    def restore(cls, stored: RecordReader, method: Any, design: Design) -> Self:
        """Rebuild the fit that wrote this record. `method` is the model's own."""

    @property
    def form(self) -> ModelForm:
        """The scale, loss and limits under which it was fitted."""
        return _PLAIN

    def variance(self, x: Floats) -> Floats:
        """Compute the fitted values' variances, in units of the noise's variance at weight 1."""
        return np.zeros(len(x))

    def hold_out(self, rows: Rows) -> HeldOut:
        """Predict training rows as if each were left out."""
        return by_leverage(self, rows)

    def finish(self, data: Dataset) -> Self:
        """Make any passes over the rows that only a model to be kept deserves."""
        return self

    def describe(self) -> Description:
        """Give its part of the report."""
        return Description()

    def update(self, data: Dataset) -> "Tuned":
        """Fit its own rows and those of `data`, with the same settings."""
        raise InvalidRequest(
            "This model cannot be updated, as that needs the earlier rows, which are not kept. "
            "Fit it again on all the rows."
        )

    def facet(self, kind: Facet[F]) -> F | None:
        """Give the fit as one of `engine.facets`, if it can do that."""
        return cast(F, self) if isinstance(self, cast(type, kind)) else None

    @final
    def predict(self, x: Floats) -> Floats:
        return self.predictor.predict(x)


def by_leverage(fit: Fit, rows: Rows, variance: Floats | None = None) -> HeldOut:
    """Predict training rows as if each were left out, by their leverages (Allen 1974).

    `variance` is that of the fits without each row. By default it follows from `fit.variance`, and
    is NaN for a row that decides its own fit.
    """
    if variance is None:
        variance = fit.variance(rows.x)
        leverage = rows.w * variance
        variance = np.where(leverage < MOST_LEVERAGE, variance / (1 - leverage), np.nan)
    link = fit.form.link
    targets, fitted = link.forward(rows.y), link.forward(fit.predict(rows.x))
    errors = (targets - fitted) * (1 + rows.w * variance)
    return HeldOut(rows, link.inverse(targets - errors), variance)


def held_out_variance(fit: Fit, held_out: HeldOut) -> Floats:
    """Give the variances of held-out predictions, by leverage where they came without any."""
    variance = held_out.variance
    variance = fit.hold_out(held_out.rows).variance if variance is None else variance
    assert variance is not None
    return variance


def held_at_limits(fit: Fit, x: Floats, predictions: Floats) -> Mask | None:
    """Mark the rows whose predictions stop at a floor or a ceiling, if the fit has either."""
    limited = fit.facet(Limited)
    return limited.is_held(x, predictions) if limited else None


def facet_of(fit: Fit, kind: Facet[F]) -> F:
    """Give a facet that the fit's method is known to offer."""
    found = fit.facet(kind)
    assert found is not None
    return found


def predict_held_out(fit: Fit, x: Floats) -> Floats:
    """Predict the rows of a fold, in the cheapest way that is good enough to score it."""
    local = fit.facet(LocalLines)
    return local.predict_held_out(x) if local else fit.predict(x)


def record_fit(fit: Fit) -> Record:
    return {"kind": fit.kind} | fit.record()


def restore_fit(stored: RecordReader, method: "Method", design: Design) -> Fit:
    kind = stored.text("kind")
    stored.require(kind in Fit._kinds, "kind")
    return Fit._kinds[kind].restore(stored, method, design)


@dataclass(frozen=True)
class Tuned:
    """A method's fit at its chosen value, with the path and the held-out rows that led to it."""

    method: "Method"  # with its defaults and the chosen value filled in
    fit: Fit
    path: Path  # of one value, 0, for a method with nothing to tune
    plan: FoldPlan | None = None  # that gives its held-out error again; None if none is needed
    # For intervals. Without it, they come from `Fit.hold_out`.
    held_out: HeldOut | None = None
    notes: list[Note] = field(default_factory=list)
    # The held-out MSE and its standard error, where the path's are on the scale of a transform.
    own_error: tuple[float, float] | None = None

    @property
    def error(self) -> tuple[float, float]:
        """The held-out MSE in the target's own units, and its standard error. NaN if unscored."""
        path = self.path
        return self.own_error or (path.cv_mse[path.chosen], path.cv_se[path.chosen])


class Method(Options):
    """A method's options, and the way to fit it."""

    method: str
    intercept: bool = Field(True, description="Fit a constant, which is never penalised.")
    limits: Limits = Field(
        "none",
        description="`natural` keeps predictions and intervals at 0 or more, or from 0 to 1, if "
        "every target is. `learned` also lets `additive` learn a floor and a ceiling.",
        exclude_if=lambda value: value == "none",
    )

    # The option that is tuned, as users spell it.
    tunable: ClassVar[str | None] = None
    # Whether a larger value gives a simpler model.
    larger_is_simpler: ClassVar[bool] = False
    whole_numbers: ClassVar[bool] = False
    # The most held-out rows that intervals are calibrated on.
    held_out_rows: ClassVar[int] = 2_000
    # Whether it takes dummies, powers and products, or else raw values with NaN and levels' codes.
    expands_terms: ClassVar[bool] = True
    # Whether missing=impute is its default. Otherwise rows with a missing cell are dropped.
    imputes: ClassVar[bool] = True
    # Whether it fits a line around each query, from the rows themselves.
    is_local: ClassVar[bool] = False
    # Whether it is least squares, for which leverages give held-out rows exactly.
    has_exact_intervals: ClassVar[bool] = False
    # Which of these it can follow: "offset", "absorb", "cluster", "instruments", "diagnostics" and
    # "local_coefficients". Callers ask `takes`.
    extras: ClassVar[Sequence[str]] = ()
    # On more training rows than this, predicting them all just for the metrics is too costly.
    most_scored_rows: ClassVar[float] = np.inf
    # Options whose default is drawn from the data, so that a finished model has a value for each.
    settled_options: ClassVar[tuple[str, ...]] = ()

    @abstractmethod
    def fit(self, data: Dataset, plan: FoldPlan | None, *, intervals: bool = True) -> Tuned:
        """Cross-validate when there is a value to choose, or `plan` is given.

        Without `intervals`, or when `data.is_fold`, no rows need be held out for intervals.
        """

    @abstractmethod
    def operations(self, rows: int, terms: int) -> float:
        """Estimate what one fit of all the candidates costs, past summarising the rows."""

    def operations_with_folds(self, rows: int, terms: int, folds: int) -> float:
        """Estimate what that fit costs together with this many folds."""
        return (folds + 1) * self.operations(rows, terms)

    def query_operations(self, rows: int, terms: int) -> float:
        """Estimate what one prediction costs."""
        return 2.0 * terms

    def predict_left_out(self, data: Dataset) -> Floats | None:
        """Predict each row from a fit without it, where a closed form equals refitting."""
        return None

    def predict_splits(self, data: Dataset, splits: Splits, options: FoldPlan) -> Floats | None:
        """Predict the tested rows, where the method's own fit has a use for the same work."""
        return None

    def values_to_resample(self, data: Dataset) -> tuple["Method", Floats, list[Note]]:
        """Give the method with its defaults filled in, and a bias-variance curve's values."""
        return self, np.zeros(1), []

    def refit_each(self, resamples: Sequence[Dataset], values: Floats) -> Sequence[Refit]:
        """Fit every value to every resample, each of which is in memory."""
        return [self._refit_once(replace(resample, is_fold=True)) for resample in resamples]

    def _refit_once(self, data: Dataset) -> Refit:
        fit, rows = self.fit(data, None).fit, data.sample(self.held_out_rows)
        mse = np.average((rows.y - fit.predict(rows.x)) ** 2, weights=rows.w)
        return Refit(lambda x: fit.predict(x)[:, None], np.array([mse]))

    @classmethod
    def takes(cls, extra: str) -> bool:
        """Tell whether it can follow one of the requests that `extras` lists."""
        return extra in cls.extras

    def option(self, name: str) -> Any:
        """Give an option by the name that users know, or None if the method has no such option."""
        return vars(self).get(f"{name}_" if iskeyword(name) else name)

    @property
    def objective(self) -> Family:
        """The loss that it minimises. `FamilyOptions`, as an earlier base class, gives others."""
        return GAUSSIAN

    @property
    def extrapolator(self) -> "Method":
        """The method whose predictions stand far from the training rows, as at later dates."""
        return self

    @property
    def parameter(self) -> str | None:
        """The option that is tuned. It is `tunable`, unless another option replaces that."""
        return self.tunable

    @property
    def asked(self) -> Any:
        """The tunable as it was given: a number, a list or "auto"."""
        return self.option(name) if (name := self.parameter) else 0

    @property
    def params(self) -> dict[str, Any]:
        """The options that a report shows."""
        return self.model_dump(exclude={"method"}, exclude_none=True)

    @property
    def needs_cross_validation(self) -> bool:
        return isinstance(self.asked, list | str)

    @property
    def is_settled(self) -> bool:
        """Whether it has one value for each option, as in a finished model."""
        is_open = None in (getattr(self, name) for name in self.settled_options)
        return not (is_open or isinstance(self.asked, list | str))

    def with_options(self, **options: Any) -> Self:
        return self.model_validate(self.model_dump() | options)

    def with_asked(self, asked: Any) -> Self:
        """Set the tunable, if there is one, to a number, a list or "auto"."""
        try:
            return self.with_options(**{self.parameter: asked}) if self.parameter else self
        except ValidationError:
            raise InvalidRequest(f"{asked} is no value of `{self.parameter}`.") from None

    def with_value(self, value: float) -> Self:
        """Set the tunable, if there is one, to a value of its path."""
        number = int(value) if self.whole_numbers else float(value)
        return self if number == self.asked else self.with_asked(number)
