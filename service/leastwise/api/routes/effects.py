"""The effects of a model."""

from fastapi import APIRouter, Request, Response

from leastwise.answers import schemas
from leastwise.api.answers import json_answer
from leastwise.api.openapi import described
from leastwise.api.request.query import query_options
from leastwise.api.service import service_of
from leastwise.models.effects import WhichMember, effects_of

router = APIRouter(prefix="/v1/models", tags=["models"])


@router.get("/{id}/effects", summary="Each curve, table of levels and pair of a model")
@described(schemas.Effects, errors=[404, 422], query=[WhichMember])
async def read_effects(request: Request, id: str) -> Response:
    service = service_of(request)
    model, member = await service.model(id), query_options(request, WhichMember).member
    return await service.compute(request, lambda: json_answer(effects_of(model, member)))
