"""The running service: throughput, latency beside heavy work, start-up and memory."""

import re
import subprocess
import sys
import tempfile
import time
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import Any

import numpy as np
import orjson

from benchmarks.data import Body, Table, json_body
from benchmarks.harness import (
    RUNS,
    Run,
    Side,
    duration,
    ours,
    plain,
    ratio_with_range,
    timed,
    with_range,
)
from leastwise.core.work import Limits
from tests.shared import DATA

_FLOAT32 = 1e-5  # onnxruntime computes in single precision
_CYCLES = (500, 2_500, 5_000)


def requests_a_second(side: Side, path: str, body: Body) -> float:
    with tempfile.NamedTemporaryFile("w", suffix=".lua") as script:
        script.write('wrk.method = "POST"\nwrk.headers["Content-Type"] = "application/json"\n')
        script.write(f"wrk.body = [==[{body.content.decode()}]==]")
        script.flush()
        line = [
            "wrk",
            "-t1",
            "-c16",
            "-d1",
            "-s",
            script.name,
            f"http://127.0.0.1:{side.port}{path}",
        ]
        output = subprocess.check_output(line, text=True)
    if "Non-2xx" in output:
        raise RuntimeError(output)
    return float(re.findall(r"Requests/sec:\s+(\S+)", output)[0])


def _rates(own: Sequence[float], theirs: Sequence[float], peer: str) -> str:
    rates = f"{with_range(own, '{:,.0f}'.format)}; {peer} {np.median(theirs):,.0f}"
    return f"{rates}; {ratio_with_range(theirs, own)}"


def throughput(run: Run) -> None:
    table = Table.linear(run.seed, 1_000, 8)
    untidy = Table.linear(run.seed, 1_000, 8, untidy=True)
    record = json_body(data=untidy.frame().drop("y").drop_nulls().head(1).to_dicts())
    one, many = json_body(x=table.x[:1]), json_body(x=table.x)
    with ours() as side, plain() as other, plain("onnx_server") as onnx:
        path = {s.port: f"{s.fit(table.body())}/predict" for s in (side, other, onnx)}
        loads = {
            "1 × 8": (side, path[side.port], one),
            "plain": (other, path[other.port], one),
            "onnxruntime": (onnx, path[onnx.port], one),
            "1,000 × 8": (side, path[side.port], many),
            "plain's 1,000": (other, path[other.port], many),
        }
        for method in ("ridge", "additive"):
            model = side.fit(untidy.body("CSV"), method=method)
            loads[f"a record with categories, {method}"] = side, f"{model}/predict", record
        answers = {k: orjson.loads(s.call(*sent))["predictions"] for k, (s, *sent) in loads.items()}
        turns = [
            {name: requests_a_second(*load) for name, load in loads.items()} for _ in range(RUNS)
        ]
    run.check("one row", answers["1 × 8"], answers["plain"])
    run.check("one row, onnxruntime", answers["1 × 8"], answers["onnxruntime"], _FLOAT32)
    run.check("1,000 rows", answers["1,000 × 8"], answers["plain's 1,000"])
    for name, peer, goal in (
        ("1 × 8", "plain", "5×"),
        ("1 × 8", "onnxruntime", "2×"),
        ("a record with categories, ridge", "plain", "3×"),
        ("a record with categories, additive", "plain", "3×"),
        ("1,000 × 8", "plain's 1,000", "6×"),
    ):
        own, theirs = ([turn[key] for turn in turns] for key in (name, peer))
        run.line(f"Predict {name}, requests a second", _rates(own, theirs, peer), goal)


def fits(run: Run) -> None:
    body = Table.linear(run.seed, 300, 8).body()
    with ours() as side, plain() as other:
        for method, options in ("ols", ""), ("ridge", "&lambda=10"):
            path = f"/v1/models?method={method}{options}"
            turns = [[requests_a_second(s, path, body) for s in (side, other)] for _ in range(RUNS)]
            own, theirs = zip(*turns, strict=True)
            run.line(
                f"Fit {method}, 300 × 8, requests a second", _rates(own, theirs, "plain"), "2×"
            )


