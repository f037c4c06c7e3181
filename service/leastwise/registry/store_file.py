"""The files of a SQLite store: whether they are still the ones that were opened, and their room."""

import os
import sqlite3
import struct
import threading
from contextlib import suppress
from pathlib import Path

from leastwise.core.errors import StoreUnavailable

# `user_version` and `application_id` in the file's header (https://sqlite.org/fileformat.html).
_HEADER, _HEADER_OFFSET = struct.Struct(">i4xi"), 60
# Enough for the log of a delete, which changes about a thousandth of the model's size.
_RESERVE_BYTES = 512 * 1024
_GROWTH_BYTES = 256 * 1024  # to grow the file for each small model would add a third to its write


class FileReplaced(StoreUnavailable):
    """The store's path no longer leads to the store that was opened."""

    def __init__(self) -> None:
        super().__init__(
            "The store's file was removed or replaced while the service ran, so nothing more can "
            "be kept. Restart the service."
        )


def pragma(connection: sqlite3.Connection, name: str) -> int:
    return int(connection.execute(f"PRAGMA {name}").fetchone()[0])


def _identity(path: str) -> tuple[int, int] | None:
    try:
        status = os.stat(path)
    except OSError:
        return None
    return status.st_dev, status.st_ino


class StoreFile:
    """A database file, its write-ahead log, and a reserve of disk space beside them.

    SQLite goes on writing to a file that was removed, moved or overwritten, and the next start then
    finds none of those writes (https://sqlite.org/howtocorrupt.html, sections 1.4 and 2.5). So the
    header holds a random mark, and a count of writes that only grows.
    """

    def __init__(self, path: Path) -> None:
        real = path.resolve()  # SQLite puts its log beside the target of a link
        self._path, self._log, self._reserve = str(path), f"{real}-wal", Path(f"{real}-reserve")
        self._identities = _identity(self._path), _identity(self._log)
        # Closing any descriptor of the file drops SQLite's locks, so this one stays open.
        self._descriptor = os.open(path, os.O_RDWR)
        self._writes = self._mark = 0
        self._lock, self._is_closed, self._is_restored = threading.Lock(), False, False
        self.was_overwritten()

    def require_in_place(self, connection: sqlite3.Connection) -> int:
        """Raise FileReplaced unless the connection sees this store at its path.

        Return the number of writes that the store has had.
        """
        is_moved = self._identities != (_identity(self._path), _identity(self._log))
        if is_moved or self._is_restored or self.was_overwritten():
            raise FileReplaced
        with self._lock:  # so that no later header is noted between the reading and the check
            writes, mark = pragma(connection, "user_version"), pragma(connection, "application_id")
            if not self._is_continued_by(writes, mark):  # as after `.restore`
                self._is_restored = True
                raise FileReplaced
        return writes

    def was_overwritten(self) -> bool:
        """Tell whether the file holds an older copy or anything else. If not, note its header."""
        with self._lock:
            if self._is_closed:
                return False
            found = os.pread(self._descriptor, _HEADER.size, _HEADER_OFFSET)
            if len(found) < _HEADER.size or not self._is_continued_by(*_HEADER.unpack(found)):
                return True
            self._writes, self._mark = _HEADER.unpack(found)
            return False

    def _is_continued_by(self, writes: int, mark: int) -> bool:
        """Tell whether a header with these values is of this store, now or later."""
        return writes >= self._writes and self._mark in (0, mark)

    def set_log_aside(self) -> None:
        """Move the log's content away, or SQLite would write it into the new file."""
        with self._lock, suppress(OSError):
            if _identity(self._log) == self._identities[1] and os.path.getsize(self._log):
                aside = Path(f"{self._log}.old")
                aside.touch(mode=0o600)
                aside.write_bytes(Path(self._log).read_bytes())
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
            self._is_closed = True
            os.close(self._descriptor)
