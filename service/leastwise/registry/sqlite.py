"""The default store: one SQLite file, which several workers may share."""

import sqlite3
from collections.abc import Collection
from pathlib import Path

import orjson

from leastwise.core.errors import StoreUnavailable
from leastwise.registry.database import Database
from leastwise.registry.store import (
    AliasMove,
    KeyUsed,
    Receipt,
    alias_moved,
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
CREATE TABLE IF NOT EXISTS facts (name TEXT PRIMARY KEY, value NOT NULL);
INSERT OR IGNORE INTO facts VALUES ('revision', 0), ('bytes', 0);
"""


def _count(connection: sqlite3.Connection, fact: str, change: int) -> int:
    connection.execute("UPDATE facts SET value = value + ? WHERE name = ?", (change, fact))
    return int(connection.execute("SELECT value FROM facts WHERE name = ?", (fact,)).fetchone()[0])


def _point_alias(connection: sqlite3.Connection, name: str, model_id: str) -> None:
    query = "REPLACE INTO aliases SELECT ?, id FROM models WHERE id = ?"
    if not connection.execute(query, (name, model_id)).rowcount:
        raise not_found(model_id)
    _count(connection, "revision", 1)


class SqliteStore:
    """Without a path it lives in memory, and keeps all but the models' documents."""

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

    def put(
        self,
        model_id: str,
        document: bytes,
        listing: bytes,
        alias: AliasMove | None = None,
        receipt: Receipt | None = None,
    ) -> None:
        kept = document if self.durable else b""
        size = len(kept) + (len(receipt.content) if receipt else 0)

        def change(connection: sqlite3.Connection) -> None:
            if receipt:
                query = "INSERT OR IGNORE INTO receipts VALUES (?, ?, ?)"
                if not connection.execute(query, (receipt.key, model_id, receipt.content)).rowcount:
                    raise KeyUsed
            if alias and alias.only_from is not None:
                found = connection.execute("SELECT id FROM aliases WHERE name = ?", (alias.name,))
                if (found.fetchone() or [""])[0] != alias.only_from:
                    raise alias_moved(alias.name)
            if _count(connection, "bytes", size) > self._max_bytes:
                raise over_cap(self._max_bytes)
            query = "INSERT INTO models (id, listing, document) VALUES (?, ?, ?)"
            connection.execute(query, (model_id, listing, kept))
            if alias:
                _point_alias(connection, alias.name, model_id)

        self._write(change)

    def get(self, model_id: str) -> bytes | None:
        found = self._read("SELECT document FROM models WHERE id = ?", model_id)
        return found[0][0] if found and self.durable else None

    def receipt(self, key: str) -> bytes | None:
        found = self._read("SELECT content FROM receipts WHERE key = ?", key)
        return found[0][0] if found else None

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
            _count(connection, "bytes", -sum(map(int, sizes)))
            _count(connection, "revision", 1)

        self._write(change, frees_room=True)

    def page(self, before: int | None, limit: int) -> list[tuple[int, bytes]]:
        query = "SELECT serial, listing FROM models WHERE serial < ? ORDER BY serial DESC LIMIT ?"
        return self._read(query, 2**63 - 1 if before is None else before, limit)

    def missing(self, model_ids: Collection[str]) -> set[str]:
        query = "SELECT value FROM json_each(?) WHERE value NOT IN (SELECT id FROM models)"
        return {found for (found,) in self._read(query, orjson.dumps(list(model_ids)).decode())}

    def aliases(self) -> dict[str, str]:
        return dict(self._read("SELECT name, id FROM aliases"))

    def set_alias(self, name: str, model_id: str) -> None:
        self._write(lambda connection: _point_alias(connection, name, model_id))

    def delete_alias(self, name: str) -> bool:
        def change(connection: sqlite3.Connection) -> bool:
            _count(connection, "revision", 1)
            return bool(connection.execute("DELETE FROM aliases WHERE name = ?", (name,)).rowcount)

        return self._write(change, frees_room=True)

    def revision(self) -> int:
        self._database.require_in_place()
        return int(self._read("SELECT value FROM facts WHERE name = 'revision'")[0][0])

    def usage(self) -> tuple[int, int]:
        self._database.require_in_place()
        query = "SELECT (SELECT count(*) FROM models), value FROM facts WHERE name = 'bytes'"
        models, size = self._read(query)[0]
        return models, size

    def keep(self, name: str, value: str) -> str:
        query = "SELECT value FROM facts WHERE name = ?"
        if not self._read(query, name):
            insert = "INSERT OR IGNORE INTO facts VALUES (?, ?)"
            self._write(lambda connection: connection.execute(insert, (name, value)).close())
        return str(self._read(query, name)[0][0])

    def close(self) -> None:
        self._database.close()
