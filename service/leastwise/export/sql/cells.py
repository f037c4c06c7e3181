"""What the readers of a database's cells share.

A reader knows the spellings that it reads just as the service does. Any other cell stops the query
with an error that names its column, so that no row gets another number than the service's.
"""

import math
from dataclasses import dataclass

from leastwise.core.caching import cached_property
from leastwise.core.errors import quoted
from leastwise.export.sql.dialects import Dialect, case, quoted_name
from leastwise.export.sql.steps import TABLE_ALIAS, Steps
from leastwise.features.blueprint import Blueprint
from leastwise.tables.cells.spelling import (
    PLACEHOLDERS,
    fold,
    missing_spellings,
    parse_number,
    tidy,
)

DIGITS = "'0123456789'"
# Those that numbers and dates are commonly written with.
_OTHER_SPACES = "\t\r\n\u00a0\u202f"


def whole(text: str, least: int, most: int) -> str:
    """Write the number in a text of that many digits, or NULL."""
    is_whole = f"LENGTH({text}) BETWEEN {least} AND {most} AND LTRIM({text}, {DIGITS}) = ''"
    return case([(is_whole, f"CAST({text} AS INTEGER)")])


@dataclass(frozen=True)
class Column:
    """One of a model's features, as a column of the table that the query reads."""

    name: str
    blueprint: Blueprint
    steps: Steps

    @property
    def dialect(self) -> Dialect:
        return self.steps.dialect

    @property
    def cell(self) -> str:
        return f"{TABLE_ALIAS}.{quoted_name(self.blueprint.headers.get(self.name, self.name))}"

    @cached_property
    def missing(self) -> list[str]:
        """The folded texts that stand for no value."""
        own = {fold(tidy(text)) for text in self.blueprint.na}
        return sorted(missing_spellings(self.blueprint.not_na) | own)

    @cached_property
    def sentinels(self) -> list[float]:
        """The numbers that stand for no value."""
        mark, texts = self.blueprint.decimal or ".", map(tidy, self.blueprint.na)
        found = {parse_number(text, mark) or parse_number(text, ".") for text in texts}
        return sorted(number for number in found if number is not None)

    def trimmed(self, text: str) -> str:
        """Give a number's or a date's text with plain spaces, and none around it."""
        changes = [*((space, " ") for space in _OTHER_SPACES), ("−", "-")]
        return "TRIM(" + self.dialect.replaced(f"COALESCE({text}, '')", changes) + ")"

    def is_blank(self, text: str) -> str:
        """Test whether the trimmed text of a number or a date stands for no value."""
        spellings = {*self.missing, *PLACEHOLDERS}
        if math.inf in self.sentinels:
            spellings |= {"inf", "-inf", "infinity", "-infinity"}
        return f"{self.dialect.lower(text)} IN {self.dialect.texts(sorted(spellings))}"

    def refusal(self, meant: str) -> str:
        fault = f"A cell of {quoted(self.name)} cannot be read here as {meant}:"
        return self.dialect.refusal(fault, self.cell)
