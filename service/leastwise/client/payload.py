"""Rows and options as a request body: JSON when small, and binary when large."""

import io
import os
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import orjson

_BINARY_FROM_CELLS = 2_000
_CHUNK_BYTES = 1 << 20
_PER_ROW = ("y", "weights", "groups", "truth")


@dataclass(frozen=True)
class Payload:
    content: bytes | Path
    media_type: str
    query: dict[str, Any] = field(default_factory=dict)

    @property
    def size(self) -> int:
        return len(self.content) if isinstance(self.content, bytes) else self.content.stat().st_size

    def chunks(self, progress: Callable[[int, int], None] | None) -> Iterator[bytes]:
        content, size, sent = self.content, self.size, 0
        with io.BytesIO(content) if isinstance(content, bytes) else content.open("rb") as file:
            for chunk in iter(partial(file.read, _CHUNK_BYTES), b""):
                yield chunk
                if progress:
                    progress(sent := sent + len(chunk), size)


def payload(data: Any, given: Mapping[str, Any], *, needs_target: bool = False) -> Payload:
    options = {name.removesuffix("_"): value for name, value in given.items() if value is not None}
    if isinstance(data, str | os.PathLike):
        return Payload(Path(data), "application/octet-stream", _query(options))
    if data is None:
        return _json(options)
    if hasattr(data, "columns"):
        if needs_target and not options.keys() & {"target", "y"}:
            raise ValueError("Name the frame's column to predict with target=, or pass y.")
        return _frame(data, options)
    if isinstance(data, Mapping) or (isinstance(data, list) and data and isinstance(data[0], dict)):
        return _json({"data": data} | options)
    x = np.asarray(data) if hasattr(data, "__array__") else None
    if x is None or x.size < _BINARY_FROM_CELLS or x.dtype.kind not in "fiu":
        return _json({"x": data} | options)
    arrays = {"x": x} | _take_arrays(options, *_PER_ROW, "feature_names")
    archive = io.BytesIO()
    np.savez(archive, allow_pickle=False, **arrays)
    return Payload(archive.getvalue(), "application/x-npz", _query(options))


def _take_arrays(options: dict[str, Any], *names: str) -> dict[str, Any]:
    listed = [name for name in names if not isinstance(options.get(name, ""), str)]
    arrays = {name: np.asarray(options.pop(name)) for name in listed}
    return {name: np.array(a.tolist()) if a.dtype == object else a for name, a in arrays.items()}


def _frame(data: Any, options: dict[str, Any]) -> Payload:
    """A pandas, polars or Arrow frame goes as Arrow, with any per-row values as more columns."""
    import polars as pl

    def column(name: str, cells: Any) -> pl.Series:
        """By way of numpy, since pandas needs pyarrow to give Arrow itself."""
        if cells.dtype.kind in "fiu":
            return pl.Series(name, cells.to_numpy(float, na_value=np.nan))
        if cells.dtype.kind == "M":
            return pl.Series(name, cells.to_numpy("datetime64[us]"))
        texts = cells.astype(str).to_numpy(object)
        return pl.Series(name, np.where(cells.isna(), np.array(None), texts).tolist(), pl.String)

    is_pandas = hasattr(data, "iloc")
    frame = pl.DataFrame(
        [column(str(n), cells) for n, cells in data.items()] if is_pandas else data
    )
    own_name = getattr(options.get("y"), "name", None)
    for role, values in _take_arrays(options, *_PER_ROW).items():
        option = "target" if role == "y" else role
        name = str(options.get(option) or (role == "y" and own_name) or role)
        if name in frame.columns:
            raise ValueError(f"The frame has a column {name!r} already. Pass {option}={name!r}.")
        frame, options[option] = frame.hstack([pl.Series(name, values)]), name
    content = io.BytesIO()
    frame.write_ipc(content)
    return Payload(content.getvalue(), "application/vnd.apache.arrow.file", _query(options))


def _to_json(value: object) -> bytes:
    return orjson.dumps(value, default=_plain, option=orjson.OPT_NON_STR_KEYS)


def _plain(value: Any) -> Any:
    if isinstance(value, range | set):
        return list(value)
    if not hasattr(value, "__array__"):
        raise TypeError(f"A {type(value).__name__} cannot be sent.")
    return np.asarray(value).tolist()


def _json(body: dict[str, Any]) -> Payload:
    return Payload(_to_json(body), "application/json")


def _query(options: dict[str, Any]) -> dict[str, Any]:
    for name in _PER_ROW:
        if not isinstance(options.get(name, ""), str):
            raise ValueError(f"With a file, {name} must be one of its columns, given by name.")
    query: dict[str, Any] = orjson.loads(_to_json(options))
    if isinstance(query.get("candidates"), list):
        query["candidates"] = [
            c if isinstance(c, str) else _to_json(c).decode() for c in query["candidates"]
        ]
    return query
