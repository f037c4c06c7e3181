"""Short ways to get from a table to its terms."""

import bz2
import gzip
import io
import zipfile
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.feather
import pyarrow.parquet
import xlsxwriter

from leastwise.features.blueprint import Blueprint
from leastwise.features.encoded import Encoded
from leastwise.features.learning import learn
from leastwise.features.options import Purpose, Roles, RowOptions, TableOptions
from leastwise.features.replay import replay
from leastwise.tables.detect import read_file
from leastwise.tables.formats.records import from_columns, from_records
from leastwise.tables.table import from_matrix


def table_of(data, options):
    if isinstance(data, dict):
        return from_columns(data, options)
    if isinstance(data, list):
        return from_records(data, options)
    if isinstance(data, tuple):
        x, y, names = (*data, None, None)[:3]
        return from_matrix(np.asarray(x, float), None if y is None else np.asarray(y, float), names)
    return read_file(data.encode() if isinstance(data, str) else data, options)


@dataclass
class Result:
    """An encoded table with its batches joined."""

    blueprint: Blueprint
    encoded: Encoded

    def __post_init__(self):
        batches = list(self.encoded.batches)
        for name in ("x", "y", "weights", "groups", "truth"):
            parts = [getattr(batch, name, batch.roles.get(name)) for batch in batches]
            setattr(self, name, None if parts[0] is None else np.concatenate(parts))
        for name in ("predictable", "usable"):
            parts = [(getattr(batch, name), np.ones(len(batch.x), bool)) for batch in batches]
            setattr(self, name, np.concatenate([m if m is not None else a for m, a in parts]))
        self.terms = self.blueprint.terms
        notes = [note for note in self.encoded.notes if note.code != "default_target"]
        self.codes = [note.code for note in notes]
        self.messages = " | ".join(note.message for note in notes)

    @property
    def rows(self):
        """The terms of each row, or None where it cannot be predicted."""
        return [x if ok else None for x, ok in zip(self.x.tolist(), self.predictable, strict=True)]

    def replay(self, data, roles=None, *, target=False, unseen="error", **options):
        options = RowOptions(**options)
        table = table_of(data, options)
        encoded = replay(
            self.blueprint, table, options, roles or Roles(), target=target, unseen=unseen
        )
        return Result(self.blueprint, encoded)


def fit(data, roles=None, purpose=Purpose(), **options):  # noqa: B008
    options = TableOptions(**options)
    learned = learn(table_of(data, options), options, roles or Roles(), purpose)
    return Result(*learned.view(expanded=purpose.expanded)[:2])


def _writer(write):
    def to_bytes(frame):
        write(frame, file := io.BytesIO())
        return file.getvalue()

    return to_bytes


def _pyarrow(new, **options):
    def write(frame, file):
        table = frame.to_arrow()
        settings = pa.ipc.IpcWriteOptions(**options)
        with getattr(pa.ipc, new)(file, table.schema, options=settings) as writer:
            writer.write_table(table, max_chunksize=400)

    return write


# Each turns a polars frame into a file.
WRITERS = {
    "csv": _writer(lambda frame, file: frame.write_csv(file)),
    "parquet": _writer(lambda frame, file: frame.write_parquet(file)),
    "parquet by pyarrow": _writer(lambda frame, file: frame.write_parquet(file, use_pyarrow=True)),
    "arrow": _writer(lambda frame, file: frame.write_ipc(file)),
    "arrow zstd": _writer(lambda frame, file: frame.write_ipc(file, compression="zstd")),
    "arrow stream": _writer(lambda frame, file: frame.write_ipc_stream(file)),
    "arrow by pyarrow": _writer(_pyarrow("new_file", compression="lz4")),
    "arrow stream by pyarrow": _writer(_pyarrow("new_stream")),
    "xlsx": _writer(lambda frame, file: frame.write_excel(file)),
    "json lines": _writer(lambda frame, file: frame.write_ndjson(file)),
}


def zipped(members, method=zipfile.ZIP_DEFLATED):
    with zipfile.ZipFile(file := io.BytesIO(), "w", method) as archive:
        for name, content in members.items():
            archive.writestr(name, content)
    return file.getvalue()


PACKERS = {
    "gzip": gzip.compress,
    "bz2": bz2.compress,
    "zstd": lambda data: pa.compress(data, "zstd", asbytes=True),
    "zip": lambda data: zipped({"table": data}),
}


def arrow_file(table, kind):
    """A pyarrow table as "parquet" or "arrow", with types and metadata that polars lacks."""
    write = {"parquet": pyarrow.parquet.write_table, "arrow": pyarrow.feather.write_feather}[kind]
    return _writer(write)(table)


def workbook(**sheets):
    file = io.BytesIO()
    with xlsxwriter.Workbook(file) as book:
        for name, rows in sheets.items():
            sheet = book.add_worksheet(name)
            for at, row in enumerate(rows):
                sheet.write_row(at, 0, row)
    return file.getvalue()


def edited(book, member, old, new):
    with zipfile.ZipFile(io.BytesIO(book)) as source:
        parts = {name: source.read(name) for name in source.namelist()}
    return zipped({n: part.replace(old, new) if member in n else part for n, part in parts.items()})
