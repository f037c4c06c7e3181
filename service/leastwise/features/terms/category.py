"""A column whose cells name levels."""

import string
import unicodedata
from dataclasses import dataclass
from typing import TYPE_CHECKING

from leastwise.core.caching import cached_property
from leastwise.features.terms.levels import Levels
from leastwise.features.values import NumberLabel, Values
from leastwise.tables.block import Text
from leastwise.tables.cells.codes import NumberCodes, without_point_zero
from leastwise.tables.cells.spelling import fold, number_label, parse_number

if TYPE_CHECKING:
    from leastwise.features.sql.builder import Expression, Operand
    from leastwise.features.sql.cells import Sql


_ASCII_LOWER = str.maketrans(string.ascii_uppercase, string.ascii_lowercase)
_SAME_TRUTH = {"true": "1", "false": "0", "1": "true", "0": "false"}


@dataclass(frozen=True, kw_only=True)
class Category(Levels):
    cased: bool = False  # `Aa` and `AA` are different levels
    by_value: bool = False  # `0117` and `117` are one level, as in models of format 1

    kind = "category"
    reads = "category"
    plain = True
    function = "C"

    def text(self, rows: Values) -> Text:
        return rows.labels[self.column]

    def spelled(self, text: str) -> str:
        return without_point_zero(text) if text.endswith((".0", ",0")) else str(text)

    def key(self, text: str) -> str:
        if text.isdecimal() and text.isascii():  # as most identifiers are, which come in thousands
            return text
        text = self.spelled(text)
        return unicodedata.normalize("NFKC", text) if self.cased else fold(text)

    def code(self, text: str) -> int | None:
        key = self.key(text)
        if (code := self.codes.get(key)) is not None:
            return code
        if key in _SAME_TRUTH and self.codes.keys() <= _SAME_TRUTH.keys():
            return self.codes.get(_SAME_TRUTH[key])
        if self.by_value or isinstance(text, NumberLabel):
            found, codes = self._numeric_levels
            return None if (place := found.find(key, by_value=True)) is None else codes[place]
        return None

    @cached_property
    def _numeric_levels(self) -> tuple[NumberCodes, list[int]]:
        return NumberCodes(list(self.codes)), list(self.codes.values())

    def sql(self, sql: "Sql") -> "Expression":
        return sql.text(self.column, not self.cased, self._has_spaces)

    @cached_property
    def _has_spaces(self) -> bool:
        return any(" " in key for key in self.codes)

    def sql_is_missing(self, sql: "Sql") -> "Expression":
        return sql.among(sql.text(self.column, True, self._has_spaces), sql.missing_texts)

    def sql_keys(self, sql: "Sql") -> list[list["Operand"]]:
        """Databases differ on the lower case of letters outside ASCII, so each finds its own."""
        return [
            [text if self.cased or text.isascii() else sql.call("LOWER", text) for text in texts]
            for texts in self._database_texts
        ]

    def forms(self, level: str) -> list[str]:
        """How a database may print a level: as it is, or as a number or a boolean."""
        key = self.key(level)
        forms = [level, key, f"{key}.0", _SAME_TRUTH.get(key, key)]
        forms += [] if level.isascii() else [level.upper(), level.title()]
        number = parse_number(key, ".")
        if number is not None and (self.by_value or not number.is_integer() or "." in key):
            forms += [NumberLabel(number_label(number)), NumberLabel(repr(number))]
        return forms

    @cached_property
    def _database_texts(self) -> list[list[str]]:
        texts: list[dict[str, None]] = [{} for _ in self.levels]
        for level in (*filter(None, self.levels), *self.pooled):
            code = self.codes[self.key(level)]
            for form in self.forms(level):
                if self.code(form) == code:
                    texts[code][form if self.cased else form.translate(_ASCII_LOWER)] = None
        return [list(map(str, own)) for own in texts]
