"""The page, and the pieces of HTML that its script swaps in."""

import base64
import re
import shlex
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, Any
from urllib.parse import urlencode

from fastapi import APIRouter, Request, Response
from fastapi.responses import HTMLResponse

from leastwise import display, plots
from leastwise.api.page.forms import controls
from leastwise.api.request.body import Body
from leastwise.api.request.methods import Named
from leastwise.api.request.rows import Submission
from leastwise.api.routes.models import Cursor
from leastwise.api.routes.studies import comparison, decomposition
from leastwise.api.service import service_of
from leastwise.engine.methods import METHODS
from leastwise.engine.methods.lwlr import Lwlr
from leastwise.engine.options import CrossValidation
from leastwise.errors import InvalidRequest
from leastwise.features.options import RowOptions, TableOptions
from leastwise.features.preview import preview
from leastwise.models import intervals
from leastwise.models.fit import local_fits
from leastwise.models.report import Report

if TYPE_CHECKING:
    from jinja2 import Environment

router = APIRouter(include_in_schema=False)

STATIC = Path(__file__).with_name("static")
_POLICY = (
    "default-src 'none'; script-src 'self'; style-src 'self'; connect-src 'self'; "
    "img-src 'self' blob: data:; base-uri 'none'; form-action 'none'; frame-ancestors 'none'"
)
_MODELS_LISTED = 10


@cache
def _templates() -> "Environment":
    import jinja2

    templates = jinja2.Environment(
        loader=jinja2.FileSystemLoader(Path(__file__).with_name("templates")),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    templates.globals["display"] = display
    templates.filters["svg"] = lambda image: (
        "data:image/svg+xml;base64," + base64.b64encode(image).decode()
    )
    return templates


def _html(template: str, /, **values: Any) -> Response:
    content = _templates().get_template(f"{template}.html").render(values)
    return HTMLResponse(content, headers={"Content-Security-Policy": _POLICY})


@router.get("/")
def page() -> Response:
    return _html(
        "page",
        methods={name: (method.__doc__, controls(method)) for name, method in METHODS.items()},
        reading=controls(RowOptions),
        terms=controls(TableOptions, "degree", "interactions"),
        validation=controls(CrossValidation),
    )


@router.get("/ui/models")
def stored_models(request: Request, cursor: Cursor = None) -> Response:
    page = service_of(request).registry.page(cursor, _MODELS_LISTED)
    return _html("models", models=display.models(page.models), cursor=cursor, later=page.next)


@router.get("/ui/models/{id}")
async def report(request: Request, id: str, file: str = "data.csv") -> Response:
    service = service_of(request)
    model = await service.model(id)

    def job() -> Response:
        return _html(
            "report",
            report=model.report,
            plots=plots.kinds(model),
            features=model.blueprint.columns,
            level=intervals.usual_level(model),
            curl=_curl(
                model.report, file, str(request.base_url), bool(service.settings.required_key)
            ),
        )

    return await service.compute(request, job)


def _curl(report: Report, file: str, base_url: str, needs_key: bool) -> str:
    options: dict[str, Any] = {"method": report.method, "target": report.target} | report.params
    pairs = {name: str(v).lower() if isinstance(v, bool) else v for name, v in options.items()}
    if not re.fullmatch(r"[\w .-]+", file):  # curl reads ; , and " in a form field itself
        file = '"' + re.sub(r'(["\\])', r"\\\1", file) + '"'
    key = ' -H "Authorization: Bearer $LEASTWISE_API_KEY"' if needs_key else ""
    url = f"{base_url}v1/models?{urlencode(pairs, doseq=True)}"
    return f"curl{key} -F {shlex.quote(f'file=@{file}')} {shlex.quote(url)}"


@router.post("/ui/columns")
async def columns(request: Request) -> Response:
    service = service_of(request)

    def job(body: Body) -> Response:
        submission = Submission.of(service, body, targets=False)
        options = submission.sent.take(TableOptions)
        submission.sent.finish()
        table = submission.table(options)
        found, notes = preview(table, options)
        return _html("columns", columns=found, notes=notes, n_rows=sum(table.sizes))

    return await service.process(request, job)


@router.post("/ui/compare")
async def compare(request: Request) -> Response:
    service = service_of(request)
    return await service.process(
        request, lambda body: _html("compare", **comparison(service, body))
    )


@router.post("/ui/bias-variance")
async def bias_variance(request: Request) -> Response:
    service = service_of(request)

    def job(body: Body) -> Response:
        found = decomposition(service, body)
        if len(found["values"]) < 2:
            raise InvalidRequest("A curve needs a method with a value to tune, left at auto.")
        return _html("bias_variance", image=plots.of_bias_variance(found), **found)

    return await service.process(request, job)


@router.post("/ui/local")
async def three_widths(request: Request) -> Response:
    service = service_of(request)

    def job(body: Body) -> Response:
        submission = Submission.of(service, body, targets=True)
        submission.sent.take(Named)
        method = submission.sent.take(Lwlr)
        models = local_fits(submission.training(method), method)
        fits = [(model.report, plots.of_model(model, "fit", "svg", small=True)) for model in models]
        return _html("local", fits=fits)

    return await service.process(request, job)
