"""A scikit-learn line, converted to ONNX and served by onnxruntime behind FastAPI."""

import numpy as np
from fastapi import FastAPI, Response
from fastapi.responses import JSONResponse
from onnxruntime import InferenceSession, SessionOptions
from pydantic import BaseModel
from skl2onnx import to_onnx
from sklearn.linear_model import LinearRegression

app = FastAPI()
sessions: dict[str, InferenceSession] = {}


class Rows(BaseModel):
    x: list[list[float]]
    y: list[float] = []


@app.post("/v1/models")
async def fit(rows: Rows) -> Response:
    graph = to_onnx(LinearRegression().fit(rows.x, rows.y), np.array(rows.x[:1], np.float32))
    options = SessionOptions()
    options.intra_op_num_threads = 1  # the fastest for one row
    sessions["line"] = InferenceSession(graph.SerializeToString(), options)
    return JSONResponse({"id": "line"})


@app.post("/v1/models/{name}/predict")
async def predict(name: str, rows: Rows) -> Response:
    (found,) = sessions[name].run(None, {"X": np.array(rows.x, np.float32)})
    return JSONResponse({"predictions": found.ravel().tolist()})
