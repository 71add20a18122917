"""A service's life: its start, its late calls, its death, and the URLs that it keeps."""

import json
import os
import signal
import socket
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path

import httpx
import pytest

from fairpair.agents.environment import url_variables
from fairpair.analysis.score import score_episode
from fairpair.episode.addresses import endpoints_at, fixed_token
from fairpair.episode.services import late_calls
from fairpair.episode.stack import Stack
from fairpair.events import Ended, ModelRequest, ToolRequest
from fairpair.results.memory import remembered
from fairpair.runs.hooks import started_stack
from fairpair.scripted.server import ScriptedModel, Turn
from fairpair.spec.load import load_cohort
from fairpair.spec.mode import Budget
from fairpair.system.errors import BadInput, FairpairError, Interrupted
from fairpair.system.service import health_problem
from support.cohorts import fairpair_json
from support.processes import free_port, is_alive, wait_until
from support.stack import counter_world, make_cohort, of_kind, only, play_with, rpc

TOY = str(Path(__file__).parents[1] / "support" / "toy_service.py")
JSON = {"protocol": "http", "body": {"input": "{{instruction}}"}, "answer": "output.0.text"}
URL = "http://127.0.0.1:{{port}}/"
FIRST, SECOND = "; about the first errand", "; about quite another matter"


@pytest.fixture
def model():
    with ScriptedModel(lambda _: Turn("Done.")) as server:
        yield server


def toy(*at_start, protocol=JSON, port="{{port}}", **service):
    service = {"url": URL, "quiet_seconds": 0.05, **protocol, **service}
    command = ["python", "-S", TOY, port, service["protocol"], *at_start]
    return {"shape": "single", "command": command, "service": service}


def cohort_of(model, mode, **keys):
    served = {"base_url": model.base_url, "name": "m"}
    return make_cohort(model=served, **{"modes": {"single": mode}, **keys})


def play(stack, instruction, mode="single", **overrides):
    case = stack.cases[0].model_copy(update={"instruction": instruction})
    return play_with(stack, case, mode, **overrides)


def seen(events):
    return json.loads(only(events, Ended).answer)


def unattended(events):
    return score_episode(events).checks["unattended"]


def test_a_restarted_service_gets_its_templates_and_starts_off_the_clock(model, monkeypatch):
    monkeypatch.setenv("SHOP_KEY", "plain")
    body = {"input": "{{instruction}}", "session": {"id": "{{thread}}"}}
    keys = {"body": body, "headers": {"X-Key": "${SHOP_KEY}"}, "health": f"{URL}health"}
    with Stack(cohort_of(model, toy("list", "sleep 0.4", **keys))) as stack:
        text = 'model; "한" {{port}}\u2028'
        one, two = (play(stack, text) for _ in range(2))
        assert not is_alive(seen(two)["pid"])
    assert (seen(one)["body"]["input"], seen(one)["key"]) == (text, "plain")
    assert seen(one)["pid"] != seen(two)["pid"]
    assert only(one, Ended).t - only(one, Ended).seconds >= 0.4
    assert seen(one)["body"]["session"] != seen(two)["body"]["session"]


def test_kept_services_pass_episodes_one_at_a_time_and_never_meet_the_probe(model):
    mode = toy(protocol={"protocol": "openai"}, url=f"{URL}v1", restart="never")
    with Stack(cohort := cohort_of(model, mode)) as stack, ThreadPoolExecutor(2) as pool:
        probed = seen(play(stack, "model", model=cohort.model))["pid"]
        logs = list(pool.map(lambda n: play(stack, f"model; errand {n}"), range(6)))
    pids = {seen(events)["pid"] for events in logs}
    assert len(pids) == 2 and probed not in pids and not any(map(is_alive, {*pids, probed}))
    for n, events in enumerate(logs):
        assert only(events, ModelRequest).messages[0].text == f"model; errand {n}"


@pytest.mark.services
def test_late_calls_count_in_tokens_and_not_in_seconds_and_teach_the_pause(model, monkeypatch):
    monkeypatch.setattr(late_calls, "FIRST_WATCH_SECONDS", 1.0)
    monkeypatch.setattr(late_calls, "LEAST_SECONDS", 0.01)
    with Stack(cohort_of(model, toy(restart="never", quiet_seconds=None))) as stack:
        logs = [play(stack, f"model; late 0.4{FIRST}"), play(stack, f"model; late 0.3{SECOND}")]
    assert sum(score_episode(events).tax.tokens for events in logs) == model.tokens()
    for events in logs:
        first, late = of_kind(events, ModelRequest)
        assert first.t < only(events, Ended).t < late.t and late.messages == first.messages
        assert unattended(events).status == "pass"


