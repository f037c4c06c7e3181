"""What tuning needs of fitted models, whatever the method."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Protocol

import numpy as np

from leastwise.engine.arrays import Floats
from leastwise.engine.data.dataset import Part
from leastwise.engine.data.rows import Rows


def scaled_residuals(rows: Rows, predictions: Floats) -> Floats:
    """√w·r, which has the same spread in every row when weights are precisions."""
    return (rows.y[:, None] - predictions) * np.sqrt(rows.w)[:, None]


@dataclass(frozen=True)
class Trial:
    """How the models did on held-out rows."""

    rss: Floats  # for each model, over rows of total weight `weight`
    weight: float
    residuals: Callable[[int], Floats]  # one model's scaled residuals on the sampled rows

    @classmethod
    def of(
        cls, rows: Rows, predictions: Floats, rss: Floats | None = None, weight: float | None = None
    ) -> "Trial":
        residuals = scaled_residuals(rows, predictions)
        return cls(
            (residuals**2).sum(axis=0) if rss is None else rss,
            float(rows.w.sum()) if weight is None else weight,
            lambda index: residuals[:, index],
        )


class Fits(Protocol):
    """One fitted model for each value of the tunable."""

    def predict(self, x: Floats) -> Floats:
        """Rows × models, NaN where there is no answer."""

    def rss(self, part: Part) -> Floats:
        """Each model's RSS on the part, or an estimate from a sample of it."""

    def test(self, part: Part) -> Trial: ...

    def only(self, index: int) -> "Fits": ...
