"""Reads and writes of one SQLite database, which stay sound when the disk or the file does not."""

import errno
import os
import re
import secrets
import sqlite3
import struct
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, TypeVar

from leastwise.core.errors import RegistryFull, StoreUnavailable

R = TypeVar("R")

_WAIT_SECONDS = 30  # for the write lock
_NO_ROOM = {sqlite3.SQLITE_FULL, sqlite3.SQLITE_TOOBIG, sqlite3.SQLITE_IOERR_WRITE}
_NO_DISK = {errno.ENOSPC, errno.EDQUOT, errno.EFBIG}
_INCREMENTAL = 2  # as `PRAGMA auto_vacuum` reports it
_SHRINK_PAGES = 64  # at a time, where the disk is too full for more
# `user_version` and `application_id` in the file's header (https://sqlite.org/fileformat.html).
_HEADER, _HEADER_OFFSET = struct.Struct(">i4xi"), 60
# Enough for the log of a delete, which changes about a thousandth of the model's size.
_RESERVE_BYTES = 512 * 1024
_GROWTH_BYTES = 256 * 1024  # to grow the file for each small model would add a third to its write
_EVERY_CONNECTION = """
PRAGMA synchronous = FULL;
PRAGMA secure_delete = FAST;
PRAGMA journal_size_limit = 16777216;
"""


@contextmanager
def _translating_errors() -> Iterator[None]:
    try:
        yield
    except (sqlite3.Error, OSError) as error:
        code = getattr(error, "sqlite_errorcode", None)
        if code in _NO_ROOM or getattr(error, "errno", None) in _NO_DISK:
            message = f"The store has no room ({error}). Delete models, or free disk space."
            raise RegistryFull(message) from error
        raise StoreUnavailable(f"The store cannot be used: {error}.") from error


def _replaced() -> StoreUnavailable:
    return StoreUnavailable(
        "The store's file was removed or replaced while the service ran, so nothing more can be "
        "kept. Restart the service."
    )


def _pragma(connection: sqlite3.Connection, name: str) -> int:
    return int(connection.execute(f"PRAGMA {name}").fetchone()[0])


def _identity(path: Path) -> tuple[int, int] | None:
    try:
        status = path.stat()
    except OSError:
        return None
    return status.st_dev, status.st_ino


class _StoreFile:
    """A store's files on disk: are they still the ones that were opened, and have they room?

    SQLite goes on writing to a file that was removed, moved or overwritten, and the next start then
    finds none of those writes (https://sqlite.org/howtocorrupt.html, sections 1.4 and 2.5). So the
    header holds a random mark, and a count of writes that only grows.
    """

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

    def was_restored(self, connection: sqlite3.Connection) -> bool:
        """Whether the connection now sees another store or an older copy, as after `.restore`."""
        with self._lock:  # so that no later header is noted between the reading and the check
            header = (_pragma(connection, name) for name in ("user_version", "application_id"))
            return not self.is_continued_by(*header)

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


