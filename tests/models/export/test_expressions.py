"""Whatever is traced from numpy gives numpy's numbers in each database, and NULL for NaN."""

import numpy as np
import pandas as pd
import pytest
import scipy
from numpy.testing import assert_allclose, assert_array_equal

from leastwise.engine.predictor import calendar
from leastwise.engine.response.links import LINKS
from leastwise.engine.response.response import Response
from leastwise.export.sql.query import select
from leastwise.features.terms.base import NumberCell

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
    "comparisons": lambda x: (x > 10) * 2.0 + ((x != 3) & ~(x < 0)) - (1 - (x - abs(x))),
}


@pytest.fixture(scope="module")
def blueprint(api):
    model = api.fit(data={"x": [1, 2, 4], "y": [2, 4, 9]}, target="y")
    return api.service.registry.get(model["id"]).blueprint


@pytest.mark.parametrize("name", FUNCTIONS)
def test_a_traced_function(database, blueprint, name):
    database.load(pd.DataFrame({"x": DAYS}), "days", {})
    query = select(FUNCTIONS[name](NumberCell("x")), blueprint, database.dialect, "days")
    found = [row[-1] for row in database.connection.execute(query).fetchall()]
    assert_allclose(np.array(found, float), FUNCTIONS[name](DAYS), rtol=1e-11, atol=1e-15)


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
