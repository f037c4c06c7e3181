"""Runs of JSON records as columns, with no Python object kept for each number."""

from collections.abc import Sequence
from itertools import chain, compress, cycle
from typing import Any, NamedTuple

import numpy as np

from leastwise.core.work import borrowed
from leastwise.engine.arrays import Floats
from leastwise.tables.formats.records import NUMERIC, as_exact_numbers, keys_of
from leastwise.tables.names import check_width

Columns = dict[str, Any]  # each is a list, or an array where that loses nothing


class RecordRun(NamedTuple):
    """Records whose numbers are in one matrix, with NaN for null or for a key that one lacks."""

    keys: list[str]
    numbers: Floats  # a column for each key that is not in `lists`
    lists: dict[str, list[Any]]

    @staticmethod
    def of(records: Sequence[dict[str, Any]]) -> "RecordRun":
        keys = list(records[0])
        if list(chain.from_iterable(records)) != keys * len(records):
            blank = dict.fromkeys(keys := keys_of(records))
            records = [blank | record for record in records]
        cells, width = list(chain.from_iterable(map(dict.values, records))), len(keys)
        # The first record shows which columns are numbers, unless some column is mixed.
        numeric = [type(cell) in NUMERIC for cell in cells[:width]]
        chosen = cells if all(numeric) else list(compress(cells, cycle(numeric)))
        if (numbers := as_exact_numbers(chosen)) is None:
            numeric = [as_exact_numbers(cells[at::width]) is not None for at in range(width)]
            numbers = np.fromiter(compress(cells, cycle(numeric)), float)
        lists = {key: cells[at::width] for at, key in enumerate(keys) if not numeric[at]}
        return RecordRun(keys, numbers.reshape(len(records), sum(numeric)), lists)

    @staticmethod
    def from_orjson(records: list[Any]) -> "RecordRun":
        """Take what orjson has read, or raise ValueError if the standard parser must read it."""
        if set(map(type, records)) != {dict} or not any(records):
            raise ValueError("these are not records")
        run = RecordRun.of(records)
        for cells in run.lists.values():
            has_floats = float in set(map(type, cells))
            if has_floats and any(type(cell) is float and abs(cell) >= 2.0**63 for cell in cells):
                raise ValueError("orjson makes a float of a whole number of more than 64 bits")
        return run


def merged(parts: Sequence[RecordRun], first_keys: Sequence[str] = ()) -> Columns:
    """Put each part below the last. There is a column for each key, `first_keys` included."""
    keys = list(dict.fromkeys(chain(first_keys, *(part.keys for part in parts))))
    check_width(len(keys))
    places, stop = {key: place for place, key in enumerate(keys)}, 0
    lists: dict[str, list[Any]] = {key: [] for part in parts for key in part.lists}
    shape = sum(len(part.numbers) for part in parts), len(keys)
    with borrowed(8 * shape[0] * shape[1], "The records"):
        numbers = np.full(shape, np.nan, order="F")
        for part in parts:
            start, stop = stop, stop + len(part.numbers)
            own = numbers[start:stop]
            own[:, [places[key] for key in part.keys if key not in part.lists]] = part.numbers
            for key, cells in lists.items():
                cells += part.lists.get(key) or own[:, places[key]].tolist()
    return dict(zip(keys, numbers.T, strict=True)) | lists
