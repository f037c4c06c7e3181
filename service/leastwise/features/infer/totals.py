"""Rows of totals or averages, each of which would otherwise be fitted as one more observation.

A name such as "Total" proves nothing, since it may be a level like any other, and neither does one
cell that equals a sum. A row is refused where the name and the arithmetic agree, or where a row
without a name adds up in several columns at once.
"""

import re
from dataclasses import dataclass
from functools import partial

import numpy as np

from leastwise.core.batches import Batches
from leastwise.core.errors import Fix, InvalidData, Note
from leastwise.engine.arrays import Floats, Indices, Mask
from leastwise.features.frame.frame import Frame
from leastwise.features.infer.summaries import MEAN, TOTAL, ends_with_a_statistic, summary_rows
from leastwise.tables.block import Block, Reading, settle
from leastwise.tables.table import Table

_AVERAGE = rf"overall|all|{MEAN}"
_ALONE = re.compile(rf"\W*(?:(?P<total>{TOTAL})|{_AVERAGE})\W*")
_IN_A_PHRASE = re.compile(
    rf"\W*(?:{TOTAL}|{_AVERAGE})\W.{{1,40}}|.{{1,40}}\W(?:{TOTAL}|mean|average|ergebnis)\W*"
)
# Each name has one of these in it. Looking for them is far quicker than matching each cell.
_STEMS = (
    "tot|sum|soma|all|mean|aver|avg|gesamt|ergebnis|razem|celkem|toplam|yhteens|i alt|mittelw"
    "|durchsch|moyenne|promedio|итого|всего|среднее|计|計|계|σ|平均"
)

_EXACT = 1e-9
_ROUNDED = 2e-3  # published cells are rounded one by one, and so miss their total a little
_COLUMNS_SEEN = 20
_MOST_NAMED = 100_000  # rows of one batch
_MOST_ROWS_OF_A_REPORT = 10_000  # in a longer table, only the targets and names are looked at
# Beside fewer other rows, small whole numbers add up by chance: there is a note, or nothing.
_FEWEST_FOR_A_NOTE, _FEWEST_FOR_A_REFUSAL = 4, 6


@dataclass(frozen=True)
class _Named:
    """The rows that one column names as totals or averages."""

    rows: Indices
    alone: Mask  # the name is the whole cell
    plain: Mask  # and it says total
    blank: Mask  # the cell is empty

    def then(self, later: "_Named") -> "_Named":
        pairs = zip(vars(self).values(), vars(later).values(), strict=True)
        return _Named(*(np.concatenate(pair)[:_MOST_NAMED] for pair in pairs))


def check_totals(table: Table, target: int, reading: Reading, frames: Batches[Frame]) -> list[Note]:
    """Refuse or note a row that sums up others."""
    if sum(table.sizes) < 3:
        return []
    try:
        return _check(table, target, reading, frames)
    except _Found as found:
        raise _refusal(table, found.rows.tolist(), found.kind) from None


@dataclass
class _Found(Exception):
    """Rows that sum up others, which end the search."""

    rows: Indices
    kind: str


def _check(table: Table, target: int, reading: Reading, frames: Batches[Frame]) -> list[Note]:
    notes = _check_sums(table, target, reading, frames)
    last = Batches(table.blocks.loaders[-1:], table.blocks.runner)
    if len(table.sizes) == 1 and (found := next(last.map(partial(summary_rows, reading=reading)))):
        rows, kind = found
        rows = rows[_Suspects.of(frames, rows).used]
        if len(rows):
            raise _Found(rows, kind)
    elif not notes and next(last.map(ends_with_a_statistic)):
        return [_note(sum(table.sizes) - 1)]
    return notes


