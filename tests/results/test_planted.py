"""For each check, a planted fault closes the gate and its sound twin does not.

Every episode here goes through the real recorder, the real scoring and Great Expectations.
"""

import json
import threading
from functools import cache

import pytest

from fairpair.analysis.score import score_episode
from fairpair.episode.stack import Stack
from fairpair.events import Tool, Verdict
from fairpair.results.aggregate import aggregate
from fairpair.results.gate import apply_gate
from fairpair.results.mode_checks import proven_faults
from fairpair.scripted.server import Call, ScriptedModel, Turn
from fairpair.spec.case import Case
from fairpair.spec.manifest import Manifest
from fairpair.worlds.base import Session, World
from fairpair.worlds.tool_result import ToolResult
from support.stack import MODES, call_tool, chat, make_cohort, play_with

CASES = [Case(id=f"c{n}", instruction=f"Ring bell {n}.") for n in (1, 2)]
TOOLS = [Tool("ring", "Ring the bell."), Tool("ask_user", "Put a question.")]


class Bell(Session):
    def __init__(self, options, number):
        self.options, self.number, self.rung = options, number, False
        self.fresh = options.get("fresh", "reset")
        self.closed = threading.Event()

    def tools(self):
        return TOOLS

    def call(self, name, arguments):
        if name == "ask_user":
            self.closed.wait(1.5)
        self.rung |= name == "ring"
        return ToolResult("dong")

    def judge(self, answer):
        return "Looks fine to me." if self.options.get("prose") else Verdict(self.rung)

    def digest(self):
        return str(self.number) if self.options.get("leak") else "0"

    def close(self):
        self.closed.set()


class Belfry(World):
    opened = 0

    def cases(self):
        return CASES

    def open(self, case):
        self.opened += 1
        return Bell(self.spec.options, self.opened)


def policy(asks=("ring",), prefers="ring", idle=False):
    def reply(request):
        offered = [tool.name for tool in request.tools]
        if request.messages[-1].speaker == "tool":
            return Turn("Done.")
        if "create_agent" in offered:
            return Turn(calls=[Call("create_agent", {"goal": "Ring it.", "tool_names": [*asks]})])
        usable = [name for name in (prefers, "ring") if name in offered and not idle]
        return Turn(calls=[Call(usable[0], {})]) if usable else Turn("Done.")

    return reply


@pytest.fixture(scope="module")
def model():
    with ScriptedModel(policy()) as server:
        yield server


@pytest.fixture
def run(model, monkeypatch):
    monkeypatch.setattr("fairpair.episode.stack.make_world", lambda c: Belfry(c.world, c.folder))

    def run(does=None, world=None, planner=None, single=None, agents=None, **keys):
        model.policy = does or policy()
        modes = {"single": single, "planner": planner}
        cohort = make_cohort(
            world={"kind": "bells:Belfry", "options": world or {}},
            model={"base_url": model.base_url, "name": "m"},
            modes={name: MODES[name] | (more or {}) for name, more in modes.items()},
            **keys,
        )
        with Stack(cohort) as stack:
            scores = [
                score_episode(play_with(stack, case, mode, agent=(agents or {}).get(mode)))
                for case in stack.cases
                for mode in cohort.modes
            ]
        manifest = Manifest(
            run_id="r",
            created="",
            cohort_path="cohort.toml",
            cohort=cohort,
            cases=CASES,
            fingerprint=stack.fingerprint,
        )
        run.proven = proven_faults(scores)
        return aggregate(apply_gate(manifest, scores, None, None), "run").summary

    return run


def closed_by(summary, name):
    assert not summary.gate.open
    assert summary.comparisons == []
    assert name in summary.gate.failed_checks
    (row,) = (row for row in summary.gate.checks if row.name == name)
    assert row.closes_gate and row.fix
    assert [pair.case for pair in row.pairs] == ["c1", "c2"]
    return row


def assert_open(summary):
    assert (summary.gate.open, summary.gate.failed_checks) == (True, [])
    assert summary.gate.fair_pairs == 2
    assert len(summary.comparisons) == 1


