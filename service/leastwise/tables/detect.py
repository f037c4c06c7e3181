"""Telling file formats apart. Each reader is imported when first used, as polars is heavy."""

import errno
import io
import re
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import BinaryIO

from leastwise.batches import Runner
from leastwise.errors import InvalidData, LeastwiseError
from leastwise.tables.options import ReadOptions
from leastwise.tables.table import Table

Source = bytes | Path

_FAULTS_OF_THE_FILE = (None, errno.EINVAL, errno.EACCES, errno.ENOENT)
_OTHER_FORMATS = {
    rb"\xd0\xcf\x11\xe0": "an old .xls workbook, or one with a password. Save it as .xlsx or CSV",
    rb"\x1f\x8b": "compressed with gzip. Unpack it first",
    rb"\x28\xb5\x2f\xfd": "compressed with zstd. Unpack it first",
    b"%PDF": "a PDF. Send CSV, Parquet, Arrow or xlsx",
    rb'\{\s*"|\[\s*[{[]': "JSON. Send it as Content-Type: application/json, the rows as `data`",
    b"<!DOCTYPE|<html": "a web page. Download the raw file and send that",
    rb"\x93NUMPY": "one NumPy array. Send numpy.savez of x and y as application/x-npz",
}


def opened(source: Source) -> BinaryIO:
    return source.open("rb") if isinstance(source, Path) else io.BytesIO(source)


@contextmanager
def reading(kind: str) -> Iterator[None]:
    """Whatever a library makes of a broken file, the caller is told that the file is broken."""
    try:
        yield
    except (LeastwiseError, KeyboardInterrupt, SystemExit):
        raise
    except BaseException as error:  # a panic in Rust is not an Exception
        if isinstance(error, OSError) and error.errno not in _FAULTS_OF_THE_FILE:
            raise  # the machine's fault, such as a full disk
        raise InvalidData(
            f"The file could not be read as {kind}: it is cut short, damaged or of a kind that is "
            "not supported. Save it again and send all of it."
        ) from error


def read_file(source: Source, options: ReadOptions) -> Table:
    """A path is streamed, so that memory stays bounded however large the file is."""
    with opened(source) as file:
        start = file.read(16)
    if start.startswith(b"PAR1") and not start[4:5].decode("latin-1").isprintable():
        from leastwise.tables.formats.parquet import read_parquet

        with reading("Parquet"):
            return read_parquet(source, options)
    if start.startswith((b"ARROW1\0\0", b"\xff\xff\xff\xff")):
        from leastwise.tables.formats.arrow import read_arrow

        with reading("Arrow IPC"):
            return read_arrow(source, options)
    if start.startswith(b"PK\3\4"):
        from leastwise.tables.formats.workbook import read_workbook

        with reading("an xlsx workbook"):
            table = read_workbook(source, options)
    else:
        from leastwise.tables.formats.delimited.reader import read_delimited

        for signature, advice in _OTHER_FORMATS.items():
            if re.match(signature, start.lstrip()):
                raise InvalidData(f"The file is {advice}.")
        with reading("delimited text"):
            table = read_delimited(source, options)
    table.reread = partial(read_file, source)
    return table


def read_parquet_files(paths: list[Path], options: ReadOptions, runner: Runner) -> Table:
    """One table from files with the same columns, which are read wherever `runner` works."""
    from leastwise.tables.formats.parquet import read_partitions

    with reading("Parquet"):
        return read_partitions(paths, options, runner)
