"""Start both sides, time calls, read memory, and print the lines of a table."""

import http.client
import re
import subprocess
import tempfile
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any
from urllib.parse import urlencode

import httpx
import numpy as np
import orjson

from benchmarks.data import Body, Table
from tests.servers import Server, eventually, free_port

PEERS = Path(__file__).with_name("peers")
PEER_PYTHON = str(PEERS.parents[1] / ".venv-peers/bin/python")
# The largest difference allowed, as a share of the answer's spread. Tuned fits differ in their
# grids and folds, so they agree only as two good models do.
EXACT, TUNED = 1e-6, 0.05
_NO_BODY = Body()
RUNS = 3
_MOST_CALLS_A_RUN = 25
_SLOW_SECONDS = 1.0  # beside a call this long, what a first call loads does not show


@dataclass
class Side:
    """A server on loopback, and one connection to it."""

    port: int
    pid: int
    headers: dict[str, str] = field(default_factory=dict)  # sent with every request

    def __post_init__(self) -> None:
        self._connection = http.client.HTTPConnection("127.0.0.1", self.port, timeout=900)

    def disconnect(self) -> None:
        """Have the next call connect afresh, as a server drops a connection that was long idle."""
        self._connection.close()

    def call(
        self, path: str, body: Body = _NO_BODY, verb: str = "", accept: str = "*/*", /, **query: Any
    ) -> bytes:
        """A tuple in `query` repeats its key."""
        texts = {k: v if isinstance(v, str | tuple) else orjson.dumps(v) for k, v in query.items()}
        url = f"{path}?{urlencode(texts, doseq=True)}"
        verb = verb or ("POST" if body.content else "GET")
        headers = {"Content-Type": body.media_type, "Accept": accept} | self.headers
        self._connection.request(verb, url, body.content, headers)
        answer = self._connection.getresponse()
        content = answer.read()
        if answer.status >= 400:
            raise RuntimeError(f"{url} answered {answer.status}: {content[:300]!r}")
        return content

    def fit(self, body: Body, **query: Any) -> str:
        """The path of a new model."""
        answer = self.call("/v1/models", body, predictions=False, **query)
        return f"/v1/models/{orjson.loads(answer)['id']}"

    def megabytes(self, name: str = "VmRSS") -> float:
        status = Path(f"/proc/{self.pid}/status").read_text()
        return int(status.partition(f"{name}:")[2].split()[0]) * 1024 / 1e6

    def reset_peak(self) -> None:
        Path(f"/proc/{self.pid}/clear_refs").write_text("5")


@contextmanager
def ours(**settings: Any) -> Iterator[Side]:
    """With default settings, on a new store."""
    with (
        tempfile.TemporaryDirectory() as folder,
        Server(Path(folder), store=f"{folder}/models.db", **settings) as server,
    ):
        yield Side(server.port, server.process.pid)


@contextmanager
def plain(module: str = "plain") -> Iterator[Side]:
    """A FastAPI peer from `peers/`."""
    port = free_port()
    options = f"--port {port} --log-level warning --timeout-keep-alive 900"
    with subprocess.Popen(
        [PEER_PYTHON, "-m", "uvicorn", f"{module}:app", *options.split()], cwd=PEERS
    ) as process:
        try:
            eventually(lambda: httpx.get(f"http://127.0.0.1:{port}/docs"))
            yield Side(port, process.pid)
        finally:
            process.kill()


@contextmanager
def peer_runs(peer: str, table: Table) -> Iterator[Callable[[], tuple[float, Any]]]:
    """A function that runs the peer once on arrays in memory, and gives its time and answer."""
    in_r = peer in ("lm", "cv.glmnet", "leaps", "bam")
    program = ["Rscript", "engines.R"] if in_r else [PEER_PYTHON, "engines.py"]
    with tempfile.NamedTemporaryFile() as file:
        np.vstack([table.x.T, table.y]).tofile(file.name)
        line = [*program, peer, file.name, str(table.x.shape[1])]
        with subprocess.Popen(
            line, cwd=PEERS, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True
        ) as process:

            def run() -> tuple[float, Any]:
                print(file=process.stdin, flush=True)
                seconds, *answer = map(float, process.stdout.readline().split())
                return seconds, answer

            yield run


