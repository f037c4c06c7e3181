"""The ways to reach Leastwise, and the peer's counterpart of each.

An interface has a method for each step that it offers. A step on a model takes the answer of
`fit`. The peers run `peers/recipes.py`, which knows each step by the name of its feature.
"""

import io
import subprocess
import sys
import time
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import httpx
import orjson

from benchmarks.data import Body, json_body
from benchmarks.harness import PEER_PYTHON, PEERS, Side, TimedElsewhere
from benchmarks.survey.tables import Frames
from leastwise import Client, Regressor

_POLL_SECONDS = 0.002


@dataclass
class Interface:
    side: Side
    frames: Frames
    folder: str

    @cached_property
    def csv(self) -> dict[str, Body]:
        frames = vars(self.frames).items()
        return {name: Body(own.to_csv(index=False).encode(), "text/csv") for name, own in frames}

    @cached_property
    def files(self) -> dict[str, Path]:
        paths = {name: Path(self.folder, f"{name}.csv") for name in self.csv}
        for name, path in paths.items():
            path.write_bytes(self.csv[name].content)
        return paths

    @cached_property
    def url(self) -> str:
        return f"http://127.0.0.1:{self.side.port}"

    def _result(self, jobs: str, accepted: bytes) -> Any:
        job = orjson.loads(accepted)
        while job["status"] in ("queued", "running"):
            time.sleep(_POLL_SECONDS)
            job = orjson.loads(self.side.call(f"{jobs}/{job['id']}"))
        return job["result"]


class Http(Interface):
    @cached_property
    def _without_waiting(self) -> Side:
        return replace(self.side, headers={"Prefer": "respond-async"})

    def fit(self, **options: Any) -> Any:
        return orjson.loads(self.side.call("/v1/models", self.csv["training"], **options))

    def job(self, **options: Any) -> Any:
        accepted = self._without_waiting.call("/v1/models", self.csv["training"], **options)
        return self._result("/v1/jobs", accepted)

    def predict(self, model: Any, **options: Any) -> Any:
        path = f"/v1/models/{model['id']}/predict"
        return orjson.loads(self.side.call(path, self.csv["new"], **options))

    def test(self, model: Any, **options: Any) -> Any:
        return orjson.loads(self.side.call(f"/v1/models/{model['id']}/test", json_body(**options)))

    def export(self, model: Any, **options: Any) -> Any:
        return self.side.call(f"/v1/models/{model['id']}/export", **options)

    def alias(self, model: Any) -> Any:
        return orjson.loads(self.side.call("/v1/aliases/live", json_body(id=model["id"]), "PUT"))


class PythonClient(Interface):
    @cached_property
    def _client(self) -> Client:
        return Client(self.url)

    def fit(self, **options: Any) -> Any:
        return self._client.fit(self.frames.training, **options)

    def predict(self, model: Any, **options: Any) -> Any:
        return self._client.predict(model, self.frames.new, **options)

    def test(self, model: Any, hypotheses: tuple[str, ...]) -> Any:
        return self._client.test(model, hypotheses)

    def export(self, model: Any, **options: Any) -> Any:
        return self._client.export_model(model, **options)

    def alias(self, model: Any) -> Any:
        return self._client.set_alias("live", model)


class Estimator(Interface):
    def fit(self, **options: Any) -> Any:
        wants_predictions = options.pop("predictions", True)
        model = Regressor(**options).fit(self.frames.training)
        predictions = model.predict(self.frames.training) if wants_predictions else None
        return {"regressor": model, "predictions": predictions} | vars(model.report_)

    def predict(self, model: Any, **options: Any) -> Any:
        if not options:
            return {"predictions": model["regressor"].predict(self.frames.new)}
        return model["regressor"].predict_frame(self.frames.new, **options)


class CommandLine(Interface):
    def _run(self, *arguments: Any, **options: Any) -> bytes:
        line = ["env", f"LEASTWISE_STORE={self.folder}/models.db", sys.executable]
        line += ["-m", "leastwise", *arguments]
        for name, values in options.items():
            for value in values if isinstance(values, tuple) else [values]:
                line += [f"--no-{name}"] if value is False else [f"--{name}", str(value)]
        return subprocess.check_output(line, stderr=subprocess.DEVNULL)

    def fit(self, **options: Any) -> Any:
        return orjson.loads(self._run("fit", self.files["training"], "--json", **options))

    def predict(self, model: Any, **options: Any) -> Any:
        return self._run("predict", model["id"], self.files["new"], "--json", **options)

    def test(self, model: Any, hypotheses: tuple[str, ...]) -> Any:
        return self._run("test", model["id"], *hypotheses, "--json")

    def export(self, model: Any, **options: Any) -> Any:
        return self._run("export", model["id"], **options)

    def alias(self, model: Any) -> Any:
        return self._run("alias", "live", model["id"], "--json")


class PeerHttp(Interface):
    def step(self, feature: str, step: str, rows: str | None) -> Any:
        answer = self.side.call(f"/recipes/{step}", self.csv.get(rows, Body()), "POST", of=feature)
        if step == "job":
            return self._result("/recipes/jobs", answer)
        return answer if step == "export" else orjson.loads(answer)


class PeerClient(Interface):
    """Posts a data frame as Parquet with httpx."""

    @cached_property
    def _http(self) -> httpx.Client:
        return httpx.Client(base_url=self.url, timeout=600)

    def step(self, feature: str, step: str, rows: str | None) -> Any:
        file = io.BytesIO()
        if rows:
            getattr(self.frames, rows).to_parquet(file, index=False)
        answer = self._http.post(f"/recipes/{step}?of={feature}", content=file.getvalue())
        return answer.raise_for_status().content if step == "export" else answer.json()


class PeerEstimator(Interface):
    """Has the peer's process time its own work on a data frame, as only it has the libraries."""

    def step(self, feature: str, step: str, rows: str | None) -> Any:
        answer = orjson.loads(self.side.call(f"/recipes/timed/{step}", self.csv[rows], of=feature))
        return TimedElsewhere(answer.pop("seconds"), answer)


class PeerScript(Interface):
    def step(self, feature: str, step: str, rows: str | None) -> Any:
        line = [PEER_PYTHON, "recipes.py", feature, step, self.folder]
        return subprocess.check_output(line + ([self.files[rows]] if rows else []), cwd=PEERS)


INTERFACES = {
    "HTTP": (Http, PeerHttp),
    "Python client": (PythonClient, PeerClient),
    "Regressor": (Estimator, PeerEstimator),
    "command line": (CommandLine, PeerScript),
}
