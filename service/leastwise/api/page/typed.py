"""Numbers and lists as people type them."""

import math
import re

from leastwise.api.page import fields
from leastwise.api.page.advice import FormError
from leastwise.api.request.body import Body
from leastwise.core.errors import InvalidData, quoted
from leastwise.engine.options import Options
from leastwise.models.options.sent import SentOptions
from leastwise.tables.cells.spelling import number_label, read_amount, reads_two_ways, tidy


def number(text: str, field: str, *, expects_comma: bool = False) -> float:
    """Read a number with either decimal mark. `expects_comma` puts 1.234 in doubt, like 1,234."""
    text = tidy(text)
    value, _ = read_amount(text, "either" if expects_comma or "," in text else ".")
    if value is not None and math.isfinite(value):
        return value
    if reads_two_ways(text):
        whole, fraction = re.sub("[.,]", "", text), re.sub(r"[.,](\d+)", r".\g<1>0", text)
        raise FormError(
            f"{quoted(text)} can be read in two ways. Write {whole} or {fraction}.", field
        )
    raise FormError(f"{quoted(text)} is not a number. Write one such as 96.5.", field)


def _numbers(text: str, field: str) -> list[str]:
    """Split a list. Commas part the numbers of 0.2,0.5,3, but 0,5 may be one number or two."""
    found: list[str] = []
    for word in re.split(r"[,;]?\s+|;", text.strip(" ,;")):
        if re.fullmatch(r"\d+,\d+", word):
            raise FormError(
                f"{quoted(word)} may be one number or two. Write {word.replace(',', '.')} for "
                f"one, or {word.replace(',', ' ')} for two.",
                field,
            )
        found += filter(None, word.split(","))
    return found


def _values(name: str, text: str) -> list[str]:
    match (field := fields.by_name().get(name)) and field.holds:
        case "numbers":
            return _numbers(text, name)
        case "number" if "," in text:
            return [number_label(number(text, name))]
        case "texts":
            return [word.strip() for word in text.split(";") if word.strip()]
    return [text]


def as_api_options(body: Body) -> Body:
    """The request with its options as the API takes them."""
    if body.kind == "none":
        raise InvalidData("This file is empty. Choose another.")
    body.fields = [(name, value) for name, text in body.fields for value in _values(name, text)]
    return body


class _Row(Options):
    cells: dict[str, str]


def texts(body: Body) -> dict[str, str]:
    """What was typed for each column of one row."""
    return SentOptions(body.values()).take(_Row).cells
