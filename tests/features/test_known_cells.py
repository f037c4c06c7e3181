"""One record gets the same answer from what is remembered as from a whole reading."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.driver import Api

USUAL = {"area": 1.5, "city": "Oslo", "store": 7, "sold": "2024-03-05", "lift": True, "age": 3}
CELLS = st.sampled_from(
    [
        *(0, 1, 1.0, True, False, 7, 7.0, 8, 9, -0.5, 1e9, 2**63, None, [1], {"a": 1}),
        *("Oslo", " oslo", "Rome", "Paris", "7", "07", "true", "", "NA", "1,5", "$3", "-999"),
        *("2024-03-05", "2024-06-01T10:00:00", "2090-01-01", "2024-03-05T10:00:00Z"),
    ]
)
CHANGES = st.dictionaries(st.sampled_from([*USUAL, "other", "City", "city "]), CELLS, max_size=2)
FITS = [
    {"method": "ols"},
    {"method": "ridge", "date_parts": True},
    {"method": "additive"},
    {"method": "ridge", "na": ["1"]},
    {"method": "ridge", "degree": 2},
    {"method": "ridge", "interactions": True, "lambda": 1},
    {"method": "ols", "intercept": False, "transform": "log"},
    {"method": "ols", "by": "store"},
    {"method": "ols", "absorb": "store"},
]


@pytest.fixture(scope="module")
def service():
    with Api.embedded(store="memory") as api:
        yield api


@pytest.fixture(scope="module", params=FITS, ids=str)
def model(request, service):
    rng, rows = np.random.default_rng(0), 200
    area, city = rng.normal(size=rows), rng.choice(["Oslo", "Rome", None], rows)
    store, lift = rng.integers(7, 9, rows), rng.random(rows) < 0.5
    columns = {
        "area": area,
        "city": city,
        "store": store,
        "sold": (np.datetime64("2024-01-01") + rng.integers(0, 366, rows)).astype(str),
        "lift": lift,
        "age": [None, None, *rng.integers(0, 9, rows - 2).tolist()],
        "y": 9 + np.sin(area) + (city == "Rome") + store + lift + rng.normal(0, 0.1, rows),
    }
    features = [name for name in USUAL if name not in request.param.values()]
    categorical = {"categorical": ["store"]} if "store" in features else {}
    return service.fit(data=columns, target="y", features=features, **categorical, **request.param)


def _outcome(answer):
    content = answer.json()
    numbers = [content.pop(name, None) for name in ("predictions", "lower", "upper")]
    return answer.status_code, content, numbers


@settings(max_examples=40, deadline=None, derandomize=True)
@given(changes=CHANGES, interval=st.sampled_from([{}, {"interval": 0.8}]))
def test_a_record_gets_the_answer_of_a_whole_reading(service, model, changes, interval):
    path, sent = f"/v1/models/{model['id']}/predict", {"data": [USUAL | changes]} | interval
    wanted = _outcome(service.send_rows(path, **sent, strict=False))  # any option forces one
    for _ in ("new", "remembered"):
        assert _outcome(service.send_rows(path, **sent)) == wanted


def test_known_cells_are_not_read_again_and_do_not_pile_up(service, monkeypatch):
    rows = [{"a": i, "city": "xy"[i % 2], "y": i * i} for i in range(9)]
    known = service.service.registry.get(service.fit(data=rows, target="y")["id"]).known_cells
    for index in range(700):
        known.row({"a": 1, "city": "x" + " " * (index % 100) + "\t" * (index // 100)})
    assert len(known._cells) < 600
    assert known.row({"a": 2, "city": "y"}).tolist() == [[2, 1]]
    monkeypatch.setattr("leastwise.features.known_cells.replay", None)
    assert known.row({"a": 3.5, "city": "y"}).tolist() == [[3.5, 1]]
