"""Tables of several models, and tests of hypotheses, through the client."""

import pytest
from markdown_it import MarkdownIt

from leastwise import Client
from leastwise.api.embedded import EmbeddedTransport
from leastwise.core.settings import Settings

ODD = "[a]|*b*_<i>&\\$%#{}\x1b"
DATA = {"x": [1, 2, 3, 4, 5, 7], ODD: [2, 1, 2, 5, 3, 3], "y": [2.1, 3.9, 6.2, 8.1, 9.8, 14.1]}


@pytest.fixture(scope="module")
def fitted():
    with Client(transport=EmbeddedTransport(Settings(access_log=False, store="memory"))) as client:
        plain = client.fit(DATA, formula="y ~ x", covariance="hc1")
        client.fit(DATA, target="y", method="ridge", lambda_=1, alias="shrunk")
        yield client, plain


def test_text_has_each_coefficient_over_its_error(fitted):
    client, plain = fitted
    lines = [line.split() for line in client.table(plain, "shrunk").splitlines()]
    slopes = [f"{plain.coefficients[0]:.4g}***", f"{client.get('shrunk').coefficients[0]:.4g}"]
    assert lines[0] == ["(1)", "shrunk"]
    assert lines[lines.index(["x", *slopes]) + 1] == [f"({plain.inference.std_errors[1]:.4g})"]
    assert ["Errors", "HC1"] in lines


def test_names_stay_text_in_every_format(fitted):
    client, plain = fitted
    assert "\x1b" not in client.table([plain, "shrunk"])
    html = MarkdownIt().enable("table").render(client.table(plain, "shrunk", format="markdown"))
    assert ">[a]|*b*_&lt;i&gt;&amp;\\$%#{}</td>" in html
    latex = client.table(plain, "shrunk", format="latex")
    wanted = r"{[}a{]}\textbar{}{*}b{*}\_\textless{}i\textgreater{}\&\textbackslash{}\$\%\#\{\}"
    assert f"\n{wanted} " in latex


def test_the_client_tests_hypotheses(fitted):
    client, plain = fitted
    assert client.test(plain, "x = 0").p_value == pytest.approx(plain.inference.p_values[1])
    assert client.test(plain, ["x = 2", "intercept"]).df == 2
