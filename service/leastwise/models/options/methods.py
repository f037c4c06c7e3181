"""The options that name a method, or the candidates to choose one from."""

from collections.abc import Sequence
from typing import Annotated, Any, Literal

import orjson
from pydantic import BeforeValidator, Field

from leastwise.core.errors import Fix, InvalidRequest, Location
from leastwise.engine.additive.method import Pairs, Smoothing
from leastwise.engine.methods import METHODS, Method
from leastwise.engine.options import Options, refusal
from leastwise.engine.response.limits import Limits
from leastwise.engine.response.links import Transform
from leastwise.engine.response.options import FamilyOptions
from leastwise.features.options import Keys
from leastwise.models.options.sent import SentOptions, fields_of

MethodName = Literal[*METHODS]  # type: ignore[valid-type]
_MOST_CANDIDATES = 100
_OF_ADDITIVE = {"pairs", "smoothing"}
# A kernel takes long to test in full, so a study has to name it.
_STUDIED = [name for name in METHODS if name not in ("blend", "kernel")]
# The other lines win only by chance, as lasso or ridge does the same job, and lwlr cannot be read.
_OF_AUTO = ["ols", "ridge", "lasso", "subset", "additive", "blend"]


class Named(Options):
    """The option that names one method."""

    method: MethodName = Field("ols", description="How to fit.")


class NamedOrAuto(Options):
    """The option that names one method, or leaves the choice open."""

    method: Literal[MethodName, "auto"] = Field(
        "ols", description="How to fit. `auto` compares the methods and fits the winner."
    )


def _from_json_text(value: Any) -> Any:
    """Read candidates from a query string: one JSON list, or a name or a JSON object each."""

    def parsed(item: Any) -> Any:
        is_json = isinstance(item, str) and item.lstrip()[:1] in tuple('[{"')
        return orjson.loads(item) if is_json else item

    value = parsed(value)
    return [parsed(item) for item in value] if isinstance(value, list) else [value]


class Candidates(FamilyOptions):
    """The methods to compare, and the options that they all get."""

    candidates: Annotated[
        list[str | dict[str, Any]],
        Field(min_length=1, max_length=_MOST_CANDIDATES),
        BeforeValidator(_from_json_text),
    ] = Field(
        [*_STUDIED],
        description="Method names, or objects of a method's options. By default `auto` has "
        f"{', '.join(_OF_AUTO)}; a study has all but `blend` and `kernel`.",
    )
    intercept: bool = Field(True, description=fields_of(Method)["intercept"].description)
    transform: Transform | Literal["auto"] | None = Field(
        None,
        description="Of the target, for every candidate. By default `auto`; in a study, its own.",
    )
    limits: Limits | None = Field(
        None, description="For every candidate. By default `learned`, but in a study its own."
    )
    pairs: Pairs = Field("auto", description="As for `additive`, where it is a candidate.")
    smoothing: Smoothing = Field(1.0, description="As for `additive`, where it is a candidate.")

    def methods(self, usual: Sequence[str] = _STUDIED) -> list[Method]:
        """Make each candidate. By default, those that cannot take the family are left out."""
        items = self.candidates
        if "candidates" not in self.model_fields_set:
            items = [name for name in usual if _takes_family(name) or not self._family_options]
        found = [self._method(item, ["candidates", i]) for i, item in enumerate(items)]
        for name in sorted(self.model_fields_set & _OF_ADDITIVE):
            if not any(method.method == "additive" for method in found):
                reason = "is an option of additive, which is not among the `candidates`"
                raise refusal(name, reason, "Leave it out", Fix(name))
        return found

    def for_auto(self) -> list[Method]:
        """Make the candidates of `auto`, which also choose their limits, family and transform."""
        defaults = {"limits": self.limits or "learned", "family": self.family or "auto"}
        defaults["transform"] = self.transform or "auto"
        return self.model_copy(update=defaults).methods(_OF_AUTO)

    @property
    def _family_options(self) -> dict[str, Any]:
        """The options of `FamilyOptions` that only some methods can follow."""
        sent = self.model_dump(include=set(FamilyOptions.model_fields))
        return {k: v for k, v in sent.items() if k != "family" or v not in ("auto", "gaussian")}

    def _method(self, item: str | dict[str, Any], where: Location) -> Method:
        options = {"method": item} if isinstance(item, str) else item
        shared = self.model_dump(exclude={"candidates", *_OF_ADDITIVE}, exclude_none=True)
        if not _takes_family(str(options.get("method", "ols"))):
            shared.pop("family", None)
            shared |= self._family_options
        if options.get("method") == "additive":
            shared |= self.model_dump(include=_OF_ADDITIVE, exclude_unset=True)
        sent = SentOptions(shared | options, where=where)
        method = take_method(sent)
        finish(sent, method)
        return method


def _takes_family(name: str) -> bool:
    return name in METHODS and "family" in fields_of(METHODS[name])


def take_method(sent: SentOptions) -> Method:
    return sent.take(METHODS[sent.take(Named).method])


def finish(sent: SentOptions, method: Method | None) -> None:
    """Refuse an option that is left over, and say which methods would have taken it."""
    try:
        sent.finish()
    except InvalidRequest as error:
        *within, name = map(str, error.errors[0][0])
        owners = [key for key, kind in METHODS.items() if name in fields_of(kind)]
        if name in fields_of(Keys) and not within:
            detail = f"`{name}` is an option of a fit, and cannot go with this. Leave it out."
        elif owners and name != "method":
            why = "goes inside an item of `candidates`"
            if method:
                why = f"the method is {method.method}"
            detail = f"`{name}` is an option of {', '.join(owners)}, and {why}."
        else:
            raise
        fixes = [] if within else [*(Fix("method", owner) for owner in owners), Fix(name)]
        raise InvalidRequest(detail, errors=error.errors, fixes=fixes) from None
