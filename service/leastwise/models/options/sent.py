"""Options as they were sent, as values or as text, and their validation by pydantic."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from functools import cache
from typing import Annotated, Any, TypeVar

from pydantic import BaseModel, TypeAdapter, ValidationError
from pydantic.fields import FieldInfo

from leastwise.core.errors import (
    Fix,
    InvalidData,
    InvalidRequest,
    LeastwiseError,
    Location,
    quoted,
)
from leastwise.core.suggestions import near_miss
from leastwise.engine.options import refusal

M = TypeVar("M", bound=BaseModel)

_ROWS = {"x", "y", "data"}
# The labels of a union's branches, which pydantic puts in an error's location.
_BRANCHES = {"one", "list", "word", "rows", "name", "labels", "str", "int", "constrained-int"}


@cache
def fields_of(model: type[BaseModel]) -> dict[str, FieldInfo]:
    """Give the model's fields, under the names that callers use."""
    return {field.alias or name: field for name, field in model.model_fields.items()}


@cache
def _all_defaults(model: type[BaseModel]) -> Any:
    return None if any(field.is_required() for field in fields_of(model).values()) else model()


@cache
def _text_adapter(model: type[BaseModel], name: str) -> TypeAdapter[Any]:
    field = fields_of(model)[name]
    annotated: Any = Annotated[field.annotation, *field.metadata, None]
    return TypeAdapter(annotated)


class SentOptions:
    """Options that wait to be validated.

    `values` are typed as in JSON, and `texts` are the pairs of a query string or a command line.
    Each `take` claims the options of one model, and `finish` refuses any that are left.
    `defaults` replace a model's own, and need not be claimed.
    """

    __slots__ = ("_known", "_texts", "_values", "_where", "defaults")

    def __init__(
        self,
        values: dict[str, Any],
        texts: Iterable[tuple[str, str]] = (),
        *,
        defaults: dict[str, Any] | None = None,
        where: Location = (),
    ) -> None:
        self._values, self._where, self.defaults = values, where, defaults or {}
        self._texts: dict[str, list[str]] = {}
        self._known: list[type[BaseModel]] = []
        for name, text in texts:
            self._texts.setdefault(name, []).append(text)

    def copy(self) -> "SentOptions":
        other = SentOptions(dict(self._values), defaults=dict(self.defaults), where=self._where)
        other._texts, other._known = dict(self._texts), list(self._known)
        return other

    def mentions(self, model: type[BaseModel]) -> bool:
        names = fields_of(model).keys()
        return not (names.isdisjoint(self._values) and names.isdisjoint(self._texts))

    def peek(self, name: str) -> Any:
        """Give an option that is still to be taken, as it was sent."""
        return self._values[name] if name in self._values else self._texts.get(name, [None])[0]

    def imply(self, name: str, value: str | bool, reason: str) -> None:
        """Set an option that follows from another, and refuse any other value for it."""
        sent = [self._values[name]] if name in self._values else []
        if not all(_means(one, value) for one in (*sent, *self._texts.get(name, ()))):
            message = f"{reason} means {name}={str(value).lower()}. Leave `{name}` out."
            raise InvalidRequest(message, errors=[([name], message)], fixes=[Fix(name)])
        self._values[name] = value

    def take(self, model: type[M]) -> M:
        """Claim the options that are the model's fields, and validate them."""
        self._known.append(model)
        names = fields_of(model).keys()
        is_untouched = not self.mentions(model) and names.isdisjoint(self.defaults)
        if is_untouched and (defaults := _all_defaults(model)):
            return defaults  # type: ignore[no-any-return]
        chosen = {name: self._values.pop(name) for name in names & self._values.keys()}
        for name in chosen.keys() - _ROWS:
            chosen[name] = _as_meant(model, name, chosen[name])
        for name in names & self._texts.keys():
            value = self._from_text(model, name, self._texts.pop(name))
            if not _same(chosen.setdefault(name, value), value):
                raise given_twice(name)
        for name in names & self.defaults.keys():
            chosen.setdefault(name, self.defaults[name])
        try:
            return model.__pydantic_validator__.validate_python(chosen, strict=True)  # type: ignore[no-any-return]
        except ValidationError as error:
            raise invalid(error, self._where) from None

    def finish(self) -> None:
        """Refuse an option that nothing has taken."""
        if (name := next(iter(self._values or self._texts), None)) is not None:
            known = [option for model in self._known for option in fields_of(model)]
            raise unknown_option(name, known, self._where)

    @contextmanager
    def checking_fixes(
        self, parse: Callable[["SentOptions"], object] | None = None
    ) -> Iterator[None]:
        """Fit the fixes of an error to the options that are here now.

        Code that raises does not know the request. So a fix is dropped if it changes nothing, or
        if `parse` refuses its value beside the other options. By default that takes the models
        that the block took. Leaving an option out is always a step forward, so that stays.
        """
        sent = self.copy()
        try:
            yield
        except LeastwiseError as error:
            fixes = (fix._replace(kept=sent._items(fix)) for fix in error.fixes)
            check = parse or self._take_the_same
            error.fixes = [fix for fix in fixes if sent._is_helped_by(fix, check)]
            raise

    def _take_the_same(self, other: "SentOptions") -> None:
        for model in self._known[len(other._known) :]:
            other.take(model)
        other.finish()

    def _items(self, fix: Fix) -> tuple[Any, ...]:
        sent = self._values.get(fix.option) or self._texts.get(fix.option, []) if fix.adds else []
        return tuple(sent) if isinstance(sent, list) else (sent,)

    def _is_helped_by(self, fix: Fix, parse: Callable[["SentOptions"], object]) -> bool:
        if fix.value is None:
            return fix.option in self._values or fix.option in self._texts
        if any(_means(sent, fix.value) for sent in fix.kept or [self.peek(fix.option)]):
            return False
        changed = self.copy()
        changed._texts.pop(fix.option, None)
        changed._values[fix.option] = fix.whole_value
        try:
            parse(changed)
        except LeastwiseError:
            return False
        return True

    def _from_text(self, model: type[BaseModel], name: str, texts: list[str]) -> Any:
        """Parse one value if the option takes one, and otherwise a list, whose key repeats."""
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


