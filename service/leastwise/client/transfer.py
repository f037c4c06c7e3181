"""Send a request, and turn each failure into a ServiceError."""

import os
import secrets
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import BinaryIO

import httpx
from pydantic import ValidationError

from leastwise.answers import schemas
from leastwise.client.payload import Payload


class ServiceError(Exception):
    """The service's refusal. With `code` "unreachable" and `status` 0, it gave no answer."""

    def __init__(self, problem: schemas.ProblemDetails) -> None:
        super().__init__(problem)
        self.status, self.code, self.detail = problem.status, problem.code, problem.detail
        self.columns, self.errors = problem.columns or [], problem.errors or []
        self.fixes = problem.fixes or []

    def __str__(self) -> str:
        return f"{self.detail} [{self.code}]"


def failure(status: int, code: str, detail: str) -> ServiceError:
    return ServiceError(schemas.ProblemDetails(status=status, title=code, code=code, detail=detail))


def _refusal(answer: httpx.Response, base_url: httpx.URL) -> ServiceError:
    try:
        return ServiceError(
            schemas.ProblemDetails.model_validate_json(answer.read(), extra="ignore")
        )
    except ValidationError:
        detail = f"{base_url} answered {answer.status_code} {answer.reason_phrase}."
        return failure(answer.status_code, "unexpected_answer", detail)


@contextmanager
def exchange(
    http: httpx.Client,
    method: str,
    url: str,
    body: Payload | None,
    progress: Callable[[int, int], None] | None,
    headers: dict[str, str],
) -> Iterator[httpx.Response]:
    """A successful answer, whose body is still to be read."""
    answer = None
    try:
        with ExitStack() as stack:
            sent = stack.enter_context(body.as_request(progress)) if body else {}
            sent["headers"] = sent.get("headers", {}) | headers
            answer = stack.enter_context(http.stream(method, url, **sent))
            if not answer.is_success:
                raise _refusal(answer, http.base_url)
            yield answer
    except httpx.TransportError as error:
        if answer is not None:
            detail = f"The answer broke off before its end ({error}). Send the request again."
            raise failure(answer.status_code, "incomplete_answer", detail) from error
        detail = f"No answer from {http.base_url} ({error}). Is the service running?"
        raise failure(0, "unreachable", detail) from error


@contextmanager
def whole_file(path: Path) -> Iterator[BinaryIO]:
    """The file appears only once all of it is written, so that a part never passes for all."""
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
