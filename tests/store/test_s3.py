import random
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pandas as pd
import pytest

import fairpair
from fairpair.scripted.server import Turn
from fairpair.store import open_folder, outbox
from fairpair.store.seaweed import running_seaweed
from fairpair.system.errors import StoreError
from support.cohorts import errands_model, fairpair_json, timeless, write_cohort
from support.processes import wait_until


class Server:
    def __init__(self, folder):
        self._folder, self._stack = folder, ExitStack()
        self.stop = self._stack.close
        self.start()

    def start(self):
        self.env = self._stack.enter_context(running_seaweed(self._folder)).env


@pytest.fixture(scope="module")
def seaweed(tmp_path_factory):
    server = Server(tmp_path_factory.mktemp("seaweed"))
    yield server
    server.stop()


@pytest.fixture
def s3(seaweed, monkeypatch):
    for name, value in seaweed.env.items():
        monkeypatch.setenv(name, value)
    return seaweed


@pytest.mark.services
def test_listings_are_whole_and_fresh_and_a_create_has_one_winner(s3):
    ours, theirs = (open_folder("s3://fairpair/deep/prefix/") for _ in range(2))
    assert (ours.files("many"), ours.read("nothing")) == ([], None)
    names = [f"many/{n:04}/a b+ü" for n in range(1050)]
    with ThreadPoolExecutor(8) as pool:
        list(pool.map(lambda name: theirs.write(name, b"x"), names))
        winners = list(pool.map(lambda n: ours.create("lock", bytes([n])), range(8)))
    assert (ours.files("many"), ours.children()) == (names, ["lock", "many"])
    assert ours.read("lock") == bytes([winners.index(True)]) and sum(winners) == 1


@pytest.mark.services
def test_a_folder_may_have_a_korean_name(s3):
    store = open_folder("s3://fairpair/names")
    (folder := store.child("주문 비교")).write("report.html", b"x")
    assert (store.children(), open_folder(folder.url).read("report.html")) == (["주문 비교"], b"x")
    assert "/%EC%A3%BC%EB%AC%B8%20%EB%B9%84%EA%B5%90/" in folder.link("report.html").url


@pytest.mark.services
def test_a_wrong_key_is_found_before_any_token(s3, tmp_path, capsys, monkeypatch):
    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", "not-the-secret")
    code, _, err = fairpair_json(capsys, "run", write_cohort(tmp_path), "--store", "s3://fairpair")
    assert (code, "not writable" in err, "not-the-secret" in err) == (1, True, False)


@pytest.mark.services
@pytest.mark.timeout(600)
@pytest.mark.full
def test_an_outage_and_a_failing_provider_lose_nothing(s3, prefect, tmp_path, capsys):
    with errands_model() as model:
        cohort = write_cohort(tmp_path, model.base_url, top="trials = 2", model="retries = 12")
        unbroken, paid = fairpair.run(cohort, store=tmp_path), model.tokens()
        solver, dice, refused = model.policy, random.Random(1), []

        def failing(request):
            if dice.random() >= 0.2:
                return solver(request)
            refused.append(dice.choice([429, 503]))
            return Turn(status=refused[-1], headers={"Retry-After": "0.5"})

        def outage():
            wait_until(lambda: model.tokens() > 1.2 * paid)
            s3.stop()
            time.sleep(30)
            s3.start()

        model.policy = failing
        with ThreadPoolExecutor(1) as pool:
            down = pool.submit(outage)
            code, summary, err = fairpair_json(capsys, "run", cohort, "--store", "s3://fairpair/n")
            down.result()
    assert (code, set(refused)) == (0, {429, 503}), err
    assert "wait on disk" in err
    assert summary["run"].startswith("s3://fairpair/n/t/")
    episodes = fairpair.load(summary["run"]).episodes
    pd.testing.assert_frame_equal(timeless(episodes), timeless(unbroken.episodes))
    assert model.tokens() == 2 * paid
    assert open_folder(summary["run"]).files("episodes") == sorted(episodes.log)


class PickyStore(BaseHTTPRequestHandler):
    """Like older S3 servers, it rejects the checksum headers."""

    protocol_version = "HTTP/1.1"  # The client waits for a "100 Continue".

    def do_PUT(self):
        body = self.rfile.read(int(self.headers["Content-Length"]))
        checksum = any(
            "checksum" in name.lower() or "trailer" in name.lower() for name in self.headers
        )
        status = 400 if checksum or self.server.refusing else 200
        if status == 200:
            self.server.stored[self.path] = body
        self.send_response(status)
        self.send_header("Content-Length", "0")
        self.end_headers()

    def log_message(self, *_):
        pass


@pytest.fixture
def picky(monkeypatch, tmp_path):
    with ThreadingHTTPServer(("127.0.0.1", 0), PickyStore) as server:
        server.stored, server.refusing = {}, False
        threading.Thread(target=server.serve_forever).start()
        monkeypatch.setenv("AWS_ENDPOINT_URL", f"http://127.0.0.1:{server.server_port}")
        monkeypatch.setenv("FAIRPAIR_CACHE", str(tmp_path))
        yield server
        server.shutdown()


def test_a_store_that_rejects_checksum_headers_takes_our_writes(picky):
    open_folder("s3://bucket/run").write("a.json", b"{}")
    assert picky.stored == {"/bucket/run/a.json": b"{}"}


def test_what_one_process_could_not_send_the_next_one_does(picky, tmp_path):
    picky.refusing = True
    first = outbox.Outbox(open_folder("s3://bucket/run"))
    first.put("episodes/a/events.jsonl", b"log")
    with pytest.raises(StoreError, match="1 episodes wait in"):
        first.flush(0.2)
    first.close()
    picky.refusing = False
    second = outbox.Outbox(open_folder("s3://bucket/run"))
    second.flush(60)
    second.close()
    assert picky.stored == {"/bucket/run/episodes/a/events.jsonl": b"log"}
    assert not list((tmp_path / "spool").iterdir())
