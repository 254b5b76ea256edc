"""The page in the system's Chromium, watched for errors and for requests that leave the service."""

import re
from contextlib import contextmanager

from playwright.sync_api import expect, sync_playwright

from tests.support import program

WALL = {"width": 1920, "height": 1080}
TABLET = {"width": 820, "height": 1180}
VIEWS = ("overview", "cell", "model", "lab", "setup", "alarms")
PATIENCE_MS = 60_000

QUIET = ["--disable-gpu", "--disable-quic", "--disable-background-networking", "--disable-sync"]
QUIET += ["--disable-component-update", "--no-first-run", "--no-pings"]


@contextmanager
def chromium():
    expect.set_options(timeout=PATIENCE_MS)
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=program("chromium"), args=QUIET)
        yield browser
        browser.close()


class Screen:
    """A browser of its own. Its time zone is not the plant's, on purpose."""

    def __init__(self, browser, url, viewport=WALL, **options):
        self.url, self.errors, self.requests = url, [], []
        self.context = browser.new_context(viewport=viewport, timezone_id="Asia/Tokyo", **options)
        self.context.set_default_timeout(PATIENCE_MS)
        self.page = self.context.new_page()
        self.page.on("console", self._hear)
        self.page.on("pageerror", lambda error: self.errors.append(error.stack))
        self.page.on("request", lambda request: self.requests.append(request.url))

    def _hear(self, message):
        if message.type == "error":
            self.errors.append(f"{message.text} {message.location['url']}")

    def open(self, token, view="overview"):
        self.page.goto(f"{self.url}/#token={token}&view={view}")
        self.wait_until("live")
        return self.page

    def go(self, view):
        self.page.evaluate("view => { location.hash = `#/${view}` }", view)
        expect(self.page.locator("main")).to_have_attribute("data-view", view.partition("/")[0])

    def wait_until(self, link):
        expect(self.page.locator(".shell")).to_have_attribute("data-link", link)

    def panel(self, title):
        return self.page.get_by_role("region", name=title, exact=True)

    def forgive(self, *words):
        """Chromium logs each refused or failed request, also those that a test asks for."""
        self.page.evaluate("1")
        self.errors = [each for each in self.errors if not any(word in each for word in words)]

    @property
    def outside_requests(self):
        return [url for url in self.requests if not url.removeprefix("blob:").startswith(self.url)]


def confirm(page, verb, **fields):
    dialog = page.get_by_role("dialog")
    for label, text in fields.items():
        dialog.get_by_label(re.compile(f"^{label}")).fill(text)
    dialog.get_by_role("button", name=verb).click()
    expect(dialog).to_have_count(0)
