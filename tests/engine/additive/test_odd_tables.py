"""Whatever the columns hold, a model predicts every row, can be exported, and takes an update."""

import os

import numpy as np
import pytest

KINDS = {
    "normal": lambda rng, n: rng.normal(size=n) * 10.0 ** rng.integers(-100, 100),
    "heavy": lambda rng, n: rng.standard_cauchy(n) ** 5,
    "rare": lambda rng, n: 1.0 * (rng.random(n) < 2 / n),
    "coarse": lambda rng, n: 1e15 + rng.integers(4, size=n),
    "constant": lambda rng, n: np.full(n, 0.1),
    "levels": lambda rng, n: np.char.add("k", rng.integers(2 + n // 3, size=n).astype(str)),
    "skewed levels": lambda rng, n: np.char.add("k", rng.zipf(2, n).astype(str)),
    "days": lambda rng, n: (np.datetime64("1969-01-01") + rng.integers(2_000, size=n)).astype(str),
    "seconds": lambda rng, n: (np.datetime64(0, "s") + rng.integers(300_000, size=n)).astype(str),
}
NUMBERS = list(KINDS)[:5]


@pytest.mark.parametrize("seed", range(int(os.environ.get("ODD_TABLES", 25))))
def test_an_odd_table(api, seed):
    rng = np.random.default_rng(seed)
    rows, kinds = rng.choice([3, 8, 40, 400]), ["normal", *rng.choice(list(KINDS), rng.integers(4))]
    gaps, target = (
        rng.choice([0, 0.1, 0.9], len(kinds)) * (np.arange(len(kinds)) > 0),
        rng.choice(NUMBERS),
    )

    def table(count):
        cells = [
            KINDS[kind](np.random.default_rng([seed, j]), 3 * rows) for j, kind in enumerate(kinds)
        ]
        y = KINDS[target](np.random.default_rng(seed), 3 * rows)
        y = y * (1 + np.unique(cells[-1], return_inverse=True)[1] % 3 * (seed % 2))
        taken = rng.choice(3 * rows, count, replace=False)
        return {"y": np.abs(y[taken]) if seed % 3 else y[taken]} | {
            f"c{j}": [None if rng.random() < gap else cell for cell in column[taken].tolist()]
            for j, (column, gap) in enumerate(zip(cells, gaps, strict=True))
        }

    weights = {"weights": 10 ** rng.uniform(-3, 3, rows)} if seed % 4 == 0 else {}
    model = api.fit(method="additive", data=table(rows), target="y", **weights)
    new = table(2 * rows)
    for each in (model, api.use("update", model, data=table(rows), **weights)):
        answer = api.use("predict", each, data=new, explain=True)
        assert np.isfinite(np.array(answer["predictions"], float)).all()
        copy = api.post("/v1/models/import", json=api.read(each, "export"))
        assert copy.status_code == 201, copy.text
        assert api.predict(copy.json(), data=new) == answer["predictions"]
        assert len(api.read(each, "effects")["effects"]) == len(each["effects"])
        if seed % 8 == 0:
            assert api.get(f"/v1/models/{each['id']}/plots/effects.svg").status_code == 200
