"""Quantities that are written as more than a number: 52K, $1.2M, 1:23:45 and 1h 20m.

One cell seldom shows what it means: 5m may be metres, minutes or millions. So each cell has a
form, the forms in a column settle its notation, and a model reads the column in that notation.
"""

import re
from collections.abc import Set
from datetime import datetime
from decimal import Decimal
from functools import lru_cache
from typing import Literal, NamedTuple

from leastwise.tables.cells.dates import SECONDS_A_DAY
from leastwise.tables.cells.spelling import CURRENCY, Mark, parse_number, read_amount

# "m:ss" counts seconds. "sixtieths" is for 4:30 where nothing shows whether the 4 is hours or
# minutes: it is 270 either way, in the unit of the last part.
Notation = Literal["scaled", "seconds", "minutes", "hours", "days", "m:ss", "sixtieths"]
Form = Literal[
    "scaled",  # 1.2M, $5m, 3bn
    "scale or code",  # 12B
    "scale or unit",  # 300 K
    "m",  # 5m
    "seconds",  # also any duration that names several units
    "minutes",
    "hours",
    "days",
    "a:b",  # 4:30
    "m:ss",  # 4:30.5
    "h:mm",  # 4:30 pm
    "hh:mm:ss",  # which may be a time of day
    "workbook",  # 1899-12-31 04:30:00
    "workbook or date",  # 1900-01-01 04:30:00
]

UNIT_SECONDS = {"seconds": 1, "m:ss": 1, "minutes": 60, "hours": 3_600, "days": SECONDS_A_DAY}

_EXPONENTS = {
    suffix: exponent
    for exponent, suffixes in {
        3: "k thousand tsd",
        6: "m mm mn mln mio million millions",
        9: "b bn bln mrd billion billions",
        12: "t tn trn trillion trillions",
    }.items()
    for suffix in suffixes.split()
}
_SCALED = re.compile(
    rf"(?P<head>[-+(]?(?:{CURRENCY} ?)?[-(]?[0-9.][0-9.,]{{0,20}})(?P<gap> ?)"
    rf"(?P<suffix>(?i:{'|'.join(_EXPONENTS)}))\.?(?P<tail>(?: ?{CURRENCY})?\)?)"
)

_NUMBER = r"[0-9]{1,12}(?:[.,][0-9]{1,9})?"
_UNITS: list[tuple[str, float, Form]] = [
    ("w|(?i:wks?|weeks?)", 7 * SECONDS_A_DAY, "days"),
    ("d|(?i:days?)", SECONDS_A_DAY, "days"),
    ("h|(?i:hrs?|hours?)", 3_600, "hours"),
    ("m|(?i:mins?|minutes?)", 60, "minutes"),
    ("s|(?i:secs?|seconds?)", 1, "seconds"),
    ("ms", 1e-3, "seconds"),
]
_IN_WORDS = re.compile("".join(rf"(?:({_NUMBER}) ?(?:{unit})\.?,? ?)?" for unit, _, _ in _UNITS))
# Years and months are left out, as they have no fixed length.
_ISO_8601 = re.compile(
    rf"P(?:({_NUMBER})W)?(?:({_NUMBER})D)?(?:T(?:({_NUMBER})H)?(?:({_NUMBER})M)?(?:({_NUMBER})S)?)?"
)
# The days are as Python, pandas and .NET write them. In the first two, they alone have the sign.
_WITH_COLONS = re.compile(
    r"(?:(?P<days>[0-9]{1,6})(?P<word> days?,? \+?|\.(?=.*:.*:)))?"
    r"(?P<first>[0-9]{1,6})[:h](?P<second>[0-5][0-9])(?::(?P<third>[0-5][0-9]))?"
    r"(?P<fraction>[.,][0-9]{1,9})?(?: ?(?P<half>[AaPp])\.?[Mm]\.?)?"
)
# A workbook holds a time or a duration as a date near its day 0.
_WORKBOOK = re.compile(r"(?:1899-12-31|1900-0[12]-[0-9]{2})(?: [0-9:.]{8,15})?")
WORKBOOK_EPOCH, WORKBOOK_DAYS = datetime(1899, 12, 31), 60
_DECADE = re.compile(r"[12][0-9]{2}0s")
_LONGEST = 100
_MAY_BE_ONE = re.compile(r"[^0-9]{0,6}[0-9].{1,50}").fullmatch


class Quantity(NamedTuple):
    """What one cell holds, and how it is written."""

    value: float  # a duration is in seconds, and a:b is 60a + b
    form: Form
    currency: str = ""


def form_of(text: str) -> Form | None:
    found = _MAY_BE_ONE(text) and (_duration(text) or _scaled(text, ".") or _scaled(text, ","))
    return found.form if found else None


