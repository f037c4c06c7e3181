"""The default store: one SQLite file, which several workers may share."""

import sqlite3
import time
from collections.abc import Collection, Mapping, Sequence
from pathlib import Path
from typing import Any

import orjson

from leastwise.core.errors import StoreUnavailable
from leastwise.registry.database import Database
from leastwise.registry.store import (
    MOST_MOVES,
    AliasMove,
    Item,
    JobEnded,
    JobRecord,
    JobStore,
    KeyUsed,
    Move,
    alias_moved,
    history_of,
    in_use,
    not_found,
    over_cap,
)

# Large values come last, so that reading the other columns never walks through them.
_SCHEMA = """
CREATE TABLE IF NOT EXISTS models (
    serial INTEGER PRIMARY KEY AUTOINCREMENT,
    id TEXT NOT NULL UNIQUE,
    listing BLOB NOT NULL,
    document BLOB NOT NULL
);
CREATE TABLE IF NOT EXISTS aliases (name TEXT PRIMARY KEY, id TEXT NOT NULL);
CREATE TABLE IF NOT EXISTS receipts (
    key TEXT PRIMARY KEY,
    id TEXT NOT NULL UNIQUE,
    content BLOB NOT NULL
);
CREATE TABLE IF NOT EXISTS histories (name TEXT PRIMARY KEY, moves BLOB NOT NULL);
CREATE TABLE IF NOT EXISTS jobs (
    id TEXT PRIMARY KEY,
    key TEXT UNIQUE,
    touched REAL NOT NULL,
    state BLOB NOT NULL,
    outcome BLOB
);
CREATE TABLE IF NOT EXISTS facts (name TEXT PRIMARY KEY, value NOT NULL);
INSERT OR IGNORE INTO facts VALUES ('revision', 0), ('bytes', 0);
"""
_ALIAS = "SELECT id FROM aliases WHERE name = ?"
_HISTORY = "SELECT id, moves FROM aliases LEFT JOIN histories USING (name) WHERE name = ?"
_LIVE_JOB = "SELECT id FROM jobs WHERE id = ? AND outcome IS NULL"
_END_JOB = "UPDATE jobs SET outcome = ?2, touched = ?3 WHERE id = ?1 AND outcome IS NULL"
_RECEIPT = "SELECT content FROM receipts WHERE key = ?"
_FACT = "SELECT value FROM facts WHERE name = ?"


def _value(connection: sqlite3.Connection, query: str, key: str) -> Any:
    """Return the one value that a query finds, or None."""
    row = connection.execute(query, (key,)).fetchone()
    return row and row[0]


def _add_to(connection: sqlite3.Connection, fact: str, amount: int) -> None:
    connection.execute("UPDATE facts SET value = value + ? WHERE name = ?", (amount, fact))


def _history(rows: list[Any]) -> list[Move]:
    named, moves = rows[0] if rows else (None, None)
    return history_of(named, [Move(*move) for move in orjson.loads(moves or b"[]")])


def _point_alias(connection: sqlite3.Connection, move: AliasMove, model_id: str) -> None:
    history = _history(connection.execute(_HISTORY, (move.name,)).fetchall())
    if not history or history[0].id != model_id:
        moves = [Move(model_id, time.time(), move.back), *history][:MOST_MOVES]
        packed = orjson.dumps(moves, default=tuple)
        connection.execute("REPLACE INTO histories VALUES (?, ?)", (move.name, packed))
    connection.execute("REPLACE INTO aliases VALUES (?, ?)", (move.name, model_id))
    _add_to(connection, "revision", 1)


def _conflict(connection: sqlite3.Connection, item: Item) -> Exception | None:
    """Find any reason why the item cannot be stored after what other requests have stored."""
    if item.job and not _value(connection, _LIVE_JOB, item.job.job_id):
        return JobEnded()
    if item.receipt and (earlier := _value(connection, _RECEIPT, item.receipt.key)):
        return KeyUsed(earlier)
    return _lost_race(connection, item.alias)


