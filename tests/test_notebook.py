"""Answers as a notebook shows them, and a --help that can be taken in."""

import pickle
from html.parser import HTMLParser

import numpy as np
import pandas as pd
import pytest
from typer.testing import CliRunner

from leastwise import Client
from leastwise.answers.display import distinguished
from leastwise.api.app import openapi_document
from leastwise.api.embedded import EmbeddedTransport
from leastwise.cli import app
from leastwise.core.settings import Settings
from tests.page.user import HOUSES

HOSTILE = "<img src=x onerror=alert(1)>"
OWN_TAGS = {
    "div",
    "p",
    "strong",
    "b",
    "code",
    "ul",
    "li",
    "table",
    "thead",
    "tbody",
    "tr",
    "th",
    "td",
}
ROWS = pd.read_csv(HOUSES).rename(columns={"age": HOSTILE})


@pytest.fixture(scope="module")
def client():
    with Client(transport=EmbeddedTransport(Settings(store="memory", access_log=False))) as made:
        yield made


def tags_of(html):
    tags, parser = set(), HTMLParser()
    parser.handle_starttag = lambda tag, _: tags.add(tag)
    parser.feed(html)
    return tags


def test_every_answer_has_a_short_repr_safe_html_and_a_frame(client):
    fit = client.fit(ROWS, target="price", method="ridge", description=HOSTILE)
    lengths = [
        (fit, len(fit.terms) + 1),
        (client.get(fit), len(fit.terms) + 1),
        (client.predict(fit, ROWS, interval=0.9, explain=True), 120),
        (client.evaluate(fit, ROWS), 120),
        (path := client.path(fit), len(path.values)),
        (client.effects(fit), 3 * 41 + 3),
        (client.compare(ROWS, target="price", candidates=["ols", "ridge"]), 2),
        (
            client.bias_variance(
                ROWS, target="price", method="pcr", resamples=5, components=[1, 2]
            ),
            2,
        ),
    ]
    for answer, length in lengths:
        assert len(repr(answer)) < 300
        assert tags_of(answer._repr_html_()) <= OWN_TAGS
        assert len(answer.to_frame()) == len(answer.to_frame("polars")) == length
        assert pickle.loads(pickle.dumps(answer)) == answer
    assert f"Held-out RMSE {fit.cv_mse**0.5:.4g}" in repr(fit)
    assert "&lt;img" in fit._repr_html_()


def test_plots_display_and_are_still_bytes(client):
    fit = client.fit(ROWS, target="price")
    svg, png = client.plot(fit), client.plot(fit, format="png")
    assert svg._repr_mimebundle_()["image/svg+xml"].encode() == svg
    assert png._repr_mimebundle_() == {"image/png": png}


def test_a_table_displays_with_its_line_breaks_and_is_still_text(client):
    table = client.table(client.fit(ROWS, target="price"))
    assert repr(table) == table
    assert isinstance(table, str)


def test_a_fits_summary_names_its_family(client):
    assert "ols (family=gamma) on 120" in repr(client.fit(ROWS, target="price", family="gamma"))


def test_a_lines_effects_are_its_coefficients_in_the_targets_units(client):
    fit = client.fit(ROWS, target="price", covariance="hc3")
    found, table = client.effects(fit).to_frame(), fit.to_frame().set_index("term")
    city = found[found.name == "city"].set_index("level")
    assert city.effect.Oslo - city.effect.Bergen == pytest.approx(table.coefficient["city=Oslo"])
    assert city.effect @ city.rows == pytest.approx(0, abs=1e-8)
    area = found[found.name == "area"]
    distance = area.x - ROWS.area.mean()
    np.testing.assert_allclose(area.effect, distance * table.coefficient.area)
    margin = table.upper.area - table.coefficient.area
    np.testing.assert_allclose(area.upper - area.effect, abs(distance) * margin)


@pytest.mark.parametrize(
    "options",
    [
        {"transform": "log"},
        {"family": "gamma"},
        {"formula": "price ~ log(area) * city"},
        {"absorb": "city"},
        {"formula": "price ~ log(area + 1) + I(area > 90) + city"},
    ],
    ids=str,
)
def test_an_effect_is_the_change_in_the_prediction(client, options):
    fit = client.fit(ROWS[["area", "city", "price"]], target="price", **options)
    effects = client.effects(fit)
    curve = next(own for own in effects.effects if own.name == "area")
    unknown_city = {"area": curve.x, "city": ["new"] * len(curve.x)}
    predicted = client.predict(fit, unknown_city, missing="impute").predictions
    np.testing.assert_allclose(np.add(curve.effect, effects.baseline), predicted)
    assert np.all(
        np.less_equal(curve.lower, curve.effect) & np.less_equal(curve.effect, curve.upper)
    )


def test_shortened_labels_differ():
    names = [f"{'a' * 30}{middle}{'z' * 30}" for middle in ("1", "2", "1 2")] + ["b", "c\n", "c\t"]
    shown = distinguished(names, 16)
    assert len(set(shown)) == len(names)
    assert max(map(len, shown)) <= 16


def test_help_leads_with_the_common_options_and_names_them_all():
    brief, whole = (
        CliRunner().invoke(app, ["fit", flag]).output for flag in ("--help", "--help-all")
    )
    options = openapi_document()["paths"]["/v1/models"]["post"]["parameters"]
    assert [option["name"] for option in options[:3]] == ["target", "method", "formula"]
    for option in (own for own in options if own["in"] == "query"):
        assert option["name"].replace("_", "-") in brief
    assert brief.count("\n") < 60 < whole.count("\n")
    assert brief.index("--target") < brief.index("Reading the file") < brief.index("--delimiter")
