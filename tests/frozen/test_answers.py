"""The answers of release 0.2.0 hold, but for the changes that the changelog names.

`answers.json` was written by running this module on that release. Never write it again.
"""

import json
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose

from tests.driver import FIXED, Api

ANSWERS = Path(__file__).with_name("answers.json")
SETTINGS = {
    "plain": {},
    "log": {"transform": "log"},
    "by": {"by": "shop"},
    "by, sqrt": {"by": "shop", "transform": "sqrt"},
    "time": {"time": "day"},
    "weights, folds": {"weights": "w", "exclude": [], "folds": 4, "seed": 3},
}
PANELS = {
    "absorb": {"absorb": "shop"},
    "absorb, log, cluster": {"absorb": "shop", "transform": "log", "cluster": "kind"},
    "absorb, folds": {"absorb": "shop", "folds": 5},
    "hc3": {"covariance": "hc3"},
}
METHODS = ["ols", "ridge", "lasso", "subset", "lar", "pcr", "stagewise", "lwlr", "additive"]
CASES = {
    f"{method}: {name}": {"method": method} | options
    for method in METHODS
    for name, options in SETTINGS.items()
}
CASES |= {f"{method}: fixed": {"method": method} | FIXED[method] for method in METHODS[1:-1]}
CASES |= {f"ols: {name}": options for name, options in PANELS.items()}
# With nothing to tune, intervals are calibrated by leverages rather than on five folds.
CHANGED = {f"{method}: fixed": ("lower", "upper") for method in METHODS[1:-1]}
# Rules of the additive model that gained nothing on real tables are gone, which moves it a little.
MOVED = {"rss": 0.04, "cv_mse": 0.04, "predictions": 0.01, "lower": 0.01, "upper": 0.01}


def table(rows, seed):
    rng = np.random.default_rng(seed)
    size, age, shop = rng.uniform(1, 9, rows), rng.normal(size=rows), rng.integers(4, size=rows)
    kind, day = rng.integers(3, size=rows), np.sort(rng.uniform(0, 50, rows))
    y = 9 + size + np.sin(size) - age + shop + kind / 2 + day / 25 + rng.normal(size=rows) / 2
    return {
        "size": size,
        "age": age,
        "day": day,
        "shop": np.array(["north", "east", "south", "west"])[shop],
        "kind": np.array(["a", "b", "c"])[kind],
        "w": rng.uniform(0.5, 2, rows),
        "y": y,
    }


def as_csv(columns):
    rows = zip(*(values.tolist() for values in columns.values()), strict=True)
    return "\n".join(",".join(map(str, row)) for row in [columns, *rows]).encode()


def answers(api, options):
    model = api.fit(as_csv(table(240, 0)), target="y", **{"exclude": "w"} | options)
    new = api.use("predict", model, as_csv(table(3, 1)), interval=0.8)
    return {
        "rss": model["metrics"]["rss"],
        "cv_mse": model.get("cv_mse"),
        "std_errors": model.get("inference", {}).get("std_errors"),
    } | {name: new[name] for name in ("predictions", "lower", "upper")}


@pytest.mark.parametrize("name", CASES)
def test_an_answer_is_as_it_was(api, name):
    then, now = json.loads(ANSWERS.read_text())[name], answers(api, CASES[name])
    for field in then.keys() - CHANGED.get(name, ()):
        rtol = MOVED.get(field, 0) if name.startswith("additive") else 1e-7
        assert_allclose(
            np.array(now[field], float), np.array(then[field], float), rtol, err_msg=field
        )


if __name__ == "__main__":
    with Api.embedded(store="memory") as released:
        lines = [f'"{name}": {json.dumps(answers(released, CASES[name]))}' for name in CASES]
    ANSWERS.write_text("{\n" + ",\n".join(lines) + "\n}\n")
