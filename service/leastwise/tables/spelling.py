"""What a piece of text means: a missing value, a number, or the same word as another."""

import re
import unicodedata
from collections.abc import Iterable
from typing import Literal

# A table's decimal mark. Until a cell shows which it is, it is "point?" where a point is taken to
# be one, and "either" where 1.234 may be a thousand too, as in files with semicolons.
Mark = Literal[".", ",", "point?", "either"]

MISSING = frozenset(
    {"", "na", "n/a", "n.a.", "nan", "-nan", "null", "?", "<na>", "\\n", "#n/a", "#na"}
    | {"#div/0!", "#value!", "#ref!", "#name?", "#num!", "#null!"}
)
# Missing among numbers or dates, but a level like any other in a category.
PLACEHOLDERS = frozenset({"none", "nil", "nat", "missing", "-", "--", "---", "–", "—", ".", ".."})

GROUPING = " '’\u00a0\u202f"


def number_pattern(mark: str) -> str:
    """Numbers with this decimal mark, in a syntax that both Python and polars read."""
    other = "," if mark == "." else "."
    grouped = rf"[1-9][0-9]{{0,2}}(?:[{other}{GROUPING}][0-9]{{3}})+"
    if mark == ".":
        grouped += r"|[1-9][0-9]?(?:,[0-9]{2})+,[0-9]{3}"  # lakhs and crores
    digits = rf"(?:[0-9]+|{grouped})(?:[{mark}][0-9]*)?|[{mark}][0-9]+"
    return rf"[-+]?(?:{digits})(?:[eE][-+]?[0-9]+)?"


_POINT = re.compile(number_pattern(".") + r"|[-+]?(?i:inf|infinity)")
_COMMA = re.compile(number_pattern(",") + r"|[-+]?(?i:inf|infinity)")
_PLAIN = {
    ".": str.maketrans("", "", "," + GROUPING),
    ",": str.maketrans(",", ".", "." + GROUPING),
}
_TWO_WAYS = re.compile(r"[-+]?[1-9][0-9]{0,2}[.,][0-9]{3}")
_AMOUNT = re.compile(
    r"[-+(]?[$€£¥₹]? ?[-+]?[0-9][0-9.,' ]{0,30}(?: ?[%$€£¥₹)]|(?<= )[^\W\d][\w/]{0,3}| ?°[CF]?)?"
)
_AMOUNT_STARTS = frozenset("0123456789+-.,($€£¥₹iI")
_INVISIBLE = str.maketrans("−", "-", "\0\u200b\u200e\u200f\ufeff")


def tidy(text: str) -> str:
    """One spelling for text that differs only in spaces or in how accents are stored."""
    if not text.isascii() or "\0" in text:
        text = unicodedata.normalize("NFC", text.translate(_INVISIBLE))
    return " ".join(text.split())


def fold(text: str) -> str:
    """What tidy texts share when they differ only in letter case or Unicode form."""
    return text.lower() if text.isascii() else unicodedata.normalize("NFKC", text).casefold()


def parse_number(text: str, mark: Mark) -> float | None:
    if mark != "," and _POINT.fullmatch(text):
        in_doubt = mark == "either" or (mark == "point?" and "," in text)
        if in_doubt and reads_two_ways(text):
            return None
        return float(text.translate(_PLAIN["."]))
    if mark in (",", "either") and _COMMA.fullmatch(text):
        return float(text.translate(_PLAIN[","]))
    return None


def is_number(text: str) -> bool:
    """With one decimal mark or the other."""
    return bool(_POINT.fullmatch(text) or _COMMA.fullmatch(text))


def is_amount(text: str) -> bool:
    """Meant as a number, though it may have a unit or the wrong marks: $5, 12 kg, 1,2,3."""
    return text[:1] in _AMOUNT_STARTS and bool(_AMOUNT.fullmatch(text) or is_number(text))


def reads_two_ways(text: str) -> bool:
    return bool(_TWO_WAYS.fullmatch(text))


def decimal_mark(cells: Iterable[str], otherwise: Mark) -> Mark:
    """The mark that most cells show, of those that can be read in only one way."""
    points = commas = 0
    for cell in cells:
        if "." in cell or "," in cell:
            point, comma = _POINT.fullmatch(cell), _COMMA.fullmatch(cell)
            points += bool(point and not comma)
            commas += bool(comma and not point)
            if abs(points - commas) > 20:
                break
    return "," if commas > points else "." if points else otherwise


def number_label(number: float) -> str:
    """The level that a number stands for, the same for 2, 2.0 and 02."""
    return repr(number + 0.0).removesuffix(".0")
