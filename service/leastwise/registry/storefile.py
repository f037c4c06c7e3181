"""The files of a SQLite store on disk: are they still the ones that were opened, and have room?

SQLite goes on writing to a file that was removed, moved or overwritten, and the next start then
finds none of those writes. See https://sqlite.org/howtocorrupt.html, sections 1.4 and 2.5.
"""

import os
import struct
import threading
from contextlib import suppress
from pathlib import Path

# `user_version` and `application_id` in the file's header (https://sqlite.org/fileformat.html).
_HEADER, _HEADER_OFFSET = struct.Struct(">i4xi"), 60
# Enough for the log of a delete, which changes about a thousandth of the model's size.
_RESERVE_BYTES = 512 * 1024
_GROWTH_BYTES = 256 * 1024  # to grow the file for each small model would add a third to its write


def _identity(path: Path) -> tuple[int, int] | None:
    try:
        status = path.stat()
    except OSError:
        return None
    return status.st_dev, status.st_ino


class StoreFile:
    """A store's files. The header holds a random mark, and a count of writes that only grows."""

    def __init__(self, path: Path) -> None:
        real = path.resolve()  # SQLite puts its log beside the target of a link
        self._log, self._reserve = Path(f"{real}-wal"), Path(f"{real}-reserve")
        self._identities = {file: _identity(file) for file in (path, self._log)}
        # Closing any descriptor of the file drops SQLite's locks, so this one stays open.
        self._descriptor = os.open(path, os.O_RDWR)
        self._writes, self._mark = self._header() or (0, 0)
        self._lock, self._closed = threading.Lock(), False

    def _header(self) -> tuple[int, int] | None:
        found = os.pread(self._descriptor, _HEADER.size, _HEADER_OFFSET)
        return _HEADER.unpack(found) if len(found) == _HEADER.size else None

    def was_moved(self) -> bool:
        return any(_identity(file) != known for file, known in self._identities.items())

    def was_overwritten(self) -> bool:
        """Whether the file now holds another store, an older copy of this one, or anything else."""
        with self._lock:
            if self._closed:
                return False
            if (header := self._header()) is None or not self.is_continued_by(*header):
                return True
            self._writes, self._mark = header
            return False

    def is_continued_by(self, writes: int, mark: int) -> bool:
        """Whether a header with these values is of this store, now or later."""
        return writes >= self._writes and self._mark in (0, mark)

    def set_log_aside(self) -> None:
        """Move the log's content away, or SQLite would write it into the new file."""
        with self._lock, suppress(OSError):
            if _identity(self._log) == self._identities[self._log] and self._log.stat().st_size:
                aside = Path(f"{self._log}.old")
                aside.touch(mode=0o600)
                aside.write_bytes(self._log.read_bytes())
                os.truncate(self._log, 0)

    def allocate(self, size: int) -> None:
        """Claim the room into which the log is emptied, so that a full disk cannot jam the log."""
        held = os.fstat(self._descriptor).st_size
        if size > held and hasattr(os, "posix_fallocate"):  # macOS has none
            try:
                os.posix_fallocate(self._descriptor, held, size - held + _GROWTH_BYTES)
            except OSError:
                os.posix_fallocate(self._descriptor, held, size - held)

    def hold_reserve(self) -> None:
        """Keep some of the disk for deletes, as far as there is any."""
        with suppress(OSError), self._reserve.open("ab", buffering=0) as file:
            file.write(os.urandom(max(0, _RESERVE_BYTES - file.tell())))  # it cannot be compressed

    def release_reserve(self) -> None:
        with suppress(OSError):
            self._reserve.unlink()

    def close(self) -> None:
        with self._lock:
            self._closed = True
            os.close(self._descriptor)
