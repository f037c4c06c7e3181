import os
from contextlib import ExitStack

import pytest
from hypothesis import HealthCheck, settings
from threadpoolctl import threadpool_limits

from tests.driver import Api
from tests.servers import RedisServer, Server

settings.register_profile(
    "seeded",
    derandomize=True,
    deadline=None,
    database=None,
    max_examples=60,
    suppress_health_check=[HealthCheck.too_slow, HealthCheck.function_scoped_fixture],
)
settings.load_profile("seeded")

# No test may read the developer's settings or write to their store.
for name in [name for name in os.environ if name.startswith("LEASTWISE_")]:
    del os.environ[name]
os.environ["LEASTWISE_STORE"] = "memory"


def pytest_collection_finish():
    threadpool_limits(1)  # as the service runs


@pytest.fixture(scope="session")
def api():
    with Api.embedded(registry_bytes="4GiB") as shared:
        yield shared


@pytest.fixture
def make_api():
    """An app of the test's own, with these settings."""
    with ExitStack() as stack:
        yield lambda **options: stack.enter_context(Api.embedded(**options))


@pytest.fixture
def serve(tmp_path):
    """A real `leastwise serve`, on a store that lasts as long as the test."""
    with ExitStack() as stack:

        def start(*arguments, **options):
            options = {"store": tmp_path / "models.db"} | options
            return stack.enter_context(Server(tmp_path, *arguments, **options))

        yield start


@pytest.fixture
def redis_server(tmp_path):
    with RedisServer(tmp_path) as server:
        yield server
