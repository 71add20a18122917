"""The manual builds as a site that holds every page, refuses a broken link and stays offline."""

import re
import subprocess
import sys
from pathlib import Path

import pytest
import yaml

ROOT = Path(__file__).parents[2]
CONFIG = ROOT / "mkdocs.yml"


def pages_in(nav):
    if isinstance(nav, str):
        return [nav]
    entries = nav.values() if isinstance(nav, dict) else nav
    return [page for entry in entries for page in pages_in(entry)]


def build(folder, text, **other_pages):
    """Build a small manual with the project's own settings, as `make site` does."""
    (folder / "docs").mkdir()
    for name, content in {"index": text, **other_pages}.items():
        (folder / "docs" / f"{name}.md").write_text(f"# Title\n\n{content}\n")
    (folder / "shop").mkdir()
    (folder / "shop/cohort.toml").write_text('name = "<b>corner</b>"\n')
    config = yaml.safe_load(CONFIG.read_text("utf-8"))
    config |= {"nav": ["index.md"], "hooks": [str(ROOT / hook) for hook in config["hooks"]]}
    (folder / "mkdocs.yml").write_text(yaml.safe_dump(config))
    command = [sys.executable, "-m", "mkdocs", "build", "--strict"]
    return subprocess.run(command, cwd=folder, capture_output=True, text=True)


def test_every_page_is_in_the_nav_once():
    nav = yaml.safe_load(CONFIG.read_text("utf-8"))["nav"]
    assert sorted(pages_in(nav)) == sorted(page.name for page in (ROOT / "docs").glob("*.md"))


def test_a_broken_link_or_a_forgotten_page_fails_the_build(tmp_path):
    links = "[a](gone.md) [b](index.md#no-heading) [c](../shop/gone.toml)"
    built = build(tmp_path, links, forgotten="")
    assert built.returncode == 1
    assert "Aborted with 4 warnings" in built.stdout + built.stderr
    for name in ("gone.md", "#no-heading", "shop/gone.toml", "forgotten.md"):
        assert name in built.stderr


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    folder = tmp_path_factory.mktemp("site")
    links = "[a file](../shop/cohort.toml), [a folder](../shop/) and ![a picture](//planted.test/a)"
    built = build(folder, links)
    assert built.returncode == 0, built.stderr
    return folder / "build/site"


def test_the_site_loads_nothing_from_other_hosts(site):
    elsewhere = re.compile(r'<(?:script|link|img)\b[^>]*(?:src|href)="(?:https?:)?//([^/"]+)')
    assert elsewhere.findall((site / "index.html").read_text("utf-8")) == ["planted.test"]
    for page in (ROOT / "docs").glob("*.md"):
        assert not re.search(r"!\[[^]]*\]\((https?:)?//", page.read_text("utf-8")), page.name


def test_a_link_that_leaves_the_manual_leads_to_a_copy_of_the_file(site):
    for page in ("source/shop/cohort.toml.html", "source/shop.html"):
        assert f'href="{page}"' in (site / "index.html").read_text("utf-8")
        assert "&lt;b&gt;corner" in (site / page).read_text("utf-8")
