"""Array types, how they are stored, and the float64 facts that the engine leans on."""

import base64
from functools import partial
from typing import Annotated, Any

import numpy as np
from numpy.typing import NDArray
from pydantic import BaseModel, ConfigDict, Field, GetPydanticSchema, NonNegativeInt
from pydantic_core import core_schema

Floats = NDArray[np.float64]
Indices = NDArray[np.intp]
Mask = NDArray[np.bool_]

EPSILON = float(np.finfo(np.float64).eps)
# Cells in a block of rows that stays in the processor's cache.
BLOCK_CELLS = 1 << 16


def column_norms(matrix: Floats) -> Floats:
    norms: Floats = np.sqrt(np.einsum("ij,ij->j", matrix, matrix))
    return norms


def spans(count: int, size: int) -> list[slice]:
    size = max(1, size)
    return [slice(start, min(start + size, count)) for start in range(0, count, size)]


def count_byte(data: bytes | memoryview, character: str) -> int:
    """On long data, several times as fast as `bytes.count`."""
    if len(data) < 8_000:
        return bytes(data).count(ord(character))
    array = np.frombuffer(data, np.uint8)
    parts = spans(len(array), 4 * BLOCK_CELLS)
    return sum(int(np.count_nonzero(array[part] == ord(character))) for part in parts)


def defined(value: Any) -> Any:
    """A number or an array as plain Python values, with None for whatever is not finite."""
    return np.where(np.isfinite(value), value, np.array(None)).tolist()


class PackedArray(BaseModel):
    """An array's exact bits: little-endian 64-bit values, row by row, in base64."""

    model_config = ConfigDict(extra="forbid")

    shape: list[NonNegativeInt] = Field(min_length=1, max_length=2)
    data: str


def _pack(dtype: str, array: NDArray[Any]) -> dict[str, Any]:
    data = base64.b64encode(np.ascontiguousarray(array, dtype).tobytes())
    return {"shape": list(array.shape), "data": data.decode()}


def _unpack(dtype: str, dimensions: int, packed: PackedArray) -> NDArray[Any]:
    if len(packed.shape) != dimensions:
        raise ValueError(f"the array must have {dimensions} dimensions")
    return np.frombuffer(base64.b64decode(packed.data, validate=True), dtype).reshape(packed.shape)


def _stored(dtype: str, dimensions: int) -> GetPydanticSchema:
    return GetPydanticSchema(
        lambda _, handler: core_schema.no_info_after_validator_function(
            partial(_unpack, dtype, dimensions),
            handler.generate_schema(PackedArray),
            serialization=core_schema.plain_serializer_function_ser_schema(partial(_pack, dtype)),
        )
    )


# Fields of these types are part of the stored model format.
Vector = Annotated[Floats, _stored("<f8", 1)]
Matrix = Annotated[Floats, _stored("<f8", 2)]
Positions = Annotated[Indices, _stored("<i8", 1)]
