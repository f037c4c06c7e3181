"""Files larger than the server should hold, and a Dask cluster."""

import tempfile
import time
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any

import httpx
import orjson
from distributed import LocalCluster

from benchmarks.data import Table, json_body
from benchmarks.harness import Run, duration, ours, timed

_PIECE_ROWS = 100_000


def _rate(model: Any, seconds: float) -> str:
    rate = model["n_rows"] / seconds
    return f"{round(rate, -4 if rate > 1e5 else 0):,.0f}"


def _upload(run: Run, name: str, path: Path, method: str, **settings: Any) -> Any:
    def chunks() -> Iterator[bytes]:
        with path.open("rb") as file:
            yield from iter(partial(file.read, 1 << 20), b"")

    with ours(**settings) as side:
        url = f"http://127.0.0.1:{side.port}/v1/models?method={method}&predictions=false"
        started = time.perf_counter()
        answer = httpx.post(
            url, content=chunks(), headers={"Content-Type": "text/csv"}, timeout=900
        )
        seconds, model = time.perf_counter() - started, answer.raise_for_status().json()
        rate = _rate(model, seconds)
        run.line(name, duration(seconds), rate, f"{side.megabytes('VmHWM'):.0f}")
    return model["coefficients"] or [effect["importance"] for effect in model["effects"]]


def streaming(run: Run, folder: Path) -> None:
    path = folder / "rows.csv"
    for pieces in (5, 51):
        with path.open("wb") as file:
            for piece in range(pieces):
                Table.linear(run.seed + piece, _PIECE_ROWS, 20).frame().write_csv(
                    file, include_header=not piece
                )
        size = f"{path.stat().st_size / 1e6:,.0f} MB CSV"
        for method in ("ols", "lasso", "additive"):
            # Both sizes take the streaming path, so that their times can be compared.
            streamed = _upload(
                run,
                f"{method}, {size}, streamed",
                path,
                method,
                **({"stream_above_bytes": "32MiB"} if pieces < 10 else {}),
            )
            held = _upload(
                run, f"{method}, {size}, in memory", path, method, stream_above_bytes="2GiB"
            )
            run.check(f"{method}, {size}", streamed, held, 1e-4 if method == "additive" else 1e-9)


def widest(run: Run, folder: Path) -> None:
    """The sizes that the default limits must admit."""
    for rows, width, methods in ((1_000_000, 100, "ols ridge lasso"), (200, 20_000, "ridge lasso")):
        Table.linear(run.seed, rows, width).frame().write_csv(path := folder / "rows.csv")
        for method in methods.split():
            _upload(run, f"{method}, CSV, {rows:,} × {width:,}", path, method)


def cluster(run: Run, folder: Path) -> None:
    for piece in range(16):
        Table.linear(run.seed + piece, 5 * _PIECE_ROWS, 20).frame().write_parquet(
            folder / f"{piece}.parquet"
        )
    body = json_body(source="*.parquet", method="lasso")

    def fit(name: str, **settings: Any) -> Any:
        with ours(data_root=folder, **settings) as side:
            timing = timed(partial(side.call, "/v1/models", body), side, budget=10)
        model = orjson.loads(timing.answer)
        rate = _rate(model, timing.seconds)
        run.line(
            f"lasso, 16 Parquet files, {name}", duration(timing.seconds), rate, f"{timing.peak:.0f}"
        )
        return model["coefficients"]

    alone = fit("no cluster")
    for workers in (1, 2):
        # One core a worker, as if each had a small machine of its own.
        one_core = {"POLARS_MAX_THREADS": "1"}
        with LocalCluster(
            n_workers=workers,
            threads_per_worker=1,
            dashboard_address=None,
            host="127.0.0.1",
            env=one_core,
        ) as dask:
            run.check(
                "Dask", fit(f"Dask × {workers}", dask_url=dask.scheduler_address), alone, 1e-9
            )


def main(run: Run) -> None:
    run.header("Work", "Time", "Rows a second", "Server's peak MB")
    for measure in (streaming, widest, cluster):
        if run.wants(measure.__name__):
            with tempfile.TemporaryDirectory() as folder:
                measure(run, Path(folder))
