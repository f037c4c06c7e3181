"""Rows of totals or averages, each of which would otherwise be fitted as one more observation.

A name such as "Total" proves nothing, since it may be a level like any other, and neither does one
cell that equals a sum. A row is refused where the name and the arithmetic agree, or where a row
without a name adds up in several columns at once.
"""

import re
from dataclasses import dataclass
from functools import partial, reduce
from itertools import islice

import numpy as np

from leastwise.core.batches import Batches
from leastwise.core.errors import Fix, InvalidData, Note
from leastwise.engine.arrays import Floats, Indices, Mask
from leastwise.features.frame.frame import Frame
from leastwise.features.infer.summaries import MEAN, TOTAL, ends_with_a_statistic, summary_rows
from leastwise.tables.block import Block, Reading, Text, settle
from leastwise.tables.table import Table

_AVERAGE = rf"overall|all|{MEAN}"
_ALONE = re.compile(rf"\W*(?:(?P<total>{TOTAL})|{_AVERAGE})\W*")
_IN_A_PHRASE = re.compile(
    rf"\W*(?:{TOTAL}|{_AVERAGE})\W.{{1,40}}|.{{1,40}}\W(?:{TOTAL}|mean|average|ergebnis)\W*"
)
# Each name has one of these in it. Looking for them is far quicker than matching each cell.
_STEMS = str.split(
    "tot|sum|soma|all|mean|aver|avg|gesamt|ergebnis|razem|celkem|toplam|yhteens|i alt|mittelw"
    "|durchsch|moyenne|promedio|итого|всего|среднее|计|計|계|σ|平均",
    "|",
)
# How a cell names its row: by being empty, or as "Total East", "Average" or "Total" do.
_BLANK, _PHRASE, _AVERAGE_ALONE, _TOTAL_ALONE = range(1, 5)

_EXACT = 1e-9
_ROUNDED = 2e-3  # published cells are rounded one by one, and so miss their total a little
_COLUMNS_SEEN, _LONGEST_NAME = 20, 60
_MOST_NAMED = 100_000
_MOST_ROWS_OF_A_REPORT = 10_000  # in a longer table, only the targets and names are looked at
# Beside fewer other rows, small whole numbers add up by chance: there is a note, or nothing.
_FEWEST_FOR_A_NOTE, _FEWEST_FOR_A_REFUSAL = 4, 6


@dataclass
class _Clues:
    """What a quick look at some blocks finds. Rows are counted from the table's first."""

    total: float  # of the targets
    extremes: dict[int, float]  # the targets that stand out, by row
    named: dict[int, dict[int, int]]  # by column and row, how cells name their rows
    ends_with_a_statistic: bool
    # Only where one block is the whole table: the rows that add up in two columns, and those
    # that hold statistics, with a word for them.
    doubled: list[int]
    statistics: tuple[Indices, str] | None

    def merge(self, later: "_Clues") -> "_Clues":
        named = dict(self.named)
        for column, rows in later.named.items():
            named[column] = dict(islice((named.get(column, {}) | rows).items(), _MOST_NAMED))
        total, extremes = self.total + later.total, self.extremes | later.extremes
        return _Clues(total, extremes, named, later.ends_with_a_statistic, [], None)


@np.errstate(all="ignore")
def check_totals(table: Table, target: int, reading: Reading, frames: Batches[Frame]) -> list[Note]:
    """Refuse or note a row that sums up others."""
    if (count := sum(table.sizes)) < 3:
        return []
    look = partial(_look, target=target, reading=reading, is_whole=len(table.sizes) == 1)
    clues = reduce(_Clues.merge, table.blocks.map(look, table.starts))
    total, extremes = clues.total, clues.extremes.items()
    unnamed = [row for row, y in extremes if y and abs(total - 2 * y) <= _ROUNDED * abs(y)]
    unnamed += clues.doubled
    doubtful = []
    if unnamed or clues.named:
        rows = np.array(sorted(set(unnamed).union(*clues.named.values())))
        suspects = _Suspects.of(table, frames, rows)
        doubtful += [row for own in clues.named.values() for row in _check_named(suspects, own)]
        doubtful += [row for row in unnamed if _check_unnamed(suspects, row)]
    if clues.statistics:
        rows, kind = clues.statistics
        if (suspects := _Suspects.of(table, frames, rows)).used.any():
            raise suspects.refusal(rows[suspects.used], kind)
    elif clues.ends_with_a_statistic:
        doubtful.append(count - 1)
    message = "Row {:,} looks like totals of the others; remove it if it is"
    return [Note(code="totals_row", message=message.format(row + 1)) for row in doubtful[:1]]


