"""A blueprint that was tampered with is refused, or gives a model that works."""

import copy

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

DATA = {
    "x": [1, 2, None, 4, 5, 7, 8, 9] * 3,
    "g": ["a", "b", "c", None, "a", "d"] * 4,
    "t": [f"2024-{1 + row % 12:02}-{1 + row:02}T{row:02}:00:00+01:00" for row in range(24)],
    "y": [(row * 7) % 11 for row in range(24)],
}
VALUES = [
    None,
    True,
    False,
    0,
    1,
    2,
    -1,
    1e308,
    "",
    "x",
    "g",
    "t",
    "(other)",
    "hour",
    "log",
    [],
    {},
]


@pytest.fixture(scope="module", params=["ridge", "additive"])
def exported(request, api):
    formula = "y ~ log(x) + x^2 + t + month(t) + x*g"
    return api.read(
        api.fit(method=request.param, data=DATA, formula=formula, max_levels=3), "export"
    )


def places(node):
    keys = list(node) if isinstance(node, dict) else range(len(node))
    for key in keys:
        yield node, key
        if isinstance(node[key], dict | list):
            yield from places(node[key])


@settings(max_examples=150)
@given(st.randoms(), st.sampled_from([*VALUES, "deleted"]))
def test_a_changed_blueprint_never_crashes(api, exported, random, value):
    document = copy.deepcopy(exported)
    node, key = random.choice(list(places(document["blueprint"])))
    if value == "deleted":
        del node[key]
    else:
        node[key] = value
    answer = api.post("/v1/models/import", json=document)
    assert answer.status_code in (201, 422)
    if answer.is_success:
        url = answer.headers["location"]
        assert api.post(f"{url}/predict", json={"data": DATA}).status_code in (200, 422)
        assert api.get(f"{url}/export?format=sql").status_code in (200, 422)
        assert api.post(f"{url}/update", json={"data": DATA}).status_code in (201, 422)
