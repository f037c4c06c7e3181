"""The options that give each row a weight, a group, a time or a true value."""

from typing import Annotated, Any

import numpy as np
from pydantic import Discriminator, Field, Tag, ValidatorFunctionWrapHandler, WrapValidator

from leastwise.engine.arrays import Floats
from leastwise.engine.options import Options
from leastwise.features.options import Roles
from leastwise.models.options.sent import SentOptions
from leastwise.tables.formats.records import is_long

_NO_ROLES = Roles()


def _as_vector(value: Any, check: ValidatorFunctionWrapHandler) -> Floats:
    if not isinstance(value, np.ndarray):
        return np.array(check(value), dtype=np.float64)
    if value.ndim > 1:
        raise ValueError("it must be a flat list, with one number for each row")
    return value


def _numbers_form(value: Any) -> str:
    return "name" if isinstance(value, str) else "list"


def _groups_form(value: Any) -> str:
    """Tell labels from numbers, which arrive as an array unless a float would round one."""
    if isinstance(value, list) and any(isinstance(cell, str) or is_long(cell) for cell in value):
        return "labels"
    return _numbers_form(value)


FiniteNumbers = Annotated[
    list[Annotated[float, Field(allow_inf_nan=False)]], Field(min_length=1, fail_fast=True)
]
# It validates to a numpy array, and takes one as it is.
NumberList = Annotated[FiniteNumbers, WrapValidator(_as_vector)]

_Name = Annotated[str, Tag("name")]
_Numbers = Annotated[NumberList, Tag("list")]
_Labels = Annotated[list[str | int | float], Field(min_length=1, fail_fast=True), Tag("labels")]
_PerRow = Annotated[_Name | _Numbers, Discriminator(_numbers_form)]


class Weights(Options):
    """The option that weights the rows."""

    weights: _PerRow | None = Field(None, description="Each row's precision: a column, or a list.")


class Groups(Options):
    """The option that keeps rows together in folds."""

    groups: Annotated[_Name | _Numbers | _Labels, Discriminator(_groups_form)] | None = Field(
        None, description="Rows of one group stay in one fold: a column, or a list."
    )


class Time(Options):
    """The option that orders the rows in time."""

    time: str | None = Field(
        None,
        description="The column of dates or numbers that orders the rows, for a model that will "
        "predict later ones. It implies `split=time`, and stays a feature.",
    )


class Truth(Options):
    """The option that gives the noise-free targets."""

    truth: _PerRow | None = Field(None, description="The noise-free targets: a column, or a list.")


def take_roles(sent: SentOptions, *kinds: type[Options]) -> Roles:
    taken = (vars(sent.take(kind)).items() for kind in kinds)
    given = {name: value for own in taken for name, value in own if value is not None}
    return Roles(**given) if given else _NO_ROLES
