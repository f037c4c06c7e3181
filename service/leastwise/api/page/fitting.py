"""What the page does with a table: read its columns, fit a model, and study the methods."""

from functools import partial

from fastapi import APIRouter, Request, Response

from leastwise import plots
from leastwise.api.keeping import keep_new
from leastwise.api.page import fields, summary, typed
from leastwise.api.page.advice import Button, FormError
from leastwise.api.page.rendering import advised, html
from leastwise.api.request.body import Body
from leastwise.api.request.rows import Submission
from leastwise.api.routes.studies import comparison, decomposition
from leastwise.api.service import service_of
from leastwise.engine.local.lwlr import Lwlr
from leastwise.engine.methods import METHODS
from leastwise.engine.options import CrossValidation
from leastwise.features.infer.preview import preview
from leastwise.features.options import Purpose, TableOptions
from leastwise.models import fitting
from leastwise.models.fit import local_fits
from leastwise.models.options.methods import NamedOrAuto
from leastwise.models.options.sent import SentOptions, fields_of
from leastwise.models.spec import FitSpec
from leastwise.tables.table import Table

router = APIRouter(prefix="/ui", include_in_schema=False)

_USE_RIDGE = Button("Draw it for ridge", "method", "ridge")


def _purpose(name: str) -> Purpose:
    if name == "auto":
        return Purpose(unexpanded=True, impute=True, comparing=True)
    method = METHODS[name]
    return Purpose(unexpanded=not method.expands_terms, impute=method.imputes)


@router.post("/columns")
@advised
async def columns(request: Request) -> Response:
    service = service_of(request)

    def job(body: Body) -> Response:
        submission = Submission.of(service, typed.settle(body), targets=False)
        method, options = submission.sent.take(NamedOrAuto), submission.sent.take(TableOptions)
        submission.sent.finish()
        table = submission.table(options)
        found, notes = preview(table, options, _purpose(method.method))
        return html("columns", columns=found, notes=notes, n_rows=sum(table.sizes))

    return await service.process(request, job)


@router.post("/fit")
@advised
async def fit(request: Request) -> Response:
    def make(body: Body) -> fitting.Made:
        submission = Submission.of(service_of(request), typed.settle(body), targets=True)
        submission.sent.defaults["predictions"] = False
        return submission.run(FitSpec, fitting.fit)

    return await keep_new(request, make)


@router.post("/compare")
@advised
async def compare(request: Request) -> Response:
    service = service_of(request)

    def job(body: Body) -> Response:
        sent = dict(typed.settle(body).fields)
        validation = {name: sent[name] for name in fields_of(CrossValidation) if name in sent}
        found = comparison(service, body)
        return html("compare", ranking=summary.ranking(found["results"], validation), **found)

    return await service.process(request, job)


@router.post("/bias-variance")
@advised
async def bias_variance(request: Request) -> Response:
    service = service_of(request)

    def job(body: Body) -> Response:
        sent = SentOptions({}, typed.settle(body).fields)
        name = sent.take(NamedOrAuto).method
        if name == "auto" or not (tunable := METHODS[name].tunable):
            raise FormError(
                "The curve follows one setting of a method from simple to flexible, and "
                f"“{fields.choice_label('method', name)}” has no such setting.",
                "method",
                _USE_RIDGE,
            )
        is_fixed = not sent.take(METHODS[name]).needs_cross_validation and tunable in dict(
            body.fields
        )
        found = decomposition(service, body)
        if len(found["values"]) > 1:
            draw = partial(plots.of_bias_variance, found)
            return html("bias_variance", wide=draw(), narrow=draw(small=True), **found)
        if is_fixed:
            message = "A curve needs several values. List some, or leave this empty."
            raise FormError(message, tunable, Button("Leave it empty", tunable, ""))
        raise FormError(
            f"With these columns and settings, `{tunable}` can take only one value, so there is "
            "no curve to draw. Use more columns, or another method.",
            "method",
            _USE_RIDGE,
        )

    return await service.process(request, job)


@router.post("/local")
@advised
async def three_widths(request: Request) -> Response:
    service = service_of(request)

    def three_fits(table: Table, spec: FitSpec) -> Response:
        if not isinstance(method := spec.method, Lwlr):
            raise FormError("Only local lines have a width.", "method")
        if isinstance(method.k, list) and len(method.k) != 3:
            raise FormError("Give three widths, or only the middle one, or none.", "k")
        models = local_fits(spec.views(table).of(method), method)
        fits = [(model.report, plots.of_model(model, "fit", "svg", small=True)) for model in models]
        return html("local", fits=fits)

    def job(body: Body) -> Response:
        return Submission.of(service, typed.settle(body), targets=True).run(FitSpec, three_fits)

    return await service.process(request, job)