def latency(run: Run) -> None:
    small = Table.linear(run.seed, 1_000, 8)
    largest = Table.linear(run.seed, int(Limits().max_json_bytes / 203), 20).body()
    heavy: dict[str, tuple[Body, dict[str, Any]]] = {
        "an lwlr fit": (Table.linear(run.seed, 30_000, 8).body("CSV"), {"method": "lwlr"}),
        "an auto fit": (Table.linear(run.seed, 2_000, 18).body("CSV"), {"method": "auto"}),
        f"a {len(largest.content) / 1e6:.0f} MB JSON fit": (largest, {}),
    }
    for name, (body, options) in heavy.items():
        with ours() as side, ThreadPoolExecutor(1) as thread:
            path, row = f"{side.fit(small.body())}/predict", json_body(x=small.x[:1])
            started, waits = time.perf_counter(), []
            fitting = thread.submit(Side(side.port, side.pid).call, "/v1/models", body, **options)
            while not fitting.done():
                sent = time.perf_counter()
                side.call(path, row)
                waits.append(time.perf_counter() - sent)
                time.sleep(0.002)
            fitting.result()
        found = f"p99 {duration(np.quantile(waits, 0.99))}, longest {duration(max(waits))}"
        took = duration(time.perf_counter() - started)
        run.line(
            f"One-row predictions during {name} of {took}",
            found,
            "" if body is largest else "p99 25 ms",
        )


def start(run: Run) -> None:
    starts = []
    for _ in range(RUNS):
        started = time.perf_counter()
        with ours() as side:
            starts.append(time.perf_counter() - started)
            idle = side.megabytes()
    run.line("Start to first answer", with_range(starts), "1.5 s")
    run.line("Idle memory", f"{idle:.0f} MB", "150 MB")
    helping = timed(partial(subprocess.check_output, [sys.executable, "-m", "leastwise", "--help"]))
    run.line("`leastwise --help`", with_range(helping.runs), "300 ms")


def memory(run: Run) -> None:
    body = Table.linear(run.seed, 100_000, 20).body()
    with ours() as side:
        idle = side.megabytes()
        side.call("/v1/models", body)
        growth = (side.megabytes("VmHWM") - idle) / (len(body.content) / 1e6)
    run.line("Peak memory above idle, JSON 100,000 × 20", f"{growth:.1f}× the body", "8×")


def cycles(run: Run) -> None:
    table, marks = Table.linear(run.seed, 50, 4), []
    body, rows = table.body(), json_body(x=table.x)
    with ours() as side:
        for cycle in range(1, _CYCLES[-1] + 1):
            path = side.fit(body)
            side.call(f"{path}/predict", rows)
            side.call(path, Body(), "DELETE")
            if cycle in _CYCLES:
                marks.append(f"{side.megabytes():.1f}")
    run.line(
        "Memory after {:,}, {:,} and {:,} fit-predict-delete cycles".format(*_CYCLES),
        f"{', '.join(marks)} MB",
        "flat",
    )


def abalone(run: Run) -> None:
    if not DATA.is_dir():
        return run.line("abalone", "needs ../shared/data", "")
    body = Body((DATA / "book" / "abalone.txt").read_bytes(), "text/csv")
    with ours() as side:
        comparing = timed(partial(side.call, "/v1/compare", body))
        tuning = timed(partial(side.call, "/v1/models", body, method="lwlr"))
    if any("error" in result for result in orjson.loads(comparing.answer)["results"]):
        run.disagreements.append("compare skipped a method on abalone")
    run.line("`compare`, every method, abalone", with_range(comparing.runs), "2 s")
    return run.line("`lwlr`, `k=auto`, abalone", with_range(tuning.runs), "2 s")


def main(run: Run) -> None:
    run.header("Measure", "Found", "Goal")
    for measure in (throughput, fits, latency, start, memory, cycles, abalone):
        if run.wants(measure.__name__):
            measure(run)