def test_calls_at_start_up_and_at_shutdown_count_in_the_episode(model, caplog):
    with Stack(cohort_of(model, toy("model"))) as stack:
        events = play(stack, "model; on signal")
    assert [call.role for call in of_kind(events, ModelRequest)] == ["auxiliary", None, None]
    assert score_episode(events).tax.tokens == model.tokens()
    assert "makes calls as it starts" in caplog.text and "1 model" in only(events, Ended).log


@pytest.mark.parametrize("when", ["between episodes", "during the next"])
def test_a_call_that_is_too_late_is_refused_and_closes_the_gate(model, when, caplog):
    with Stack(cohort_of(model, toy(restart="never"))) as stack:
        first = play(stack, f"model; on signal{FIRST}")
        if when == "between episodes":
            os.kill(seen(first)["pid"], signal.SIGUSR1)
            wait_until(lambda: "tokens are too few" in caplog.text)
        second = play(stack, f"wake; model{SECOND}")
    assert model.requests == 2 and SECOND in only(second, ModelRequest).messages[0].text
    assert unattended(second).status == "fail" and "quiet_seconds" in unattended(second).fix


@pytest.mark.services
def test_a_service_that_is_never_quiet_closes_the_gate(model):
    with Stack(cohort_of(model, toy(restart="never", quiet_seconds=2))) as stack:
        events = play(stack, "loop late", budget=Budget(seconds=0.3))
        assert not is_alive(seen(events)["pid"])
    assert "still calling" in unattended(events).reason


@pytest.mark.services
def test_what_a_kept_service_remembers_is_found(model):
    with Stack(cohort_of(model, toy(restart="never"))) as stack:
        logs = [play(stack, f"model; remember{about}") for about in (FIRST, SECOND)]
    first, second = remembered(list(map(score_episode, logs)), None)
    assert first is None and "the first errand" in second.reason


@pytest.mark.services
def test_a_budget_a_death_and_a_cancel_each_end_the_process(model, caplog):
    with Stack(cohort_of(model, toy(restart="never"))) as stack, ThreadPoolExecutor() as pool:
        pids = [seen(play(stack, "idle"))["pid"]]
        ended = only(play(stack, "loop; sleep 60", budget=Budget(model_calls=3)), Ended)
        assert (ended.detail, model.requests, is_alive(pids[0])) == ("model_calls", 3, False)
        ended = only(play(stack, "model; exit 9"), Ended)
        assert (ended.reason, ended.detail) == (
            "crash",
            "the service exited with code 9: out of memory",
        )
        pids.append(seen(play(stack, "idle"))["pid"])
        os.kill(pids[1], signal.SIGKILL)
        wait_until(lambda: not is_alive(pids[1]))
        after = play(stack, "idle")
        assert "between episodes, the service exited with code 137" in only(after, Ended).log
        running = pool.submit(play, stack, "loop")
        wait_until(lambda: model.requests > 5)
        stack.runner.cancel()
        assert isinstance(running.exception(), Interrupted) and not is_alive(seen(after)["pid"])
    assert "out of memory" in caplog.text


@pytest.mark.parametrize(
    ("mode", "message"),
    [
        (toy("exit 4"), "exited with code 4 before it was ready.*out of memory"),
        (toy("sleep 60", health=f"{URL}up"), "after 0.2 s, nothing answers.*startup_seconds"),
        (toy(url=f"{URL}chat"), "HTTP 404.*Check its url"),
        (toy(answer="output.text"), "nothing at output.text"),
    ],
)
def test_a_service_that_cannot_work_is_an_error_and_no_failure(model, mode, message):
    budget = Budget(startup_seconds=0.2 if "health" in mode["service"] else 60)
    with Stack(cohort_of(model, mode)) as stack, pytest.raises(FairpairError) as caught:
        play(stack, "idle", budget=budget)
    assert caught.match(f"(?s)modes.single.service: .*{message}") and caught.type is FairpairError


