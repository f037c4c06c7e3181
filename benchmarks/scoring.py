"""Scoring a CSV into a CSV with its keys."""

import io
import statistics
import tempfile
import time
from pathlib import Path

import httpx
import polars as pl

from benchmarks.data import Table
from benchmarks.harness import Run, Side, duration, ours, plain, ratio

_WIDTH, _PIECE_ROWS, _TURNS = 20, 100_000, 5
_HEADERS = {"Content-Type": "text/csv", "Accept": "text/csv"}


def _write(path: Path, seed: int, pieces: int) -> None:
    with path.open("wb") as file:
        for piece in range(pieces):
            keys = pl.int_range(piece * _PIECE_ROWS, (piece + 1) * _PIECE_ROWS, eager=True)
            rows = Table.linear(seed + piece, _PIECE_ROWS, _WIDTH).frame().drop("y")
            rows.insert_column(0, keys.cast(pl.String).str.zfill(9).alias("key"))
            rows.write_csv(file, include_header=not piece)


def _score(side: Side, route: str, path: Path) -> tuple[float, bytes]:
    with path.open("rb") as file:
        started = time.perf_counter()
        answer = httpx.post(
            f"http://127.0.0.1:{side.port}{route}?keep=key",
            content=iter(lambda: file.read(1 << 20), b""),
            headers=_HEADERS | {"Content-Length": str(path.stat().st_size)},
            timeout=900,
        )
    return time.perf_counter() - started, answer.raise_for_status().content


def against_plain(run: Run, path: Path) -> None:
    name, training = "Score a CSV of 1,000,000 × 20", Table.linear(run.seed, 1_000, _WIDTH).body()
    _write(path, run.seed, 10)
    with ours() as side, plain() as other:
        routes = (side, f"{side.fit(training)}/predict"), (other, f"{other.fit(training)}/score")
        own, peer = (
            pl.read_csv(io.BytesIO(_score(*route, path)[1]), schema_overrides={"key": pl.String})
            for route in routes
        )
        turns = [[_score(*route, path)[0] for route in routes] for _ in range(_TURNS)]
    run.check(name, own["prediction"], peer["prediction"])
    if not own["key"].equals(peer["key"]):
        run.disagreements.append(f"{name}: the keys")
    seconds, peer_seconds = map(statistics.median, zip(*turns, strict=True))
    ratios = sorted(turns, key=lambda turn: turn[1] / turn[0])
    found = f"{duration(seconds)}; plain {duration(peer_seconds)}; {ratio(seconds, peer_seconds)}"
    run.line(name, f"{found} ({ratio(*ratios[0])} to {ratio(*ratios[-1])})", "3×")


def memory(run: Run, path: Path) -> None:
    _write(path, run.seed, 50)
    with ours() as side:
        route = f"{side.fit(Table.linear(run.seed, 1_000, _WIDTH).body())}/predict"
        seconds, answer = _score(side, route, path)
        peak = side.megabytes("VmHWM")
    name = f"Score a CSV of {path.stat().st_size / 1e6:,.0f} MB"
    if answer.count(b"\n") != 1 + 50 * _PIECE_ROWS:
        run.disagreements.append(f"{name}: the rows")
    run.line(name, f"{duration(seconds)}, {peak:.0f} MB at the peak", "500 MB")


def main(run: Run) -> None:
    run.header("Measure", "Found", "Goal")
    with tempfile.TemporaryDirectory() as folder:
        for measure in (against_plain, memory):
            if run.wants(measure.__name__):
                measure(run, Path(folder, "rows.csv"))
