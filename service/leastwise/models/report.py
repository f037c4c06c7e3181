"""The document that describes a model to its users."""

from datetime import datetime
from typing import Any, Literal

from pydantic import BaseModel, ConfigDict, Field, JsonValue

from leastwise.core.errors import Note
from leastwise.engine.inference.table import Inference
from leastwise.engine.metrics import Metrics
from leastwise.engine.results import Effect

LONGEST_DESCRIPTION = 2_000
_LONGEST_FILE_NAME = 255


def base_name(path: str) -> str | None:
    """Give a file's name as a model keeps it: printable, and without the folders of any system."""
    name = path.replace("\\", "/").rpartition("/")[2][:_LONGEST_FILE_NAME]
    return "".join(c if c.isprintable() else " " for c in name).strip() or None


def optional(description: str, **limits: Any) -> Any:
    """Make a field that is left out of the document when it does not apply."""
    return Field(None, description=description, exclude_if=lambda value: value is None, **limits)


class Document(BaseModel):
    """A part of an answer, which is frozen and holds only finite numbers."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False, defer_build=True)


class Failure(Document):
    """An error, by its code and its message."""

    code: str
    detail: str


class Result(Document):
    """One candidate of a comparison."""

    method: str
    params: dict[str, JsonValue] = Field(description="As tuned on all the rows.")
    cv_mse: float | None = Field(description="Over held-out rows, with tuning nested in each fold.")
    cv_se: float | None
    correlation: float | None = Field(description="Of held-out predictions with their targets.")
    error: Failure | None = optional("Why the candidate has no score.")


class ForecastTest(Document):
    """How the model forecast rows that it had not seen, from earlier dates."""

    date: str = Field(description="The feature along which it forecasts.")
    cv_split: Literal["random", "time"] = Field(description="The rows that `cv_mse` is of.")
    rmse: float | None
    naive: str = Field(description="What the naive forecast repeats, such as the last year.")
    naive_rmse: float | None = Field(description="Its error on the same rows.")


class Listing(Document):
    """A model in a list."""

    id: str
    created_at: datetime
    method: str
    target: str
    n_rows: int = Field(ge=1, description="Rows that counted in the fit.")
    metrics: Metrics = Field(description="On the training rows.")
    description: str | None = optional("As it was sent.", max_length=LONGEST_DESCRIPTION)
    file_name: str | None = optional("Of the file with its rows.", max_length=_LONGEST_FILE_NAME)


class Report(Listing):
    """All that users are told of a model."""

    params: dict[str, JsonValue] = Field(description="Send these back to get the same model.")
    features: list[str]
    terms: list[str]
    intercept: float | None
    coefficients: list[float] | None = Field(description="One for each term, in the data's units.")
    scaled_coefficients: list[float] | None
    effects: list[Effect] | None = optional("For `additive`: its parts, most important first.")
    members: int | None = optional("With `by`: how many there are. `/members` lists them.")
    rows_dropped: int = Field(ge=0, description="Rows left out for missing values.")
    cv_mse: float | None = optional("The chosen value's cross-validated error.")
    cv_se: float | None = optional("Its standard error.")
    forecast: ForecastTest | None = optional("Where a date is a feature.")
    inference: Inference | None = optional("For `ols` only: elsewhere p-values do not hold.")
    comparison: list[Result] | None = optional("The ranking that `method=auto` chose from.")
    parent: str | None = optional("The model that this one is an update of.")
    notes: list[Note]
