"""Every method, route and interface, on small, tall, wide and untidy tables.

Growth is Leastwise's time at the size shown, over its time on a tenth of the rows (or, for wide
tables, of the columns).
"""

import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import httpx
import orjson

from benchmarks.data import Table, json_body
from benchmarks.harness import (
    EXACT,
    PEER_PYTHON,
    TUNED,
    Run,
    Side,
    duration,
    ours,
    plain,
    ratio,
    timed,
)
from leastwise import Client

FIXED: dict[str, dict[str, Any]] = {
    "ols": {},
    "ridge": {"lambda": 10},
    "lasso": {"lambda": 0.1},
    "lar": {"steps": 4},
    "pcr": {"components": 4},
    "subset": {"size": 4, "search": "forward"},
    "stagewise": {"eps": 0.05, "iterations": 20},
    "lwlr": {"k": 3},
}
SMALL, TALL, WIDE = (300, 8), (50_000, 20), (200, 2_000)
Call = Callable[[], Any]


@dataclass(frozen=True)
class Case:
    name: str
    shape: tuple[int, int]
    # From a side, a table and whether the side is the peer, to the call that is timed.
    prepare: Callable[[Side, Table, bool], Call]
    tolerance: float = EXACT
    untidy: bool = False


def _fit(form: str, options: dict[str, Any], side: Side, table: Table, is_peer: bool) -> Call:
    path = "/file" if is_peer and form != "JSON" else "/v1/models"
    sent = {name: value for name, value in options.items() if not (is_peer and name == "search")}
    return partial(side.call, path, table.body(form), **sent)


def _use(route: str, side: Side, table: Table, is_peer: bool) -> Call:
    model, rows = side.fit(table.body()), json_body(x=table.x)
    if route == "plot":
        return partial(side.call, f"{model}/plots/fit.png")
    if route == "intervals":
        path, query = ("intervals", {}) if is_peer else ("predict", {"interval": 0.95})
        return partial(side.call, f"{model}/{path}", rows, **query)
    if route == "v2 infer" and not is_peer:
        tensor = {"name": "x", "shape": table.x.shape, "datatype": "FP64", "data": table.x.ravel()}
        return partial(side.call, f"{model.replace('v1', 'v2')}/infer", json_body(inputs=[tensor]))
    if route in ("evaluate", "update"):
        return partial(side.call, f"{model}/{route}", table.body())
    return partial(side.call, f"{model}/predict", rows)


def _study(route: str, query: dict[str, Any], side: Side, table: Table, is_peer: bool) -> Call:
    return partial(side.call, f"/v1/{route}", table.body(), **query)


def _client(side: Side, table: Table, is_peer: bool) -> Call:
    url = f"http://127.0.0.1:{side.port}"
    if is_peer:
        http = httpx.Client(base_url=url, timeout=600)
        return lambda: http.post(
            "/v1/models", json={"x": table.x.tolist(), "y": table.y.tolist()}
        ).json()
    client = Client(url)
    return lambda: {"predictions": client.fit(table.x, table.y).predictions}


_SCRIPT = """import json, sys, pandas
from sklearn.linear_model import LinearRegression
x = pandas.read_csv(sys.argv[1]); y = x.pop("y")
print(json.dumps({"predictions": LinearRegression().fit(x, y).predict(x).tolist()}))"""


def _command(folder: str, side: Side, table: Table, is_peer: bool) -> Call:
    (path := Path(folder, "rows.csv")).write_bytes(table.body("CSV").content)
    own = ["env", f"LEASTWISE_STORE={folder}/models.db", sys.executable, "-m", "leastwise", "fit"]
    line = [PEER_PYTHON, "-c", _SCRIPT, path] if is_peer else [*own, path, "--json"]
    return partial(subprocess.check_output, line)


def _cases(folder: str) -> Iterator[Case]:
    for method, fixed in FIXED.items():
        shapes = {"ols": [SMALL, TALL], "lwlr": [SMALL, (3_000, 8)]}.get(
            method, [SMALL, TALL, WIDE]
        )
        for shape in shapes:
            yield Case(f"{method}, JSON", shape, partial(_fit, "JSON", {"method": method} | fixed))
        for shape in {"ols": [], "stagewise": [SMALL], "lwlr": [SMALL]}.get(method, shapes):
            # With few rows, models that cross-validate equally well can differ widely.
            tolerance = {TALL: TUNED, SMALL: 3 * TUNED, WIDE: 1.0}[shape]
            yield Case(
                f"tuned {method}, CSV", shape, partial(_fit, "CSV", {"method": method}), tolerance
            )
    for form in ("records", "CSV", "Parquet"):
        for shape in (SMALL, TALL):
            yield Case(f"ols, {form}", shape, partial(_fit, form, {}))
            yield Case(f"ols, untidy {form}", shape, partial(_fit, form, {}), untidy=True)
        yield Case(f"ridge, {form}", WIDE, partial(_fit, form, {"method": "ridge", "lambda": 10}))
    candidates, ridge = {"candidates": ["ols", "ridge", "lasso"]}, {"method": "ridge", "lambda": 10}
    for shape in (SMALL, TALL):
        for route in ("predict", "intervals", "evaluate", "update", "v2 infer", "plot"):
            yield Case(route, shape, partial(_use, route))
        yield Case("compare 3 methods", shape, partial(_study, "compare", candidates), 2 * TUNED)
        yield Case("bias-variance", shape, partial(_study, "bias-variance", ridge), 2 * TUNED)
        yield Case("ols, Python client", shape, _client)
        yield Case("ols, command line", shape, partial(_command, folder))


def _numbers(answer: Any) -> Any:
    found = orjson.loads(answer) if isinstance(answer, bytes) else answer
    if "outputs" in found:
        return found["outputs"][0]["data"]
    if "results" in found:
        return found["results"][0]["cv_mse"]
    return found.get("upper") or found.get("test_mse") or found["predictions"]


def main(run: Run) -> None:
    run.header("Work", "Leastwise", "Plain", "Ratio", "Growth", "Peak MB", "Difference")
    with ours() as side, plain() as other, tempfile.TemporaryDirectory() as folder:
        for case in _cases(folder):
            rows, width = case.shape
            if not run.wants(name := f"{case.name}, {rows:,} × {width:,}"):
                continue
            tenth = (rows, width // 10) if width > rows else (rows // 10, width)
            small, table = (
                Table.linear(run.seed, *s, untidy=case.untidy) for s in (tenth, case.shape)
            )
            before = timed(case.prepare(side, small, False), budget=0.3)
            own = timed(case.prepare(side, table, False), side, budget=0.7)
            peer = timed(case.prepare(other, table, True), other, budget=0.7)
            is_image = case.name == "plot"
            run.line(
                name,
                duration(own.seconds),
                duration(peer.seconds),
                ratio(own.seconds, peer.seconds),
                f"{own.seconds / before.seconds:.1f}×",
                "" if "command" in name else f"{own.peak:.0f} / {peer.peak:.0f}",
                ""
                if is_image
                else run.check(name, _numbers(own.answer), _numbers(peer.answer), case.tolerance),
            )
