import sqlite3
from contextlib import closing

import pytest

from tests.driver import Api


@pytest.fixture(scope="module")
def stored(request, tmp_path_factory):
    """A service on the frozen store in the test module's `FOLDER`."""
    path = tmp_path_factory.mktemp("frozen") / "models.db"
    with closing(sqlite3.connect(path)) as connection:
        connection.executescript((request.module.FOLDER / "store.sql").read_text())
    with Api.embedded(store=str(path)) as api:
        yield api
