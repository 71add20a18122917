"""The time of a provider, a world or the agent is never taken off as the harness's."""

import json
import sys
import time

import httpx
import pytest

from fairpair.episode.stack import Stack
from fairpair.events import Ended
from fairpair.spec.mode import Budget
from support.servers import notes_cohort
from support.stack import make_cohort, only, play_one, play_with
from support.wire import EVENTS, certified, mcp_reply, response, wire_server

ASK = [{"role": "user", "content": "Hello."}]
SAID = {"role": "assistant", "content": "Done."}
WHOLE = {"choices": [{"message": SAID, "finish_reason": "stop"}]}
SLOW, MOST = 0.5, 0.45


def cohort_at(url):
    return make_cohort(model={"base_url": f"{url}/v1", "name": "m"})


def world_at(url, folder):
    world = {"servers": {"one": {"url": f"{url}/mcp"}}, "judge": {"expectations": True}}
    return notes_cohort(folder, world, {"expected_tool": "look", "solution": [{"tool": "look"}]})


@pytest.mark.parametrize("sized", [True, False])
def test_a_providers_slow_handshake(tmp_path, monkeypatch, sized):
    tls, certificate = certified(tmp_path)
    monkeypatch.setenv("SSL_CERT_FILE", certificate)
    with wire_server(lambda *_: response(WHOLE, sized=sized), tls, handshake=SLOW) as url:
        ended = only(play_one(cohort_at(url)), Ended)
    assert (ended.answer, ended.seconds > MOST) == ("Done.", True)


def test_a_reply_that_only_the_connections_end_ends():
    with wire_server(lambda *_: response(WHOLE, sized=False), linger=SLOW) as url:
        assert only(play_one(cohort_at(url)), Ended).seconds > MOST


def test_a_request_that_the_agent_is_slow_to_send():
    def parts():
        yield b'{"model": "m", '
        time.sleep(SLOW + 0.2)
        yield b'"messages": []}'

    def agent(endpoints):
        httpx.post(f"{endpoints.openai_url}/chat/completions", content=parts())

    with wire_server(lambda *_: response(WHOLE)) as url:
        assert only(play_one(cohort_at(url), agent=agent), Ended).seconds > MOST


@pytest.mark.full
@pytest.mark.parametrize("megabytes", [4, 6])
def test_a_long_stream_that_the_agent_is_slow_to_read(megabytes):
    def agent(endpoints):
        body = {"model": "m", "messages": ASK, "stream": True}
        with httpx.stream("POST", f"{endpoints.openai_url}/chat/completions", json=body) as reply:
            time.sleep(3)
            reply.read()

    # It is more than the agent's socket holds, and ours holds the rest.
    delta = {"choices": [{"delta": SAID | {"content": "a" * megabytes * 1_000_000}}]}
    stream = f"data: {json.dumps(delta)}\n\ndata: [DONE]\n\n".encode()
    with wire_server(lambda *_: response(stream, EVENTS)) as url:
        assert only(play_one(cohort_at(url), agent=agent), Ended).seconds > 2.5


def test_each_call_of_a_batch():
    def agent(endpoints):
        call = {"method": "tools/call", "params": {"name": "supervisor__show_account_passwords"}}
        httpx.post(endpoints.mcp_url, json=[{"jsonrpc": "2.0", "id": n, **call} for n in (1, 2)])

    with Stack(make_cohort()) as stack:
        session = stack.world.open(stack.cases[0])
        call = session.call
        session.call = lambda *given: time.sleep(SLOW / 2) or call(*given)
        events = play_with(stack, stack.cases[0], "single", agent=agent, session=session)
    assert only(events, Ended).seconds > MOST


def test_an_agent_that_subscribes_to_a_resource_keeps_its_clock_and_its_budget(tmp_path):
    def agent(endpoints):
        params = {"notifications": {"resourceSubscriptions": ["note://a"]}}
        listen = {"jsonrpc": "2.0", "id": 1, "method": "subscriptions/listen", "params": params}
        with httpx.stream("POST", endpoints.mcp_url, json=listen, headers={"accept": EVENTS}):
            time.sleep(3)

    def answer(path, headers, request):
        return response(mcp_reply(request, resources={"subscribe": True}))

    with wire_server(answer) as url:
        events = play_one(world_at(url, tmp_path), agent=agent, budget=Budget(seconds=SLOW))
    assert (only(events, Ended).reason, only(events, Ended).seconds) == ("budget", SLOW)


def test_a_worlds_slow_list_of_tools_is_not_taken_off_a_built_in_agent(tmp_path):
    def answer(path, headers, request):
        time.sleep(SLOW * (request.get("method") == "tools/list" and bool(opened)))
        return response(mcp_reply(request, tools={"listChanged": True}))

    opened = []
    with wire_server(answer) as url, Stack(world_at(url, tmp_path)) as stack:
        opened.append(session := stack.world.open(stack.cases[0]))
        session.call("look", {})
        events = play_with(stack, stack.cases[0], "single", session=session)
        session.close()
    assert only(events, Ended).seconds > MOST


CROWDED_AGENT = """
import os, threading, time, urllib.request
os.sched_setaffinity(0, [min(os.sched_getaffinity(0))])
def call(path):
    urllib.request.urlopen(os.environ["OPENAI_BASE_URL"] + path, b"{}").read()
call("/first")
time.sleep(0.3)
(waiting := threading.Thread(target=call, args=["/slow"])).start()
time.sleep(0.3)
until = time.monotonic() + 1.5
if not os.fork():
    while time.monotonic() < until: pass
    os._exit(0)
os.nice(19)
while time.monotonic() < until: pass
waiting.join()
time.sleep(2)
"""


@pytest.mark.full
def test_a_wait_for_a_core_while_the_model_works_is_not_taken_off_a_later_pause():
    def answer(path, headers, request):
        time.sleep(3 * path.endswith("slow"))
        return response({})

    modes = {"single": {"shape": "single", "command": [sys.executable, "-S", "-c", CROWDED_AGENT]}}
    with wire_server(answer) as url:
        cohort = make_cohort(model={"base_url": f"{url}/v1", "name": "m"}, modes=modes)
        ended = only(play_one(cohort), Ended)
    assert (ended.reason, ended.seconds) == ("finished", pytest.approx(5.3, abs=0.5))