def _check_sums(table: Table, target: int, reading: Reading, frames: Batches[Frame]) -> list[Note]:
    total, targets, named = 0.0, dict[int, float](), dict[int, _Named]()
    look = partial(_first_look, target=target, reading=reading)
    for own_total, own_targets, own_named in table.blocks.map(look, table.starts):
        total += own_total
        targets |= own_targets
        named |= {c: named[c].then(own) if c in named else own for c, own in own_named.items()}
    halves = [row for row, y in targets.items() if y and abs(total - 2 * y) <= _ROUNDED * abs(y)]
    if len(table.sizes) == 1 and table.sizes[0] <= _MOST_ROWS_OF_A_REPORT:
        halves += next(table.blocks.map(_sums_in_two_columns))
    if not halves and not named:
        return []
    rows = np.unique(np.concatenate([np.array(halves, int), *(n.rows for n in named.values())]))
    with np.errstate(all="ignore"):
        suspects = _Suspects.of(frames, rows)
        notes = [note for own in named.values() for note in _check_named(suspects, own)]
        return (notes + [note for row in halves for note in _check_unnamed(suspects, row)])[:1]


def _first_look(
    block: Block, start: int, *, target: int, reading: Reading
) -> tuple[float, dict[int, float], dict[int, _Named]]:
    """The sum of the targets, the target of each row that may be that sum, and the named rows."""
    named = {}
    for column, text in block.texts.items():
        everything = "\n".join(text.values).lower()
        if any(stem in everything for stem in _STEMS.split("|")):
            grades = text.spread([_grade(value.lower()) for value in text.values], 0)
            if len(rows := np.flatnonzero(grades)[:_MOST_NAMED]):
                own = grades[rows]
                named[column] = _Named(start + rows, own > 1, own > 2, np.zeros(len(rows), bool))
    y = block.numbers[:, target]
    if target in block.texts or reading.na:
        alone = Block(y[:, None], {0: block.texts[target]} if target in block.texts else {})
        y = settle(alone, frozenset([0]), reading).numbers[:, 0]
    present = np.flatnonzero(np.isfinite(y))
    if not len(present):
        return 0.0, {}, named
    y = y[present]
    # Only a sum that stands out is suspect.
    places = y.argmax(), y.argmin()
    for column, text in block.texts.items():  # subtotals may have nothing where others have a name
        if column not in named and not (label := text.at(present[places[0]])):
            rows = present[text.codes[present] == (-1 if label is None else text.values.index(""))]
            if 1 < len(rows) <= min(len(y) // 3, _MOST_NAMED):
                nowhere = np.zeros(len(rows), bool)
                named[column] = _Named(start + rows, nowhere, nowhere, ~nowhere)
    with np.errstate(over="ignore", invalid="ignore"):
        return float(y.sum()), {start + int(present[at]): float(y[at]) for at in places}, named


def _sums_in_two_columns(block: Block) -> list[int]:
    """The rows that may be totals though the target, as a rate, does not add up."""
    numbers = block.numbers[:, :_COLUMNS_SEEN]
    largest = np.fmax.reduce(numbers, axis=0, initial=0)
    with np.errstate(over="ignore", invalid="ignore"):
        excess = numbers.sum(axis=0, where=numbers > 0) - 2 * largest
    halved = np.abs(excess) < _ROUNDED * largest
    if np.count_nonzero(halved) < 2:
        return []
    return np.flatnonzero((numbers[:, halved] == largest[halved]).sum(axis=1) > 1).tolist()


def _grade(cell: str) -> int:
    """3 for "Total", 2 for "Average", 1 for "Total East", and otherwise 0."""
    if len(cell) > 60:
        return 0
    if alone := _ALONE.fullmatch(cell):
        return 3 if alone["total"] else 2
    return bool(_IN_A_PHRASE.fullmatch(cell))


@dataclass(frozen=True)
class _Suspects:
    """Some rows, with the target first and then some of the numeric features."""

    rows: Indices
    cells: Floats
    used: Mask
    unlabelled: Mask  # some category has no level
    # For each row, and then for the end: the sums of the `_tally` of the cells above.
    above: Floats

    @staticmethod
    def of(values: Batches[Frame], rows: Indices) -> "_Suspects":
        cells, used, unlabelled, above = zip(*values.map(partial(_take, rows=rows)), strict=True)
        ends = np.cumsum([np.zeros_like(above[0][-1]), *(own[-1] for own in above)], axis=0)
        shifted = [own[:-1] + before for own, before in zip(above, ends, strict=False)]
        parts = cells, used, unlabelled, [*shifted, ends[-1:]]
        return _Suspects(rows, *map(np.concatenate, parts))


def _tally(cells: Floats) -> Floats:
    """Along a new last axis: each cell or 0 for none, whether there is one, and its square."""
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


def _check_named(suspects: _Suspects, named: _Named) -> list[Note]:
    at = np.searchsorted(suspects.rows, named.rows)
    cells, used = suspects.cells[at], suspects.used[at]
    if not used.any():
        return []
    own = _tally(cells)
    # The other rows, in stretches between the named ones.
    starts = np.concatenate([np.zeros_like(own[:1]), suspects.above[at] + own])
    stretches = np.concatenate([suspects.above[at], suspects.above[-1:]]) - starts
    everything = np.broadcast_to(stretches.sum(axis=0), own.shape)
    scopes = everything, stretches[:-1], stretches[1:]
    tolerance = np.where(named.alone, _ROUNDED, _ROUNDED / 10)[:, None]
    sums = np.max([_is_sum(cells, scope, tolerance) for scope in scopes], axis=0)
    means = np.max([_is_mean(cells, scope, _ROUNDED / 10) for scope in scopes], axis=0)
    # The target may be a rate, and then only the other columns add up.
    by_features = np.max([_is_sum(cells, scope, _EXACT) for scope in scopes], axis=0)[:, 1:]
    are_totals = sums[:, 0] | (named.plain & by_features.any(axis=1))
    are_averages = means[:, 0] & (named.alone | means[:, 1:].any(axis=1))
    are_totals |= _is_sum(own[:, 0, 0].sum(), everything[0, 0], _ROUNDED / 10) & named.plain.all()
    if len(at) == 1 and everything[0, 0, 1] >= _FEWEST_FOR_A_NOTE:  # of more rows than are listed
        are_totals |= named.plain & (cells[:, 0] > everything[:, 0, 0]) & (everything[:, 0, 0] > 0)
    # Among many rows of a level named "Total", a few add up by chance.
    found = (are_totals | are_averages) & used
    is_grand = _is_sum(cells, everything, _EXACT)[:, 0] & used
    if named.blank.all():  # which proves less than a name, so each row must add up twice
        found &= sums[:, 0] & by_features.any(axis=1)
        if not found.all():
            return []
    if is_grand.any() or 2 * found.sum() >= used.sum():
        first = int(found.argmax())
        kind = "totals" if are_totals[first] else "averages"
        raise _Found(named.rows[found | is_grand], kind)
    if len(at) == 1 and named.alone[0]:
        return [_note(int(named.rows[0]))]
    return []


def _check_unnamed(suspects: _Suspects, row: int) -> list[Note]:
    at = int(np.searchsorted(suspects.rows, row))
    cells = suspects.cells[at]
    others = suspects.above[-1] - _tally(cells)
    sums = _is_sum(cells, others, _ROUNDED / 10, _FEWEST_FOR_A_NOTE)
    # A true sum has many parts. It is not matched by one other large value, or by mixed signs.
    sums &= cells**2 > 2 * others[:, 2]
    signs = int(sums.sum()) + suspects.unlabelled[at] + np.isnan(cells).any()
    if not (suspects.used[at] and ((sums[0] and signs > 1) or sums[1:].sum() > 1)):
        return []
    if others[0, 1] >= _FEWEST_FOR_A_REFUSAL:
        raise _Found(np.array([row]), "totals")
    return [_note(row)]


def _refusal(table: Table, rows: list[int], kind: str) -> InvalidData:
    which = f"that row and the {len(rows) - 1:,} more like it" if rows[1:] else "that row"
    skipped = sorted([*table.skipped_rows, *(row + 1 for row in rows)])
    return InvalidData(
        f"Row {rows[0] + 1:,} holds the {kind} of other rows. Remove {which}.",
        fixes=[Fix("skip_rows", skipped)],
    )


def _note(row: int) -> Note:
    message = f"Row {row + 1:,} looks like totals of the others; remove it if it is"
    return Note(code="totals_row", message=message)
