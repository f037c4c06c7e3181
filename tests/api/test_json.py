"""The fast ways of reading JSON agree with the plain one."""

import json

import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st

from leastwise.api.request.jsonbody import parse_object
from leastwise.core.errors import InvalidRequest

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
    body = {"x": numbers, "name": str(numbers), "data": {"a": numbers}, "other": [numbers]}
    keys = random.sample(list(body), random.randint(1, 3))
    text = bytearray(
        json.dumps({k: body[k] for k in keys}, indent=random.choice([None, 1])).encode()
    )
    for _ in range(edits):
        at = random.randrange(len(text))
        text[at : at + random.randint(0, 1)] = random.choice([b"", b",", b"[", b"]", b'"', b"}"])

    def outcome():
        try:
            return json.dumps(parse_object(bytes(text)), default=np.ndarray.tolist)
        except InvalidRequest as error:
            return error.detail

    whole = outcome()
    with monkeypatch.context() as patch:
        for module in ("jsonbody", "jsonbulk"):
            patch.setattr(f"leastwise.api.request.{module}.PIECE_BYTES", 40)
        assert outcome() == whole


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

    whole = outcome()
    with monkeypatch.context() as patch:
        for module in ("jsonbody", "jsonbulk"):
            patch.setattr(f"leastwise.api.request.{module}.PIECE_BYTES", 60)
        assert outcome() == whole