def _lost_race(connection: sqlite3.Connection, move: AliasMove | None) -> Exception | None:
    if move is None or move.only_from is None:
        return None
    named = _value(connection, _ALIAS, move.name) or ""
    return None if named == move.only_from else alias_moved(move.name)


class _SqliteJobs:
    """A `JobStore` in SQLite."""

    def __init__(self, database: Database) -> None:
        self._read, self._write = database.read, database.write

    def add(self, job_id: str, state: bytes, key: str | None, former: str) -> str:
        def change(connection: sqlite3.Connection) -> str:
            connection.execute("UPDATE jobs SET key = NULL WHERE id = ?", (former,))
            query = "INSERT OR IGNORE INTO jobs VALUES (?, ?, ?, ?, NULL)"
            connection.execute(query, (job_id, key, time.time(), state))
            return _value(connection, "SELECT id FROM jobs WHERE key = ?", key) if key else job_id

        return self._write(change)

    def get(self, job_id: str) -> JobRecord | None:
        query = "SELECT state, outcome, ? - touched FROM jobs WHERE id = ?"
        return next(map(JobRecord._make, self._read(query, time.time(), job_id)), None)

    def renew(self, states: Mapping[str, bytes]) -> list[str]:
        query = "UPDATE jobs SET state = ?2, touched = ?3 WHERE id = ?1 AND outcome IS NULL"
        return self._write(
            lambda connection: [
                job_id
                for job_id, state in states.items()
                if not connection.execute(query, (job_id, state, time.time())).rowcount
            ]
        )

    def end(self, job_id: str, outcome: bytes) -> None:
        self._write(lambda db: db.execute(_END_JOB, (job_id, outcome, time.time())).close())

    def newest_first(self) -> list[tuple[str, float, int]]:
        query = "SELECT id, ? - touched, ifnull(length(outcome), 0) FROM jobs ORDER BY 2"
        return self._read(query, time.time())

    def remove(self, job_ids: Sequence[str]) -> None:
        query, rows = "DELETE FROM jobs WHERE id = ?", [(job_id,) for job_id in job_ids]
        self._write(lambda connection: connection.executemany(query, rows).close(), frees_room=True)


