"""Prometheus metrics and JSON log lines. Neither holds a path, a query or a body."""

import os
import sys
import threading
import traceback
from collections import deque
from contextlib import suppress
from datetime import UTC, datetime
from functools import cache
from http import HTTPMethod
from typing import Any

import orjson
from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram, generate_latest
from prometheus_client.core import GaugeMetricFamily, Metric
from prometheus_client.multiprocess import MultiProcessCollector

_SECONDS = (0.001, 0.005, 0.025, 0.1, 0.5, 2.5, 10, 60, 300)
_METHODS = frozenset(HTTPMethod)
_FLUSH_SECONDS = 0.05


class Telemetry:
    """The metrics and the log of one worker."""

    def __init__(self, *, access_log: bool) -> None:
        self._own = registry = CollectorRegistry()
        labels = ["method", "route"]
        requests = Counter(
            "leastwise_requests", "Requests answered.", [*labels, "status"], registry=registry
        )
        durations = Histogram(
            "leastwise_request_seconds",
            "Time to answer.",
            labels,
            buckets=_SECONDS,
            registry=registry,
        )
        self._series = cache(lambda *key: (requests.labels(*key), durations.labels(*key[:2])))
        self.jobs = Gauge(
            "leastwise_jobs",
            "Heavy jobs running or queued.",
            multiprocess_mode="livesum",
            registry=registry,
        )
        # A thread writes the log, so that a slow reader of it never holds up a request.
        self._access_log, self._lines = access_log, deque[dict[str, Any]](maxlen=100_000)
        self._closed = threading.Event()
        self._writer = threading.Thread(target=self._write, name="leastwise-log", daemon=True)
        self._writer.start()

    def answered(
        self, request_id: str, method: str, route: str, status: int, seconds: float
    ) -> None:
        method = method if method in _METHODS else "other"
        count, duration = self._series(method, route, status)
        count.inc()
        duration.observe(seconds)
        if self._access_log:
            self._lines.append(
                {
                    "time": datetime.now(UTC),
                    "level": "info",
                    "request_id": request_id,
                    "method": method,
                    "route": route,
                    "status": status,
                    "ms": int(seconds * 1e5) / 100,
                }
            )

    def crashed(self, request_id: str, error: Exception) -> None:
        """Log an exception's type and frames. Its message may quote data, and is left out."""
        stack = traceback.extract_tb(error.__traceback__)
        frames = [f"{frame.filename}:{frame.lineno} {frame.name}" for frame in stack]
        line = {"time": datetime.now(UTC), "level": "error", "request_id": request_id}
        self._lines.append(line | {"error": type(error).__name__, "frames": frames})

    def exposition(self, usage: tuple[int, int] | None) -> bytes:
        """Write the metrics of all workers. `usage` is the store's models and bytes."""
        registry = self._own
        if "PROMETHEUS_MULTIPROC_DIR" in os.environ:
            MultiProcessCollector(registry := CollectorRegistry())  # type: ignore[no-untyped-call]
        facts = [
            GaugeMetricFamily("leastwise_store_up", "Whether the store answers.", usage is not None)
        ]
        if usage:
            facts.append(GaugeMetricFamily("leastwise_models", "Models in the store.", usage[0]))
            facts.append(GaugeMetricFamily("leastwise_store_bytes", "Their size.", usage[1]))
        return generate_latest(_Collected([*registry.collect(), *facts]))

    def _write(self) -> None:
        closing = False
        while not closing:
            closing = self._closed.wait(_FLUSH_SECONDS)
            lines = [orjson.dumps(self._lines.popleft()) for _ in range(len(self._lines))]
            if lines:
                with suppress(OSError, ValueError):
                    print(b"\n".join(lines).decode(), file=sys.stderr, flush=True)

    def close(self) -> None:
        self._closed.set()
        self._writer.join(timeout=2)


class _Collected(list[Metric]):
    """Ready metrics, in the form of a collector."""

    def collect(self) -> list[Metric]:
        return self
