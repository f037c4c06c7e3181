"""Reads and writes of one SQLite database, which stay sound when the disk or the file does not."""

import re
import secrets
import sqlite3
import threading
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any, TypeVar

from leastwise.core.errors import NO_DISK, RegistryFull, StoreUnavailable
from leastwise.registry.store_file import FileReplaced, StoreFile, pragma

R = TypeVar("R")

_WAIT_SECONDS = 30  # for the write lock
_NO_ROOM = {sqlite3.SQLITE_FULL, sqlite3.SQLITE_TOOBIG, sqlite3.SQLITE_IOERR_WRITE}
_INCREMENTAL = 2  # as `PRAGMA auto_vacuum` reports it
_SHRINK_PAGES = 64  # at a time, where the disk is too full for more
# The log is reused early, since a commit that lengthens it takes twice as long to sync.
_EVERY_CONNECTION = """
PRAGMA synchronous = FULL;
PRAGMA secure_delete = FAST;
PRAGMA journal_size_limit = 16777216;
PRAGMA wal_autocheckpoint = 256;
"""


def _translated(error: sqlite3.Error | OSError) -> RegistryFull | StoreUnavailable:
    code = getattr(error, "sqlite_errorcode", None)
    if code in _NO_ROOM or getattr(error, "errno", None) in NO_DISK:
        return RegistryFull(f"The store has no room ({error}). Delete models, or free disk space.")
    return StoreUnavailable(f"The store cannot be used: {error}.")


class Database:
    """One database. A file has a second connection, so that reads never wait for a write."""

    def __init__(self, path: Path | None, schema: str) -> None:
        self._path, self._file = path, None
        if path and not path.exists():
            path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
            path.touch(mode=0o600)  # it holds training rows, and may hold the key
        self._reader = self._writer = self._connect()
        self._read_lock = self._write_lock = threading.RLock()
        self._set_up(schema)
        if path:
            self._reader, self._read_lock = self._connect(), threading.RLock()
            self._file = StoreFile(path)
            self._file.hold_reserve()
        self._page_bytes = pragma(self._writer, "page_size")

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
            or not pragma(writer, "application_id")
            or pragma(writer, "auto_vacuum") != _INCREMENTAL
        ):
            writer.executescript(
                f"PRAGMA auto_vacuum = INCREMENTAL; PRAGMA journal_mode = WAL;"
                f"BEGIN IMMEDIATE; {schema}"
            )
            if not pragma(writer, "application_id"):
                writer.execute(f"PRAGMA application_id = {1 + secrets.randbelow(2**31 - 1)}")
            writer.commit()
            writer.execute("PRAGMA wal_checkpoint").fetchall()
        elif self._path:
            writer.execute("PRAGMA journal_mode = WAL")  # a copy made by VACUUM INTO has lost it
        pragma(writer, "user_version")  # a read, which makes the log if there is none

    def read(self, query: str, *values: object) -> list[Any]:
        try:
            with self._read_lock:
                return self._reader.execute(query, values).fetchall()
        except sqlite3.Error as error:
            raise _translated(error) from error

    def write(self, change: Callable[[sqlite3.Connection], R], *, frees_room: bool = False) -> R:
        """Make a change in one transaction, which is on disk at the store's path on return."""
        if not self._write_lock.acquire(timeout=_WAIT_SECONDS):
            raise StoreUnavailable("The store cannot be used: database is locked.")
        try:
            try:
                result = self._commit(change)
            except RegistryFull:
                if frees_room and self._file:
                    self._file.release_reserve()
                self._empty_log()
                result = self._commit(change)
            if frees_room and self._file:
                self._shrink()
                self._file.hold_reserve()
            return result
        except StoreUnavailable:
            self.require_in_place()  # a replaced file may be the cause
            raise
        finally:
            self._write_lock.release()

    def _commit(self, change: Callable[[sqlite3.Connection], R]) -> R:
        try:
            with self._writer as connection:
                connection.execute("BEGIN IMMEDIATE")
                if self._file is None:
                    return change(connection)
                writes = self._file.require_in_place(connection)
                connection.execute(f"PRAGMA user_version = {min(writes + 1, 2**31 - 1)}")
                result = change(connection)
                self._file.allocate(pragma(connection, "page_count") * self._page_bytes)
            if self._file.was_overwritten():  # this also notes the header of any checkpoint
                raise FileReplaced
            return result
        except (sqlite3.Error, OSError) as error:
            raise _translated(error) from error

    def _empty_log(self) -> None:
        with suppress(sqlite3.Error):
            self._writer.execute("PRAGMA wal_checkpoint(TRUNCATE)").fetchall()

    def _shrink(self) -> None:
        """Give freed pages back to the disk. The delete itself stands, whatever happens here."""
        try:
            self._writer.executescript("PRAGMA incremental_vacuum; PRAGMA wal_checkpoint;")
        except sqlite3.Error:
            with suppress(sqlite3.Error):
                for _ in range(0, pragma(self._writer, "freelist_count"), _SHRINK_PAGES):
                    self._empty_log()
                    self._writer.executescript(f"PRAGMA incremental_vacuum({_SHRINK_PAGES});")
            self._empty_log()

    def require_in_place(self) -> None:
        """Raise StoreUnavailable if the path no longer leads to the store that was opened."""
        if (file := self._file) is None:
            return
        try:
            with self._read_lock:
                file.require_in_place(self._reader)
        except (sqlite3.Error, OSError) as error:
            raise _translated(error) from error
        except FileReplaced:
            if file.was_overwritten():
                file.set_log_aside()
            elif self._write_lock.acquire(blocking=False):
                # The old file gets its last writes, and a new file at the path cannot get them.
                self._empty_log()
                self._write_lock.release()
            raise

    def close(self) -> None:
        with self._write_lock, self._read_lock:
            with suppress(StoreUnavailable):
                self.require_in_place()
            self._reader.close()
            self._writer.close()
            if self._file:
                self._file.close()
                self._file = None
