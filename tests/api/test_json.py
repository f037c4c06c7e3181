"""The fast ways of reading JSON agree with the plain one."""

import json

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from leastwise.core.errors import InvalidRequest
from leastwise.tables.formats.json.body import parse_object

JSON = {"Content-Type": "application/json"}
NESTED = st.recursive(st.integers(-9, 9), lambda inner: st.lists(inner, max_size=3), max_leaves=8)


@given(st.lists(NESTED, min_size=1, max_size=4))
def test_only_flat_lists_and_even_rows_are_a_matrix(api, x):
    rows = [row if isinstance(x[0], list) else [row] for row in x]
    even = all(isinstance(row, list) and len(row) == len(rows[0]) > 0 for row in rows)
    valid = even and all(isinstance(cell, int) for row in rows for cell in row)
    answer = api.send_rows("/v1/models", x=x, y=list(range(len(x))), singular="drop", target="[y")
    assert answer.status_code == (201 if valid else 422)


@settings(max_examples=400)
@given(st.randoms(), st.sampled_from([(), (1,), (3,)]), st.integers(0, 2))
def test_parsing_in_pieces_equals_parsing_whole(monkeypatch, random, shape, edits):
    numbers = np.arange(60.0 * np.prod(shape)).reshape(60, *shape).tolist()
    words = random.choices(["a", '","', '"]}', '": [1]', None, 10**30, 1.5], k=30)
    body = {"x": numbers, "name": f'"y": {numbers}}}', "other": [numbers], "groups": words}
    body |= {"data": {"a": numbers, "b": words}, "inputs": [{"data": numbers, "shape": [60]}]}
    keys = random.sample(list(body), random.randint(1, 3))
    text = bytearray(
        json.dumps({k: body[k] for k in keys}, indent=random.choice([None, 1])).encode()
    )
    for _ in range(edits):
        at = random.randrange(len(text))
        text[at : at + random.randint(0, 1)] = random.choice([b"", b",", b"[", b"]", b'"', b"}"])

    def outcome():
        try:
            return json.loads(json.dumps(parse_object(bytes(text)), default=np.ndarray.tolist))
        except InvalidRequest as error:
            return error.detail

    assert_the_same_however_it_is_cut(monkeypatch, outcome)


def assert_the_same_however_it_is_cut(monkeypatch, outcome):
    with monkeypatch.context() as patch:
        patch.setattr("leastwise.tables.formats.json.body._SHORT_BYTES", 10**9)
        patch.setattr("leastwise.tables.formats.json.pieces._QUICK_BYTES", 0)
        standard = outcome()
    for size in (40, 10_000):
        with monkeypatch.context() as patch:
            patch.setattr("leastwise.tables.formats.json.body._SHORT_BYTES", 10)
            patch.setattr("leastwise.tables.formats.json.pieces.PIECE_BYTES", size)
            assert outcome() == standard


@pytest.mark.parametrize(
    ("text", "key", "kind"),
    [
        ('{"x": [[1, 2]], "note": "a"}', "x", np.ndarray),
        ('{"groups": [1, 9007199254740993]}', "groups", list),
        (json.dumps({"data": [dict.fromkeys(map(str, range(300)), 1)]}), "data", list),
        (json.dumps({"data": 300 * [{"a": 1, "b": [2]}], "target": "a"}), "data", dict),
    ],
    ids=["row", "long codes", "one record", "records"],
)
def test_the_form_that_each_array_takes(text, key, kind):
    assert isinstance(parse_object(text.encode())[key], kind)


@settings(max_examples=150)
@given(st.randoms(), st.integers(0, 1))
def test_records_in_pieces_give_the_answer_of_records_whole(api, monkeypatch, random, edits):
    odd = [None, "NA", "7", True, "}, {", "}]", [1], {"a": 1}, 10**30]
    records = [{"a": i % 7, "kind": "pq"[i % 2], "y": i * 0.5} for i in range(20)]
    random.choice(records)[random.choice(["a", "kind", "y", "more"])] = random.choice(odd)
    text = bytearray(json.dumps({"data": records, "target": "y"}).encode())
    for _ in range(edits):
        text[random.randrange(len(text))] = random.choice(b' ,[]{}"')

    def outcome():
        answer = api.post("/v1/models", content=bytes(text), headers=JSON).json()
        return answer.get("detail") or (answer["terms"], answer["predictions"], answer["notes"])

    assert_the_same_however_it_is_cut(monkeypatch, outcome)
