"""Markdown artifacts as Prefect's own UI renders them."""

import os
import subprocess
import sys
import time

import httpx
import pytest
from playwright.sync_api import expect

from fairpair.report import markdown
from fairpair.system import processes
from support.browser import chromium, visit
from support.processes import free_port
from support.reports import MARKUP, closed_run, open_run, with_text

pytestmark = pytest.mark.full
RENDERED = (
    "img[src$='x.png'], a[href*='127.0.0.1:9/'], a[href*='example.invalid'], b:text-is('bold')"
)


@pytest.fixture
def server(tmp_path):
    port = free_port()
    url = f"http://127.0.0.1:{port}"
    command = [sys.executable, "-m", "prefect", "server", "start", "--no-services"]
    command += ["--host", "127.0.0.1", "--port", str(port)]
    env = os.environ | {"PREFECT_HOME": str(tmp_path), "PREFECT_API_URL": f"{url}/api"}
    env["PREFECT_UI_STATIC_DIRECTORY"] = str(tmp_path / "ui")
    with (tmp_path / "server.log").open("w") as log:
        process = subprocess.Popen(processes.supervised(command), env=env, stdout=log, stderr=log)
    try:
        while not answers(f"{url}/api/health"):
            assert process.poll() is None, (tmp_path / "server.log").read_text()
            time.sleep(0.5)
        yield url
    finally:
        processes.stop(process)


def answers(url):
    try:
        return httpx.get(url, trust_env=False).is_success
    except httpx.TransportError:
        return False


def artifact_page(server, text, **more):
    body = {"type": "markdown", "data": text, **more}
    made = httpx.post(f"{server}/api/artifacts/", json=body, trust_env=False, timeout=60)
    return f"{server}/artifacts/artifact/{made.raise_for_status().json()['id']}"


def test_markup_shows_as_text(server):
    escaped = markdown.scorecard(with_text(closed_run().summary, MARKUP))
    with chromium() as browser, visit(browser, artifact_page(server, escaped), offline=False) as ui:
        cell = ui.page.locator("td", has_text="<b>bold</b> **bold**").first
        expect(cell).to_be_visible(timeout=90_000)
        assert cell.inner_text().replace("\u2060", "") == MARKUP
        expect(ui.page.locator(RENDERED)).to_have_count(0)
        # Unescaped, the same text does turn into markup.
        ui.page.goto(artifact_page(server, "[link](http://127.0.0.1:9/) <b>bold</b>"))
        expect(ui.page.locator(RENDERED).first).to_be_visible(timeout=90_000)


def test_the_decision_is_on_the_scorecards_card_and_leads_its_page(server):
    summary = open_run().summary
    card = {"key": "shop-scorecard", "description": markdown.lead(summary)}
    url = artifact_page(server, markdown.scorecard(summary), **card)
    with chromium() as browser, visit(browser, url, offline=False) as ui:
        for address in (url, f"{server}/artifacts"):
            ui.page.goto(address)
            decision = ui.page.get_by_text("Scripted: Ship planner, which is better").first
            expect(decision).to_be_in_viewport(timeout=90_000)
