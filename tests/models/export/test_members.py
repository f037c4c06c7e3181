"""An export of a model with members gives the service's predictions."""

import numpy as np
import pandas as pd
import pytest

from tests.panel.data import csv
from tests.panel.shops import shops

NAMES = {"s0": "O'Neil; --", "s1": '"Émile"', "s2": None}


def named_shops(seed, sizes):
    frame = shops(seed, sizes, gaps=True)
    frame["shop"] = frame["shop"].replace(NAMES)
    return frame.assign(size=np.array(["big", "mid", "small"])[frame["till"] % 3])


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"missing": "impute", "transform": "log"},
        {"method": "ridge", "transform": "auto", "interactions": True},
        {"method": "lasso", "transform": "sqrt"},
        {"method": "additive"},
    ],
    ids=str,
)
def test_members(api, runtime, options):
    file = csv(named_shops(0, (60, 50, 40, 2, 250)))
    model = api.fit(file, by="shop", target="y", features=["a", "b", "size"], **options)
    runtime.assert_agrees(model, named_shops(1, (10,) * 6))


def test_thousands_of_members_with_numbers_for_keys(api, runtime):
    old, new = shops(0, (8,) * 2_000), shops(1, (1,) * 2_010).head(300)
    for frame in (old, new):
        frame["shop"] = frame["shop"].str[1:].astype(int)
    runtime.assert_agrees(api.fit(csv(old), by="shop", formula="y ~ a + b"), new)


def test_times_as_keys(api, runtime):
    frame = shops(0, (20,) * 4)
    frame["shop"] = pd.Timestamp("2024-01-01") + pd.to_timedelta(frame["till"] % 4 * 12, "h")
    runtime.assert_agrees(api.fit(frame.to_parquet(), by="shop", formula="y ~ a"), frame)
