"""What fitting and explaining give, in the same shapes for every method."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from pydantic import BaseModel, ConfigDict, Field

from leastwise.core.errors import Note
from leastwise.engine.arrays import Floats, Indices
from leastwise.engine.data.rows import Rows, concatenate
from leastwise.engine.inference.table import Inference
from leastwise.engine.linalg.lines import LinearFits
from leastwise.engine.record import Recorded, RecordReader
from leastwise.engine.resampling.errors import pooled_errors
from leastwise.engine.response.family import GAUSSIAN, Family
from leastwise.engine.response.limits import UNLIMITED, Domain
from leastwise.engine.response.links import IDENTITY, Link


@dataclass(frozen=True)
class ModelForm:
    """The functional form of a fit: how its sum relates to the target, and what it minimised."""

    link: Link = IDENTITY  # the transform of the target, on whose scale `Fit.variance` holds
    family: Family = GAUSSIAN  # which has a link of its own
    domain: Domain = UNLIMITED  # outside which there is no prediction and no bound
    has_constant: bool = True  # whether it has a level of its own, so that R² is from the mean

    @property
    def sum_link(self) -> Link:
        """The scale on which the parts add up, which is the transform's or else the family's."""
        return self.family.link if self.link == IDENTITY else self.link


@dataclass(frozen=True)
class Path(Recorded):
    """Errors, and coefficients where the method has them, for each value tried. NaN is unknown."""

    values: Floats
    lines: LinearFits | None
    rss: Floats  # on the training rows
    cv_mse: Floats
    cv_se: Floats
    chosen: int
    weight: float  # of the training rows, which turns `rss` into a mean

    @classmethod
    def unscored(cls, value: float, weight: float) -> "Path":
        """Make the path of one value, whose errors are not known."""
        unknown = np.full(1, np.nan)
        return cls(np.array([value], float), None, unknown, unknown, unknown, 0, weight)

    @classmethod
    def restore(cls, stored: RecordReader, n_terms: int) -> "Path":
        values, lines = stored.floats("values", None), None
        stored.require((values >= 0).all(), "values")
        if stored.has("lines"):
            lines = LinearFits.restore(stored.part("lines"), len(values), n_terms)
        rss, cv_mse, cv_se = (
            stored.floats(key, len(values), finite=False) for key in ("rss", "cv_mse", "cv_se")
        )
        chosen, weight = stored.count("chosen", len(values)), stored.number("weight", 1e-300)
        return cls(values, lines, rss, cv_mse, cv_se, chosen, weight)


@dataclass(frozen=True)
class HeldOut:
    """A sample of rows, each predicted in the target's own units by a fit that never saw it."""

    rows: Rows
    predictions: Floats
    # Of those fits at those rows, as `Fit.variance`. None: it follows from the final fit's.
    variance: Floats | None = None
    ahead: Floats | None = None  # `Assignment.ahead`, where folds follow the rows' times
    noise_scale: Floats | float = 1.0  # as `Keyed.noise_scale`

    @classmethod
    def joined(cls, parts: Sequence["HeldOut"]) -> "HeldOut":
        def join(arrays: list[Floats | None]) -> Floats | None:
            present = [array for array in arrays if array is not None]
            return np.concatenate(present) if len(present) == len(parts) else None

        return cls(
            concatenate(part.rows for part in parts),
            np.concatenate([part.predictions for part in parts]),
            join([part.variance for part in parts]),
            join([part.ahead for part in parts]),
        )

    def take(self, index: Indices) -> "HeldOut":
        variance, ahead = (None if a is None else a[index] for a in (self.variance, self.ahead))
        return HeldOut(self.rows.take(index), self.predictions[index], variance, ahead)

    def error(self, family: Family = GAUSSIAN) -> tuple[float, float]:
        """Compute the mean loss of the rows that have one, and its standard error."""
        losses = family.loss(self.rows.y, self.predictions)
        known = np.isfinite(losses)
        mean, error = pooled_errors(losses[known, None], self.rows.w[known])
        return float(mean[0]), float(error[0])

    def errors(self, link: Link) -> Floats:
        """Compute the standardised residuals on the scale of the link. `variance` must be set."""
        assert self.variance is not None
        errors = link.forward(self.rows.y) - link.forward(self.predictions)
        return errors / np.sqrt(1 / self.rows.w + self.variance) / self.noise_scale


@dataclass(frozen=True)
class Refit:
    """A method fitted to one resample, at each value of its tunable."""

    predict: Callable[[Floats], Floats]  # rows × values
    train_mse: Floats
    coefficients: Floats | None = None  # values × terms


class Effect(BaseModel):
    """One part of an additive model."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)

    name: str
    importance: float = Field(description="The standard deviation of its contribution.")
    df: float = Field(description="Its effective degrees of freedom.")


@dataclass(frozen=True)
class Description:
    """A fit's own part of the report."""

    inference: Inference | None = None
    effects: list[Effect] | None = None  # most important first
    exact_rss: float | None = None  # where it is known better than a pass in float64 would find it
    notes: list[Note] = field(default_factory=list)
    added_loss: float | None = None  # what an update adds to a family's loss, on all the rows
    options: dict[str, Any] = field(default_factory=dict)  # of the method, that the rows settled
