"""From Node: an exported graph predicts, and a client generated from the OpenAPI document works."""

import shutil
import subprocess
from pathlib import Path

import numpy as np
import orjson
import pytest
from numpy.testing import assert_allclose

from tests import graphs
from tests.models.export.test_predictions import NEW, OLD, csv

HERE = Path(__file__).parent
MODULES = HERE / "node_modules"
pytestmark = pytest.mark.skipif(
    not (shutil.which("node") and MODULES.is_dir()), reason="needs `npm install` in tests/node"
)


def node(*arguments, **options):
    done = subprocess.run(["node", *arguments], capture_output=True, timeout=240, **options)
    assert done.returncode == 0, (done.stdout + done.stderr).decode()
    return done.stdout.decode()


@pytest.mark.parametrize(
    "options",
    [
        {"method": "ridge", "lambda": 1, "date_parts": True, "transform": "log", "by": "lift"},
        {"method": "blend"},
    ],
    ids=str,
)
def test_a_graph_predicts_as_the_service_does(api, tmp_path, options):
    model = api.fit(OLD, target="price", **options)
    (path := tmp_path / "model.onnx").write_bytes(graph := graphs.exported(api, model))
    columns = {name: cells[:, 0].tolist() for name, cells in graphs.inputs(graph, NEW).items()}
    found = orjson.loads(node(HERE / "predict.mjs", path, input=orjson.dumps(columns)))
    expected = api.predict(model, csv(NEW))
    assert_allclose(np.array(found, float), expected, rtol=1e-9)


def test_levels_that_differ_outside_ascii_stay_apart(api, tmp_path):
    levels = ["İzmir", "Izmir", "Émile", "Emile", "Straße"]
    model = api.fit(data={"city": levels * 2, "y": [*range(10)]}, target="y", missing="impute")
    (path := tmp_path / "model.onnx").write_bytes(graphs.exported(api, model))
    rows = {"city": [*levels, " ÉMILE", "STRASSE", "Zürich", ""]}
    found = orjson.loads(node(HERE / "predict.mjs", path, input=orjson.dumps(rows)))
    assert_allclose(np.array(found, float), api.predict(model, data=rows))


def test_the_typescript_example_compiles_strictly_and_runs(serve, tmp_path):
    server, source = serve(), (HERE.parents[1] / "examples" / "client.ts").read_text()
    assert not any(cast in source for cast in (" as ", ": any", "@ts-", "!."))
    (tmp_path / "client.ts").write_text(source.replace("http://localhost:8000", server.url))
    (tmp_path / "openapi.json").write_bytes(server.api.get("/openapi.json").content)
    (tmp_path / "node_modules").symlink_to(MODULES)
    shutil.copy(HERE / "package.json", tmp_path)
    node(MODULES / ".bin/openapi-typescript", "openapi.json", "-o", "leastwise.d.ts", cwd=tmp_path)
    strict = "--strict --module nodenext --target es2022 client.ts"
    node(MODULES / ".bin/tsc", *strict.split(), cwd=tmp_path)
    printed = {
        word: rest for word, *rest in map(str.split, node("client.js", cwd=tmp_path).splitlines())
    }
    assert float(printed["Price"][0]) == pytest.approx(321, abs=1)
    assert server.api.get(f"/v1/models/{printed['Model'][0]}").json()["method"] == "ridge"
