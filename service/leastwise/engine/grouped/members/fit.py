"""One fit for each level of the last column, and a pooled one for the levels that have none."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import reduce
from operator import add
from typing import Any, Self

import numpy as np
from pydantic import ValidationError

from leastwise.core.caching import cached_property
from leastwise.core.errors import LeastwiseError
from leastwise.engine.arrays import Floats, Indices, Mask, codes_of
from leastwise.engine.data.dataset import Dataset
from leastwise.engine.data.design import Design
from leastwise.engine.data.recoding import Addition, Recoding
from leastwise.engine.data.rows import Rows
from leastwise.engine.facets import Columns, ExactInference, Forecasts, Keyed, Limited, LocalLines
from leastwise.engine.forecast.history import History
from leastwise.engine.forecast.tables import Backtest
from leastwise.engine.grouped.members.lines import MemberLines
from leastwise.engine.method import (
    F,
    Facet,
    Fit,
    Method,
    facet_of,
    held_at_limits,
    predict_held_out,
    record_fit,
    restore_fit,
)
from leastwise.engine.metrics import Metrics, metrics_by_level
from leastwise.engine.predictor.nodes import Predictor, Refilled
from leastwise.engine.predictor.switch import Positions, Switch, routed
from leastwise.engine.record import DamagedRecord, Record, RecordReader
from leastwise.engine.response.family import GAUSSIAN
from leastwise.engine.response.limits import UNLIMITED
from leastwise.engine.response.links import Link, restore_link
from leastwise.engine.results import ModelForm

# A level's route is one of these, or SEPARATE plus its place among the separate members.
POOLED, BATCHED, SEPARATE = 0, 1, 2


@dataclass(frozen=True)
class FittedMember:
    """The pooled model, or a member that was fitted alone."""

    method: Method  # with its chosen values
    fit: Fit
    refill: Recoding | None = None  # puts its own means in the gaps

    def terms(self, keyed: Floats) -> Floats:
        """Take rows that end with the key as its fit takes them."""
        return self.refill.columns(keyed[:, :-1]) if self.refill else keyed[:, :-1]

    @property
    def predictor(self) -> Predictor:
        return Refilled(self.fit.predictor, self.refill) if self.refill else self.fit.predictor

    def record(self) -> Record:
        refill = self.refill and np.array([own.multiplier for own in self.refill.additions], float)
        return {
            "method": self.method.model_dump_json(),
            "fit": record_fit(self.fit),
            "refill": refill,
        }

    @classmethod
    def restore(cls, stored: RecordReader, like: Method, design: Design) -> Self:
        try:
            method = like.model_validate_json(stored.text("method"), strict=True)
        except ValidationError:
            raise DamagedRecord("fit.separate.method") from None
        stored.require(method.is_settled, "method")
        refill = None
        if stored.has("refill"):
            sizes = zip(design.shifts, stored.floats("refill", len(design.shifts)), strict=True)
            additions = [Addition(shift.column, shift.source, size) for shift, size in sizes]
            refill = Recoding(np.arange(len(design.names)), additions)
        return cls(method, restore_fit(stored.part("fit"), method, design), refill)


@dataclass(frozen=True)
class MembersFit(Keyed, ExactInference, Forecasts, Limited, LocalLines, Fit):
    """The pooled fit and the members, with the route from each level to one of them."""

    kind = "members"

    design: Design
    link: Link  # that all the members share
    routes: Indices  # for each level, and last for one that was never seen
    noise: Floats  # for each of those: the typical size of an error, on the link's scale
    counts: Indices  # of each level's rows
    pooled: FittedMember
    batched: MemberLines | None
    separate: Sequence[FittedMember]
    # Levels × the fields of `Metrics`, once the fit is finished.
    metrics: Floats = field(default_factory=lambda: np.zeros(0))

    @property
    def key_role(self) -> str:
        return "by"

    @cached_property
    def form(self) -> ModelForm:
        """The pooled fit's form. Limits that it learned do not bind the members."""
        form = replace(self.pooled.fit.form, link=self.link)
        return replace(form, domain=UNLIMITED) if form.family == GAUSSIAN else form

    @cached_property
    def predictor(self) -> Predictor:
        fits = (self.pooled, self.batched or self.pooled, *self.separate)
        branches = [own.predictor for own in fits]
        return Switch(len(self.design.names) - 1, self.design.names[-1], self.routes, branches)

    def facet(self, kind: Facet[F]) -> F | None:
        """Offer only the facets that the members have."""
        is_lacking = kind in (ExactInference, LocalLines) and not self.pooled.fit.facet(kind)
        is_lacking |= kind is Forecasts and not self._forecasts
        return None if is_lacking else super().facet(kind)

    @cached_property
    def _forecasts(self) -> list[Forecasts]:
        return [found for own in self.separate if (found := own.fit.facet(Forecasts))]

    @property
    def history(self) -> History:
        return self._forecasts[0].history

    @property
    def backtest(self) -> Backtest:
        return reduce(add, (own.backtest for own in self._forecasts))

    def forecast_bounds(self, x: Floats, predictions: Floats, level: float) -> Columns:
        def of_member(fit: Fit, own: Floats, at: Positions) -> Columns:
            if forecasts := fit.facet(Forecasts):
                return forecasts.forecast_bounds(own, predictions[at], level)
            return dict.fromkeys(("lower", "upper"), np.full(len(own), np.nan))

        return self._gathered(x, Fit, of_member)

    def member(self, route: int) -> FittedMember:
        return self.pooled if route == POOLED else self.separate[route - SEPARATE]

    def _gathered(
        self, x: Floats, kind: Facet[F], answer: Callable[[F, Floats, Positions], Columns]
    ) -> Columns:
        """Gather the `answer` of each member that has rows here, from its facet and those rows."""
        columns = Columns()
        for route, rows in routed(self.routes, x):
            if route == BATCHED and self.batched:
                fit, own = facet_of(self.batched, kind), x[rows]
            else:
                fit, own = facet_of(self.member(route).fit, kind), self.member(route).terms(x[rows])
            for name, values in answer(fit, own, rows).items():
                if name not in columns:
                    columns[name] = np.zeros((len(x), *values.shape[1:]))
                columns[name][rows] = values
        return columns

    def predict_held_out(self, x: Floats) -> Floats:
        return self._gathered(x, Fit, lambda fit, own, _: {"value": predict_held_out(fit, own)})[
            "value"
        ]

    def variance(self, x: Floats) -> Floats:
        return self._gathered(x, Fit, lambda fit, own, _: {"value": fit.variance(own)})["value"]

    def is_held(self, x: Floats, predictions: Floats) -> Mask | None:
        def of_member(fit: Fit, own: Floats, at: Positions) -> Columns:
            held = held_at_limits(fit, own, predictions[at])
            return {"value": np.zeros(len(own)) if held is None else held.astype(float)}

        if self.pooled.method.limits != "learned" or self.batched:
            return None
        return self._gathered(x, Fit, of_member)["value"] > 0

    def noise_scale(self, x: Floats) -> Floats:
        return self.noise[codes_of(x[:, -1])]

    def local_coefficients(self, x: Floats) -> Columns:
        return self._gathered(x, LocalLines, lambda fit, own, _: fit.local_coefficients(own))

    def failure(self, message: str) -> LeastwiseError:
        return facet_of(self.pooled.fit, LocalLines).failure(message)

    def diagnostics(self, rows: Rows) -> Columns:
        def of_member(fit: ExactInference, x: Floats, at: Positions) -> Columns:
            return fit.diagnostics(Rows(x, rows.y[at], rows.w[at]))

        return self._gathered(rows.x, ExactInference, of_member)

    def require_exact_interval(self) -> None:
        facet_of(self.pooled.fit, ExactInference).require_exact_interval()

    def exact_interval(self, x: Floats, weights: Floats | float, level: float) -> Columns:
        each = np.broadcast_to(weights, len(x))
        return self._gathered(
            x, ExactInference, lambda fit, own, at: fit.exact_interval(own, each[at], level)
        )

    def finish(self, data: Dataset) -> Self:
        rows, form = data.rows, self.form
        by_level = self.predict(rows.x), rows, codes_of(rows.x[:, -1]), len(self.counts)
        metrics = metrics_by_level(*by_level, form.family, centred=form.has_constant)
        return replace(self, metrics=metrics)

    def record(self) -> Record:
        return {
            "transform": self.link.name,
            "routes": self.routes,
            "noise": self.noise,
            "counts": self.counts,
            "metrics": self.metrics,
            "pooled": self.pooled.record(),
            "batched": self.batched and self.batched.record(),
            "separate": [member.record() for member in self.separate],
        }

    @classmethod
    def restore(cls, stored: RecordReader, method: Any, design: Design) -> Self:
        stored.require(len(design.keys) == 1, "kind")
        levels, unkeyed = len(design.keys[0]), design.unkeyed
        separate = [
            FittedMember.restore(part, method, unkeyed) for part in stored.parts("separate")
        ]
        routes = stored.indices("routes", levels + 1, below=SEPARATE + len(separate))
        batched = None
        if (routes == BATCHED).any():
            stored.require(method.expands_terms and not method.is_local, "batched")
            batched = MemberLines.restore(stored.part("batched"), method, design)
        stored.require(routes[-1] == POOLED, "routes")
        pooled = FittedMember.restore(stored.part("pooled"), method, unkeyed)
        width = len(Metrics.model_fields) - (pooled.fit.form.family == GAUSSIAN)
        return cls(
            design,
            restore_link(stored),
            routes,
            stored.positive("noise", levels + 1),
            stored.indices("counts", levels, below=2**53),
            pooled,
            batched,
            separate,
            stored.floats("metrics", levels, width, finite=False),
        )