class SqliteStore:
    """A `Store` in SQLite. Without a path it lives in memory, and keeps no model's document."""

    def __init__(self, path: Path | None, max_bytes: int) -> None:
        self.durable, self._max_bytes = path is not None, max_bytes
        self.description = (
            str(path.absolute()) if path else "memory only: models end with the process"
        )
        try:
            self._database = Database(path, _SCHEMA)
        except (OSError, sqlite3.Error) as error:
            raise StoreUnavailable(
                f"The store {path} cannot be opened: {error}. Set LEASTWISE_STORE to a file that "
                "can be written, or to `memory`."
            ) from error
        self._read, self._write = self._database.read, self._database.write
        self.jobs: JobStore = _SqliteJobs(self._database)

    def _read_value(self, query: str, key: str) -> Any:
        rows = self._read(query, key)
        return rows[0][0] if rows else None

    def put_all(self, items: Sequence[Item]) -> list[Exception | None]:
        def change(connection: sqlite3.Connection) -> list[Exception | None]:
            room, added = self._max_bytes - _value(connection, _FACT, "bytes"), 0
            refusals = []
            for item in items:
                document, receipt = item.document if self.durable else b"", item.receipt
                size = len(document) + (len(receipt.content) if receipt else 0)
                no_room = over_cap(self._max_bytes) if added + size > room else None
                refusals.append(_conflict(connection, item) or no_room)
                if refusals[-1]:
                    continue
                added += size
                query = "INSERT INTO models (id, listing, document) VALUES (?, ?, ?)"
                connection.execute(query, (item.model_id, item.listing, document))
                if receipt:
                    query = "INSERT INTO receipts VALUES (?, ?, ?)"
                    connection.execute(query, (receipt.key, item.model_id, receipt.content))
                if item.alias:
                    _point_alias(connection, item.alias, item.model_id)
                if item.job:
                    connection.execute(_END_JOB, (*item.job, time.time()))
            _add_to(connection, "bytes", added)
            return refusals

        return self._write(change)

    def get(self, model_id: str) -> bytes | None:
        return self._read_value("SELECT document FROM models WHERE id = ?", model_id) or None

    def receipt(self, key: str) -> bytes | None:
        return self._read_value(_RECEIPT, key) or None

    def delete(self, model_id: str) -> None:
        def change(connection: sqlite3.Connection) -> None:
            def column(query: str) -> list[str | int]:
                return [value for (value,) in connection.execute(query, (model_id,))]

            if names := column("SELECT name FROM aliases WHERE id = ?"):
                raise in_use([str(name) for name in names])
            if not (sizes := column("SELECT length(document) FROM models WHERE id = ?")):
                raise not_found(model_id)
            sizes += column("SELECT length(content) FROM receipts WHERE id = ?")
            connection.execute("DELETE FROM models WHERE id = ?", (model_id,))
            connection.execute("DELETE FROM receipts WHERE id = ?", (model_id,))
            _add_to(connection, "bytes", -sum(map(int, sizes)))
            _add_to(connection, "revision", 1)

        self._write(change, frees_room=True)

    def page(self, before: int | None, limit: int) -> list[tuple[int, bytes]]:
        query = "SELECT serial, listing FROM models WHERE serial < ? ORDER BY serial DESC LIMIT ?"
        return self._read(query, 2**63 - 1 if before is None else before, limit)

    def missing(self, model_ids: Collection[str]) -> set[str]:
        query = "SELECT value FROM json_each(?) WHERE value NOT IN (SELECT id FROM models)"
        return {found for (found,) in self._read(query, orjson.dumps(list(model_ids)).decode())}

    def alias(self, name: str) -> str | None:
        return self._read_value(_ALIAS, name) or None

    def aliases(self) -> dict[str, str]:
        # As one value, since each row would wait its turn for the GIL.
        return dict(
            orjson.loads(self._read("SELECT json_group_object(name, id) FROM aliases")[0][0])
        )

    def history(self, name: str) -> list[Move]:
        return _history(self._read(_HISTORY, name))

    def set_alias(self, move: AliasMove, model_id: str) -> None:
        def change(connection: sqlite3.Connection) -> None:
            if not _value(connection, "SELECT id FROM models WHERE id = ?", model_id):
                raise not_found(model_id)
            if refusal := _lost_race(connection, move):
                raise refusal
            _point_alias(connection, move, model_id)

        self._write(change)

    def delete_alias(self, name: str) -> bool:
        def change(connection: sqlite3.Connection) -> bool:
            deleted = connection.execute("DELETE FROM aliases WHERE name = ?", (name,)).rowcount
            connection.execute("DELETE FROM histories WHERE name = ?", (name,))
            _add_to(connection, "revision", deleted)
            return bool(deleted)

        return self._write(change, frees_room=True)

    def revision(self) -> int:
        self._database.require_in_place()
        return int(self._read_value(_FACT, "revision"))

    def usage(self) -> tuple[int, int]:
        self._database.require_in_place()
        query = "SELECT (SELECT count(*) FROM models), value FROM facts WHERE name = 'bytes'"
        models, size = self._read(query)[0]
        return models, size

    def keep(self, name: str, value: str) -> str:
        if self._read_value(_FACT, name) is None:
            insert = "INSERT OR IGNORE INTO facts VALUES (?, ?)"
            self._write(lambda connection: connection.execute(insert, (name, value)).close())
        return str(self._read_value(_FACT, name))

    def close(self) -> None:
        self._database.close()
