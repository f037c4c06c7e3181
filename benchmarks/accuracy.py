"""Correct digits of the worst coefficient, on NIST's certified least-squares problems."""

import json
from typing import Any

import numpy as np
import orjson

from benchmarks.data import Body, Table
from benchmarks.harness import Run, ours, peer_engine
from tests.shared import DATA

_PEERS = ("lm", "statsmodels", "scikit-learn")


def _digits(found: Any, certified: Any) -> str:
    wanted = np.array([value for value in certified if value is not None], float)
    errors = np.abs(np.subtract(found, wanted)) / np.where(wanted, np.abs(wanted), 1)
    return f"{max(0, -np.log10(max(errors.max(), 1e-15))):.1f}"


def main(run: Run) -> None:
    if not DATA.is_dir():
        print("This needs ../shared/data.")
        return
    run.header(
        "Set", "Leastwise", "Its standard errors", "R's `lm`", "statsmodels, QR", "scikit-learn"
    )
    with ours() as side:
        for name, known in json.loads((DATA / "nist" / "certified.json").read_text()).items():
            if not run.wants(name):
                continue
            path, degree = DATA / "nist" / f"{name}.csv", known["degree"] or 1
            options = {"target": "y", "degree": degree, "intercept": known["intercept"]}
            answer = side.call("/v1/models", Body(path.read_bytes(), "text/csv"), **options)
            inference = orjson.loads(answer)["inference"]
            y, *x = np.loadtxt(path, delimiter=",", skiprows=1).T
            terms = [y**0] * known["intercept"] + [c**p for p in range(1, degree + 1) for c in x]
            table, certified = (
                Table(np.column_stack(terms), y),
                [known["intercept_value"], *known["coefficients"]],
            )
            run.line(
                name,
                _digits(inference["estimates"], certified),
                _digits(inference["std_errors"], [known["intercept_se"], *known["coefficient_se"]]),
                *(_digits(peer_engine(peer, table)[1], certified) for peer in _PEERS),
            )
