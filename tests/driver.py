"""An httpx client with short ways to call the service and to check its status."""

import httpx
import numpy as np
import orjson

from leastwise.api.embedded import EmbeddedTransport
from leastwise.core.settings import Settings
from leastwise.engine.linear.method import LinearMethod
from leastwise.engine.methods import METHODS

LINEAR = [name for name, method in METHODS.items() if issubclass(method, LinearMethod)]
# A value of each method's tunable that suits `linear_data`.
FIXED = {
    "ols": {},
    "ridge": {"lambda": 2.0},
    "lasso": {"lambda": 0.05},
    "subset": {"size": 2},
    "lar": {"steps": 2},
    "pcr": {"components": 2},
    "stagewise": {"eps": 0.01, "iterations": 300},
    "lwlr": {"k": 1.5, "scale": "std"},
    "additive": {},
    "blend": {},
    "kernel": {},
}


def linear_data(rows=60, width=4, seed=0, noise=0.5):
    rng = np.random.default_rng(seed)
    x = rng.normal(size=(rows, width)) + 0.5 * rng.normal(size=(rows, 1))
    y = 1 + x @ (2.0 * (-0.6) ** np.arange(width)) + noise * rng.normal(size=rows)
    return x * np.geomspace(0.5, 5, width) + 3, y


def as_csv(x, y):
    names = [f"x{j}" for j in range(x.shape[1])]
    lines = (",".join(map(repr, row)) for row in np.column_stack([x, y]).tolist())
    return "\n".join([",".join([*names, "y"]), *lines, ""]).encode()


def _crash_loudly(request_id, error):
    raise error


class Api(httpx.Client):
    @classmethod
    def embedded(cls, **options):
        transport = EmbeddedTransport(Settings(access_log=False, **options))
        api = cls(transport=transport, base_url="http://localhost")
        api.service = transport.app.service
        api.service.telemetry.crashed = _crash_loudly
        return api

    def send_rows(self, path, file=None, /, **options):
        """Post a file with query options, or everything as JSON."""
        if file is not None:
            headers = {"Content-Type": "application/octet-stream"}
            return self.post(path, content=file, params=options, headers=headers)
        body = orjson.dumps(options, default=lambda array: array.tolist())
        return self.post(path, content=body, headers={"Content-Type": "application/json"})

    def call(self, path, file=None, /, **options):
        answer = self.send_rows(path, file, **options)
        assert answer.is_success, answer.text
        return answer.json()

    def refusal(self, path="/v1/models", file=None, /, *, status=422, **options):
        answer = self.send_rows(path, file, **options)
        assert answer.status_code == status, answer.text[:500]
        assert answer.headers["content-type"] == "application/problem+json"
        return answer.json()

    def fit(self, file=None, /, **options):
        return self.call("/v1/models", file, **options)

    def use(self, action, model, file=None, /, **options):
        return self.call(f"/v1/models/{model['id']}/{action}", file, **options)

    def predict(self, model, file=None, /, **options):
        return self.use("predict", model, file, **options)["predictions"]

    def read(self, model, part=""):
        answer = self.get(f"/v1/models/{model['id']}/{part}".rstrip("/"))
        assert answer.status_code == 200, answer.text
        return answer.json()


def codes(answer):
    return [note["code"] for note in answer["notes"]]
