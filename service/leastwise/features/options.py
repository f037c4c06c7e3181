"""What a caller may say about the rows and columns that a model uses."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Literal

from numpy.typing import NDArray
from pydantic import Field

from leastwise.tables.options import ReadOptions

MAX_DEGREE = 20


class RowOptions(ReadOptions):
    """How rows are read, for a fit or for a fitted model."""

    missing: Literal["drop", "error"] = Field(
        "drop", description="Leave out rows with a missing value, or refuse them."
    )


class TableOptions(RowOptions):
    """Which columns make the model, and which terms are made of them."""

    target: str | None = Field(
        None, description="The column to predict. In a file it defaults to the last column."
    )
    features: list[str] | None = Field(
        None, description="The columns to predict from. By default, every other usable column."
    )
    exclude: list[str] | None = Field(None, description="Columns that are not features.")
    categorical: list[str] | None = Field(
        None, description="Columns to treat as categories, even if they hold numbers."
    )
    degree: int = Field(
        1, ge=1, le=MAX_DEGREE, description="Add the powers of each numeric feature up to this."
    )
    interactions: bool = Field(False, description="Add the product of each pair of features.")


@dataclass(frozen=True)
class Roles:
    """What goes with the rows besides features and target: a column's name, or a value a row."""

    weights: str | NDArray[Any] | None = None
    groups: str | NDArray[Any] | Sequence[str | float] | None = None
    truth: str | NDArray[Any] | None = None

    def given(self) -> dict[str, Any]:
        return {role: source for role, source in vars(self).items() if source is not None}
