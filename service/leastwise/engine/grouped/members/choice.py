"""Choosing one method for all the members, by how its members predict in a sample of the groups."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, Self

import numpy as np

from leastwise.core.errors import LimitExceeded, Note
from leastwise.core.work import limits
from leastwise.engine.arrays import Indices, codes_of
from leastwise.engine.comparison.choice import Choice, choose_method
from leastwise.engine.comparison.compare import Standing, View, first_view
from leastwise.engine.data.dataset import Dataset
from leastwise.engine.data.rows import Rows
from leastwise.engine.forecast.layout import Layout
from leastwise.engine.grouped.members.fitting import fit_members, operations
from leastwise.engine.method import Method, Tuned
from leastwise.engine.resampling.plan import FoldPlan
from leastwise.engine.response.family import Family

# Whole groups are drawn until there are this many rows, within these counts of groups.
_ENOUGH_ROWS, _LEAST_GROUPS, _MOST_GROUPS = 3_000, 8, 40


class _MembersMethod(Method):
    """The method that fits `inner` to each level, so that a comparison can score it."""

    inner: Method
    members: int

    @property
    def expands_terms(self) -> bool:  # type: ignore[override]
        return self.inner.expands_terms

    @property
    def is_local(self) -> bool:  # type: ignore[override]
        return self.inner.is_local

    @property
    def asked(self) -> object:
        return self.inner.asked

    @property
    def needs_cross_validation(self) -> bool:
        return self.inner.needs_cross_validation

    @property
    def objective(self) -> Family:
        return self.inner.objective

    def option(self, name: str) -> Any:
        return self.inner.option(name)

    def with_options(self, **options: Any) -> Self:
        return self.model_copy(update={"inner": self.inner.with_options(**options)})

    def fit(self, data: Dataset, plan: FoldPlan | None, *, intervals: bool = True) -> Tuned:
        return fit_members(self.inner, replace(data, is_fold=True), plan)

    def operations(self, rows: int, terms: int) -> float:
        return self.members * self.inner.operations(rows // self.members + 1, terms)


def choose_for_members(methods: Sequence[Method], view: View, plan: FoldPlan) -> Choice:
    """Rank the methods for the members. None is tuned, as each member chooses its own values."""
    codes = np.concatenate(list(first_view(methods, view).map(_levels)))
    counts = np.bincount(codes)
    drawn = np.random.default_rng(plan.seed).permutation(len(counts))
    enough = int(counts[drawn].cumsum().searchsorted(_ENOUGH_ROWS)) + 1
    drawn = drawn[: np.clip(enough, _LEAST_GROUPS, _MOST_GROUPS)]
    positions, samples = np.flatnonzero(np.isin(codes, drawn)), dict[bool, Dataset]()

    def sample(method: Method) -> Dataset:
        assert isinstance(method, _MembersMethod)
        data = view(method.inner)
        if method.expands_terms not in samples:
            samples[method.expands_terms] = data.like(data.rows.take(positions))
        return samples[method.expands_terms]

    affordable, skipped = _within_budget(methods, view, counts)
    proxies = [
        _MembersMethod(method=own.method, inner=own, members=len(drawn)) for own in affordable
    ]
    choice = choose_method(proxies, sample, plan, tunes=False)
    standings = [
        replace(standing, method=standing.method.inner, tuned=None, plan=None)
        for standing in choice.standings
        if isinstance(standing.method, _MembersMethod)
    ]
    message = f"The methods were compared on {len(drawn):,} of the {len(counts):,} members."
    notes = [Note(code="sampled", message=message)] if len(drawn) < len(counts) else []
    notes += [note for note in choice.notes if note.code != "sampled"]
    return replace(choice, standings=[*standings, *skipped], notes=notes)


def _levels(rows: Rows) -> Indices:
    return codes_of(rows.x[:, -1])


def _within_budget(
    methods: Sequence[Method], view: View, counts: Indices
) -> tuple[list[Method], list[Standing]]:
    """Skip the methods that would cost too much for all the members, but never the cheapest."""
    standings, costs = [Standing(method) for method in methods], dict[Standing, float]()
    for standing in standings:
        with standing.failing_alone():
            terms = len(view(standing.method).names) - 1
            costs[standing] = operations(standing.method, counts, terms)
    for standing, cost in costs.items():
        # No cheaper method can stand in for a forecast.
        forecasts = standing.method.method == "additive" and Layout.of(view(standing.method))
        budget = limits().max_operations if forecasts else limits().max_compare_operations
        if cost > max(budget, min(costs.values())):
            standing.error = LimitExceeded(
                f"Skipped: its {len(counts):,} members would take about {cost:.1e} operations, "
                "more than LEASTWISE_MAX_COMPARE_OPERATIONS. Name it as `method` to fit it."
            )
    return [s.method for s in standings if not s.error], [s for s in standings if s.error]
