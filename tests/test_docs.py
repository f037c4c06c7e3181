"""The manual's commands run, and print what it says."""

import os
import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from typer.testing import CliRunner

from leastwise.cli import app
from leastwise.core.settings import Settings
from tests.shared import DATA

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def blocks(text, language):
    return re.findall(rf"^```{language}\n(.*?)^```", text, re.DOTALL | re.MULTILINE)


@pytest.mark.skipif(not shutil.which("curl"), reason="needs curl")
@pytest.mark.parametrize(
    "page", [page for page in PAGES if blocks(page.read_text(), "sh")], ids=lambda page: page.name
)
def test_the_commands_of_a_page(page, serve, tmp_path):
    text = page.read_text().replace("localhost:8000", f"127.0.0.1:{serve().port}")
    (tmp_path / "examples").symlink_to(ROOT / "examples")
    (tmp_path / "book").symlink_to(DATA / "book")
    if " book/" in text and not DATA.is_dir():
        pytest.skip("needs the book's files")
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    environment = os.environ | {"PATH": path, "LEASTWISE_STORE": str(tmp_path / "models.db")}
    script = 'set -eo pipefail; curl() { command curl --fail "$@"; }\n' + "".join(
        blocks(text, "sh")
    )
    output = subprocess.check_output(["bash", "-c", script], cwd=tmp_path, env=environment).decode()
    for program in blocks(text, "python"):
        subprocess.run([sys.executable, "-c", program], cwd=tmp_path, check=True)
    assert output
    for line in "".join(blocks(text, "text")).splitlines():
        assert " ".join(line.split()) in " ".join(output.split())


def test_the_recipes_run_in_their_order(tmp_path, monkeypatch):
    table = (ROOT / "docs" / "README.md").read_text().partition("## ")[0]
    cells = [row.split(" | ")[1] for row in table.splitlines() if row.startswith("| ")][1:]
    assert len(cells) >= 15
    monkeypatch.chdir(shutil.copytree(ROOT / "examples", tmp_path / "examples"))
    monkeypatch.setenv("LEASTWISE_STORE", str(tmp_path / "models.db"))
    for recipe in (recipe for cell in cells for recipe in cell.strip("`").split("`, `")):
        done = CliRunner().invoke(app, shlex.split(recipe))
        assert done.exit_code == 0, (recipe, done.output)
        assert done.stdout or Path(recipe.split()[-1]).stat().st_size


def test_a_new_method_is_one_file_and_one_entry(tmp_path):
    package = shutil.copytree(ROOT / "service", tmp_path, dirs_exist_ok=True) / "leastwise"
    source, _ = blocks((ROOT / "docs" / "architecture.md").read_text(), "python")
    (package / "engine/linear/shrunk.py").write_text(source)
    listing = package / "engine/methods.py"
    entry = "from leastwise.engine.linear.shrunk import Shrunk\nAnyMethod = Shrunk | "
    listing.write_text(listing.read_text().replace("AnyMethod = ", entry))
    line = [sys.executable, "-m", "pytest", "tests/test_plots.py"]
    line += ["tests/engine/methods/test_contract.py"]
    line += ["-k", "shrunk and (path or plots or update or export or intervals or params)"]
    environment = os.environ | {"PYTHONPATH": str(tmp_path)}
    found = subprocess.run(line, cwd=ROOT, env=environment, capture_output=True, text=True)
    assert found.returncode == 0, found.stdout


USES_THE_TERM = """
import sqlite3
from pytest import approx
from tests.driver import Api

api = Api.embedded()
data = {"x": [1, 2, 4, 5, None], "y": [21, 11, 6, 5, 0]}
model = api.fit(data=data, formula="y ~ inverse(x)", missing="impute")
assert (model["terms"][0], model["coefficients"][0]) == ("inverse(x)", approx(20))
copy = api.post("/v1/models/import", json=api.read(model, "export")).json()
assert api.predict(copy, data={"x": [10, None]}) == approx([3, 0], abs=1e-9)
query = api.get(f"/v1/models/{copy['id']}/export?format=sql").text
rows = sqlite3.connect(":memory:").execute(f"WITH data AS (SELECT 10 AS x) {query}")
assert rows.fetchone() == approx((10, 3))
"""


def test_a_new_term_is_one_file_and_one_entry(tmp_path):
    package = shutil.copytree(ROOT / "service", tmp_path, dirs_exist_ok=True) / "leastwise"
    _, source = blocks((ROOT / "docs" / "architecture.md").read_text(), "python")
    (package / "features/terms/inverse.py").write_text(source)
    listing = package / "features/terms/__init__.py"
    listed = listing.read_text().replace("(Number, ", "(Inverse, Number, ")
    listing.write_text(f"from leastwise.features.terms.inverse import Inverse\n{listed}")
    environment = os.environ | {"PYTHONPATH": str(tmp_path)}
    subprocess.run([sys.executable, "-c", USES_THE_TERM], cwd=ROOT, env=environment, check=True)


def test_every_setting_is_documented_and_every_link_leads_somewhere():
    deployment = (ROOT / "docs" / "deployment.md").read_text()
    assert [name for name in Settings.model_fields if f"`{name.upper()}`" not in deployment] == []
    for page in PAGES:
        for target in re.findall(r"\]\(([^)#]+)", page.read_text()):
            assert (page.parent / target).exists(), (page.name, target)


NEW_LINK = """
class CubeRoot(Link):
    name, title, domain = "cbrt", "cube root", "that are numbers"
    admits, forward = staticmethod(np.isfinite), staticmethod(np.cbrt)

    def inverse(self, z):
        return z * z * z

    def slope(self, mean):
        return 3 * np.cbrt(mean) ** 2


LINKS: """
USES_THE_LINK = """
import sqlite3
import numpy as np
from tests.driver import Api, as_csv, linear_data

x, y = linear_data(noise=0)
database = sqlite3.connect(":memory:")
database.execute("CREATE TABLE data (x0, x1, x2, x3)")
database.executemany("INSERT INTO data VALUES (?, ?, ?, ?)", x.tolist())
with Api.embedded() as api:
    for method in ("ols", "additive"):
        model = api.fit(as_csv(x, y**3), method=method, transform="cbrt")
        assert model["metrics"]["r2"] > 0.99
        query = api.get(f"/v1/models/{model['id']}/export?format=sql").text
        found = [row[-1] for row in database.execute(query)]
        np.testing.assert_allclose(found, model["predictions"], rtol=1e-9)
"""


def test_a_new_link_is_one_class_and_one_entry(tmp_path):
    package = shutil.copytree(ROOT / "service", tmp_path, dirs_exist_ok=True) / "leastwise"
    links = package / "engine/response/links.py"
    source = links.read_text().replace("\nLINKS: ", NEW_LINK)
    links.write_text(source.replace("SquareRoot(), ", "SquareRoot(), CubeRoot(), "))
    environment = os.environ | {"PYTHONPATH": str(tmp_path)}
    subprocess.run([sys.executable, "-c", USES_THE_LINK], cwd=ROOT, env=environment, check=True)
