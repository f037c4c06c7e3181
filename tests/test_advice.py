"""Each piece of advice in an error or a note, followed to the letter, leads to a model."""

import ast
import io
import re
import shlex
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
import orjson
import pytest
from typer.testing import CliRunner

import leastwise
from leastwise.api.app import openapi_document
from leastwise.cli import app
from leastwise.cli.wording import respelled
from tests.driver import as_csv, linear_data

X, Y = linear_data(40, 2)
WIDE = as_csv(*linear_data(12, 14))


def table(charset="utf-8", separator=",", **columns):
    """A file with the columns a and y, and these others, each repeated to the same length."""
    cells = {"a": X[:, 0].round(3)} | {"y": Y.round(3)} | columns
    cells["y"] = cells.pop("y")
    rows = zip(*(np.resize(column, len(Y)) for column in cells.values()), strict=True)
    lines = [separator.join(map(str, row)) for row in [cells, *rows]]
    return "\n".join([*lines, ""]).encode(charset)


@dataclass
class Case:
    """Every `name=value` in the message is followed, and so is each entry of `named`."""

    says: str
    file: bytes
    options: dict = field(default_factory=dict)
    # Options that the message only names, with the value that a user would give; None drops one.
    named: dict = field(default_factory=dict)
    # Where it is not the fit that gives the advice: the command, its file and its options.
    then: tuple | None = None


PLAIN, CITIES = table(), table(city=["Oslo", "Rome"])
WORD = table(b=[*X[:39, 1].round(3), "unknown?"])
DAYS = [f"2024-{1 + day // 28:02}-{1 + day % 28:02}" for day in range(40)]
CASES = [
    Case("linearly dependent", table(b=2 * X[:, 0].round(3))),
    Case("more rows than terms", WIDE, {"method": "subset", "search": "backward"}),
    Case("ridge", WIDE),
    Case("effects of 'city' absorb", table(city=["Oslo", "Rome"], b=[1, 3]), {"absorb": "city"}),
    Case(
        "cannot choose",
        table(city=["Oslo", "Rome"], y=Y + 50),
        {"absorb": "city", "transform": "auto"},
    ),
    Case("its own errors", CITIES, {"cluster": "city", "covariance": "hc3"}, {"covariance": None}),
    Case(
        "includes a constant", CITIES, {"absorb": "city", "intercept": "false"}, {"intercept": None}
    ),
    Case(
        "members have no", CITIES, {"by": "city", "cluster": "city"}, {"by": None, "cluster": None}
    ),
    Case("for ols only", CITIES, {"method": "ridge", "cluster": "city"}, {"cluster": None}),
    Case("is not above 0", table(y=Y - 50), {"transform": "log"}),
    Case(
        "level of its own", PLAIN, {"method": "additive", "intercept": "false"}, {"intercept": None}
    ),
    Case("shapes the terms", PLAIN, {"method": "additive", "degree": "2"}, {"degree": None}),
    Case("Only additive", PLAIN, {"formula": "y ~ s(a)"}),
    Case("cannot go with", PLAIN, {"formula": "y ~ a", "features": "a"}, {"features": None}),
    Case("names another. Leave", CITIES, {"formula": "y ~ city", "target": "a"}, {"target": None}),
    Case("implies", table(t=DAYS), {"time": "t", "split": "random"}, {"split": None, "time": None}),
    Case("could follow any", table(t=DAYS, u=DAYS[::-1]), {"split": "time"}, {"time": "t"}),
    Case("not a number", WORD, {}, {"na": "unknown?", "exclude": "b"}),
    Case(
        "two ways",
        table(separator=";", a=["1,234", "2,500", "3,125"], y=range(40)),
        {},
        {"decimal": ","},
    ),
    Case(
        "format",
        table(t=[f"{1 + i % 11:02}/{1 + i % 7:02}/2024" for i in range(40)]),
        {"features": "t"},
        {"date_format": "%d/%m/%Y"},
    ),
    Case("letter case", table(k=["AA", "aa", "B", "B"], y=Y + 50 * (np.arange(40) % 2))),
    Case("were merged", table(k=["Oslo", "OSLO", "Rome", "Rome"])),
    Case("has no value", table(b=[1, 5, "", 2]), {"missing": "error"}),
    Case("was left out", table(id=range(1, 41)), {}, {"features": "id"}),
    Case("the last column", PLAIN, {}, {"target": "a"}),
    Case("read as column names", PLAIN.replace(b"a,y", b"2020,2021")),
    Case("read as data", PLAIN.removeprefix(b"a,y\n")),
    Case("More than one column", b"a,a,1\na,b,2\nb,a,4\nb,b,7\n", {"header": "true"}),
    Case("garbled", table("cp1251", цена=X[:, 1]), {"target": "цена"}, {"encoding": "cp1251"}),
    Case("needs", table(k=[1, 2, 3]), {"baseline": "k=2"}, {"categorical": "k"}),
    Case(
        "cannot be a feature", table(w=[1, 2]), {"weights": "w", "features": "w"}, {"features": "a"}
    ),
    Case("flatter", as_csv(*linear_data(18, 14, noise=9))),
    Case("has not seen", CITIES, then=("predict", table(city=["Oslo", "Lima"]), {})),
    Case("refuses it", PLAIN, {}, {"strict": None}, ("predict", b"a\n1e6\n", {"strict": "true"})),
    Case("needs a level", PLAIN, then=("predict", PLAIN, {"interval_method": "t"})),
    Case(
        "Only ols has t",
        PLAIN,
        {"method": "ridge"},
        then=("predict", PLAIN, {"interval": "0.8", "interval_method": "t"}),
    ),
    Case(
        "is determined",
        PLAIN,
        {"method": "lwlr", "k": "0.2", "scale": "none", "degree": "3"},
        then=("predict", b"a\n1\n900\n", {}),
    ),
    Case("has not seen", CITIES, then=("evaluate", table(city=["Oslo", "Lima"]), {})),
]
# What a message only reports is not advice.
REPORTED = {("strict", "true"), ("split", "time")}


