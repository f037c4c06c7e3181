"""Every method and route, and each interface, on small, tall, wide and untidy tables."""

import subprocess
import sys
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any

import httpx
import numpy as np

from benchmarks.data import Body, Table, json_body
from benchmarks.harness import EXACT, PEER_PYTHON, PEERS, TUNED, Side
from benchmarks.peers.estimators import estimator
from benchmarks.survey.case import SMALL, Call, Case
from leastwise import Client, Regressor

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
RIDGE = {"method": "ridge"} | FIXED["ridge"]
MIDDLE, TALL, WIDE = (3_000, 8), (50_000, 20), (200, 2_000)
_untidy = partial(Table.linear, untidy=True)


def _positive(seed: int, rows: int, width: int) -> Table:
    table = Table.linear(seed, rows, width)
    return Table(table.x, np.exp(table.y / 10).round(6))


def _fit(form: str, options: dict[str, Any], side: Side, table: Table, is_peer: bool) -> Call:
    path = "/file" if is_peer and form != "JSON" else "/v1/models"
    sent = {name: value for name, value in options.items() if not (is_peer and name == "search")}
    return partial(side.call, path, table.body(form), **sent)


def _use(route: str, side: Side, table: Table, is_peer: bool) -> Call:
    model, rows = side.fit(table.body()), json_body(x=table.x)
    if route == "plot":
        return partial(side.call, f"{model}/plots/fit.png")
    if route == "SQL":
        return partial(side.call, f"{model}/export", format="sql")
    if route == "keep, CSV":
        keyed = table.frame().drop("y").with_row_index("key").write_csv().encode()
        path = f"{model}/{'score' if is_peer else 'predict'}"
        return partial(side.call, path, Body(keyed, "text/csv"), "POST", "text/csv", keep="key")
    if route == "explain":
        path, query = ("explain", {}) if is_peer else ("predict", {"explain": True})
        return partial(side.call, f"{model}/{path}", rows, **query)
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


def _client(options: dict[str, Any], side: Side, table: Table, is_peer: bool) -> Call:
    url = f"http://127.0.0.1:{side.port}"
    if is_peer:
        http = httpx.Client(base_url=url, timeout=600)
        return lambda: http.post(
            "/v1/models", params=options, json={"x": table.x.tolist(), "y": table.y.tolist()}
        ).json()
    client = Client(url)
    return lambda: {"predictions": client.fit(table.x, table.y, **options).predictions}


def _estimator(method: str, side: Side, table: Table, is_peer: bool) -> Call:
    model = estimator({"method": method}, table.x.shape[1]) if is_peer else Regressor(method)
    return lambda: {"predictions": model.fit(table.x, table.y).predict(table.x)}


_SCRIPT = """import json, sys, pandas
from estimators import estimator
x = pandas.read_csv(sys.argv[1]); y = x.pop("y")
model = estimator({"method": sys.argv[2]}, x.shape[1]).fit(x, y)
print(json.dumps({"predictions": model.predict(x).tolist()}))"""


def _command(folder: str, method: str, side: Side, table: Table, is_peer: bool) -> Call:
    (path := Path(folder, "rows.csv")).write_bytes(table.body("CSV").content)
    own = ["env", f"LEASTWISE_STORE={folder}/models.db", sys.executable, "-m", "leastwise", "fit"]
    if is_peer:
        return partial(
            subprocess.check_output, [PEER_PYTHON, "-c", _SCRIPT, path, method], cwd=PEERS
        )
    line = [*own, path, "--method", method, "--json"]
    return partial(subprocess.check_output, line, stderr=subprocess.DEVNULL)


def _methods() -> Iterator[Case]:
    for method, fixed in FIXED.items():
        shapes = {"ols": [SMALL, TALL], "lwlr": [SMALL, MIDDLE]}.get(method, [SMALL, TALL, WIDE])
        for shape in shapes:
            yield Case(f"{method}, JSON", shape, partial(_fit, "JSON", {"method": method} | fixed))
        for shape in {"ols": [], "stagewise": [SMALL], "lwlr": [SMALL]}.get(method, shapes):
            # With few rows, models that cross-validate equally well can differ widely.
            tolerance = {TALL: TUNED, SMALL: 3 * TUNED, WIDE: 1.0}[shape]
            yield Case(
                f"tuned {method}, CSV", shape, partial(_fit, "CSV", {"method": method}), tolerance
            )
    for shape, tolerance in ((SMALL, 6 * TUNED), (MIDDLE, 2 * TUNED)):
        for method, form in (("additive", "JSON"), ("auto", "CSV")):
            fit = partial(_fit, form, {"method": method})
            yield Case(f"{method}, {form}", shape, fit, tolerance, Table.curved)
    yield Case(
        "additive, CSV", TALL, partial(_fit, "CSV", {"method": "additive"}), TUNED, Table.curved
    )


def _inputs() -> Iterator[Case]:
    for shape in (SMALL, TALL):
        yield Case("ridge, imputed CSV", shape, partial(_fit, "CSV", RIDGE), TUNED, _untidy)
        logged = partial(_fit, "JSON", {"transform": "log"})
        # Only Leastwise corrects the bias of going back from logarithms.
        yield Case("ols, transform=log, JSON", shape, logged, TUNED, _positive)
        formula = {"formula": "y ~ x1 * city + x2 + I(x2**2) + x3 + kind"}
        yield Case("ols, formula, CSV", shape, partial(_fit, "CSV", formula), EXACT, _untidy)
    for form in ("records", "CSV", "Parquet"):
        for shape in (SMALL, TALL):
            yield Case(f"ols, {form}", shape, partial(_fit, form, {}))
            yield Case(f"ols, untidy {form}", shape, partial(_fit, form, {}), EXACT, _untidy)
        yield Case(f"ridge, {form}", WIDE, partial(_fit, form, RIDGE))


def _routes() -> Iterator[Case]:
    candidates = {"candidates": ["ols", "ridge", "lasso"]}
    for shape in (SMALL, TALL):
        for route in (
            "predict",
            "intervals",
            "explain",
            "keep, CSV",
            "evaluate",
            "update",
            "v2 infer",
        ):
            yield Case(route, shape, partial(_use, route))
        for route in ("plot", "SQL"):
            yield Case(route, shape, partial(_use, route), None)
        yield Case("compare 3 methods", shape, partial(_study, "compare", candidates), 2 * TUNED)
        yield Case("bias-variance", shape, partial(_study, "bias-variance", RIDGE), 2 * TUNED)


def _interfaces(folder: str) -> Iterator[Case]:
    for method, shape, tolerance, table in (
        ("ols", SMALL, EXACT, Table.linear),
        ("ols", TALL, EXACT, Table.linear),
        ("auto", SMALL, 6 * TUNED, Table.curved),
        ("additive", MIDDLE, 2 * TUNED, Table.curved),
    ):
        case = partial(Case, shape=shape, tolerance=tolerance, table=table)
        yield case(f"{method}, Python client", prepare=partial(_client, {"method": method}))
        local = partial(case, has_server=False)
        yield local(f"{method}, Regressor", prepare=partial(_estimator, method))
        yield local(f"{method}, command line", prepare=partial(_command, folder, method))


def cases(folder: str) -> list[Case]:
    return [*_methods(), *_inputs(), *_routes(), *_interfaces(folder)]
