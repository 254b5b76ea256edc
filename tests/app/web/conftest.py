import pytest

from tests.support.programs.browser import Screen, chromium


# For a module only: while Playwright runs, no other test can start an event loop.
@pytest.fixture(scope="module")
def browser():
    with chromium() as running:
        yield running


@pytest.fixture
def screen(browser, service):
    """Every test also fails on a console error, or a request to anywhere else."""
    screen = Screen(browser, service.url)
    yield screen
    screen.context.close()
    assert screen.errors == []
    assert screen.outside_requests == []
