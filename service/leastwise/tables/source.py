"""The bytes of a file: in memory, on disk, or still being unpacked."""

import errno
import io
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import chain
from pathlib import Path
from typing import IO, Any, BinaryIO

import numpy as np

from leastwise.core.errors import InvalidData, LeastwiseError
from leastwise.core.work import MIB, checkpoint, scratch_file

Source = bytes | Path

_FAULTS_OF_THE_FILE = (None, errno.EINVAL, errno.EACCES, errno.ENOENT)


class Stream:
    """Content that is made, and written to `path`, only as far as it has been read.

    So a reader refuses what is no table before much of it is on disk.
    """

    def __init__(self, chunks: Iterator[bytes]) -> None:
        self.start = next(chunks, b"")
        self.chunks = chain([self.start], chunks)  # those that are not yet written
        self.path, self._size = scratch_file(), 0

    def fill(self, size: int) -> bool:
        """Write at least `size` bytes in all, and say whether there were so many."""
        with self.path.open("ab") as file:
            while self._size < size and (chunk := next(self.chunks, None)) is not None:
                self._size += file.write(chunk)
        return self._size >= size


class _Filling(io.FileIO):
    """A stream's file, which is written just ahead of each read."""

    def __init__(self, stream: Stream) -> None:
        stream.fill(0)
        super().__init__(stream.path)
        self._stream = stream

    def readinto(self, buffer: Any) -> int:
        self._stream.fill(self.tell() + len(buffer))
        return super().readinto(buffer)


def opened(source: Source | Stream) -> BinaryIO:
    if isinstance(source, Stream):
        return io.BufferedReader(_Filling(source), MIB // 4)
    return source.open("rb") if isinstance(source, Path) else io.BytesIO(source)


def chunks_of(file: IO[bytes], size: int = MIB) -> Iterator[bytes]:
    """Read and close a file. Each chunk ends with a line, unless lines are very long."""
    with file:
        while chunk := file.read(size):
            checkpoint()
            yield chunk + file.readline(MIB)


def count_byte(data: bytes | memoryview, character: str) -> int:
    """Count a character, on long data several times as fast as `bytes.count`."""
    if len(data) < 4_000:
        return bytes(data).count(ord(character))
    array, count = np.frombuffer(data, np.uint8), 0
    for start in range(0, len(array), MIB // 4):  # each part stays in the processor's cache
        count += int(np.count_nonzero(array[start : start + MIB // 4] == ord(character)))
    return count


def size_of(source: Source) -> int:
    return source.stat().st_size if isinstance(source, Path) else len(source)


def start_of(source: Source | Stream, length: int) -> bytes:
    if isinstance(source, Path):
        with source.open("rb") as file:
            return file.read(length)
    return (source.start if isinstance(source, Stream) else source)[:length]


@contextmanager
def reading(kind: str) -> Iterator[None]:
    """Report whatever a library raises for a broken file as a fault of the file."""
    try:
        yield
    except (LeastwiseError, MemoryError, KeyboardInterrupt, SystemExit, GeneratorExit):
        raise
    except BaseException as error:  # a panic in Rust is not an Exception
        if isinstance(error, OSError) and error.errno not in _FAULTS_OF_THE_FILE:
            raise  # the machine's fault, such as a full disk
        raise InvalidData(
            f"The file could not be read as {kind}: it is cut short, damaged or of a kind that is "
            "not supported. Save it again and send all of it."
        ) from error
