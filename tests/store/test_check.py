"""The first check of a store, and links through a web server."""

import pytest

from fairpair.store import open_folder
from fairpair.store.check import check_store
from fairpair.store.links import href, link_to
from fairpair.store.local import LocalFolder
from fairpair.system.errors import StoreError


def refuse(*_):
    raise StoreError("no")


@pytest.mark.parametrize(
    ("method", "broken", "words"),
    [
        ("write", refuse, "is not writable"),
        ("read", refuse, "cannot be read"),
        ("read", lambda *_: None, "does not hold what was just written"),
        ("children", refuse, "cannot be listed"),
        ("children", lambda *_: [], "does not list a file"),
        ("delete", refuse, "replacing and deleting"),
        ("create", refuse, "conditional writes"),
    ],
)
def test_each_thing_that_a_run_needs_is_tried(tmp_path, monkeypatch, method, broken, words):
    monkeypatch.setattr(LocalFolder, method, broken)
    with pytest.raises(StoreError, match=words):
        check_store(open_folder(tmp_path))
    assert method == "delete" or not list(tmp_path.iterdir())


def test_a_store_that_ignores_the_condition_is_used_with_a_warning(tmp_path, monkeypatch, caplog):
    check_store(open_folder(tmp_path))
    assert not caplog.text
    monkeypatch.setattr(LocalFolder, "create", lambda *_: True)
    check_store(open_folder(tmp_path))
    assert "ignores conditional writes" in caplog.text


def test_links_go_through_the_web_server_of_that_store_alone(tmp_path, monkeypatch):
    monkeypatch.setenv("FAIRPAIR_WEB_STORE", str(tmp_path / "runs"))
    monkeypatch.setenv("FAIRPAIR_WEB_URL", "http://127.0.0.1:9/evals/")
    inside = open_folder(tmp_path / "runs/a (b)")
    assert link_to(inside, "trend.html").url == "http://127.0.0.1:9/evals/a%20%28b%29/trend.html"
    assert href(inside, "r/report.html") == "r/report.html"
    assert not link_to(open_folder(tmp_path / "runs-old/a"), "trend.html").on_the_web
