"""What scikit-learn hands to an estimator, checked and turned into a table and options."""

import warnings
from typing import Any, TypeAlias

import numpy as np
import pyarrow as pa
from sklearn.utils.validation import check_array, column_or_1d

from leastwise.engine.arrays import Floats
from leastwise.tables.formats.columnar.arrow import from_arrow
from leastwise.tables.names import unused
from leastwise.tables.options import ReadOptions
from leastwise.tables.table import Table, from_matrix

# A matrix of finite numbers, or named columns of any kind.
InputRows: TypeAlias = Floats | pa.Table


def as_json(value: Any) -> Any:
    """Convert a value as JSON would. A grid search hands over tuples and numpy's numbers."""
    if isinstance(value, np.generic | np.ndarray):
        return value.tolist()
    return [as_json(item) for item in value] if isinstance(value, tuple | list | range) else value


def array_rows(array: Any, names: list[str], *, as_matrix: bool) -> InputRows:
    """Name a checked array's columns. With `as_matrix`, a finite array stays as it is."""
    if not is_numeric(array):  # mixed objects are read as a file's cells would be
        texts = ([None if cell is None else str(cell) for cell in own] for own in array.T)
        return pa.table([pa.array(own, pa.large_string()) for own in texts], names)
    array = np.asarray(array, float)
    if as_matrix and np.isfinite(array).all():
        return array
    return pa.table(list(map(pa.array, array.T)), names)


def is_numeric(X: Any) -> bool:
    return hasattr(X, "dtype") and X.dtype.kind in "fiub"


def is_float_array(values: Any, ndim: int, least: int = 1) -> bool:
    """Tell whether scikit-learn's checks, which outlast a prediction, would change nothing."""
    is_plain = type(values) is np.ndarray and values.dtype == np.float64 and values.ndim == ndim
    return is_plain and len(values) >= least and values.size > 0


def checked_targets(y: Any, count: int) -> Floats:
    targets: Floats = y.to_numpy() if hasattr(y, "iloc") and y.dtypes is np.dtype(float) else y
    if not (is_float_array(targets, 1) and np.isfinite(targets).all()):
        checked = check_array(y, ensure_2d=False, dtype=float, input_name="y")
        targets = column_or_1d(checked, warn=True)
    if len(targets) != count:
        raise ValueError(f"X has {count:,} rows and y has {len(targets):,}.")
    return targets.copy()  # a model may keep them


def target_name(rows: pa.Table, y: Any, options: dict[str, Any]) -> str:
    """Choose the name under which `y` joins the frame, and set it as `target` in the options."""
    own = getattr(y, "name", None)
    name: str = options.setdefault(
        "target", own if isinstance(own, str) else unused("y", set(rows.column_names))
    )
    if name in rows.column_names:
        raise ValueError(f"X holds the target {name!r}. Drop it from X, or leave y out.")
    return name


def per_row_option(values: Any) -> Any:
    """Give a column's name as it is, and values as a JSON body's would have been read."""
    if isinstance(values, str):
        return values
    array = np.array(values)
    return array if is_float_array(array, 1) and np.isfinite(array).all() else array.tolist()


def warn_if_reordered(X: Any, values: Any, name: str) -> None:
    """Warn of a likely mistake. It is no error, as a permutation test shuffles y on purpose."""
    if not (hasattr(X, "iloc") and hasattr(values, "iloc")) or X.index.equals(values.index):
        return
    if len(X) == len(values) and values.index.isin(X.index).all():
        message = f"{name} has the index of X in another order. Rows are paired by position."
        warnings.warn(message, stacklevel=3)


def as_table(
    rows: InputRows,
    options: ReadOptions,
    targets: Floats | None = None,
    names: list[str] | None = None,
) -> Table:
    if isinstance(rows, np.ndarray):
        return from_matrix(rows, targets, names)
    return from_arrow(rows, options)


def column_numbers(rows: pa.Table, column: int) -> Any:
    """Read a column as floats, with NaN for a cell that is not plainly a number."""
    import polars as pl

    return pl.Series(rows[column]).cast(float, strict=False).to_numpy()
