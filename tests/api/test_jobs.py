"""Jobs in one process, on each store. A gate holds a fit for as long as a test needs."""

import sqlite3
import threading
from contextlib import closing

import pytest

from leastwise.api.routes import models
from leastwise.core.progress import stage
from leastwise.core.work import Work, checkpoint, reserve
from leastwise.models.fit import fit
from leastwise.registry import jobs
from tests.driver import as_csv, linear_data
from tests.servers import eventually

X, Y = linear_data()
ROWS = {"x": X.tolist(), "y": Y.tolist()}


@pytest.fixture(params=["memory", "sqlite", "redis"])
def store(request, tmp_path):
    if request.param == "redis":
        return request.getfixturevalue("redis_server").url
    return "memory" if request.param == "memory" else str(tmp_path / "models.db")


@pytest.fixture
def gate(monkeypatch):
    """Fits wait, half done, until it is set."""
    opened = threading.Event()

    def held_fit(table, spec):
        with stage("Before", 0.5):
            pass
        with stage("Held"):
            while not opened.wait(0.01):
                checkpoint()
            return fit(table, spec)

    monkeypatch.setattr(models, "fit", held_fit)
    return opened


def send(api, path="/v1/models", prefer="respond-async", key=None, **options):
    headers = {"Prefer": prefer} | ({"Idempotency-Key": key} if key else {})
    return api.post(path, json=ROWS | options, headers=headers)


def start(api, *arguments, **options):
    answer = send(api, *arguments, **options)
    assert answer.status_code == 202, answer.text
    assert answer.headers["location"] == f"/v1/jobs/{answer.json()['id']}"
    assert answer.headers["preference-applied"] == "respond-async"
    return answer.headers["location"]


def once(api, url, *statuses):
    return eventually(lambda: (job := api.get(url).json())["status"] in statuses and job)


def ended(api, url):
    return once(api, url, "succeeded", "failed", "cancelled")


def is_idle(api):
    service = api.service
    return not (service.running or service.pool.taken or service.budget.used)


def test_a_job_reports_its_stage_and_then_the_usual_answer(make_api, store, gate):
    api = make_api(store=store)
    url = start(api, alias="live")
    held = eventually(lambda: (job := api.get(url).json())["stage"] == "Held" and job)
    assert (held["status"], "result" in held) == ("running", False)
    assert 0.45 < held["progress"] < 0.6
    gate.set()
    job = ended(api, url)
    assert (job["status"], job["progress"], "error" in job) == ("succeeded", 1, False)
    assert api.read({"id": "live"})["id"] == job["result"]["id"]
    assert job["result"]["predictions"] == api.fit(**ROWS)["predictions"]
    assert api.delete(url).json() == job
    eventually(lambda: is_idle(api))


def test_updates_and_studies_are_jobs_too(api):
    parent = api.fit(**ROWS)["id"]
    assert ended(api, start(api, f"/v1/models/{parent}/update"))["result"]["parent"] == parent
    for path, options in ("/v1/compare", {"candidates": ["ols"]}), ("/v1/bias-variance", {}):
        job = ended(api, start(api, path, **options))
        assert job["result"] == api.call(path, **ROWS, **options)
    assert send(api, "/v1/models/absent/update").status_code == 404


def test_a_failed_job_has_the_usual_error(make_api, store):
    api, twins = make_api(store=store), {"x": X[:, [0, 0]].tolist()}
    job, refusal = ended(api, start(api, **twins)), api.refusal(**ROWS | twins)
    assert (job["status"], job["error"], "result" in job) == ("failed", refusal, False)
    assert send(api, prefer="respond-async, wait=60", **twins).json() == refusal


def test_a_crash_fails_the_job_and_is_logged(make_api, monkeypatch):
    api, logged = make_api(), []
    api.service.telemetry.crashed = lambda *line: logged.append(line)
    monkeypatch.setattr(models, "fit", lambda *_: 1 / 0)
    job = ended(api, start(api))
    assert job["error"]["code"] == "internal_error"
    assert [(name, type(error)) for name, error in logged] == [(job["id"], ZeroDivisionError)]


@pytest.mark.parametrize(
    ("prefer", "status"),
    [
        ("RESPOND-ASYNC", 202),
        ("return=minimal;a=b, respond-async; c", 202),
        ("respond-async, wait=soon", 202),
        ("respond-async, wait=0, wait=60", 202),
        ('wait = "60",respond-async', 201),
        ("respond-async, wait=" + "9" * 5_000, 201),
        ('other="a, respond-async"', 201),
        ("wait=0", 201),
    ],
    ids=lambda value: str(value)[:40],
)
def test_prefer_is_read_as_rfc_7240_writes_it(api, prefer, status):
    assert send(api, prefer=prefer).status_code == status


def test_work_that_ends_within_its_wait_is_no_job(make_api):
    api = make_api()
    headers = [("Prefer", "respond-async"), ("Prefer", "wait=60")]
    answer = api.post("/v1/models", json=ROWS, headers=headers)
    assert (answer.status_code, answer.headers["preference-applied"]) == (201, "wait=60")
    assert answer.headers["location"] == f"/v1/models/{answer.json()['id']}"
    assert api.service.registry.store.jobs.newest_first() == []


def test_a_spooled_upload_outlives_its_request(make_api, gate, monkeypatch, tmp_path):
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path))
    api, headers = make_api(stream_above_bytes=50_000), {"Prefer": "respond-async, wait=1"}
    file = as_csv(*linear_data(rows=3_000))
    answer = api.post("/v1/models", files={"file": ("big.csv", file)}, headers=headers)
    assert (answer.status_code, len(list(tmp_path.iterdir()))) == (202, 1)
    gate.set()
    assert ended(api, answer.headers["location"])["result"]["n_rows"] == 3_000
    assert list(tmp_path.iterdir()) == []


