"""The default store: one SQLite file, which several workers may share."""

import sqlite3
import threading
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import orjson

from leastwise.errors import RegistryFull, StoreUnavailable
from leastwise.registry.store import in_use, not_found, over_cap

# `document` comes last, so that reading the other columns never walks through it.
_SCHEMA = """
PRAGMA auto_vacuum = FULL;
PRAGMA journal_mode = WAL;
PRAGMA synchronous = FULL;
PRAGMA journal_size_limit = 16777216;
BEGIN IMMEDIATE;
CREATE TABLE IF NOT EXISTS models (
    serial INTEGER PRIMARY KEY AUTOINCREMENT,
    id TEXT NOT NULL UNIQUE,
    listing BLOB NOT NULL,
    document BLOB NOT NULL
);
CREATE TABLE IF NOT EXISTS aliases (name TEXT PRIMARY KEY, id TEXT NOT NULL);
CREATE TABLE IF NOT EXISTS facts (name TEXT PRIMARY KEY, value NOT NULL);
INSERT OR IGNORE INTO facts VALUES ('revision', 0), ('bytes', 0);
COMMIT;
"""
_NO_ROOM = {sqlite3.SQLITE_FULL, sqlite3.SQLITE_TOOBIG, sqlite3.SQLITE_IOERR_WRITE}


class SqliteStore:
    """Without a path it lives in memory, and keeps only the list of models and their aliases."""

    def __init__(self, path: Path | None, max_bytes: int) -> None:
        self.durable = path is not None
        self.description = (
            str(path.absolute()) if path else "memory only: models end with the process"
        )
        self._max_bytes, self._lock = max_bytes, threading.Lock()
        try:
            if path and not path.exists():
                path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
                path.touch(mode=0o600)  # it holds training rows, and may hold the key
            self._connection = sqlite3.connect(
                path or ":memory:", timeout=30, isolation_level=None, check_same_thread=False
            )
            self._connection.executescript(_SCHEMA)
        except (OSError, sqlite3.Error) as error:
            raise StoreUnavailable(
                f"The store {path} cannot be opened: {error}. Set LEASTWISE_STORE to a file that "
                "can be written, or to `memory`."
            ) from error

    @contextmanager
    def _transaction(self, *, write: bool = False) -> Iterator[sqlite3.Connection]:
        try:
            with self._lock, self._connection as connection:
                connection.execute("BEGIN IMMEDIATE" if write else "BEGIN")
                yield connection
        except sqlite3.Error as error:
            if getattr(error, "sqlite_errorcode", None) in _NO_ROOM:
                message = f"The store has no room ({error}). Delete models, or free disk space."
                raise RegistryFull(message) from error
            raise StoreUnavailable(f"The store cannot be used: {error}.") from error

    def _read(self, query: str, *values: object) -> list[Any]:
        with self._transaction() as connection:
            return connection.execute(query, values).fetchall()

    @staticmethod
    def _count(connection: sqlite3.Connection, fact: str, change: int) -> int:
        query = "UPDATE facts SET value = value + ? WHERE name = ? RETURNING value"
        return int(connection.execute(query, (change, fact)).fetchall()[0][0])

    def put(self, model_id: str, document: bytes, listing: bytes) -> None:
        kept = document if self.durable else b""
        with self._transaction(write=True) as connection:
            if self._count(connection, "bytes", len(kept)) > self._max_bytes:
                raise over_cap(self._max_bytes)
            query = "INSERT INTO models (id, listing, document) VALUES (?, ?, ?)"
            connection.execute(query, (model_id, listing, kept))

    def get(self, model_id: str) -> bytes | None:
        found = self._read("SELECT document FROM models WHERE id = ?", model_id)
        return found[0][0] if found and self.durable else None

    def delete(self, model_id: str) -> None:
        with self._transaction(write=True) as connection:
            names = connection.execute(
                "SELECT name FROM aliases WHERE id = ?", (model_id,)
            ).fetchall()
            if names:
                raise in_use([name for (name,) in names])
            query = "DELETE FROM models WHERE id = ? RETURNING length(document)"
            if not (deleted := connection.execute(query, (model_id,)).fetchall()):
                raise not_found(model_id)
            self._count(connection, "bytes", -deleted[0][0])
            self._count(connection, "revision", 1)

    def page(self, before: int | None, limit: int) -> list[tuple[int, bytes]]:
        query = "SELECT serial, listing FROM models WHERE serial < ? ORDER BY serial DESC LIMIT ?"
        return self._read(query, 2**63 - 1 if before is None else before, limit)

    def missing(self, model_ids: Collection[str]) -> set[str]:
        query = "SELECT value FROM json_each(?) WHERE value NOT IN (SELECT id FROM models)"
        return {found for (found,) in self._read(query, orjson.dumps(list(model_ids)).decode())}

    def aliases(self) -> dict[str, str]:
        return dict(self._read("SELECT name, id FROM aliases"))

    def set_alias(self, name: str, model_id: str) -> None:
        with self._transaction(write=True) as connection:
            query = "REPLACE INTO aliases SELECT ?, id FROM models WHERE id = ?"
            if not connection.execute(query, (name, model_id)).rowcount:
                raise not_found(model_id)
            self._count(connection, "revision", 1)

    def delete_alias(self, name: str) -> bool:
        with self._transaction(write=True) as connection:
            self._count(connection, "revision", 1)
            return bool(connection.execute("DELETE FROM aliases WHERE name = ?", (name,)).rowcount)

    def revision(self) -> int:
        return int(self._read("SELECT value FROM facts WHERE name = 'revision'")[0][0])

    def usage(self) -> tuple[int, int]:
        query = "SELECT (SELECT count(*) FROM models), value FROM facts WHERE name = 'bytes'"
        models, size = self._read(query)[0]
        return models, size

    def keep(self, name: str, value: str) -> str:
        with self._transaction(write=True) as connection:
            connection.execute("INSERT OR IGNORE INTO facts VALUES (?, ?)", (name, value))
            return str(
                connection.execute("SELECT value FROM facts WHERE name = ?", (name,)).fetchone()[0]
            )

    def close(self) -> None:
        with self._lock:
            self._connection.close()
