import random
import re
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from datetime import UTC, datetime, timedelta
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import httpx
import pandas as pd
import pytest
import s3fs

import fairpair
from fairpair.cli import main
from fairpair.scripted.server import Turn
from fairpair.store import open_folder, outbox
from fairpair.store import seaweed as local_s3
from fairpair.store.check import check_store
from fairpair.store.links import href
from fairpair.store.seaweed import running_seaweed
from fairpair.system.errors import StoreError, StoreRefused
from support.cohorts import errands_model, fairpair_json, timeless, write_cohort
from support.processes import wait_until

# Each is its own secret, as the first key of some servers is.
LIMITED_KEYS = {
    "reader": ["Read", "List"],
    "blind": ["Write", "List"],
    "unlisted": ["Read", "Write"],
    "noadmin": ["Read", "Write", "List"],
}


class Server:
    def __init__(self, folder):
        self._folder, self._stack = folder, ExitStack()
        self.stop = self._stack.close
        self.start()

    def start(self):
        def identities(settings, usual=local_s3._identities):
            more = [
                {"name": key, "credentials": [{"accessKey": key, "secretKey": key}], "actions": may}
                for key, may in LIMITED_KEYS.items()
            ]
            return {"identities": [*usual(settings)["identities"], *more]}

        with pytest.MonkeyPatch.context() as patch:
            patch.setattr(local_s3, "_identities", identities)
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
    link = folder.link("report.html")  # Anyone may read this bucket, so it is plain and lasts.
    assert link.url.endswith("/%EC%A3%BC%EB%AC%B8%20%EB%B9%84%EA%B5%90/report.html")
    assert link.expires is None


@pytest.mark.services
def test_a_wrong_key_is_found_before_any_token(s3, tmp_path, capsys, monkeypatch):
    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", "not-the-secret")
    code, _, err = fairpair_json(capsys, "run", write_cohort(tmp_path), "--store", "s3://fairpair")
    assert (code, "not writable" in err, "not-the-secret" in err) == (1, True, False)


def use_key(monkeypatch, key):
    monkeypatch.setenv("AWS_ACCESS_KEY_ID", key)
    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", key)


@pytest.fixture
def private(s3):
    client = s3fs.S3FileSystem(skip_instance_cache=True)
    if not client.exists("private"):
        client.mkdir("private")
    return client


@pytest.mark.services
@pytest.mark.timeout(200)  # Each would be tried for 600 s.
@pytest.mark.parametrize(
    ("key", "bucket", "words"),
    [
        ("reader", "private", "not writable.*403 AccessDenied.*s3:PutObject"),
        ("blind", "private", "cannot be read.*403 AccessDenied"),
        ("unlisted", "private", "cannot be listed.*403 AccessDenied"),
        ("noadmin", "absent", "not writable.*(404 NoSuchBucket|403 AccessDenied)"),
        ("unknown", "private", "403 InvalidAccessKeyId.*AWS_ACCESS_KEY_ID"),
    ],
)
def test_a_refusal_is_named_at_once_with_its_fix(private, monkeypatch, key, bucket, words):
    check_store(open_folder("s3://private/sound"))
    use_key(monkeypatch, key)
    with pytest.raises(StoreError, match=words):
        check_store(open_folder(f"s3://{bucket}/runs").patient(600))


@pytest.mark.services
def test_a_private_buckets_link_is_signed_for_a_week_and_holds_no_secret(
    s3, private, monkeypatch, capsys
):
    run = "s3://private/주문 (1)/r"
    for file in (Path(__file__).parents[1] / "fixtures/format-1").glob("*.*"):
        open_folder(run).write(file.name, file.read_bytes())
    link = open_folder(run).link("report.html")
    page = httpx.get(link.url, trust_env=False)
    assert page.headers["Content-Type"].startswith("text/html") and "<html" in page.text
    assert httpx.get(link.url.partition("?")[0], trust_env=False).status_code == 403
    assert "X-Amz-Expires=604800" in link.url and s3.env["AWS_SECRET_ACCESS_KEY"] not in link.url
    assert timedelta(days=6.9) < link.expires - datetime.now(UTC) <= timedelta(days=7)
    assert "X-Amz-Signature" in href(open_folder(run), "report.html")
    assert main(["report", run, "--link"]) == 0
    assert httpx.get(capsys.readouterr().out.strip(), trust_env=False).text == page.text

    monkeypatch.setattr("fairpair.store.s3.LINK_LIFETIME", timedelta(seconds=1))
    brief = open_folder(run).link("report.html").url
    wait_until(lambda: "expired" in httpx.get(brief, trust_env=False).text, pause=0.3)
    with monkeypatch.context() as patch:
        patch.setenv("AWS_SESSION_TOKEN", "a-temporary-token")
        assert open_folder(run).link("report.html").url == link.url.partition("?")[0]
    use_key(monkeypatch, "reader")
    assert open_folder(run).link("report.html").needs_login


@pytest.mark.services
@pytest.mark.timeout(600)
@pytest.mark.full
@pytest.mark.parametrize("processes", [1, 2])
def test_an_outage_and_a_failing_provider_lose_nothing(s3, prefect, tmp_path, capsys, processes):
    with errands_model() as model:
        more = {"model": "retries = 12", "more": f"[runner]\nprocesses = {processes}"}
        cohort = write_cohort(tmp_path, model.base_url, top="trials = 2", **more)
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


