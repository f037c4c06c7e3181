"""The shapes that occur inside the answers of `schemas`."""

from typing import Any, Literal

from pydantic import Field

from leastwise.engine.inference.table import Numbers
from leastwise.engine.metrics import Metrics
from leastwise.engine.results import Effect
from leastwise.models.report import Document, optional


class Fault(Document):
    """What is wrong with one option or field of a request."""

    loc: list[str | int]
    msg: str


class OptionChange(Document):
    """A change of one option that gets past an error."""

    option: str
    value: Any = Field(description="Its whole new value, or null to leave the option out.")


class PerRow(Document):
    """The lists of an answer that have an entry for each row sent."""

    predictions: Numbers | None = optional("One for each row sent; null where there is none.")
    local_intercepts: Numbers | None = optional("With `local_coefficients`.")
    local_coefficients: list[Numbers] | None = optional("Rows × terms; null where undetermined.")


class Diagnostics(Document):
    """How far each training row is from a least-squares fit, and how much it moves it."""

    residuals: Numbers
    leverage: Numbers
    cooks_distance: Numbers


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


class Drift(Document):
    """A feature whose new rows differ from the training rows."""

    feature: str
    index: float = Field(description="The population stability index: 0.25 is a large change.")


class MissingEffect(Document):
    """The effect of a feature's absence."""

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


class MemberModel(Document):
    """The line and the settings of one model of `by`."""

    intercept: float | None
    coefficients: list[float] | None = Field(description="One for each of the model's `terms`.")
    params: dict[str, Any] = Field(description="What it chose for itself, such as `lambda`.")


class Member(MemberModel):
    """The model of one value of `by`."""

    key: str | None = Field(description="Its value of the `by` column; null for missing cells.")
    n_rows: int
    metrics: Metrics = Field(description="On its own training rows.")
    pooled: bool = Field(
        description="Its rows are too few or singular, so the pooled model serves."
    )