class OverHttp:
    def __init__(self, api):
        self.api = api

    def run(self, command, model, file, options):
        """The id, or None after a refusal; and the messages."""
        path = f"/v1/models/{model}/{command}" if model else "/v1/models"
        answer = self.api.send_rows(path, file, **options).json()
        if "detail" in answer:
            return None, [answer["detail"]]
        return model or answer["id"], [note["message"] for note in answer["notes"]]

    def spelled(self, name):
        return f"`{name}`"

    def advice(self, message):
        return re.findall(rf"(?<![\w'])({NAMES})=([\w.]*\w)", message)


class OnTheCommandLine:
    def __init__(self, folder):
        self.folder = folder

    def invoke(self, *words):
        store = {"LEASTWISE_STORE": str(self.folder / "models.db")}
        return CliRunner().invoke(app, [str(word) for word in words], env=store)

    def run(self, command, model, file, options):
        (path := self.folder / "rows").write_bytes(file)
        flags = [f"--{name.replace('_', '-')}={value}" for name, value in options.items()]
        done = self.invoke(command, *[model] * bool(model), path, *flags)
        messages = (done.stdout + done.stderr if done.exit_code else done.stderr).splitlines()
        found = None if done.exit_code else model or re.search(r"Model (\w+)", done.stdout)[1]
        return found, messages

    def spelled(self, name):
        return f"--{name.replace('_', '-')}"

    def advice(self, message):
        """The flags that stand where the HTTP message had name=value, as the parser reads them."""
        assert not re.search(rf"`({NAMES})`|(?<![\w'])({NAMES})=", message)
        return [
            (name.replace("-", "_"), value)
            for name, value in re.findall(r"--(?!no-)([a-z-]+) ([\w.]*\w)", message)
            if takes(name.replace("-", "_"), value)
        ] + [(name, "false") for name in re.findall(r"--no-([a-z]+)", message)]


PARAMETERS = [
    parameter
    for path in openapi_document()["paths"].values()
    for operation in path.values()
    for parameter in operation.get("parameters", [])
    if parameter["in"] == "query"
]
OPTIONS = {
    p["name"]: [q["schema"] for q in PARAMETERS if q["name"] == p["name"]] for p in PARAMETERS
}
NAMES = "|".join(OPTIONS)


