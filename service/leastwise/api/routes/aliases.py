"""Stable names for models."""

from fastapi import APIRouter, Request, Response
from pydantic import Field

from leastwise.answers import schemas
from leastwise.api import examples
from leastwise.api.answers import json_answer
from leastwise.api.openapi import described
from leastwise.api.service import service_of
from leastwise.engine.options import Options

router = APIRouter(prefix="/v1/aliases", tags=["aliases"])


class AliasTarget(Options):
    """The model that an alias is to name."""

    id: str = Field(description="The model that the alias is to name.")


@router.get("", summary="List aliases")
@described(schemas.AliasList)
def list_aliases(request: Request) -> Response:
    aliases = sorted(service_of(request).registry.aliases().items())
    return json_answer({"aliases": [{"name": name, "id": model_id} for name, model_id in aliases]})


@router.put("/{name}", summary="Point an alias at a model")
@described(schemas.Alias, errors=[404], body=AliasTarget, examples=examples.ALIAS_TARGETS)
async def set_alias(request: Request, name: str) -> Response:
    service = service_of(request)
    target = await service.process(
        request,
        lambda body: body.options(AliasTarget).id,
        is_quick=lambda body: body.size < 1_000,
        kind="json",
    )
    alias = await service.write(request, lambda: service.registry.set_alias(name, target))
    return json_answer(alias)


@router.post("/{name}/back", summary="Point an alias at the model that it named before")
@described(schemas.Alias, errors=[404, 409])
async def move_alias_back(request: Request, name: str) -> Response:
    service = service_of(request)
    return json_answer(await service.write(request, lambda: service.registry.move_back(name)))


@router.get("/{name}", summary="Read an alias and its history")
@described(schemas.Alias, errors=[404])
def read_alias(request: Request, name: str) -> Response:
    return json_answer(service_of(request).registry.describe_alias(name))


@router.delete("/{name}", summary="Delete an alias, and keep its model")
@described(status=204, errors=[404])
async def delete_alias(request: Request, name: str) -> Response:
    service = service_of(request)
    await service.write(request, lambda: service.registry.delete_alias(name))
    return Response(status_code=204)
