"""A model's parts as users see them: in the target's own units, with dates and labels.

A part's effect is how far it alone moves the prediction from the baseline.
"""

from dataclasses import dataclass
from typing import Literal

from leastwise.engine.arrays import Floats, Indices
from leastwise.engine.results import Effect

Unit = Literal["number", "date", "day of year", "level"]


@dataclass(frozen=True)
class ShownAxis:
    """The values of one feature along which an effect is drawn."""

    name: str
    unit: Unit
    slots: Indices  # those within the training rows' range
    points: Floats  # their knots or codes
    labels: list[str] | None  # of levels


@dataclass(frozen=True)
class ShownPart:
    """The effect of one feature or one pair, in the target's units."""

    summary: Effect
    axes: list[ShownAxis]
    effect: Floats
    # For a single feature, one entry for each point and a last one for a missing value.
    band: tuple[Floats, Floats] | None = None
    rows: Floats | None = None


@dataclass(frozen=True)
class ShownTogether:
    """What a blend adds to its curves and pairs, which has too many dimensions to draw."""

    summary: Effect
    share: float  # of the sum of every effect's squared importance
    features: list[str]  # most relevant first
    relevance: Floats  # each one's share of how much the part changes; they sum to 1


@dataclass(frozen=True)
class Shown:
    """All of a model's effects, ready to be listed or drawn."""

    baseline: float  # the prediction when every part is at its average
    parts: list[ShownPart]  # most important first
    together: ShownTogether | None = None  # in the report's effects, it is ranked among the parts
