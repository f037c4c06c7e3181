"""Telling the features that only say that time has passed from those that have drifted.

A date, a year or a period is a *clock* if the new rows lie at the end of its training range, or
beyond. A date of birth, whose new values still spread over that range, is not. A month or a weekday
is a *cycle*, of which any stretch of time shows just a part. A number that moves in step with a
clock is a *counter*. All three still drift if more or fewer of their cells are missing.
"""

import re
from dataclasses import dataclass
from typing import Literal, Self

import numpy as np

from leastwise.engine.arrays import Floats
from leastwise.features.blueprint import Blueprint
from leastwise.features.terms.base import Scalar, Term
from leastwise.features.terms.gap import Gap
from leastwise.features.terms.levels import Levels
from leastwise.models.drift import Distribution

# The last word of a name, and the range in which its numbers are of the calendar.
_CYCLES = {
    "season": (0, 4),
    "quarter": (0, 4),
    "month": (0, 12),
    "week": (0, 53),
    "weekofyear": (0, 53),
    "weekday": (0, 7),
    "dayofweek": (0, 7),
    "day": (0, 31),
    "dayofmonth": (0, 31),
    "dayofyear": (0, 366),
}
_YEARS = (1800, 2200)
# As a whole name, these count time in any unit.
_CLOCKS = {"t", "period", "timestamp", "epoch", "date", "year", "quarter", "month", "week", "day"}
# After these, a calendar word is the unit of a measure, as in visits_per_week.
_OF_MEASURES = {"per", "a", "each", "by", "last", "next", "past", "this", "prev", "previous"}
_CALENDAR_WORD = re.compile(
    "season|quarter|month|week|day|year|period|timestamp|epoch|date|^t$", re.M
)
_PERIOD = re.compile(r"[12]\d{3}(?:[-/]\d\d(?!\d)|[- ]?[QW]\d)")  # as 2024-03 or 2024 Q1
# Of a clock's new values, at least this share is in the last eighth of the training rows or
# later, and at most this share is before their median.
_LEAST_LATE, _MOST_EARLY = 0.5, 0.05
# A counter is never farther from its clock than this share of the training range.
_IN_STEP = 0.1

# The rows of a tally.
_ROWS, _MISSING, _LATE, _EARLY, _IN_STEP_ROWS = range(5)

# Levels leave no telling a new period from a missing one, so their gaps do not count.
_Kind = Literal["clock", "cycle", "levels"]