def takes(name, value):
    """Is this a value of the option, and not just the next word of the sentence?"""
    words = re.findall(r'"(\w+)"', orjson.dumps(OPTIONS[name]).decode())
    is_flag = value in ("true", "false") and "boolean" in words
    return is_flag or value[0].isdigit() or value in words


@pytest.fixture(params=["http", "command line"])
def user(request, api, tmp_path):
    return OverHttp(api) if request.param == "http" else OnTheCommandLine(tmp_path)


@pytest.mark.parametrize("case", CASES, ids=lambda case: case.says)
def test_advice_leads_to_a_model(user, case):
    command, model, file, options = "fit", None, case.file, case.options
    if case.then:
        model = user.run(command, model, file, options)[0]
        command, file, options = case.then
    messages = user.run(command, model, file, options)[1]
    message = next((text for text in messages if case.says in text), None)
    assert message, messages
    offered = [
        (name, value)
        for name, value in user.advice(message)
        if options.get(name) != value and (name, value) not in REPORTED
    ]
    if "--header if" in message:  # a flag alone says true
        offered.append(("header", "true"))
    assert offered or case.named, message
    assert all(user.spelled(name) in message for name in case.named), message
    for name, value in [*offered, *case.named.items()]:
        followed = {key: v for key, v in (options | {name: value}).items() if v is not None}
        found, messages = user.run(command, model, file, followed)
        assert found, (message, name, value, messages)


def messages_in_the_source():
    for path in Path(leastwise.__file__).parent.rglob("*.py"):
        if path.parent.name in ("cli", "client") or path.stem == "estimator":
            continue
        tree = ast.parse(path.read_text())
        docstrings = {node.value for node in ast.walk(tree) if isinstance(node, ast.Expr)}
        for node in ast.walk(tree):
            is_text = isinstance(node, ast.Constant) and isinstance(node.value, str)
            if is_text and node not in docstrings and "\n" not in node.value:
                yield node.value


def test_all_advice_in_the_source_names_a_real_option_and_value():
    advice = [
        (found[1], found[2], text)
        for text in messages_in_the_source()
        for found in re.finditer(r"(?i:use|send|set|with|fit|or) ([a-z_]+)=([\w.]*\w)", text)
    ]
    assert len(advice) > 25
    for name, value, text in advice:
        assert name in OPTIONS, text
        assert takes(name, value), text
        assert f"{name}={value}" not in respelled(text)


def test_a_users_own_text_is_not_respelled():
    message = "Row 2 of 'method=x' is \"it's `seed`\"; set header=false or `date_format`."
    wanted = "Row 2 of 'method=x' is \"it's `seed`\"; set --no-header or --date-format."
    assert respelled(message) == wanted


def test_advice_to_run_another_command_or_rename_a_file(tmp_path):
    user, archive = OnTheCommandLine(tmp_path), io.BytesIO()
    np.savez(archive, x=X, y=Y)
    records = orjson.dumps(
        [{"a": a, "y": y} for a, y in zip(X[:, 0].tolist(), Y.tolist(), strict=True)]
    )
    for content in (records, archive.getvalue()):
        (refusal,) = user.run("fit", None, content, {"target": "y"})[1]
        renamed = tmp_path / f"rows{re.search(r'ends in (.[a-z]+)', refusal)[1]}"
        renamed.write_bytes(content)
        assert "on 40 rows" in user.invoke("fit", renamed, "--target", "y", "--alias", "it").stdout

    model = user.invoke("alias", "it").stdout.strip()
    removal = re.findall(r"`leastwise (.*?)`", user.invoke("delete", model).output)[-1]
    assert user.invoke(*shlex.split(removal.replace("NAME", "it"))).exit_code == 0
    assert user.invoke("delete", model).exit_code == 0
    listing = re.search(r"`leastwise (.*?)`", user.invoke("show", model).output)[1]
    assert len(user.invoke(listing).stdout.splitlines()) == 2
