"""Rows as terms, in batches, with an account of the rows that could not be used."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import partial
from typing import Literal

import numpy as np

from leastwise.batches import Batches
from leastwise.engine.arrays import Floats, Indices, Mask
from leastwise.errors import InvalidData, Note, counted, listed, quoted
from leastwise.features.rows import Plan, Rows, any_of, read_rows
from leastwise.features.terms import Terms
from leastwise.tables import table as tables
from leastwise.tables.block import Block
from leastwise.tables.cells.spelling import fold
from leastwise.tables.names import repeated
from leastwise.tables.table import Table, check_unpacked
from leastwise.work import reserve

_ROWS_SHOWN = 5


@dataclass(frozen=True, slots=True)
class Batch:
    """Every array has one entry for each row sent. A mask of None stands for every row."""

    x: Floats
    y: Floats | None = None
    weights: Floats | None = None
    groups: Floats | None = None
    truth: Floats | None = None
    predictable: Mask | None = None  # all features are present
    usable: Mask | None = None  # so are the target and the roles, and the weight is not 0


@dataclass(slots=True)
class Encoded:
    batches: Batches[Batch]
    sizes: list[int]  # rows sent, in each batch
    counts: list[int]  # usable rows, in each batch
    rows_dropped: int
    notes: list[Note]
    streamed: bool


@dataclass
class _Lost:
    """The rows that one cause makes unusable."""

    count: int = 0
    rows: list[int] = field(default_factory=list)
    columns: Counter[str] = field(default_factory=Counter)

    @staticmethod
    def of(masks: Mapping[str, Mask], start: int) -> "_Lost":
        if (union := any_of(list(masks.values()))) is None:
            return _Lost()
        rows = np.flatnonzero(union) + start + 1
        columns = Counter({name: int(mask.sum()) for name, mask in masks.items()})
        return _Lost(len(rows), rows[:_ROWS_SHOWN].tolist(), columns)

    def add(self, other: "_Lost") -> None:
        self.count += other.count
        self.rows = (self.rows + other.rows)[:_ROWS_SHOWN]
        self.columns += other.columns

    @property
    def names(self) -> list[str]:
        return sorted(self.columns, key=lambda name: (-self.columns[name], name))

    def describe(self, what: str) -> str:
        verb, noun = ("has", "row") if self.count == 1 else ("have", "rows")
        rows = listed(self.rows) + (", …" if self.count > len(self.rows) else "")
        return f"{counted(self.count, 'row')} {verb} {what} {listed(self.names)} ({noun} {rows})"


@dataclass(frozen=True)
class _Coded:
    rows: Rows
    codes: dict[int, Indices]
    unseen: dict[str, Mask]
    unpredictable: Mask | None
    unusable: Mask | None


def table_rows(
    table: Table, blocks: Batches[Block], plan: Plan, given: Mapping[str, Floats], terms: int = 1
) -> tuple[Batches[Rows], list[int]]:
    """Read settled blocks, cutting streamed ones so that they stay small as `terms` terms."""
    starts, sizes = table.starts, table.sizes
    step = max(1, 2 * tables.PIECE_BYTES // (8 * terms))
    if table.streamed and max(sizes) > step:
        check_unpacked(8 * sum(sizes) * (terms - table.width), "As terms, the table")
        cuts = [(b, at) for b, size in enumerate(sizes) for at in range(0, size, step)]
        blocks = Batches([blocks.loaders[b] for b, _ in cuts], blocks.runner).then(
            Block.cut, [at for _, at in cuts], [at + step for _, at in cuts]
        )
        starts = [starts[b] + at for b, at in cuts]
        sizes = [min(step, sizes[b] - at) for b, at in cuts]
    shares = [
        {role: values[start : start + size] for role, values in given.items()}
        for start, size in zip(starts, sizes, strict=True)
    ]
    return table.derive(blocks, partial(read_rows, plan=plan), starts, shares), sizes


def encode(
    table: Table,
    rows: Batches[Rows],
    sizes: list[int],
    terms: Terms,
    notes: list[Note],
    *,
    target: bool,
    unseen: Literal["error", "null"],
) -> Encoded:
    if terms.products or terms.levels:
        reserve(8 * max(sizes) * terms.count, f"{max(sizes):,} rows of {terms.count:,} terms")
    coded = table.derive(rows, partial(_code, terms=terms, refuse=unseen == "error"))
    counts, dropped, unknown = [], _Lost(), _Lost()
    currencies: set[tuple[str, str]] = set()
    for count, missing, new, signs in coded.map(_tally):
        currencies |= signs
        counts.append(count)
        dropped.add(missing)
        unknown.add(new)
    notes = [*table.notes, *notes, *_check_currencies(currencies)]
    causes = []
    if dropped.count:
        causes.append(dropped.describe("no value for"))
        notes.append(Note(code="rows_dropped", message=causes[-1]))
    if unknown.count and (any(counts) or not target):
        causes.append(unknown.describe("no prediction, as the fit never saw the level of"))
        notes.append(Note(code="unseen_category", message=causes[-1]))
    if target and not any(counts):
        raise _no_usable_rows(causes, dropped.names)
    batches = table.derive(coded, partial(_batch, terms=terms))
    return Encoded(batches, sizes, counts, dropped.count, notes, table.streamed)


def _check_currencies(found: set[tuple[str, str]]) -> list[Note]:
    if not found:
        return []
    pairs = sorted(found)
    names = [name for name, _ in pairs]
    if mixed := repeated(names):
        signs = [sign for name, sign in pairs if name == mixed[0]]
        raise InvalidData(
            f"{quoted(mixed[0])} holds amounts in {listed(signs)}. Write them in one currency.",
            columns=mixed[:20],
        )
    signs = sorted({sign for _, sign in pairs})
    message = f"Amounts in {listed(names)} were read as numbers, without {listed(signs)}"
    return [Note(code="currency", message=message)]


def _no_usable_rows(causes: list[str], columns: list[str]) -> InvalidData:
    if not causes:
        return InvalidData("Every row has weight 0 or an unseen level, so none can be used.")
    return InvalidData(
        f"No row can be used: {'; '.join(causes)}. Fill in the values or leave out the columns.",
        columns=columns[:20],
    )


def _code(rows: Rows, *, terms: Terms, refuse: bool) -> _Coded:
    codes, unseen = {}, {}
    for place, text in rows.labels.items():
        known = terms.codes[place]
        lookup = np.array([*(known.get(fold(value), -2) for value in text.values), -1])
        codes[place] = lookup[text.codes]
        if (new := codes[place] == -2).any():
            unseen[terms.features[place]] = new
    if unseen and refuse:
        row, name = min((int(mask.argmax()), name) for name, mask in unseen.items())
        level = rows.labels[terms.features.index(name)].at(row)
        raise InvalidData(
            f"Row {rows.start + row + 1:,} of {quoted(name)} is {quoted(level)}, a level that the "
            f"model has not seen; it knows {listed(terms.levels[name])}. Correct the row, fit "
            "again with it, or predict with unpredictable=null.",
            columns=list(unseen)[:20],
        )
    unpredictable = any_of([rows.featureless, *unseen.values()])
    if rows.featureless is not None:  # those rows are already accounted for
        unseen = {
            name: new for name, mask in unseen.items() if (new := mask & ~rows.featureless).any()
        }
    return _Coded(rows, codes, unseen, unpredictable, any_of([unpredictable, rows.unused()]))


def _tally(coded: _Coded) -> tuple[int, _Lost, _Lost, set[tuple[str, str]]]:
    rows = coded.rows
    usable = len(rows.values) - (0 if coded.unusable is None else int(coded.unusable.sum()))
    missing, unseen = _Lost.of(rows.missing, rows.start), _Lost.of(coded.unseen, rows.start)
    return usable, missing, unseen, rows.currencies


def _batch(coded: _Coded, *, terms: Terms) -> Batch:
    x, roles = terms.build(coded.rows.values, coded.codes), coded.rows.roles
    if terms.products:
        _refuse_overflow(x, coded.rows.start, terms)
    return Batch(
        x,
        roles.get("target"),
        roles.get("weights"),
        roles.get("groups"),
        roles.get("truth"),
        None if coded.unpredictable is None else ~coded.unpredictable,
        None if coded.unusable is None else ~coded.unusable,
    )


def _refuse_overflow(x: Floats, start: int, terms: Terms) -> None:
    infinite = np.isinf(x)
    if infinite.any():
        row = int(infinite.any(axis=1).argmax())
        term = int(infinite[row].argmax())
        factor = terms.products[term - terms.starts[-1]][2]
        name = terms.features[int(np.searchsorted(terms.starts, factor, side="right")) - 1]
        raise InvalidData(
            f"In row {start + row + 1:,}, the term {quoted(terms.names[term])} is too large for "
            f"float64. Rescale {quoted(name)}, or use a lower `degree`.",
            columns=[name],
        )