def test_cancelling_stops_a_running_job_and_a_queued_one(make_api, store, gate):
    api = make_api(store=store, threads=2, queue=1)
    urls = [start(api) for _ in range(3)]
    once(api, urls[0], "running")
    assert [api.get(url).json()["status"] for url in urls[1:]] == ["queued"] * 2
    assert send(api).json()["code"] == "busy"
    assert api.delete(urls[2]).json()["status"] == "cancelled"
    eventually(lambda: api.service.pool.taken == 2)
    assert api.call("/v1/compare", **ROWS, candidates=["ols"])  # a thread is left for requests
    for url in urls[:2]:
        assert api.delete(url).json()["status"] == "cancelled"
    eventually(lambda: is_idle(api))
    assert api.get("/v1/models").json()["models"] == []
    assert api.get("/v1/jobs/absent").json()["code"] == "job_not_found"
    assert api.delete("/v1/jobs/absent").status_code == 404


def test_a_job_that_is_cancelled_as_it_finishes_stores_nothing(make_api, store):
    api = make_api(store=store)
    kept, put_all = api.service.registry.store, api.service.registry.store.put_all

    def cancel_first(items):
        kept.jobs.end(items[0].job.job_id, jobs.CANCELLED.packed())
        return put_all(items)

    kept.put_all = cancel_first
    assert ended(api, start(api, alias="live"))["status"] == "cancelled"
    eventually(lambda: is_idle(api))
    assert (kept.usage()[0], kept.aliases()) == (0, {})


def test_a_key_gives_the_same_job_until_that_fails_or_its_model_goes(make_api, store, gate):
    api = make_api(store=store)
    cancelled = start(api, key="k")
    assert start(api, key="k", prefer="respond-async, wait=60") == cancelled
    assert "own key" in send(api, key="k", method="ridge").json()["detail"]
    api.delete(cancelled)
    url = start(api, key="k")
    assert url != cancelled
    gate.set()
    model = ended(api, url)["result"]
    assert start(api, key="k") == url
    for prefer in ("respond-async, wait=60", "nothing"):
        assert send(api, key="k", prefer=prefer).json() == model
    assert len(api.get("/v1/models").json()["models"]) == 1
    api.delete(f"/v1/models/{model['id']}")
    assert ended(api, start(api, key="k"))["result"]["id"] != model["id"]


def test_a_job_replays_the_answer_of_a_plain_request_with_its_key(api):
    model = send(api, prefer="nothing", key="plain first").json()
    assert ended(api, start(api, key="plain first"))["result"] == model


def test_a_job_waits_for_memory_that_other_work_holds(make_api, monkeypatch):
    api, tries = make_api(work_memory_bytes="64MiB"), []

    def counted_fit(table, spec):
        tries.append(len(tries))
        reserve(40 << 20, "The test")
        return fit(table, spec)

    monkeypatch.setattr(models, "fit", counted_fit)
    with Work(api.service.budget) as other:
        other.reserve(40 << 20, "Other work")
        url = start(api, alias="patient")
        eventually(lambda: len(tries) > 1)
    assert ended(api, url)["result"]["id"] == api.read({"id": "patient"})["id"]
    eventually(lambda: is_idle(api))


def test_the_queue_is_bounded_in_bytes_and_in_time(make_api, gate):
    api = make_api(threads=2, work_memory_bytes="32MiB", job_seconds=2)
    once(api, start(api), "running")
    file, headers = {"file": bytes(5 << 20)}, {"Prefer": "respond-async"}
    first, second = (api.post("/v1/models", files=file, headers=headers) for _ in range(2))
    assert (first.status_code, second.status_code) == (202, 503)
    assert "JOB_SECONDS" in ended(api, first.headers["location"])["error"]["detail"]
    eventually(lambda: api.get(first.headers["location"]).status_code == 404)


@pytest.mark.parametrize("limit", ["count", "bytes"])
def test_the_oldest_finished_jobs_are_dropped(make_api, store, monkeypatch, limit):
    api = make_api(store=store, store_bytes=2_000 if limit == "bytes" else "1GiB")
    urls = [start(api, key=f"k{i}", method="absent") for i in range(3)]
    for url in urls:
        ended(api, url)
    monkeypatch.setattr(jobs, "_MOST_KEPT", 1 if limit == "count" else 9)
    api.service.jobs.sweep()
    assert all(api.get(url).is_success for url in urls)  # their clients may be about to ask
    monkeypatch.setattr(jobs, "LEASE_SECONDS", 0)
    api.service.jobs.sweep()
    assert sum(api.get(url).is_success for url in urls) <= 1
    assert len(api.service.registry.store.jobs.newest_first()) <= 1


def test_a_store_file_from_before_jobs_gains_their_tables(make_api, tmp_path):
    path = tmp_path / "models.db"
    model = make_api(store=str(path)).fit(**ROWS, alias="live")
    with closing(sqlite3.connect(path)) as connection:
        connection.executescript("DROP TABLE jobs; DROP TABLE histories;")
    api = make_api(store=str(path))
    new = ended(api, start(api, alias="live"))["result"]
    history = api.get("/v1/aliases/live").json()["history"]
    assert [(e["id"], bool(e["time"])) for e in history] == [
        (new["id"], True),
        (model["id"], False),
    ]
