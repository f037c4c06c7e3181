"""The running service: throughput, latency beside heavy work, start-up and memory."""

import re
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import Any

import numpy as np
import orjson

from benchmarks.data import Body, Table, json_body
from benchmarks.harness import Run, Side, duration, ours, plain, ratio, timed
from leastwise.work import Limits
from tests.shared import DATA


def requests_a_second(side: Side, path: str, body: Body) -> float:
    with tempfile.NamedTemporaryFile("w", suffix=".lua") as script:
        script.write('wrk.method = "POST"\nwrk.headers["Content-Type"] = "application/json"\n')
        script.write(f"wrk.body = [==[{body.content.decode()}]==]")
        script.flush()
        line = [
            "wrk",
            "-t1",
            "-c16",
            "-d3",
            "-s",
            script.name,
            f"http://127.0.0.1:{side.port}{path}",
        ]
        output = subprocess.check_output(line, text=True)
    if "Non-2xx" in output:
        raise RuntimeError(output)
    return float(re.findall(r"Requests/sec:\s+(\S+)", output)[0])


def throughput(run: Run) -> None:
    table = Table.linear(run.seed, 1_000, 8)
    with ours() as side, plain() as other:
        paths = [(s, f"{s.fit(table.body())}/predict") for s in (side, other)]
        for rows, goal in ((1, "3×"), (1_000, "6×")):
            name, body = f"Predict {rows:,} × 8, requests a second", json_body(x=table.x[:rows])
            run.check(name, *(orjson.loads(s.call(path, body))["predictions"] for s, path in paths))
            turns = [[requests_a_second(s, path, body) for s, path in paths] for _ in range(3)]
            own, peer = np.median(turns, axis=0)
            run.line(name, f"{own:,.0f}; plain {peer:,.0f}; {ratio(peer, own)}", goal)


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
    for _ in range(5):
        started = time.perf_counter()
        with ours() as side:
            starts.append(time.perf_counter() - started)
            idle = side.megabytes()
    run.line("Start to first answer", duration(np.median(starts)), "1.5 s")
    run.line("Idle memory", f"{idle:.0f} MB", "150 MB")
    helping = timed(partial(subprocess.check_output, [sys.executable, "-m", "leastwise", "--help"]))
    run.line("`leastwise --help`", duration(helping.seconds), "300 ms")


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
        for cycle in range(1, 20_001):
            path = side.fit(body)
            side.call(f"{path}/predict", rows)
            side.call(path, Body(), "DELETE")
            if cycle in (1_000, 10_000, 20_000):
                marks.append(f"{side.megabytes():.1f}")
    run.line(
        "Memory after 1,000, 10,000 and 20,000 fit-predict-delete cycles",
        f"{', '.join(marks)} MB",
        "flat",
    )


def abalone(run: Run) -> None:
    if not DATA.is_dir():
        return run.line("abalone", "needs ../shared/data", "")
    body = Body((DATA / "book" / "abalone.txt").read_bytes(), "text/csv")
    with ours() as side:
        comparing = timed(partial(side.call, "/v1/compare", body), budget=4)
        tuning = timed(partial(side.call, "/v1/models", body, method="lwlr"))
    if any("error" in result for result in orjson.loads(comparing.answer)["results"]):
        run.disagreements.append("compare skipped a method on abalone")
    run.line("`compare`, every method, abalone", duration(comparing.seconds), "2 s")
    return run.line("`lwlr`, `k=auto`, abalone", duration(tuning.seconds), "2 s")


def main(run: Run) -> None:
    run.header("Measure", "Found", "Goal")
    for measure in (throughput, latency, start, memory, cycles, abalone):
        if run.wants(measure.__name__):
            measure(run)
