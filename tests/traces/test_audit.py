import json
import re
from pathlib import Path

import pytest

from fairpair.cli import main
from fairpair.events import Message, ToolCall, Usage
from fairpair.results.tables import EPISODE_COLUMNS
from fairpair.system.errors import BadInput
from fairpair.traces.audit import audit_traces
from fairpair.traces.audit.comparison import summarise
from fairpair.traces.messages import MessageReader
from fairpair.traces.options import TraceOptions
from fairpair.traces.values import billed
from support import traces
from support.traces import (
    CLERK,
    GET,
    QUESTION,
    bare,
    gen_ai,
    langfuse,
    older_inspect,
    open_inference,
    otlp,
    steps,
)

SHARED = Path(__file__).parents[3] / "shared" / "traces"
FIGURES = ("model_calls", "domain_calls", "spawns", "root_tokens", "worker_tokens")
WRITERS = {
    "gen_ai": otlp,
    "open_inference": lambda name, found: otlp(name, found, open_inference),
    "langfuse": langfuse,
    "older_inspect": lambda _, found: older_inspect(found),
}


@pytest.fixture
def audit(tmp_path):
    def audit(*documents, **choices):
        paths = [tmp_path / f"f{number}.json" for number in range(len(documents))]
        for path, document in zip(paths, documents, strict=True):
            path.write_text(json.dumps(document), encoding="utf-8-sig")
        return audit_traces(list(map(str, paths)), TraceOptions(**choices))

    return audit


def columns(audited, *names):
    return [tuple(row[name] for name in names) for row in audited.rows()]


@pytest.mark.parametrize("write", WRITERS.values(), ids=WRITERS)
def test_every_format_gives_the_same_pair(audit, write):
    audited = audit(write("a", steps(False)), write("b", steps(True)))
    assert columns(audited, "mode_shape", *FIGURES, "handoff_bytes", "tool_parity") == [
        ("single", 2, 1, 0, 220, 0, 0, "pass"),
        ("planner", 4, 1, 1, 220, 220, 14, "pass"),
    ]
    assert len(set(columns(audited, "case", "trial"))) == 1
    assert len(set(columns(audited, "mode"))) == 2


@pytest.mark.parametrize("write", WRITERS.values(), ids=WRITERS)
def test_a_worker_that_got_no_tools_is_found(audit, write):
    audited = audit(write("a", steps(False)), write("b", steps(True, equipped=False)))
    assert columns(audited, "domain_calls", "worker_tokens")[1] == (0, 110)
    gate = summarise(audited, TraceOptions()).gate
    assert "shape" in gate.failed_checks and not gate.open


def test_a_fair_pair_is_compared_and_one_that_lacks_a_verdict_is_not(tmp_path, capsys):
    path = tmp_path / "export.json"
    for success, code in ((True, 0), (None, 3)):
        pair = [langfuse("a", steps(False), True), langfuse("b", steps(True), success)]
        path.write_text(json.dumps(pair))
        assert main(["audit", str(path), "--json"]) == code
        found = json.loads(capsys.readouterr().out)
        assert all(row.keys() >= EPISODE_COLUMNS.keys() for row in found["episodes"])
        assert [c["token_ratio"]["value"] for c in found["comparisons"]] == [2.0] * (code == 0)
    assert any("Record a score named success" in note for note in found["notes"])
    (judged,) = (check for check in found["gate"]["checks"] if check["name"] == "judged")
    assert "--waive judged" in judged["fix"]


def test_advice_names_the_audits_options_and_they_work(tmp_path, capsys):
    critic = [
        (*step[:5], (*step[5][:2], [CLERK, GET])) if step[0] in ("m1", "n1") else step
        for step in steps(True, equipped=False)
    ]
    critic.append(("own", "boss", "tool", 12, 13, ("get_order", '{"id": 7}')))
    pair = [langfuse("a", steps(False), True), langfuse("b", critic, True)]
    (path := tmp_path / "export.json").write_text(json.dumps(pair))
    assert main(["audit", str(path)]) == 3
    said = " ".join(capsys.readouterr().out.split())
    assert "add --toolless-workers clerk." in said and "toolless_workers" not in said
    for name in ("clerk", "*"):
        assert main(["audit", str(path), "--toolless-workers", name]) == 0
        assert "toolless" not in capsys.readouterr().out


