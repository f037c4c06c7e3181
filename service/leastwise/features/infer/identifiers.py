"""Telling a column of numbers that names rows, or groups of them, from one that measures."""

import re
from typing import Literal

import numpy as np

from leastwise.engine.arrays import Floats

_ID_LIKE = re.compile(
    r"(?i:(?:.*[\W_])?(?:id|uuid)|id[\W_].*|index|idx|key|#|no\.|nr\.?|obs|unnamed: [\d.]+"
    r"|objectid|level_0"
    r"|row[\W_]?(?:id|idx|index|names?|no|num|number)?|s(?:erial|l|r)?[\W_]*no\.?|__index_level_\d+__)"
    r"|.*[a-z](?:Id|ID)"
)
# These also head measurements, such as NO for nitric oxide, so the values must count the rows.
_COUNTER_LIKE = re.compile(
    r"(?i:(?:.*[\W_])?(?:no|nr|num|number|n°|nº|№|#)\.?|case|counter|entry|item|line|observation"
    r"|record|sample|seq(?:uence)?|serial|subject|\.\.\.\d+|rec|pk|_n_?|_c0|[a-z]*id|.*[\W_]idx"
    r"|num[eé]ro|número|nummer|lp\.?|№ ?п/п|номер|[序编編番]号|[序編]號|번호|순번)"
    r"|.*[a-z](?:No|Nr|Num|Number)"
)
_GROUP_LIKE = re.compile(r"(?i:(?:.*[\W_])?id|id[\W_].*)|.*[a-z](?:Id|ID)")
_LONGEST_NAME = 100
# An identifier may have a few repeats, as where a row was entered twice.
_LEAST_DISTINCT_SHARE = 2 / 3
# A counter may have gaps, where rows were taken out.
_LEAST_COUNTED_SHARE = 0.8
# Fewer different values than this show nothing, unless they all differ.
_LEAST_ROWS = 4


def is_named_like_an_id(name: str) -> bool:
    return bool(_ID_LIKE.fullmatch(name[:_LONGEST_NAME]))


def is_suspect(name: str) -> bool:
    return is_named_like_an_id(name) or bool(_COUNTER_LIKE.fullmatch(name[:_LONGEST_NAME]))


def what_is_named(name: str, values: Floats, most_groups: int) -> Literal["rows", "groups"] | None:
    """What a column identifies, going by its smallest values, sorted. `name` may be empty."""
    values = values[~np.isnan(values)]
    if len(values) < 2:
        return None
    distinct = 1 + int(np.count_nonzero(values[1:] != values[:-1]))
    whole = bool((values == np.rint(values)).all())
    nearly_all = whole and distinct >= max(_LEAST_ROWS, _LEAST_DISTINCT_SHARE * len(values))
    if not name or is_named_like_an_id(name):
        if distinct == len(values) or nearly_all:
            return "rows"
        repeated = whole and 1 < distinct <= min(most_groups, len(values) / 2)
        return "groups" if repeated and _GROUP_LIKE.fullmatch(name[:_LONGEST_NAME]) else None
    counted = distinct >= _LEAST_COUNTED_SHARE * max(len(values), values[-1] - values[0] + 1)
    return "rows" if whole and counted and distinct >= _LEAST_ROWS else None
