"""Cross-conformal prediction intervals (Vovk 2015)."""

import math
from dataclasses import dataclass
from typing import Self

import numpy as np

from leastwise.engine.arrays import Floats
from leastwise.engine.method import Columns
from leastwise.engine.record import Record, RecordReader
from leastwise.engine.results import HeldOut


@dataclass(frozen=True)
class Calibration:
    scores: Floats  # sorted √w·|r| of held-out rows

    @classmethod
    def of(cls, held_out: HeldOut) -> Self:
        scores = np.abs(held_out.rows.y - held_out.predictions) * np.sqrt(held_out.rows.w)
        return cls(np.sort(scores[np.isfinite(scores)]))

    def rank(self, level: float) -> int:
        return max(1, math.ceil((len(self.scores) + 1) * level - 1e-9))

    def bounds(self, weights: Floats | float, predictions: Floats, level: float) -> Columns:
        half = self.scores[self.rank(level) - 1] / np.sqrt(weights)
        return {"lower": predictions - half, "upper": predictions + half}

    def record(self) -> Record:
        return {"scores": self.scores}

    @classmethod
    def restore(cls, stored: RecordReader) -> Self:
        scores = stored.floats("scores", None)
        stored.require((np.diff(scores, prepend=0) >= 0).all(), "scores")
        return cls(scores)
