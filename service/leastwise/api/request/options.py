"""A request's options, from its JSON body and its query string alike, validated by pydantic."""

import difflib
from collections.abc import Iterable
from functools import cache
from typing import Annotated, Any, TypeVar

from pydantic import BaseModel, TypeAdapter, ValidationError
from pydantic.fields import FieldInfo
from starlette.requests import Request

from leastwise.core.errors import InvalidData, InvalidRequest, LeastwiseError, Location, quoted

M = TypeVar("M", bound=BaseModel)

_DATA = {"x", "y", "data"}
# The labels of a union's branches, which pydantic puts in an error's location.
_BRANCHES = {"one", "list", "word", "rows", "name", "labels", "str", "int", "constrained-int"}


@cache
def fields_of(model: type[BaseModel]) -> dict[str, FieldInfo]:
    return {field.alias or name: field for name, field in model.model_fields.items()}


@cache
def _defaults(model: type[BaseModel]) -> Any:
    return None if any(field.is_required() for field in fields_of(model).values()) else model()


@cache
def _text_adapter(model: type[BaseModel], name: str) -> TypeAdapter[Any]:
    field = fields_of(model)[name]
    annotated: Any = Annotated[field.annotation, *field.metadata, None]
    return TypeAdapter(annotated)


class SentOptions:
    """Each `take` claims the options of one model, and `finish` refuses any that are left."""

    def __init__(
        self, values: dict[str, Any], texts: Iterable[tuple[str, str]] = (), where: Location = ()
    ) -> None:
        self._values, self._where = values, where
        self._texts: dict[str, list[str]] = {}
        self._known: list[type[BaseModel]] = []
        for name, text in texts:
            self._texts.setdefault(name, []).append(text)

    def mentions(self, model: type[BaseModel]) -> bool:
        names = fields_of(model).keys()
        return not (names.isdisjoint(self._values) and names.isdisjoint(self._texts))

    def gives(self, name: str) -> bool:
        """Is this option, not yet taken, there with a value other than null?"""
        return name in self._texts or self._values.get(name) is not None

    def peek(self, name: str) -> Any:
        """An option as it was sent, which is still to be taken."""
        return self._values.get(name) or self._texts.get(name, [None])[0]

    def imply(self, name: str, value: str | bool, reason: str) -> None:
        """Set an option that follows from another."""
        sent = [self._values[name]] if name in self._values else []
        kind = TypeAdapter(type(value))
        try:
            agrees = all(
                kind.validate_python(v) == value for v in (*sent, *self._texts.get(name, ()))
            )
        except ValidationError:
            agrees = False
        if not agrees:
            message = f"{reason} means {name}={str(value).lower()}. Leave `{name}` out."
            raise InvalidRequest(message, errors=[([name], message)])
        self._values[name] = value

    def take(self, model: type[M]) -> M:
        self._known.append(model)
        if not self.mentions(model) and (defaults := _defaults(model)):
            return defaults  # type: ignore[no-any-return]
        names = fields_of(model).keys()
        chosen = {name: self._values.pop(name) for name in names & self._values.keys()}
        for name, value in chosen.items():
            if name not in _DATA:
                chosen[name] = _as_meant(model, name, value)
        for name in names & self._texts.keys():
            value = self._from_text(model, name, self._texts.pop(name))
            if not _same(chosen.setdefault(name, value), value):
                raise given_twice(name)
        try:
            return model.__pydantic_validator__.validate_python(chosen, strict=True)  # type: ignore[no-any-return]
        except ValidationError as error:
            raise invalid(error, self._where) from None

    def finish(self) -> None:
        for name in (*self._values, *self._texts):
            known = [option for model in self._known for option in fields_of(model)]
            raise unknown_option(name, known, self._where)

    def _from_text(self, model: type[BaseModel], name: str, texts: list[str]) -> Any:
        """One value if the option takes one, and otherwise a list, whose key repeats."""
        adapter, failure = _text_adapter(model, name), None
        for attempt in (texts[0], texts) if len(set(texts)) == 1 else (texts,):
            try:
                return adapter.validate_python(attempt)
            except ValidationError as error:
                failure = failure if failure and not _wants_list(failure) else error
        assert failure is not None
        if len(set(texts)) > 1 and not any(isinstance(p, int) for p in failure.errors()[0]["loc"]):
            raise given_twice(name)
        raise invalid(failure, [*self._where, name])


def query_options(request: Request, model: type[M]) -> M:
    """For a route without rows, which names `model` in `@described(query=...)`."""
    return SentOptions({}, request.query_params.multi_items()).take(model)


def unknown_option(name: str, known: Iterable[str], where: Location = ()) -> InvalidRequest:
    close = difflib.get_close_matches(name[:60], known, n=1)
    hint = f"Did you mean `{close[0]}`?" if close else "/docs lists the options."
    errors = [([*where, name[:60]], "not an option here")]
    return InvalidRequest(f"{quoted(name)} is not an option here. {hint}", errors=errors)


def given_twice(name: str) -> InvalidRequest:
    message = "is given twice with different values"
    return InvalidRequest(f"`{name}` {message}. Give it once.", errors=[([name], message)])


def _wants_list(error: ValidationError) -> bool:
    return error.errors()[0]["type"] == "list_type"


def _same(first: Any, second: Any) -> bool:
    return isinstance(first, str | float | int | list | None) and first == second


def _as_meant(model: type[BaseModel], name: str, value: Any) -> Any:
    """JSON does not tell 5.0 from 5; and one name, where a list is due, is a list of one."""
    if isinstance(value, float) and value.is_integer() and 0 <= value < 2**53:
        return int(value)
    if isinstance(value, list) and len(value) <= 10_000:
        return [_as_meant(model, name, v) if isinstance(v, float) else v for v in value]
    if isinstance(value, str) and fields_of(model)[name].annotation == list[str] | None:
        return [value]
    return value


def invalid(error: ValidationError, where: Location = ()) -> LeastwiseError:
    """Say where and why, without echoing the input."""
    reasons: dict[tuple[str | int, ...], list[str]] = {}
    for item in error.errors(include_url=False, include_input=False)[:10]:
        path = [*where, *item["loc"]]
        kept = [
            p for i, p in enumerate(path) if not i or (p not in _BRANCHES and "[" not in str(p))
        ]
        location = tuple(part[:60] if isinstance(part, str) else part for part in kept)
        reason = item["msg"].removeprefix("Value error, ").replace(" after validation", "")
        reasons.setdefault(location, []).append(reason[0].lower() + reason[1:200])
    errors = [(location, ", or ".join(found)) for location, found in reasons.items()]
    location, reason = errors[0]
    place = "".join(f"[{part}]" if isinstance(part, int) else f".{part}" for part in location)
    kind = InvalidData if location and location[0] in _DATA else InvalidRequest
    subject = f"`{place[1:]}` is not valid" if place else "The options do not go together"
    return kind(f"{subject}: {reason}.", errors=errors)
