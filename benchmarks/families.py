"""Poisson and quantile fits over HTTP from Parquet, against peers on arrays in memory."""

import io
from functools import partial

import numpy as np
import orjson

from benchmarks.data import Body, Table
from benchmarks.harness import Run, alternated, duration, ours, peer_runs, ratio_with_range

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
            run_peer()  # which waits for its imports
            own, theirs = alternated([call, run_peer], [None, None], budget=0)
        slopes, (_, wanted) = orjson.loads(own.answer)["coefficients"][:20], theirs.answer
        run.line(
            name,
            duration(own.seconds),
            peer,
            duration(theirs.seconds),
            ratio_with_range(own.runs, theirs.runs),
            f"{goal}×",
            run.check(name, slopes, wanted, tolerance),
        )
