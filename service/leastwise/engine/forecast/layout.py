"""How a table's rows lie in time: their step, their cycle, and the columns that mark a series."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from leastwise.engine.arrays import Floats, Indices
from leastwise.engine.data.dataset import Dataset
from leastwise.engine.data.sample import RowSample
from leastwise.engine.record import Recorded, RecordReader

YEAR = 365.2425
MONTH, _HOUR = YEAR / 12, 1 / 24
SHORTEST_MONTH = 28
# Bounds on the history that a model keeps, and on the filter's state.
MOST_STEPS, MOST_PERIOD = 1_000, 52
# A gap this near to a unit of the calendar is that unit. Months differ by less.
_NEARLY = 0.05
_LEAST_DATES, _MOST_MARKERS, _MOST_CANDIDATES = 4, 4, 40
# In a table of series at most this share of the rows repeat another's series and date, a series
# has at least this many rows on average, and they fill this share of its steps.
_REPEATS, _LEAST_LENGTH, _FILLED = 0.02, 4, 0.4


@dataclass(frozen=True)
class Layout(Recorded):
    """An even grid of dates, and the columns whose values together name a series."""

    column: int  # the date's
    origin: float  # a date on the grid
    step: float  # in days
    period: int  # the steps in a year, a week or a day; or 1
    markers: Indices
    is_series: bool  # has each series about one row a step? If not, all the rows are one series
    borrows: bool = True  # may one series learn from the others?

    @classmethod
    def of(cls, data: Dataset) -> "Layout | None":
        """Find a table's layout once. It has none without a date that takes several values."""
        if "layout" not in data.derived:
            data.derived["layout"] = _found(data) if "date" in data.design.penalties else None
        layout: Layout | None = data.derived["layout"]
        return layout

    @classmethod
    def on_dates(cls, column: int, dates: Floats) -> Self:
        """Lay one series on the grid that suits these distinct, ascending dates."""
        step = _step(dates)
        return cls(column, float(dates[-1]), step, _period(step), np.zeros(0, np.intp), False)

    def position(self, dates: Floats) -> Floats:
        """Compute the nearest step, counting from the origin. An export traces this."""
        return np.floor((dates - self.origin) / self.step + 0.5)

    def is_alone(self, data: Dataset) -> bool:
        """Tell whether these are series with no feature but their dates and names."""
        return self.is_series and len(data.names) == 1 + len(self.markers)

    @property
    def horizon(self) -> int:
        """The steps ahead over which forecasts are judged."""
        return self.period if 1 < self.period <= 24 else 12

    @property
    def cycle(self) -> str:
        """The name of the cycle, as the additive model's parts have it."""
        return "season" if self.step >= 7 else "weekday" if self.step >= 1 else "hour"

    @property
    def naive(self) -> str:
        """The stretch that the naive forecast repeats, in words."""
        length = {"season": "year", "weekday": "week", "hour": "day"}[self.cycle]
        return f"the last {length if self.period > 1 else 'value'}"

    @classmethod
    def restore(cls, stored: RecordReader, n_terms: int) -> Self:
        period = stored.count("period", MOST_PERIOD + 1)
        markers = stored.indices("markers", None, below=n_terms)
        stored.require(period and len(markers) <= _MOST_MARKERS, "period")
        column, origin = stored.count("column", n_terms), stored.number("origin")
        step = stored.number("step", 1e-12)
        return cls(column, origin, step, period, markers, stored.flag("is_series"))


def date_column(x: Floats, time: Floats | None, dates: Sequence[int]) -> int | None:
    """Pick the date that the role `time` names, or without that role the first."""
    if time is None:
        return dates[0] if dates else None
    # A curve's date is by the local clock, which is within a day of the instant.
    return next((j for j in dates if not (np.abs(x[:, j] - time) > 1).any()), None)