@pytest.mark.services
def test_modes_take_turns_on_a_fixed_port_and_another_server_there_is_refused(model):
    port = free_port()
    mode = toy(port=str(port), url=f"http://127.0.0.1:{port}/", restart="never")
    with Stack(cohort_of(model, mode, modes={"a": mode, "b": mode})) as stack:
        with socket.create_server(("127.0.0.1", port)), pytest.raises(FairpairError) as caught:
            play(stack, "idle", "a")
        assert caught.match("something already answers")
        with ThreadPoolExecutor() as pool:
            logs = list(pool.map(lambda name: play(stack, "model", name), "ab"))
    assert len({seen(events)["pid"] for events in logs}) == 2


@pytest.mark.services
def test_a_service_runs_in_the_sandbox(model, tmp_path):
    (tmp_path / "cohort.toml").write_text("hidden")
    mode = toy("list", restart="never")
    with Stack(cohort_of(model, mode, sandbox=True).located(tmp_path / "cohort.toml")) as stack:
        one, two = play(stack, "tool; model; late 0"), play(stack, "read cohort.toml")
    assert len(of_kind(one, ToolRequest)) == 1 and seen(one)["said"] == "Done."
    assert (seen(two)["said"], seen(two)["pid"]) == ("0", seen(one)["pid"])


def users_own(tmp_path, model, port, more=""):
    (path := tmp_path / "cohort.toml").write_text(
        f'name = "own-{port}"\n[world]\nkind = "errands"\n'
        f'[model]\nbase_url = "{model.base_url}"\nname = "m"\n'
        f'[modes.single]\nshape = "single"\n[modes.single.service]\nprotocol = "http"\n'
        f'url = "http://127.0.0.1:{port}/"\nbody = {{ input = "{{{{instruction}}}}" }}\n'
        f'answer = "output.0.text"\nquiet_seconds = 0.2\n{more}'
    )
    return path


@contextmanager
def started_by_hand(port, env):
    with subprocess.Popen([sys.executable, "-S", TOY, str(port), "http", "list"], env=env) as own:
        try:
            wait_until(lambda: not health_problem(f"http://127.0.0.1:{port}/health"))
            yield own
        finally:
            own.kill()


@pytest.mark.services
def test_a_users_own_service_keeps_its_urls_and_stops_spending(model, tmp_path, capsys, caplog):
    path = users_own(tmp_path, model, port := free_port())
    code, urls, _ = fairpair_json(capsys, "urls", path)
    assert code == 0 and urls == fairpair_json(capsys, "urls", path)[1]
    chat = f"{urls['OPENAI_BASE_URL']}/chat/completions"
    with Stack(load_cohort(path)) as stack, started_by_hand(port, urls):
        assert httpx.post(chat, json={}).status_code == 403 and "Before any episode" in caplog.text
        with pytest.raises(FairpairError, match="any other run"), Stack(load_cohort(path)):
            pass
        cut = play(stack, f"loop{FIRST}", budget=Budget(model_calls=2))
        after = play(stack, f"model; tool{SECOND}")
    assert (only(cut, Ended).detail, model.requests) == ("model_calls", 3)
    assert unattended(after).status == "pass" and len(of_kind(after, ToolRequest)) == 1
    with Stack(load_cohort(path)) as stack, pytest.raises(FairpairError, match="fairpair urls"):
        play(stack, "idle", budget=Budget(startup_seconds=0.05))
    with pytest.raises(BadInput, match="Dask"):
        Stack(load_cohort(users_own(tmp_path, model, port, '[runner]\ndask = "tcp://x:1"')))


@pytest.mark.parametrize("bind", ["127.0.0.2", None])
@pytest.mark.services
def test_a_hook_starts_a_service_that_reaches_the_recorder_by_another_host(model, bind):
    env = {"OPENAI_BASE_URL": "{{model_url}}", "FAIRPAIR_MCP_URL": "{{mcp_url}}"}
    hooks = {"up": [toy("list")["command"]], "health": f"{URL}health"}
    mode = {"shape": "single", "service": toy()["service"]}
    keys = {"stack": hooks | {"env": env | {"FAIRPAIR_MODEL": "{{model}}"}}}
    recorder = {"host": "127.0.0.2", "bind": bind, "port": (port := free_port())}
    cohort = cohort_of(model, mode, recorder=recorder, **keys)
    if not bind:  # Nothing but loopback's usual address is bound unless the cohort asks.
        with pytest.raises(FairpairError, match="Connection refused"), started_stack(cohort):
            pass
        return
    with started_stack(cohort) as stack:
        assert seen(play(stack, "model"))["said"] == "Done."
        for path in ("mcp", "mcp?e=guess", "e/guess/v1/chat/completions"):
            answer = httpx.post(f"http://127.0.0.2:{port}/{path}", json={}, trust_env=False)
            assert answer.status_code == 403


