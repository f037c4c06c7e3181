"""A frame as the columns of a view: every row sent, for scoring, and the usable ones for a fit."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import partial, reduce
from operator import attrgetter

import numpy as np

from leastwise.core.batches import Batches
from leastwise.core.errors import Fix, InvalidData, Note, listed, quoted
from leastwise.core.work import reserve
from leastwise.engine.arrays import Floats, Mask
from leastwise.engine.data.dataset import Dataset
from leastwise.engine.data.design import Design
from leastwise.engine.data.rows import Rows
from leastwise.features.blueprint import Blueprint
from leastwise.features.flags import Bounds, Flags, packed, refuse_first, unlinked
from leastwise.features.frame.account import Account, Affected
from leastwise.features.frame.reading import Frame
from leastwise.features.frame.values import Values, any_of
from leastwise.features.terms.base import inputs_of
from leastwise.features.views.view import View
from leastwise.tables.table import Table

_RANGES_SHOWN = 4


@dataclass(frozen=True, slots=True)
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

    def dataset(self, design: Design, *, grouped: bool = False) -> Dataset:
        """Return the usable rows, as the engine takes them."""
        if not self.streamed and self.counts != self.sizes:
            reserve(8 * sum(self.counts) * len(design.names), "The complete rows")
        batches = self.table.derive(self.batches, Batch.usable_rows)
        return Dataset(batches, self.counts, design, grouped)


@dataclass(frozen=True, slots=True)
class Scrutiny:
    """How new rows are held against the training rows."""

    bounds: Bounds
    refuse_unseen: bool
    strict: bool


def encode_training(
    frame: Frame, view: View, account: Account, notes: list[Note], instruments: View | None = None
) -> Encoded:
    """Encode the rows that the view's terms have learned from, and that `account` is of."""
    cut = frame.cut_for(len(view.names))
    counts = account.counts if cut is frame else cut.survey()[1].counts
    _reserve_terms(cut, view)
    step = partial(_encode, view=view)
    if instruments:
        _reserve_terms(cut, instruments)
        step = partial(_encode_instrumented, view=view, instruments=instruments)
    batches = cut.table.derive(cut.batches, step)
    return Encoded(batches, cut.sizes, counts, account.dropped.count, notes, cut.table)


def encode_new(
    frame: Frame, blueprint: Blueprint, scrutiny: Scrutiny, notes: list[Note]
) -> Encoded:
    """Encode rows for a fitted model, and flag or refuse those unlike its training rows."""
    view = blueprint.view
    _reserve_terms(frame, view)
    step, table = partial(_encode, view=view, scrutiny=scrutiny), frame.table
    batches = table.derive(frame.batches, step)
    # Streamed rows are encoded anew at each pass, and this one has no use for their terms.
    examined = frame.batches.then(partial(step, with_terms=False)) if table.streamed else batches
    account: Account = reduce(Account.merge, examined.map(attrgetter("account")))
    notes = notes + account.notes(needs_rows="target" in {*frame.plan.roles, *frame.given})
    if account.fallen_back.count:
        notes.append(_fallback_note(view, account.fallen_back))
    if account.outside.count:
        notes.append(_outside_note(blueprint, account.outside))
    return Encoded(batches, frame.sizes, account.counts, account.dropped.count, notes, table)


def _reserve_terms(frame: Frame, view: View) -> None:
    if view.keys or not view.is_plain:
        width = len(view.names) * (1 + bool(view.keys and not view.is_plain)) + len(view.keys)
        reserve(8 * max(frame.sizes) * width, f"{max(frame.sizes):,} rows of {width:,} terms")


def _encode(
    rows: Values, *, view: View, scrutiny: Scrutiny | None = None, with_terms: bool = True
) -> Batch:
    codes = {place: term.raw(rows) for place, term in view.categorical.items()}
    keys = [key.raw(rows) for key in view.keys]
    unseen, flags, account = _unseen(rows, view, codes), None, None
    if scrutiny is not None:
        if unseen and scrutiny.refuse_unseen and not rows.impute:
            raise _unseen_level(rows, view, codes, unseen)
        flags, account = _scrutinise(rows, view, keys, unseen, scrutiny)
    x = view.matrix(rows, codes) if with_terms else rows.numbers
    if keys and with_terms:
        x = np.concatenate([x.T, *(key[None] for key in keys)]).T
    if rows.impute:
        unpredictable = any_of(map(rows.gaps.get, inputs_of(view.offsets)))
    else:
        unpredictable = any_of([*rows.gaps.values(), *unseen.values()])
    unusable = any_of([unpredictable, rows.skipped])
    predictable, usable = (None if mask is None else ~mask for mask in (unpredictable, unusable))
    return Batch(x, rows.roles, predictable, usable, flags, account)


