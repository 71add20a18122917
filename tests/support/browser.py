"""The Chromium on PATH, driven by Playwright, with nothing of its own going to the network."""

import shutil
from contextlib import contextmanager
from dataclasses import dataclass, field
from urllib.parse import urlsplit

from playwright.sync_api import Page, sync_playwright

DESKTOP = {"width": 1280, "height": 800}
PHONE = {"width": 390, "height": 844}
_FLAGS = [
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-domain-reliability",
    "--disable-sync",
    "--no-pings",
    "--no-proxy-server",
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1, EXCLUDE localhost",
]


@dataclass
class Visit:
    page: Page
    errors: list[str] = field(default_factory=list)  # from the console, and uncaught
    requests: list[str] = field(default_factory=list)  # every URL but files and data


@contextmanager
def chromium():
    path = shutil.which("chromium") or shutil.which("chromium-browser")
    assert path, "these tests need Chromium on PATH: apt-get install chromium"
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=path, args=_FLAGS)
        try:
            yield browser
        finally:
            browser.close()


@contextmanager
def visit(browser, url, viewport=DESKTOP, offline=True, **options):
    """Open `url`; a server on loopback needs offline=False. `options` go to the context."""
    with browser.new_context(viewport=viewport, offline=offline, **options) as context:
        seen = Visit(context.new_page())

        def on_console(message):
            if message.type == "error":
                seen.errors.append(message.text)

        def on_request(request):
            if urlsplit(request.url).scheme not in ("file", "data"):
                seen.requests.append(request.url)

        seen.page.on("console", on_console)
        seen.page.on("pageerror", lambda error: seen.errors.append(str(error)))
        seen.page.on("request", on_request)
        seen.page.goto(url)
        yield seen
