"""Answers as bytes. Arrays go out without a Python object for each number."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import orjson
from pydantic import BaseModel
from starlette.responses import Response

from leastwise.models.model import Model

_FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r", "\n")


def _plain(value: object) -> Any:
    if isinstance(value, BaseModel):
        return orjson.Fragment(value.__pydantic_serializer__.to_json(value))
    if isinstance(value, np.ndarray):
        return np.ascontiguousarray(value)
    raise TypeError(type(value))


def to_json(content: object) -> bytes:
    """NaN and infinity become null."""
    return orjson.dumps(content, default=_plain, option=orjson.OPT_SERIALIZE_NUMPY)


def fit_json(model: Model, rows: dict[str, Any]) -> bytes:
    """A new model's report, with the output for each row sent."""
    return to_json(model.report.model_dump(mode="json") | rows)


def json_answer(
    content: object, status: int = 200, headers: Mapping[str, str] | None = None
) -> Response:
    return Response(to_json(content), status, headers, "application/json")


def wants_csv(accept: bytes) -> bool:
    return b"text/csv" in accept and b"json" not in accept.partition(b"text/csv")[0]


def csv_answer(answer: dict[str, Any], terms: Sequence[str]) -> Response:
    """One line for each row sent. A table has no place for notes, so a header lists their codes."""
    import polars as pl

    names = {
        "predictions": "prediction",
        "lower": "lower",
        "upper": "upper",
        "local_intercepts": "(intercept)",
    }
    header = [name for key, name in names.items() if key in answer]
    columns = [answer[key] for key in names if key in answer]
    if "contributions" in answer:
        header += ["baseline", *(f"contribution:{name}" for name in answer["contributions"])]
        columns += [np.full(len(columns[0]), answer["baseline"]), *answer["contributions"].values()]
    if "local_coefficients" in answer:
        header += terms
        columns.append(answer["local_coefficients"])
    frame = pl.from_numpy(np.column_stack(columns), orient="row").fill_nan(None)
    # Readers skip an empty line, so a lone missing value is quoted.
    lines = frame.write_csv(include_header=False, null_value='""' if frame.width == 1 else "")
    first = pl.DataFrame([[_as_text(name) for name in header]], orient="row").write_csv(
        include_header=False
    )
    codes = ", ".join(dict.fromkeys(note.code for note in answer["notes"]))
    return Response(
        first + lines, headers={"Leastwise-Notes": codes} if codes else None, media_type="text/csv"
    )


def _as_text(cell: str) -> str:
    """A leading apostrophe keeps a spreadsheet from running a cell as a formula."""
    return f"'{cell}" if cell.lstrip(" ").startswith(_FORMULA_STARTS) else cell