def _found(data: Dataset) -> Layout | None:
    rows, design = RowSample.of(data).data.rows, data.design.without_offset
    dated = [j for j, kind in enumerate(design.penalties) if kind == "date"]
    if (column := date_column(rows.x, rows.time, dated)) is None:
        return None
    x = rows.x[~np.isnan(rows.x[:, column]), : len(design.names)]
    dates, codes = np.unique(x[:, column], return_inverse=True)
    if len(dates) < _LEAST_DATES:
        return None
    grid, share = Layout.on_dates(column, dates), len(rows) / data.count
    # Categories go first, as a column of whole numbers is less likely to be a name.
    whole = np.flatnonzero(((x % 1 == 0) | np.isnan(x)).all(axis=0)).tolist()
    candidates = sorted(set(whole) - set(dated), key=lambda j: j not in design.levels)
    markers = _markers(x, codes, candidates[:_MOST_CANDIDATES], share)
    is_series = markers is not None and _fills_grid(grid, x, markers, share)
    period = 1 if column in design.acyclic else grid.period
    found = np.array(markers if is_series else [], np.intp)
    return Layout(column, grid.origin, grid.step, period, found, is_series)


def _step(dates: Floats) -> float:
    """Take the median gap between dates, or the unit of the calendar that it is near."""
    step = float(np.quantile(np.diff(dates), 0.5, method="lower"))
    for unit in (MONTH, 1.0, _HOUR):
        if (count := round(step / unit)) and abs(step / unit - count) < _NEARLY * min(count, 2):
            return count * unit if step != SHORTEST_MONTH or np.ptp(np.diff(dates)) else step
    # Uneven dates, and very many short steps, are gathered into days or hours.
    return next((u for u in (_HOUR, 1.0) if step < u and np.ptp(dates) > MOST_STEPS * step), step)


def _period(step: float) -> int:
    """Count the steps in a year, a week or a day, or give 1 if they do not fit one."""
    if step == 7:
        return MOST_PERIOD
    steps = (YEAR if step >= MONTH else 7 if step >= 1 else 1) / step
    return round(steps) if abs(steps - round(steps)) < 1e-6 and 1 < steps < MOST_PERIOD else 1


def series_codes(columns: Floats, start: Indices | None = None) -> Indices:
    """Number the distinct rows of some columns from 0, within each code of `start`."""
    codes = np.zeros(len(columns), np.intp) if start is None else start
    for column in columns.T:
        own = np.unique(column, return_inverse=True)[1]
        codes = np.unique(codes * (own.max() + 1) + own, return_inverse=True)[1]
    return codes


def _markers(x: Floats, dates: Indices, candidates: list[int], share: float) -> list[int] | None:
    """Choose few columns that tell apart the rows of each date. `x` is this share of the rows."""
    chosen, cells, series = list[int](), dates, np.zeros(len(x), np.intp)
    while 1 - (cells.max() + 1) / len(x) > _REPEATS * share:
        gains = {}
        for j in candidates:
            count = series_codes(x[:, [j]], series).max() + 1
            if j not in chosen and count * _LEAST_LENGTH <= len(x) / share:
                # A marker splits the dates' rows as much as it splits the series. A measure, which
                # varies within a series, makes many more series than it needs to.
                split = (series_codes(x[:, [j]], cells).max() + 1) / (cells.max() + 1)
                gains[j] = (split - 1) / max(count / (series.max() + 1) - 1, 1e-9) * np.sqrt(split)
        if len(chosen) == _MOST_MARKERS or not any(gains.values()):
            return None
        chosen.append(best := max(gains, key=gains.__getitem__))
        cells, series = series_codes(x[:, [best]], cells), series_codes(x[:, [best]], series)
    for j in chosen.copy():  # a region adds nothing to its shops
        others = [other for other in chosen if other != j]
        chosen = others if series_codes(x[:, others]).max() == series.max() else chosen
    return sorted(chosen)


def _fills_grid(grid: Layout, x: Floats, markers: list[int], share: float) -> bool:
    """Tell series from records that merely have dates, which fall unevenly or many to a step."""
    if x.shape[1] == 1:
        return bool(np.diff(np.unique(x)).min() > grid.step / 2 or len(x) < MOST_STEPS)
    series, positions = series_codes(x[:, markers]), grid.position(x[:, grid.column])
    first, last = np.full((2, series.max() + 1), [[np.inf], [-np.inf]])
    np.minimum.at(first, series, positions)
    np.maximum.at(last, series, positions)
    cells = series_codes(positions[:, None], series).max() + 1
    return bool(cells > 0.9 * len(x) and cells / share >= _FILLED * (last - first + 1).sum())