def unknown_option(name: str, known: Iterable[str], where: Location = ()) -> InvalidRequest:
    close = near_miss(name, known)
    hint = f"Did you mean `{close}`?" if close else "/docs lists the options."
    return InvalidRequest(
        f"{quoted(name)} is not an option here. {hint}",
        errors=[([*where, name[:60]], "not an option here")],
        # Leaving out a misspelt option would hide the mistake.
        fixes=[] if close or where or len(name) > 60 else [Fix(name)],
    )


def given_twice(name: str) -> InvalidRequest:
    return refusal(name, "is given twice with different values", "Give it once")


def _means(sent: Any, value: Any) -> bool:
    """Tell whether `sent`, which may be text, stands for `value`."""
    try:
        return bool(TypeAdapter(type(value)).validate_python(sent) == value)
    except ValidationError:
        return False


def _wants_list(error: ValidationError) -> bool:
    return error.errors()[0]["type"] == "list_type"


def _same(first: Any, second: Any) -> bool:
    return isinstance(first, str | float | int | list | None) and first == second


def _as_meant(model: type[BaseModel], name: str, value: Any) -> Any:
    """Read 5.0 as 5, which JSON does not tell apart, and one name as a list where one is due."""
    if isinstance(value, float) and value.is_integer() and 0 <= value < 2**53:
        return int(value)
    if isinstance(value, list) and len(value) <= 10_000:
        return [_as_meant(model, name, v) if isinstance(v, float) else v for v in value]
    if isinstance(value, str) and fields_of(model)[name].annotation == list[str] | None:
        return [value]
    return value


def invalid(error: ValidationError, where: Location = ()) -> LeastwiseError:
    """Turn pydantic's error into ours, which says where and why without echoing the input."""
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
    kind = InvalidData if location and location[0] in _ROWS else InvalidRequest
    subject = f"`{place[1:]}` is not valid" if place else "The options do not go together"
    return kind(f"{subject}: {reason}.", errors=errors)
