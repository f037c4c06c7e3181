"""One set of tests for every store."""

import time
from contextlib import closing

import pytest

from leastwise.core.errors import AliasMoved, ModelInUse, ModelNotFound, RegistryFull
from leastwise.registry.location import open_store
from leastwise.registry.store import AliasMove, Item, KeyUsed, Receipt
from tests.driver import linear_data
from tests.servers import eventually

X, Y = linear_data()


@pytest.fixture(params=["sqlite", "redis"])
def location(request, tmp_path):
    if request.param == "redis":
        return request.getfixturevalue("redis_server").url
    return str(tmp_path / "models.db")


@pytest.fixture
def store(location):
    with closing(open_store(location, 100)) as opened:
        yield opened


def put(store, *fields):
    assert store.put_all([Item(*fields)]) == [None]


def test_put_get_page_and_delete(store):
    for name in "abc":
        put(store, name, name.encode() * 10, name.encode())
    (_, newest), (serial, _) = store.page(None, 2)
    assert (newest, store.get("b"), store.usage()) == (b"c", b"b" * 10, (3, 30))
    assert [listing for _, listing in store.page(serial, 5)] == [b"a"]
    revision = store.revision()
    store.delete("b")
    assert (store.get("b"), store.missing(["a", "b"]), store.usage()) == (None, {"b"}, (2, 20))
    assert store.revision() != revision
    with pytest.raises(ModelNotFound):
        store.delete("b")


def test_a_full_store_keeps_what_it_has(store):
    put(store, "a", bytes(60), b"a")
    assert isinstance(store.put_all([Item("b", bytes(60), b"b")])[0], RegistryFull)
    assert (store.get("a"), store.get("b"), store.usage()) == (bytes(60), None, (1, 60))


def test_items_that_are_put_together_are_judged_one_after_another(store):
    refusals = store.put_all(
        [
            Item("a", bytes(40), b"a", AliasMove("live", ""), Receipt("key", b"first")),
            Item("b", b"b", b"b", AliasMove("other"), Receipt("key", b"second")),
            Item("c", b"c", b"c", AliasMove("live", ""), Receipt("unused", b"third")),
            Item("d", bytes(60), b"d", AliasMove("live")),
            Item("e", bytes(55), b"e", AliasMove("live", "a")),
        ]
    )
    kinds = [refusal and type(refusal) for refusal in refusals]
    assert kinds == [None, KeyUsed, AliasMoved, RegistryFull, None]
    assert (refusals[1].receipt, store.receipt("unused")) == (b"first", None)
    assert (store.aliases(), store.usage(), store.revision()) == ({"live": "e"}, (2, 100), 2)


def test_an_alias_holds_its_model(store):
    put(store, "a", b"a", b"a")
    with pytest.raises(ModelNotFound):
        store.set_alias(AliasMove("live"), "b")
    store.set_alias(AliasMove("live"), "a")
    with pytest.raises(ModelInUse):
        store.delete("a")
    assert store.aliases() == {"live": "a"}
    assert [store.delete_alias("live"), store.delete_alias("live")] == [True, False]
    assert store.aliases() == {}


def test_the_first_value_is_kept(store):
    assert [store.keep("key", "first"), store.keep("key", "second")] == ["first", "first"]


def test_evicted_models_are_loaded_again(make_api, location):
    api = make_api(store=location, registry_bytes=60_000)
    models = [api.fit(x=X, y=Y * scale) for scale in range(1, 7)]
    assert api.service.registry.cache.get(models[0]["id"]) is None
    assert all(api.predict(model, x=X) == model["predictions"] for model in models)
    assert api.service.registry.cache.used_bytes <= 60_000


def test_registries_on_one_store_follow_each_other(make_api, location):
    one, other = make_api(store=location), make_api(store=location)
    old, new = one.fit(x=X, y=Y), one.fit(x=X, y=-Y)
    one.put("/v1/aliases/live", json={"id": old["id"]})
    assert other.predict({"id": "live"}, x=X) == old["predictions"]
    one.put("/v1/aliases/live", json={"id": new["id"]})
    eventually(lambda: other.predict({"id": "live"}, x=X) == new["predictions"])
    one.delete(f"/v1/models/{old['id']}")
    eventually(lambda: other.get(f"/v1/models/{old['id']}").status_code == 404)


def test_own_alias_changes_read_no_other_alias_and_hide_no_other_change(make_api, location):
    one, other = make_api(store=location), make_api(store=location)
    registry, foreign = one.service.registry, one.fit(x=X, y=-Y)
    eventually(lambda: registry.cache.revision == 0)
    time.sleep(0.1)  # for that first reading to end
    read_all, readings = registry.store.aliases, []
    registry.store.aliases = lambda: readings.append(None) or read_all()
    for _ in range(4):
        first = one.fit(x=X, y=Y, alias="own")
        updated = one.use("update", {"id": "own"}, x=X, y=Y, alias="own")
        one.put("/v1/aliases/spare", json={"id": "own"})
        one.delete("/v1/aliases/spare")
        one.delete(f"/v1/models/{first['id']}")
        assert (registry.cache.get("own").id, registry.cache.get("spare")) == (updated["id"], None)
        time.sleep(0.1)
    assert len(readings) <= 1  # a thread that is held up may note its change too late

    other.put("/v1/aliases/foreign", json={"id": foreign["id"]})
    eventually(lambda: one.fit(x=X, y=Y, alias="own") and registry.cache.get("foreign"))


def test_a_full_disk_is_507_and_earlier_models_stay_whole(make_api, tmp_path):
    api = make_api(store=str(tmp_path / "models.db"))
    model = api.fit(x=X, y=Y)
    api.service.registry.store._database._writer.execute("PRAGMA max_page_count = 1")
    assert api.refusal(method="stagewise", x=X, y=Y, status=507)["code"] == "registry_full"
    again = make_api(store=str(tmp_path / "models.db"))
    assert [listed["id"] for listed in again.get("/v1/models").json()["models"]] == [model["id"]]
    assert again.predict(model, x=X) == model["predictions"]


def test_a_damaged_model_says_so_and_can_be_deleted(make_api, location):
    api, name = make_api(store=location), "0" * 24
    put(api.service.registry.store, name, b'{"format": 1', b"{}")
    assert "damaged" in api.get(f"/v1/models/{name}").json()["detail"]
    assert api.delete(f"/v1/models/{name}").status_code == 204
