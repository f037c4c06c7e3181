"""Start the service: settle the store and the key, say what they are, and run the workers."""

import ipaddress
import math
import multiprocessing
import os
import signal
import socket
import sys
import tempfile
import threading
from contextlib import ExitStack, closing

import uvicorn
from starlette.types import ASGIApp

from leastwise.core.errors import InvalidRequest
from leastwise.core.settings import KEY_OFF, Settings
from leastwise.core.startup import loading
from leastwise.core.work import remove_stale_scratch
from leastwise.registry.location import open_store
from leastwise.serving.apikey import generated_key
from leastwise.serving.connection import HttpConnection


def _is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"


def _announce(line: str) -> None:
    print(line, file=sys.stderr, flush=True)


def _stop_when_ended(parent: multiprocessing.process.BaseProcess) -> None:
    parent.join()
    os.kill(os.getpid(), signal.SIGTERM)


def worker_app() -> ASGIApp:
    """Build a worker's app. A worker whose parent is killed finishes its requests and stops."""
    settings = Settings()
    HttpConnection.stall_seconds = settings.stall_seconds
    if parent := multiprocessing.parent_process():
        threading.Thread(target=_stop_when_ended, args=[parent], daemon=True).start()
    with loading():
        from leastwise.api.app import create_app

        return create_app(settings)


def serve(host: str, port: int, workers: int) -> None:
    """Serve until stopped. What is settled here reaches the workers through the environment."""
    settings = Settings()
    with closing(open_store(settings.store, settings.store_bytes)) as store:
        if workers > 1 and not store.durable:
            raise InvalidRequest(
                "LEASTWISE_STORE=memory cannot be shared between workers. "
                "Use --workers 1, or a store."
            )
        _announce(f"Leastwise is starting at http://{f'[{host}]' if ':' in host else host}:{port}")
        _announce(f"Store: {store.description}")
    if not _is_loopback(host) and settings.api_key is None:
        os.environ["LEASTWISE_API_KEY"] = generated_key(settings)
        _announce("Requests need the header `Authorization: Bearer <key>`. To see the key, run:")
        _announce("  leastwise key")
        # A container's host name is its id.
        _announce(f"  docker exec {socket.gethostname()} leastwise key    (for a container)")
    elif not _is_loopback(host) and settings.api_key == KEY_OFF:
        os.environ["LEASTWISE_ALLOWED_HOSTS"] = settings.allowed_hosts or "*"
        _announce("No API key: anyone who can reach this port can read and delete every model.")
    remove_stale_scratch()
    for budget in {"work_memory_bytes", "registry_bytes"} - settings.model_fields_set:
        os.environ[f"LEASTWISE_{budget.upper()}"] = str(getattr(settings, budget) // workers)

    # uvicorn finishes the requests under way, then raises the signal again.
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(0))
    with ExitStack() as stack:
        if workers > 1:
            folder = stack.enter_context(tempfile.TemporaryDirectory(prefix="leastwise-metrics-"))
            os.environ["PROMETHEUS_MULTIPROC_DIR"] = folder
        uvicorn.run(
            "leastwise.serving.server:worker_app",
            factory=True,
            host=host,
            port=port,
            workers=workers,
            log_level="warning",
            access_log=False,
            server_header=False,
            proxy_headers=False,
            http=HttpConnection,
            ws="none",
            timeout_graceful_shutdown=math.ceil(settings.max_seconds + settings.stall_seconds),
            timeout_keep_alive=75,  # longer than a proxy's, which would reuse a closed connection
            timeout_worker_healthcheck=60,
        )
