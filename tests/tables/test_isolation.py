"""No reader of a binary file outruns its time or its memory, or outlives its parent."""

import os
import signal
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

import polars as pl
import psutil
import pytest

from leastwise.core.errors import InvalidData, LimitExceeded
from leastwise.core.work import MIB, Budget, Limits, Stopped, Work
from leastwise.tables.isolation import parent
from leastwise.tables.isolation.parent import Isolated
from tests.servers import eventually
from tests.tables.helpers import WRITERS, fit

DAMAGED = Path(__file__).with_name("damaged")
FRAME = pl.DataFrame({"a": [1.0, 2, 4], "y": [3.0, 5, 9]})


def run(code, size=0):
    """Evaluate an expression in a reader's place."""
    with Isolated("a test", partial(str, code), size) as file:
        return file.call(eval)


def child():
    return psutil.Process(run("__import__('os').getpid()"))


def has_ended(process):
    try:
        # Linux calls a process a zombie while its other threads are still ending.
        return process.status() == psutil.STATUS_ZOMBIE and process.num_threads() <= 1
    except psutil.NoSuchProcess:
        return True


@pytest.mark.parametrize("budget", ["512MiB", "64GiB"])
@pytest.mark.parametrize("name", ["looping.xls", "huge-page.parquet"])
def test_a_damaged_file_is_refused_and_the_next_is_read(make_api, name, budget):
    api = make_api(work_memory_bytes=budget)
    problem = api.refusal("/v1/models", (DAMAGED / name).read_bytes())
    assert problem["code"] == "limit_exceeded"
    assert "damaged" in problem["detail"]
    assert api.fit(WRITERS["parquet"](FRAME))["coefficients"] == pytest.approx([2])


def test_a_reader_that_loops_is_stopped(monkeypatch):
    monkeypatch.setattr(parent, "_BASE_SECONDS", 0.1)
    reader = child()
    with pytest.raises(LimitExceeded, match="had not finished"):
        run("sum(iter(int, 1))")
    assert has_ended(reader)


def test_a_reader_that_waits_is_stopped_with_its_request():
    child()
    with Work(Budget(Limits(max_seconds=0.2))) as work:
        work.start_clock()
        with pytest.raises(Stopped):
            run("__import__('time').sleep(99)")


def test_a_readers_memory_counts_against_what_the_request_has_left():
    with Work(budget := Budget(Limits(work_memory_bytes=200 * MIB))) as work:
        work.reserve(190 * MIB, "The rest")
        with pytest.raises(LimitExceeded, match="LEASTWISE_WORK_MEMORY_BYTES"):
            run("[b'x' * (128 << 20), __import__('time').sleep(99)]")
        assert budget.used == 190 * MIB


@pytest.mark.skipif(sys.platform == "win32", reason="sends a signal")
def test_a_crash_is_the_files_fault_and_an_idle_readers_death_is_nobodys():
    with pytest.raises(InvalidData, match="crashed"):
        run(f"__import__('signal').raise_signal({signal.SIGSEGV:d})")
    (reader := child()).kill()
    eventually(lambda: has_ended(reader))
    assert run("print('noise') or 7") == 7


def test_files_are_read_side_by_side_and_idle_readers_leave(monkeypatch):
    monkeypatch.setattr(parent, "_idle", [])
    monkeypatch.setattr(parent, "_IDLE_SECONDS", 0.05)
    files = [WRITERS[kind](FRAME) for kind in ("parquet", "arrow")]
    with ThreadPoolExecutor(2) as threads:
        assert all(r.rows == [[1], [2], [4]] for r in threads.map(fit, 10 * files))
    eventually(lambda: len(parent._idle) == 1)
    reader = child()
    monkeypatch.setattr(parent, "_LAST_IDLE_SECONDS", 0)
    eventually(lambda: has_ended(reader))


def test_a_busy_reader_ends_with_its_parent():
    script = (
        "from functools import partial\n"
        "from leastwise.tables.isolation.parent import Isolated\n"
        "file = Isolated('a test', partial(str, 'sum(iter(int, 1))'), None)\n"
        "print(file.call(len), flush=True)\n"
        "file.call(eval)\n"
    )
    environment = os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)}
    command = [sys.executable, "-c", script]
    with subprocess.Popen(command, stdout=subprocess.PIPE, env=environment) as process:
        process.stdout.readline()
        readers = psutil.Process(process.pid).children(recursive=True)
        time.sleep(0.1)
        process.kill()
    assert readers
    eventually(lambda: all(map(has_ended, readers)))
