"""Rows of statistics at a table's start or end, such as Min, Max and SD, in any of its columns.

As with totals, the name must be borne out: Max is a person too, and SD a state.
"""

import re
from collections.abc import Callable

import numpy as np

from leastwise.engine.arrays import Floats, Indices
from leastwise.tables.block import Block, Reading, Text, settle
from leastwise.tables.cells.spelling import is_amount

TOTAL = (
    r"(?:grand[ _]?|sub[-_ ]?)?total(?:s|e|es|t|en)?|totaa?l|sum(?:me|ma)?|soma|suma|razem"
    r"|(?:ins)?gesamt(?:summe|ergebnis)?|zwischensumme|celkem|toplam|yhteensä|i alt|итого|всего"
    r"|合计|总计|小计|合計|総計|總計|小計|합계|총계|σ"
)
MEAN = r"mean|average|avg|mittelwert|durchschnitt|moyenne|promedio|среднее|平均"
_DEVIATION = r"s\.?d|std|st(?:d|andard)?\.? ?dev(?:iation)?(?:\.?[sp])?|stabw|écart[- ]type"


def _deviations(x: Floats) -> Floats:
    return np.array([x.std(ddof=1), x.std()])


def _quantiles(share: float) -> Callable[[Floats], list[float]]:
    """Compute a quantile as spreadsheets do, with the ends included and with them excluded."""
    return lambda x: [np.quantile(x, share), np.quantile(x, share, method="weibull")]


# Each name, and the values that programs give for it.
_STATISTICS: dict[str, Callable[[Floats], Floats | list[float]]] = {
    rf"(?:{TOTAL}|overall|all)(?:\W.*)?|.*\W(?:{TOTAL})": lambda x: [x.sum()],
    MEAN: lambda x: [x.mean()],
    r"min(?:imum|imo|\. value)?|lowest|smallest|最小值?": lambda x: [x.min()],
    r"max(?:imum|imo|\. value)?|highest|largest|最大值?": lambda x: [x.max()],
    r"median[ae]?|médiane|50%|p50": _quantiles(0.5),
    r"25%|p25|q1|(?:1st|first|lower) qu(?:artile)?": _quantiles(0.25),
    r"75%|p75|q3|(?:3rd|third|upper) qu(?:artile)?": _quantiles(0.75),
    r"range": lambda x: [np.ptp(x)],
    r"n|count|obs(?:ervations)?|anzahl": lambda x: [len(x)],
    _DEVIATION: _deviations,
    r"var(?:iance|ianz)?": lambda x: _deviations(x) ** 2,
    r"s\.?e\.?m?|st(?:d|andard)\.? ?err(?:or)?": lambda x: _deviations(x) / np.sqrt(len(x)),
    r"(?:cv|rsd)(?: \(?%)?": lambda x: np.outer(_deviations(x) / x.mean(), [1, 100]).ravel(),
}
_NAME = re.compile(r"\W*(?:" + "|".join(f"({name})" for name in _STATISTICS) + r")\W*")
_COMPUTE = list(_STATISTICS.values())
_SUM, _NONE = 0, -1
# These mean little else, so that a last row with one is worth a note though nothing bears it out.
_TELLING = re.compile(r"(?i:median|st(?:d|andard)?\.? ?dev(?:iation)?\.?|variance|m(?:ax|in)imum)")

_FIRST_ROWS, _LAST_ROWS = 2, 6  # a footer may follow the statistics
_MOST_ROWS, _COLUMNS_SEEN, _LONGEST_NAME = 200, 40, 40
_FEWEST_PARTS = 3
# In a column of fewer different values, any row may well hold the least or the median.
_FEWEST_VALUES = 4
_LEAST_SHARE = 2 / 3  # of the cells, since a report's range of cells may miss a column or a row
_MOST_ROUNDING = 0.05


def ends_with_a_statistic(block: Block) -> bool:
    return any(
        (last := text.at(-1)) and _TELLING.fullmatch(last) and text.counts()[text.codes[-1]] == 1
        for text in (block.texts.values() if len(block) else ())
    )


def summary_rows(block: Block, reading: Reading) -> tuple[Indices, str] | None:
    """Find the rows of a whole table that hold statistics of the others, and a word for them."""
    for text in block.texts.values():
        ends = {*text.codes[:_FIRST_ROWS].tolist(), *text.codes[-_LAST_ROWS:].tolist()} - {-1}
        if all(_statistic(text.values[code]) == _NONE for code in ends):
            continue
        statistics = np.array([*map(_statistic, text.values), _NONE])
        # A name that recurs, as N does among directions, may be a level beside true statistics.
        lone = np.where(np.append(text.counts(), 0) == 1, statistics, _NONE)
        for named in (lone[text.codes], statistics[text.codes]):
            rows = np.flatnonzero(named != _NONE)
            if 0 < len(rows) <= min(_MOST_ROWS, len(block) - _FEWEST_PARTS):
                found = _borne_out(_numbers(block, rows, reading), named, rows)
                if found:
                    return found
    return None


def _statistic(cell: str) -> int:
    found = len(cell) <= _LONGEST_NAME and _NAME.fullmatch(cell.lower())
    return found.lastindex - 1 if found and found.lastindex else _NONE


def _numbers(block: Block, rows: Indices, reading: Reading) -> Floats:
    def has_amounts(text: Text) -> bool:
        return any(is_amount((text.at(row) or "").strip()) for row in rows.tolist())

    columns = frozenset(column for column, text in block.texts.items() if has_amounts(text))
    return settle(block, columns, reading).numbers[:, :_COLUMNS_SEEN]


def _borne_out(numbers: Floats, named: Indices, rows: Indices) -> tuple[Indices, str] | None:
    """Keep the named rows that sum up the whole table, or the stretch of rows above them."""
    data = np.flatnonzero(named == _NONE)
    stretches = np.split(data, np.flatnonzero(np.diff(data) > 1) + 1)
    verdicts = np.full((len(rows), numbers.shape[1]), np.nan)
    for at, row in enumerate(rows.tolist()):
        above = [stretch for stretch in stretches if stretch[-1] < row][-1:]
        for column in np.flatnonzero(np.isfinite(numbers[row])).tolist():
            for scope in [data, *above] if len(stretches) > 1 else [data]:
                verdict = _agrees(numbers[row, column], numbers[scope, column], named[row])
                verdicts[at, column] = np.fmax(verdicts[at, column], verdict)
    # An exact sum is no accident, though the other columns may be rates.
    totals = named[rows] == _SUM
    if totals.any() and (verdicts[totals] == 1).all(axis=0).any():
        return rows[totals], "totals"
    agreeing = np.nansum(verdicts[~totals])
    if agreeing >= max(2, _LEAST_SHARE * np.isfinite(verdicts[~totals]).sum()):
        return rows[(verdicts == 1).any(axis=1)], "statistics"
    return None


def _agrees(cell: float, others: Floats, statistic: int) -> float:
    """Give 1 if the cell is this statistic of the others, 0 if not, and NaN if they cannot tell."""
    others = others[np.isfinite(others)]
    if len(others) < _FEWEST_PARTS:
        return np.nan
    if statistic == _SUM:
        return float(cell > others.max() and abs(cell - others.sum()) <= 1e-9 * abs(cell))
    if len(np.unique(others)) < _FEWEST_VALUES:
        return np.nan
    decimals = len(np.format_float_positional(cell, 9, trim="-").partition(".")[2])
    rounding = min(0.51 * 10.0**-decimals, _MOST_ROUNDING * abs(cell))
    return float(np.abs(np.subtract(_COMPUTE[statistic](others), cell)).min() <= rounding)
