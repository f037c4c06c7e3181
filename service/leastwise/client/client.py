"""The calls. Options have the names that the service gives them, but `lambda` is `lambda_`."""

import os
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from typing import Any, Literal, Self, TypeVar
from urllib.parse import quote

import httpx
from pydantic import BaseModel, ValidationError

from leastwise import schemas
from leastwise.client.payload import Payload, payload
from leastwise.models.report import Listing, Report

A = TypeVar("A", bound=BaseModel)

# A path, a file's bytes, a data frame, records, a dict of columns, a matrix or a flat list.
Data = Any
# A model's answer, its id, or an alias.
Named = Listing | str


class ServiceError(Exception):
    """The service's refusal. With `code` "unreachable" and `status` 0, it gave no answer."""

    def __init__(self, problem: schemas.ProblemDetails) -> None:
        super().__init__(problem)
        self.status, self.code, self.detail = problem.status, problem.code, problem.detail
        self.columns, self.errors = problem.columns or [], problem.errors or []

    def __str__(self) -> str:
        return f"{self.detail} [{self.code}]"


class Client:
    """`api_key` defaults to LEASTWISE_API_KEY. `progress` gets the bytes sent and the total."""

    def __init__(
        self,
        url: str = "http://127.0.0.1:8000",
        *,
        api_key: str | None = None,
        timeout: float | None = 660,
        progress: Callable[[int, int], None] | None = None,
        transport: httpx.BaseTransport | None = None,
    ) -> None:
        key = (api_key or os.environ.get("LEASTWISE_API_KEY", "")).strip()
        if not key.isascii():
            raise ValueError("An API key has only ASCII characters.")
        try:
            base_url = httpx.URL(url if "://" in url else f"http://{url}")
        except httpx.InvalidURL as error:
            raise ValueError(f"{url!r} is not a URL such as http://localhost:8000.") from error
        self._progress = progress
        self.http = httpx.Client(
            base_url=base_url,
            headers={"Authorization": f"Bearer {key}"} if key else None,
            timeout=httpx.Timeout(timeout, connect=10),
            transport=transport,
        )

    def fit(self, data: Data = None, y: Any = None, **options: Any) -> schemas.Fit:
        return self._train(schemas.Fit, "/v1/models", data, y, options)

    def compare(self, data: Data = None, y: Any = None, **options: Any) -> schemas.Comparison:
        return self._train(schemas.Comparison, "/v1/compare", data, y, options)

    def bias_variance(
        self, data: Data = None, y: Any = None, **options: Any
    ) -> schemas.BiasVariance:
        return self._train(schemas.BiasVariance, "/v1/bias-variance", data, y, options)

    def predict(self, model: Named, data: Data, **options: Any) -> schemas.Prediction:
        return self._ask(
            schemas.Prediction, "POST", _url(model, "/predict"), payload(data, options)
        )

    def evaluate(
        self, model: Named, data: Data = None, y: Any = None, **options: Any
    ) -> schemas.Evaluation:
        body = self._labelled(model, data, y, options)
        return self._ask(schemas.Evaluation, "POST", _url(model, "/evaluate"), body)

    def update(self, model: Named, data: Data = None, y: Any = None, **options: Any) -> schemas.Fit:
        body = self._labelled(model, data, y, options)
        return self._ask(schemas.Fit, "POST", _url(model, "/update"), body)

    def get(self, model: Named) -> Report:
        return self._ask(Report, "GET", _url(model))

    def models(self) -> Iterator[Listing]:
        """Newest first."""
        cursor: str | None = ""
        while cursor is not None:
            page = self._ask(schemas.ModelPage, "GET", f"/v1/models{cursor and '?cursor='}{cursor}")
            yield from page.models
            cursor = page.next

    def delete(self, model: Named) -> None:
        self._send("DELETE", _url(model))

    def path(self, model: Named) -> schemas.CoefficientPath:
        return self._ask(schemas.CoefficientPath, "GET", _url(model, "/path"))

    def plot(self, model: Named, kind: str = "fit", format: Literal["svg", "png"] = "svg") -> bytes:
        return self._send("GET", _url(model, f"/plots/{quote(kind, safe='')}.{format}"))

    def export_model(self, model: Named) -> bytes:
        return self._send("GET", _url(model, "/export"))

    def import_model(self, document: bytes) -> Report:
        return self._ask(Report, "POST", "/v1/models/import", Payload(document, "application/json"))

    def set_alias(self, name: str, model: Named) -> schemas.Alias:
        body = payload(None, {"id": _name(model)})
        return self._ask(schemas.Alias, "PUT", f"/v1/aliases/{quote(name, safe='')}", body)

    def delete_alias(self, name: str) -> None:
        self._send("DELETE", f"/v1/aliases/{quote(name, safe='')}")

    def close(self) -> None:
        self.http.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _train(self, answer: type[A], url: str, data: Data, y: Any, options: dict[str, Any]) -> A:
        return self._ask(answer, "POST", url, payload(data, options | {"y": y}, needs_target=True))

    def _labelled(self, model: Named, data: Data, y: Any, options: dict[str, Any]) -> Payload:
        if y is not None and hasattr(data, "columns"):  # y joins the frame under the target's name
            known = model if isinstance(model, Listing) else self.get(model)
            options = {"target": known.target} | options
        return payload(data, options | {"y": y})

    def _ask(self, answer: type[A], method: str, url: str, body: Payload | None = None) -> A:
        # A newer service may answer with more than this version knows.
        return answer.model_validate_json(self._send(method, url, body), extra="ignore")

    def _send(self, method: str, url: str, body: Payload | None = None) -> bytes:
        try:
            with ExitStack() as stack:
                sent = stack.enter_context(body.as_request(self._progress)) if body else {}
                answer = self.http.request(method, url, **sent)
        except httpx.TransportError as error:
            detail = f"No answer from {self.http.base_url} ({error}). Is the service running?"
            raise _failure(0, "unreachable", detail) from error
        if answer.is_success:
            return answer.content
        try:
            problem = schemas.ProblemDetails.model_validate_json(answer.content, extra="ignore")
        except ValidationError:
            detail = f"{self.http.base_url} answered {answer.status_code} {answer.reason_phrase}."
            raise _failure(answer.status_code, "unexpected_answer", detail) from None
        raise ServiceError(problem)


def _failure(status: int, code: str, detail: str) -> ServiceError:
    return ServiceError(schemas.ProblemDetails(status=status, title=code, code=code, detail=detail))


def _name(model: Named) -> str:
    return model if isinstance(model, str) else model.id


def _url(model: Named, part: str = "") -> str:
    return f"/v1/models/{quote(_name(model), safe='')}{part}"
