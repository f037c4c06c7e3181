"""Rows and options as a request body: JSON when small, and binary when large."""

import codecs
import io
import os
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from datetime import date
from decimal import Decimal
from functools import partial
from pathlib import Path
from typing import Any
from urllib.parse import quote, urlencode

import numpy as np
import orjson

from leastwise.answers.frames import named_in, to_arrow
from leastwise.answers.schemas import NPZ_TYPE
from leastwise.models.report import base_name

_BINARY_FROM_CELLS = 2_000
_CHUNK_BYTES = 1 << 20
_LONGEST_QUERY = 6_000  # proxies refuse longer ones
_PER_ROW = ("y", "weights", "groups", "truth")


@dataclass(frozen=True)
class Payload:
    """A request's body, and the options that go beside it."""

    content: bytes | Path
    media_type: str
    query: dict[str, Any] = field(default_factory=dict)
    file_name: str | None = None

    @contextmanager
    def as_request(self, progress: Callable[[int, int], None] | None) -> Iterator[dict[str, Any]]:
        """Give the arguments for httpx, while the file is open."""
        content = self.content
        size = len(content) if isinstance(content, bytes) else content.stat().st_size

        def chunks() -> Iterator[bytes]:
            for chunk in iter(partial(file.read, _CHUNK_BYTES), b""):
                yield chunk
                if progress:
                    progress(file.tell(), size)

        with io.BytesIO(content) if isinstance(content, bytes) else content.open("rb") as file:
            if (
                self.media_type not in (NPZ_TYPE, "application/json")
                and len(urlencode(self.query, doseq=True)) > _LONGEST_QUERY
            ):
                yield {"files": {"file": (self.file_name, file)}, "data": self.query}
            else:
                headers = {"Content-Type": self.media_type, "Content-Length": str(size)}
                if self.file_name:
                    name = quote(self.file_name, safe="")
                    headers["Content-Disposition"] = f"attachment; filename*=UTF-8''{name}"
                yield {"content": chunks(), "params": self.query, "headers": headers}


def payload(data: Any, given: Mapping[str, Any], *, needs_target: bool = False) -> Payload:
    options = {name.removesuffix("_"): value for name, value in given.items() if value is not None}
    for name in _PER_ROW:
        _require_same_index(data, options.get(name), name)
    file_name = None
    if isinstance(data, str | os.PathLike):
        path = Path(data)
        file_name = base_name(path.name) if path.is_file() else None
        data = path if path.is_file() else path.read_bytes()  # a pipe has no size to announce
        if path.suffix.lower() == ".npz":
            return Payload(data, NPZ_TYPE, _query(options), file_name)
        if path.suffix.lower() == ".json" and path.is_file() and (body := _json_body(path)):
            return Payload(body, "application/json", _query(options), file_name)
    if isinstance(data, bytes | Path):
        return Payload(data, "application/octet-stream", _query(options), file_name)
    if data is None:
        return _json(options)
    if hasattr(data, "columns"):
        if needs_target and not options.keys() & {"target", "y", "formula"}:
            raise ValueError("Name the frame's column to predict with target=, or pass y.")
        return _frame(data, options, is_training=needs_target)
    if isinstance(data, Mapping) or (isinstance(data, list) and data and isinstance(data[0], dict)):
        return _json({"data": data} | options)
    x = _array(data) if hasattr(data, "__array__") else None
    if x is None or x.size < _BINARY_FROM_CELLS or x.dtype.kind not in "fiu":
        return _json({"x": data} | options)
    arrays = {"x": x} | _take_arrays(options, *_PER_ROW, "feature_names")
    archive = io.BytesIO()
    np.savez(archive, allow_pickle=False, **arrays)
    return Payload(archive.getvalue(), NPZ_TYPE, _query(options))


def _require_same_index(data: Any, values: Any, name: str) -> None:
    if hasattr(data, "iloc") and hasattr(values, "iloc") and not data.index.equals(values.index):
        raise ValueError(f"{name} has another index than the data. Align them, or pass an array.")