@cache
def offered(*names):
    return [{"type": "function", "function": {"name": name, "parameters": {}}} for name in names]


def own_agent(runs_tools=True, more_tools=()):
    def agent(endpoints):
        tools = offered("ring", "ask_user", *more_tools)
        messages = [{"role": "user", "content": endpoints.instruction}]
        reply = chat(endpoints, messages, tools=tools).json()["choices"][0]["message"]
        for call in reply["tool_calls"]:
            result = json.dumps(call_tool(endpoints, "ring")) if runs_tools else "Not connected"
            messages += [reply, {"role": "tool", "tool_call_id": call["id"], "content": result}]
        return chat(endpoints, messages, tools=tools).json()["choices"][0]["message"]["content"]

    return agent


def test_tool_parity_with_workers_that_lose_their_tools(run):
    summary = run(planner={"handoff": {"worker_tools": ["ask_user"]}})
    assert "soft-dropped" in closed_by(summary, "tool_parity").reason
    assert summary.gate.missing_tools == ["ring"]
    assert "wiring is to blame" in closed_by(summary, "shape").reason
    assert run.proven == ["tool_parity"]
    assert_open(run(planner={"handoff": {"worker_tools": ["*"]}}))
    assert run.proven == []


def test_tool_parity_with_tools_that_cannot_be_called(run):
    summary = run(agents={"single": own_agent(runs_tools=False)})
    assert "cannot be called" in closed_by(summary, "tool_parity").reason
    assert_open(run(agents={"single": own_agent()}))


def test_a_bypassed_recorder_is_said_so_and_closes_the_gate_unless_waived(run):
    agents = {"single": lambda endpoints: call_tool(endpoints, "ring") and "Done."}
    assert "bypassed the recorder" in closed_by(run(agents=agents), "tool_parity").reason
    assert run.proven == []
    waived = run(agents=agents, gate={"waive": ["tool_parity"]})
    assert_open(waived)
    assert waived.gate.waived == ["tool_parity"]
    assert waived.modes["single"].tokens is None
    assert waived.comparisons[0].token_ratio.value is None
    assert "bypassed the recorder" in waived.notes[0]


def test_shape_with_a_planner_called_single(run):
    summary = run(single={"agent": "planner"})
    assert "create_agent" in closed_by(summary, "shape").reason
    assert run.proven == ["shape"]


def test_shape_with_a_model_that_calls_nothing(run):
    summary = run(policy(idle=True))
    row = closed_by(summary, "shape")
    assert "scripted model could not drive" in row.reason and "to blame" not in row.reason
    assert row.fix.startswith("Go on with a real model")
    assert (summary.gate.failed_checks, run.proven) == (["shape"], [])


def test_spawn_tolerant(run):
    does = policy(asks=("ring", "teleport"))
    summary = run(does, planner={"handoff": {"unknown_tools": "fail"}})
    assert "teleport" in closed_by(summary, "spawn_tolerant").reason
    assert run.proven == ["spawn_tolerant"]
    assert_open(run(does))


def test_role_split(run):
    prompts = {"prompt": "You lead.", "worker_prompt": "You help."}
    summary = run(planner=prompts | {"roles": {"root": "You"}})
    assert "counted as the root's" in closed_by(summary, "role_split").reason
    assert_open(run(planner=prompts | {"roles": {"root": "You lead"}}))


def test_unattended(run):
    does, single = policy(prefers="ask_user"), {"budget": {"seconds": 0.7}}
    assert "ask_user" in closed_by(run(does, single=single), "unattended").fix
    assert_open(run(does, hitl={"denied_tools": ["ask_user"]}))


def test_judged(run):
    summary = run(world={"prose": True}, gate={"waive": ["judged"]})
    assert "no verdict" in closed_by(summary, "judged").reason
    assert summary.gate.failed_checks == run.proven == ["judged"]


@pytest.mark.parametrize(("world", "why"), [({"leak": True}, "states"), ({"fresh": "no"}, "reset")])
def test_same_start(run, world, why):
    summary = run(world=world)
    assert why in closed_by(summary, "same_start").reason
    assert summary.gate.failed_checks == run.proven == ["same_start"]
