"""The shapes of answers, for the OpenAPI document and the client. Routes build them from arrays."""

from datetime import datetime
from typing import Any, Literal

import numpy as np
from pydantic import Field

from leastwise.answers import frames, parts, reports
from leastwise.answers.display import Cells, TextTable, number
from leastwise.answers.notebook import Displayed
from leastwise.core.errors import Note
from leastwise.engine.inference.table import Numbers
from leastwise.engine.metrics import Metrics
from leastwise.engine.response.links import Transform
from leastwise.models.report import Document, Listing, Report, Result, optional

NPZ_TYPE = "application/x-npz"
_ROUNDING = 1e-14


class ProblemDetails(Document):
    """An error, as RFC 9457 describes."""

    status: int
    title: str
    code: str = Field(description="Stable, for programs.")
    detail: str = Field(description="The cause and the fix.")
    errors: list[parts.Fault] | None = optional("Where in the request.")
    columns: list[str] | None = optional("The columns at fault, up to 50.")
    fixes: list[parts.OptionChange] | None = optional("Each one alone gets past this error.")


class DisplayedReport(Displayed, Report):
    """A model's report as Python callers get it."""

    def _columns(self) -> Cells:
        if (table := reports.coefficients(self)) is None:
            raise ValueError(f"This {self.method} model has no one set of coefficients.")
        return table.columns

    def overview(self) -> list[TextTable | str]:
        return reports.overview(self)


class Fit(parts.PerRow, DisplayedReport):
    """A new model's report, with what was asked for each training row."""

    diagnostics: parts.Diagnostics | None = optional("With `diagnostics`.")


class Prediction(Displayed, parts.PerRow):
    """The predictions for new rows, with any intervals, explanations and flags."""

    model: str = Field(description="The id that predicted, also when an alias was asked.")
    flags: parts.Flags | None = optional("If any row has one.")
    kept: dict[str, list[Any]] | None = optional("With `keep`: those columns, as they were sent.")
    lower: Numbers | None = optional("With `interval`.")
    upper: Numbers | None = optional("With `interval`.")
    quantiles: dict[str, Numbers] | None = optional("With `quantiles`: a list for each.")
    baseline: float | None = optional("With `explain`: the prediction for an average row.")
    contributions: dict[str, Numbers] | None = optional(
        "With `explain`: how far each feature or pair moves each row from the baseline."
    )
    notes: list[Note]

    def _columns(self) -> Cells:
        return frames.prediction_columns(dict(self)) if self.predictions is not None else {}

    def overview(self) -> list[TextTable | str]:
        found = self._columns()
        if not self.flags:
            del found["flags"]
        for name in self.contributions or ():  # what is only rounding would show as 1.2e-15
            shares = found[f"contribution:{name}"]
            shares[abs(shares) < _ROUNDING * abs(found["prediction"])] = 0
        own = "prediction", "lower", "upper", "flags", "baseline"
        rows = {"": range(1, len(found["prediction"]) + 1)}  # no kept column lacks a name
        return [
            TextTable(rows | found, {"": ("Row", 7)} | {name: (name.title(), 7) for name in own}, 7)
        ]


class Evaluation(Prediction):
    """How well a model predicts rows that came with their targets."""

    metrics: Metrics
    n_rows: int
    rows_dropped: int
    held_out_rmse: float | None = Field(description="What held-out rows had at the fit.")
    rmse_ratio: float | None = Field(description="The RMSE of these rows over `held_out_rmse`.")
    interval: float | None = Field(description="The level that was checked: as asked, or 0.9.")
    coverage: float | None = Field(description="The share of these rows inside that interval.")
    drift: list[parts.Drift] | None = Field(
        description="The features that have clearly moved from the training rows, most first."
    )

    def overview(self) -> list[TextTable | str]:
        lines = [f"{self.n_rows:,} rows", reports.in_a_row(reports.errors(self.metrics))]
        if self.rmse_ratio is not None:
            at_fit = f"that of the fit's held-out rows ({number(self.held_out_rmse, 4)})"
            lines.append(f"The RMSE is {self.rmse_ratio:.2f} times {at_fit}.")
        if self.interval and self.coverage is not None:
            level = f"{100 * self.interval:g}%"
            lines.append(f"The {level} intervals hold {self.coverage:.0%} of the rows.")
        if not self.drift:
            return [*lines] if self.drift is None else [*lines, "No feature has drifted."]
        names, indexes = [own.feature for own in self.drift], [own.index for own in self.drift]
        return [*lines, TextTable({"Drifted": names, "Stability index": indexes}, digits=3)]


class ListedModel(Listing):
    """A model in a list, with its aliases and its held-out error."""

    cv_mse: float | None = Field(None, description="If the fit was cross-validated.")
    held_out_rmse: float | None = Field(None, description="The error on held-out rows.")
    aliases: list[str] = Field([], description="The names that stand for it.")


class ModelPage(Document):
    """One page of the stored models."""

    models: list[ListedModel] = Field(description="Newest first.")
    next: str | None = Field(description="Send it as `cursor` for the next page.")


class CoefficientPath(Displayed, Document):
    """One entry for each of `values`. `lwlr` has no coefficients."""

    parameter: str
    values: list[float]
    terms: list[str]
    intercepts: Numbers | None
    coefficients: list[Numbers] | None
    scaled_coefficients: list[Numbers] | None
    rss: Numbers
    cv_mse: Numbers = Field(description="Null unless the fit was cross-validated.")
    cv_se: Numbers
    chosen: int = Field(description="The index of the model's own value.")

    def _columns(self) -> Cells:
        lines = np.array(self.coefficients or [], float).T
        by_term = {f"coefficient:{term}": own for term, own in zip(self.terms, lines, strict=False)}
        return self._errors() | by_term

    def _errors(self) -> Cells:
        errors = {"rss": self.rss, "cv_mse": self.cv_mse, "cv_se": self.cv_se}
        return {self.parameter: self.values} | errors

    def overview(self) -> list[TextTable | str]:
        marks = ["chosen" * (place == self.chosen) for place in range(len(self.values))]
        return [TextTable(self._errors() | {"": marks}, reports.STYLES)]