@np.errstate(all="ignore")
def _look(block: Block, start: int, *, target: int, reading: Reading, is_whole: bool) -> _Clues:
    y = block.numbers[:, target]
    if target in block.texts or reading.na:
        alone = Block(y[:, None], {0: block.texts[target]} if target in block.texts else {})
        y = settle(alone, frozenset([0]), reading).numbers[:, 0]
    (present,) = np.isfinite(y).nonzero()
    y = y[present]
    places = (y.argmax(), y.argmin()) if len(y) else ()
    named = {}
    for column, text in block.texts.items():
        if rows := _named_rows(text) or (_blank_rows(text, present, y) if places else {}):
            named[column] = {start + row: how for row, how in rows.items()}
    is_report = is_whole and len(block) <= _MOST_ROWS_OF_A_REPORT
    return _Clues(
        float(y.sum()),
        {start + int(present[at]): float(y[at]) for at in places},
        named,
        ends_with_a_statistic(block),
        _sums_in_two_columns(block) if is_report else [],
        summary_rows(block, reading) if is_whole else None,
    )


def _named_rows(text: Text) -> dict[int, int]:
    """Find the rows that a column names as totals or averages, and how it names each."""
    everything = "\n".join(text.values).lower()
    if not any(map(everything.__contains__, _STEMS)):
        return {}
    namings = text.spread([_naming(value.lower()) for value in text.values], 0).astype(int)
    rows = np.flatnonzero(namings)[:_MOST_NAMED]
    return dict(zip(rows.tolist(), namings[rows].tolist(), strict=True))


def _naming(cell: str) -> int:
    if len(cell) > _LONGEST_NAME:
        return 0
    if alone := _ALONE.fullmatch(cell):
        return _TOTAL_ALONE if alone["total"] else _AVERAGE_ALONE
    return _PHRASE if _IN_A_PHRASE.fullmatch(cell) else 0


