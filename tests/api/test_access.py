import json
import re

import pytest

from tests.driver import linear_data

ROWS = {"x": [1, 2, 3], "y": [2, 4, 7]}
PUBLIC = [
    "/",
    "/docs",
    "/openapi.json",
    "/static/page.js",
    "/healthz",
    "/readyz",
    "/v2/health/live",
]


def test_a_key_guards_all_but_the_probes_the_docs_and_static_files(make_api):
    api = make_api(api_key="secret\n")
    assert all(api.get(path).is_success for path in PUBLIC)
    paths = api.get("/openapi.json").json()["paths"]
    routes = [(m, re.sub(r"{\w+}", "a", path)) for path in paths for m in paths[path]]
    for method, path in [*routes, ("GET", "/ui/models"), ("POST", "/ui/columns")]:
        for header in ("", "Bearer wrong", "Basic secret"):
            answer = api.request(method, path, headers={"Authorization": header})
            assert answer.status_code == (200 if re.search("health|readyz", path) else 401), path
    headers = {"Authorization": "Bearer secret", "Host": "models.example"}
    assert api.post("/v1/models", json=ROWS, headers=headers).status_code == 201


@pytest.mark.parametrize(
    ("headers", "status"),
    [
        ({"Host": "127.0.0.1:8000", "Origin": "http://127.0.0.1:8000"}, 201),
        ({"Host": "[::1]:8000"}, 201),
        ({"Host": "friend.example"}, 201),
        ({"Host": "other.example"}, 403),
        ({"Host": "localhost.other.example"}, 403),
        ({"Origin": "http://other.example"}, 403),
        ({"Origin": "http://localhost:9999"}, 403),
        ({"Origin": "null"}, 403),
    ],
)
def test_without_a_key_foreign_hosts_and_origins_are_refused(make_api, headers, status):
    api = make_api(allowed_hosts="friend.example")
    assert api.post("/v1/models", json=ROWS, headers=headers).status_code == status


def test_bound_beyond_loopback_it_makes_a_key_and_keeps_it_out_of_the_log(serve):
    first = serve("--host", "0.0.0.0")
    key = first.command("key").stdout.strip()
    assert len(key) == 48
    assert key not in first.log
    assert "leastwise key" in first.log
    assert first.api.get("/v1/models").status_code == 401
    first.kill()
    second = serve("--host", "0.0.0.0")
    assert second.api.get("/v1/models", headers={"Authorization": f"Bearer {key}"}).is_success
    second.kill()
    assert serve("--host", "0.0.0.0", api_key="off").api.get("/v1/models").is_success


def test_without_a_store_the_key_can_still_be_had(serve):
    server = serve("--host", "0.0.0.0", store="memory")
    headers = {"Authorization": f"Bearer {server.command('key').stdout.strip()}"}
    assert server.api.get("/v1/models", headers=headers).is_success


def test_logs_are_structured_and_hold_no_data(serve):
    server = serve()
    x, y = linear_data()
    model = server.api.fit(data={"密码secret": x[:, 0] + 987_654, "y": y}, target="y")
    server.api.get(f"/v1/models/{model['id']}/plots/fit.png", headers={"X-Request-Id": "mine"})
    server.api.refusal("/v1/models", b"secret,y\n1,987654\n", target="secret!")
    server.process.terminate()
    server.process.wait(30)
    assert not re.search("secret|98765|密", server.log)
    lines = [json.loads(line) for line in server.log.splitlines() if line.startswith("{")]
    assert [line["status"] for line in lines[-3:]] == [201, 200, 422]
    assert lines[-2]["request_id"] == "mine"
