"""Data frames for Python callers: theirs as polars, and our answers as theirs."""

from collections.abc import Mapping
from importlib.util import find_spec
from typing import TYPE_CHECKING, Any, Literal

import numpy as np

from leastwise.models.report import Report

if TYPE_CHECKING:
    import polars as pl

# True is pandas, unless the rows came as polars or pandas is not installed.
Library = Literal[True, "pandas", "polars"]
Columns = dict[str, Any]

_PER_ROW = {"predictions": "prediction", "lower": "lower", "upper": "upper"}


def require_same_rows(data: Any, values: Any, name: str) -> None:
    if hasattr(data, "iloc") and hasattr(values, "iloc") and not data.index.equals(values.index):
        raise ValueError(f"{name} has another index than the data. Align them, or pass an array.")


def to_polars(data: Any) -> "pl.DataFrame":
    """From a pandas, polars or Arrow frame."""
    import polars as pl

    if not hasattr(data, "iloc"):
        return pl.DataFrame(data)
    names = [str(name) for name in data.columns]
    if len(set(names)) < len(names):
        repeated = next(name for name in names if names.count(name) > 1)
        raise ValueError(f"The frame has more than one column {repeated!r}. Rename or drop them.")
    return pl.DataFrame([_series(str(name), cells) for name, cells in data.items()])


def _series(name: str, cells: Any) -> "pl.Series":
    """By way of numpy, since Arrow refuses a pandas column of mixed objects."""
    import polars as pl

    kind = cells.dtype.kind
    if kind == "f":
        return pl.Series(name, cells.to_numpy(float, na_value=np.nan))
    if kind == "m":
        return pl.Series(name, cells.to_numpy("timedelta64[us]"))
    if kind == "M" and str(cells.dt.tz) in ("None", "UTC"):  # as text, others keep their clock
        times = pl.Series(name, cells.to_numpy("datetime64[us]"))
        return times.dt.replace_time_zone("UTC") if cells.dt.tz else times
    missing = cells.isna().to_numpy()
    if kind in "iub":  # not as floats, which would merge long ids
        whole = pl.Series(name, cells.to_numpy(bool if kind == "b" else f"{kind}8", na_value=0))
        return whole.scatter(np.flatnonzero(missing), None) if missing.any() else whole
    texts = np.where(missing, np.array(None), cells.astype(str).to_numpy(object)).tolist()
    return pl.Series(name, texts, pl.Categorical if cells.dtype.name == "category" else pl.String)


def as_frame(columns: Columns, library: Library, rows: Any = None) -> Any:
    """`rows` is the data that was sent, whose index a pandas answer takes."""
    if library is True:
        came_as_polars = type(rows).__module__.startswith("polars")
        library = "polars" if came_as_polars or not find_spec("pandas") else "pandas"
    if library == "polars":
        import polars as pl

        return pl.DataFrame(columns, strict=False).fill_nan(None)
    import pandas as pd

    return pd.DataFrame(columns, index=rows.index if hasattr(rows, "iloc") else None)


def prediction_columns(answer: Mapping[str, Any]) -> Columns:
    """The kept columns, the prediction and its interval, the flags, and the contributions."""
    own: Columns = {
        name: np.asarray(answer[key], float)
        for key, name in _PER_ROW.items()
        if answer.get(key) is not None
    }
    count = len(own["prediction"])
    flags = np.full(count, "", object)
    for flag, rows in dict(answer.get("flags") or {}).items():
        flags[rows] += f" {flag}"
    own["flags"] = [words.lstrip() for words in flags]
    if answer.get("baseline") is not None:
        own["baseline"] = np.full(count, answer["baseline"])
        for name, values in answer["contributions"].items():
            own[f"contribution:{name}"] = np.asarray(values, float)
    kept = answer.get("kept") or {}
    return {(f"{name} (input)" if name in own else name): kept[name] for name in kept} | own


def coefficient_columns(report: Report) -> Columns:
    """One row for each term, or for each effect of an additive model."""
    if found := report.inference:
        figures = {"coefficient": found.estimates, "std_error": found.std_errors}
        figures |= {"lower": found.lower, "upper": found.upper, "p_value": found.p_values}
        return {"term": found.terms} | {k: np.asarray(v, float) for k, v in figures.items()}
    if report.effects is not None:
        keys = {"effect": "name", "importance": "importance", "df": "df"}
        return {name: [getattr(e, key) for e in report.effects] for name, key in keys.items()}
    if report.coefficients is None or report.scaled_coefficients is None:
        raise ValueError(f"This {report.method} model has no one set of coefficients.")
    return {
        "term": ["(intercept)", *report.terms],
        "coefficient": np.array([report.intercept, *report.coefficients], float),
        "scaled_coefficient": np.array([None, *report.scaled_coefficients], float),
    }
