"""Probes and metrics."""

from contextlib import suppress

from fastapi import APIRouter, Request, Response
from prometheus_client import CONTENT_TYPE_PLAIN_0_0_4

from leastwise.answers.schemas import Health
from leastwise.api.answers import json_answer
from leastwise.api.openapi import described
from leastwise.api.service import service_of
from leastwise.core.errors import StoreUnavailable

router = APIRouter(tags=["operations"])


@router.get("/healthz", summary="Is the process alive?")
@described(Health)
async def health() -> Response:
    return json_answer({"status": "ok"})


@router.get("/readyz", summary="Does the store answer?")
@described(Health)
def readiness(request: Request) -> Response:
    service_of(request).registry.store.revision()
    return json_answer({"status": "ok"})


@router.get("/metrics", summary="Prometheus metrics")
@described(other_types=["text/plain"])
def metrics(request: Request) -> Response:
    service, usage = service_of(request), None
    with suppress(StoreUnavailable):
        usage = service.registry.store.usage()
    return Response(service.telemetry.exposition(usage), media_type=CONTENT_TYPE_PLAIN_0_0_4)
