"""Refusals, stalls, redirects and proxies, on loopback servers, and how their episodes score."""

import threading
from contextlib import contextmanager, suppress
from dataclasses import replace

import httpx
import pytest

from fairpair.analysis.score import score_episode
from fairpair.episode.stack import Stack
from fairpair.events import Ended, Message, ModelResponse, Usage
from fairpair.providers import DIALECTS, Reply, retries
from fairpair.providers.sse import write_event
from fairpair.recorder.recording import Halt
from fairpair.results.second_tries import with_replays
from fairpair.scripted.server import Call, ScriptedModel, Turn
from fairpair.spec.mode import Budget
from fairpair.spec.models import ModelSpec
from fairpair.system import network
from fairpair.system.service import health_problem
from support.logs import Log
from support.provider import SSE, Canned, as_json, provider
from support.stack import chat, counter_world, make_cohort, of_kind, only, play_one, play_with
from support.streams import CHAT, STREAMS
from support.wire import certified

HI = [{"role": "user", "content": "Hi."}]
LOOK = [Call("supervisor__show_account_passwords", {})]
BROKE = "Your credit balance is too low."


def reply(text="ok", **fields):
    said = Reply(message=Message("assistant", text), usage=Usage(3, 1), **fields)
    return as_json(DIALECTS[CHAT].write_reply(said, {}))


def error(status, message, **headers):
    return as_json({"error": {"message": message}}, status, **headers)


def events_of(*events):
    return Canned([write_event(event, named=False) for event in events], headers=SSE)


@pytest.fixture(scope="module")
def stack():
    with Stack(make_cohort()) as stack:
        yield stack


@pytest.fixture
def play(stack, monkeypatch):
    monkeypatch.setattr(retries, "_LONGEST_BACKOFF", 0.001)

    def play(server, agent=None, seconds=60, **model):
        spec = ModelSpec(**{"base_url": server.base_url, "name": "m", **model})
        budget = Budget(seconds=seconds)
        return play_with(stack, stack.cases[0], "single", agent=agent, model=spec, budget=budget)

    return play


@pytest.fixture
def silence():
    """An answer that never comes."""
    over = threading.Event()
    yield lambda *_: over.wait(60) and reply()
    over.set()


@pytest.mark.parametrize(
    ("answer", "requests", "said", "stops"),
    [
        (error(400, BROKE), 1, "no credit left", True),
        (error(429, "insufficient_quota"), 1, "no credit left", True),
        (error(400, "API key not valid."), 1, "does not accept the key", True),
        (error(404, "The model `m` does not exist"), 1, "does not serve that model", True),
        (error(400, "Unknown parameter: 'top_k'"), 1, "'top_k'", True),
        (error(498, "No capacity."), 3, "No capacity.", False),
        (error(400, "By our content management policy."), 1, "content filter", False),
        (reply("", finish_reason="content_filter"), 1, "content filter", False),
        (error(400, "Something new."), 1, "Something new.", False),
        (error(200, "Upstream died."), 3, "Upstream died.", False),
        (reply(finish_reason="error"), 3, "with an error", False),
    ],
)
def test_a_providers_fault_is_never_the_agents(play, answer, requests, said, stops):
    with provider(answer) as server:
        score = score_episode(play(server, retries=2))
    assert (score.outcome.lost, score.failure_class) == (True, "provider_error")
    assert (len(server.seen), score.refusal.stops_run) == (requests, stops)
    assert said in score.failures[0].reason


@pytest.mark.parametrize(
    ("answer", "said"),
    [
        (error(500, "error parsing tool call: raw='ls'"), "could not parse the model's tool call"),
        (error(400, "prompt is too long"), "did not fit"),
        (reply("I will now", finish_reason="length"), "cut short by max_tokens"),
    ],
)
def test_the_models_own_failure_counts_is_not_retried_and_shows_in_the_class(play, answer, said):
    with provider(answer) as server:
        score = score_episode(play(server))
    assert (score.outcome.lost, score.outcome.success, len(server.seen)) == (False, False, 1)
    assert said in score.failures[0].reason


@pytest.mark.parametrize(
    "first",
    [
        events_of({"error": {"message": "Overloaded"}}),
        events_of(
            {"choices": [{"finish_reason": "stop", "native_finish_reason": "network_error"}]}
        ),
        Canned([b": PROCESSING\n\n", b'data: {"error": {"code": 502}}\n\n'], headers=SSE),
        Canned([b": PROCESSING\n\n"], headers=SSE, cut=True),
    ],
)
def test_a_stream_that_fails_at_its_start_is_retried_unseen(play, first):
    with provider(first, Canned(STREAMS[CHAT], headers=SSE)) as server:
        events = play(server, lambda e: chat(e, HI, stream=True).text)
    response = only(events, ModelResponse)
    assert (response.error, response.retries, response.billed_retries) == (None, 1, (None,))
    assert only(events, Ended).answer.startswith(STREAMS[CHAT][0].decode())


