"""The client's HTTP: requests, pages and jobs, with each failure as a ServiceError."""

import os
import secrets
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, nullcontext, suppress
from pathlib import Path
from typing import Any, BinaryIO, Self, TypeVar
from urllib.parse import urlencode

import httpx
import orjson
from pydantic import BaseModel, ValidationError

from leastwise.answers import notebook
from leastwise.answers.schemas import ProblemDetails
from leastwise.client.payload import Payload

A = TypeVar("A", bound=BaseModel)

_PREFERENCE = "respond-async, wait=1"  # quicker work is answered at once, and never becomes a job
_SHORTEST_PAUSE, _LONGEST_PAUSE = 0.05, 1.0
_PAUSE_SHARE = 0.05  # of the time so far, which bounds how much longer the call takes
_OUTAGE_SECONDS = 60  # enough for a restart, or for a proxy to find another replica


class ServiceError(Exception):
    """The service's refusal. With `code` "unreachable" and `status` 0, it gave no answer."""

    def __init__(self, problem: ProblemDetails) -> None:
        super().__init__(problem)
        self.status, self.code, self.detail = problem.status, problem.code, problem.detail
        self.columns, self.errors = problem.columns or [], problem.errors or []
        self.fixes = problem.fixes or []

    def __str__(self) -> str:
        return f"{self.detail} [{self.code}]"


def _failure(status: int, code: str, detail: str) -> ServiceError:
    return ServiceError(ProblemDetails(status=status, title=code, code=code, detail=detail))


def _parsed(shape: type[A], content: bytes) -> A:
    """Read an answer. A newer service may give more fields than this version knows."""
    return shape.model_validate_json(content, extra="ignore")


class Connection:
    """The requests to one service, on which `Client` builds its calls."""

    def __init__(
        self,
        url: str = "http://127.0.0.1:8000",
        *,
        api_key: str | None = None,
        timeout: float | None = 660,
        progress: Callable[[int, int], None] | None = None,
        on_stage: Callable[[str, float], None] | None = None,
        transport: httpx.BaseTransport | None = None,
    ) -> None:
        key = (api_key or os.environ.get("LEASTWISE_API_KEY", "")).strip()
        if not key.isascii():
            raise ValueError("An API key has only ASCII characters.")
        try:
            base_url = httpx.URL(url if "://" in url else f"http://{url}")
        except httpx.InvalidURL as error:
            raise ValueError(f"{url!r} is not a URL such as http://localhost:8000.") from error
        self._progress, self._on_stage = progress, on_stage
        self.http = httpx.Client(
            base_url=base_url,
            headers={"Authorization": f"Bearer {key}"} if key else None,
            timeout=httpx.Timeout(timeout, connect=10),
            transport=transport,
        )

    def close(self) -> None:
        self.http.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    @contextmanager
    def _exchange(
        self, method: str, url: str, body: Payload | None = None, **headers: str
    ) -> Iterator[httpx.Response]:
        """Send a request, and give its successful answer, whose body is still to be read."""
        answer = None
        try:
            with ExitStack() as stack:
                sent = stack.enter_context(body.as_request(self._progress)) if body else {}
                sent["headers"] = sent.get("headers", {}) | headers
                answer = stack.enter_context(self.http.stream(method, url, **sent))
                if not answer.is_success:
                    raise self._refusal(answer)
                yield answer
        except httpx.TransportError as error:
            if answer is not None:
                detail = f"The answer broke off before its end ({error}). Send the request again."
                raise _failure(answer.status_code, "incomplete_answer", detail) from error
            detail = f"No answer from {self.http.base_url} ({error}). Is the service running?"
            raise _failure(0, "unreachable", detail) from error

    def _refusal(self, answer: httpx.Response) -> ServiceError:
        try:
            return ServiceError(_parsed(ProblemDetails, answer.read()))
        except ValidationError:
            detail = f"{self.http.base_url} answered {answer.status_code} {answer.reason_phrase}."
            return _failure(answer.status_code, "unexpected_answer", detail)

    def _send(self, method: str, url: str, body: Payload | None = None) -> bytes:
        with self._exchange(method, url, body) as answer:
            return answer.read()

    def _ask(self, shape: type[A], method: str, url: str, body: Payload | None = None) -> A:
        return _parsed(shape, self._send(method, url, body))

    def _paged(self, url: str, key: str, options: dict[str, Any]) -> Iterator[Any]:
        cursor = None
        while True:
            page = orjson.loads(self._send("GET", with_query(url, **options, cursor=cursor)))
            yield from page[key]
            if (cursor := page["next"]) is None:
                return

    def _work(self, shape: type[A], url: str, body: Payload, key: str | None = None) -> A:
        """Post work that may be long. As a job, it need not outlast a proxy's timeout."""
        headers = {"Prefer": _PREFERENCE} | ({"Idempotency-Key": key} if key else {})
        with self._exchange("POST", url, body, **headers) as answer:
            content = answer.read()
        if answer.status_code != httpx.codes.ACCEPTED:
            return _parsed(shape, content)
        with nullcontext(self._on_stage) if self._on_stage else notebook.progress() as on_stage:
            return _parsed(shape, self._result_of(orjson.loads(content), on_stage))

    def _result_of(self, job: dict[str, Any], on_stage: Callable[[str, float], None]) -> bytes:
        """Wait for the JSON of a job's result. Ctrl-C, or an error in `on_stage`, cancels it."""
        url, started = f"/v1/jobs/{job['id']}", time.monotonic()
        try:
            while job["status"] in ("queued", "running"):
                on_stage(job["stage"], job["progress"])
                pause = _SHORTEST_PAUSE + _PAUSE_SHARE * (time.monotonic() - started)
                time.sleep(min(pause, _LONGEST_PAUSE))
                job = orjson.loads(self._read_through_outage(url))
        except BaseException:
            with suppress(httpx.HTTPError):
                self.http.delete(url, timeout=5)
            raise
        if job["status"] == "failed":
            raise ServiceError(ProblemDetails.model_validate(job["error"], extra="ignore"))
        if job["status"] == "cancelled":
            raise _failure(409, "job_cancelled", f"The job {job['id']} was cancelled.")
        on_stage(job["stage"], job["progress"])
        return orjson.dumps(job["result"])

    def _read_through_outage(self, url: str) -> bytes:
        deadline = time.monotonic() + _OUTAGE_SECONDS
        while True:
            try:
                return self._send("GET", url)
            except ServiceError as error:
                if 400 <= error.status < 500 or time.monotonic() > deadline:
                    raise
            time.sleep(_LONGEST_PAUSE)


def with_query(url: str, /, **options: Any) -> str:
    chosen = {name: value for name, value in options.items() if value is not None}
    return f"{url}?{urlencode(chosen, doseq=True)}" if chosen else url


@contextmanager
def whole_file(path: Path) -> Iterator[BinaryIO]:
    """Open a file that appears only once it is whole, so that a part never passes for all."""
    if path.exists() and not path.is_file():  # a pipe or a device cannot be replaced
        with path.open("wb") as file:
            yield file
        return
    path = path.resolve()
    partial = path.with_name(f".{path.name}.{secrets.token_hex(4)}.part")
    try:
        with partial.open("xb") as file:
            if path.exists():
                os.chmod(partial, path.stat().st_mode)
            yield file
        partial.replace(path)
    except OSError as error:
        error.filename = str(path) if error.filename in (None, str(partial)) else error.filename
        raise
    finally:
        partial.unlink(missing_ok=True)
