"""The bytes of a file, in memory or on disk."""

import errno
import io
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

from leastwise.core.errors import InvalidData, LeastwiseError

Source = bytes | Path

_FAULTS_OF_THE_FILE = (None, errno.EINVAL, errno.EACCES, errno.ENOENT)


def opened(source: Source) -> BinaryIO:
    return source.open("rb") if isinstance(source, Path) else io.BytesIO(source)


def size_of(source: Source) -> int:
    return source.stat().st_size if isinstance(source, Path) else len(source)


def start_of(source: Source, length: int) -> bytes:
    with opened(source) as file:
        return file.read(length)


@contextmanager
def reading(kind: str) -> Iterator[None]:
    """Whatever a library makes of a broken file, the caller is told that the file is broken."""
    try:
        yield
    except (LeastwiseError, KeyboardInterrupt, SystemExit, GeneratorExit):
        raise
    except BaseException as error:  # a panic in Rust is not an Exception
        if isinstance(error, OSError) and error.errno not in _FAULTS_OF_THE_FILE:
            raise  # the machine's fault, such as a full disk
        raise InvalidData(
            f"The file could not be read as {kind}: it is cut short, damaged or of a kind that is "
            "not supported. Save it again and send all of it."
        ) from error