@pytest.mark.parametrize("pings", [False, True])
def test_a_stall_past_the_budget_is_retried_off_the_clock_and_is_not_free(play, silence, pings):
    stall = Canned([b": PROCESSING\n\n", silence], headers=SSE) if pings else silence
    with provider(stall, reply()) as server:
        events = play(server, seconds=0.4, read_seconds=0.5)
    assert (only(events, Ended).reason, only(events, ModelResponse).retries) == ("finished", 1)
    score = score_episode(events)
    assert (score.tax.tokens, score.tax.cap_use.estimated_calls) == (4, 1)
    assert "may bill those attempts" in score.warnings[0]


@pytest.mark.parametrize("begun", [False, True])
def test_a_stall_that_lasts_is_the_providers_and_not_a_timeout(play, silence, begun):
    stall = Canned([STREAMS[CHAT][0], b": ping\n\n", silence], headers=SSE) if begun else silence
    with provider(stall) as server:
        score = score_episode(play(server, seconds=0.2, read_seconds=0.25, retries=1, stream=True))
    assert (score.failure_class, score.refusal.kind) == ("provider_error", "stall")
    assert (len(server.seen), score.tax.tokens) == (1 if begun else 2, None)


def impatient(endpoints):
    url = f"{endpoints.openai_url}/{CHAT}"
    httpx.post(url, json={"messages": HI}, timeout=httpx.Timeout(30, read=0.05), verify=False)


def test_an_agent_that_gives_up_on_a_stall_is_not_blamed_and_nothing_is_sent_again(play, silence):
    with provider(silence) as server:
        score = score_episode(play(server, impatient, read_seconds=0.5))
    assert (score.ended, score.failure_class, len(server.seen)) == ("crash", "provider_error", 1)


def test_a_request_that_is_abandoned_and_sent_again_counts_twice(play):
    again = threading.Event()

    def agent(endpoints):
        with suppress(httpx.ReadTimeout):
            impatient(endpoints)
        chat(endpoints, HI)
        again.set()

    with provider(lambda _: again.wait(30) and reply(), reply()) as server:
        tax = score_episode(play(server, agent)).tax
    assert (tax.model_calls, tax.tokens) == (2, 8)


@pytest.mark.parametrize("crashes", [False, True])
def test_a_refused_side_model_or_route_that_the_agent_survives_stops_nothing(play, crashes):
    def agent(endpoints):
        httpx.get(f"{endpoints.openai_url}/models", verify=False)
        chat(endpoints, [{"role": "user", "content": "A title?"}], model="mini")
        chat(endpoints, HI)
        assert not crashes

    with provider(error(404, "No."), error(404, "model_not_found"), reply()) as server:
        score = score_episode(play(server, agent))
    assert (score.outcome.lost, score.refusal) == (False, None)
    assert "refused a request for mini" in score.warnings[0]


def test_a_crash_on_refused_embeddings_is_the_providers(play):
    def agent(endpoints):
        httpx.post(f"{endpoints.openai_url}/embeddings", json={}, verify=False).raise_for_status()

    with provider(error(503, "Busy.")) as server:
        (failure, *_) = score_episode(play(server, agent, retries=0)).failures
    assert failure.name == "provider_error" and "POST embeddings: Busy." in failure.reason


def test_a_token_command_that_fails_stops_the_run_with_its_words(play):
    with provider(reply()) as server:
        events = play(server, api_key_command=["sh", "-c", "echo Log in first. >&2; exit 1"])
    refusal = score_episode(events).refusal
    assert refusal.stops_run and "Log in first." in refusal.message and not server.seen


def test_a_halt_ends_retries_and_later_episodes_with_no_request(stack):
    halt, waiting = Halt(), threading.Event()

    def busy(_):
        waiting.set()
        return error(429, "Busy.", **{"Retry-After": "200"})

    with provider(busy, error(402, "Pay.")) as server:
        model = ModelSpec(base_url=server.base_url, name="m")
        logs = []

        def run():
            episode = stack.episode(stack.cases[0], "single", model=model)
            logs.append(stack.runner.run(replace(episode, halt=halt)))

        (first := threading.Thread(target=run)).start()
        waiting.wait(30)
        run()
        first.join()
        run()
    assert len(server.seen) == 2
    for score in map(score_episode, logs):
        assert (score.outcome.success, score.outcome.lost) == (None, True)
        assert [failure.name for failure in score.failures] == ["provider_error"]


def attempt(success, reason="finished", tool="list_orders"):
    log = Log()
    root = log.root()
    root.call(tool)
    root.say(f"It is {reason}.")
    return score_episode(log.end(success, reason))


def test_a_stop_sets_aside_passes_too_and_only_the_first_is_no_second_try():
    passing, failing = attempt(True, "provider_error"), attempt(False, "provider_error")
    assert passing.outcome.lost and failing.outcome.lost
    once = with_replays(attempt(True), [failing])
    assert (once.second_try, once.tax.replay_tokens) == (None, failing.tax.tokens)
    assert with_replays(attempt(True), [failing, passing]).second_try == "provider"


