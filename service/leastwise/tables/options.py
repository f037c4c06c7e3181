"""What a caller may say about a table."""

import codecs
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Annotated, Any, Literal

from numpy.typing import NDArray
from pydantic import AfterValidator, BaseModel, ConfigDict, Field, field_validator

from leastwise.tables.cells.dates import check_format

MAX_DEGREE = 20

DateFormat = Annotated[str, Field(max_length=100), AfterValidator(check_format)]

_DELIMITER_NAMES = {"tab": "\t", "\\t": "\t", "space": " ", "comma": ",", "semicolon": ";"}
# Python has codecs for these, but no table is saved in them.
_NOT_FOR_FILES = {"idna", "punycode", "raw-unicode-escape", "unicode-escape"}


class ReadOptions(BaseModel):
    """How cells are read. Most are needed only where a file is ambiguous."""

    model_config = ConfigDict(extra="forbid", frozen=True)

    header: bool | None = Field(
        None, description="Whether the first row of a file holds the column names."
    )
    delimiter: str | None = Field(
        None,
        description="The character between fields, or `comma`, `semicolon`, `tab` or `space` "
        "(any run of spaces).",
    )
    decimal: Literal[".", ","] | None = Field(
        None, description="The decimal mark. The other mark then separates thousands."
    )
    encoding: str | None = Field(
        None, description="The text encoding, if it is not UTF-8, UTF-16 or Windows-1252."
    )
    sheet: str | int | None = Field(
        None, description="The sheet of a workbook: its name, or its position from 1."
    )
    date_format: DateFormat | None = Field(
        None, description="How dates are written, in strftime codes such as `%d/%m/%Y`."
    )
    na: list[str] | None = Field(
        None, max_length=100, description="More spellings of a missing value, such as `-999`."
    )
    not_na: list[str] | None = Field(
        None,
        max_length=100,
        description="Spellings that are values and not missing, such as `NA` for North America.",
    )
    missing: Literal["drop", "error"] = Field(
        "drop", description="Leave out rows with a missing value, or refuse them."
    )

    @field_validator("delimiter")
    @classmethod
    def _one_character(cls, value: str | None) -> str | None:
        if value is None:
            return None
        value = _DELIMITER_NAMES.get(value.lower(), value)
        if len(value) != 1 or not value.isascii() or value.isalnum() or value in '"\r\n\0.+-':
            raise ValueError("use one character such as ; or |, or comma, semicolon, tab or space")
        return value

    @field_validator("encoding")
    @classmethod
    def _text_encoding(cls, value: str | None) -> str | None:
        if value is None:
            return None
        try:
            name = codecs.lookup(value).name
            if name not in _NOT_FOR_FILES and "a".encode(name):
                return name
        except (LookupError, ValueError):
            pass
        raise ValueError("use the name of a text encoding, such as utf-8, cp1251 or shift_jis")


class TableOptions(ReadOptions):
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
