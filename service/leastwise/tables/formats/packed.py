"""Compressed files: gzip, bz2, zstd, and a zip archive of one file."""

import bz2
import gzip
import io
import re
import zipfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from itertools import chain
from typing import IO, Any

from leastwise.core.errors import InvalidData, LimitExceeded, listed
from leastwise.core.work import MIB, limits, release, reserve
from leastwise.tables.source import Source, Stream, chunks_of, opened, reading, size_of, start_of
from leastwise.tables.table import check_unpacked

# A file that is packed already may be packed once more for the journey.
_MOST_LAYERS = 2
# Of what can be checked only when it is whole, this much may go to disk, or this many times what
# was sent. Binary formats are compressed within, so sound files stay far below it.
_UNCHECKED_BYTES, _UNCHECKED_RATIO = 32 * MIB, 100
_BZ2 = re.compile(rb"BZh[1-9](?:1AY&SY|\x17rE8P\x90)")
_ZSTD = re.compile(rb"\x28\xb5\x2f\xfd|[\x50-\x5f]\x2a\x4d\x18")  # the second is a frame to skip
_DIGIT = re.compile(rb"\d")
_ZIP = b"PK\3\4"
_LITTER = re.compile(r"(?:^|/)(?:\.[^/]*$|__MACOSX/|Thumbs\.db$|desktop\.ini$)|/$")
_LARGEST_DIRECTORY = 4 * MIB
_ENCRYPTED = 1  # a bit in a zip member's flags


def unpacked(packed: Source) -> Source | Stream:
    """Unpack a file to memory or, if it is large, to a stream. Other files pass as they are."""
    source: Source | Stream = packed
    for _ in range(_MOST_LAYERS + 1):
        if not (packing := _packing(start_of(source, 10))):
            return source
        source = whole(source, packed)
        if packing == "a zip archive" and _is_workbook(zip_names(source)):
            return source
        source = _held(_unpack(source, packing))
    raise InvalidData("The file is compressed several times over. Unpack it first.")


def whole(source: Source | Stream, packed: Source) -> Source:
    """Finish unpacking `packed`, for a format that is not read from its start."""
    if not isinstance(source, Stream):
        return source
    if source.fill(max(_UNCHECKED_BYTES, _UNCHECKED_RATIO * size_of(packed))):
        raise LimitExceeded(
            f"The file is not text, and unpacks to more than {_UNCHECKED_RATIO} times its size. "
            "If it is Parquet, Arrow or a workbook, send it without the outer compression."
        )
    return source.path


def _packing(start: bytes) -> str | None:
    if start.startswith(b"\x1f\x8b"):
        return "gzip"
    if start.startswith(_ZIP):
        return "a zip archive"
    return "bz2" if _BZ2.match(start) else "zstd" if _ZSTD.match(start) else None


def _unpack(source: Source, packing: str) -> Iterator[bytes]:
    size, most_held = 0, max(limits().most_held_bytes, _UNCHECKED_BYTES)
    with reading(packing), opened(source) as file, _OPENERS[packing](file) as content:
        for chunk in chunks_of(content):
            check_unpacked(size := size + len(chunk))
            used = file.tell() - MIB  # zipfile reads this far ahead
            # Lines of words are a table to a reader, which would store them all.
            if size > max(most_held, _UNCHECKED_RATIO * used) and not _DIGIT.search(chunk):
                raise LimitExceeded(
                    "The file unpacks to many times its size, and long stretches of it hold no "
                    "number. If it is a table, send it uncompressed."
                )
            yield chunk


def _held(chunks: Iterator[bytes]) -> bytes | Stream:
    held = io.BytesIO()
    for chunk in chunks:
        if held.tell() + len(chunk) > limits().most_held_bytes:
            return Stream(chain(_handed_over(held), [chunk], chunks))
        reserve(len(chunk), "Unpacking the file")
        held.write(chunk)
    return held.getvalue()


def _handed_over(held: io.BytesIO) -> Iterator[bytes]:
    size = held.tell()
    held.seek(0)
    yield from chunks_of(held)
    release(size)


def _open_zstd(file: IO[bytes]) -> IO[bytes]:
    import pyarrow as pa

    return io.BufferedReader(pa.CompressedInputStream(file, "zstd"))


@contextmanager
def _open_only_member(file: IO[bytes]) -> Iterator[IO[bytes]]:
    with _archive(file) as archive:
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
        with open_member(archive, members[0]) as content:
            yield content


_OPENERS: dict[str, Callable[[IO[bytes]], Any]] = {
    "gzip": gzip.open,
    "bz2": bz2.open,
    "zstd": _open_zstd,
    "a zip archive": _open_only_member,
}


class _ShortReads:
    """A file that refuses long reads, since zipfile would load a directory of any size."""

    def __init__(self, file: IO[bytes]) -> None:
        self._file = file
        self.seek, self.tell, self.seekable = file.seek, file.tell, file.seekable

    def read(self, size: int = -1) -> bytes:
        if size > _LARGEST_DIRECTORY:
            raise InvalidData("The zip archive holds too many files. Send the table alone.")
        return self._file.read(size)


def _archive(file: IO[bytes]) -> zipfile.ZipFile:
    archive = zipfile.ZipFile(_ShortReads(file))
    archive.fp = file  # its members may be read in any amounts
    return archive


@contextmanager
def open_zip(source: Source) -> Iterator[zipfile.ZipFile]:
    with opened(source) as file, _archive(file) as archive:
        yield archive


def open_member(archive: zipfile.ZipFile, member: zipfile.ZipInfo) -> IO[bytes]:
    """Open a member so that it gives no more bytes than it claims, or than each read asks for."""
    check_unpacked(member.file_size)
    # For its other methods, zipfile puts no bound on what one read unpacks.
    plain = member.compress_type in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED)
    if not plain or member.flag_bits & _ENCRYPTED:
        raise InvalidData("The zip archive has a password or an unusual compression. Unpack it.")
    return archive.open(member)


def zip_names(source: Source) -> list[str]:
    with reading("a workbook or a zip archive"), open_zip(source) as archive:
        return archive.namelist()


def zip_size(source: Source) -> int:
    """Return the bytes that an archive says it unpacks to."""
    with open_zip(source) as archive:
        return sum(member.file_size for member in archive.infolist())


def _is_workbook(names: list[str]) -> bool:
    return any(name == "content.xml" or name.lower().endswith("workbook.xml") for name in names)
