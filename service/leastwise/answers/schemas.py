"""The shapes of answers, for the OpenAPI document and the client. Routes build them from arrays."""

from datetime import datetime
from typing import Any, Literal

from pydantic import Field

from leastwise.answers import display, frames, notebook
from leastwise.answers.frames import Columns
from leastwise.answers.notebook import Displayed
from leastwise.core.errors import Note
from leastwise.engine.inference.table import Numbers
from leastwise.engine.metrics import Metrics
from leastwise.engine.response.links import Transform
from leastwise.engine.results import Effect
from leastwise.models.report import Document, Listing, Report, Result, optional

NPZ_TYPE = "application/x-npz"


class Fault(Document):
    loc: list[str | int]
    msg: str


class OptionChange(Document):
    option: str
    value: Any = Field(description="Its whole new value, or null to leave the option out.")


class ProblemDetails(Document):
    """An error, as RFC 9457 describes."""

    status: int
    title: str
    code: str = Field(description="Stable, for programs.")
    detail: str = Field(description="The cause and the fix.")
    errors: list[Fault] | None = optional("Where in the request.")
    columns: list[str] | None = optional("The columns at fault, up to 50.")
    fixes: list[OptionChange] | None = optional("Each one alone gets past this error.")


class PerRow(Document):
    predictions: Numbers | None = optional("One for each row sent; null where there is none.")
    local_intercepts: Numbers | None = optional("With `local_coefficients`.")
    local_coefficients: list[Numbers] | None = optional("Rows × terms; null where undetermined.")


class Diagnostics(Document):
    residuals: Numbers
    leverage: Numbers
    cooks_distance: Numbers


class Fit(Displayed, PerRow, Report):
    diagnostics: Diagnostics | None = optional("With `diagnostics`.")

    def _columns(self) -> Columns:
        return frames.coefficient_columns(self)

    def _overview(self) -> notebook.Overview:
        return notebook.of_report(self)


class Flags(Document):
    """Positions in `predictions`, from 0."""

    missing: list[int] = Field(description="Rows that lack a feature.")
    unseen: list[int] = Field(description="Rows with a level that the fit never saw.")
    outside: list[int] = Field(description="Rows well beyond the training rows' range or dates.")
    pooled: list[int] = Field(
        [],
        description="With `by`: rows of a known level that has the pooled model.",
        exclude_if=lambda rows: not rows,
    )
    unlinked: list[int] = Field(
        [],
        description="With `absorb`: rows whose levels no training rows link, so that the data do "
        "not determine their prediction.",
        exclude_if=lambda rows: not rows,
    )
    limited: list[int] = Field(
        [],
        description="Rows whose prediction is held at a floor or a ceiling; see `limits`.",
        exclude_if=lambda rows: not rows,
    )


class Prediction(Displayed, PerRow):
    model: str = Field(description="The id that predicted, also when an alias was asked.")
    flags: Flags | None = optional("If any row has one.")
    kept: dict[str, list[Any]] | None = optional("With `keep`: those columns, as they were sent.")
    lower: Numbers | None = optional("With `interval`.")
    upper: Numbers | None = optional("With `interval`.")
    quantiles: dict[str, Numbers] | None = optional("With `quantiles`: a list for each.")
    baseline: float | None = optional("With `explain`: the prediction for an average row.")
    contributions: dict[str, Numbers] | None = optional(
        "With `explain`: how far each feature or pair moves each row from the baseline."
    )
    notes: list[Note]

    def _columns(self) -> Columns:
        return frames.prediction_columns(dict(self)) if self.predictions is not None else {}


class Drift(Document):
    feature: str
    index: float = Field(description="The population stability index: 0.25 is a large change.")


class Evaluation(Prediction):
    metrics: Metrics
    n_rows: int
    rows_dropped: int
    held_out_rmse: float | None = Field(description="What held-out rows had at the fit.")
    rmse_ratio: float | None = Field(description="The RMSE of these rows over `held_out_rmse`.")
    interval: float | None = Field(description="The level that was checked: as asked, or 0.9.")
    coverage: float | None = Field(description="The share of these rows inside that interval.")
    drift: list[Drift] | None = Field(
        description="The features that have clearly moved from the training rows, most first."
    )

    def _overview(self) -> notebook.Overview:
        figures = display.errors(self.metrics)
        figures["Held-out RMSE at the fit"] = display.number(self.held_out_rmse, 4)
        if self.interval and self.coverage is not None:
            figures[f"Inside the {100 * self.interval:g}% interval"] = f"{self.coverage:.0%}"
        return notebook.Overview(f"Evaluation on {self.n_rows:,} rows", figures, None)


