"""What can go wrong, and what is worth telling, in the user's terms."""

import errno
from collections.abc import Sequence
from typing import Any, ClassVar, NamedTuple

from pydantic import BaseModel, ConfigDict

Location = Sequence[str | int]
NO_DISK = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)  # the system's ways to say that it is full


class Note(BaseModel):
    """Something that was decided for the caller, or that limits the answer."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    code: str
    message: str


class Fix(NamedTuple):
    """A change to one option that, on its own, gets a request past an error."""

    option: str
    value: Any = None  # as in a JSON body; None leaves the option out
    adds: bool = False  # `value` is one more item of the list that the request has
    kept: tuple[Any, ...] = ()  # that list, which the front fills in

    @property
    def whole_value(self) -> Any:
        return [*self.kept, self.value] if self.adds else self.value


class LeastwiseError(Exception):
    """An error of the caller's. `detail` gives the cause and the remedy, and `code` is stable."""

    code: ClassVar[str]

    def __init__(
        self,
        detail: str,
        *,
        columns: Sequence[str] = (),
        errors: Sequence[tuple[Location, str]] = (),
        fixes: Sequence[Fix] = (),
    ) -> None:
        super().__init__(detail)
        self.detail = detail
        self.columns = list(columns)
        self.errors = list(errors)
        self.fixes = list(fixes)


class InvalidRequest(LeastwiseError):
    code = "invalid_request"


class InvalidData(LeastwiseError):
    code = "invalid_data"


class SingularMatrix(LeastwiseError):
    code = "singular_matrix"


class LimitExceeded(LeastwiseError):
    code = "limit_exceeded"


class BodyTooLarge(LeastwiseError):
    code = "body_too_large"


class UnsupportedMediaType(LeastwiseError):
    code = "unsupported_media_type"


class Busy(LeastwiseError):
    code = "busy"


class Unauthorized(LeastwiseError):
    code = "unauthorized"


class Forbidden(LeastwiseError):
    code = "forbidden"


class NotFound(LeastwiseError):
    code = "not_found"


class ModelNotFound(LeastwiseError):
    code = "model_not_found"


class JobNotFound(LeastwiseError):
    code = "job_not_found"


class NoEarlierModel(LeastwiseError):
    code = "no_earlier_model"


class ModelInUse(LeastwiseError):
    code = "model_in_use"


class AliasMoved(LeastwiseError):
    code = "alias_moved"


class RegistryFull(LeastwiseError):
    code = "registry_full"


class StoreUnavailable(LeastwiseError):
    code = "store_unavailable"


def quoted(text: object, limit: int = 60) -> str:
    """Quote a user's name or cell, cut short so that errors never echo bulk input."""
    shown = str(text)
    return repr(shown if len(shown) <= limit else shown[:limit] + "…")


def listed(items: Sequence[object], limit: int = 8) -> str:
    """List the first few names (quoted) or numbers, and say how many more there are."""
    shown = ", ".join(quoted(i) if isinstance(i, str) else str(i) for i in items[:limit])
    return shown if len(items) <= limit else f"{shown} and {len(items) - limit:,} more"


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}" + ("" if count == 1 else "s")
