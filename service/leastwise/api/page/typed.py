"""Numbers and lists as people type them."""

import math
import re

from leastwise.api.page import fields
from leastwise.api.page.advice import FormError
from leastwise.api.request.body import Body
from leastwise.core.errors import InvalidData, quoted
from leastwise.engine.options import Options
from leastwise.models.options.sent import SentOptions
from leastwise.tables.cells.quantities import Notation, read_quantity
from leastwise.tables.cells.spelling import Mark, number_label, read_amount, reads_two_ways, tidy

_GROUPED = re.compile(r"[1-9]\d{0,2}(?:[ ,]\d{3})+(?:\.\d+)?")
_PADDED = re.compile(r"0\d")


def number(
    text: str, field: str, *, expects_comma: bool = False, notation: Notation = "scaled"
) -> float:
    """Read a number with either decimal mark, or a quantity such as 52K in the `notation`.

    `expects_comma` puts 1.234 in doubt, like 1,234.
    """
    text = tidy(text)
    mark: Mark = "either" if expects_comma or "," in text else "."
    value, _ = read_amount(text, mark)
    if value is None and (quantity := read_quantity(text, notation, mark)):
        is_unit = quantity.form == "scale or unit"  # 5m may be metres
        value = None if is_unit else quantity.value
    if value is not None and math.isfinite(value):
        return value
    if reads_two_ways(text):
        whole, fraction = re.sub("[.,]", "", text), re.sub(r"[.,](\d+)", r".\g<1>0", text)
        raise FormError(
            f"{quoted(text)} can be read in two ways. Write {whole} or {fraction}.", field
        )
    example = "96.5" if notation == "scaled" else "96.5, or a time as the file had them"
    raise FormError(f"{quoted(text)} is not a number. Write one such as {example}.", field)


def _numbers(text: str, field: str) -> list[str]:
    """Split a list. 0.2,0.5,3 is three numbers and 1 000 is one, but 0,5 may be one or two."""
    found: list[str] = []
    for part in filter(None, re.split(r" ?; ?|, ", tidy(text).strip(" ,;"))):
        words = re.split("[ ,]+", part)
        is_grouped = _GROUPED.fullmatch(part) and not re.fullmatch(r"\d+,\d+", part)
        has_zeros = any(_PADDED.match(word) for word in words)
        if is_grouped and has_zeros:
            words = ["".join(words)]
        elif is_grouped or has_zeros or re.search(r"(?:^| )\d+,\d+(?: |$)", part):
            raise _one_or_several(part, words, field)
        found += [_plainly(word, field) for word in words]
    return found


def _one_or_several(text: str, words: list[str], field: str) -> FormError:
    if re.fullmatch(r"\d+,\d+", text):
        advice = f"or two. Write {'.'.join(words)} for one, or {'; '.join(words)} for two"
    else:
        advice = "or several. Write each without spaces or commas, and put ; between them"
    return FormError(f"{quoted(text)} may be one number {advice}.", field)


def _plainly(text: str, field: str) -> str:
    """Write a number as the API takes it. A word such as `loo` is the API's to judge."""
    is_as_is = text.isdigit() or not re.match(r"[-+]?[.,]?\d", text)
    return text if is_as_is else number_label(number(text, field))


def _values(name: str, text: str) -> list[str]:
    match (field := fields.by_name().get(name)) and field.holds:
        case "rows":
            return re.split("[ ,;]+", text.strip(" ,;"))
        case "numbers":
            return _numbers(text, name)
        case "number":
            return [_plainly(text.strip(), name)]
        case "texts":
            return [word.strip() for word in text.split(";") if word.strip()]
    return [text]


def as_api_options(body: Body) -> Body:
    """Rewrite the request's options as the API takes them."""
    if body.kind == "none":
        raise InvalidData("This file is empty. Choose another.")
    body.fields = [(name, value) for name, text in body.fields for value in _values(name, text)]
    return body


class _Row(Options):
    cells: dict[str, str]


def texts(body: Body) -> dict[str, str]:
    """Give what was typed for each column of one row."""
    return SentOptions(body.values()).take(_Row).cells
