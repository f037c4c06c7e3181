import shutil

import pytest
from playwright.sync_api import expect, sync_playwright

from tests.page.gate import Gate
from tests.page.user import DESKTOP, HOUSES, User
from tests.servers import Server

QUIET = ["--disable-background-networking", "--disable-component-update", "--disable-sync"]
PREFERENCES = {
    "layout.frame_rate": 20,  # without a graphics card, painting is much of the work
    "browser.download.alwaysOpenPanel": False,  # which would take the keyboard
    "browser.download.panel.shown": True,
}
# The installed browsers. Playwright drives a stock Firefox through WebDriver BiDi.
BROWSERS = {
    "chromium": (["chromium", "chromium-browser"], {"args": [*QUIET, "--disable-gpu"]}),
    "firefox": (
        ["firefox-esr", "firefox"],
        {"channel": "moz-firefox", "firefox_user_prefs": PREFERENCES},
    ),
}

expect.set_options(timeout=30_000)


@pytest.fixture(scope="package")
def server(tmp_path_factory):
    with Server(tmp_path_factory.mktemp("page"), store="memory") as running:
        yield running


@pytest.fixture(scope="package")
def houses(server):
    """A stored model that no test changes."""
    return server.api.fit(HOUSES.read_bytes(), method="ridge")


@pytest.fixture(scope="package")
def playwright():
    with sync_playwright() as started:
        yield started


@pytest.fixture(scope="package")
def downloads(tmp_path_factory):
    return tmp_path_factory.mktemp("downloads")


@pytest.fixture(scope="package", params=BROWSERS)
def tab(request, playwright, downloads):
    """One for all the tests, since a new one takes longer than most of them."""
    programs, options = BROWSERS[request.param]
    if not (path := next(filter(None, map(shutil.which, programs)), None)):
        pytest.skip(f"needs {request.param} on the PATH")
    browser = getattr(playwright, request.param).launch(
        executable_path=path, downloads_path=downloads, **options
    )
    page = browser.new_page(viewport=DESKTOP)
    yield page
    browser.close()


@pytest.fixture(scope="package")
def _gate(server):
    with Gate(server.port) as running:
        yield running


@pytest.fixture
def gate(_gate):
    _gate.requests.clear()
    _gate.holds.clear()
    _gate.prefers = None
    return _gate


@pytest.fixture
def user(tab, gate, tmp_path, downloads):
    """They say yes to each question, which is kept in `questions`."""
    person, faults = User(tab, gate.url, tmp_path, downloads), []
    person.questions = []
    for earlier in downloads.iterdir():
        earlier.unlink()

    def answer(dialog):
        (person.questions if dialog.type == "confirm" else faults).append(dialog.message)
        dialog.accept()

    own = ("http://127.0.0.1:", "blob:", "data:", "about:")
    listeners = {
        "dialog": answer,
        "pageerror": lambda error: faults.append(error),
        "request": lambda request: request.url.startswith(own) or faults.append(request.url),
        "console": lambda line: "Content Security" in line.text and faults.append(line.text),
    }
    for event, listener in listeners.items():
        tab.on(event, listener)
    yield person
    for event, listener in listeners.items():
        tab.remove_listener(event, listener)
    if tab.viewport_size != DESKTOP:
        tab.set_viewport_size(DESKTOP)
    assert not faults