@dataclass(frozen=True)
class Elapsed:
    """The columns of a model that may tell the time, and what to make of their new values."""

    training: Distribution
    kinds: dict[int, _Kind]
    fills: dict[int, float]  # what stands in for a missing number
    marked: set[int]  # the columns whose missing cells another column marks
    ordering: set[int]  # those of the `time` role, which are clocks wherever the new rows lie

    @classmethod
    def of(cls, blueprint: Blueprint, training: Distribution, time: object) -> Self | None:
        """Find the columns that tell the time, if any do. `time` is that role's column."""
        view = blueprint.view
        named = _CALENDAR_WORD.search("\n".join(blueprint.features).lower())
        periods = any(map(_holds_periods, blueprint.categories.values()))
        if not (named or periods or time or blueprint.dates):
            return None
        elapsed = cls(training, {}, {}, set(), set())
        terms = [*view.all_terms, *view.keys]
        kinds = [_kind(term, blueprint, time) for term in terms]
        keys = [((place, 0),) for place in range(len(view.all_terms), len(terms))]
        for column, ((place, _), *others) in enumerate([*view.monomials, *keys]):
            if kind := kinds[place] or next((kinds[p] for p, _ in others if kinds[p]), None):
                elapsed.kinds[column] = "levels" if others else kind
            if not others and isinstance(term := terms[place], Scalar):
                elapsed.fills[column] = term.seen.mean if view.expanded else np.nan
                elapsed.marked.update([column] * (term.column in view.gaps))
                elapsed.ordering.update([column] * (term.column == time))
        return elapsed if elapsed.kinds else None

    def tally(self, x: Floats) -> Floats:
        """Count what `discounted` needs of these rows. The tallies of batches add up."""
        columns, edges = list(self.fills), self.training.edges
        numbers, edges = x[:, columns], edges[:, columns]
        # A mean that is a round number may well be a value that was sent, as the month 6 is.
        fills = np.array(list(self.fills.values()))
        numbers = np.where((numbers == fills) & (fills % 1 != 0), np.nan, numbers)
        tally = np.zeros((5, x.shape[1]))
        tally[_ROWS] = len(x)
        tally[_MISSING, columns] = np.isnan(numbers).sum(axis=0)
        tally[_LATE, columns] = (numbers >= edges[-2]).sum(axis=0)
        tally[_EARLY, columns] = (numbers < self.training.medians[columns]).sum(axis=0)
        clocks = [at for at, column in enumerate(columns) if self.kinds.get(column) == "clock"]
        if clocks:
            tally[_IN_STEP_ROWS, columns] = _in_step(numbers, edges, clocks[0])
        return tally

    def discounted(self, counts: Floats, tally: Floats) -> Floats:
        """Return the new rows' bin counts as they would be if no time had passed."""
        counts, before = counts.copy(), self.training.counts
        present = tally[_ROWS] - tally[_MISSING]
        is_later = (tally[_LATE] >= _LEAST_LATE * present) & (
            tally[_EARLY] <= _MOST_EARLY * present
        )
        clocks = [column for column, kind in self.kinds.items() if kind == "clock"]
        kinds = dict(self.kinds)
        if clocks and is_later[clocks[0]]:
            counters = np.flatnonzero(tally[_IN_STEP_ROWS] >= (1 - 2 * _MOST_EARLY) * present)
            kinds |= dict.fromkeys(counters.tolist(), "cycle")
        for column, kind in kinds.items():
            own, usual = counts[:, column], before[:, column]
            if kind == "clock" and not (is_later[column] or column in self.ordering):
                # Only the values after the training rows' last are put down to time.
                later, own[-2] = own[-2], 0
                own[:-1] += later * _shares(usual[:-1])
            elif kind == "levels" or column in self.marked:
                own[:] = tally[_ROWS, column] * _shares(usual)
            else:
                own[:-1], own[-1] = present[column] * _shares(usual[:-1]), tally[_MISSING, column]
        return counts


def _shares(counts: Floats) -> Floats:
    return counts / (counts.sum() or 1.0)


def _holds_periods(term: Levels) -> bool:
    return all(_PERIOD.match(level) for level in term.levels if level is not None)


def _kind(term: Term, blueprint: Blueprint, time: object) -> _Kind | None:
    if isinstance(term, Gap):
        return None
    if term.column == time or term.column in blueprint.dates:
        return "clock" if isinstance(term, Scalar) else "levels"
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", term.column[-100:]).lower()
    *others, last = re.findall(r"[^\W_]+", re.sub(r"[\W_]+of[\W_]+", "of", spaced)) or [""]
    if _OF_MEASURES.intersection(others):
        return None
    is_clock = not others and last in _CLOCKS
    if isinstance(term, Levels):
        return "levels" if _holds_periods(term) or is_clock or last in (*_CYCLES, "year") else None
    assert isinstance(term, Scalar)

    def is_within(ends: tuple[int, int]) -> bool:
        low, high = term.seen.low, term.seen.high
        return ends[0] <= low and high <= ends[1] and low % 1 == high % 1 == 0

    if last in _CYCLES and is_within(_CYCLES[last]):
        return "cycle"
    return "clock" if is_clock or (last == "year" and is_within(_YEARS)) else None


@np.errstate(all="ignore")
def _in_step(numbers: Floats, edges: Floats, clock: int) -> Floats:
    """Count the new values that lie where a straight line in the clock puts them.

    The line is through the training quantiles, and only values beyond their range count.
    """
    low, span = edges[0], edges[-1] - edges[0]
    quantiles, places = (edges - low) / span, (numbers - low) / span
    counts = np.zeros(numbers.shape[1])
    for trained, new in ((quantiles, places), (1 - quantiles[::-1], 1 - places)):
        is_line = (np.abs(trained - quantiles[:, [clock]]) <= _IN_STEP).all(axis=0)
        follows = (np.abs(new - places[:, [clock]]) <= _IN_STEP) & (new > 1)
        counts = np.maximum(counts, is_line * follows.sum(axis=0))
    return counts
