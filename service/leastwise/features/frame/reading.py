"""The frame: the columns of a table that a model uses, read as what they serve as."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from leastwise.core.batches import Batches
from leastwise.core.errors import Fix, InvalidData, counted, quoted
from leastwise.engine.arrays import Floats, Mask
from leastwise.engine.response.family import GAUSSIAN
from leastwise.engine.response.links import IDENTITY, LINKS
from leastwise.features.frame.account import Account
from leastwise.features.frame.cells import OTHER_USES, Cells
from leastwise.features.frame.clocks import local_offsets, merged_clocks
from leastwise.features.frame.plan import Plan
from leastwise.features.frame.values import Values
from leastwise.tables import table as tables
from leastwise.tables.block import Block, Reading, settle
from leastwise.tables.formats.records import UnreadableCell, to_block
from leastwise.tables.table import Table, check_unpacked, must_stream

# From a batch to summaries of it, each of which has a `merge`.
Observer = Callable[[Values], list[Any]]


def role_values(table: Table, given: Mapping[str, Any]) -> dict[str, Floats]:
    """Read the roles that came as a value for each row rather than as the name of a column."""
    arrays = {} if table.y is None or "target" not in given else {"target": table.y}
    for role, cells in given.items():
        if role == "target" or isinstance(cells, str):
            continue
        if getattr(cells, "ndim", 1) != 1 or len(cells) != sum(table.sizes):
            raise InvalidData(
                f"`{role}` has {counted(len(cells), 'value')} for "
                f"{counted(sum(table.sizes), 'row')}. Send a flat list with one for each row."
            )
        try:
            block = settle(to_block(cells), frozenset([0]), Reading())
        except UnreadableCell as cell:
            raise InvalidData(f"Row {cell.row:,} of `{role}` holds {cell.what}.") from None
        cells = Cells(block, Plan([role]))
        arrays[role] = cells.role(role, 0)
        cells.raise_first(0)
    return arrays


@dataclass(frozen=True, slots=True)
class Frame:
    """A table's rows as batches of `Values`, with what it takes to read them in smaller ones."""

    table: Table
    blocks: Batches[Block]  # settled
    plan: Plan
    given: Mapping[str, Floats]  # the roles that came as a value for each row
    batches: Batches[Values]
    sizes: list[int]  # the rows in each batch

    @staticmethod
    def read(
        table: Table,
        blocks: Batches[Block],
        plan: Plan,
        given: Mapping[str, Floats],
        terms: int = 1,
    ) -> "Frame":
        """Read the blocks, in batches that stay small when each row becomes `terms` terms."""
        pieces, starts, sizes = blocks, table.starts, table.sizes
        if _must_cut(table, sizes, terms):
            table.streamed = True
            check_unpacked(8 * sum(sizes) * (terms - table.width), "As terms, the table")
            step = _most_rows(terms)
            cuts = [(b, at) for b, size in enumerate(sizes) for at in range(0, size, step)]
            pieces = Batches([blocks.loaders[b] for b, _ in cuts], blocks.runner).then(
                Block.cut, [at for _, at in cuts], [at + step for _, at in cuts]
            )
            starts = [starts[b] + at for b, at in cuts]
            sizes = [min(step, sizes[b] - at) for b, at in cuts]
        shares = [
            {role: values[start : start + size] for role, values in given.items()}
            for start, size in zip(starts, sizes, strict=True)
        ]
        batches = table.derive(pieces, partial(_read_block, plan=plan), starts, shares)
        return Frame(table, blocks, plan, given, batches, sizes)

    @property
    def level_orders(self) -> dict[str, list[str]]:
        """The levels of each category that the table itself puts in order."""
        orders, categories = self.table.level_orders, self.plan.categories
        return {name: orders[column] for name, column in categories.items() if column in orders}

    def cut_for(self, terms: int) -> "Frame":
        """Return this frame, or one in smaller batches if so many terms need that."""
        if not _must_cut(self.table, self.sizes, terms):
            return self
        return Frame.read(self.table, self.blocks, self.plan, self.given, terms)

    def survey(self, *observers: Observer) -> tuple[list[list[Any]], Account]:
        """Pass over the rows once, for what each observer sees in all of them, and an account."""
        found = self.batches.map(partial(_survey_batch, observers=observers))
        observed, account = next(found)
        for more, later in found:
            observed = [
                [one.merge(other) for one, other in zip(own, others, strict=True)]
                for own, others in zip(observed, more, strict=True)
            ]
            account = account.merge(later)
        return observed, account


def _survey_batch(rows: Values, *, observers: Sequence[Observer]) -> tuple[list[Any], Account]:
    return [observer(rows) for observer in observers], Account.of(rows, {})


