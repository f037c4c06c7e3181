"""A new model's alias and its Idempotency-Key, on real services that share a store."""

from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

import pytest

from tests.driver import as_csv, linear_data
from tests.servers import RedisServer, Server, eventually

X, Y = linear_data()
ROWS = {"x": X.tolist(), "y": Y.tolist()}


@pytest.fixture(scope="module", params=["sqlite", "redis"])
def apis(request, tmp_path_factory):
    """Two processes on one store."""
    folder = tmp_path_factory.mktemp(request.param)
    with ExitStack() as stack:
        is_redis = request.param == "redis"
        store = stack.enter_context(RedisServer(folder)).url if is_redis else folder / "models.db"
        yield [stack.enter_context(Server(folder, store=store)).api for _ in range(2)]


def count(api):
    return len(api.get("/v1/models?limit=1000").json()["models"])


def at_once(apis, send, times=8):
    with ThreadPoolExecutor(times) as threads:
        return list(threads.map(send, apis * (times // 2)))


def test_a_fit_moves_its_alias_and_a_refused_one_does_not(apis):
    api = apis[0]
    first, second = api.fit(**ROWS, alias="a"), api.fit(as_csv(X, -Y), alias="a")
    assert first["id"] != api.read({"id": "a"})["id"] == second["id"]
    assert "alias" not in second["params"]
    before = count(api)
    api.refusal(**ROWS, alias="a b")
    api.refusal(x=[1, 2], y=[1], alias="a")
    assert (count(api), apis[1].get("/v1/aliases/a").json()["id"]) == (before, second["id"])


def test_racing_updates_lose_no_rows(apis):
    apis[0].fit(**ROWS, alias="raced")

    def update_until_kept(api):
        while (answer := api.post("/v1/models/raced/update?alias=raced", json=ROWS)).is_error:
            assert (answer.status_code, answer.json()["code"]) == (409, "alias_moved")

    before = count(apis[0])
    at_once(apis, update_until_kept)
    newest = apis[0].get("/v1/aliases/raced").json()
    assert (apis[0].read(newest)["n_rows"], count(apis[0])) == (9 * len(Y), before + 8)


def test_an_update_by_id_cannot_take_the_alias_from_a_later_update(apis):
    one, other = apis
    first = one.fit(**ROWS, alias="chain")
    second = one.use("update", first, **ROWS, alias="chain")
    one.use("update", second, **ROWS, alias="chain")
    other.refusal(f"/v1/models/{first['id']}/update", **ROWS, alias="chain", status=409)
    unrelated = other.use("update", other.fit(**ROWS), **ROWS, alias="chain")
    assert one.get("/v1/aliases/chain").json()["id"] == unrelated["id"]


def test_tries_with_one_key_store_one_model_and_get_one_answer(apis):
    before, headers = count(apis[0]), {"Idempotency-Key": "first"}
    files = {"file": as_csv(X, Y)}
    answers = at_once(apis, lambda api: api.post("/v1/models", files=files, headers=headers))
    assert len({(a.status_code, a.headers["location"], a.content) for a in answers}) == 1
    assert (len(answers[0].json()["predictions"]), count(apis[0])) == (len(Y), before + 1)

    for other in ({"json": ROWS}, {"files": files, "params": {"method": "ridge"}}):
        refused = apis[1].post("/v1/models", headers=headers, **other)
        assert (refused.status_code, "own key" in refused.text) == (422, True)
    apis[0].delete(answers[0].headers["location"])
    again = apis[1].post("/v1/models", files=files, headers=headers)
    assert apis[0].get(again.headers["location"]).is_success


def test_an_update_that_is_sent_again_adds_its_rows_once(apis):
    apis[0].fit(**ROWS, alias="once")
    url, headers = "/v1/models/once/update?alias=once", {"Idempotency-Key": "update"}
    first, second = (api.post(url, json=ROWS, headers=headers).json() for api in apis)
    assert (first, first["n_rows"]) == (second, 2 * len(Y))


def test_an_update_that_is_sent_again_outlives_its_parent(apis):
    parent, stranger = (apis[0].fit(**ROWS)["id"] for _ in range(2))

    def update(api, name, key):
        return api.post(f"/v1/models/{name}/update", json=ROWS, headers={"Idempotency-Key": key})

    first = update(apis[0], parent, "orphan")
    apis[0].delete(f"/v1/models/{parent}")
    for again in (update(api, parent, "orphan") for api in apis):
        assert (again.status_code, again.content) == (201, first.content)
    assert update(apis[0], parent, "new").status_code == 404
    assert "own key" in update(apis[0], stranger, "orphan").json()["detail"]


@pytest.mark.parametrize(("bare", "quoted"), [("abc", '"abc"'), ('a"b\\', r'"a\"b\\"')])
def test_a_key_is_the_same_with_quotes(api, bare, quoted):
    first, second, empty = (
        api.post("/v1/models", json=ROWS, headers={"Idempotency-Key": key})
        for key in (bare, quoted, '""')
    )
    assert (first.json()["id"], empty.status_code) == (second.json()["id"], 422)


@pytest.mark.parametrize("in_form", [False, True])
def test_a_key_holds_to_how_the_body_is_read(api, in_form):
    file, key = "größe,y\n1,2\n2,4\n3,7\n".encode(), {"Idempotency-Key": f"charset {in_form}"}

    def send(media_type):
        if in_form:
            return api.post("/v1/models", files={"file": ("a", file, media_type)}, headers=key)
        return api.post("/v1/models", content=file, headers=key | {"Content-Type": media_type})

    first = send("text/csv; charset=utf-8")
    assert send('text/plain; charset="UTF8"').json()["id"] == first.json()["id"]
    assert "own key" in send("text/csv; charset=latin-1").json()["detail"]


def test_a_key_tells_json_from_a_file_of_the_same_bytes(api):
    key, content = {"Idempotency-Key": "kind"}, b'{"x": [1, 2, 3], "y": [2, 4, 7]}'
    statuses = [
        api.post("/v1/models", content=content, headers=key | {"Content-Type": kind}).status_code
        for kind in ("application/json", "application/jsonl")
    ]
    assert statuses == [201, 422]


def test_fits_that_wait_together_are_committed_together(make_api, tmp_path):
    api, groups = make_api(store=str(tmp_path / "models.db")), []
    store, put_all = api.service.registry.store, api.service.registry.store.put_all

    def put_once_all_wait(items):
        groups.append(len(items))
        if len(groups) == 1:
            eventually(lambda: "leastwise_jobs 8.0" in api.get("/metrics").text)
            eventually(lambda: api.service.pool.taken <= 1)
        return put_all(items)

    store.put_all = put_once_all_wait
    api.service.has_one_job = lambda: False  # or the first would write alone, and hold up none
    models = at_once([api, api], lambda api: api.fit(**ROWS))
    assert (sum(groups), store.missing([model["id"] for model in models])) == (8, set())
    assert len(groups) < 8


def test_the_listing_shows_aliases_and_errors_and_filters(apis):
    api = apis[0]
    ridges = [api.fit(**ROWS, target="Rent", method="ridge", alias=f"r{i}") for i in range(3)]
    plain = api.fit(**ROWS, target="Rent")
    (newest,) = api.get("/v1/models?limit=1").json()["models"]
    assert 1 < newest["held_out_rmse"] / plain["metrics"]["rmse"] < 1.5
    query = {"method": "ridge", "target": "rent", "limit": 2}
    first = apis[1].get("/v1/models", params=query).json()
    last = apis[1].get("/v1/models", params=query | {"cursor": first["next"]}).json()
    assert last["next"] is None
    assert [(m["id"], m["aliases"], m["cv_mse"]) for m in first["models"] + last["models"]] == [
        (ridges[i]["id"], [f"r{i}"], ridges[i]["cv_mse"]) for i in (2, 1, 0)
    ]


@pytest.mark.parametrize(
    "path", ["models?metod=ols", "models?limit=1&limit=2", "aliases?a=1", "models/a/export?b"]
)
def test_routes_without_a_body_refuse_unknown_options(api, path):
    answer = api.get(f"/v1/{path}")
    assert (answer.status_code, answer.json()["code"]) == (422, "invalid_request")
