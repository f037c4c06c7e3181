"""The indicator of a missing cell, which gives being missing an effect of its own."""

from dataclasses import dataclass

import numpy as np

from leastwise.engine.arrays import Floats
from leastwise.engine.predictor.expression import Expression, where
from leastwise.features.frame.frame import Frame, any_of
from leastwise.features.terms.base import Term
from leastwise.features.terms.levels import MISSING_LABEL


@dataclass(frozen=True)
class Gap(Term):
    """A term of the expanded view, for each column that had gaps in the training rows."""

    of: Term  # a term that reads the column

    kind = "gap"

    @property
    def name(self) -> str:
        return f"{self.column}={MISSING_LABEL}"

    @property
    def is_spare(self) -> bool:
        return True

    def raw(self, rows: Frame) -> Floats:
        gaps = any_of(map(rows.gaps.get, self.of.inputs))
        return np.zeros(len(rows)) if gaps is None else gaps.astype(float)

    def expression(self) -> Expression:
        return where(self.is_missing(), 1.0, 0.0)

    def is_missing(self) -> Expression:
        return self.of.is_missing()
