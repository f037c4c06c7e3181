"""Compressed files: gzip, bz2, zstd, and a zip archive of one file."""

import bz2
import gzip
import io
import re
import zipfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from itertools import chain
from typing import IO, BinaryIO

from leastwise.core.errors import InvalidData, listed
from leastwise.core.work import MIB, checkpoint, limits, release, reserve, scratch_file
from leastwise.tables.source import Source, opened, reading, start_of
from leastwise.tables.table import check_unpacked

# A file that is packed already may be packed once more for the journey.
_MOST_LAYERS = 2
_BZ2 = re.compile(rb"BZh[1-9](?:1AY&SY|\x17rE8P\x90)")
_ZSTD = re.compile(rb"\x28\xb5\x2f\xfd|[\x50-\x5f]\x2a\x4d\x18")  # the second is a frame to skip
_LITTER = re.compile(r"(?:^|/)(?:\.[^/]*$|__MACOSX/|Thumbs\.db$|desktop\.ini$)|/$")
_ENCRYPTED = 1  # a bit in a zip member's flags


def unpacked(source: Source) -> Source:
    """What is inside, in memory or, if it is large, on disk. Other files pass as they are."""
    for _ in range(_MOST_LAYERS + 1):
        if not (packing := _packing(source)):
            return source
        name, unpack = packing
        with reading(name), opened(source) as file, unpack(file) as content:
            source = _keep(iter(partial(content.read, MIB), b""))
    raise InvalidData("The file is compressed several times over. Unpack it first.")


def _packing(source: Source) -> tuple[str, Callable[[BinaryIO], IO[bytes]]] | None:
    start = start_of(source, 10)
    if start.startswith(b"\x1f\x8b"):
        return "gzip", gzip.open  # type: ignore[return-value]
    if _BZ2.match(start):
        return "bz2", bz2.open
    if _ZSTD.match(start):
        return "zstd", _open_zstd
    if start.startswith(b"PK\3\4") and not _is_workbook(zip_names(source)):
        return "a zip archive", _open_only_member  # type: ignore[return-value]
    return None


def zip_names(source: Source) -> list[str]:
    with reading("a workbook or a zip archive"), opened(source) as file:
        return zipfile.ZipFile(file).namelist()


def _is_workbook(names: list[str]) -> bool:
    return any(name == "content.xml" or name.lower().endswith("workbook.xml") for name in names)


def _open_zstd(file: BinaryIO) -> IO[bytes]:
    import pyarrow as pa

    stream: IO[bytes] = pa.CompressedInputStream(file, "zstd")
    return stream


def open_member(archive: zipfile.ZipFile, member: zipfile.ZipInfo) -> IO[bytes]:
    # For its other methods, zipfile puts no bound on what one read unpacks.
    plain = member.compress_type in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED)
    if not plain or member.flag_bits & _ENCRYPTED:
        raise InvalidData("The zip archive has a password or an unusual compression. Unpack it.")
    return archive.open(member)


@contextmanager
def _open_only_member(file: BinaryIO) -> Iterator[IO[bytes]]:
    with zipfile.ZipFile(file) as archive:
        members = [member for member in archive.infolist() if not _LITTER.search(member.filename)]
        names = [member.filename for member in members]
        if any(name.endswith(".npy") for name in names):
            raise InvalidData(
                "The file is from numpy.savez. Send it with Content-Type: application/x-npz."
            )
        if "xl/workbook.bin" in names:
            raise InvalidData("The file is an xlsb workbook. Save it as xlsx or CSV.")
        if len(members) != 1:
            raise InvalidData(
                f"The zip archive holds {listed(names) or 'no file'}. Send the table alone."
            )
        check_unpacked(members[0].file_size)
        with open_member(archive, members[0]) as content:
            yield content


def _keep(chunks: Iterator[bytes]) -> Source:
    held = io.BytesIO()
    for chunk in chunks:
        checkpoint()
        check_unpacked(held.tell() + len(chunk))
        if held.tell() + len(chunk) > limits().most_held_bytes:
            break
        reserve(len(chunk), "Unpacking the file")
        held.write(chunk)
    else:
        return held.getvalue()
    with (path := scratch_file()).open("wb") as file:
        release(file.write(held.getvalue()))
        held.close()
        for later in chain([chunk], chunks):
            checkpoint()
            check_unpacked(file.tell() + len(later))
            file.write(later)
    return path
