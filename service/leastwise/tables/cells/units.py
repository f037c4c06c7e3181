"""Checks and notes on what was taken off numbers: currencies, percent signs and units."""

from collections import defaultdict
from collections.abc import Collection, Mapping

from leastwise.core.errors import InvalidData, Note, listed, quoted
from leastwise.tables.cells.quantities import Notation
from leastwise.tables.cells.spelling import PERCENT

# Stands for numbers past 1 without a sign, beside percent cells: 10 may be 10% or 1000%.
BARE = "bare numbers"
# The symbol that each of these codes may be written with.
_SYMBOLS = {"EUR": "€", "GBP": "£", "JPY": "¥", "CNY": "¥", "INR": "₹", "BRL": "R$", "PLN": "zł"}
_SYMBOLS |= dict.fromkeys(["USD", "US$", "CAD", "AUD"], "$")
_SYMBOLS |= dict.fromkeys(["SEK", "NOK", "DKK", "kr."], "kr")
_READ_AS = {
    "scaled": "as thousands, millions and so on: 52K is 52,000",
    "m:ss": "as seconds: 4:30 is 270",
    "sixtieths": "in the unit of their last part: 4:30 is 270",
}


def notation_notes(notations: Mapping[str, Notation]) -> list[Note]:
    columns = defaultdict(list)
    for name, notation in notations.items():
        columns[_READ_AS.get(notation, f"as {notation}")].append(name)
    return [
        Note(code="quantity", message=f"The cells of {listed(names)} were read {how}")
        for how, names in columns.items()
    ]


def may_stand_for(sign: str, trained: str | None) -> bool:
    """Tell whether amounts with this sign may be in the unit that a model's column had, if any."""
    return trained in (None, sign, _SYMBOLS.get(sign)) or _SYMBOLS.get(trained or "") == sign


def check_units(found: Collection[tuple[str, str]], trained: Mapping[str, str]) -> list[Note]:
    """Refuse a column with two signs, or with another than in the fit, and note the others.

    `found` holds (column, sign).
    """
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
    for name, (sign,) in signs.items():
        if not may_stand_for(sign, trained.get(name)):
            raise InvalidData(
                f"{quoted(name)} holds amounts in {quoted(sign)}, and the model was fitted on "
                f"{quoted(trained[name])}. Convert them first.",
                columns=[name],
            )
    notes = []
    if money := {name: own[0] for name, own in signs.items() if own != [PERCENT]}:
        currencies = listed(sorted(set(money.values())))
        message = f"Amounts in {listed(list(money))} were read as numbers, without {currencies}"
        notes.append(Note(code="currency", message=message))
    if shares := [name for name in signs if name not in money]:
        message = f"Percentages in {listed(shares)} were read as fractions: 5% is 0.05"
        notes.append(Note(code="percent", message=message))
    return notes