def _must_cut(table: Table, sizes: list[int], terms: int) -> bool:
    """Rows that are held are streamed too, if the budget has no room for all their terms."""
    return max(sizes) > _most_rows(terms) and (
        table.streamed or (terms > table.width and must_stream(8 * terms * sum(sizes)))
    )


def _most_rows(terms: int) -> int:
    return max(1, 2 * tables.piece_bytes() // (8 * terms))


def _read_block(block: Block, start: int, given: Mapping[str, Floats], *, plan: Plan) -> Values:
    """Read and check one block. `given` holds its share of the roles that are not columns."""
    cells = Cells(block, plan)
    numbers = _take(block.numbers, list(plan.numeric.values()))
    if (plan.dates or (plan.flags and block.texts)) and numbers.base is not None:
        numbers = numbers.copy(order="F")
    gaps: dict[str, Mask] = {}
    offsets: dict[str, Floats] = {}
    for place, (name, column) in enumerate(
        plan.numeric.items() if block.gaps or plan.dates else ()
    ):
        if column in plan.dates:
            numbers[:, place] = cells.days(column)
            if (shown := cells.offsets(name, column)) is not None:
                offsets[name] = local_offsets(name, shown, plan.local_clocks.get(name, ()))
        elif column in plan.flags and column in block.texts:
            numbers[:, place] = cells.truths(column)
        elif column in block.gaps:
            cells.numbers(column, OTHER_USES)
        else:
            continue
        gaps[name] = np.isnan(numbers[:, place])
    labels = {name: cells.labels(column) for name, column in plan.categories.items()}
    gaps |= {name: text.codes < 0 for name, text in labels.items()}
    gaps = {name: mask for name, mask in gaps.items() if np.count_nonzero(mask)}
    roles = {role: cells.role(role, column) for role, column in plan.roles.items()} | dict(given)
    if "target" in roles:
        _check_targets(cells, plan, roles["target"], numbers)
    impute = plan.missing == "impute"
    lacking = {name: mask for name, mask in gaps.items() if not impute or name in plan.required}
    for role, array in roles.items():
        if np.count_nonzero(absent := np.isnan(array)):
            lacking[plan.names[plan.roles[role]] if role in plan.roles else role] = absent
    if plan.missing == "error":
        for name, mask in lacking.items():
            fixes = [Fix("missing", "drop"), *[Fix("missing", "impute")] * (name in gaps)]
            cells.flag(mask, name, "has no value. Fill it in, or set missing=drop.", fixes)
    if (time := plan.roles.get("time", -1)) in plan.dates and time not in plan.numeric.values():
        cells.offsets(plan.names[time], time)
    cells.raise_first(start)
    if cells.sightings:
        merged_clocks(plan.clocks, cells.sightings)
    priced = plan.used & block.currencies.keys() if block.currencies else ()
    currencies = {(plan.names[c], sign) for c in priced for sign in block.currencies[c]}
    return Values(
        start,
        numbers,
        plan.places,
        labels,
        offsets,
        roles,
        gaps,
        lacking,
        impute,
        currencies,
        cells.sightings,
        plan.exposure if "target" in roles else None,
    )


def _check_targets(cells: Cells, plan: Plan, y: Floats, numbers: Floats) -> None:
    """Flag the targets that the transform, the family or their own exposure rules out."""
    name = plan.names[plan.roles["target"]] if "target" in plan.roles else "y"
    if plan.transform != IDENTITY.name and (link := LINKS.get(plan.transform or "")):
        fault = f"is not {link.domain.removeprefix('of ')}, as the target's {link.name} needs"
        fault += ". Correct it, or use transform=none."
        cells.flag(~(link.admits(y) | np.isnan(y)), name, fault, [Fix("transform", "none")])
    if (family := plan.family) != GAUSSIAN and not (admitted := family.admits(y)).all():
        other = "gaussian" if y[~admitted].any() else "tweedie"
        fault = f"is not {family.domain}, as family={family.name} needs"
        fault += f". Correct it, or use family={other}."
        cells.flag(~admitted, name, fault, [Fix("family", other)])
    if plan.exposure:
        exposure = numbers[:, plan.places[plan.exposure]]
        cells.flag(exposure < 0, plan.exposure, "is an exposure below 0. Correct it.")
        fault = f"is an exposure of 0, so {quoted(name)} must be 0 there too. Correct the row."
        cells.flag((exposure == 0) & (np.abs(y) > 0), plan.exposure, fault)


def _take(numbers: Floats, columns: list[int]) -> Floats:
    """Take these columns, without a copy where they lie side by side."""
    if columns and columns == list(range(columns[0], columns[0] + len(columns))):
        view = numbers[:, columns[0] : columns[0] + len(columns)]
        if view.flags.forc:
            return view
    return numbers[:, columns]