@pytest.mark.full
@pytest.mark.timeout(500)  # A wait for the store would take 600 s.
def test_a_refusal_in_mid_run_ends_it_at_once_and_resume_goes_on(
    s3, private, prefect, tmp_path, capsys, monkeypatch
):
    def restart(*may):
        monkeypatch.setitem(LIMITED_KEYS, "noadmin", list(may))
        s3.stop()
        s3.start()

    use_key(monkeypatch, "noadmin")
    with errands_model() as model:
        solver, first = model.policy, threading.Lock()

        def revoking(request):
            with first:
                if "Write" in LIMITED_KEYS["noadmin"]:
                    restart("Read", "List")
            return solver(request)

        model.policy = revoking
        cohort = write_cohort(tmp_path, model.base_url, top="trials = 2")
        code, _, err = fairpair_json(capsys, "run", cohort, "--store", "s3://private/revoked")
        assert code == 1 and re.search("403 AccessDenied.*s3:PutObject.*episodes wait in", err)
        model.policy, spent = solver, model.tokens()
        restart("Read", "Write", "List")
        run = re.search(r"fairpair resume (\S+)", err)[1]
        assert fairpair_json(capsys, "resume", run)[0] == 0
    assert 0 < spent < model.tokens() / 2


FINE = 200, "", ""


class PickyStore(BaseHTTPRequestHandler):
    """Like older S3 servers, it rejects the checksum headers."""

    protocol_version = "HTTP/1.1"  # The client waits for a "100 Continue".

    def do_PUT(self):
        body = self.rfile.read(int(self.headers["Content-Length"]))
        checksum = any(
            "checksum" in name.lower() or "trailer" in name.lower() for name in self.headers
        )
        status, code, words = (400, "InvalidArgument", "") if checksum else self.server.answer
        error = b""
        if status == 200:
            self.server.stored[self.path] = body
        else:
            error = f"<Error><Code>{code}</Code><Message>{words}</Message></Error>".encode()
        self.send_response(status)
        self.send_header("Content-Length", str(len(error)))
        self.end_headers()
        self.wfile.write(error)

    def log_message(self, *_):
        pass


@pytest.fixture
def picky(monkeypatch, tmp_path):
    with ThreadingHTTPServer(("127.0.0.1", 0), PickyStore) as server:
        server.stored, server.answer = {}, FINE
        threading.Thread(target=server.serve_forever).start()
        monkeypatch.setenv("AWS_ENDPOINT_URL", f"http://127.0.0.1:{server.server_port}")
        monkeypatch.setenv("FAIRPAIR_CACHE", str(tmp_path))
        yield server
        server.shutdown()


def test_a_store_that_rejects_checksum_headers_takes_our_writes(picky):
    open_folder("s3://bucket/run").write("a.json", b"{}")
    assert picky.stored == {"/bucket/run/a.json": b"{}"}


@pytest.mark.parametrize(
    ("status", "code", "words", "fix"),
    [
        (404, "NoSuchBucket", "The specified bucket does not exist", "Create the bucket"),
        (400, "InvalidRequest", "Content-MD5 is required with Object Lock", "without Object Lock"),
        (403, "AccessDenied", "The object is protected by object lock.", "without Object Lock"),
        (400, "ExpiredToken", "The provided token has expired.", "Renew the credentials"),
        (501, "NotImplemented", "A header is not implemented", "conditional writes"),
    ],
)
def test_an_error_that_would_come_again_is_not_retried(picky, status, code, words, fix):
    picky.answer = status, code, words
    with pytest.raises(StoreRefused, match=f"{status} {code}.*{re.escape(fix)}"):
        open_folder("s3://bucket/run").patient(600).write("a.json", b"{}")


def test_an_error_that_may_pass_is_retried_and_not_in_silence(picky, caplog):
    picky.answer = 503, "SlowDown", "Please reduce your request rate."
    with ThreadPoolExecutor(1) as pool:
        writing = pool.submit(open_folder("s3://bucket/run").patient(600).write, "a.json", b"{}")
        try:
            wait_until(lambda: "Trying again for 600 s" in caplog.text)
        finally:
            picky.answer = FINE
        writing.result()
    assert picky.stored == {"/bucket/run/a.json": b"{}"}


def test_what_one_process_could_not_send_the_next_one_does(picky, tmp_path):
    picky.answer = 403, "AccessDenied", "Access Denied"
    first = outbox.Outbox(open_folder("s3://bucket/run"))
    first.put("episodes/a/events.jsonl", b"log")
    with pytest.raises(StoreError, match=r"403 AccessDenied.*1 episodes wait in"):
        first.flush(600)
    with pytest.raises(StoreError, match="2 episodes wait in"):  # which ends the run
        first.put("episodes/b/events.jsonl", b"log")
    first.close()
    picky.answer = FINE
    second = outbox.Outbox(open_folder("s3://bucket/run"))
    second.flush(60)
    second.close()
    assert picky.stored == {f"/bucket/run/episodes/{n}/events.jsonl": b"log" for n in "ab"}
    assert not list((tmp_path / "spool").iterdir())


@pytest.mark.full
def test_commands_on_a_stored_run_take_the_buckets_keys_from_its_block(s3, monkeypatch, capsys):
    from fairpair.tasks import blocks

    (old,) = (Path(__file__).parents[1] / "fixtures" / "format-1").glob("**/manifest.json")
    folder, asked = open_folder(run := "s3://fairpair/blocks/run"), []
    for file in filter(Path.is_file, old.parent.iterdir()):
        folder.write(file.name, file.read_bytes())
    monkeypatch.setattr(blocks, "_server", lambda: "a server")
    monkeypatch.setattr(blocks, "_secret", lambda name: asked.append(name) or s3.env)
    assert main(["report", run, "--link"]) == 0 and not asked
    for command in (["report", run, "--link"], ["compare", run, run]):
        monkeypatch.delenv("AWS_ACCESS_KEY_ID")
        monkeypatch.delenv("AWS_SECRET_ACCESS_KEY")
        assert main(command) == 0, capsys.readouterr().err
    assert asked == ["fairpair-s3"] * 2
