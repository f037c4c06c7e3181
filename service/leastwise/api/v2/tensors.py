"""Tensors of the Open Inference Protocol v2, with Triton's binary extension."""

import math
from typing import Annotated, Any, Literal

import numpy as np
from pydantic import BaseModel, Field, SkipValidation, ValidationError

from leastwise.core.errors import InvalidData, InvalidRequest, quoted
from leastwise.core.work import reserve
from leastwise.features.options import RowOptions
from leastwise.models.model import Model
from leastwise.models.options.sent import invalid
from leastwise.tables.formats.json.body import parse_object
from leastwise.tables.formats.records import from_columns, may_be_rounded
from leastwise.tables.table import Table, from_matrix

_DTYPES = {"BOOL": "?", **{f"FP{8 * n}": f"<f{n}" for n in (2, 4, 8)}}
_DTYPES |= {
    f"{sign}INT{8 * n}": f"<{sign.lower() or 'i'}{n}" for sign in ("", "U") for n in (1, 2, 4, 8)
}
_Size = Annotated[int, Field(ge=0, lt=2**40)]


class TensorParameters(BaseModel):
    binary_data_size: _Size | None = None
    binary_data: bool | None = None


class InputTensor(BaseModel):
    name: str
    shape: list[_Size] = Field(min_length=1, max_length=2)
    datatype: Literal[*_DTYPES, "BYTES"]  # type: ignore[valid-type]
    parameters: TensorParameters | None = None
    data: SkipValidation[list[Any] | None] = None


class RequestedOutput(BaseModel):
    name: str
    parameters: TensorParameters | None = None


class RequestParameters(BaseModel):
    binary_data_output: bool = False
    interval: float | None = Field(None, gt=0, lt=1, description="Adds `lower` and `upper`.")


class InferenceRequest(BaseModel):
    """One `[rows, features]` tensor, or one tensor for each feature, under its name."""

    id: str | None = None
    parameters: RequestParameters | None = None
    inputs: list[InputTensor] = Field(min_length=1)
    outputs: list[RequestedOutput] | None = None


def read_request(
    content: bytes, json_length: bytes | None, model: Model
) -> tuple[InferenceRequest, Table]:
    end = len(content)
    if json_length is not None:
        if not (json_length.isdigit() and len(json_length) < 16 and int(json_length) <= end):
            raise InvalidRequest(
                "Inference-Header-Content-Length must be the size of the JSON part."
            )
        end = int(json_length)
    try:
        request = InferenceRequest.model_validate(parse_object(content[:end]), strict=True)
    except ValidationError as error:
        raise invalid(error) from None
    arrays, binary = {}, memoryview(content)[end:]
    reserve(16 * len(binary), "The tensors")
    for tensor in request.inputs:
        size = tensor.parameters.binary_data_size if tensor.parameters else None
        if size is None:
            values = _from_json(tensor)
        else:
            values, binary = _from_binary(tensor, binary[:size], size), binary[size:]
        if not values.size or values.size != math.prod(tensor.shape):
            raise _bad(
                tensor, f"has {values.size:,} values, which does not fill its shape {tensor.shape}"
            )
        if values.ndim == 2 and list(values.shape) != tensor.shape:
            raise _bad(tensor, f"has rows that do not match its shape {tensor.shape}")
        if tensor.name in arrays:
            raise _bad(tensor, "is given twice")
        arrays[tensor.name] = values.reshape(tensor.shape)
    if len(binary):
        raise InvalidRequest("The body has more binary data than its tensors' binary_data_size.")
    return request, _table(request.inputs, arrays, model)


def _bad(tensor: InputTensor, fault: str) -> InvalidData:
    return InvalidData(f"The tensor {quoted(tensor.name)} {fault}.")


def _as_numbers(tensor: InputTensor, values: Any) -> Any:
    """Convert to floats, but for a column of long whole numbers, which may be codes."""
    numbers = values.astype(np.float64)
    is_column = "INT" in tensor.datatype and values.size == tensor.shape[0]
    return values if is_column and may_be_rounded(numbers) else numbers


def _from_json(tensor: InputTensor) -> Any:
    data = tensor.data
    kind = {"BYTES": str, "BOOL": bool}.get(tensor.datatype)
    if isinstance(data, np.ndarray) and kind is None:
        return data
    if isinstance(data, list):
        flat = (
            [v for row in data for v in row]
            if all(isinstance(r, list) and len(r) == len(data[0]) for r in data)
            else data
        )
        if all(type(value) in ((kind,) if kind else (int, float)) for value in flat):
            if kind is None:
                return _as_numbers(tensor, np.array(flat, dtype=object))
            return np.array(flat, dtype=object if kind is str else kind)
    raise _bad(tensor, f"must have `data`, holding only {tensor.datatype} values in even rows")


def _from_binary(tensor: InputTensor, data: memoryview, size: int) -> Any:
    if len(data) < size:
        raise _bad(tensor, "has less binary data than its binary_data_size")
    if tensor.datatype != "BYTES":
        dtype = np.dtype(_DTYPES[tensor.datatype])
        if size % dtype.itemsize:
            raise _bad(
                tensor, f"has a binary_data_size that is no whole number of {tensor.datatype}"
            )
        numbers = np.frombuffer(data, dtype)
        return numbers if dtype.kind == "b" else _as_numbers(tensor, numbers)
    texts = []
    while len(data):  # each text follows its length, in four bytes
        end = 4 + int.from_bytes(data[:4], "little")
        if end > len(data):
            raise _bad(tensor, "has a text that runs past its binary data")
        try:
            texts.append(str(data[4:end], "utf-8"))
        except UnicodeDecodeError:
            raise _bad(tensor, "has a text that is not UTF-8") from None
        data = data[end:]
    return np.array(texts, dtype=object)


def _table(tensors: list[InputTensor], arrays: dict[str, Any], model: Model) -> Table:
    for tensor in tensors:
        values = arrays[tensor.name]
        if values.dtype.kind == "f" and not np.isfinite(values).all():
            raise _bad(tensor, "holds NaN or infinity")
    first = arrays[tensors[0].name]
    is_one_feature = first.size == len(first) and tensors[0].name in model.blueprint.features
    if len(tensors) == 1 and first.dtype.kind == "f" and not is_one_feature:
        if first.ndim == 1:
            first = first[:, None] if len(model.blueprint.features) == 1 else first[None]
        return from_matrix(first, None, None)
    for tensor in tensors:
        if arrays[tensor.name].size != tensor.shape[0]:
            raise _bad(tensor, "stands for one feature, so its shape must be [rows] or [rows, 1]")
    columns = {
        name: v.ravel() if v.dtype.kind == "f" else v.ravel().tolist() for name, v in arrays.items()
    }
    return from_columns(columns, RowOptions())