def peer_engine(peer: str, table: Table) -> tuple[float, Any]:
    with peer_runs(peer, table) as run:
        return run()


@dataclass(frozen=True)
class Timing:
    runs: list[float]  # the median seconds of a call, in each run
    answer: Any
    peak: float | None = None  # of the server's process, in MB

    @property
    def seconds(self) -> float:
        return float(np.median(self.runs))


@dataclass(frozen=True)
class TimedElsewhere:
    """The answer of a call that was timed in another process, without the way there and back."""

    seconds: float
    answer: Any


def _run(call: Callable[[], Any], budget: float) -> tuple[float, Any]:
    times: list[float] = []
    while not times or (len(times) < _MOST_CALLS_A_RUN and sum(times) < budget):
        started = time.perf_counter()
        answer = call()
        times.append(time.perf_counter() - started)
        if isinstance(answer, TimedElsewhere):
            times[-1], answer = answer.seconds, answer.answer
    return float(np.median(times)), answer


def alternated(
    calls: Sequence[Callable[[], Any]], sides: Sequence[Side | None], *, budget: float = 1.5
) -> list[Timing]:
    """The calls take turns, a run each, so that a busy moment slows all of them alike.

    `budget` is the seconds for all the runs of one call. A first call only warms up, unless slow.
    """
    for side in filter(None, sides):
        side.reset_peak()
    first = [_run(call, 0) for call in calls]
    runs = [[seconds] if seconds > _SLOW_SECONDS else [] for seconds, _ in first]
    for turn in range(RUNS):
        for call, times in zip(calls, runs, strict=True):
            if len(times) == turn:
                times.append(_run(call, budget / RUNS)[0])
    return [
        Timing(times, answer, side.megabytes("VmHWM") if side else None)
        for times, (_, answer), side in zip(runs, first, sides, strict=True)
    ]


def timed(call: Callable[[], Any], side: Side | None = None, *, budget: float = 1.5) -> Timing:
    return alternated([call], [side], budget=budget)[0]


def duration(seconds: float) -> str:
    return f"{seconds:.3g} s" if seconds >= 0.9995 else f"{1e3 * seconds:.3g} ms"


def with_range(values: Sequence[float], show: Callable[[float], str] = duration) -> str:
    return f"{show(float(np.median(values)))} ({show(min(values))} to {show(max(values))})"


@dataclass
class Run:
    seed: int
    only: str = ""
    disagreements: list[str] = field(default_factory=list)

    def wants(self, name: str) -> bool:
        return bool(re.search(self.only, name))

    def header(self, *names: str) -> None:
        self.line(*names)
        self.line(*["---"] * len(names))

    def line(self, *cells: object) -> None:
        print(f"| {' | '.join(map(str, cells))} |", flush=True)

    def check(self, name: str, found: Any, wanted: Any, tolerance: float = EXACT) -> str:
        """The root-mean-square difference of the answers, over their spread."""
        found, wanted = np.array(found, float, ndmin=1), np.array(wanted, float, ndmin=1)
        difference = np.sqrt(np.mean((found[~np.isnan(found)] - wanted) ** 2))
        difference /= wanted.std() or abs(wanted[0])
        if not difference <= tolerance:
            self.disagreements.append(name)
        return f"{difference:.0e}" + ("" if difference <= tolerance else " (differs)")


def ratio(own: float, peer: float) -> str:
    return f"{peer / own:.{int(peer < 30 * own) + int(peer < 2 * own)}f}×"


def ratio_with_range(own: Sequence[float], peer: Sequence[float]) -> str:
    """Of the times of runs that were next to each other."""
    return with_range([b / a for a, b in zip(own, peer, strict=True)], partial(ratio, 1))


def predictions(timing: Timing) -> Any:
    return orjson.loads(timing.answer)["predictions"]
