"""Workers, replicas and crashes."""

import re
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from itertools import cycle

import httpx

from leastwise.engine.methods import METHODS
from tests.driver import linear_data
from tests.servers import eventually

X, Y = linear_data()
ALONE = {"Connection": "close"}  # so that requests spread over the workers


def fit_until_killed(server):
    acknowledged = []

    def work(seed):
        x, y = linear_data(seed=seed)
        with suppress(httpx.TransportError):
            for method in cycle(METHODS):
                acknowledged.append((server.api.fit(method=method, x=x, y=y), x))

    with ThreadPoolExecutor(4) as threads:
        workers = [threads.submit(work, seed) for seed in range(4)]
        try:
            eventually(lambda: len(acknowledged) >= 40)
        finally:
            server.kill()
    for worker in workers:
        worker.result()
    return acknowledged


def assert_all_there(server, acknowledged):
    for model, x in acknowledged:
        assert server.api.predict(model, x=x) == model["predictions"]


def test_every_acknowledged_model_survives_sigkill(serve):
    acknowledged = fit_until_killed(serve())
    assert_all_there(serve(), acknowledged)


def test_workers_share_models_and_metrics(serve):
    server = serve("--workers", "2")
    server.api.headers.update(ALONE)
    for _ in range(10):
        model = server.api.fit(x=X, y=Y)
        assert all(server.api.predict(model, x=X) == model["predictions"] for _ in range(4))
    url = f"/v1/models/{model['id']}"
    server.api.delete(url)
    eventually(lambda: all(server.api.get(url).status_code == 404 for _ in range(12)))
    metrics = server.api.get("/metrics").text
    assert re.search(r'requests_total{.*/predict",status="200"} 40\.0', metrics)
    assert "leastwise_models 9.0" in metrics
    assert model["id"] not in metrics


def test_workers_need_a_store(serve):
    server = serve("--workers", "2", store="memory")
    assert server.process.wait(30) == 1
    assert "cannot be shared" in server.log


def test_replicas_lose_nothing_when_one_dies_and_the_store_restarts(serve, redis_server):
    one, other = serve(store=redis_server.url), serve(store=redis_server.url)
    acknowledged = fit_until_killed(one)
    assert_all_there(other, acknowledged[:10])
    other.api.put("/v1/aliases/live", json={"id": acknowledged[0][0]["id"]})

    redis_server.kill()
    assert_all_there(other, acknowledged[:10])
    assert (
        other.api.predict({"id": "live"}, x=acknowledged[0][1]) == acknowledged[0][0]["predictions"]
    )
    assert other.api.refusal(x=X, y=Y, status=503)["code"] == "store_unavailable"
    assert other.api.get("/readyz").status_code == 503

    redis_server.start()
    eventually(lambda: other.api.get("/readyz").is_success)
    acknowledged.append((other.api.fit(x=X, y=Y), X))
    assert_all_there(serve(store=redis_server.url), acknowledged)
