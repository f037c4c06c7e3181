"""The ways to write a level or a missing value, listed for formats that cannot fold Unicode."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterator
from functools import cache

from leastwise.features.blueprint import Blueprint
from leastwise.features.terms.category import MIDNIGHT, SAME_TRUTH, Category
from leastwise.tables.cells.codes import LAST_EXACT
from leastwise.tables.cells.spelling import fold, missing_spellings, parse_number, read_amount, tidy

# Characters that Unicode's normal forms leave alone, in the scripts that tables mostly have.
STABLE = (
    " -~¡-§©«®°±·»¿-ıĴ-ľŁ-ňŊ-žƀ-ǃǍ-ǰǴ-ɏΆΈ-ΊΌΎ-ΡΣ-ώЀ-ҁҊ-ԯא-תء-يḀ-ẙẞ-ỹ‒-—‘-„€ぁ-ゖァ-ー一-鿿가-힣"
)
ISO_DAY = re.compile(r"[0-9]{4}-[0-9]{2}-[0-9]{2}")
_MOST_DECIMALS = 6


def missing(blueprint: Blueprint) -> set[str]:
    """List the folded texts that stand for no value."""
    return {*missing_spellings(blueprint.not_na), *(fold(tidy(text)) for text in blueprint.na)}


def sentinels(blueprint: Blueprint) -> list[float]:
    """List the numbers that stand for no value."""
    mark, texts = blueprint.decimal or ".", map(tidy, blueprint.na)
    found = {parse_number(text, mark) or parse_number(text, ".") for text in texts}
    return sorted(number for number in found if number is not None)


def stable_characters(term: Category) -> str:
    """Give, as ranges, the characters that are sure to stay as they are but for their case."""
    return STABLE + "".join(sorted(set(re.sub(f"[{STABLE}]", "", "".join(term.codes)))))


@cache
def _capitals() -> dict[str, str]:
    letters = re.findall(f"[{STABLE}]", "".join(map(chr, range(0x80, 0x2000))))
    return {letter: fold(letter) for letter in letters if fold(letter) != letter}


def folding(term: Category) -> dict[str, str]:
    """List the characters that fold into those of the levels, with what they fold to."""
    keys = "".join(term.codes)
    alphabet = {*keys, *unicodedata.normalize("NFD", keys)}
    written = {*"".join(filter(None, term.levels)), *"".join(term.pooled)}
    changes = {own: term.key(own) for own in sorted(written) if not own.isascii()}
    changes = changes if term.cased else _capitals() | changes
    return {old: new for old, new in changes.items() if new != old and new[0] in alphabet}


def missing_texts(blueprint: Blueprint) -> list[str]:
    """List the missing texts, with the ways in which a number of `na` may be printed."""
    places = range(_MOST_DECIMALS + 1)
    printed = [
        (f"{number:.{count}f}", number) for number in sentinels(blueprint) for count in places
    ]
    exact = [text for text, number in printed if float(text) == number]
    mark = blueprint.decimal or "."
    return sorted({*missing(blueprint), *exact, *(text.replace(".", mark) for text in exact)})


def _spellings(key: str) -> Iterator[str]:
    """List the texts that may mean a level, and that tidying and folding would leave apart."""
    yield from (key, unicodedata.normalize("NFD", key), f"{key}.0", f"{key},0")
    if key in SAME_TRUTH:
        for truth in (key, SAME_TRUTH[key]):
            yield from (truth, truth.upper(), truth.title())
    if ISO_DAY.match(key):
        time = key if " " in key else key + MIDNIGHT
        yield time.removesuffix(MIDNIGHT)
        for own in (time, time.removesuffix(":00"), f"{time}Z", f"{time}+00", f"{time}+00:00"):
            yield from (own, own.replace(" ", "T"))


def codes_by_text(term: Category) -> dict[str, int]:
    return {
        text if term.cased else text.lower(): code
        for key, code in term.codes.items()
        for text in _spellings(key)
        if term.code(text.lower() if text.lower() in SAME_TRUTH else text) == code
    }


def codes_by_accented_text(term: Category) -> dict[str, int]:
    """List the levels with letters outside ASCII: as they were written, and in the usual cases."""
    written = (text for text in (*term.levels, *term.pooled) if text and not text.isascii())
    texts = (own for text in written for own in (text, text.lower(), text.upper(), text.title()))
    forms = (unicodedata.normalize(form, text) for text in texts for form in ("NFC", "NFD"))
    return {text: code for text in forms if (code := term.code(text)) is not None}


def codes_by_value(term: Category) -> dict[float, set[int]]:
    codes = defaultdict(set)
    for key, code in term.codes.items():
        readings = (read_amount(key, "point?")[0], read_amount(key, ",")[0])
        value = next((own for own in readings if own is not None), None)
        if value is not None and abs(value) < LAST_EXACT:
            codes[value].add(code)
    return codes
