"""What tuning needs of the models along a path, and how they did on held-out rows."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Protocol

from leastwise.engine.arrays import Floats
from leastwise.engine.data.dataset import Part
from leastwise.engine.data.rows import Rows


@dataclass(frozen=True)
class Trial:
    """The errors of a path's models on one fold's held-out rows."""

    rss: Floats  # for each model, over rows of total weight `weight`
    weight: float
    sample: Rows  # some of those rows
    predictions: Callable[[int], Floats]  # of the sample, by the model with this index
    variances: Callable[[int], Floats] | None = None  # of those predictions, as `Fit.variance`

    @classmethod
    def of(cls, rows: Rows, predictions: Floats) -> "Trial":
        """Measure rows × models of predictions."""
        rss = rows.w @ (rows.y[:, None] - predictions) ** 2
        return cls(rss, float(rows.w.sum()), rows, lambda index: predictions[:, index])


class PathFits(Protocol):
    """One fitted model for each value of the tunable."""

    def predict(self, x: Floats) -> Floats:
        """Predict rows × models, with NaN where there is no answer."""

    def rss(self, part: Part) -> Floats:
        """Compute each model's RSS on the part, or estimate it from a sample."""

    def test(self, part: Part) -> Trial: ...
