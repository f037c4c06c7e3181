"""90% intervals: coverage and Winkler's score on real tables, beside MAPIE; and what they cost."""

import subprocess
import tempfile
from pathlib import Path

import numpy as np
import orjson

from benchmarks.data import Body, Table, json_body
from benchmarks.harness import PEER_PYTHON, PEERS, Run, Side, ours
from benchmarks.real_tables import RealTable, groups
from benchmarks.service import requests_a_second

LEVEL = 0.9


def _winkler(lower, upper, y) -> float:
    """The width, plus a price for each miss that makes the true quantiles the best answer."""
    misses = np.maximum(lower - y, 0) + np.maximum(y - upper, 0)
    return float(np.mean(upper - lower + 2 / (1 - LEVEL) * misses))


def _measure(side: Side, table: RealTable, folder: Path) -> list[float]:
    """Coverage, that of the worst quarter by prediction, MAPIE's, and our score over MAPIE's."""
    files, frames = (folder / "train.csv", folder / "test.csv"), table.split()
    bodies = [Body(frame.to_csv(index=False).encode(), "text/csv") for frame in frames]
    for file, body in zip(files, bodies, strict=True):
        file.write_bytes(body.content)
    path = side.fit(bodies[0], method="auto", **table.options)
    found = orjson.loads(side.call(f"{path}/predict", bodies[1], interval=LEVEL))
    line = [PEER_PYTHON, "conformal.py", *files, table.target, str(LEVEL)]
    peer = np.loadtxt(subprocess.check_output(line, cwd=PEERS).splitlines()).T
    own, y = np.array([found["lower"], found["upper"]]), frames[1][table.target].to_numpy(float)
    inside, peer_inside = ((lower <= y) & (y <= upper) for lower, upper in (own, peer))
    quarters = np.array_split(inside[np.argsort(found["predictions"], kind="stable")], 4)
    worst = min(quarter.mean() for quarter in quarters)
    return [inside.mean(), worst, peer_inside.mean(), _winkler(*own, y) / _winkler(*peer, y)]


def _report(run: Run, side: Side, title: str, tables: dict[str, RealTable], folder: Path) -> None:
    def line(name: str, *figures: float) -> None:
        run.line(name, *(f"{share:.1%}" for share in figures[:-1]), f"{figures[-1]:.2f}")

    run.header(title, "Covered", "Worst quarter", "MAPIE covered", "Score over MAPIE's")
    results = []
    for name, table in tables.items():
        results.append(_measure(side, table, folder))
        line(name, *results[-1])
    *shares, ratios = np.transpose(results)
    line("Mean; geometric mean", *np.mean(shares, axis=1), np.exp(np.log(ratios).mean()))
    print()


def _cost(run: Run, side: Side) -> None:
    """The noise grows with the first feature, so that every model has to follow it."""
    table = Table.linear(run.seed, 2_000, 8)
    noise = np.exp(table.x[:, 0] / 2) * np.random.default_rng(run.seed).normal(size=len(table.y))
    body = Table(table.x, table.y + 2 * noise).body()
    run.header("Predictions a second", "Plain", "With an interval", "Cost", "Goal")
    for method in ("ols", "ridge", "additive", "lwlr"):
        path = f"{side.fit(body, method=method)}/predict"
        for rows in (1, 1_000):
            asked = (json_body(x=table.x[:rows], **more) for more in ({}, {"interval": LEVEL}))
            plain, bounded = (requests_a_second(side, path, request) for request in asked)
            cost = f"{plain / bounded:.1f}×"
            run.line(f"{method}, {rows:,} × 8", f"{plain:,.0f}", f"{bounded:,.0f}", cost, "3×")


def main(run: Run) -> None:
    with ours() as side, tempfile.TemporaryDirectory() as folder:
        for title, tables in groups(run.wants):
            _report(run, side, title, tables, Path(folder))
        if run.wants("cost"):
            _cost(run, side)
