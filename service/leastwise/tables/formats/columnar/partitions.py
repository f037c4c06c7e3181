"""Many Parquet files as one table, which is read here or on a cluster."""

from collections.abc import Iterator, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from leastwise.core.batches import Batches, Runner
from leastwise.core.errors import InvalidData, listed, quoted
from leastwise.tables.block import Block, Text
from leastwise.tables.formats.columnar.parquet import ParquetFile
from leastwise.tables.formats.columnar.schema import kind_of, typed_table
from leastwise.tables.options import ReadOptions
from leastwise.tables.spooling import read_once
from leastwise.tables.table import Table


def read_partitions(
    paths: Sequence[Path],
    partitions: Sequence[Mapping[str, str | None]],
    options: ReadOptions,
    runner: Runner,
) -> Table:
    if not paths:
        raise InvalidData("There are no files to read.")
    files = [_surveyed(path) for path in paths]
    schema = files[0].footer.schema
    # Some writers keep a partition's column in the files too.
    names = tuple(name for name in partitions[0] if name not in schema.names)
    every, expected = [*schema.names, *names], {*_outline(schema, partitions[0])}
    loaders, sizes = [], []
    for path, file, values in zip(paths, files, partitions, strict=True):
        differing = expected ^ {*_outline(file.footer.schema, values)}
        if columns := sorted({name for name, _ in differing}):
            raise InvalidData(
                f"{quoted(_shown(path, values))} and {quoted(_shown(paths[0], partitions[0]))} "
                f"differ in {listed(columns)}. Every file must have the same columns, of the same "
                "kinds.",
                columns=columns[:20],
            )
        constants = {column: values[name] for column, name in enumerate(names, len(schema))}
        for start, count in file.footer.cuts():
            loaders.append(partial(_block, file, every, start, count, constants))
            sizes.append(count)
    blocks = read_once(Batches(loaders, runner), sum(file.footer.unpacked for file in files))
    table = typed_table(schema, files[0].footer.orders, blocks, sizes, True, options, names)
    table.originals = partial(_originals, files, partitions, every)
    table.constant = frozenset(
        column
        for column, name in enumerate(names, len(schema))
        if len({values[name] for values in partitions}) == 1
    )
    return table


def _block(
    file: ParquetFile, names: list[str], start: int, count: int, constants: dict[int, str | None]
) -> Block:
    """Read a slice of a file, with the one value of each column that stands in its path."""
    block = file.block(names, start, count)
    for column, value in constants.items():
        block.texts[column] = Text([value or ""], np.zeros(count, np.int32))
    return block


def _originals(
    files: Sequence[ParquetFile],
    partitions: Sequence[Mapping[str, str | None]],
    names: list[str],
    columns: list[int],
) -> Iterator[Any]:
    import polars as pl

    types = None  # the first file's, since a column of numbers may have another in each
    for file, values in zip(files, partitions, strict=True):
        stored = file.footer.schema.names
        own = [stored.index(names[c]) for c in columns if names[c] in stored]
        for frame in file.originals(own or [0]):
            cells = iter(frame.get_columns())
            found = {
                name: next(cells)
                if name in stored
                else pl.Series([values[name]] * len(frame), dtype=pl.String)
                for name in (names[column] for column in columns)
            }
            types = types or pl.DataFrame(found).schema
            yield pl.DataFrame(found).cast(types)


def _surveyed(path: Path) -> ParquetFile:
    """Read a file's footer, and close the file until its rows are wanted."""
    file = ParquetFile(path, f"Parquet ({quoted(path.name)})")
    file.reader.close()
    return file


def _shown(path: Path, partition: Mapping[str, str | None]) -> str:
    return "/".join(path.parts[-1 - len(partition) :])


def _outline(schema: pa.Schema, partition: Mapping[str, str | None]) -> Iterator[tuple[str, str]]:
    """Yield each column's name and kind, in which all files must agree.

    Numbers, text and nulls can share a column. Times with and without a zone cannot.
    """
    for field in schema:
        kind = kind_of(field.type)
        zoned = " with a zone" if getattr(field.type, "tz", None) else ""
        yield field.name, "cells" if kind in ("number", "text") else kind + zoned
    yield from ((name, "partition") for name in partition if name not in schema.names)