@pytest.mark.parametrize(
    ("cases", "equipped", "advice"),
    [
        ("aabbccddeeff", True, "Stay with single, unless you cut what planner spends."),
        ("aabc", True, "Give every case and trial in every mode"),
        ("aabb", False, "and check any filter by name."),
    ],
)
def test_no_advice_needs_a_cohort_or_a_run(audit, cases, equipped, advice):
    played = (
        langfuse(str(n), steps(n % 2, equipped or not n % 2), True, case_id=case)
        for n, case in enumerate(cases)
    )
    said = summarise(audit(list(played)), TraceOptions()).model_dump_json()
    assert advice in said and not re.search(r"\[(world|decision|gate)\]|[Rr]esume", said)


def test_without_messages_roles_come_from_spans_and_the_rest_is_unknown(audit):
    audited = audit(otlp("b", steps(True), bare, **{"fairpair.success": False}))
    assert columns(audited, *FIGURES) == [(4, 1, 1, 220, 220)]
    unknown = ("handoff_bytes", "repeated_calls", "termination", "tool_parity", "failure_class")
    assert columns(audited, *unknown) == [(None, None, None, "unknown", "unclassified")]
    assert audited.gaps == [["cache", "messages", "arguments", "tools", "mode"]]


def test_without_messages_or_agent_spans_no_role_is_guessed(audit):
    flat = [(name, None, kind, *rest) for name, _, kind, *rest in steps(True) if kind == "model"]
    assert columns(audit(otlp("b", flat, bare)), "root_tokens", "unattributed_tokens") == [(0, 440)]


def test_episodes_share_their_equal_parts_and_no_others(audit):
    audited = audit(*(langfuse(name, steps(True), name != "c") for name in "abc"))
    a, b, _ = audited.scores
    assert a.checks["shape"] is b.checks["shape"] and a.reach[1] is b.reach[1]
    assert len({id(outline.offered["get_order"]) for outline in audited.outlines}) == 1
    assert [score.outcome.success for score in audited.scores] == [True, True, False]


def test_missing_usage_is_unknown(audit):
    def no_usage(*step):
        return {key: value for key, value in gen_ai(*step).items() if "usage" not in key}

    audited = audit(otlp("a", steps(False), no_usage))
    assert columns(audited, "tokens") == [(None,)] and "usage" in audited.gaps[0]


def test_tool_calls_that_were_not_traced_prove_no_fault(audit):
    untraced = [step for step in steps(True) if step[0] != "t3"]
    audited = audit(otlp("a", steps(False)), otlp("b", untraced))
    assert "tool_calls" in audited.gaps[1]
    assert not [
        c.name for c in summarise(audited, TraceOptions()).gate.checks if c.status == "fail"
    ]


def test_spans_around_the_same_call_or_agent_count_once(audit):
    doubled = [
        (f"{name}x", name, *rest) for name, _, *rest in steps(False) if rest[0] in ("model", "tool")
    ]
    found = [("outer", None, "agent", 0, 21, None), ("boss", "outer", "agent", 0, 20, None)]
    document = otlp("a", found + steps(False)[1:] + doubled)
    assert columns(audit(document, document), *FIGURES) == [(2, 1, 0, 220, 0)]


def test_an_older_export_in_a_list_and_split_over_files(audit):
    spans = otlp("b", steps(True))["resourceSpans"][0]["scopeSpans"][0]["spans"]
    halves = [
        [{"batches": [{"instrumentationLibrarySpans": [{"spans": spans[n::2]}]}]}] for n in (0, 1)
    ]
    assert columns(audit(*halves), *FIGURES) == [(4, 1, 1, 220, 220)]


def test_stated_attributes_name_cases_modes_and_verdicts(audit):
    documents = [
        otlp(name, steps(name in "bd"), ticket=ticket, arm=arm, passed=name == "a")
        for name, ticket, arm in zip("abcd", "7777", ["new", "old", "new", "old"], strict=True)
    ]
    choices = {"pair_by": "ticket", "mode_by": "arm", "success_by": "passed"}
    assert sorted(columns(audit(*documents, **choices), "case", "mode", "trial", "success")) == [
        ("7", "new", 1, True),
        ("7", "new", 2, False),
        ("7", "old", 1, False),
        ("7", "old", 2, False),
    ]
    assert columns(audit(*documents[:2], mode_by="file"), "mode") == [("f0",), ("f1",)]
    with pytest.raises(BadInput, match=r"f0\.json: trace .* has no attribute 'tiket'"):
        audit(*documents, pair_by="tiket")
    with pytest.raises(BadInput, match="Give one of: new, old"):
        summarise(audit(*documents, **choices), TraceOptions(baseline="older"))


def test_a_mode_called_single_is_held_to_it(audit):
    assert columns(audit(otlp("b", steps(True), mode="single")), "shape") == [("fail",)]


