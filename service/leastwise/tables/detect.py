"""Telling file formats apart. Each reader is imported when first used, as its library is heavy."""

import re
from codecs import BOM_UTF16_BE, BOM_UTF16_LE
from collections.abc import Mapping, Sequence
from functools import partial
from importlib import import_module
from pathlib import Path

from leastwise.core.batches import Runner
from leastwise.core.errors import InvalidData
from leastwise.tables.formats.packed import unpacked, whole, zip_names
from leastwise.tables.options import ReadOptions
from leastwise.tables.source import Source, Stream, reading, start_of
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
_BINARY_FORMAT = re.compile(
    rb"(?P<parquet>PAR1[^ -~\xa1-\xff])|(?P<arrow>ARROW1\0\0|\xff{4})|(?P<zip>PK\x03\x04)"
    rb"|(?P<xls>\xd0\xcf\x11\xe0)"
)
# Each format's name in messages, and the module under `formats` whose function `read` reads it.
_READERS = {
    "parquet": ("Parquet", "columnar.parquet"),
    "arrow": ("Arrow IPC", "columnar.arrow"),
    "xlsx": ("an xlsx workbook", "workbooks.xlsx"),
    "xls": ("an xls workbook", "workbooks.xls"),
    "ods": ("an ods workbook", "workbooks.ods"),
    "jsonl": ("JSON Lines", "json.lines"),
    "csv": ("delimited text", "delimited.reader"),
}


def read_file(sent: Source, options: ReadOptions) -> Table:
    """Read a file of any format. A path is streamed, so that memory stays bounded."""
    source = unpacked(sent)
    start = start_of(source, _START_BYTES)
    if binary := _BINARY_FORMAT.match(start):
        source, kind = whole(source, sent), str(binary.lastgroup)
        source = source if isinstance(source, bytes) else source.absolute()  # for a child process
        if kind == "zip":
            kind = "ods" if "content.xml" in zip_names(source) else "xlsx"
    else:
        kind = _text_format(start)
    name, module = _READERS[kind]
    with reading(name):
        table: Table = import_module(f"leastwise.tables.formats.{module}").read(source, options)
    if table.first_row:  # its header and its dialect were judged, and may be judged otherwise
        table.reread = partial(read_file, sent if isinstance(source, Stream) else source)
    return table


def _text_format(start: bytes) -> str:
    if start.startswith((BOM_UTF16_LE, BOM_UTF16_BE)):  # as PowerShell saves any output
        start = start.decode("utf-16", "ignore").encode()
    start = start.removeprefix(b"\xef\xbb\xbf").lstrip()
    if re.match(rb'\{\s*"', start):
        return "jsonl"
    for signature, description in _OTHER_FORMATS.items():
        if re.match(signature, start):
            raise InvalidData(f"The file is {description}.")
    return "csv"


def read_parquet_files(
    paths: Sequence[Path],
    options: ReadOptions,
    runner: Runner,
    partitions: Sequence[Mapping[str, str | None]] = (),
) -> Table:
    """Make one table of files with the same columns, which are read wherever `runner` works.

    `partitions` has, for each file, the columns whose one value stands in its path.
    """
    from leastwise.tables.formats.columnar.partitions import read_partitions

    return read_partitions(paths, partitions or [{}] * len(paths), options, runner)