# A container as far as the network goes: its own loopback, and a link to this side.
CONTAINER = """
ip link add name outer type veth peer name inner
ip address add 10.99.0.1/24 dev outer && ip link set outer up && ip link set lo up
exec "$@"
"""
INSIDE = """
unshare --net sh -ec 'until ip link set inner up 2>/dev/null; do sleep 0.05; done
    ip address add 10.99.0.2/24 dev inner; exec "$@"' sh "$@" &
until [ "$(readlink /proc/$!/ns/net)" != "$(readlink /proc/$$/ns/net)" ]; do sleep 0.05; done
ip link set inner netns $!
"""


@pytest.mark.full
def test_a_service_in_a_network_of_its_own_is_measured(tmp_path):
    runtime = Path(__file__).parents[2] / "examples" / "runtime"
    source = (runtime / "service.py").read_text().replace('"127.0.0.1"', '"10.99.0.2"')
    (tmp_path / "service.py").write_text(source)
    up = ["sh", "-ec", INSIDE, "sh", sys.executable, "service.py", "{{dir}}/s.toml"]
    (tmp_path / "cohort.toml").write_text(
        'name = "apart"\n[recorder]\nhost = "10.99.0.1"\nbind = "10.99.0.1"\n'
        f'[stack]\nup = [{json.dumps(up)}]\nenv.PYTHONPATH = "{runtime}"\n'
        f'files = {{ "s.toml" = "{runtime}/settings.template" }}\n'
        '[world]\nkind = "errands"\n[model]\nscripted = true\n'
        '[modes.planner]\nshape = "planner"\nspawn_tools = ["create_agent"]\n'
        'service = { protocol = "ag-ui", url = "http://10.99.0.2:{{port}}/" }\n'
    )
    apart = ["unshare", "--map-root-user", "--net", "sh", "-ec", CONTAINER, "sh"]
    probe = [sys.executable, "-m", "fairpair", "probe", "--strict", tmp_path / "cohort.toml"]
    env = os.environ | {"no_proxy": "*"}
    done = subprocess.run([*apart, *probe], env=env, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr


@pytest.mark.services
def test_a_kept_service_gets_what_a_world_of_functions_shares_in_each_request(model, tmp_path):
    (tmp_path / "cases.jsonl").write_text('{"id": "a", "instruction": "x", "expected_tool": "f"}')
    world = {"kind": "functions", "tools": ["f"], "cases": "cases.jsonl"}
    world["judge"] = {"expectations": True}
    mode = toy(restart="never", body={"input": "{{instruction}}", "dir": "{{episode_dir}}"})
    with Stack(cohort_of(model, mode, world=world).located(tmp_path / "c.toml")) as stack:
        one, two = (seen(play(stack, "idle")) for _ in range(2))
    assert one["pid"] == two["pid"] and one["body"]["dir"] != two["body"]["dir"]
    with pytest.raises(BadInput, match="differs for each episode"):
        Stack(cohort_of(model, mode | {"env": {"STATE": "{{episode_dir}}"}}, world=world))


@pytest.mark.services
def test_between_episodes_each_server_greets_and_lists_as_in_one(model, tmp_path):
    world = counter_world(tmp_path)
    (tmp_path / "cases.jsonl").write_text('{"id": "a", "instruction": "x"}')
    server = {"command": world.pop("command")}
    world["servers"] = {"a": server, "b-2": server}
    world["judge"] = {"command": ["true"]}
    mode = {"shape": "single", "service": toy(url=f"http://127.0.0.1:{free_port()}/")["service"]}
    keys = {"world": world, "recorder": {"port": free_port()}}
    with Stack(cohort_of(model, mode, **keys).located(tmp_path / "c.toml")) as stack:

        def view(url):
            return json.dumps([rpc(url, m).json() for m in ("initialize", "tools/list")])

        port, token = stack.cohort.recorder.port, fixed_token(stack.cohort)
        urls = url_variables(endpoints_at(port, token, None, stack.world.servers))
        inside = play(stack, "x", agent=lambda endpoints: view(endpoints.mcp_servers["b-2"]))
        assert view(urls["FAIRPAIR_MCP_URL_B_2"]) == only(inside, Ended).answer
        refused = rpc(urls["FAIRPAIR_MCP_URL_A"], "tools/call", name="add").json()["result"]
    assert refused["isError"] and "no episode" in refused["content"][0]["text"]
