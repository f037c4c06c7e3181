"""The routes of the plain peer that run `recipes.py` on a CSV or Parquet file."""

import io
import tempfile
import time
import uuid
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any

import pandas as pd
import recipes
from fastapi import APIRouter, Request, Response

router = APIRouter(prefix="/recipes")
latest: dict[str, Any] = {}  # the model of the last fit, under its feature
jobs: dict[str, Future] = {}
workers = ThreadPoolExecutor()
folder = tempfile.TemporaryDirectory()


def _frame(content: bytes) -> pd.DataFrame | None:
    read = pd.read_parquet if content[:4] == b"PAR1" else pd.read_csv
    return read(io.BytesIO(content)) if content else None


def _answer(feature: str, step: str, rows: pd.DataFrame | None) -> Any:
    if step == "alias":
        return recipes.move_alias(folder.name)
    if step != "fit":
        return recipes.use(feature, latest[feature], rows)
    latest.clear()
    latest[feature], answer = recipes.fit(feature, rows)
    return answer


@router.post("/job")
async def start_job(of: str, request: Request) -> Response:
    content, name = await request.body(), uuid.uuid4().hex
    jobs[name] = workers.submit(lambda: _answer(of, "fit", _frame(content)))
    return Response(recipes.as_bytes({"id": name, "status": "queued"}), 202)


@router.get("/jobs/{name}")
async def read_job(name: str) -> Response:
    if not jobs[name].done():
        return Response(recipes.as_bytes({"id": name, "status": "running"}))
    return Response(recipes.as_bytes({"status": "succeeded", "result": jobs.pop(name).result()}))


@router.post("/{step}")
async def run_step(step: str, of: str, request: Request) -> Response:
    return Response(recipes.as_bytes(_answer(of, step, _frame(await request.body()))))


@router.post("/timed/{step}")
async def time_step(step: str, of: str, request: Request) -> Response:
    """The answer has the seconds of the work alone, on a data frame in memory."""
    rows = _frame(await request.body())
    started = time.perf_counter()
    answer = _answer(of, step, rows)
    return Response(recipes.as_bytes(answer | {"seconds": time.perf_counter() - started}))
