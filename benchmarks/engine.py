"""The engine alone, on arrays in memory, against other libraries. Each side gives its best time."""

import time
from typing import Any

import numpy as np
from threadpoolctl import threadpool_limits

from benchmarks.data import Table
from benchmarks.harness import EXACT, TUNED, Run, duration, peer_engine, ratio
from leastwise.batches import Batches
from leastwise.engine.data.dataset import Dataset
from leastwise.engine.data.design import Design
from leastwise.engine.data.rows import Rows
from leastwise.engine.methods import METHODS

CASES = [
    ("ols", 1_000_000, 20, ["polars-ols"], "2×"),
    ("ols", 100_000, 200, ["polars-ols"], "2×"),
    ("lasso", 1_000_000, 20, ["LassoCV", "cv.glmnet"], "15×"),
    ("lasso", 100_000, 200, ["LassoCV", "cv.glmnet"], "15×"),
    ("lasso", 200, 5_000, ["cv.glmnet"], "1×"),
    ("additive", 500_000, 8, ["bam"], "4×"),
    ("additive", 5_000, 8, ["bam"], ""),
    ("subset", 500, 30, ["leaps"], ""),
    ("subset of noise", 500, 30, ["leaps"], ""),
]
_TUNED = ("lasso", "additive")


def _own(method: str, table: Table) -> tuple[float, Any]:
    """Like leaps, best subsets makes one search: no folds, for tuning or for intervals."""
    options = {"search": "best", "criterion": "bic"} if method == "subset" else {}
    rows, names = Rows(np.asfortranarray(table.x), table.y), [""] * table.x.shape[1]
    times = []
    for _ in range(7):
        started = time.perf_counter()
        data = Dataset(
            Batches.held([rows]), [len(rows)], Design(names, penalties=["smooth"] * len(names))
        )
        tuned = METHODS[method].model_validate(options).fit(data, None, intervals=not options)
        answer = tuned.path.rss[1:] if options else tuned.fit.predict(rows.x)[:200]
        times.append(time.perf_counter() - started)
    return min(times), answer


@np.errstate(all="ignore")
def main(run: Run) -> None:
    threadpool_limits(1)  # as in the service
    run.header("Work", "Leastwise", "Peer", "Its time", "Ratio", "Goal", "Difference")
    for method, rows, width, peers, goal in CASES:
        title = {
            "lasso": "tuned lasso",
            "subset": "best subsets",
            "subset of noise": "best subsets of noise",
        }.get(method, method)
        if not run.wants(name := f"{title}, {rows:,} × {width:,}"):
            continue
        table = (Table.curved if method == "additive" else Table.linear)(run.seed, rows, width)
        if "noise" in method:  # where bounds prune far less
            table = Table(table.x, np.random.default_rng(run.seed).normal(size=rows))
        seconds, answer = _own(method.split()[0], table)
        for peer in peers:
            theirs, wanted = peer_engine(peer, table)
            tolerance = TUNED * (1 + 3 * (width > rows)) if method in _TUNED else EXACT
            difference = run.check(name, answer, wanted, tolerance)
            run.line(
                name,
                duration(seconds),
                peer,
                duration(theirs),
                ratio(seconds, theirs),
                goal,
                difference,
            )
