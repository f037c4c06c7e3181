"""What a piece of text means: a missing value, a number, or the same word as another."""

import re
import unicodedata
from collections.abc import Iterable
from decimal import Decimal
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

PERCENT = "%"
GROUPING = " '’\u00a0\u202f"


def number_pattern(mark: str) -> str:
    """Return a pattern for numbers with this decimal mark, which both Python and polars read."""
    other = "," if mark == "." else "."
    grouped = rf"[1-9][0-9]{{0,2}}(?:[{other}{GROUPING}][0-9]{{3}})+"
    if mark == ".":
        grouped += r"|[1-9][0-9]?(?:,[0-9]{2})+,[0-9]{3}"  # lakhs and crores
    digits = rf"(?:[0-9]+|{grouped})(?:[{mark}][0-9]*)?|[{mark}][0-9]+"
    return rf"[-+]?(?:{digits})(?:[eE][-+]?[0-9]+)?"


_POINT = re.compile(number_pattern(".") + r"|[-+]?(?i:inf|infinity)")
_COMMA = re.compile(number_pattern(",") + r"|[-+]?(?i:inf|infinity)")
# Most cells are like this, and asking for it first saves the rest.
is_plain_number = re.compile(r"-?[0-9]+(?:\.[0-9]+)?").fullmatch
_PLAIN = {
    ".": str.maketrans("", "", "," + GROUPING),
    ",": str.maketrans(",", ".", "." + GROUPING),
}
_TWO_WAYS = re.compile(r"[-+]?[1-9][0-9]{0,2}[.,][0-9]{3}")
CURRENCY = (
    r"(?:[A-Z]{0,2}\$|[€£¥￥₹₩₽₺₪]|USD|EUR|GBP|CHF|JPY|CNY|INR|CAD|AUD|SEK|NOK|DKK|PLN|BRL"
    r"|kr\.?|zł|Kč)"
)
_DIGITS = r"[-+]?[.,]?[0-9](?:[0-9.,'’ ]{0,30}[0-9])?"
# Accountants write zero as a dash, and a loss in brackets.
_MONEY = re.compile(rf"([-+]?)(?:({CURRENCY}) ?({_DIGITS}|-)|({_DIGITS}|-) ?({CURRENCY}))")
# Turkish has the percent sign first.
_SHARE = re.compile(rf"({_DIGITS}(?:[eE][-+]?[0-9]+)?) ?%|%({_DIGITS})")
_LOSS = re.compile(rf"({CURRENCY} ?)?\((.{{1,40}})\)")
_PLAIN_DIGITS = str.maketrans("０１２３４５６７８９．，％－–−\u00a0\u202f", "0123456789.,%---  ")
# Without a space only known units count, or codes such as 12A would too.
_UNIT = r"(?<= )[^\W\d][\w/]{0,3}|[kmµ]?g|[kcm]?m[²³23]?|ml|lbs?|oz|ms|min|kWh?|[kMGT]B"
_AMOUNT = re.compile(rf"[-+(]?[0-9][0-9.,' ]{{0,30}}(?: ?[%)]|{_UNIT}| ?°[CF]?)?")
_AMOUNT_STARTS = frozenset("0123456789+-.,(iI")
_INVISIBLE = str.maketrans("−", "-", "\0\u200b\u200e\u200f\ufeff")


def tidy(text: str) -> str:
    """Give one spelling to text that differs only in spaces or in how accents are stored."""
    if not text.isascii() or "\0" in text:
        text = unicodedata.normalize("NFC", text.translate(_INVISIBLE))
    return " ".join(text.split())


def fold(text: str) -> str:
    """Return what tidy texts share when they differ only in letter case or Unicode form."""
    return text.lower() if text.isascii() else unicodedata.normalize("NFKC", text).casefold()


def missing_spellings(but: Iterable[str]) -> frozenset[str]:
    """List the folded spellings of a missing value, but for these. An empty cell is always one."""
    return MISSING - {fold(tidy(spelling)) for spelling in but} | {""}


def is_plain_word(text: str) -> bool:
    """Tell, quickly, that a text can be no number or date. Words such as inf are left in doubt."""
    return text.isalpha() and text[0] not in "iI"


def parse_number(text: str, mark: Mark) -> float | None:
    if mark in (".", "point?") and is_plain_number(text):
        return float(text)
    if mark != "," and _POINT.fullmatch(text):
        in_doubt = mark == "either" or (mark == "point?" and "," in text)
        if in_doubt and reads_two_ways(text):
            return None
        return float(text.translate(_PLAIN["."]))
    if mark in (",", "either") and _COMMA.fullmatch(text):
        return float(text.translate(_PLAIN[","]))
    return None


def split_currency(text: str) -> tuple[str, str]:
    """Split a cell into its number in ASCII and its currency or percent sign: ($5) is -5 and $."""
    if not text.isascii():
        text = text.translate(_PLAIN_DIGITS)
    if text[-1:].isdigit() and text.lstrip("+-")[:1].isdigit():
        return text, ""
    loss = _LOSS.fullmatch(text) if text.endswith(")") else None
    signed = f"-{loss[1] or ''}{loss[2]}" if loss else text
    if share := PERCENT in text and _SHARE.fullmatch(signed):
        return share[1] or share[2], PERCENT
    money = _MONEY.fullmatch(signed)
    if not money:
        return text, ""
    digits = money[3] or money[4]
    return money[1] + ("0" if digits == "-" else digits), money[2] or money[5]


def read_amount(text: str, mark: Mark) -> tuple[float | None, str]:
    """Return a cell's number, if it has one, and its sign. A percentage is a fraction."""
    if is_plain_word(text):
        return None, ""
    digits, sign = split_currency(text)
    number = parse_number(digits, mark)
    if number is not None and sign == PERCENT:
        number = float(Decimal(repr(number)).scaleb(-2))  # 0.7 / 100 is not the float 0.007
    return number, sign


def is_number(text: str) -> bool:
    """Tell whether a text is a number, with either decimal mark and with or without a currency."""
    text = split_currency(text)[0]
    return bool(_POINT.fullmatch(text) or _COMMA.fullmatch(text))


def is_amount(text: str) -> bool:
    """Tell whether a text is meant as a number, if with a unit or wrong marks: 12 kg, 1,2,3."""
    text = split_currency(text)[0]
    return text[:1] in _AMOUNT_STARTS and bool(_AMOUNT.fullmatch(text) or is_number(text))


def reads_two_ways(text: str) -> bool:
    """Tell whether a text such as 1,234 may be a thousand or a fraction."""
    # The first test is only for speed: a dialect asks this of thousands of cells.
    may = text[-4:-3] in (".", ",") or not text[-1:].isdigit()
    return may and bool(_TWO_WAYS.fullmatch(split_currency(text)[0]))


def decimal_mark(cells: Iterable[str], otherwise: Mark) -> Mark:
    """Find the mark that most cells show, of those that can be read in only one way."""
    points = commas = 0
    for written in cells:
        if "." in written and written[-4:-3] != "." and is_plain_number(written):
            points += 1
        elif "." in written or "," in written:
            cell = split_currency(written)[0]
            point, comma = _POINT.fullmatch(cell), _COMMA.fullmatch(cell)
            points += bool(point and not comma)
            commas += bool(comma and not point)
        if abs(points - commas) > 20:
            break
    return "," if commas > points else "." if points else otherwise


def number_label(number: float) -> str:
    """Name the level that a number stands for, the same for 2 and 2.0."""
    return repr(number + 0.0).removesuffix(".0")