def _json_body(path: Path) -> bytes | None:
    """Read a request's body, or make one of records or columns. JSON Lines give None."""
    with path.open("rb") as file:
        first, more = file.readline(), file.read(_CHUNK_BYTES).strip()
    if more and first.rstrip().endswith(b"}"):
        return None
    content = path.read_bytes().removeprefix(codecs.BOM_UTF8)
    try:
        found = orjson.loads(content)
    except ValueError:
        return content  # the service says where it is broken
    fields = found if isinstance(found, dict) else {}
    is_matrix = isinstance(x := fields.get("x"), list) and bool(x) and isinstance(x[0], list)
    is_request = is_matrix or not all(isinstance(cells, list) for cells in fields.values())
    is_request |= fields.keys() == {"data"}
    return content if is_request else b'{"data":%b}' % content


def _array(values: Any) -> Any:
    """Convert values to an array, with NaN for masked cells."""
    return values.astype(float).filled(np.nan) if hasattr(values, "filled") else np.asarray(values)


def _take_arrays(options: dict[str, Any], *names: str) -> dict[str, Any]:
    def typed(array: Any) -> Any:
        if array.dtype != object:
            return array
        return np.array(
            [np.nan if cell is None else cell for cell in orjson.loads(_to_json(array))]
        )

    listed = [name for name in names if not isinstance(options.get(name, ""), str)]
    return {name: typed(_array(options.pop(name))) for name in listed}


def _frame(data: Any, options: dict[str, Any], *, is_training: bool) -> Payload:
    """Send a pandas, polars or Arrow frame as Arrow, with per-row values as more columns."""
    import pyarrow as pa

    frame = to_arrow(data, named_in(options) if is_training else None)
    own_name = getattr(options.get("y"), "name", None)
    for role, values in _take_arrays(options, *_PER_ROW).items():
        option = "target" if role == "y" else role
        name = str(options.get(option) or (role == "y" and own_name) or role)
        if name in frame.column_names:
            raise ValueError(f"The frame has a column {name!r} already. Pass {option}={name!r}.")
        if len(values) != len(frame):
            raise ValueError(f"The frame has {len(frame):,} rows and {role} has {len(values):,}.")
        frame, options[option] = frame.append_column(name, pa.array(values)), name
    content = io.BytesIO()
    with pa.ipc.new_file(content, frame.schema) as file:
        file.write_table(frame.unify_dictionaries())
    return Payload(content.getvalue(), "application/vnd.apache.arrow.file", _query(options))


def _to_json(value: object) -> bytes:
    return orjson.dumps(value, default=_plain, option=orjson.OPT_NON_STR_KEYS)


def _plain(value: Any) -> Any:
    if isinstance(value, range | set):
        return list(value)
    if type(value).__name__ in ("NAType", "NaTType"):  # pandas is not a dependency
        return None
    if isinstance(value, date | Decimal):
        return str(value)
    if not hasattr(value, "__array__"):
        raise TypeError(f"A {type(value).__name__} cannot be sent.")
    array = _array(value)
    return (array.astype(str) if array.dtype.kind == "M" else array).tolist()


def _json(body: dict[str, Any]) -> Payload:
    return Payload(_to_json(body), "application/json")


def _query(options: dict[str, Any]) -> dict[str, Any]:
    for name in _PER_ROW:
        if not isinstance(options.get(name, ""), str):
            raise ValueError(f"With a file, {name} must be one of its columns, given by name.")
    query: dict[str, Any] = orjson.loads(_to_json(options))
    for name in query.keys() - {"exclude", "categorical", "numeric", "dates", "na", "not_na"}:
        if query[name] == []:  # a query string could not say so
            raise ValueError(f"{name} must not be empty.")
    if isinstance(query.get("candidates"), list):
        query["candidates"] = [
            c if isinstance(c, str) else _to_json(c).decode() for c in query["candidates"]
        ]
    return query
