"""The engine alone, on arrays in memory, against other libraries.

The two sides take turns. Times and ratios are medians of the turns, with their range.
"""

import time
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from threadpoolctl import threadpool_limits

from benchmarks.data import Table
from benchmarks.harness import EXACT, TUNED, Run, peer_runs, ratio_with_range, with_range
from leastwise.core.batches import Batches
from leastwise.engine.data.dataset import Dataset
from leastwise.engine.data.design import Design
from leastwise.engine.data.rows import Rows
from leastwise.engine.methods import METHODS

CASES = [
    ("ols", 1_000_000, 20, {"polars-ols": "2×", "scikit-learn-intelex": "1×"}),
    ("ols", 100_000, 200, {"polars-ols": "2×", "scikit-learn-intelex": ""}),
    ("tuned lasso", 1_000_000, 20, {"LassoCV": "15×"}),
    ("tuned lasso", 100_000, 200, {"LassoCV": "15×", "cv.glmnet": "15×"}),
    ("tuned lasso", 200, 5_000, {"cv.glmnet": "2×"}),
    (
        "lwlr at every row",
        100_000,
        1,
        {"fastlowess": "1×", "fastlowess, one pass": "1×", "fastlowess, every row": ""},
    ),
    ("additive", 500_000, 8, {"bam": "4×"}),
    ("additive", 5_000, 8, {"bam": ""}),
    ("best subsets", 500, 30, {"leaps": ""}),
    ("best subsets of noise", 500, 30, {"leaps": ""}),
]
_BEST_SUBSETS = {"method": "subset", "search": "best", "criterion": "bic"}
_OPTIONS: dict[str, dict[str, Any]] = {
    "ols": {"method": "ols"},
    "tuned lasso": {"method": "lasso"},
    "lwlr at every row": {"method": "lwlr", "k": 0.003},
    "additive": {"method": "additive"},
    "best subsets": _BEST_SUBSETS,
    "best subsets of noise": _BEST_SUBSETS,
}
_LEAST_TURNS, _MOST_TURNS, _SECONDS = 3, 9, 5.0
# A peer's threads spin for a while after its turn, which would slow the other side.
_REST_SECONDS = 0.2

Turn = Callable[[], tuple[float, Any]]


def _table(work: str, seed: int, rows: int, width: int) -> Table:
    rng = np.random.default_rng(seed)
    if "lwlr" in work:
        x = rng.random((rows, width))
        return Table(x, np.sin(40 * x[:, 0]) + rng.normal(0, 0.2, rows))
    table = (Table.curved if work == "additive" else Table.linear)(seed, rows, width)
    # On noise, the bounds of a subset search prune far less.
    return Table(table.x, rng.normal(size=rows)) if "noise" in work else table


def _own(options: dict[str, Any], rows: Rows) -> tuple[float, Any]:
    """Like their peers, best subsets and lwlr hold no rows out for intervals."""
    method, names = options["method"], [""] * rows.x.shape[1]
    started = time.perf_counter()
    design = Design(names, penalties=["smooth"] * len(names))
    data = Dataset(Batches.held([rows]), [len(rows)], design)
    intervals = method not in ("subset", "lwlr")
    tuned = METHODS[method].model_validate(options).fit(data, None, intervals=intervals)
    answer = tuned.path.rss[1:] if method == "subset" else tuned.fit.predict(rows.x)[:200]
    return time.perf_counter() - started, answer


def _take_turns(*sides: Turn) -> tuple[list[list[float]], list[Any]]:
    """Seconds as sides × turns, and each side's answer. The first turn only warms up."""
    times, answers = [], [side()[1] for side in sides]
    while len(times) < _LEAST_TURNS or (len(times) < _MOST_TURNS and np.sum(times) < _SECONDS):
        times.append([])
        for side in sides:
            time.sleep(_REST_SECONDS)
            times[-1].append(side()[0])
    return np.transpose(times).tolist(), answers


@np.errstate(all="ignore")
def main(run: Run) -> None:
    threadpool_limits(1)  # as in the service
    run.header("Work", "Leastwise", "Peer", "Its time", "Ratio", "Goal", "Difference")
    for work, count, width, goals in CASES:
        if not run.wants(name := f"{work}, {count:,} × {width:,}"):
            continue
        table, options = _table(work, run.seed, count, width), _OPTIONS[work]
        own = partial(_own, options, Rows(np.asfortranarray(table.x), table.y))
        # Wide tables leave more to the folds' luck, and fastlowess only approximates.
        is_exact = options["method"] in ("ols", "subset")
        tolerance = EXACT if is_exact else TUNED * (1 + 3 * (width > count) + ("lwlr" in work))
        for peer, goal in goals.items():
            with peer_runs(peer, table) as theirs:
                (seconds, their_seconds), answers = _take_turns(own, theirs)
            run.line(
                name,
                with_range(seconds),
                peer,
                with_range(their_seconds),
                ratio_with_range(seconds, their_seconds),
                goal,
                run.check(name, *answers, tolerance),
            )
