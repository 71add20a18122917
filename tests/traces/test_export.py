import base64
import json
from collections import Counter
from contextlib import closing

import pytest

from fairpair.cli import main
from fairpair.events import BrokenLog, ToolsListed, Usage
from fairpair.results.tables import episode_row
from fairpair.spec.prices import Prices
from fairpair.system import limits
from fairpair.system.errors import FairpairError
from fairpair.traces.audit import audit_traces
from fairpair.traces.audit.comparison import summarise
from fairpair.traces.episodes.reading import stream_traces
from fairpair.traces.files.spool import Spool
from fairpair.traces.files.tally import RecordTally
from fairpair.traces.options import TraceOptions
from support.exported import Run, played
from support.logs import Log
from support.receivers import Receiver, attributes
from support.stack import MODES, make_cohort
from support.traces import logs_in

BY_ROLE = ("tokens", "root_tokens", "worker_tokens", "model_calls", "domain_calls", "spawns")


@pytest.fixture(scope="module")
def fair():
    return played()


@pytest.fixture(scope="module")
def unfair():
    return played(handoff={"worker_tools": ["supervisor__*"]})


@pytest.fixture
def receiver(monkeypatch):
    with Receiver() as receiver:
        monkeypatch.setenv("LANGFUSE_BASE_URL", receiver.url)
        monkeypatch.setenv("LANGFUSE_PUBLIC_KEY", "pk-test")
        monkeypatch.setenv("LANGFUSE_SECRET_KEY", "sk-test")
        yield receiver


def saved(receiver, folder, standard_only=False):
    for span in receiver.spans if standard_only else ():
        kept = ("fairpair.mode", "fairpair.success")
        pairs = span["attributes"]
        pairs[:] = [p for p in pairs if p["key"] in kept or not p["key"].startswith("fairpair.")]
    path = folder / "spans.jsonl"
    path.write_text("\n".join(map(json.dumps, receiver.exports)))
    return str(path)


def rows(scores):
    return {score.key: episode_row(score) for score in scores}


def test_an_exported_run_audits_to_the_same_results(fair, receiver, tmp_path):
    assert fair.export(otlp=receiver.url) == []
    path = saved(receiver, tmp_path)
    audit = audit_traces([path], TraceOptions())
    assert rows(audit.scores) == rows(fair.scores)
    assert {score.failure_class for score in audit.scores} > {None}
    assert logs_in(path) == [fair.logs[score.key] for score in audit.scores]
    summary = summarise(audit, TraceOptions())
    assert summary.gate.open and summary.scripted
    assert summary.modes == fair.summary.modes
    advice = {"next_step": True, "needed": {"hours"}}  # An audit cannot be extended.
    audited, played = (s.comparisons[0].model_dump(exclude=advice) for s in (summary, fair.summary))
    assert audited == played


def test_standard_attributes_alone_give_the_same_tax(fair, receiver, tmp_path):
    fair.export(otlp=receiver.url)
    audit = audit_traces([saved(receiver, tmp_path, standard_only=True)], TraceOptions())

    def taxes(scores):
        names = (*BY_ROLE, "handoff_bytes", "root_peak_prompt", "worker_peak_prompt")
        return Counter(
            (s.mode, s.outcome.success, *(getattr(s.tax, n) for n in names)) for s in scores
        )

    assert taxes(audit.scores) == taxes(fair.scores)
    assert summarise(audit, TraceOptions()).gate.open


@pytest.mark.parametrize("standard_only", [False, True])
def test_an_unfair_run_is_found_unfair(unfair, receiver, tmp_path, capsys, standard_only):
    unfair.export(otlp=receiver.url)
    assert main(["audit", saved(receiver, tmp_path, standard_only), "--json"]) == 3
    found = json.loads(capsys.readouterr().out)
    assert "tool_parity" in found["gate"]["failed_checks"]
    assert found["gate"]["missing_tools"] == unfair.summary.gate.missing_tools != []
    assert found["comparisons"] == []
    classes = Counter(row["failure_class"] for row in found["episodes"])
    # What a case requires has no standard attribute, and some classes rest on it.
    assert standard_only or classes == Counter(score.failure_class for score in unfair.scores)
    assert classes["missing_tools"]


def test_odd_episodes_come_back_as_they_were(receiver, tmp_path):
    log = Log("planner", prices=Prices(input=1, output=2), denied_tools=("ask",))
    log.add(ToolsListed, removed_tools=("ask",))
    root = log.root(role="root", output_schema={"type": "object"})
    root.fail(429, provider_fault=True, retries=5)
    root.say("", usage=Usage(100, 30, 80, 20))
    root.hear('"한글"')
    root.say("[1, 2]", usage=None)
    log.mcp("ask", {"kwargs": {"q": 1}}, "", refused="denied", is_error=True)
    log.mcp("refund", {}, '"x"', target="pay", target_arguments={"a": None})
    root.send()
    run = Run(make_cohort(modes={"planner": MODES["planner"]}), [log.end(None, "crash")])
    assert run.export(otlp=receiver.url) == []
    assert logs_in(saved(receiver, tmp_path)) == [log.events]


