"""What the page does with a table: read its columns, fit a model, and study the methods."""

from dataclasses import replace
from functools import partial

from fastapi import Request, Response

from leastwise import plots
from leastwise.api import jobs
from leastwise.api.keeping import keep_new
from leastwise.api.page import fields, summary, typed
from leastwise.api.page.advice import FormError
from leastwise.api.page.rendering import AdvisingRouter, html, rendered
from leastwise.api.request.body import Body
from leastwise.api.request.rows import Submission
from leastwise.api.service import service_of
from leastwise.core.errors import Fix
from leastwise.engine.method import Method
from leastwise.engine.methods import METHODS
from leastwise.features.infer.preview import preview
from leastwise.features.options import Purpose, TableOptions
from leastwise.models import study
from leastwise.models.fit import Made, fit
from leastwise.models.model import Model
from leastwise.models.options.methods import NamedOrAuto
from leastwise.models.spec import BiasVarianceSpec, ComparisonSpec, FitSpec
from leastwise.tables.table import Table

router = AdvisingRouter(prefix="/ui")

_USE_RIDGE = [Fix("method", "ridge")]


def _submission(request: Request, body: Body) -> Submission:
    submission = Submission.of(service_of(request), typed.as_api_options(body), targets=True)
    submission.sent.defaults["predictions"] = False
    submission.sent.defaults |= fields.OWN_DEFAULTS.get(submission.sent.peek("method"), {})
    return submission


def _purpose(name: str) -> Purpose:
    if name == "auto":
        return Purpose(unexpanded=True, impute=True, comparing=True)
    method = METHODS[name]
    return Purpose(unexpanded=not method.expands_terms, impute=method.imputes)


@router.post("/columns")
async def columns(request: Request) -> Response:
    service = service_of(request)

    def job(body: Body) -> Response:
        submission = Submission.of(service, typed.as_api_options(body), targets=False)
        method, options = submission.sent.take(NamedOrAuto), submission.sent.take(TableOptions)
        submission.sent.finish()
        table = submission.table(options)
        found, notes = preview(table, options, _purpose(method.method))
        return html("columns", columns=found, notes=notes, n_rows=sum(table.sizes))

    return await service.process(request, job)


@router.post("/fit")
async def fit_model(request: Request) -> Response:
    def make(body: Body) -> Made:
        return _submission(request, body).run(FitSpec, fit)

    return await keep_new(request, make)


@router.post("/compare")
async def compare(request: Request) -> Response:
    def job(body: Body) -> str:
        found = _submission(request, body).run(ComparisonSpec, study.comparison)
        return rendered("compare", ranking=summary.ranking(found["results"]), **found)

    return await jobs.study(request, job)


@router.post("/bias-variance")
async def bias_variance(request: Request) -> Response:
    def job(body: Body) -> str:
        submission = _submission(request, body)
        sent = submission.sent.copy()
        name = sent.take(NamedOrAuto).method
        if name == "auto" or not (tunable := METHODS[name].tunable):
            raise FormError(
                "The curve follows one setting of a method from simple to flexible, and "
                f"“{fields.choice_label('method', name)}” has no such setting.",
                "method",
                fixes=_USE_RIDGE,
            )
        is_fixed = sent.peek(tunable) and not sent.take(METHODS[name]).needs_cross_validation
        found = submission.run(BiasVarianceSpec, study.bias_variance)
        if len(found["values"]) > 1:
            draw = partial(plots.of_bias_variance, found)
            return rendered("bias_variance", wide=draw(), narrow=draw(small=True), **found)
        if is_fixed:
            message = "A curve needs several values. List some, or leave this empty."
            raise FormError(message, tunable, fixes=[Fix(tunable)])
        raise FormError(
            f"With these columns and settings, `{tunable}` can take only one value, so there is "
            "no curve to draw. Use more columns, or another method.",
            "method",
            fixes=_USE_RIDGE,
        )

    return await jobs.study(request, job)


@router.post("/local")
async def three_widths(request: Request) -> Response:
    def job(body: Body) -> str:
        models = _submission(request, body).run(FitSpec, _at_three_widths)
        fits = [
            (
                model,
                summary.query({"method": "lwlr"} | model.report.params),
                plots.of_model(model, "fit", "svg", small=True),
            )
            for model in models
        ]
        return rendered("local", fits=fits)

    return await jobs.study(request, job)


def _at_three_widths(table: Table, spec: FitSpec) -> list[Model]:
    """Fit local lines at the three values of k that are listed, or else around the one."""

    def at(local: Method) -> Model:
        return fit(table, replace(spec, method=local))[0]

    if not ((method := spec.method) and method.takes("local_coefficients")):
        raise FormError("Only local lines have a width.", "method")
    if isinstance(asked := method.asked, list):
        if len(asked) != 3:
            raise FormError("Give three widths, or only the middle one, or none.", "k")
        return [at(method.with_value(k)) for k in sorted(asked)]
    middle = at(method).method.asked if asked == "auto" else asked
    # Each is fitted at the digits that are shown, so that typing it in gives the same fit.
    widths = [float(f"{middle * factor:.4g}") for factor in (1 / 6, 1, 6)]
    return [at(method.with_value(k)) for k in widths]
