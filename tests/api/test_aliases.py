"""An alias's history and its way back, and the labels that a model keeps."""

from datetime import UTC, datetime

import pytest
from hypothesis import given
from hypothesis import strategies as st

from leastwise.registry.history import previous
from leastwise.registry.store import MOST_MOVES, AliasMove, Move
from tests.driver import as_csv, codes, linear_data

X, Y = linear_data()
ROWS = {"x": X.tolist(), "y": Y.tolist()}


@pytest.fixture(params=["sqlite", "redis"])
def stored(request, make_api, tmp_path):
    is_redis = request.param == "redis"
    store = request.getfixturevalue("redis_server").url if is_redis else tmp_path / "models.db"
    return make_api(store=str(store))


def test_steps_back_undo_moves_and_pass_over_deleted_models(stored):
    a, b, c, d = (stored.fit(**ROWS, alias="live")["id"] for _ in range(4))
    stored.put("/v1/aliases/live", json={"id": d})
    stored.delete(f"/v1/models/{b}")
    assert [stored.post("/v1/aliases/live/back").json()["id"] for _ in range(2)] == [c, a]
    assert stored.post("/v1/aliases/live/back").json()["code"] == "no_earlier_model"
    assert stored.read({"id": "live"})["id"] == a
    history = stored.get("/v1/aliases/live").json()["history"]
    assert [entry["id"] for entry in history] == [a, c, d, c, b, a]
    assert [entry["back"] for entry in history] == [True] * 2 + [False] * 4
    assert [entry["id"] for entry in history if entry["deleted"]] == [b]
    times = [datetime.fromisoformat(entry["time"]) for entry in history]
    assert times == sorted(times, reverse=True)
    assert abs(datetime.now(UTC) - times[0]).total_seconds() < 600
    stored.delete("/v1/aliases/live")
    assert stored.post("/v1/aliases/live/back").status_code == 404
    assert len(stored.put("/v1/aliases/live", json={"id": c}).json()["history"]) == 1


def test_a_history_is_bounded(stored):
    ids, store = [stored.fit(**ROWS)["id"] for _ in range(2)], stored.service.registry.store
    for turn in range(MOST_MOVES + 2):
        store.set_alias(AliasMove("live"), ids[turn % 2])
    assert [move.id for move in store.history("live")] == ids[::-1] * (MOST_MOVES // 2)


@given(st.lists(st.sampled_from([*"abc", "back"]), max_size=20))
def test_going_back_is_popping_a_stack(actions):
    history, stack = [Move("a")], ["a"]
    for action in actions:
        if action == "back" and len(stack) > 1:
            stack.pop()
            history.insert(0, Move(stack[-1], back=True))
        elif action not in ("back", stack[-1]):
            stack.append(action)
            history.insert(0, Move(action))
        assert previous(history, ()) == (stack[-2] if len(stack) > 1 else None)


def test_a_move_that_would_surprise_callers_gets_a_note(api):
    narrow = api.fit(x=X[:, :2], y=Y, target="Price", alias="noted")
    wide = api.fit(**ROWS, target="price", alias="noted")
    assert [code for code in codes(wide) if "alias" in code] == ["alias_needs_features"]
    assert "'x2', 'x3'" in wide["notes"][-1]["message"]
    assert "alias_needs_features" not in codes(api.read(wide))
    assert codes(api.put("/v1/aliases/noted", json={"id": narrow["id"]}).json()) == []
    other = api.fit(**ROWS, target="rent")
    moved = api.put("/v1/aliases/noted", json={"id": other["id"]}).json()
    assert codes(moved) == ["alias_target_changed", "alias_needs_features"]
    assert codes(api.post("/v1/aliases/noted/back").json()) == ["alias_target_changed"]


def test_a_model_keeps_its_description_and_its_file_name(stored):
    def labels(model):
        return model.get("description"), model.get("file_name")

    file = {"file": ("C:\\data\\größe; 1.csv", as_csv(X, Y))}
    model = stored.post("/v1/models", files=file, data={"description": "Q3 <b>"}).json()
    assert "description" not in model["params"]
    exported = stored.get(f"/v1/models/{model['id']}/export").content
    for found in (
        model,
        stored.get("/v1/models").json()["models"][0],
        stored.post("/v1/models/import", content=exported).json(),
    ):
        assert labels(found) == ("Q3 <b>", "größe; 1.csv")
    assert labels(stored.use("update", model, **ROWS)) == ("Q3 <b>", None)
    assert labels(stored.use("update", model, **ROWS, description="")) == (None, None)
    assert len(stored.service.registry.page(None, 9, search="GRÖSSE").models) == 2
    stored.refusal(**ROWS, description="a" * 2_001)


@pytest.mark.parametrize(
    ("disposition", "name"),
    [
        (b"attachment; filename=a.csv", "a.csv"),
        ('attachment; filename="../é.csv"'.encode(), "é.csv"),
        (b"attachment; filename*=UTF-8''%E2%82%AC%0A1.csv", "€ 1.csv"),
        (b"attachment; filename*=absent''%FF", "ÿ"),
        (b"attachment", None),
    ],
)
def test_a_raw_body_names_its_file_in_a_header(api, disposition, name):
    headers = {"Content-Type": "text/csv", "Content-Disposition": disposition}
    model = api.post("/v1/models", content=as_csv(X, Y), headers=headers).json()
    assert model.get("file_name") == name
