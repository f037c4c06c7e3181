"""Real databases and onnxruntime, each of which runs an export on a frame."""

import sqlite3
from contextlib import closing

import duckdb
import numpy as np
import pandas as pd
import psycopg
import pytest
from numpy.testing import assert_allclose

from tests import graphs
from tests.servers import PostgresServer

TYPES = {"f": "DOUBLE PRECISION", "i": "BIGINT", "b": "BOOLEAN", "M": "TIMESTAMP"}


def quoted(name):
    return '"' + name.replace('"', '""') + '"'


class Runtime:
    def assert_agrees(self, model, frame, table="rows"):
        file = frame.to_csv(index=False).encode()
        expected = np.array(self.api.predict(model, file, unpredictable="null"), float)
        assert np.isfinite(expected).any()
        assert_allclose(self.predict(model, frame, table), expected, rtol=1e-9, atol=1e-9)


class OnnxRuntime(Runtime):
    dialect = None

    def __init__(self, api):
        self.api = api

    def predict(self, model, frame, table=None):
        return graphs.predict(graphs.exported(self.api, model), frame)


class Database(Runtime):
    def __init__(self, api, dialect, connection):
        self.api, self.dialect, self.connection = api, dialect, connection

    def load(self, frame, table, types):
        kinds = (types.get(name, TYPES.get(frame[name].dtype.kind, "TEXT")) for name in frame)
        columns = ", ".join(f"{quoted(n)} {kind}" for n, kind in zip(frame, kinds, strict=True))
        self.connection.execute(f"DROP TABLE IF EXISTS {quoted(table)}")
        self.connection.execute(f"CREATE TABLE {quoted(table)} ({columns})")

        def literal(cell):
            if pd.isna(cell):
                return "NULL"
            if isinstance(cell, bool):
                return str(cell)
            return "'" + str(cell).replace("'", "''") + "'"

        rows = (", ".join(map(literal, row)) for row in frame.astype(object).to_numpy().tolist())
        self.connection.execute(f"INSERT INTO {quoted(table)} VALUES ({'), ('.join(rows)})")

    def query(self, model, table="rows"):
        options = {"format": "sql", "dialect": self.dialect, "table": table}
        answer = self.api.get(f"/v1/models/{model['id']}/export", params=options)
        assert answer.status_code == 200, answer.text
        return answer.text

    def predict(self, model, frame, table="rows", types=None):
        self.load(frame, table, types or {})
        # Python has no need to read back the table's own types.
        query = self.query(model, table)
        cursor = self.connection.execute(
            f"SELECT prediction FROM ({query}) AS q" if types else query
        )
        assert types or [column[0] for column in cursor.description] == [*frame, "prediction"]
        return np.array([row[-1] for row in cursor.fetchall()], float)


@pytest.fixture(scope="session", params=["sqlite", "duckdb", "postgres"])
def database(request, api):
    yield from _connected(request, api)


@pytest.fixture(scope="session", params=["sqlite", "duckdb", "postgres", "onnx"])
def runtime(request, api):
    """Whatever runs an export: a database, or onnxruntime."""
    yield from _connected(request, api)


def _connected(request, api):
    if request.param == "onnx":
        yield OnnxRuntime(api)
    elif request.param == "postgres":
        with PostgresServer() as server, psycopg.connect(server.url, autocommit=True) as connection:
            connection.execute("SET TIME ZONE 'America/New_York'; SET DateStyle = 'SQL, MDY'")
            yield Database(api, "postgres", connection)
    else:
        connect = {"sqlite": sqlite3.connect, "duckdb": duckdb.connect}[request.param]
        with closing(connect(":memory:")) as connection:
            if request.param == "duckdb":
                connection.execute("SET TimeZone = 'America/New_York'")
            yield Database(api, request.param, connection)
