"""Reading a table's blocks into frames, and checking their cells."""

from collections.abc import Mapping
from functools import partial
from typing import Any

import numpy as np

from leastwise.core.batches import Batches
from leastwise.core.errors import Fix, InvalidData, counted, quoted
from leastwise.engine.arrays import Floats, Mask
from leastwise.engine.response.family import GAUSSIAN
from leastwise.engine.response.links import IDENTITY, LINKS
from leastwise.features.frame.cells import OTHER_USES, Cells
from leastwise.features.frame.clocks import local_offsets
from leastwise.features.frame.frame import Frame, any_of, by_column
from leastwise.features.frame.plan import Plan
from leastwise.tables.block import Block, Reading, settle
from leastwise.tables.formats.records import UnreadableCell, to_block
from leastwise.tables.table import Table


def read_frames(
    table: Table, blocks: Batches[Block], plan: Plan, roles: Mapping[str, Any]
) -> Batches[Frame]:
    """Read the table's settled blocks. Of `roles`, those that are not names give a value a row."""
    given = {} if table.y is None or "target" not in roles else {"target": table.y}
    for role, cells in roles.items():
        if role != "target" and not isinstance(cells, str):
            given[role] = _role_values(role, cells, sum(table.sizes))
    starts = table.starts
    shares = [
        {role: values[start : start + size] for role, values in given.items()}
        for start, size in zip(starts, table.sizes, strict=True)
    ]
    return table.derive(blocks, partial(_read_block, plan), starts, shares)


def _role_values(role: str, values: Any, rows: int) -> Floats:
    if getattr(values, "ndim", 1) != 1 or len(values) != rows:
        raise InvalidData(
            f"`{role}` has {counted(len(values), 'value')} for {counted(rows, 'row')}. "
            "Send a flat list with one for each row."
        )
    try:
        cells = Cells(settle(to_block(values), frozenset([0]), Reading()), Plan([role]))
    except UnreadableCell as cell:
        raise InvalidData(f"Row {cell.row:,} of `{role}` holds {cell.what}.") from None
    numbers = cells.role(role, 0)
    cells.raise_first(0)
    return numbers


def _read_block(plan: Plan, block: Block, start: int, given: Mapping[str, Floats]) -> Frame:
    """Read and check one block. `given` holds its share of the roles that are not columns."""
    cells = Cells(block, plan)
    numbers, gaps, utc_offsets = _read_numbers(cells)
    labels = {name: cells.labels(column) for name, column in plan.categories.items()}
    gaps |= by_column((name, text.codes < 0) for name, text in labels.items())
    roles = {role: _read_role(cells, role, numbers) for role in plan.roles} | dict(given)
    exposure = numbers[:, plan.places[plan.exposure]] if plan.exposure else None
    if "target" in roles:
        _check_targets(cells, roles["target"], exposure)
    impute = plan.missing == "impute"
    lacking = {name: mask for name, mask in gaps.items() if not impute or name in plan.required}
    lacking |= by_column((plan.column_of(role), np.isnan(own)) for role, own in roles.items())
    if plan.missing == "error":
        for name, mask in lacking.items():
            fixes = [Fix("missing", "drop"), *[Fix("missing", "impute")] * (name in gaps)]
            cells.flag(mask, name, "has no value. Fill it in, or set missing=drop.", fixes)
    cells.raise_first(start)
    weightless = roles["weights"] == 0 if "weights" in roles else None
    # With an exposure of 0, a row's target tells nothing.
    unexposed = exposure == 0 if exposure is not None and "target" in roles else None
    signs = block.currencies.items()
    return Frame(
        start,
        numbers,
        plan.places,
        labels,
        roles,
        utc_offsets,
        gaps,
        lacking,
        any_of([*lacking.values(), weightless, unexposed]),
        impute,
        [(plan.names[c], sign) for c, own in signs if c in plan.amounts for sign in own],
        cells.zones,
    )


def _read_numbers(cells: Cells) -> tuple[Floats, dict[str, Mask], dict[str, Floats]]:
    """Read the numbers and dates, with their gaps and their offsets from UTC."""
    block, plan = cells.block, cells.plan
    numbers = block.numbers[:, plan.numeric_index]
    is_rewritten = plan.dates or (plan.flags and block.texts)
    if not numbers.flags.forc or (is_rewritten and numbers.base is not None):
        numbers = numbers.copy(order="F")
    gaps, utc_offsets = {}, {}
    for name, column in plan.numeric.items() if block.gaps or plan.dates else ():
        place = plan.places[name]
        if column in plan.dates:
            numbers[:, place] = cells.days(column, name)
            if (shown := cells.utc_offsets.get(name)) is not None:
                utc_offsets[name] = local_offsets(name, shown, plan.local_clocks.get(name, ()))
        elif column in plan.flags and column in block.texts:
            numbers[:, place] = cells.truths(column)
        elif column in block.gaps:
            cells.numbers(column, OTHER_USES)
        else:
            continue
        if np.count_nonzero(missing := np.isnan(numbers[:, place])):
            gaps[name] = missing
    return numbers, gaps, utc_offsets


def _read_role(cells: Cells, role: str, numbers: Floats) -> Floats:
    plan = cells.plan
    if role == "time" and (name := plan.column_of(role)) in plan.places:
        return numbers[:, plan.places[name]].copy()  # as dates are slow to read again
    return cells.role(role, plan.roles[role])


def _check_targets(cells: Cells, y: Floats, exposure: Floats | None) -> None:
    """Flag the targets that the transform, the family or their own exposure rules out."""
    plan = cells.plan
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
    if plan.exposure and exposure is not None:
        cells.flag(exposure < 0, plan.exposure, "is an exposure below 0. Correct it.")
        fault = f"is an exposure of 0, so {quoted(name)} must be 0 there too. Correct the row."
        cells.flag((exposure == 0) & (np.abs(y) > 0), plan.exposure, fault)
