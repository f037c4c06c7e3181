"""Absorbed effects with clustered errors, and a model for each group. Each side's best time."""

import os
import subprocess
import tempfile
import time
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import orjson
from threadpoolctl import threadpool_limits

from benchmarks.data import Table
from benchmarks.harness import PEER_PYTHON, PEERS, Run, duration, ours, ratio
from leastwise.core.batches import Batches
from leastwise.engine.arrays import codes_of
from leastwise.engine.data.dataset import Dataset
from leastwise.engine.data.design import Design
from leastwise.engine.data.grouping import Grouping
from leastwise.engine.data.rows import Rows
from leastwise.engine.grouped.absorbed.absorbing import absorb
from leastwise.engine.grouped.members.fitting import fit_members
from leastwise.engine.linear.ols import Ols
from leastwise.engine.methods import METHODS

# An R that has the package fixest, if the usual one has not.
FIXEST_RSCRIPT = os.environ.get("FIXEST_RSCRIPT", "Rscript")
ROWS, LEVELS, GROUPS = 1_000_000, (10_000, 500), 10_000
SHOWN_GROUPS = 40


def panel(seed: int) -> Table:
    """Ten features, then the codes of two factors, on which both features and target depend."""
    table, rng = Table.linear(seed, ROWS, 10), np.random.default_rng(seed)
    codes = [rng.integers(size, size=ROWS) for size in LEVELS]
    effects = sum(rng.normal(size=size)[own] for size, own in zip(LEVELS, codes, strict=True))
    x = (table.x + effects[:, None] / 2).round(6)
    return Table(np.column_stack([x, *codes]), (table.y + 2 * effects).round(6))


def instrumented(seed: int) -> Table:
    """The same, where x0 also follows the target's noise and x9 is its instrument."""
    table, noise = panel(seed), np.random.default_rng([seed, 1]).normal(size=ROWS)
    table.x[:, 0] += (table.x[:, 9] + noise).round(6)
    return Table(table.x, (table.y + noise).round(6))


def groups(seed: int, *, shuffled: bool) -> Table:
    """Five features, then the group, each of which has its own slope."""
    table, rng = Table.linear(seed, ROWS, 5), np.random.default_rng(seed)
    group = np.arange(ROWS) // (ROWS // GROUPS)
    group = rng.permutation(group) if shuffled else group
    y = table.y + rng.normal(size=GROUPS)[group] * table.x[:, 0]
    return Table(np.column_stack([table.x, group]), y.round(6))


def _best(call: Callable[[], Any]) -> tuple[float, Any]:
    times: list[float] = []
    while len(times) < 7 and sum(times) < 5:
        started = time.perf_counter()
        answer = call()
        times.append(time.perf_counter() - started)
    return min(times), answer


def _dataset(rows: Rows, sizes: tuple[int, ...]) -> Dataset:
    names = [f"x{j}" for j in range(rows.x.shape[1])]
    design = Design(names, owners=names, keys=[[""] * size for size in sizes])
    return Dataset(Batches.held([rows]), [len(rows)], design)


def absorbed(rows: Rows) -> list[float | None]:
    cluster = Grouping("", codes_of(rows.x[:, -2]), LEVELS[0])
    fit, _ = absorb(Ols(), replace(_dataset(rows, LEVELS), clusters=[cluster]))
    inference = fit.description.inference
    assert inference is not None
    return inference.t_values


def members(rows: Rows, **options: Any) -> Any:
    method = METHODS[options.get("method", "ols")].model_validate(options)
    fit: Any = fit_members(method, _dataset(rows, (GROUPS,)), None).fit
    return fit.batched.lines.coefficients[fit.batched.slots[:SHOWN_GROUPS]].ravel()


def _peer(peer: str, table: Table) -> tuple[float, Any]:
    program = [FIXEST_RSCRIPT, "panels.R"] if peer == "fixest" else [PEER_PYTHON, "panels.py", peer]
    with tempfile.NamedTemporaryFile() as file:
        np.vstack([table.x.T, table.y]).tofile(file.name)
        line = [*program, file.name, str(table.x.shape[1])]
        seconds, *answer = map(float, subprocess.check_output(line, cwd=PEERS).split())
    return seconds, answer


def _has_fixest() -> bool:
    line = [FIXEST_RSCRIPT, "-e", "library(fixest)"]
    return not subprocess.run(line, capture_output=True).returncode


def _rows(table: Table) -> Rows:
    return Rows(np.asfortranarray(table.x), table.y)


@np.errstate(all="ignore")
def main(run: Run) -> None:
    def report(
        name: str,
        own: tuple[float, Any],
        peer: str,
        table: Table,
        goal: str,
        tolerance: float = 1e-6,
    ) -> None:
        if peer == "fixest" and not _has_fixest():  # Debian does not package it
            run.line(name, duration(own[0]), peer, "not installed", "", goal, "")
            return
        theirs, wanted = _peer(peer, table)
        times = duration(own[0]), peer, duration(theirs), ratio(own[0], theirs)
        run.line(name, *times, goal, run.check(name, own[1], wanted, tolerance))

    threadpool_limits(1)  # as in the service
    run.header("Work", "Leastwise", "Peer", "Its time", "Ratio", "Goal", "Difference")
    work = "1,000,000 × 10, effects of 10,000 and 500 levels, clustered"
    if run.wants(name := f"{work}: the engine"):
        table = panel(run.seed)
        report(name, _best(partial(absorbed, _rows(table))), "fixest", table, "2×")
    if run.wants(name := f"{work}: over HTTP from Parquet"):
        table = panel(run.seed)
        body, keys = table.body("Parquet"), {"absorb": ("x10", "x11"), "cluster": "x10"}
        with ours() as side:
            seconds, answer = _best(
                partial(side.call, "/v1/models", body, predictions=False, **keys)
            )
        report(
            name, (seconds, orjson.loads(answer)["inference"]["t_values"]), "pyfixest", table, "3×"
        )
    formula = f"y ~ {' + '.join(f'x{j}' for j in range(1, 9))} + [x0 ~ x9]"
    for peer, label, absorb_keys in (
        ("pyfixest, instrumented", "", ()),
        ("pyfixest, instrumented and absorbed", " with those effects", ("x10", "x11")),
    ):
        if run.wants(name := f"1,000,000 × 10, an instrument{label}, clustered: over HTTP"):
            table = instrumented(run.seed)
            options = {"formula": formula, "absorb": absorb_keys, "cluster": "x10"}
            with ours() as side:
                call = partial(side.call, "/v1/models", table.body("Parquet"), predictions=False)
                seconds, answer = _best(partial(call, **options))
            t_values = orjson.loads(answer)["inference"]["t_values"][-9:]
            report(name, (seconds, t_values), peer, table, "2×")
    for order in ("in order", "shuffled"):
        if run.wants(name := f"10,000 groups of 100 × 5, {order}: the engine"):
            table = groups(run.seed, shuffled=order == "shuffled")
            report(name, _best(partial(members, _rows(table))), "polars-ds", table, "1.5×")
    for method, peer in (("ridge", "RidgeCV"), ("lasso", "LassoCV")):
        if run.wants(name := f"10,000 groups of 100 × 5, each with its own tuned {method}"):
            table = groups(run.seed, shuffled=False)
            report(
                name, _best(partial(members, _rows(table), method=method)), peer, table, "", 0.05
            )