class Database:
    """One database. A file has a second connection, so that reads never wait for a write."""

    def __init__(self, path: Path | None, schema: str) -> None:
        self._path, self._file, self._restored = path, None, False
        if path and not path.exists():
            path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
            path.touch(mode=0o600)  # it holds training rows, and may hold the key
        self._reader = self._writer = self._connect()
        self._read_lock = self._write_lock = threading.RLock()
        self._set_up(schema)
        if path:
            self._reader, self._read_lock = self._connect(), threading.RLock()
            self._file = _StoreFile(path)
            self._file.hold_reserve()
        self._page_bytes = _pragma(self._writer, "page_size")

    def _connect(self) -> sqlite3.Connection:
        connection = sqlite3.connect(
            self._path or ":memory:", _WAIT_SECONDS, isolation_level=None, check_same_thread=False
        )
        connection.executescript(_EVERY_CONNECTION)
        return connection

    def _set_up(self, schema: str) -> None:
        """Create what is missing. A ready store is only read, so it opens while another writes."""
        writer = self._writer
        tables = {name for (name,) in writer.execute("SELECT name FROM sqlite_master")}
        if (
            not tables.issuperset(re.findall(r"CREATE TABLE IF NOT EXISTS (\w+)", schema))
            or not _pragma(writer, "application_id")
            or _pragma(writer, "auto_vacuum") != _INCREMENTAL
        ):
            writer.executescript(
                f"PRAGMA auto_vacuum = INCREMENTAL; PRAGMA journal_mode = WAL;"
                f"BEGIN IMMEDIATE; {schema}"
            )
            if not _pragma(writer, "application_id"):
                writer.execute(f"PRAGMA application_id = {1 + secrets.randbelow(2**31 - 1)}")
            writer.commit()
            writer.execute("PRAGMA wal_checkpoint").fetchall()
        elif self._path:
            writer.execute("PRAGMA journal_mode = WAL")  # a copy made by VACUUM INTO has lost it
        _pragma(writer, "user_version")  # a read, which makes the log if there is none

    def read(self, query: str, *values: object) -> list[Any]:
        with _translating_errors(), self._read_lock:
            return self._reader.execute(query, values).fetchall()

    def write(self, change: Callable[[sqlite3.Connection], R], *, frees_room: bool = False) -> R:
        """Make a change in one transaction, which is on disk at the store's path on return."""
        if not self._write_lock.acquire(timeout=_WAIT_SECONDS):
            raise StoreUnavailable("The store cannot be used: database is locked.")
        try:
            self.require_in_place()
            try:
                result = self._commit(change)
            except RegistryFull:
                if frees_room and self._file:
                    self._file.release_reserve()
                self._empty_log()
                result = self._commit(change)
            self.require_in_place()
            if frees_room and self._file:
                self._shrink()
                self._file.hold_reserve()
            return result
        finally:
            self._write_lock.release()

    def _commit(self, change: Callable[[sqlite3.Connection], R]) -> R:
        with _translating_errors(), self._writer as connection:
            connection.execute("BEGIN IMMEDIATE")
            if self._file:
                self._require_not_restored(connection)
                writes = _pragma(connection, "user_version")
                connection.execute(f"PRAGMA user_version = {min(writes + 1, 2**31 - 1)}")
            result = change(connection)
            if self._file:
                self._file.allocate(_pragma(connection, "page_count") * self._page_bytes)
            return result

    def _require_not_restored(self, connection: sqlite3.Connection) -> None:
        if self._file and self._file.was_restored(connection):
            self._restored = True
            raise _replaced()

    def require_unchanged(self) -> None:
        """Raise StoreUnavailable unless what was just read came from the store that was opened."""
        with _translating_errors(), self._read_lock:
            self._require_not_restored(self._reader)

    def _empty_log(self) -> None:
        with suppress(sqlite3.Error):
            self._writer.execute("PRAGMA wal_checkpoint(TRUNCATE)").fetchall()

    def _shrink(self) -> None:
        """Give freed pages back to the disk. The delete itself stands, whatever happens here."""
        try:
            self._writer.executescript("PRAGMA incremental_vacuum; PRAGMA wal_checkpoint;")
        except sqlite3.Error:
            with suppress(sqlite3.Error):
                for _ in range(0, _pragma(self._writer, "freelist_count"), _SHRINK_PAGES):
                    self._empty_log()
                    self._writer.executescript(f"PRAGMA incremental_vacuum({_SHRINK_PAGES});")
            self._empty_log()

    def require_in_place(self) -> None:
        """Raise StoreUnavailable if the path no longer leads to the store that was opened."""
        if (file := self._file) is None:
            return
        with _translating_errors():
            overwritten = file.was_overwritten()
        if overwritten:
            file.set_log_aside()
        elif not (self._restored or file.was_moved()):
            return
        elif self._write_lock.acquire(blocking=False):
            # The old file gets its last writes, and a new file at the path cannot be given them.
            self._empty_log()
            self._write_lock.release()
        raise _replaced()

    def close(self) -> None:
        with self._write_lock, self._read_lock:
            with suppress(StoreUnavailable):
                self.require_in_place()
            self._reader.close()
            self._writer.close()
            if self._file:
                self._file.close()
                self._file = None
