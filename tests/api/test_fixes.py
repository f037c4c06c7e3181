"""Each of an error's `fixes` gets past it, and following them never leads in a circle."""

import ast
import random
import re
from pathlib import Path

import numpy as np
import pytest
from typer.testing import CliRunner

import leastwise
from leastwise import Client, ServiceError
from leastwise.api.page.advice import advise
from leastwise.cli import app
from leastwise.core.errors import Fix, InvalidData
from tests.test_advice import CITIES, DAYS, PLAIN, WIDE, WORD, X, Y, table

TWICE = table(b=2 * X[:, 0].round(3), city=["Oslo", "Rome"])
WORDS = table(b=[*X[:38, 1].round(3), "unknown?", "ask"])
DOUBTFUL_DATES = table(t=[f"{1 + i % 11:02}/{1 + i % 7:02}/2024" for i in range(40)])
TWO_MARKS = table(separator=";", a=["1,234", "2,500", "3,125"], y=range(40))
GAPS, NEGATIVE = table(b=[1, 5, "", 2]), table(y=Y - 50, city=["Oslo", "Rome"])
TWO_DATES = table(t=DAYS, u=DAYS[::-1], city=["Oslo", "Rome"])
CASED = table(k=["AA", "aa", "B", "B"], y=Y + 50 * (np.arange(40) % 2))

# A file, its options, and fixes that the refusal must offer.
CASES = [
    (TWICE, {}, {"singular": "drop", "method": "ridge"}),
    (TWICE, {"absorb": "city"}, {"singular": "drop"}),
    (WIDE, {"method": "subset", "search": "backward"}, {"search": "forward"}),
    (PLAIN, {"k": 2}, {"method": "lwlr", "k": None}),
    (PLAIN, {"zzz": 1}, {"zzz": None}),
    (PLAIN, {"formula": "y ~ s(a)"}, {"method": "additive"}),
    (PLAIN, {"formula": "y ~ a - 1", "intercept": True}, {"intercept": None}),
    (PLAIN, {"formula": "y ~ a", "degree": 2}, {"degree": None}),
    (PLAIN, {"method": "additive", "degree": 2}, {"degree": None}),
    (PLAIN, {"method": "additive", "intercept": False}, {"intercept": None}),
    (PLAIN, {"method": "ridge", "diagnostics": True}, {"diagnostics": None}),
    (PLAIN, {"local_coefficients": True}, {"local_coefficients": None}),
    (CITIES, {"method": "ridge", "cluster": "city"}, {"method": "ols", "cluster": None}),
    (CITIES, {"by": "city", "cluster": "city"}, {"by": None, "cluster": None}),
    (CITIES, {"absorb": "city", "transform": "auto"}, {"transform": "none"}),
    (CITIES, {"baseline": "city=Lima"}, {"baseline": None}),
    (TWO_DATES, {"time": "t", "split": "random"}, {"split": None, "time": None}),
    (TWO_DATES, {"split": "time"}, {"time": "u"}),
    (TWO_DATES, {"time": "t", "groups": "city"}, {"groups": None}),
    (NEGATIVE, {"transform": "log"}, {"transform": "none"}),
    (GAPS, {"missing": "error"}, {"missing": "drop"}),
    (WORD, {}, {"na": ["unknown?"], "exclude": ["b"], "categorical": ["b"]}),
    (WORDS, {"na": "unknown?"}, {"na": ["unknown?", "ask"]}),
    (TWO_MARKS, {}, {"decimal": ","}),
    (DOUBTFUL_DATES, {"features": "t"}, {"date_format": "%m/%d/%Y"}),
    (CASED, {}, {"letter_case": "keep"}),
]


def follow(api, path, file, options, earlier=()):
    """Try every fix, and every fix of what that leads to. Gives the first answer."""
    assert options not in earlier, earlier
    answer = api.send_rows(path, file, **options).json()
    for fix in answer.get("fixes", ()):
        changed = options | {fix["option"]: fix["value"]}
        changed = {name: value for name, value in changed.items() if value is not None}
        then = follow(api, path, file, changed, [*earlier, options])
        assert then.get("detail") != answer["detail"], (options, fix)
    return answer


@pytest.mark.parametrize(("file", "options", "wanted"), CASES, ids=lambda x: str(x)[:30])
def test_a_refusal_offers_its_fixes(api, file, options, wanted):
    refusal = follow(api, "/v1/models", file, options)
    offered = [(fix["option"], fix["value"]) for fix in refusal.get("fixes", ())]
    assert all(fix in offered for fix in wanted.items()), refusal


@pytest.mark.parametrize("seed", range(4))
def test_fixes_of_options_that_are_mixed_at_random(api, seed):
    draw = random.Random(seed)
    for _ in range(25):
        first, second, third = draw.sample(CASES, 3)
        follow(api, "/v1/models", first[0], third[1] | second[1] | first[1])


def test_a_fix_that_clashes_with_another_option_is_not_offered(api):
    assert api.refusal("/v1/models", TWICE, covariance="hc3")["fixes"] == [
        {"option": "singular", "value": "drop"}
    ]
    assert "fixes" not in api.refusal("/v1/models", NEGATIVE, formula="log(y) ~ a")


@pytest.mark.parametrize(
    ("rows", "options", "wanted"),
    [
        (b"a,city\n1,Lima\n", {}, {"option": "unpredictable", "value": "null"}),
        (b"a,city\n1e6,Oslo\n", {"strict": True}, {"option": "strict", "value": None}),
        (b"a,city\n1,Oslo\n", {"interval_method": "t"}, {"option": "interval", "value": 0.9}),
        (b"a,city\nask,Oslo\n", {"na": "x"}, {"option": "na", "value": ["x", "ask"]}),
    ],
)
def test_fixes_of_a_prediction(api, rows, options, wanted):
    path = f"/v1/models/{api.fit(CITIES)['id']}/predict"
    assert wanted in follow(api, path, rows, options)["fixes"]


def test_every_front_shows_them(api, tmp_path):
    with pytest.raises(ServiceError) as refused:
        Client("localhost", transport=api._transport).fit(TWICE)
    assert (refused.value.fixes[0].option, refused.value.fixes[0].value) == ("singular", "drop")

    (path := tmp_path / "rows.csv").write_bytes(WORDS)
    store = {"LEASTWISE_STORE": str(tmp_path / "models.db")}
    done = CliRunner().invoke(app, ["fit", str(path), "--na", "unknown?"], env=store)
    assert "  with --na 'unknown?' --na ask" in done.output.splitlines()

    buttons = api.send_rows("/ui/fit", DOUBTFUL_DATES, features="t").json()["fixes"]
    assert [button["label"] for button in buttons] == ["Day first", "Month first"]


def test_the_pages_buttons_come_from_the_fixes_and_not_from_the_message():
    error = InvalidData("Send method=ridge.", fixes=[Fix("missing", "drop")])
    assert [(button.field, button.value) for button in advise(error).fixes] == [("missing", "drop")]


def test_an_error_whose_message_advises_a_value_has_fixes():
    errors = {"InvalidRequest", "InvalidData", "SingularMatrix", "LimitExceeded"}
    lacking = [
        f"{path.name}:{call.lineno}"
        for path in Path(leastwise.__file__).parent.rglob("*.py")
        for call in ast.walk(ast.parse(path.read_text()))
        if isinstance(call, ast.Call) and getattr(call.func, "id", "") in errors
        if re.search(r"(?i:use|send|set) [a-z_]+=\w", source := ast.unparse(call))
        if "fixes=" not in source
    ]
    assert lacking == []
