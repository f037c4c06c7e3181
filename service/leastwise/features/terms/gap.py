"""Whether a cell is missing, so that being missing has an effect of its own."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from leastwise.engine.arrays import Floats
from leastwise.engine.data.design import PenaltyKind
from leastwise.engine.predictor.expression import Expression, where
from leastwise.features.frame.values import Values, any_of
from leastwise.features.terms.base import Term
from leastwise.features.terms.levels import MISSING_LABEL


@dataclass(frozen=True)
class Gap(Term):
    """The expanded view adds one for each column that had gaps in the training rows."""

    of: Term  # a term that reads the column

    kind = "gap"

    @property
    def name(self) -> str:
        return f"{self.column}={MISSING_LABEL}"

    @property
    def penalty(self) -> PenaltyKind:
        return "line"

    @property
    def is_spare(self) -> bool:
        return True

    def observe(self, rows: Values) -> None:
        return None

    def learned(self, observed: None) -> Self:
        return self

    def raw(self, rows: Values) -> Floats:
        gaps = any_of(map(rows.gaps.get, self.of.inputs))
        return np.zeros(len(rows)) if gaps is None else gaps.astype(float)

    def write(self, raw: Floats, slots: Sequence[int], out: Floats) -> None:
        out[:, 0] = raw

    def expression(self) -> Expression:
        return where(self.is_missing(), 1.0, 0.0)

    def is_missing(self) -> Expression:
        return self.of.is_missing()
