import os
import signal

import pytest
from hypothesis import HealthCheck, settings
from playwright.sync_api import sync_playwright

from tests.prerequisites import SHARED, require_program, require_resource
from tests.processes import Installation

settings.register_profile(
    "seeded", derandomize=True, deadline=None, database=None, max_examples=60, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")

# Playwright keeps an event loop running in the tests' thread, which Django would take for asynchronous code.
os.environ["DJANGO_ALLOW_ASYNC_UNSAFE"] = "1"
# httpcore2 passes this timeout to epoll, which raises OverflowError above 2**31 milliseconds.
if int(os.environ.get("HF_HUB_ETAG_TIMEOUT", 0)) > 2_000_000:
    os.environ["HF_HUB_ETAG_TIMEOUT"] = "2000000"
# A shell starts a background command with Ctrl-C ignored, and the processes that tests interrupt would inherit that.
signal.signal(signal.SIGINT, signal.default_int_handler)


E2E_FIXTURES = {"browser", "live_server", "postgres", "redis", "tellwhy"}
INTEGRATION_FIXTURES = {"db", "transactional_db", "reference"}


def get_test_level(item):
    """Real processes make a test e2e. Otherwise its marker decides, or else whether it uses a database."""
    if E2E_FIXTURES.intersection(item.fixturenames):
        return "e2e"
    for level in ("e2e", "integration", "unit"):
        if item.get_closest_marker(level):
            return level
    if item.get_closest_marker("django_db") or INTEGRATION_FIXTURES.intersection(item.fixturenames):
        return "integration"
    return "unit"


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    for item in items:
        item.add_marker(get_test_level(item))
        if "reference" in item.fixturenames:
            item.add_marker("reference")


@pytest.fixture(autouse=True)
def disable_heartbeat_in_transaction(request, monkeypatch):
    """Such a test holds SQLite's write lock, so the thread that renews a job's lease would only wait for it."""
    marker = request.node.get_closest_marker("django_db")
    is_transactional = {"transactional_db", "live_server"} & {*request.fixturenames} or (
        marker and marker.kwargs.get("transaction")
    )
    if not is_transactional:
        monkeypatch.setattr("jobs.leases.HEARTBEAT_SECONDS", 3600)


@pytest.fixture(scope="session")
def reference():
    """The directory of reference data."""
    require_resource((SHARED / "data").is_dir(), "the reference data in ../shared/data")
    return SHARED / "data"


@pytest.fixture
def tellwhy(tmp_path):
    installation = Installation(tmp_path)
    yield installation
    installation.stop()


@pytest.fixture(scope="session")
def browser():
    path = require_program("chromium")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=path, args=["--disable-smooth-scrolling"])


@pytest.fixture
def page(browser):
    """A fresh browser tab. A script error or a breach of the content security policy fails the test."""
    context = browser.new_context()
    page, errors = context.new_page(), []
    context.on("weberror", lambda error: errors.append(str(error.error)))
    context.on("console", lambda message: "Content Security Policy" in message.text and errors.append(message.text))
    yield page
    context.close()
    assert not errors
