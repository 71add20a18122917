"""Traces that hold a call more than once, or whose agents are the nodes of a graph."""

import json

import pytest

from fairpair.traces.audit import audit_traces
from fairpair.traces.audit.comparison import summarise
from fairpair.traces.options import TraceOptions
from support.traces import GET, QUESTION, bare, open_inference, otlp, steps


@pytest.fixture
def audit(tmp_path):
    def audit(*documents):
        (path := tmp_path / "spans.json").write_text(json.dumps(documents))
        return audit_traces([str(path)], TraceOptions())

    return audit


def replied(_, kind, facts):
    if kind == "agent":
        return {"openinference.span.kind": "AGENT"}
    style, reply = facts
    said = {"framework": {"llm_output": {"id": reply}}, "client": {"id": reply, "choices": []}}
    counts = {"llm.token_count.prompt": 90, "llm.token_count.completion": 10}
    return {"openinference.span.kind": "LLM", "output.value": json.dumps(said[style]), **counts}


def calls(style, parent, late, ids="xyz"):
    return [
        (f"{style[0]}{n}", parent, "model", 10 * n + late, 10 * n + late + 5, (style, reply))
        for n, reply in enumerate(ids)
    ]


TOP = [("top", None, "agent", 0, 40, None)]


def spent(audited):
    return [(score.tax.model_calls, score.tax.tokens) for score in audited.scores]


def test_overlapping_spans_with_one_response_id_count_once(audit):
    audited = audit(
        otlp("a", TOP + calls("framework", "top", 0) + calls("client", "top", 1), replied)
    )
    assert spent(audited) == [(3, 300)]
    assert any("another instrumentation recorded too: 3" in note for note in audited.notes())


def test_they_count_once_when_the_client_starts_traces_of_its_own(audit):
    apart = [otlp(step[0], [step], replied) for step in calls("client", None, 1)]
    audited = audit(*apart, otlp("a", TOP + calls("framework", "top", 0), replied))
    assert spent(audited) == [(3, 300)] and audited.tally.merged.total() == 3


@pytest.mark.parametrize(("ids", "others"), [("xyz", "uvw"), ("xxx", "xxx"), ("xyz", "yzx")])
def test_other_ids_or_other_times_are_other_calls(audit, ids, others):
    found = TOP + calls("framework", "top", 0, ids) + calls("client", "top", 1, others)
    assert spent(audit(otlp("a", found, replied))) == [(6, 600)]


def test_a_calls_start_success_and_finish_count_once(audit):
    def observed(name, second, kind="GENERATION", parent="run", **more):
        # Each event's observation stays open until the run is sent.
        times = {"startTime": f"2026-01-01T00:00:{second:02}Z", "endTime": "2026-01-01T00:00:30Z"}
        return (
            {"id": name, "name": name, "type": kind, "parentObservationId": parent} | times | more
        )

    used = {"usageDetails": {"input": 90, "output": 10, "total": 100}}
    events = [
        observed("run", 0, "AGENT", None),
        observed("agent.react.start-1", 1, "AGENT"),
        observed("llm.chat.start-1", 2, parent="agent.react.start-1", **used),
        observed("llm.chat.start-2", 4, **used),
        observed("llm.chat.start-3", 6, usageDetails={"input": 7, "total": 7}),
        observed("llm.chat.success-1", 8, **used),
        observed("llm.chat.finish-1", 9, usageDetails={}),
    ]
    audited = audit({"id": "t", "observations": events})
    assert spent(audited) == [(3, 300)] and audited.scores[0].tax.root_tokens == 300
    assert audited.tally.merged.total() == 2


def graph(first="planner", second="analyst"):
    """A node that only plans, and one that works on the shared history."""
    asked = {"role": "user", "content": QUESTION}
    plan = {"role": "assistant", "content": "Read it, then answer."}
    found = [
        ("run", None, "chain", 0, 20, None),
        ("p", "run", "chain", 0, 1, None),
        ("p1", "p", "model", 0, 1, ([{"role": "system", "content": "Plan."}, asked], plan, [])),
        ("boss", "run", "chain", 1, 19, None),
        *steps(False)[1:],
    ]

    def convention(name, kind, facts):
        node = first if name.startswith("p") else "tools" if kind == "tool" else second
        metadata = {"langgraph_node": node, "langgraph_checkpoint_ns": f"{node}:{name}"}
        return open_inference(name, kind, facts) | {"metadata": json.dumps(metadata)}

    return otlp("b", found, convention, **{"fairpair.success": True, "mode": "planner"})


def single():
    return otlp("a", steps(False), **{"fairpair.success": True, "mode": "single"})


def test_a_graphs_nodes_are_agents(audit):
    audited = audit(single(), graph())
    tax = next(score.tax for score in audited.scores if score.mode == "planner")
    assert (tax.root_tokens, tax.worker_tokens, tax.unattributed_tokens) == (110, 220, 0)
    assert [(w.label, w.domain_calls) for w in tax.workers] == [("worker 1 (analyst)", 1)]
    assert summarise(audited, TraceOptions()).gate.open


def test_a_hook_before_an_agents_node_is_no_planner(audit):
    (score,) = audit(graph("pre_model_hook", "agent")).scores
    assert not score.tax.workers and score.tax.root_tokens >= 220


def test_roles_that_a_trace_does_not_show_are_unknown_and_nobodys_fault(audit):
    flat = [(name, None, kind, *rest) for name, _, kind, *rest in steps(True) if kind != "agent"]
    flat = [step for step in flat if step[2] == "model" or step[5][0] == GET["name"]]
    told = {"fairpair.success": True, "mode": "planner", "case_id": "k"}
    plain = otlp("a", steps(False), **(told | {"mode": "single"}))
    gate = summarise(audit(plain, otlp("b", flat, bare, **told)), TraceOptions()).gate
    closing = [check for check in gate.checks if check.closes_gate]
    assert not gate.open and {"shape", "role_split"} <= {check.name for check in closing}
    assert {check.status for check in closing} == {"unknown"}
    assert not any("blame" in check.reason for check in closing)