class ListedModel(Listing):
    cv_mse: float | None = Field(None, description="If the fit was cross-validated.")
    held_out_rmse: float | None = Field(None, description="The error on held-out rows.")
    aliases: list[str] = Field([], description="The names that stand for it.")


class ModelPage(Document):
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

    def _columns(self) -> Columns:
        own = {self.parameter: self.values, "rss": self.rss, "cv_mse": self.cv_mse}
        return (
            own
            | {"cv_se": self.cv_se}
            | frames.by_term("coefficient", self.terms, self.coefficients)
        )

    def _figures(self) -> dict[str, str]:
        return {f"Chosen {self.parameter}": display.number(self.values[self.chosen])}


class MissingEffect(Document):
    effect: float
    lower: float | None
    upper: float | None
    rows: float


class Curve(Effect):
    """How far one part alone moves the prediction from the baseline, in the target's units."""

    kind: Literal["curve", "levels", "pair", "together"]
    features: list[str]
    x: list[float | str] | None = optional("Knots, joined by straight lines; or a pair's first.")
    levels: list[str] | None = optional("For `levels`.")
    effect: Numbers | None = optional("At each of `x` or `levels`.")
    lower: Numbers | None = optional("Of the 95% band; null where a line has none.")
    upper: Numbers | None = optional("Of the 95% band.")
    rows: Numbers | None = optional("About how many training rows lie there.")
    missing: MissingEffect | None = optional("For a missing number, or a level never seen.")
    y: list[float | str] | None = optional("A pair's second feature.")
    grid: list[Numbers] | None = optional("A pair's effect, as `x` × `y`.")
    share: float | None = optional("For `together`: its share of the predictions' variance.")
    relevance: list[float] | None = optional("For `together`: each feature's share in it.")


class Effects(Displayed, Document):
    baseline: float = Field(description="The prediction when every part is at its average.")
    transform: Transform = Field(description="The scale on which the parts add up.")
    effects: list[Curve] = Field(description="Most important first.")

    def _columns(self) -> Columns:
        return frames.effect_columns([dict(curve) for curve in self.effects])

    def _overview(self) -> notebook.Overview:
        rows = [[own.name, own.kind, display.number(own.importance, 4)] for own in self.effects]
        grid = display.Grid(["Effect", "Kind", "Importance"], rows)
        return notebook.Overview("Effects", {"Baseline": display.number(self.baseline)}, grid)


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

    def _columns(self) -> Columns:
        own = {
            "hypothesis": self.hypotheses,
            "estimate": self.estimates,
            "std_error": self.std_errors,
        }
        return own | {"lower": self.lower, "upper": self.upper, "p_value": self.p_values}

    def _figures(self) -> dict[str, str]:
        return {"Joint F": display.number(self.f, 4), "p": display.number(self.p_value, 2)}


class MemberModel(Document):
    intercept: float | None
    coefficients: list[float] | None = Field(description="One for each of the model's `terms`.")
    params: dict[str, Any] = Field(description="What it chose for itself, such as `lambda`.")


class Member(MemberModel):
    key: str | None = Field(description="Its value of the `by` column; null for missing cells.")
    n_rows: int
    metrics: Metrics = Field(description="On its own training rows.")
    pooled: bool = Field(
        description="Its rows are too few or singular, so the pooled model serves."
    )


class MemberPage(Document):
    members: list[Member]
    pooled: MemberModel = Field(description="The fit to all the rows, which new values get.")
    next: str | None = Field(description="Send it as `cursor` for the next page.")


class Comparison(Displayed, Document):
    results: list[Result] = Field(description="Best first.")
    n_rows: int
    notes: list[Note]

    def _columns(self) -> Columns:
        names = ("method", "cv_mse", "cv_se", "correlation", "params")
        own = {name: [getattr(result, name) for result in self.results] for name in names}
        return own | {"error": [result.error and result.error.detail for result in self.results]}

    def _overview(self) -> notebook.Overview:
        best = {"Best": self.results[0].method} if self.results else {}
        title = f"Comparison on {self.n_rows:,} rows"
        return notebook.Overview(title, best, display.ranking(self.results))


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

    def _columns(self) -> Columns:
        names = ("train_mse", "test_mse", "variance", "bias2_plus_noise", "bias2", "noise")
        own = {name: values for name in names if (values := getattr(self, name)) is not None}
        return {self.parameter or "value": self.values} | own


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
    name: str
    id: str


class Alias(ListedAlias):
    history: list[AliasEntry] = Field([], description="Newest first, from the present model on.")
    notes: list[Note] = Field([], description="After a move: what it changes for callers.")


class AliasList(Document):
    aliases: list[ListedAlias]


class Health(Document):
    status: str
