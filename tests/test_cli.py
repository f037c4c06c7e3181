import json
import os
import subprocess
import sys
from pathlib import Path

import onnx
import pytest
from typer.testing import CliRunner

from leastwise.cli import app
from leastwise.cli.arguments import split_arguments

HOUSES = str(Path(__file__).parents[1] / "examples" / "houses.csv")


@pytest.fixture
def run(tmp_path):
    def command(*arguments, stdin="", store=tmp_path / "local.db"):
        environment = os.environ | {"LEASTWISE_STORE": str(store)}
        line = [sys.executable, "-m", "leastwise", *arguments]
        return subprocess.run(
            line, env=environment, input=stdin, capture_output=True, encoding="utf-8"
        )

    return command


def test_without_a_server_models_go_to_the_store(run):
    model = json.loads(run("fit", HOUSES, "--method", "ridge", "--lambda", "2", "--json").stdout)
    assert model["params"]["lambda"] == 2
    assert model["id"] in run("models").stdout
    lines = run("predict", model["id"], HOUSES, "--interval", "0.9").stdout.splitlines()
    assert lines[0].split() == ["Row", "Prediction", "Lower", "Upper"]
    assert [float(line.split()[1]) for line in lines[1:]] == pytest.approx(model["predictions"])


def test_with_a_url_it_talks_to_the_server(run, serve):
    server = serve(api_key="key")
    refused = run("fit", HOUSES, "--url", server.url)
    assert (refused.returncode, refused.stdout) == (1, "")
    assert "API key" in refused.stderr
    candidates = ["--candidates", "ols", "--candidates", "pcr"]
    ranking = run("compare", HOUSES, *candidates, "--url", server.url, "--key", "key").stdout
    assert {line.split()[0] for line in ranking.splitlines()} == {"Method", "ols", "pcr"}


def test_a_model_from_its_fit_to_its_deletion(tmp_path):
    def run(*words):
        environment = {"LEASTWISE_STORE": str(tmp_path / "models.db")}
        done = CliRunner().invoke(app, list(map(str, words)), env=environment)
        assert done.exit_code == 0, done.output
        return done.stdout

    first = json.loads(run("fit", HOUSES, "--method", "ridge", "--alias", "h", "--json"))
    assert "on 240 rows" in run("update", "h", HOUSES, "--alias", "h")
    assert "on 240 rows" in run("show", "h")
    assert "intervals hold" in run("evaluate", "h", HOUSES)
    assert run("path", first["id"]).count("chosen") == 1
    assert "Variance" in run("bias-variance", HOUSES, "--resamples", "5")
    assert "contribution:city" in run("predict", "h", HOUSES, "--explain")
    run("plot", "h", "residuals", "-o", tmp_path / "a.png")
    assert (tmp_path / "a.png").read_bytes().startswith(b"\x89PNG")
    assert '"my table"' in run("export", "h", "--table", "my table")
    run("export", "h", "-o", tmp_path / "h.onnx")
    onnx.checker.check_model(tmp_path / "h.onnx")

    run("export", first["id"], "-o", tmp_path / "model.json")
    copy = json.loads(run("import", tmp_path / "model.json", "--alias", "copy", "--json"))
    assert copy["coefficients"] == first["coefficients"]
    assert run("alias", "h", "copy").strip() == copy["id"]
    assert run("aliases").count(copy["id"]) == 2
    assert "copy, h" in run("models", "--method", "ridge", "--target", "price")
    run("delete", first["id"])
    assert first["id"] not in run("models")

    assert "Importance" in run("fit", HOUSES, "--method", "additive", "--alias", "curves")
    assert "Oslo" in run("effects", "curves")
    run("fit", HOUSES, "--by", "city", "--alias", "cities")
    keys = [line.split()[0] for line in run("members", "cities").splitlines()]
    assert keys == ["Key", "Bergen", "Oslo", "Tromsø"]
    assert "--l1-ratio" in run("fit", "--help")


def test_a_failed_prediction_leaves_an_earlier_output_as_it_was(run, tmp_path):
    run("fit", HOUSES, "--alias", "h")
    (folder := tmp_path / "out").mkdir()
    assert run("predict", "h", HOUSES, "-o", folder / "a.csv").returncode == 0
    written = (folder / "a.csv").read_text()
    assert run("predict", "h", "-", "-o", folder / "a.csv", stdin="b\n1\n").returncode == 1
    assert [(path.read_text(), len(written.split())) for path in folder.iterdir()] == [
        (written, 121)
    ]


def test_weights_and_groups_name_columns(run):
    options = "--weights", "rooms", "--groups", "city", "--folds", "2", "--json"
    assert json.loads(run("fit", HOUSES, *options).stdout)["features"] == ["area", "age"]


def test_rows_can_be_piped_in(run):
    for name in ("-", "/dev/stdin"):
        assert "on 3 rows" in run("fit", name, stdin="a,y\n1,2\n2,3\n3,5\n").stdout


def test_mistakes_get_one_line_and_leave_nothing(run):
    for failed, cause in [
        (run("models", "--url", "localhost:abc"), "not a URL"),
        (run("models", store="postgres://user:secret@127.0.0.1/db"), "'postgres' URL"),
        (run("models", store="valkey://127.0.0.1:abc"), "not a URL"),
        (run("fit", HOUSES, "--alias", "hüs"), "An alias is"),
    ]:
        assert (failed.returncode, len(failed.stderr.splitlines())) == (1, 1)
        assert cause in failed.stderr
    assert json.loads(run("models", "--json").stdout)["models"] == []


def test_names_cannot_drive_the_terminal(run, tmp_path):
    (tmp_path / "a.csv").write_text("[red]a\x1b[2J,y\n1,2\n2,3\n3,5\n")
    shown = run("fit", str(tmp_path / "a.csv")).stdout
    assert "[red]a" in shown
    assert "\x1b" not in shown


def test_options_for_the_service_come_in_any_order():
    words = [
        "--interactions",
        HOUSES,
        "--exclude=a",
        "--exclude",
        "b",
        "--no-intercept",
        "--l1-ratio",
        "-1",
    ]
    options = {
        "interactions": "true",
        "exclude": ["a", "b"],
        "intercept": "false",
        "l1_ratio": "-1",
    }
    assert split_arguments(words, "FILE") == ([HOUSES], options)


@pytest.mark.parametrize(
    ("start", "heavy"),
    [
        ("import leastwise.cli", "numpy pydantic httpx"),
        ("import leastwise", "numpy sklearn"),
        (f"from leastwise.cli.direct import fit_here; fit_here({HOUSES!r}, {{}})", "fastapi httpx"),
        ("import leastwise.client", "fastapi polars matplotlib"),
        (
            "from leastwise.api import create_app; create_app()",
            "matplotlib polars distributed scipy.linalg scipy.special",
        ),
    ],
)
def test_heavy_libraries_wait_until_they_are_needed(start, heavy):
    line = [sys.executable, "-c", f"{start}; import sys; print(*sys.modules)"]
    assert not set(heavy.split()) & set(subprocess.check_output(line, text=True).split())
