"""The fits that have a speed goal, over HTTP against the plain peer."""

from functools import partial

import numpy as np

from benchmarks.data import Table, json_body
from benchmarks.harness import (
    EXACT,
    TUNED,
    Run,
    Timing,
    alternated,
    duration,
    ours,
    plain,
    predictions,
    ratio_with_range,
)

FITS = [
    ("ols", {}, "JSON", 300, 8, 1.5),
    ("ridge", {"lambda": 10}, "JSON", 300, 8, 1.5),
    ("ols", {}, "JSON", 100_000, 20, 8),
    ("ols", {}, "CSV", 500_000, 20, 3.5),
    ("ols", {}, "Parquet", 500_000, 20, 2.5),
    ("lasso", {}, "JSON", 100_000, 20, 10),
    ("lasso", {}, "CSV", 500_000, 20, 5),
    ("lasso", {}, "JSON", 200, 5_000, 3),
    ("ridge", {}, "JSON", 100_000, 20, 8),
    ("ridge", {}, "Parquet", 500_000, 20, 6),
    ("lwlr", {"k": 2}, "JSON", 5_000, 8, 12),
    ("stagewise", {"eps": 0.001, "iterations": 5_000}, "JSON", 4_177, 8, 30),
]


def main(run: Run) -> None:
    def report(name: str, own: Timing, peer: Timing, goal: float, tolerance: float) -> None:
        run.line(
            name,
            duration(own.seconds),
            duration(peer.seconds),
            ratio_with_range(own.runs, peer.runs),
            f"{goal}×",
            f"{own.peak:.0f} / {peer.peak:.0f}",
            run.check(name, predictions(own), predictions(peer), tolerance),
        )

    run.header("Work", "Leastwise", "Plain", "Ratio", "Goal", "Peak MB", "Difference")
    for method, options, form, rows, width, goal in FITS:
        tuned = method != "ols" and not options
        if run.wants(name := f"{'tuned ' * tuned}{method}, {form}, {rows:,} × {width:,}"):
            body = Table.linear(run.seed, rows, width).body(form)
            paths = "/v1/models", "/v1/models" if form == "JSON" else "/file"
            with ours() as side, plain() as other:
                calls = [
                    partial(s.call, path, body, method=method, **options)
                    for s, path in zip((side, other), paths, strict=True)
                ]
                own, peer = alternated(calls, (side, other))
            report(name, own, peer, goal, TUNED * (1 + 3 * (width > rows)) if tuned else EXACT)

    if run.wants(name := "lwlr, 10,000 queries on 100,000 × 1"):
        rng = np.random.default_rng(run.seed)
        x, queries = (
            rng.random((100_000, 1)).round(6),
            json_body(x=rng.random((10_000, 1)).round(6)),
        )
        body = json_body(x=x, y=(np.sin(40 * x[:, 0]) + rng.normal(0, 0.2, len(x))).round(6))
        with ours() as side, plain() as other:
            calls = [
                partial(s.call, f"{s.fit(body, method='lwlr', k=0.003)}/predict", queries)
                for s in (side, other)
            ]
            own, peer = alternated(calls, (side, other))
        report(name, own, peer, 100, EXACT)
