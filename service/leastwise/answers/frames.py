"""Data frames for Python callers: theirs as Arrow, and our answers as theirs."""

import re
from collections.abc import Container, Iterator, Mapping
from importlib.util import find_spec
from typing import TYPE_CHECKING, Any, Literal

import numpy as np

from leastwise.answers.display import Cells
from leastwise.tables.names import repeated, unused

if TYPE_CHECKING:
    import pyarrow as pa

# True is pandas, unless the rows came as polars or pandas is not installed.
Library = Literal[True, "pandas", "polars"]

_PER_ROW = {"predictions": "prediction", "lower": "lower", "upper": "upper"}
_MOST_NAMES = 1_000  # a longer list holds a value for each row
# What pandas infers of an index that holds times.
_TIMES = ("datetime64", "datetime", "date", "period")


def to_arrow(data: Any, wanted: Container[str] | None = ()) -> "pa.Table":
    """Convert a pandas, polars or Arrow frame to an Arrow table.

    The levels of a pandas index follow as more columns, if they hold times or are `wanted`. None
    wants every level that has a name.
    """
    import pyarrow as pa

    if not hasattr(data, "iloc"):
        return data.to_arrow() if hasattr(data, "to_arrow") else pa.table(data)
    names = [str(name) for name in data.columns]
    if twice := repeated(names):
        raise ValueError(f"The frame has more than one column {twice[0]!r}. Rename or drop them.")
    if all(dtype == np.float64 for dtype in data.dtypes):  # pandas is slow to hand out a column
        arrays = [pa.array(cells) for cells in data.to_numpy().T]
    else:
        arrays = [_array(cells) for _, cells in data.items()]
    for name, level in _index_levels(data, set(names), wanted):
        names.append(name)
        arrays.append(_array(level.to_series()))
    if not names:
        raise ValueError("The frame has no columns.")
    return pa.Table.from_arrays(arrays, names)


def _index_levels(
    data: Any, taken: set[str], wanted: Container[str] | None
) -> Iterator[tuple[str, Any]]:
    """Name each level that is data and not yet a column. An unnamed one is called `date`."""
    for level in map(data.index.get_level_values, range(data.index.nlevels)):
        holds_times = level.inferred_type in _TIMES
        if level.name is not None:
            name = str(level.name)
            if name not in taken and (holds_times or wanted is None or name in wanted):
                yield name, level
        elif holds_times and not any(
            level.equals(type(level)(cells))
            for _, cells in data.items()
            if cells.dtype == level.dtype
        ):
            taken.add(name := unused("date", taken))
            yield name, level


def _array(cells: Any) -> "pa.Array":
    """Convert a pandas column by way of numpy, since Arrow refuses one of mixed objects."""
    import pyarrow as pa

    if cells.dtype.name.startswith("period"):
        cells = cells.dt.to_timestamp()
    kind = cells.dtype.kind
    if kind == "f":
        return pa.array(cells.to_numpy(float, na_value=np.nan))
    if kind == "m":
        return pa.array(cells.to_numpy("timedelta64[us]"))
    if kind == "M" and str(cells.dt.tz) in ("None", "UTC"):  # as text, others keep their clock
        zone = "UTC" if cells.dt.tz else None
        return pa.array(cells.to_numpy("datetime64[us]"), pa.timestamp("us", zone))
    missing = cells.isna().to_numpy()
    if kind in "iub":  # not as floats, which would merge long ids
        whole = cells.to_numpy(bool if kind == "b" else f"{kind}8", na_value=0)
        return pa.array(whole, mask=missing)
    if cells.dtype.name == "category":
        codes = pa.array(cells.cat.codes.to_numpy(np.int32), mask=missing)
        levels = pa.array(cells.cat.categories.astype(str).tolist(), pa.large_string())
        return pa.DictionaryArray.from_arrays(codes, levels, ordered=bool(cells.cat.ordered))
    return pa.array(cells.astype(str).to_numpy(object), pa.large_string(), mask=missing)


def named_in(options: Mapping[str, Any]) -> set[str]:
    """Collect the words of these options that could name a column, those of a formula included."""
    lists = (value if isinstance(value, list) else [value] for value in options.values())
    words = {word for values in lists for word in values[:_MOST_NAMES] if isinstance(word, str)}
    return words | {*re.split(r"\W+", str(options.get("formula", "")))}


def as_frame(columns: Cells, library: Library, rows: Any = None) -> Any:
    """Make a data frame. One of pandas takes the index of the `rows` that were sent."""
    if library is True:
        came_as_polars = type(rows).__module__.startswith("polars")
        library = "polars" if came_as_polars or not find_spec("pandas") else "pandas"
    if library == "polars":
        import polars as pl

        return pl.DataFrame(columns, strict=False).fill_nan(None)
    import pandas as pd

    return pd.DataFrame(columns, index=rows.index if hasattr(rows, "iloc") else None)


def prediction_columns(answer: Mapping[str, Any]) -> Cells:
    """Tabulate the kept columns, the predictions with their intervals, flags and contributions."""
    own: Cells = {
        name: np.asarray(answer[key], float)
        for key, name in _PER_ROW.items()
        if answer.get(key) is not None
    }
    for share, values in (answer.get("quantiles") or {}).items():
        own[f"q{share}"] = np.asarray(values, float)
    count = len(own["prediction"])
    flags = [""] * count
    for flag, rows in dict(answer.get("flags") or {}).items():
        for row in rows:
            flags[row] = f"{flags[row]} {flag}".lstrip()
    own["flags"] = flags if answer.get("flags") else ""  # a frame repeats one text more quickly
    if answer.get("baseline") is not None:
        own["baseline"] = np.full(count, answer["baseline"])
        for name, values in answer["contributions"].items():
            own[f"contribution:{name}"] = np.array(values, float)
    kept = answer.get("kept") or {}
    return {(f"{name} (input)" if name in own else name): kept[name] for name in kept} | own
