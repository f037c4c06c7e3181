"""The Open Inference Protocol v2, which KServe and Triton clients speak."""

from importlib.metadata import version
from typing import Any

import numpy as np
from fastapi import APIRouter, Request, Response
from pydantic import BaseModel

from leastwise.api import examples
from leastwise.api.answers import json_answer, to_json
from leastwise.api.openapi import described
from leastwise.api.request.body import Body
from leastwise.api.routes.predictions import is_quick
from leastwise.api.routes.probes import readiness
from leastwise.api.service import service_of
from leastwise.api.v2.tensors import (
    InferenceRequest,
    RequestedOutput,
    RequestParameters,
    read_request,
)
from leastwise.core.errors import InvalidRequest, quoted
from leastwise.features.options import Roles, RowOptions
from leastwise.models.predict import PredictOptions, predict

router = APIRouter(prefix="/v2", tags=["Open Inference Protocol"])

_LENGTH = "Inference-Header-Content-Length"
_PLAIN = RequestParameters(), PredictOptions(), RowOptions(), Roles()


class InferenceError(BaseModel):
    error: str


class Live(BaseModel):
    live: bool


class Ready(BaseModel):
    name: str | None = None
    ready: bool


class ServerMetadata(BaseModel):
    name: str
    version: str
    extensions: list[str]


class TensorMetadata(BaseModel):
    name: str
    datatype: str
    shape: list[int]


class ModelMetadata(BaseModel):
    name: str
    versions: list[str]
    platform: str
    inputs: list[TensorMetadata]
    outputs: list[TensorMetadata]


class OutputTensor(TensorMetadata):
    data: list[float | None]


class InferenceResponse(BaseModel):
    model_name: str
    id: str | None = None
    outputs: list[OutputTensor]


@router.get("", summary="Server metadata")
@described(ServerMetadata, error=InferenceError)
async def server_metadata() -> Response:
    extensions = ["binary_tensor_data"]
    return json_answer(
        {"name": "leastwise", "version": version("leastwise"), "extensions": extensions}
    )


@router.get("/health/live", summary="Is the process alive?")
@described(Live, error=InferenceError)
async def server_live() -> Response:
    return json_answer({"live": True})


@router.get("/health/ready", summary="Does the store answer?")
@described(Ready, error=InferenceError)
def server_ready(request: Request) -> Response:
    readiness(request)
    return json_answer({"ready": True})


# Models never change, so each has the one version "1".
@router.get("/models/{name}/versions/1", include_in_schema=False)
@router.get("/models/{name}", summary="Model metadata")
@described(ModelMetadata, errors=[404], error=InferenceError)
async def model_metadata(request: Request, name: str) -> Response:
    blueprint = (await service_of(request).model(name)).blueprint
    columns = blueprint.columns
    inputs = [{"name": "x", "datatype": "FP64", "shape": [-1, len(columns)]}]
    if blueprint.view.offsets or any(column.kind != "number" for column in columns):
        inputs = [
            {"name": c.name, "datatype": "FP64" if c.kind == "number" else "BYTES", "shape": [-1]}
            for c in columns
        ]
    outputs = [{"name": "predictions", "datatype": "FP64", "shape": [-1]}]
    return json_answer(
        {
            "name": name,
            "versions": ["1"],
            "platform": "leastwise",
            "inputs": inputs,
            "outputs": outputs,
        }
    )


@router.get("/models/{name}/versions/1/ready", include_in_schema=False)
@router.get("/models/{name}/ready", summary="Can the model predict?")
@described(Ready, errors=[404], error=InferenceError)
async def model_ready(request: Request, name: str) -> Response:
    await service_of(request).model(name)
    return json_answer({"name": name, "ready": True})


@router.post("/models/{name}/versions/1/infer", include_in_schema=False)
@router.post("/models/{name}/infer", summary="Predict")
@described(
    InferenceResponse,
    errors=[404],
    error=InferenceError,
    other_types=["application/octet-stream"],
    body=InferenceRequest,
    examples=examples.TENSORS,
)
async def infer(request: Request, name: str) -> Response:
    service = service_of(request)
    model = await service.model(name)
    json_length = request.scope["header_values"].get(_LENGTH.lower().encode())

    def job(body: Body) -> Response:
        asked, table = read_request(body.take_bytes(), json_length, model)
        parameters, options, reading, roles = _PLAIN
        parameters = asked.parameters or parameters
        options = PredictOptions(interval=parameters.interval) if parameters.interval else options
        answer = predict(model, table, reading, roles, options)
        columns = {key: found for key, found in answer.items() if isinstance(found, np.ndarray)}
        return _answer(name, asked, columns, binary=parameters.binary_data_output)

    # tritonclient sends no Content-Type, so the body is not judged by it.
    return await service.process(
        request, job, is_quick=lambda body: is_quick(model, body), kind="json"
    )


def _answer(
    name: str, asked: InferenceRequest, columns: dict[str, Any], *, binary: bool
) -> Response:
    outputs, blobs = [], []
    names = [output.name for output in asked.outputs or ()]
    if len(set(names)) < len(names):
        raise InvalidRequest("An output is asked for twice.")
    for wanted in asked.outputs or [RequestedOutput(name=column) for column in columns]:
        if wanted.name not in columns:
            raise InvalidRequest(
                f"There is no output {quoted(wanted.name)}. Ask for `predictions`, or with the "
                "parameter `interval` also for `lower` and `upper`."
            )
        values = columns[wanted.name]
        output = {"name": wanted.name, "datatype": "FP64", "shape": [len(values)]}
        own_choice = wanted.parameters.binary_data if wanted.parameters else None
        if binary if own_choice is None else own_choice:
            blobs.append(values.astype("<f8").tobytes())
            outputs.append(output | {"parameters": {"binary_data_size": len(blobs[-1])}})
        else:
            outputs.append(output | {"data": values})
    head = {"model_name": name, "outputs": outputs} | ({} if asked.id is None else {"id": asked.id})
    if not blobs:
        return json_answer(head)
    text = to_json(head)
    return Response(
        b"".join([text, *blobs]),
        headers={_LENGTH: str(len(text))},
        media_type="application/octet-stream",
    )
