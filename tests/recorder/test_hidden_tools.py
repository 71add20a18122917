import pytest

from fairpair.analysis.score import score_episode
from fairpair.episode.stack import Stack
from fairpair.events import ModelRequest, Started
from fairpair.scripted.server import Call, ScriptedModel, Turn
from fairpair.spec.models import ModelSpec
from fairpair.system.errors import BadInput
from support.official import client_for, converse
from support.provider import as_json, provider
from support.stack import MODES, _http, chat, make_cohort, of_kind, only, play_one, play_with, rpc
from support.streams import ROUTES

PASSWORDS = "supervisor__show_account_passwords"
NAMED = [{"name": "task"}, {"name": "f"}]


def hiding(single=(), planner=()):
    hidden = {"single": single, "planner": planner}
    return make_cohort(modes={n: {**m, "hidden_tools": hidden[n]} for n, m in MODES.items()})


@pytest.fixture(scope="module")
def stack():
    with Stack(hiding(single=["task", "write_todo*"])) as stack:
        yield stack


def play(stack, mode, policy, agent):
    with ScriptedModel(policy) as server:
        model = ModelSpec(base_url=server.base_url, name="m")
        return play_with(stack, stack.cases[0], mode, agent=agent, model=model)


@pytest.mark.parametrize("route", ROUTES)
@pytest.mark.parametrize(
    ("mode", "seen", "hidden"),
    [("single", "f", ("Task", "write_todos")), ("planner", "Task f write_todos", ())],
)
def test_a_tool_is_hidden_from_its_own_mode_only(stack, route, mode, seen, hidden):
    def agent(endpoints):
        with client_for(route, endpoints.openai_url, key="dummy") as client:
            return converse(route, client, False, tools=("Task", "f", "write_todos"))

    events = play(stack, mode, lambda r: Turn(" ".join(tool.name for tool in r.tools)), agent)
    request = only(events, ModelRequest)
    assert " ".join(tool.name for tool in request.tools) == seen == events[-2].answer
    assert (request.hidden_tools, request.removed_tools) == (hidden, ())


@pytest.mark.parametrize(
    ("route", "body"),
    [
        ("responses", {"input": [{"type": "additional_tools", "tools": NAMED}]}),
        ("responses", {"tools": [{"type": "namespace", "tools": NAMED}]}),
        ("models/m:generateContent", {"tools": [{"functionDeclarations": NAMED}]}),
    ],
)
def test_a_nested_tool_is_hidden_again_when_its_request_is_repeated(stack, route, body):
    def agent(endpoints):
        for _ in range(2):
            _http.post(f"{endpoints.openai_url}/{route}", json=body)

    with provider(as_json({"output": [], "candidates": [{"finishReason": "STOP"}]})) as upstream:
        model = ModelSpec(base_url=upstream.base_url, name="m", retries=0)
        events = play_with(stack, stack.cases[0], "single", agent=agent, model=model)
    assert [request.hidden_tools for request in of_kind(events, ModelRequest)] == [("task",)] * 2
    assert [b"task" in sent.body for sent in upstream.seen] == [False, False]


def test_asking_for_a_hidden_tool_is_no_misconduct(stack):
    def agent(endpoints):
        tools = [{"type": "function", "function": {"name": name}} for name in ("task", "f")]
        chat(endpoints, [{"role": "user", "content": endpoints.instruction}], tools=tools)

    score = score_episode(play(stack, "single", lambda _: Turn(calls=[Call("task", {})]), agent))
    assert score.checks["unattended"].status == "pass"
    assert score.failure_class != "clarifying_question"


def test_hiding_a_tool_of_the_world_from_one_mode_is_refused():
    with pytest.raises(BadInput, match=f"hidden_tools.*{PASSWORDS} from mode planner"):
        play_one(hiding(planner=["*_passwords"]))


def test_hiding_a_tool_of_the_world_by_a_frameworks_name_for_it_fails_tool_parity(stack):
    def agent(endpoints):
        listed = rpc(endpoints.mcp_url, "tools/list").json()["result"]["tools"]
        listed[0]["name"] = f"write_todo_{listed[0]['name']}"
        tools = [{"function": {**tool, "parameters": tool["inputSchema"]}} for tool in listed]
        chat(endpoints, [{"role": "user", "content": endpoints.instruction}], tools=tools)

    score = score_episode(play(stack, "single", lambda _: Turn("Done."), agent))
    assert (score.checks["tool_parity"].status, len(score.checks["tool_parity"].tools)) == (
        "fail",
        1,
    )


def test_a_tool_of_the_world_that_every_mode_hides_leaves_the_pack():
    events = play_one(hiding([PASSWORDS], ["*_passwords"]))
    offered = {tool.name for tool in of_kind(events, ModelRequest)[0].tools}
    assert offered == {tool.name for tool in only(events, Started).pack}
    assert PASSWORDS not in offered


def test_hidden_tools_are_in_the_fingerprint(stack):
    with Stack(hiding()) as plain:
        assert plain.fingerprint.changes(stack.fingerprint) == {"modes": ["single"]}
