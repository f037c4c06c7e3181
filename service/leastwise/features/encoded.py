"""Rows as the columns of a view, in batches."""

from dataclasses import dataclass, field, replace
from functools import partial, reduce

import numpy as np

from leastwise.core.batches import Batches
from leastwise.core.errors import InvalidData, Note, listed, quoted
from leastwise.core.work import reserve
from leastwise.engine.arrays import Floats, Mask
from leastwise.features.account import Account, Affected
from leastwise.features.flags import Bounds, Flags, packed, refuse_first
from leastwise.features.values import Values, any_of
from leastwise.features.view import View
from leastwise.tables.table import Table


@dataclass(frozen=True, slots=True)
class Batch:
    """Every array has one entry for each row sent. A mask of None stands for every row."""

    x: Floats
    y: Floats | None = None
    weights: Floats | None = None
    groups: Floats | None = None
    truth: Floats | None = None
    predictable: Mask | None = None  # every feature is there, or was imputed
    usable: Mask | None = None  # so are the target and the roles, and the weight is not 0
    time: Floats | None = None
    flags: Flags | None = None  # None where no row has one, and for training rows


@dataclass(slots=True)
class Encoded:
    batches: Batches[Batch]
    sizes: list[int]  # rows sent, in each batch
    counts: list[int]  # usable rows, in each batch
    rows_dropped: int
    notes: list[Note]
    streamed: bool
    table: Table | None = None  # as it was read in the end, which may be a second reading


@dataclass(frozen=True, slots=True)
class Scrutiny:
    """How new rows are held against the training rows."""

    bounds: Bounds
    refuse_unseen: bool
    strict: bool


@dataclass(frozen=True, slots=True)
class _Coded:
    rows: Values
    codes: dict[int, Floats]  # the raw values of the categorical terms
    unseen: dict[str, Mask] = field(default_factory=dict)
    flags: Flags | None = None
    keys: list[Floats] = field(default_factory=list)
    fallen_back: dict[str, Mask] = field(default_factory=dict)


def encode(
    table: Table,
    values: Batches[Values],
    sizes: list[int],
    view: View,
    *,
    target: bool,
    scrutiny: Scrutiny | None = None,
    account: Account | None = None,
) -> Encoded:
    """An `account` of these batches saves a pass over them."""
    if view.keys or not view.is_plain:
        width = len(view.names) * (1 + bool(view.keys and not view.is_plain)) + len(view.keys)
        reserve(8 * max(sizes) * width, f"{max(sizes):,} rows of {width:,} terms")
    coded = table.derive(values, partial(_code, view=view, scrutiny=scrutiny))
    account = account or reduce(Account.merge, coded.map(_account))
    notes = account.notes(needs_rows=target)
    if account.fallen_back.count:
        notes.append(_fallback_note(view, account.fallen_back))
    batches = table.derive(coded, partial(_batch, view=view))
    return Encoded(
        batches, sizes, account.counts, account.dropped.count, notes, table.streamed, table
    )


def _code(rows: Values, *, view: View, scrutiny: Scrutiny | None) -> _Coded:
    codes, unseen = {}, dict[str, Mask]()
    for place, term in view.categorical.items():
        codes[place] = term.raw(rows)
        new = np.isnan(codes[place])
        if term.column in rows.gaps:
            new &= ~rows.gaps[term.column]
        if not np.count_nonzero(new):
            continue
        unseen[term.column] = new | unseen.get(term.column, False)
    keys = [key.raw(rows) for key in view.keys]
    if scrutiny is None:
        return _Coded(rows, codes, unseen, keys=keys)
    if unseen and scrutiny.refuse_unseen and not rows.impute:
        raise _unseen_level(rows, view, codes, unseen)
    causes = {"missing": rows.gaps, "unseen": unseen, "outside": scrutiny.bounds.outside(rows)}
    fallen_back = {}
    if keys:
        strangers, pooled = _without_own(rows, view, keys)
        causes |= {"unseen": unseen | strangers, "pooled": pooled}
        fallen_back = strangers | {n: own | strangers.get(n, False) for n, own in pooled.items()}
    marks = packed(causes, len(rows))
    if scrutiny.strict and marks is not None:
        refuse_first(causes, rows.start)
    return _Coded(rows, codes, unseen, marks, keys, fallen_back)


def _without_own(
    rows: Values, view: View, keys: list[Floats]
) -> tuple[dict[str, Mask], dict[str, Mask]]:
    """By key: the rows whose level is new, and those whose level is known but has no member."""
    unseen, pooled = {}, {}
    for key, raw in zip(view.keys, keys, strict=True):
        if (new := np.isnan(raw) & ~rows.gaps.get(key.column, np.False_)).any():
            unseen[key.column] = new
        if key.unfitted and (unfitted := key.is_unfitted(raw)).any():
            pooled[key.column] = unfitted
    return unseen, pooled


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
    )


def _account(coded: _Coded) -> Account:
    account = Account.of(coded.rows, coded.unseen)
    if coded.fallen_back:
        return replace(account, fallen_back=Affected.of(coded.fallen_back, coded.rows.start))
    return account


def _batch(coded: _Coded, *, view: View) -> Batch:
    rows = coded.rows
    unpredictable = None if rows.impute else any_of([*rows.gaps.values(), *coded.unseen.values()])
    x = view.matrix(rows, coded.codes)
    if coded.keys:
        x = np.concatenate([x.T, *(key[None] for key in coded.keys)]).T
    return batch_of(rows, x, unpredictable, coded.flags)


def batch_of(
    rows: Values, x: Floats, unpredictable: Mask | None = None, marks: Flags | None = None
) -> Batch:
    unusable = any_of([unpredictable, rows.skipped])
    return Batch(
        x,
        rows.roles.get("target"),
        rows.roles.get("weights"),
        rows.roles.get("groups"),
        rows.roles.get("truth"),
        predictable=None if unpredictable is None else ~unpredictable,
        usable=None if unusable is None else ~unusable,
        time=rows.roles.get("time"),
        flags=marks,
    )
