"""Messages for people who do not write requests, with each option spelled as their front has it.

This changes only how a message reads. What a front offers to do comes from the error's `fixes`.
"""

import re
from collections.abc import Callable, Collection, Mapping
from typing import NamedTuple

_QUOTED = r"""(?<!\w)(?:'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*")"""
_MENTION = (
    r"(?:(?P<verb>\b(?:[Ss]end|[Ss]et|[Uu]se)) )?"
    r"(?:`(?P<ticked>\w+)(?:\[\d+\])?(?:=(?P<ticked_value>[^`]+))?`"
    rf"|(?<![\w/?&-])(?P<bare>\w+)=(?P<bare_value>{_QUOTED}|[^\s`]*[^\s`.,;:)]|[.,;]))"
)


class Mention(NamedTuple):
    """An option in a message, as in "`na`" or "send singular=drop"."""

    verb: str | None
    option: str
    value: str | None


def reworded(
    message: str,
    phrases: Mapping[str, str],
    options: Collection[str],
    spell: Callable[[Mention], str],
    *,
    unticks: bool = False,
) -> str:
    """Replace the `phrases`, and `spell` each of the `options`. Users' text, in quotes, stays.

    With `unticks`, any other word in backticks is put in quotation marks.
    """

    def replacement(found: re.Match[str]) -> str:
        if (option := found["ticked"] or found["bare"]) in options:
            value = found["ticked_value"] or found["bare_value"]
            return spell(Mention(found["verb"], option, value))
        if unticks and found["ticked"]:
            return re.sub("`(.*)`", r"“\1”", found[0])
        return phrases.get(found[0], found[0])

    # A phrase that ends in a space gives way to a mention that starts with the same word.
    last = [phrase for phrase in phrases if phrase.endswith(" ")]
    first = [phrase for phrase in phrases if phrase not in last]
    patterns = [_QUOTED, *map(re.escape, first), _MENTION, *map(re.escape, last)]
    return re.sub("|".join(patterns), replacement, message)
