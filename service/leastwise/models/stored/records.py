"""Formats 2 and 3. They name no class of the engine, which can change while old models still open.

Format 3 adds keys, and the absence of each means what format 2 did, so one reader serves both.

A fit, a path, a calibration and a sample are each stored as the record that they write
(`engine/record.py`), with its arrays packed.
"""

from typing import Any, Final, Literal

import numpy as np
import orjson
import pybase64
from numpy.typing import NDArray
from pydantic import BaseModel, Field, JsonValue, NonNegativeInt

from leastwise.models.report import Document, Report
from leastwise.models.stored.blueprint import BlueprintRecord

FORMAT: Final = 3

Tree = dict[str, Any]
_LAYOUTS = {"float64": "<f8", "float32": "<f4", "int64": "<i8"}


class StoredModel(Document):
    """A model, whole. An array is `{"dtype", "shape", "data"}`: its little-endian bytes, row by
    row, in base64."""

    format: Literal[2, 3]
    report: Report
    method: dict[str, JsonValue] = Field(description="An option that is absent has its default.")
    blueprint: BlueprintRecord
    weighted: bool
    fit: Tree = Field(description="What predicting and updating need. `kind` says which record.")
    path: Tree | None
    calibration: Tree | None = Field(description="What intervals need.")
    sample: Tree = Field(description="Some targets and fitted values, for plots.")
    distribution: Tree | None = Field(None, description="Of the features, to measure drift by.")


class _PackedArray(Document):
    dtype: Literal["float64", "float32", "int64"]
    shape: list[NonNegativeInt] = Field(max_length=4)
    data: str


def to_json(stored: Tree) -> bytes:
    """Serialise a tree, and pack its arrays on the way."""
    return orjson.dumps(stored, default=_packed)


def unpacked(value: Any) -> Any:
    """Unpack a tree's arrays. Raises ValueError for an array that is not sound."""
    if isinstance(value, list):
        return [unpacked(item) for item in value]
    if not isinstance(value, dict):
        return value
    if "dtype" not in value:
        return {key: unpacked(item) for key, item in value.items()}
    array = _PackedArray.model_validate(value, strict=True)
    data = pybase64.b64decode(array.data, validate=True)
    return np.frombuffer(data, _LAYOUTS[array.dtype]).reshape(array.shape)


def _packed(value: BaseModel | np.generic | NDArray[Any]) -> Any:
    if not isinstance(value, np.ndarray):
        if isinstance(value, np.generic):
            return value.item()
        return orjson.Fragment(value.__pydantic_serializer__.to_json(value, by_alias=True))
    dtype = f"float{8 * value.itemsize}" if value.dtype.kind == "f" else "int64"
    data = pybase64.b64encode(np.ascontiguousarray(value, _LAYOUTS[dtype]).data)
    # Base64 needs no escapes, and orjson would set aside room for them in every byte.
    return {"dtype": dtype, "shape": value.shape, "data": orjson.Fragment(b'"%b"' % data)}
