"""Tests of hypotheses on a model's coefficients."""

from fastapi import APIRouter, Request, Response

from leastwise.answers import schemas
from leastwise.api import examples
from leastwise.api.answers import json_answer
from leastwise.api.openapi import described
from leastwise.api.request.body import Body
from leastwise.api.service import service_of
from leastwise.models.hypotheses import Hypotheses, wald_test
from leastwise.models.options.sent import SentOptions

router = APIRouter(prefix="/v1/models", tags=["models"])


@router.post("/{id}/test", summary="Test linear hypotheses on the coefficients")
@described(schemas.HypothesisTest, errors=[404], body=Hypotheses, examples=examples.HYPOTHESES)
async def test_coefficients(request: Request, id: str) -> Response:
    service = service_of(request)
    model = await service.model(id)

    def job(body: Body) -> Response:
        sent = SentOptions(body.values(), body.fields)
        asked = sent.take(Hypotheses)
        sent.finish()
        return json_answer(wald_test(model, asked.hypotheses))

    return await service.process(request, job, kind="json")