def _encode_instrumented(rows: Values, *, view: View, instruments: View) -> Batch:
    numbers = rows.numbers[:, [rows.places[name] for name in instruments.numeric]]
    own = replace(rows, numbers=numbers, places=instruments.numeric)
    batch = _encode(rows, view=view)
    return replace(batch, roles={**batch.roles, "instruments": _encode(own, view=instruments).x})


def _unseen(rows: Values, view: View, codes: dict[int, Floats]) -> dict[str, Mask]:
    """Find, for each column, the rows with a level that the terms do not know."""
    unseen: dict[str, Mask] = {}
    for place, term in view.categorical.items():
        new = np.isnan(codes[place])
        if term.column in rows.gaps:
            new &= ~rows.gaps[term.column]
        if np.count_nonzero(new):
            unseen[term.column] = new | unseen.get(term.column, False)
    return unseen


def _scrutinise(
    rows: Values, view: View, keys: list[Floats], unseen: dict[str, Mask], scrutiny: Scrutiny
) -> tuple[Flags | None, Account]:
    account, unseen = Account.of(rows, unseen), scrutiny.bounds.unseen(rows) | unseen
    causes = {"missing": rows.gaps, "unseen": unseen, "outside": scrutiny.bounds.outside(rows)}
    if causes["outside"]:
        account = replace(account, outside=Affected.of(causes["outside"], rows.start))
    if keys:
        strangers, pooled = _fallbacks(rows, view, keys)
        causes |= {
            "unseen": unseen | strangers,
            "pooled": pooled,
            "unlinked": unlinked(view.keys, keys),
        }
        either = strangers | {n: own | strangers.get(n, False) for n, own in pooled.items()}
        account = replace(account, fallen_back=Affected.of(either, rows.start))
    flags = packed(causes, len(rows))
    if scrutiny.strict and flags is not None:
        refuse_first(causes, rows.start)
    return flags, account


def _fallbacks(
    rows: Values, view: View, keys: list[Floats]
) -> tuple[dict[str, Mask], dict[str, Mask]]:
    """Find, for each key, the rows whose level is new, and those whose level has no member."""
    unseen, pooled = {}, {}
    for key, raw in zip(view.keys, keys, strict=True):
        if (new := np.isnan(raw) & ~rows.gaps.get(key.column, np.False_)).any():
            unseen[key.column] = new
        if key.unfitted and (unfitted := key.is_unfitted(raw)).any():
            pooled[key.column] = unfitted
    return unseen, pooled


def _outside_note(blueprint: Blueprint, rows: Affected) -> Note:
    ranges = [
        f"; {quoted(name)} went from {seen.low:.6g} to {seen.high:.6g}"
        for name in rows.names[:_RANGES_SHOWN]
        if (seen := blueprint.ranges.get(name)) and name not in blueprint.dates
    ]
    message = rows.describe("a value well outside the training rows' range in") + "".join(ranges)
    return Note(code="outside", message=message)


def _fallback_note(view: View, rows: Affected) -> Note:
    if view.keys[0].role == "by":
        message = rows.describe("the pooled model, for want of a member for the level of")
        return Note(code="pooled", message=message)
    message = rows.describe("the average effect, as the fit never saw the level of")
    return Note(code="unseen_category", message=message)


def _unseen_level(
    rows: Values, view: View, codes: dict[int, Floats], unseen: dict[str, Mask]
) -> InvalidData:
    row, name = min((int(mask.argmax()), name) for name, mask in unseen.items())
    term = next(
        t for p, t in view.categorical.items() if t.column == name and np.isnan(codes[p][row])
    )
    level = term.text(rows).at(row)
    return InvalidData(
        f"Row {rows.start + row + 1:,} of {quoted(term.name)} is {quoted(level)}, "
        f"a level that the model has not seen; it knows {listed(term.labels)}. Correct the row, "
        "fit again with it, or predict with unpredictable=null.",
        columns=list(unseen)[:20],
        fixes=[] if "target" in rows.roles else [Fix("unpredictable", "null")],
    )
