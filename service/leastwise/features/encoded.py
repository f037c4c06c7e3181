"""Frames as the columns of a view: every row sent, for scoring, and the usable ones for a fit."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import partial, reduce
from operator import attrgetter
from typing import Any

import numpy as np

from leastwise.core.batches import Batches
from leastwise.core.errors import Note
from leastwise.core.work import reserve
from leastwise.engine.arrays import Floats, Mask, spans
from leastwise.engine.data.dataset import Dataset
from leastwise.engine.data.design import Design
from leastwise.engine.data.rows import Rows
from leastwise.features.flags import Flags, Screening
from leastwise.features.frame.account import Account
from leastwise.features.frame.clocks import merged_clocks
from leastwise.features.frame.frame import Frame, any_of
from leastwise.features.views.view import View
from leastwise.tables import table as tables
from leastwise.tables.table import Table, check_unpacked, must_stream


@dataclass(slots=True)
class Batch:
    """Encoded rows, with an entry for each row sent. A mask of None stands for every row."""

    x: Floats
    roles: Mapping[str, Floats]  # "target", and those of `Roles`
    predictable: Mask | None = None  # every feature is there, or was imputed
    usable: Mask | None = None  # so are the target and the roles, and the weight is not 0
    flags: Flags | None = None  # None where no row has one, and for training rows
    account: Account | None = None  # None for training rows, which the survey accounts for

    @property
    def y(self) -> Floats | None:
        return self.roles.get("target")

    @property
    def weights(self) -> Floats | None:
        return self.roles.get("weights")

    def usable_rows(self) -> Rows:
        """Return the rows that count in a fit. `Rows` has a field for each role."""
        roles = dict(self.roles)
        rows = Rows(self.x, roles.pop("target"), **roles)
        return rows if self.usable is None else rows.take(np.flatnonzero(self.usable))


@dataclass(slots=True)
class Encoded:
    """All the batches of a table, and what there is to tell of their rows."""

    batches: Batches[Batch]
    sizes: list[int]  # rows sent, in each batch
    counts: list[int]  # usable rows, in each batch
    rows_dropped: int
    notes: list[Note]
    table: Table  # as it was read in the end, which may be a second reading

    @property
    def streamed(self) -> bool:
        return self.table.streamed

    def dataset(self, design: Design, **fields: Any) -> Dataset:
        """Return the usable rows as the engine takes them, with these other fields."""
        if not self.streamed and self.counts != self.sizes:
            reserve(8 * sum(self.counts) * len(design.names), "The complete rows")
        batches = self.table.derive(self.batches, Batch.usable_rows)
        return Dataset(batches, self.counts, design, **fields)


def encode_training(
    table: Table,
    frames: Batches[Frame],
    view: View,
    account: Account,
    notes: list[Note],
    instruments: View | None = None,
) -> Encoded:
    """Encode the rows that the view's terms have learned from, and that `account` is of."""
    table, pieces, sizes = _make_room(table, frames, view, instruments)
    counts = account.counts
    if pieces is not frames:
        counts = [own.counts[0] for own in pieces.map(Account.of)]
    batches = table.derive(pieces, partial(_encode, view, instruments=instruments))
    return Encoded(batches, sizes, counts, account.rows_dropped, notes, table)


def encode_new(
    table: Table, frames: Batches[Frame], screening: Screening, notes: list[Note], *, target: bool
) -> Encoded:
    """Encode rows for a fitted model, and flag or refuse those unlike its training rows."""
    view = screening.blueprint.view
    table, frames, sizes = _make_room(table, frames, view)
    encode = partial(_encode, view, screening=screening)
    batches = table.derive(frames, encode)
    # Streamed rows are encoded anew at each pass, and this one has no use for their terms.
    screened = frames.then(partial(encode, with_terms=False)) if table.streamed else batches
    account: Account = reduce(Account.merge, screened.map(attrgetter("account")))
    merged_clocks(screening.blueprint.clocks, account.zones)  # which refuses a mix
    notes = notes + account.notes(screening.blueprint.signs, needs_rows=target)
    notes += screening.notes(account)
    return Encoded(batches, sizes, account.counts, account.rows_dropped, notes, table)


def _make_room(
    table: Table, frames: Batches[Frame], view: View, instruments: View | None = None
) -> tuple[Table, Batches[Frame], list[int]]:
    """Claim the memory of a batch's terms, after cutting the frames if they would be too large.

    Returns the table, the frames and their sizes. Rows that were held are streamed from here on,
    if the budget has no room for all their terms.
    """
    sizes = table.sizes
    if view.is_plain and not view.keys:
        return table, frames, sizes
    width = view.width + len(view.keys) + (instruments.width if instruments else 0)
    most, size = max(1, 2 * tables.piece_bytes() // (8 * width)), 8 * width * sum(sizes)
    if max(sizes) > most and (table.streamed or (width > table.width and must_stream(size))):
        check_unpacked(size - 8 * table.width * sum(sizes), "As terms, the table")
        cuts = [(at, rows) for at, count in enumerate(sizes) for rows in spans(count, most)]
        whole = Batches([frames.loaders[at] for at, _ in cuts], frames.runner)
        frames = whole.then(Frame.cut, [rows for _, rows in cuts])
        table, sizes = replace(table, streamed=True), [rows.stop - rows.start for _, rows in cuts]
    reserve(8 * max(sizes) * width, f"{max(sizes):,} rows of {width:,} terms")
    return table, frames, sizes


def _encode(
    view: View,
    rows: Frame,
    *,
    instruments: View | None = None,
    screening: Screening | None = None,
    with_terms: bool = True,
) -> Batch:
    codes, keys = view.codes(rows), [key.raw(rows) for key in view.keys]
    unseen = view.unseen(rows, codes)
    flags, account = screening.of(rows, codes, keys, unseen) if screening else (None, None)
    x, roles = view.matrix(rows, codes, keys) if with_terms else rows.numbers, rows.roles
    if instruments:
        roles = {**roles, "instruments": instruments.matrix(rows, instruments.codes(rows))}
    if rows.impute:
        unpredictable = any_of(rows.gaps.get(name) for t in view.offsets for name in t.inputs)
    else:
        unpredictable = any_of([*rows.gaps.values(), *unseen.values()])
    unusable = any_of([unpredictable, rows.skipped])
    predictable = None if unpredictable is None else ~unpredictable
    return Batch(x, roles, predictable, None if unusable is None else ~unusable, flags, account)