def test_a_case_file_gives_the_axes(audit, tmp_path):
    cases = tmp_path / "cases.jsonl"
    cases.write_text(json.dumps({"id": "k", "instruction": QUESTION, "required_tools": ["refund"]}))
    audited = audit(otlp("a", steps(False)), cases=cases)
    assert columns(audited, "case", "trajectory") == [("k", "fail")]


def test_modes_may_have_two_names_for_one_tool(audit):
    renamed = json.dumps(otlp("b", steps(True))).replace("get_order", "mcp__shop__get_order")
    audited = audit(otlp("a", steps(False)), json.loads(renamed))
    assert columns(audited, "tool_parity", "domain_calls") == [("pass", 1)] * 2


@pytest.mark.parametrize(
    ("stated", "cached"),
    [
        ({}, None),
        ({"gen_ai.usage.cache_read.input_tokens": 0}, 0),
        ({"gen_ai.usage.cache_read.input_tokens": 40}, 80),
        ({"gen_ai.usage.cached_under_a_new_name": 40}, None),
    ],
)
def test_cached_tokens_are_unknown_unless_a_span_counts_them(tmp_path, capsys, stated, cached):
    def convention(name, kind, facts):
        return gen_ai(name, kind, facts) | (stated if kind == "model" else {})

    (path := tmp_path / "a.json").write_text(json.dumps(otlp("a", steps(False), convention)))
    assert main(["audit", str(path), "--json"]) == 0
    out, err = capsys.readouterr()
    (episode,) = json.loads(out)["episodes"]
    assert (episode["cached_tokens"], "cache" in episode["lacks"]) == (cached, cached is None)
    assert re.search(rf"root\W+2\W+220\W+{'unknown' if cached is None else cached}\W+20", err)


def test_own_tools_are_no_domain_calls(audit):
    assert columns(audit(otlp("a", steps(False)), own_tools=("get_*",)), "domain_calls") == [(0,)]


@pytest.mark.parametrize(
    ("counts", "usage"),
    [
        ((100, 10, 110, 80, 0, 0), Usage(100, 10, 80)),
        ((100, 10, 190, 80, 0, 0), Usage(180, 10, 80)),
        ((20, 10, None, 80, 5, 0), Usage(105, 10, 80, cache_write=5)),
        (("10", "0", "40", None, None, "30"), Usage(10, 30, 0, 30)),
        ((0, 0, 0, 0, 0, 0), None),
        ((-1, float("nan"), None, None, None, None), None),
    ],
)
def test_the_total_tells_where_cached_tokens_are_counted(counts, usage):
    assert billed(*counts) == usage


@pytest.mark.parametrize(
    "written",
    [
        [
            {
                "role": "assistant",
                "content": [{"type": "tool_use", "id": "c", "name": "f", "input": {"a": 1}}],
            },
            {
                "role": "user",
                "content": [{"type": "tool_result", "tool_use_id": "c", "content": "ok"}],
            },
        ],
        [
            {
                "type": "function_call",
                "call_id": "c",
                "id": "x",
                "name": "f",
                "arguments": '{"a": 1}',
            },
            {"type": "function_call_output", "call_id": "c", "output": "ok"},
        ],
        [
            {
                "type": "ai",
                "content": "",
                "tool_calls": [{"id": "c", "name": "f", "args": {"a": 1}}],
            },
            {"type": "tool", "content": "ok", "tool_call_id": "c"},
            {"role": "tool", "content": {"type": "function", "function": traces.GET}},
        ],
    ],
    ids=["anthropic", "responses", "langchain"],
)
def test_messages_are_read_in_each_providers_form(written):
    assert MessageReader().prompt(json.dumps(written)) == (
        Message("assistant", "", (ToolCall("c", "f", '{"a":1}'),)),
        Message("tool", "ok", (), "c"),
    )


@pytest.mark.full
@pytest.mark.parametrize(
    ("name", "totals"),
    [
        ("langfuse/pydantic-ai-tools-2025-12-04.trace.json", (4, 1315, 209, 3, 0)),
        ("otlp/smol_deep_research_agent.json", (6, 17952, 7122, 0, 9139)),
    ],
)
def test_public_traces_give_their_known_totals(name, totals):
    audited = audit_traces([str(SHARED / name)], TraceOptions())
    names = ("model_calls", "input_tokens", "output_tokens", "domain_calls", "worker_tokens")
    assert columns(audited, *names, "success", "tool_parity") == [(*totals, None, "unknown")]