def notation_of(forms: Set[Form], *, mostly_numbers: bool) -> Notation | None:
    """Find the one way to read a column whose text has these forms, if there is one."""
    if "scaled" in forms or ("scale or code" in forms and not mostly_numbers):
        return "scaled"
    if mostly_numbers or forms <= {"m", "scale or unit", "scale or code", "workbook or date"}:
        return None
    if forms <= {"a:b", "h:mm"}:
        return "sixtieths"
    if "a:b" in forms and forms & {"hh:mm:ss", "h:mm"}:  # 12:30 beside 12:30:15
        return "seconds"
    if forms & {"a:b", "m:ss"}:
        return "m:ss"
    units: tuple[Notation, ...] = ("minutes", "hours", "days")
    named = {"minutes" if form == "m" else form for form in forms}
    return next((unit for unit in units if named == {unit}), "seconds")


def read_quantity(text: str, notation: Notation, mark: Mark) -> Quantity | None:
    """Read a cell in the notation's unit. None means that it is no such quantity, or may be two."""
    if len(text) > _LONGEST:
        return None
    if notation == "scaled":
        return _scaled(text, mark)
    if not (found := _duration(text)):
        return None
    if notation == "sixtieths":
        value = found.value / 60 if found.form == "h:mm" else found.value
        return Quantity(value, found.form) if found.form in ("a:b", "h:mm", "m:ss") else None
    if found.form == "a:b" and notation != "m:ss":
        return None
    return Quantity(found.value / UNIT_SECONDS[notation], found.form)


def _scaled(text: str, mark: Mark) -> Quantity | None:
    if not (parts := _SCALED.fullmatch(text)):
        return None
    number, currency = read_amount(parts["head"] + parts["tail"], mark)
    if number is None:
        return None
    suffix = parts["suffix"]
    form: Form = "scaled"
    if not currency and suffix != "k":
        if suffix in ("m", "mm", "t", "T", "tn", "b") or (parts["gap"] and len(suffix) == 1):
            form = "scale or unit"
        elif suffix in ("M", "B") and parts["head"].isdigit():
            form = "scale or code"
        elif suffix in ("mM", "Mm", "mN", "MN"):  # millimolar and newtons
            return None
    return Quantity(float(Decimal(repr(number)).scaleb(_EXPONENTS[suffix.lower()])), form, currency)


@lru_cache(maxsize=1 << 12)  # a cell is read for its form, and again for its value
def _duration(text: str) -> Quantity | None:
    if _WORKBOOK.fullmatch(text):
        try:
            seconds = (datetime.fromisoformat(text) - WORKBOOK_EPOCH).total_seconds()
        except ValueError:
            return None
        return Quantity(seconds, "workbook" if seconds < SECONDS_A_DAY else "workbook or date")
    sign, text = (-1, text[1:]) if text.startswith("-") else (1, text.removeprefix("+"))
    if parts := _WITH_COLONS.fullmatch(text):
        return _with_colons(parts, sign)
    parts = _IN_WORDS.fullmatch(text) or _ISO_8601.fullmatch(text)
    if not parts or not parts.lastindex or _DECADE.fullmatch(text):
        return None
    seconds, forms = 0.0, set[Form]()
    for digits, (_, unit, form) in zip(parts.groups(), _UNITS, strict=False):
        if digits:
            if (number := parse_number(digits, "either" if "," in digits else ".")) is None:
                return None
            seconds += number * unit
            forms.add("m" if text == f"{digits}m" or text == f"{digits} m" else form)
    return Quantity(sign * seconds, forms.pop() if len(forms) == 1 else "seconds")


def _with_colons(parts: re.Match[str], sign: int) -> Quantity | None:
    first, second = int(parts["first"]), int(parts["second"])
    fraction = float((parts["fraction"] or "0").replace(",", "."))
    if half := parts["half"]:
        if first > 12:
            return None
        first = first % 12 + 12 * (half in "Pp")
    if not (parts["third"] or parts["days"] or half or "h" in parts[0]):
        return Quantity(sign * (60 * first + second + fraction), "m:ss" if fraction else "a:b")
    seconds = 3_600 * first + 60 * second + int(parts["third"] or 0) + fraction
    days = SECONDS_A_DAY * int(parts["days"] or 0)
    if parts["days"]:
        return Quantity(sign * days + (sign if parts["word"] == "." else 1) * seconds, "seconds")
    if half and not parts["third"]:
        return Quantity(seconds, "h:mm")
    may_be_clock = len(parts["first"]) == 2 and 0 < first < 24
    return Quantity(sign * seconds, "hh:mm:ss" if may_be_clock else "seconds")
