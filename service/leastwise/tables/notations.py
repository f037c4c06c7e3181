"""Turning a block's quantities, such as 52K and 1:23:45, into numbers."""

from collections.abc import Mapping
from dataclasses import replace
from functools import partial

import numpy as np

from leastwise.core.batches import Batches
from leastwise.core.errors import InvalidData, quoted
from leastwise.core.work import checkpoint
from leastwise.engine.arrays import Floats
from leastwise.tables.block import Block, Text
from leastwise.tables.cells.dates import SECONDS_A_DAY
from leastwise.tables.cells.quantities import UNIT_SECONDS, Notation, read_quantity
from leastwise.tables.cells.spelling import PLACEHOLDERS, Mark, fold
from leastwise.tables.table import Table


def with_quantities(
    table: Table, blocks: Batches[Block], notations: Mapping[int, Notation], mark: Mark
) -> Batches[Block]:
    """Read these columns of the settled `blocks`. Any other word stays, to be refused as one."""
    if not notations:
        return blocks
    factors = {}  # from the days that a typed duration is read in
    for column in table.durations.intersection(notations):
        if notations[column] not in UNIT_SECONDS:
            raise InvalidData(
                f"{quoted(name := table.names[column])} holds durations, and the model's column "
                "had no known unit of time. Write the cells as they were in the fit.",
                columns=[name],
            )
        factors[column] = SECONDS_A_DAY / UNIT_SECONDS[notations[column]]
    names = {column: table.names[column] for column in notations}
    read = partial(_read, notations=notations, factors=factors, names=names, mark=mark)
    return table.derive(blocks, read)


def are_readable(blocks: Batches[Block], column: int, notation: Notation, mark: Mark) -> bool:
    """Tell whether every cell of the column can be read in the notation."""
    return all(blocks.map(partial(_is_readable, column=column, notation=notation, mark=mark)))


def _is_readable(block: Block, *, column: int, notation: Notation, mark: Mark) -> bool:
    words = block.texts[column].values if column in block.texts else ()
    return not _without_unit(block.numbers[:, column], notation) and all(
        fold(word) in PLACEHOLDERS or read_quantity(word, notation, mark) for word in words
    )


def _without_unit(numbers: Floats, notation: Notation) -> float:
    """Find a number that may be in any of the notation's units, as 8 among 7:30; or return 0."""
    bare = numbers[np.abs(numbers) > 0] if notation in ("seconds", "sixtieths") else numbers[:0]
    return float(bare[0]) if len(bare) else 0


def _read(
    block: Block,
    *,
    notations: Mapping[int, Notation],
    factors: Mapping[int, float],
    names: Mapping[int, str],
    mark: Mark,
) -> Block:
    numbers, texts, currencies = block.numbers.copy("F"), {**block.texts}, {**block.currencies}
    for column, factor in factors.items():
        numbers[:, column] *= factor
    written = {column: texts.pop(column) for column in notations.keys() & block.texts}
    for column, text in written.items():
        checkpoint()
        found = [read_quantity(value, notations[column], mark) for value in text.values]
        values = text.spread([own.value if own else np.nan for own in found], np.nan)
        if any(found) and (bare := _without_unit(numbers[:, column], notations[column])):
            raise InvalidData(
                f"{quoted(names[column])} holds the number {bare:g} among durations, and its unit "
                "is in doubt. Write all the cells in one way.",
                columns=[names[column]],
            )
        numbers[:, column] = np.fmax(numbers[:, column], values)
        signs = {own.currency for own in found if own and own.currency}
        currencies[column] = currencies.get(column, set()) | signs
        if not all(found):
            left = Text.of([None if own else v for v, own in zip(text.values, found, strict=True)])
            texts[column] = Text(left.values, np.append(left.codes, np.int32(-1))[text.codes])
    unsettled = written | block.unsettled
    return replace(block, numbers=numbers, texts=texts, currencies=currencies, unsettled=unsettled)
