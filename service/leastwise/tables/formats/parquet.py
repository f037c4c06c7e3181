"""Parquet: one uploaded file, or many that a cluster reads."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np
import polars as pl

from leastwise.batches import Batches, Runner
from leastwise.errors import InvalidData, listed, quoted
from leastwise.tables import table as tables
from leastwise.tables.block import Block
from leastwise.tables.detect import Source, reading
from leastwise.tables.formats.frames import (
    Schema,
    is_readable,
    is_text,
    typed_table,
    unpack,
)
from leastwise.tables.formats.pages import survey
from leastwise.tables.names import check_width
from leastwise.tables.options import ReadOptions
from leastwise.tables.table import Table, check_unpacked, gather
from leastwise.work import borrowed, checkpoint, limits, reserve


@dataclass(frozen=True)
class _Size:
    rows: int
    total: int  # bytes, unpacked
    group: int  # bytes of the largest row group

    def cuts(self) -> list[tuple[int, int]]:
        step = max(1, 2 * tables.PIECE_BYTES * self.rows // max(1, self.total))
        return [(start, min(step, self.rows - start)) for start in range(0, self.rows, step)]


def read_parquet(source: Source, options: ReadOptions) -> Table:
    schema, size, footer = _measure(source)
    check_unpacked(size.total)
    streamed = isinstance(source, Path) or size.total > limits().stream_above_bytes
    if not streamed:
        reserve(size.total, "The table")
    cuts = size.cuts() if streamed else [(0, size.rows)]
    # Polars maps all of a row group to read any of it, so a large one is read by columns.
    parts = 1 + size.group // (4 * tables.PIECE_BYTES) if streamed else 1
    with borrowed(size.group if streamed else size.total, "Unpacking the file"):
        blocks, sizes = gather((_load(source, schema, *cut, parts) for cut in cuts), streamed)
    return typed_table(schema, footer, blocks, sizes, streamed, options)


def read_partitions(paths: list[Path], options: ReadOptions, runner: Runner) -> Table:
    if not paths:
        raise InvalidData("There are no files to read.")
    first: Schema = {}
    footer = b""
    loaders, sizes = [], []
    for path in paths:
        checkpoint()
        with reading(f"Parquet ({quoted(path.name)})"):
            schema, size, own = _measure(path)
        first, footer = first or schema, footer or own
        differing = set(_outline(first)) ^ set(_outline(schema))
        if names := sorted({name for name, _ in differing}):
            raise InvalidData(
                f"{quoted(path.name)} and {quoted(paths[0].name)} differ in {listed(names)}. "
                "Every file must have the same columns, of the same kinds.",
                columns=names[:20],
            )
        for start, count in size.cuts():
            loaders.append(partial(_load, path, first, start, count))
            sizes.append(count)
    return typed_table(first, footer, Batches(loaders, runner), sizes, True, options)


def _outline(schema: Schema) -> Iterator[tuple[str, tuple[bool, bool]]]:
    return ((name, (is_readable(t), t.is_temporal())) for name, t in schema.items())


def _scan(source: Source) -> pl.LazyFrame:
    return pl.scan_parquet(source, glob=False, hive_partitioning=False)


def _load(source: Source, schema: Schema, start: int, count: int, parts: int = 1) -> Block:
    with reading("Parquet"):
        scan = _scan(source).slice(start, count)
        if skipped := [name for name, dtype in schema.items() if not is_readable(dtype)]:
            scan = scan.with_columns(pl.lit(None).alias(name) for name in skipped)
        if parts == 1:
            frame = scan.collect()
        else:
            shares = np.array_split(np.arange(len(schema)), min(parts, len(schema)))
            frames = [scan.select(pl.nth(share.tolist())).collect() for share in shares]
            frame = pl.DataFrame([column for part in frames for column in part])
        if frame.height != count:
            raise ValueError("the footer miscounts the rows")
        return unpack(frame if frame.columns == list(schema) else frame[list(schema)])


def _measure(source: Source) -> tuple[Schema, _Size, bytes]:
    """With the footer, which holds what pandas says of its index."""
    contents = survey(source)
    schema = dict(_scan(source).collect_schema())
    check_width(len(schema))
    cells = 8 * contents.rows * (len(schema) + sum(map(is_text, schema.values())))
    total, group = max(cells, sum(contents.groups)), max(contents.groups, default=0)
    return schema, _Size(contents.rows, total, group), contents.footer
