"""The message that tells someone who sees nothing else how a run ended."""

from datetime import UTC, datetime

import pytest

from fairpair.analysis.scores import Finding
from fairpair.results.aggregate import aggregate
from fairpair.results.compare_results import RunComparison
from fairpair.results.gate import apply_gate
from fairpair.runs.result import RunResult
from fairpair.store.folder import Link
from fairpair.store.history import Night
from fairpair.system.errors import GateClosed, NotCompared, Regressed, Unfinished
from support import scores

REPORT = Link("http://127.0.0.1:9/test/r/report.html")


def summary(**checks):
    played = [scores.score(n, "single") for n in range(3)]
    played += [scores.score(n, "planner", checks=checks) for n in range(3)]
    return aggregate(apply_gate(scores.manifest(3), played, None, None), "s3://b/test/r").summary


@pytest.fixture(scope="module")
def fair():
    return summary()


def night(**comparison):
    found = RunComparison(before="s3://b/test/first", after="s3://b/test/r", **comparison)
    return Night(run_id="r", created="", gate_open=True, scripted=False, modes={}, comparison=found)


def raised(result, kind):
    with pytest.raises(kind) as caught:
        result.raise_for_status()
    assert caught.value.result is result and f"Report: {REPORT.url}\n" in str(caught.value)
    return str(caught.value)


def test_a_closed_gate_gives_the_mode_the_tools_the_fix_and_the_link():
    lost = Finding(status="fail", reason="No\x1b[2J tools.", fix="Hand them on.", tools=("pay",))
    message = raised(RunResult(summary(tool_parity=lost), report=REPORT), GateClosed)
    assert message.startswith("The gate is closed by tool_parity. ")
    assert "tool_parity failed in planner.\nEvidence: " in message and "\x1b" not in message
    assert "\nTools: pay.\nFix: Hand them on.\n" in message


def test_a_stop_a_regression_and_a_lost_reference_each_say_what_to_do(fair):
    stopped = fair.model_copy(update={"stopped": "spend"})
    assert "Raise it." in raised(RunResult(stopped, "Raise it.", report=REPORT), Unfinished)
    worse = night(compared=True, regressed=True, reasons=["planner: success fell."])
    message = raised(RunResult(fair, night=worse, report=REPORT), Regressed)
    assert message.startswith("Regression. planner: success fell.")
    assert "fairpair compare s3://b/test/first s3://b/test/r --accept" in message
    alone = RunResult(fair, night=night(refusal="It is gone."), report=REPORT)
    assert "fairpair compare s3://b/test/r s3://b/test/r --accept" in raised(alone, NotCompared)


def test_a_run_that_completes_gives_its_decision_and_says_what_its_link_needs(fair):
    def message(link):
        (result := RunResult(fair, night=night(compared=True), report=link)).raise_for_status()
        return result.message

    assert message(REPORT).startswith("No regression")
    assert fair.comparisons[0].reason in message(REPORT) and "private" not in message(REPORT)
    signed = message(Link(REPORT.url, datetime(2026, 1, 8, 3, tzinfo=UTC)))
    assert "until 2026-01-08 03:00 UTC" in signed
    assert "fairpair report s3://b/test/r --link" in signed
    assert "sign in" in message(Link(REPORT.url, needs_login=True))
    assert "file:" not in message(Link("file:///runs/test/r/report.html"))
