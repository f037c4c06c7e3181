"""The options that choose a fit's loss, and the directions that its predictions must keep."""

from typing import Any, Literal, Self

import numpy as np
from pydantic import Field, model_validator

from leastwise.core.errors import Fix, InvalidRequest, listed, quoted
from leastwise.engine.arrays import Floats
from leastwise.engine.data.design import Design
from leastwise.engine.options import Options, refusal
from leastwise.engine.response.family import (
    GAUSSIAN,
    Binomial,
    Family,
    Gamma,
    Gaussian,
    Poisson,
    Tweedie,
)
from leastwise.engine.response.robust import Huber, Quantile

FAMILIES: dict[str, type[Family]] = {
    kind.name: kind for kind in (Gaussian, Poisson, Gamma, Tweedie, Binomial, Huber, Quantile)
}
FamilyName = Literal[*FAMILIES]  # type: ignore[valid-type]
EVERY_COLUMN = "*"


def _optional(description: str, **bounds: Any) -> Any:
    """Declare an option that is left out of a dump until it is set."""
    return Field(None, description=description, exclude_if=lambda value: value is None, **bounds)


class FamilyOptions(Options):
    """The options of a method that takes a family, and of the candidates for one."""

    family: Literal[FamilyName, "auto"] | None = _optional(
        "What is minimised: `poisson` for counts, `gamma` or `tweedie` for amounts, `binomial` for "
        "shares, `huber` against outliers. By default `gaussian`, but `auto` chooses."
    )
    power: float | None = _optional(
        "For `tweedie`: the power of the mean that the variance follows; 1.5.", gt=1, lt=2
    )
    quantile: float | None = _optional(
        "Predict this quantile of the target. It implies `family=quantile`.", gt=0, lt=1
    )
    increasing: list[str] | None = _optional(
        "Columns with which the prediction never falls, or `*` for every number."
    )
    decreasing: list[str] | None = _optional(
        "Columns with which the prediction never rises, or `*` for every number."
    )

    @model_validator(mode="before")
    @classmethod
    def _with_implied(cls, sent: Any) -> Any:
        """Fill in the family that a quantile implies, and the default of a family's own option."""
        if not isinstance(sent, dict):
            return sent
        if sent.get("quantile") is not None and sent.get("family") in (None, "auto"):
            return sent | {"family": "quantile"}
        if sent.get("family") == "quantile" and sent.get("quantile") is None:
            return sent | {"quantile": Quantile.level}
        if sent.get("family") == "tweedie" and sent.get("power") is None:
            return sent | {"power": Tweedie.power}
        return sent

    @model_validator(mode="after")
    def _of_one_family(self) -> Self:
        for option, owner in ("power", "tweedie"), ("quantile", "quantile"):
            if getattr(self, option) is not None and self.family != owner:
                raise _clash(option, f"is for family={owner}", Fix("family", owner))
        transform = getattr(self, "transform", None)
        if self.objective != GAUSSIAN and transform not in (None, "none", "auto"):
            reason = f"cannot go with family={self.family}, which fits the target as it is"
            raise _clash("transform", reason, Fix("family"))
        if both := set(self.increasing or ()) & set(self.decreasing or ()):
            raise _clash("decreasing", f"and `increasing` both name {listed(sorted(both))}")
        return self

    @property
    def objective(self) -> Family:
        """The family that the options name. It is the Gaussian until `auto` has been settled."""
        if self.power is not None:
            return Tweedie(self.power)
        if self.quantile is not None:
            return Quantile(level=self.quantile)
        return FAMILIES[self.family]() if self.family in FAMILIES else GAUSSIAN

    @property
    def is_constrained(self) -> bool:
        return bool(self.increasing or self.decreasing)

    def signs(self, design: Design) -> Floats:
        """Give each column the sign that its effect must have: 1, −1, or 0 for any.

        A name wins over `*`, which stands for every feature that is a number or a date.
        """
        signs = np.zeros(len(design.names))
        if not self.is_constrained:
            return signs
        asked = [(name, "increasing", 1) for name in self.increasing or ()]
        asked += [(name, "decreasing", -1) for name in self.decreasing or ()]
        slopes = design.slopes or [{name: 1.0} for name in design.unkeyed.names]
        ordered = list(dict.fromkeys(name for own in slopes for name in own))
        for name, option, sign in sorted(asked, key=lambda item: item[0] != EVERY_COLUMN):
            if name != EVERY_COLUMN and name not in ordered:
                reason = f"names {quoted(name)}, which is not a feature that is a number or a date"
                raise _clash(option, reason + f" ({listed(ordered)} are)" * bool(ordered))
            for column, own in enumerate(slopes):
                for feature in own if name == EVERY_COLUMN else own.keys() & {name}:
                    if np.isnan(own[feature]):
                        term = quoted(design.names[column])
                        reason = f"cannot hold for {quoted(feature)} beside the term {term}"
                        raise _clash(option, reason, Fix("method", "additive"))
                    signs[column] = sign * own[feature]
        return signs


def _clash(option: str, reason: str, *fixes: Fix) -> InvalidRequest:
    return refusal(option, reason, "Correct it, or leave it out", *fixes, Fix(option))
