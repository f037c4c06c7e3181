"""Whatever is traced from numpy gives numpy's numbers in each database and in onnxruntime."""

import numpy as np
import pandas as pd
import pytest
import scipy
from numpy.testing import assert_allclose, assert_array_equal

from leastwise.engine.predictor import calendar
from leastwise.engine.predictor.expression import Centres, OverCentres
from leastwise.engine.response.links import LINKS
from leastwise.engine.response.response import Response
from leastwise.export.onnx.model import serialised
from leastwise.export.sql.query import select
from leastwise.features.terms.base import NumberCell
from tests import graphs

SECONDS = np.random.default_rng(0).integers(-3 * 10**9, 5 * 10**9, 400)
DAYS = np.append(SECONDS / 86_400, np.nan)
KNOTS = np.linspace(-3e4, 5e4, 60)
FUNCTIONS = {
    **calendar.CYCLES,
    **{
        name: lambda x, link=link: Response(link, KNOTS / 1e4, KNOTS + 4e4, -2, 1e6)(x / 1e4)
        for name, link in LINKS.items()
    },
    "a logistic link": lambda x: scipy.special.expit(x / 30),
    "a cloglog link": lambda x: -np.expm1(-np.exp(x / 1e4)),
    "the rarer functions": lambda x: np.log10(x**2) + np.log1p(abs(x)) + 1 / -x,
    "a power of ten": lambda x: (np.log10(1_000 + 0 * x) >= 3) + x,
    "comparisons": lambda x: (x > 10) * 2.0 + ((x != 3) & ~(x < 0)) - (1 - (x - abs(x))),
}


@pytest.fixture(scope="module")
def blueprint(api):
    model = api.fit(data={"x": [1, 2, 4], "y": [2, 4, 9]}, target="y")
    return api.service.registry.get(model["id"]).blueprint


@pytest.mark.parametrize("name", FUNCTIONS)
def test_a_traced_function(runtime, blueprint, name):
    found = computed(runtime, blueprint, FUNCTIONS[name](NumberCell("x")), DAYS)
    assert_allclose(found, FUNCTIONS[name](DAYS), rtol=1e-11, atol=1e-15)


def computed(runtime, blueprint, expression, x):
    frame = pd.DataFrame({"x": x})
    if not runtime.dialect:
        return graphs.predict(serialised(expression, blueprint), frame)
    runtime.load(frame, "days", {})
    query = select(expression, blueprint, runtime.dialect, "days")
    return np.array([row[-1] for row in runtime.connection.execute(query).fetchall()], float)


@pytest.mark.parametrize("polynomial", [[1.0], [1.0, 1.0, 1 / 3]])
def test_a_kernel(runtime, blueprint, polynomial):
    def point(x):
        return [x, np.sqrt(abs(x)) * 3, 0.5]

    rng, x = np.random.default_rng(0), np.array([*np.linspace(-3, 3, 300), 5_000])
    points = np.column_stack(np.broadcast_arrays(*point(x)))
    centres, weights = np.vstack([points[:150], rng.normal(size=(150, 3))]), rng.normal(size=300)
    around = Centres(point(NumberCell("x")), centres, weights, polynomial)
    both = OverCentres(around, "sum") + 7 * OverCentres(around, "nearest")
    r = scipy.spatial.distance.cdist(points, centres)
    expected = (np.polyval(polynomial[::-1], r) * np.exp(-r)) @ weights + 7 * r.min(axis=1)
    assert_allclose(computed(runtime, blueprint, both, x), expected, rtol=1e-10, atol=1e-10)


def test_the_calendar_against_pandas_over_four_centuries():
    days = np.arange(-75_000.0, 75_000)
    dates = pd.to_datetime(days, unit="D")
    assert_array_equal(calendar.month(days), dates.month - 1)
    assert_array_equal(calendar.day_of_month(days), dates.day - 1)
    assert_array_equal(calendar.weekday(days), dates.day_of_week)
    assert_array_equal(
        calendar.season(days), calendar.MONTH_STARTS[dates.month - 1] + dates.day - 1
    )
    times = pd.to_datetime(SECONDS, unit="s")
    assert_allclose(calendar.hour(DAYS[:-1]), times.hour + times.minute / 60)


def test_the_days_at_the_ends_of_a_month_against_pandas():
    days = np.arange(-2_000.0, 30_000)
    dates = pd.to_datetime(days, unit="D")
    left = np.minimum(dates.days_in_month - dates.day, 7)
    assert_array_equal(calendar.days_to_month_end(days), left)
    first, last = (dates.isin(pd.date_range("1960", "2060", freq=own)) for own in ("BMS", "BME"))
    assert_array_equal(calendar.workday_of_month(days), first + 2 * last)


def test_a_far_row_and_tiny_weights_do_not_underflow(runtime, blueprint):
    centres = Centres([NumberCell("x")], np.zeros((1, 1)), np.array([1e-30]), [1.0])
    found = computed(runtime, blueprint, OverCentres(centres, "sum"), np.array([1.0, 699, 900]))
    assert_allclose(found, [1e-30 / np.e, 0, 0], atol=1e-100)


def test_postgres_does_not_compile_a_kernel_for_a_small_table(database, blueprint):
    if database.dialect == "postgres":
        centres, x = np.random.default_rng(0).normal(size=(4_000, 8)), NumberCell("x")
        database.load(pd.DataFrame({"x": [1.0]}), "days", {})
        total = OverCentres(Centres([x] * 8, centres, centres[:, 0], [1.0]), "sum")
        query = select(total, blueprint, "postgres", "days")
        assert "JIT" not in str(database.connection.execute(f"EXPLAIN {query}").fetchall())
