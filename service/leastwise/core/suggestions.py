"""The name that a caller probably meant, where there is one."""

from collections.abc import Iterable
from difflib import get_close_matches
from itertools import islice

# One slip in four letters. At difflib's own 0.6, `alpha` would suggest `alias`.
_LEAST_LIKENESS = 0.75
_MOST_NAMES, _LONGEST_NAME = 2_000, 60


def near_miss(name: str, known: Iterable[str]) -> str | None:
    """Find the known name that differs from this one by no more than a slip of the hand."""
    short = {other[:_LONGEST_NAME].lower(): other for other in islice(known, _MOST_NAMES)}
    close = get_close_matches(name[:_LONGEST_NAME].lower(), short, 1, _LEAST_LIKENESS)
    return short[close[0]] if close else None
