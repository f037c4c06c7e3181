"""The options that say which rows and columns a model uses."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple

from numpy.typing import NDArray
from pydantic import Field, field_validator

from leastwise.engine.options import Options
from leastwise.engine.response.family import GAUSSIAN, Family
from leastwise.tables.options import ReadOptions

MAX_DEGREE = 20
MAX_FORMULA_LENGTH = 20_000
MAX_ABSORBED = 50
# The options that shape the expanded view alone.
EXPANDING = {"degree", "interactions", "baseline"}

Missing = Literal["impute", "drop", "error"]
KeyRole = Literal["absorb", "by", "cluster"]


class RowOptions(ReadOptions):
    """How rows are read, for a fit or for a fitted model."""

    missing: Missing | None = Field(
        None,
        description="Give a missing cell a learned effect, leave its row out, or refuse it. By "
        "default `ols` drops, the other methods impute, and a model does as its fit did.",
    )


class TableOptions(RowOptions):
    """Which columns make the model, and which terms are made of them."""

    target: str | None = Field(
        None, description="The column to predict. In a file it defaults to the last column."
    )
    formula: str | None = Field(
        None,
        max_length=MAX_FORMULA_LENGTH,
        description="The target and the terms, as in `log(price) ~ log(carat) + cut + carat:cut`.",
    )
    exposure: str | None = Field(
        None,
        description="A column that multiplies the mean under a log link, such as years insured. "
        "It is not a feature, and rows to predict need it.",
    )
    features: list[str] | None = Field(
        None, description="The columns to predict from. By default, every other usable column."
    )
    exclude: list[str] | None = Field(None, description="Columns that are not features.")
    categorical: list[str] | None = Field(
        None, description="Columns to treat as categories, even if they hold numbers."
    )
    numeric: list[str] | None = Field(
        None, description="Columns to use as numbers, even if they look like codes or identifiers."
    )
    dates: list[str] | None = Field(
        None, description="Columns to use as dates, even if their form needs `date_format`."
    )
    degree: int = Field(
        1, ge=1, le=MAX_DEGREE, description="Add the powers of each numeric feature up to this."
    )
    interactions: bool = Field(False, description="Add the product of each pair of features.")
    baseline: list[str] | None = Field(
        None, description="The level that a category's others are measured from, as `city=Oslo`."
    )
    letter_case: Literal["ignore", "keep"] | None = Field(
        None,
        description="Whether `Aa` and `AA` are one level. Needed only where the data leaves it in "
        "doubt.",
    )
    date_parts: bool | None = Field(
        None,
        description="Use every date column, with its month, weekday and hour. The default for "
        "`additive`, `auto` and `compare`.",
    )
    max_levels: int | None = Field(
        None,
        ge=2,
        description="Pool each category's rarest levels, so that it has no more than this.",
    )

    @property
    def cased(self) -> bool:
        return self.letter_case == "keep"

    @property
    def expanding(self) -> list[str]:
        """The options that were sent and shape the expanded view alone."""
        return list(self.model_dump(exclude_defaults=True, include=EXPANDING))

    @property
    def key_names(self) -> dict[KeyRole, list[str]]:
        return {}


class Keys(Options):
    """The columns that say which effect, cluster or member a row belongs to."""

    absorb: list[str] | None = Field(
        None,
        max_length=MAX_ABSORBED,
        description="For `ols`: columns whose levels get fixed effects, which are used in "
        "predictions but are not among the terms.",
    )
    cluster: list[str] | None = Field(
        None,
        description="For `ols`: one or two columns within whose levels errors may be correlated.",
    )
    by: str | None = Field(None, description="Fit one model for each value of this column.")

    @field_validator("cluster")
    @classmethod
    def _two_ways(cls, names: list[str] | None) -> list[str] | None:
        if names and len(names) > 2:
            raise ValueError("it takes at most 2 columns")
        return names

    @property
    def key_names(self) -> dict[KeyRole, list[str]]:
        roles: tuple[KeyRole, ...] = ("absorb", "by", "cluster")
        names = self.absorb, None if self.by is None else [self.by], self.cluster
        return {role: own for role, own in zip(roles, names, strict=True) if own}


class KeyedOptions(Keys, TableOptions):
    """The table options of a fit that has keys."""


@dataclass(frozen=True)
class Roles:
    """What goes with the rows besides features and target: a column's name, or a value a row.

    A field here and one of the same name in `Rows` make a role. It is then kept out of the
    features, read as a number, required of each row, recorded in `params` and handed to the engine.
    """

    weights: str | NDArray[Any] | None = None
    groups: str | NDArray[Any] | Sequence[str | float] | None = None
    truth: str | NDArray[Any] | None = None
    time: str | None = None  # orders the rows, and stays a feature

    def given(self) -> dict[str, Any]:
        return {role: source for role, source in vars(self).items() if source is not None}

    def named(self) -> dict[str, str]:
        return {role: name for role, name in vars(self).items() if isinstance(name, str)}


class Purpose(NamedTuple):
    """What the rows are for, which settles the options that the caller left open."""

    expanded: bool = True  # a method will want that view
    unexpanded: bool = False  # or this one
    impute: bool = False
    intercept: bool = True
    transform: str | None = None  # of the target, if every method has the same
    family: Family = GAUSSIAN  # if every method has the same
    comparing: bool = False  # several methods will be tried on the same rows
    in_time: bool = False  # folds will follow the time, so a lone date column orders the rows

    def uses_dates(self, options: TableOptions) -> bool:
        usual = self.unexpanded or self.comparing
        return usual if options.date_parts is None else options.date_parts

    def takes_many_levels(self, options: TableOptions) -> bool:
        return self.unexpanded or options.max_levels is not None

    def missing(self, options: TableOptions) -> Missing:
        return options.missing or ("impute" if self.impute else "drop")
