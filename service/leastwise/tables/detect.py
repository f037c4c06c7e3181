"""Telling file formats apart. Each reader is imported when first used, as its library is heavy."""

import re
from codecs import BOM_UTF16_BE, BOM_UTF16_LE
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from importlib import import_module
from pathlib import Path

from leastwise.core.batches import Runner
from leastwise.core.errors import InvalidData
from leastwise.tables.formats.packed import unpacked, zip_names
from leastwise.tables.options import ReadOptions
from leastwise.tables.source import Source, reading, start_of
from leastwise.tables.table import Table

_START_BYTES = 512
_OTHER_FORMATS = {
    rb"%PDF": "a PDF. Send CSV, Parquet, Arrow or a workbook",
    rb"\[\s*[{[]|\[-?[0-9.]+,": (
        "JSON. Send it as Content-Type: application/json, the rows as `data`"
    ),
    rb"(?i:<!DOCTYPE|<html|<table)": "a web page. Download the raw file and send that",
    rb"<\?xml": "XML. Save it as xlsx or CSV",
    rb"\x93NUMPY": "one NumPy array. Send numpy.savez of x and y as application/x-npz",
    rb"\xfd7zXZ|7z\xbc\xaf|Rar!\x1a|\x04\x22\x4d\x18": (
        "packed in a way that is not supported. Unpack it, or use gzip, bz2, zstd or zip"
    ),
    rb"(?s:.{257})ustar[\0 ]": "a tar archive. Send the one file in it",
    rb"SQLite format 3\0": "a SQLite database. Export the table as CSV",
}
_OTHER_FORMAT = re.compile(b"|".join(b"(%s)" % signature for signature in _OTHER_FORMATS))
# The module under `formats` that reads each, with a function `read`.
_READERS = {
    "Parquet": "columnar.parquet",
    "Arrow IPC": "columnar.arrow",
    "an xlsx workbook": "workbooks.xlsx",
    "an xls workbook without a password": "workbooks.xls",
    "an ods workbook": "workbooks.ods",
    "JSON Lines": "json_lines",
    "delimited text": "delimited.reader",
}


def read_file(source: Source, options: ReadOptions) -> Table:
    """A path is streamed, so that memory stays bounded however large the file is."""
    source = unpacked(source)
    kind = _format_of(source)
    module = import_module(f"leastwise.tables.formats.{_READERS[kind]}")
    read: Callable[[Source, ReadOptions], Table] = module.read
    with reading(kind):
        table = read(source, options)
    if table.first_row:  # its header and its dialect were judged, and may be judged otherwise
        table.reread = partial(read_file, source)
    return table


def _format_of(source: Source) -> str:
    start = start_of(source, _START_BYTES)
    if start.startswith(b"PAR1") and not start[4:5].decode("latin-1").isprintable():
        return "Parquet"
    if start.startswith((b"ARROW1\0\0", b"\xff\xff\xff\xff")):
        return "Arrow IPC"
    if start.startswith(b"PK\3\4"):
        return "an ods workbook" if "content.xml" in zip_names(source) else "an xlsx workbook"
    if start.startswith(b"\xd0\xcf\x11\xe0"):
        return "an xls workbook without a password"
    if start.startswith((BOM_UTF16_LE, BOM_UTF16_BE)):  # as PowerShell saves any output
        start = start.decode("utf-16", "ignore").encode()
    start = start.removeprefix(b"\xef\xbb\xbf").lstrip()
    if re.match(rb'\{\s*"', start):
        return "JSON Lines"
    if other := _OTHER_FORMAT.match(start):
        raise InvalidData(f"The file is {[*_OTHER_FORMATS.values()][(other.lastindex or 1) - 1]}.")
    return "delimited text"


def read_parquet_files(
    paths: Sequence[Path],
    options: ReadOptions,
    runner: Runner,
    partitions: Sequence[Mapping[str, str | None]] = (),
) -> Table:
    """One table from files with the same columns, which are read wherever `runner` works.

    `partitions` has, for each file, the columns whose one value stands in its path.
    """
    from leastwise.tables.formats.columnar.partitions import read_partitions

    with reading("Parquet"):
        return read_partitions(paths, partitions or [{}] * len(paths), options, runner)
