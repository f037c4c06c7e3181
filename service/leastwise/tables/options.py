"""What a caller may say about how a table is written."""

import codecs
from typing import Annotated, Literal

from pydantic import AfterValidator, BaseModel, ConfigDict, Field, field_validator

from leastwise.tables.cells.dates import check_format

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
    skip: int | None = Field(
        None,
        ge=0,
        le=1_000_000,
        description="How many lines, or rows of a sheet, lie above the table.",
    )
    skip_rows: list[Annotated[int, Field(ge=1)]] | None = Field(
        None,
        max_length=1_000,
        description="Rows to leave out, such as totals or a footer, numbered as in errors.",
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
