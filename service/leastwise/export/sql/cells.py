"""The parts that the readers of a database's cells share.

A reader knows the spellings that it reads just as the service does. Any other cell stops the query
with an error that names its column, so that no row gets another number than the service's.
"""

import math
from dataclasses import dataclass

from leastwise.core.errors import quoted
from leastwise.export import spellings
from leastwise.export.sql.dialects import SqlDialect, case, quoted_name
from leastwise.export.sql.steps import TABLE_ALIAS, Steps
from leastwise.features.blueprint import Blueprint
from leastwise.tables.cells.spelling import PLACEHOLDERS

DIGITS = "'0123456789'"
# Those that numbers and dates are commonly written with.
_OTHER_SPACES = "\t\r\n\u00a0\u202f"


def whole(text: str, least: int, most: int) -> str:
    """Write the number in a text of that many digits, or NULL."""
    is_whole = f"LENGTH({text}) BETWEEN {least} AND {most} AND LTRIM({text}, {DIGITS}) = ''"
    return case([(is_whole, f"CAST({text} AS INTEGER)")])


def trimmed(dialect: SqlDialect, text: str) -> str:
    """Write a number's or a date's text with plain spaces, and none around it."""
    changes = [*((space, " ") for space in _OTHER_SPACES), ("−", "-")]
    return "TRIM(" + dialect.replaced(f"COALESCE({text}, '')", changes) + ")"


@dataclass(frozen=True)
class SourceColumn:
    """One of a model's features, as a column of the table that the query reads."""

    name: str
    blueprint: Blueprint
    steps: Steps

    @property
    def dialect(self) -> SqlDialect:
        return self.steps.dialect

    @property
    def cell(self) -> str:
        return f"{TABLE_ALIAS}.{quoted_name(self.blueprint.headers.get(self.name, self.name))}"

    @property
    def is_infinity_missing(self) -> bool:
        return math.inf in spellings.sentinels(self.blueprint)

    @property
    def blanks(self) -> frozenset[str]:
        """The folded texts that stand for no value in a column of numbers or dates."""
        infinities = ("inf", "-inf", "infinity", "-infinity") if self.is_infinity_missing else ()
        return frozenset({*spellings.missing(self.blueprint), *PLACEHOLDERS, *infinities})

    def refusal(self, meant: str) -> str:
        fault = f"A cell of {quoted(self.name)} cannot be read here as {meant}:"
        return self.dialect.refusal(fault, self.cell)