class Effects(Displayed, Document):
    """How each part of a model moves its predictions."""

    baseline: float = Field(description="The prediction when every part is at its average.")
    transform: Transform = Field(description="The scale on which the parts add up.")
    effects: list[parts.Curve] = Field(description="Most important first.")

    def _columns(self) -> Cells:
        """Give a row for each point of a curve, and for each level. Pairs fit no such table."""
        curves = [own for own in self.effects if own.effect is not None]
        points = [(own.name, at) for own in curves for at in own.levels or own.x or ()]
        return {
            "name": [name for name, _ in points],
            "x": [None if isinstance(at, str) else at for _, at in points],
            "level": [at if isinstance(at, str) else None for _, at in points],
        } | {
            key: [value for own in curves for value in getattr(own, key)]
            for key in ("effect", "lower", "upper", "rows")
        }

    def overview(self) -> list[TextTable | str]:
        keys = {"Effect": "name", "Kind": "kind", "Importance": "importance"}
        columns = {name: [getattr(own, key) for own in self.effects] for name, key in keys.items()}
        return [f"Effects from a baseline of {number(self.baseline)}", TextTable(columns, digits=4)]


class HypothesisTest(Displayed, Document):
    """The joint Wald test. Lists follow `hypotheses`, and are of each left side less its right."""

    f: float | None = Field(description="Null where the covariance is too poor in rank for it.")
    df: int = Field(description="How many of the hypotheses are independent.")
    p_value: float | None
    df_tests: int | None = Field(description="Of the denominator. Null for z and χ² tests.")
    hypotheses: list[str]
    estimates: Numbers
    std_errors: Numbers
    t_values: Numbers
    p_values: Numbers
    lower: Numbers = Field(description="Of the 95% confidence interval.")
    upper: Numbers
    model: str

    def _columns(self) -> Cells:
        own = {"estimate": self.estimates, "std_error": self.std_errors}
        own |= {"lower": self.lower, "upper": self.upper, "p_value": self.p_values}
        return {"hypothesis": self.hypotheses} | own

    def overview(self) -> list[TextTable | str]:
        joint = f"F({self.df}, {self.df_tests or '∞'}) = {number(self.f, 4)}"
        return [*super().overview(), f"Together: {joint}, p = {number(self.p_value, 2)}"]


class MemberPage(Document):
    """One page of the members of a model that was fitted with `by`."""

    members: list[parts.Member]
    pooled: parts.MemberModel = Field(description="The fit to all the rows, which new values get.")
    next: str | None = Field(description="Send it as `cursor` for the next page.")


class Comparison(Displayed, Document):
    """Methods, ranked by their errors on the same held-out rows."""

    results: list[Result] = Field(description="Best first.")
    n_rows: int
    notes: list[Note]

    def _columns(self) -> Cells:
        names = ("method", "cv_mse", "cv_se", "correlation", "params")
        own = {name: [getattr(result, name) for result in self.results] for name in names}
        return own | {"error": [result.error and result.error.detail for result in self.results]}

    def overview(self) -> list[TextTable | str]:
        return [reports.ranking(self.results)]


class BiasVariance(Displayed, Document):
    """One entry for each of `values`. `test_mse` is `variance` + `bias2_plus_noise`."""

    method: str
    params: dict[str, Any]
    parameter: str | None
    values: Numbers
    terms: list[str]
    coefficient_std: list[Numbers] | None
    train_mse: Numbers
    test_mse: Numbers
    variance: Numbers
    bias2_plus_noise: Numbers
    bias2: Numbers | None = optional("With `truth`.")
    noise: Numbers | None = optional("With `truth`.")
    notes: list[Note]

    def _columns(self) -> Cells:
        names = ("train_mse", "test_mse", "variance", "bias2_plus_noise", "bias2", "noise")
        own = {name: values for name in names if (values := getattr(self, name)) is not None}
        return {self.parameter: self.values} | own if self.parameter else own


class Job(Document):
    """Work that was sent with `Prefer: respond-async`."""

    id: str
    created_at: datetime
    status: Literal["queued", "running", "succeeded", "failed", "cancelled"]
    progress: float = Field(ge=0, le=1, description="The share that is done. It never goes back.")
    stage: str = Field(description="What it is doing, for people.")
    result: Fit | Comparison | BiasVariance | None = optional("The request's usual answer.")
    error: ProblemDetails | None = optional("Why it failed.")


class AliasEntry(Document):
    """A model that an alias has named."""

    id: str
    time: datetime | None = Field(description="Of the move. Null if 0.2.0 or earlier made it.")
    back: bool = Field(description="The move was a step back.")
    deleted: bool = Field(description="The model has since been deleted.")


class ListedAlias(Document):
    """A name, and the model that it stands for."""

    name: str
    id: str


class Alias(ListedAlias):
    """A name for a model, with the models that it has named."""

    history: list[AliasEntry] = Field([], description="Newest first, from the present model on.")
    notes: list[Note] = Field([], description="After a move: what it changes for callers.")


class AliasList(Document):
    """All the aliases."""

    aliases: list[ListedAlias]


class Health(Document):
    """The state of the service."""

    status: str