@pytest.mark.parametrize(
    ("status", "said", "was", "lost"),
    [
        (400, BROKE, False, True),
        (500, "error parsing tool call", True, False),
        (400, "Something new.", False, False),
        (503, "Something new.", True, True),
    ],
)
def test_an_older_log_changes_only_where_the_table_knows_better(status, said, was, lost):
    log = Log()
    log.root().fail(status, provider_fault=was)
    events = log.end(False, "crash")
    events = [replace(e, error=said) if isinstance(e, ModelResponse) else e for e in events]
    assert score_episode(events).outcome.lost is lost


@pytest.mark.parametrize(("billed", "warns"), [(4096, True), (4900, False)])
def test_billed_input_that_stops_growing_is_warned_of(play, billed, warns):
    turns = iter([Turn("x " * 900, LOOK, usage=Usage(4096, 9)), Turn("ok", usage=Usage(billed, 1))])
    with ScriptedModel(lambda _: next(turns)) as server:
        warnings = score_episode(play(server)).warnings
    assert any("stopped growing" in warning for warning in warnings) is warns


def test_stream_options_can_be_turned_off(play):
    with provider(Canned(STREAMS[CHAT], headers=SSE)) as server:
        play(server, stream=True, stream_options=False)
    assert b"stream_options" not in server.seen[0].body


def test_a_redirect_is_followed_only_within_the_provider(play, monkeypatch):
    monkeypatch.setenv("KEY", "the-real-key")
    with provider(reply()) as other:
        away = as_json({}, 307, Location=f"{other.base_url}/{CHAT}")
        with provider(as_json({}, 308, Location=f"/v2/{CHAT}"), reply(), away) as server:
            answers = []
            events = play(
                server, lambda e: answers.extend(chat(e, HI) for _ in "12"), api_key_env="KEY"
            )
    first, second, _ = server.seen
    assert (second.path, second.body) == (f"/v2/{CHAT}", first.body) and not other.seen
    assert second.headers["authorization"] == "Bearer the-real-key"
    assert [r.refusal for r in of_kind(events, ModelResponse)] == [None, "unreachable"]
    assert not any(answer.is_redirect for answer in answers)


def test_the_proxy_serves_providers_and_never_loopback(play, monkeypatch):
    with provider(reply()) as proxy, provider(reply()) as local:
        monkeypatch.setenv("http_proxy", proxy.base_url.removesuffix("/v1"))
        monkeypatch.setenv("no_proxy", "")
        play(local)
        assert health_problem(local.base_url) is None
        assert (len(local.seen), proxy.seen) == (2, [])
        play(local, base_url="http://provider.invalid/v1")
    assert [seen.path for seen in proxy.seen] == [f"http://provider.invalid/v1/{CHAT}"]


def test_a_reset_and_a_judge_on_loopback_go_round_the_proxy(monkeypatch, tmp_path):
    with provider(reply()) as proxy, provider(as_json({"success": True})) as hooks:
        monkeypatch.setenv("http_proxy", proxy.base_url.removesuffix("/v1"))
        monkeypatch.setenv("no_proxy", "")
        reset = ["python", "-c", f"import urllib.request as r; r.urlopen({hooks.base_url!r})"]
        world = counter_world(tmp_path, reset=reset, judge={"url": hooks.base_url})
        events = play_one(make_cohort(tmp_path, world=world))
    assert score_episode(events).outcome.success and not proxy.seen
    assert {bool(seen.body) for seen in hooks.seen} == {False, True}


def test_which_urls_go_through_the_proxy(monkeypatch):
    monkeypatch.setenv("https_proxy", "127.0.0.1:9")
    monkeypatch.setenv("no_proxy", ".corp.invalid, 192.0.2.0/24")
    direct = ("a.corp.invalid", "192.0.2.7:8000", "localhost", "127.0.0.2", "[::1]:8")
    assert [network.proxy_for(f"https://{host}/v1") for host in direct] == [None] * 5
    assert network.proxy_for("https://a.invalid/v1") == "http://127.0.0.1:9"


@contextmanager
def secure_provider(folder):
    context, certificate = certified(folder)
    with provider(reply(), tls=context) as server:
        yield server, certificate


@pytest.mark.parametrize("variable", ["REQUESTS_CA_BUNDLE", "SSL_CERT_FILE"])
def test_a_private_certificate_is_trusted_only_once_it_is_named(
    play, monkeypatch, tmp_path, variable
):
    with secure_provider(tmp_path) as (server, certificate):
        assert "REQUESTS_CA_BUNDLE" in score_episode(play(server)).refusal.message
        monkeypatch.setenv(variable, certificate)
        assert only(play(server), Ended).answer == "ok"
