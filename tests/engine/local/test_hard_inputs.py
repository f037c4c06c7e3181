"""Inputs on which the textbook formula, or plain QR, gives a wrong number."""

import numpy as np
import pytest

from tests.engine.local.exact import assert_exact

LINE = [0, 1, 2, 3, 4, 5], [1, 3, 5, 7, 9, 11]
LEVELS = [1, 1, 1, 2, 2, 2, 3, 3, 3, 4, 4, 4], [1, 2, 3, 3, 4, 8, 6, 7, 8, 7, 9, 14]


@pytest.mark.parametrize(
    ("data", "k", "query", "value"),
    [
        pytest.param(LINE, 0.01, 2.5, 6, id="every weight underflows"),
        pytest.param(LINE, 0.05, 2.2, 5.4, id="weights 50 orders apart"),
        pytest.param(LEVELS, 0.05, 2.3, 5.6, id="between tied levels"),
        pytest.param(LINE, 1, 50, 101, id="far outside the data"),
        pytest.param(LEVELS, 0.001, 2, 5, id="a value without a slope"),
        pytest.param(LEVELS, 0.001, 2.3, np.nan, id="no value"),
        pytest.param(LEVELS, (0.2 / 1488) ** 0.5, 2.3, 5.6, id="the lightest row that counts"),
        pytest.param(LEVELS, (0.2 / 1490) ** 0.5, 2.3, np.nan, id="a row too light to count"),
        pytest.param(LEVELS, 1e-300, 2, 5, id="a tiny k on a level"),
        pytest.param(LEVELS, 1e-300, 2.5, 6, id="a tiny k halfway between levels"),
        pytest.param(LINE, 1e300, 7, 15, id="a huge k"),
        pytest.param(LINE, 1, 1e300, np.nan, id="an absurd query"),
        pytest.param(LINE, 1e10, 1e20, 2e20, id="a query whose distances all round alike"),
    ],
)
def test_known_values(data, k, query, value):
    assert assert_exact(*data, [query], k) == pytest.approx([value], nan_ok=True)