def _blank_rows(text: Text, present: Indices, y: Floats) -> dict[int, int]:
    """Find subtotals that have nothing where others have a name, if the largest target is one."""
    if label := text.at(present[y.argmax()]):
        return {}
    rows = present[text.codes[present] == (-1 if label is None else text.values.index(""))]
    are_few = 1 < len(rows) <= min(len(present) // 3, _MOST_NAMED)
    return dict.fromkeys(rows.tolist(), _BLANK) if are_few else {}


def _sums_in_two_columns(block: Block) -> list[int]:
    """Find the rows that may be totals though the target, as a rate, does not add up."""
    numbers = np.fmax(block.numbers[:, :_COLUMNS_SEEN], 0, order="F")
    largest = numbers.max(axis=0)
    halved = np.abs(numbers.sum(axis=0) - 2 * largest) < _ROUNDED * largest
    if np.count_nonzero(halved) < 2:
        return []
    return np.flatnonzero((numbers[:, halved] == largest[halved]).sum(axis=1) > 1).tolist()


@dataclass(frozen=True)
class _Suspects:
    """Rows that may sum up others, with their targets and then some of the numeric features."""

    table: Table
    rows: Indices
    cells: Floats
    used: Mask
    unlabelled: Mask  # some category has no level
    # For each row, and then for the end: the sums of the `_tally` of the cells above.
    above: Floats

    @staticmethod
    def of(table: Table, frames: Batches[Frame], rows: Indices) -> "_Suspects":
        cells, used, unlabelled, above = zip(*frames.map(partial(_take, rows=rows)), strict=True)
        ends = np.cumsum([np.zeros_like(above[0][-1]), *(own[-1] for own in above)], axis=0)
        shifted = [own[:-1] + before for own, before in zip(above, ends, strict=False)]
        parts = cells, used, unlabelled, [*shifted, ends[-1:]]
        return _Suspects(table, rows, *map(np.concatenate, parts))

    def refusal(self, rows: Indices, kind: str) -> InvalidData:
        which = f"that row and the {len(rows) - 1:,} more like it" if len(rows) > 1 else "that row"
        return InvalidData(
            f"Row {rows[0] + 1:,} holds the {kind} of other rows. Remove {which}.",
            fixes=[Fix("skip_rows", sorted([*self.table.skipped_rows, *(rows + 1).tolist()]))],
        )


def _tally(cells: Floats) -> Floats:
    """Stack, on a new last axis, each cell or 0 for none, whether there is one, and its square."""
    present = np.isfinite(cells)
    cells = np.where(present, cells, 0)
    return np.stack([cells, present, cells**2], axis=-1)


def _take(batch: Frame, *, rows: Indices) -> tuple[Floats, Mask, Mask, Floats]:
    own = rows[(rows >= batch.start) & (rows < batch.start + len(batch))] - batch.start
    columns = [batch.roles["target"], *batch.numbers.T[:_COLUMNS_SEEN]]
    with np.errstate(all="ignore"):
        running = (np.cumsum(_tally(np.append(np.nan, column)), axis=0) for column in columns)
        above = np.stack([sums[np.append(own, len(batch))] for sums in running], axis=1)
    used = np.ones(len(own), bool) if batch.skipped is None else ~batch.skipped[own]
    unlabelled = np.zeros(len(own), bool)
    for text in batch.labels.values():
        unlabelled |= text.codes[own] < 0
    return np.column_stack([column[own] for column in columns]), used, unlabelled, above


def _is_sum(cells: Floats, others: Floats, tolerance: Floats | float, fewest: int = 2) -> Mask:
    close: Mask = np.abs(cells - others[..., 0]) <= tolerance * np.abs(cells)
    enough: Mask = others[..., 1] >= fewest
    return close & enough & np.not_equal(cells, 0)


def _is_mean(cells: Floats, others: Floats, tolerance: float) -> Mask:
    return _is_sum(cells * others[..., 1], others, tolerance)


def _check_named(suspects: _Suspects, named: dict[int, int]) -> list[int]:
    """Refuse one column's named rows if they add up, or else list any that is worth a note."""
    rows, namings = np.array(list(named)), np.array(list(named.values()))
    alone, plain = namings >= _AVERAGE_ALONE, namings == _TOTAL_ALONE
    at = np.searchsorted(suspects.rows, rows)
    cells, used = suspects.cells[at], suspects.used[at]
    if not used.any():
        return []
    own = _tally(cells)
    # The other rows, in stretches between the named ones.
    starts = np.concatenate([np.zeros_like(own[:1]), suspects.above[at] + own])
    stretches = np.concatenate([suspects.above[at], suspects.above[-1:]]) - starts
    everything = np.broadcast_to(stretches.sum(axis=0), own.shape)
    scopes = everything, stretches[:-1], stretches[1:]
    tolerance = np.where(alone, _ROUNDED, _ROUNDED / 10)[:, None]
    sums = np.max([_is_sum(cells, scope, tolerance) for scope in scopes], axis=0)
    means = np.max([_is_mean(cells, scope, _ROUNDED / 10) for scope in scopes], axis=0)
    # The target may be a rate, and then only the other columns add up.
    by_features = np.max([_is_sum(cells, scope, _EXACT) for scope in scopes], axis=0)[:, 1:]
    are_totals = sums[:, 0] | (plain & by_features.any(axis=1))
    are_averages = means[:, 0] & (alone | means[:, 1:].any(axis=1))
    are_totals |= _is_sum(own[:, 0, 0].sum(), everything[0, 0], _ROUNDED / 10) & plain.all()
    if len(at) == 1 and everything[0, 0, 1] >= _FEWEST_FOR_A_NOTE:  # of more rows than are listed
        are_totals |= plain & (cells[:, 0] > everything[:, 0, 0]) & (everything[:, 0, 0] > 0)
    # Among many rows of a level named "Total", a few add up by chance.
    found = (are_totals | are_averages) & used
    is_grand = _is_sum(cells, everything, _EXACT)[:, 0] & used
    if (namings == _BLANK).all():  # which proves less than a name, so each row must add up twice
        found &= sums[:, 0] & by_features.any(axis=1)
        if not found.all():
            return []
    if is_grand.any() or 2 * found.sum() >= used.sum():
        kind = "totals" if are_totals[found.argmax()] else "averages"
        raise suspects.refusal(rows[found | is_grand], kind)
    return list(named) if len(at) == 1 and alone[0] else []


def _check_unnamed(suspects: _Suspects, row: int) -> bool:
    """Refuse a row that adds up among enough others, or else tell whether it is worth a note."""
    at = int(np.searchsorted(suspects.rows, row))
    cells = suspects.cells[at]
    others = suspects.above[-1] - _tally(cells)
    sums = _is_sum(cells, others, _ROUNDED / 10, _FEWEST_FOR_A_NOTE)
    # A true sum has many parts. It is not matched by one other large value, or by mixed signs.
    sums &= cells**2 > 2 * others[:, 2]
    signs = int(sums.sum()) + suspects.unlabelled[at] + np.isnan(cells).any()
    if not (suspects.used[at] and ((sums[0] and signs > 1) or sums[1:].sum() > 1)):
        return False
    if others[0, 1] >= _FEWEST_FOR_A_REFUSAL:
        raise suspects.refusal(np.array([row]), "totals")
    return True
