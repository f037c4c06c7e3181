"""Answers as bytes. Arrays go out without a Python object for each number."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import orjson
from pydantic import BaseModel
from starlette.responses import Response

from leastwise.core.errors import Note
from leastwise.models.model import Model

_JSON_TYPE = (b"content-type", b"application/json")


def _plain(value: object) -> Any:
    if isinstance(value, BaseModel):
        return orjson.Fragment(value.__pydantic_serializer__.to_json(value))
    if isinstance(value, np.ndarray):
        return np.ascontiguousarray(value)
    raise TypeError(type(value))


def to_json(content: object) -> bytes:
    """Serialise content that may hold arrays and pydantic models. NaN and infinity become null."""
    return orjson.dumps(content, default=_plain, option=orjson.OPT_SERIALIZE_NUMPY)


def fit_json(model: Model, rows: dict[str, Any], notes: Sequence[Note] = ()) -> bytes:
    """Serialise a new model's report, the output for each row, and any notes on the request."""
    own = model.report
    report = to_json(own.model_copy(update={"notes": [*own.notes, *notes]}) if notes else own)
    return b",".join([report[:-1], memoryview(to_json(rows))[1:]]) if rows else report


class JsonAnswer(Response):
    """Ready JSON, sent without the work of finding out which headers any other body needs."""

    background = None

    def __init__(self, body: bytes, status: int, headers: Mapping[str, str] | None = None) -> None:
        self.body, self.status_code = body, status
        self.raw_headers = [(b"content-length", b"%d" % len(body)), _JSON_TYPE]
        for name, value in headers.items() if headers else ():
            self.raw_headers.append((name.lower().encode(), value.encode("latin-1")))


def json_answer(
    content: object, status: int = 200, headers: Mapping[str, str] | None = None
) -> Response:
    return JsonAnswer(to_json(content), status, headers)
