"""The signs that were taken off numbers: currencies and percent."""

from collections import defaultdict
from collections.abc import Collection

from leastwise.core.errors import InvalidData, Note, listed, quoted
from leastwise.tables.cells.spelling import PERCENT

# Stands for numbers past 1 without a sign, beside percent cells: 10 may be 10% or 1000%.
BARE = "bare numbers"


def check_units(found: Collection[tuple[str, str]]) -> list[Note]:
    """`found` holds (column, sign). A column may have only one sign."""
    signs = defaultdict(list)
    for name, sign in sorted(found):
        signs[name].append(sign)
    if mixed := [name for name, own in signs.items() if len(own) > 1]:
        own = signs[mixed[0]]
        fault = (
            "holds percentages beside other amounts. Write % in all of its cells, or in none"
            if PERCENT in own
            else f"holds amounts in {listed(own)}. Write them in one currency"
        )
        raise InvalidData(f"{quoted(mixed[0])} {fault}.", columns=mixed[:20])
    notes = []
    if money := {name: own[0] for name, own in signs.items() if own != [PERCENT]}:
        currencies = listed(sorted(set(money.values())))
        message = f"Amounts in {listed(list(money))} were read as numbers, without {currencies}"
        notes.append(Note(code="currency", message=message))
    if shares := [name for name in signs if name not in money]:
        message = f"Percentages in {listed(shares)} were read as fractions: 5% is 0.05"
        notes.append(Note(code="percent", message=message))
    return notes
