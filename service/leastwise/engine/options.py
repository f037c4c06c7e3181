"""The kinds of option that methods share, and the error that refuses an option."""

from typing import Annotated, Any, Literal, TypeVar

from pydantic import BaseModel, ConfigDict, Discriminator, Field, Tag

from leastwise.core.errors import Fix, InvalidRequest

T = TypeVar("T")


class Options(BaseModel):
    """A group of options, which is frozen and refuses unknown names."""

    model_config = ConfigDict(
        extra="forbid", frozen=True, allow_inf_nan=False, serialize_by_alias=True, defer_build=True
    )


def refusal(option: str, reason: str, remedy: str, *fixes: Fix) -> InvalidRequest:
    """Make the error that reads "`option` reason. Remedy.", and that points at the option."""
    message = f"`{option}` {reason}. {remedy}."
    return InvalidRequest(message, errors=[([option], reason)], fixes=fixes)


def _form(value: Any) -> str:
    return "list" if isinstance(value, list) else "word" if value == "auto" else "one"


# One value, a list to choose from by cross-validation, or a grid drawn from the data.
Tunable = Annotated[
    Annotated[T, Tag("one")]
    | Annotated[list[T], Field(min_length=1), Tag("list")]
    | Annotated[Literal["auto"], Tag("word")],
    Discriminator(_form),
]

Penalty = Annotated[float, Field(ge=0, le=1e300)]
Positive = Annotated[float, Field(gt=0, le=1e300)]
Count = Annotated[int, Field(ge=0, le=1_000_000)]
Seed = Annotated[int, Field(ge=0, lt=2**63, description="Seeds every random choice.")]
