"""The name that a caller probably meant, where there is one."""

from collections.abc import Iterable
from difflib import get_close_matches
from itertools import islice

# One slip in four letters, or one in a shorter name.
# At difflib's own 0.6, `alpha` would suggest `alias`.
_LEAST_LIKENESS, _LEAST_IF_SHORT = 0.75, 0.65
_MOST_NAMES, _LONGEST_NAME = 2_000, 60


def near_miss(name: str, known: Iterable[str]) -> str | None:
    """Find the known name that differs from this one by no more than a slip of the hand."""
    short = {other[:_LONGEST_NAME].lower(): other for other in islice(known, _MOST_NAMES)}
    least = _LEAST_LIKENESS if len(name) > 3 else _LEAST_IF_SHORT
    close = get_close_matches(name[:_LONGEST_NAME].lower(), short, 1, least)
    return short[close[0]] if close else None
