"""The members that were fitted together, as arrays with an entry for each."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
import scipy

from leastwise.core.caching import cached_property
from leastwise.engine.arrays import Floats, Indices, Mask
from leastwise.engine.data.design import Design
from leastwise.engine.data.rows import Rows
from leastwise.engine.facets import Columns, ExactInference
from leastwise.engine.inference.whitening import cooks_distance
from leastwise.engine.method import Fit, Method
from leastwise.engine.predictor.switch import DotByLevel
from leastwise.engine.record import Record, Recorded, RecordReader
from leastwise.engine.response.links import Link, restore_link
from leastwise.engine.results import ModelForm


@dataclass(frozen=True)
class Lines(Recorded):
    """Many members' lines, with an entry for each in every array."""

    origins: Floats  # a point on each line: the terms, and last the target
    means: Floats  # of the terms
    coefficients: Floats
    # The fit's variance at x, over σ², is base + ‖(x − origin)·root‖².
    roots: Floats
    base: Floats
    corrections: Floats
    rss: Floats
    df: Floats  # of the residuals, for least squares
    counts: Floats
    values: Floats  # of the method's tunable

    @classmethod
    def joined(cls, parts: Sequence[Self]) -> Self:
        return cls(*map(np.concatenate, zip(*(vars(part).values() for part in parts), strict=True)))

    def take(self, kept: Mask) -> Self:
        return type(self)(*(array[kept] for array in vars(self).values()))


@dataclass(frozen=True)
class MemberLines(ExactInference, Fit):
    """The lines of many members. Each row ends with the code of a level that has one here."""

    design: Design  # without the key
    link: Link
    slots: Indices  # for each level, its place in `lines`
    lines: Lines

    @cached_property
    def form(self) -> ModelForm:
        return ModelForm(self.link)

    @cached_property
    def predictor(self) -> DotByLevel:
        lines, names = self.lines, self.design.owners or self.design.names
        return DotByLevel(
            self.slots,
            lines.origins,
            lines.coefficients,
            lines.means,
            names,
            self.link,
            lines.corrections,
        )

    def variance(self, x: Floats) -> Floats:
        def variances(distances: Floats, places: Indices) -> Floats:
            white = np.vecmat(distances, self.lines.roots[places])
            return self.lines.base[places] + np.vecdot(white, white)

        return self.predictor.in_blocks(variances, x, x.shape[1] ** 2)

    def require_exact_interval(self) -> None:
        """A member has a line here only if it has degrees of freedom left."""

    def exact_interval(self, x: Floats, weights: Floats | float, level: float) -> Columns:
        places, centre = self.predictor.slots_of(x), self.predictor.sums(x)
        df, which = np.unique(self.lines.df[places], return_inverse=True)
        quantiles = -scipy.special.stdtrit(df, (1 - level) / 2)[which]
        noise = self.lines.rss[places] / df[which]
        half = quantiles * np.sqrt(noise * (1 / weights + self.variance(x)))
        lower, upper = self.link.inverse(centre - half), self.link.inverse(centre + half)
        return {"lower": lower, "upper": upper}

    def diagnostics(self, rows: Rows) -> Columns:
        lines, places = self.lines, self.predictor.slots_of(rows.x)
        residuals = self.link.forward(rows.y) - self.predictor.sums(rows.x)
        leverage = rows.w * self.variance(rows.x)
        unit = ((lines.counts - lines.df) * lines.rss / lines.df)[places]
        distance = cooks_distance(leverage, rows.w * residuals**2, unit)
        return {"residuals": residuals, "leverage": leverage, "cooks_distance": distance}

    def record(self) -> Record:
        return {"transform": self.link.name, "slots": self.slots} | self.lines.record()

    @classmethod
    def restore(cls, stored: RecordReader, method: Method, design: Design) -> Self:
        terms = len(design.unkeyed.names)
        count = len(origins := stored.floats("origins", None, terms + 1))
        keys = "base", "corrections", "rss", "df", "counts", "values"
        numbers = {key: stored.floats(key, count) for key in keys}
        for key, array in numbers.items():
            stored.require((array >= (key == "df" and method.has_exact_intervals)).all(), key)
        lines = Lines(
            origins,
            stored.floats("means", count, terms),
            stored.floats("coefficients", count, terms),
            stored.floats("roots", count, terms, terms),
            **numbers,
        )
        slots = stored.indices("slots", len(design.keys[0]), below=count)
        return cls(design.unkeyed, restore_link(stored), slots, lines)
