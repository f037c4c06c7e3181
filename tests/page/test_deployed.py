"""The main flow with a key, on several workers that share Redis, behind nginx under a path."""

import pytest

from tests.page.user import HOUSES, NEW_HOUSES
from tests.servers import Nginx, RedisServer, Server


@pytest.fixture(scope="module")
def deployed(tmp_path_factory):
    folder = tmp_path_factory.mktemp("deployed")
    with (
        RedisServer(folder) as redis,
        Server(folder, "--workers", "2", store=redis.url, api_key="secret") as server,
        Nginx(folder, f"{server.url}/", announce=True) as proxy,
    ):
        yield proxy.url


def test_from_a_key_to_predictions_and_a_delete(user, deployed):
    user.url = deployed
    user.visit()
    user.press("Use key")
    user.sees_problem("Type or paste the key first", beside="API key")
    user.enter("API key", "wrong")
    user.press("Use key")
    user.sees_problem("That is not this service's key", beside="API key")
    user.enter("API key", "secret")
    user.press("Use key")

    user.choose(HOUSES)
    user.fit()
    user.settle()
    assert 400 < user.predict({"area": "100", "city": "Oslo"}) < 480
    user.choose(NEW_HOUSES, "Choose new rows")
    assert user.download("Download as CSV").read_text().count("\n") == 4
    assert f"{deployed}v1/models?" in user.page.locator("pre").text_content()
    user.enter("Name", "homes")
    user.press("Add name")
    user.sees("homes", "#names")
    user.visit("homes")
    user.press("Delete this model")
    user.sees("None yet")
