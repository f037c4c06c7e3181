"""Put the application together."""

import gc
import os
import signal
import sys
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from functools import cache
from importlib.metadata import version
from typing import Any

from fastapi import FastAPI
from fastapi.exceptions import RequestValidationError
from starlette.exceptions import HTTPException
from starlette.types import Lifespan
from threadpoolctl import threadpool_limits

from leastwise.api.envelope import Envelope
from leastwise.api.explorer import routes as explorer
from leastwise.api.openapi import DESCRIPTION, build_schema
from leastwise.api.page import routes as page
from leastwise.api.problems import on_framework_error
from leastwise.api.routes import aliases, inspection, jobs, models, predictions, probes, studies
from leastwise.api.service import Service
from leastwise.api.v2 import routes as inference_protocol
from leastwise.core.settings import Settings

ROUTERS = [
    models.router,
    inspection.router,
    predictions.router,
    studies.router,
    jobs.router,
    aliases.router,
    inference_protocol.router,
    probes.router,
    *page.ROUTERS,
    explorer.router,
]
ROUTES = [route for router in ROUTERS for route in router.routes]


def _tune_the_process() -> None:
    """Set the process up for many requests at once. BLAS gets one thread, as more would fight."""
    os.environ["OPENBLAS_NUM_THREADS"] = "1"  # for scipy's copy, which is loaded on first use
    threadpool_limits(1)
    os.environ.setdefault("POLARS_THP", "1")  # huge pages, where the kernel has them
    # A small prediction takes the GIL several times, and must not wait 5 ms for each.
    sys.setswitchinterval(0.0005)


def _routed_app(lifespan: Lifespan[FastAPI] | None = None) -> FastAPI:
    app = FastAPI(
        title="Leastwise",
        version=version("leastwise"),
        description=DESCRIPTION,
        openapi_url=None,
        lifespan=lifespan,
        redirect_slashes=False,
        exception_handlers=dict.fromkeys(
            [HTTPException, RequestValidationError, Exception], on_framework_error
        ),
    )
    for router in ROUTERS:
        app.include_router(router)
    app.mount("/docs/static", explorer.static_files())
    app.mount("/static", page.Static())
    app.openapi = cache(lambda: build_schema(app, ROUTES))  # type: ignore[method-assign]
    return app


def openapi_document() -> dict[str, Any]:
    return _routed_app().openapi()


async def _finish_jobs(service: Service) -> None:
    """Let the running jobs end, as requests do. Ctrl-C stops them."""
    if service.running:
        print("Waiting for the running jobs. Ctrl-C stops them.", file=sys.stderr, flush=True)
        own = list(service.running.values())
        with suppress(ValueError):  # only the main thread may
            signal.signal(signal.SIGINT, lambda *_: [job.stop() for job in own])
        await service.end_jobs(at_once=False)


def create_app(settings: Settings | None = None) -> Envelope:
    """Build the ASGI application, with these settings or those of the environment."""
    _tune_the_process()
    service = Service(settings or Settings())

    @asynccontextmanager
    async def lifespan(_: FastAPI) -> AsyncIterator[None]:
        gc.freeze()  # or each full collection walks every imported module, pausing all requests
        yield
        await _finish_jobs(service)
        service.close()

    return Envelope(_routed_app(lifespan), service, ROUTES)
