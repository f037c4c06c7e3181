"""Poisson and quantile fits over HTTP from Parquet, against peers on arrays in memory."""

import io
from functools import partial

import numpy as np
import orjson

from benchmarks.data import Body, Table
from benchmarks.harness import RUNS, Run, duration, ours, peer_runs, ratio_with_range, timed

LEVELS, QUANTILE = 30, 0.9


def counts(seed: int) -> tuple[Table, Body]:
    """Twenty features, and then the code of a category, which the file holds as text."""
    table, rng = Table.linear(seed, 1_000_000, 20), np.random.default_rng(seed)
    codes = rng.integers(LEVELS, size=len(table.y))
    sums = table.x @ rng.normal(0, 0.1, 20) + rng.normal(0, 0.3, LEVELS)[codes]
    y = rng.poisson(np.exp(sums)).astype(float)
    labels = np.array([f"r{code:02}" for code in range(LEVELS)])[codes]
    file, frame = io.BytesIO(), Table(table.x, y).frame().with_columns(region=labels)
    frame.write_parquet(file, compression="snappy")
    body = Body(file.getvalue(), "application/vnd.apache.parquet")
    return Table(np.column_stack([table.x, codes]), y), body


def amounts(seed: int) -> tuple[Table, Body]:
    table = Table.linear(seed, 100_000, 20)
    return table, table.body("Parquet")


CASES = [
    ("Poisson, 1,000,000 × 20 and 30 levels", counts, {"family": "poisson"}, "glum", 2, 1e-4),
    ("Quantile 0.9, 100,000 × 20", amounts, {"quantile": QUANTILE}, "QuantReg", 5, 1e-3),
]


def main(run: Run) -> None:
    run.header("Work", "Leastwise", "Peer", "Its time", "Ratio", "Goal", "Difference")
    for name, made, options, peer, goal, tolerance in CASES:
        if not run.wants(name):
            continue
        table, body = made(run.seed)
        with ours() as side, peer_runs(peer, table) as run_peer:
            call = partial(side.call, "/v1/models", body, target="y", predictions=False, **options)
            run_peer()
            turns = [(timed(call, budget=0), run_peer()) for _ in range(RUNS)]
        own, theirs = [a.seconds for a, _ in turns], [seconds for _, (seconds, _) in turns]
        slopes, wanted = orjson.loads(turns[0][0].answer)["coefficients"][:20], turns[0][1][1]
        run.line(
            name,
            duration(float(np.median(own))),
            peer,
            duration(float(np.median(theirs))),
            ratio_with_range(own, theirs),
            f"{goal}×",
            run.check(name, slopes, wanted, tolerance),
        )
