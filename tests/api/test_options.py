"""An option is declared once, and every interface follows."""

import pytest
from typer.testing import CliRunner

from leastwise.api import examples
from leastwise.api.app import ROUTES, openapi_document
from leastwise.api.page import fields
from leastwise.cli import app
from leastwise.models.measurement import FitOutput
from leastwise.models.options.sent import SentOptions, fields_of
from leastwise.models.spec import FitSpec

COMMANDS = {
    "fit_model": "fit",
    "predict": "predict",
    "evaluate": "evaluate",
    "update_model": "update",
    "compare": "compare",
    "bias_variance": "bias-variance",
}
IN_THE_BODY_ONLY = {"x", "y", "data", "feature_names"}


@pytest.mark.parametrize("name", COMMANDS)
def test_the_schema_and_the_command_offer_just_what_the_route_takes(api, monkeypatch, name):
    route = next(route for route in ROUTES if route.name == name)
    operation = openapi_document()["paths"][route.path]["post"]
    offered = {p["name"] for p in operation["parameters"] if p["in"] == "query"}
    url = route.path.format(id=api.fit(**examples.FITS["least squares on a table"])["id"])
    example = next(iter(route.endpoint.operation.examples.values()))

    taken, take = set(), SentOptions.take

    def noting(sent, model):
        if not sent._where:  # the options inside `candidates` are not the route's
            taken.update(fields_of(model))
        return take(sent, model)

    monkeypatch.setattr(SentOptions, "take", noting)
    # A request without options is answered before any is looked for.
    monkeypatch.setattr("leastwise.api.routes.predictions._bare_answer", lambda *_: None)
    for method in route.endpoint.operation.variants:
        api.send_rows(url, **example, **{"method": method} if method else {})
    assert taken - IN_THE_BODY_ONLY == offered

    shown = CliRunner().invoke(app, [COMMANDS[name], "--help"]).stdout.replace("[no-]", "").split()
    assert {f"--{option.replace('_', '-')}" for option in offered} <= set(shown)


def test_the_page_has_a_field_for_each_option_that_shapes_a_model():
    models = [*FitSpec.GROUPS, *(model for own in FitSpec.VARIANTS.values() for model in own)]
    elsewhere = {"method", "candidates", "target", "features", "exclude"}
    elsewhere |= {"categorical", "numeric", "dates", *fields_of(FitOutput)}
    elsewhere.add("tuned_from")  # only a comparison sets it, and it leaves the model as it is
    wanted = {name for model in models for name in fields_of(model)} - elsewhere
    assert wanted <= fields.by_name().keys()


@pytest.mark.parametrize("path", ["/v1/compare", "/v1/bias-variance"])
@pytest.mark.parametrize("name", ["by", "absorb", "cluster"])
def test_a_study_says_that_an_option_belongs_to_fits(api, path, name):
    refused = api.refusal(path, x=[[1, 2], [2, 1], [3, 3]], y=[1, 2, 3], **{name: "x0"})
    assert f"`{name}` is an option of a fit" in refused["detail"]