def test_a_trace_that_lost_a_span_is_refused(fair, receiver, tmp_path, capsys):
    fair.export(otlp=receiver.url)
    receiver.exports[-1]["resourceSpans"][0]["scopeSpans"][0]["spans"].pop()
    assert main(["audit", saved(receiver, tmp_path)]) == 2
    assert "some of its spans are missing" in capsys.readouterr().err


def test_langfuse_gets_nested_roles_usage_scores_and_a_session_per_pair(
    fair, receiver, monkeypatch
):
    monkeypatch.setenv("OTEL_EXPORTER_OTLP_HEADERS", "x-collector-key=other")
    assert fair.export(langfuse=True) == []
    (path, headers, _), *_, (last_path, last_headers, _) = receiver.requests
    assert (path, last_path) == ("/api/public/otel/v1/traces", "/api/public/scores")
    basic = "Basic " + base64.b64encode(b"pk-test:sk-test").decode()
    assert headers["Authorization"] == last_headers["Authorization"] == basic
    assert (headers["x-langfuse-ingestion-version"], headers["x-collector-key"]) == ("4", "")
    found = {each["id"]: each for each in receiver.observations()}
    by_role = Counter()
    for each in (each for each in found.values() if each["type"] == "GENERATION"):
        agent = found[each["parentObservationId"]]
        spawn = found.get(agent["parentObservationId"])
        by_role[spawn and spawn["name"]] += each["usageDetails"]["total"]
    assert by_role == {
        None: sum(score.tax.root_tokens for score in fair.scores),
        "execute_tool create_agent": sum(score.tax.worker_tokens for score in fair.scores),
    }
    sessions = {(attributes(span)["session.id"], span["traceId"]) for span in receiver.spans}
    assert list(Counter(session for session, _ in sessions).values()) == [2] * 4
    failed = sum(score.failure_class is not None for score in fair.scores)
    names = Counter(score["name"] for score in receiver.scores)
    assert names == {"success": 8, "gate": 8, "failure_class": failed}


def test_a_repeated_export_sends_the_same_ids(fair, receiver):
    fair.export(langfuse=receiver.url)
    spans, scores = receiver.spans, list(receiver.scores)
    fair.export(langfuse=receiver.url)
    assert (receiver.spans, receiver.scores) == (spans * 2, scores * 2)
    assert len({span["spanId"] for span in spans}) == len(spans)


def test_an_audit_reads_langfuses_api_page_by_page(fair, receiver):
    fair.export(langfuse=True)
    audit = audit_traces(
        ["langfuse:from=2026-01-01T00:00+09:00&environment=default"], TraceOptions()
    )
    assert rows(audit.scores) == rows(fair.scores)
    with closing(Spool()) as spool:
        found = stream_traces(["langfuse:environment=default"], spool, RecordTally())
        assert {"success" in trace.scores for trace in found} == {True}
    pages = [query for path, _, query in receiver.requests if path.endswith("observations")]
    assert len(pages) > 1 and pages[0]["fromStartTime"].startswith("2026-01-01T00:00:00+09")
    receiver.stuck = True
    with pytest.raises(FairpairError, match="same cursor twice"):
        audit_traces(["langfuse:session=s"], TraceOptions())
    receiver.status = 401
    with pytest.raises(FairpairError, match=r"HTTP 401\. Check LANGFUSE_PUBLIC_KEY"):
        audit_traces(["langfuse:session=s"], TraceOptions())


def test_failures_are_warnings_that_hold_no_key(fair, receiver, monkeypatch):
    receiver.score_status = 207
    assert "rejected" in fair.export(langfuse=True)[0]
    receiver.score_status = 400
    assert "must be version 4.59 or later" in fair.export(langfuse=True)[0]
    receiver.status = 401
    warnings = fair.export(langfuse=True, otlp=receiver.url)
    assert len(warnings) == 2 and all("401" in w and "sk-test" not in w for w in warnings)
    monkeypatch.delenv("LANGFUSE_SECRET_KEY")
    assert "Set LANGFUSE_SECRET_KEY" in fair.export(langfuse=True)[0]


def test_a_torn_log_costs_only_its_own_trace(fair, receiver):
    def events_of(score):
        if score is fair.scores[0]:
            raise BrokenLog("its last line is missing")
        return fair.logs[score.key]

    (warning,) = fair.export(events_of, otlp=receiver.url)
    assert "was not exported" in warning
    assert len({span["traceId"] for span in receiver.spans}) == 7


def test_requests_stay_under_the_limit(fair, receiver, monkeypatch, tmp_path):
    monkeypatch.setattr(limits, "EXPORT_REQUEST_BYTES", 9000)
    (warning,) = fair.export(otlp=receiver.url)
    assert "too large" in warning
    assert max(size for _, _, size in receiver.requests) <= 9000
    audit = audit_traces([saved(receiver, tmp_path)], TraceOptions())
    assert sum(s.tax.tokens for s in audit.scores) == sum(s.tax.tokens for s in fair.scores)
