"""The thresholds stand in expectations/ alone, so an edit there changes the gate."""

import json

import pytest

from fairpair.analysis import thresholds
from fairpair.analysis.score import score_episode
from fairpair.analysis.scores import Finding, ModeProbe, ProbeResult
from fairpair.events import Usage
from fairpair.results.gate import apply_gate, check_suites
from fairpair.results.gate.suites import built_in_suites
from fairpair.results.mode_checks import proven_faults
from fairpair.system.errors import BadInput
from support.logs import Log
from support.scores import manifest, planners, sound

TWO_MISSING = Finding(status="fail", reason="Two are missing.", tools=("a", "b"))
# By column: its check, the planner's episodes that differ from sound ones, and what they measure.
PLANTED = {
    "missing_tools": ("tool_parity", planners([0], checks={"tool_parity": TWO_MISSING}), 2),
    "parity_unproven": ("tool_parity", planners(range(4), checks={"tool_parity": "unknown"}), 1),
    "wrong_shape": ("shape", planners([0], checks={"shape": "fail"}), 1),
    "idle_share": ("shape", planners(range(3), tax={"domain_calls": 0}), 0.75),
    "undelegated_share": ("shape", planners(range(3), tax={"workers": ()}), 0.75),
    "refused_spawn": ("spawn_tolerant", planners([0], checks={"spawn_tolerant": "fail"}), 1),
    "worker_as_root": ("role_split", planners([0], checks={"role_split": "fail"}), 1),
    "unattributed_share": ("role_split", planners([0], tax={"unattributed_tokens": 40}), 0.1),
    "human_tools": ("unattended", planners([0], checks={"unattended": "fail"}), 1),
    "judge_error": ("judged", planners([0], checks={"judged": "fail"}), 1),
    "verdict_unproven": ("judged", planners([0], checks={"judged": "unknown"}), 1),
    "stale_world": ("same_start", planners([0], checks={"same_start": "fail"}), 1),
    "start_differences": ("same_start", planners([0], fingerprint="other"), 1),
    "lost_share": ("lost_pairs", planners(range(2), lost=True), 0.5),
    "regained_share": ("replays", planners(range(2), second_try="judge"), 0.5),
}


@pytest.fixture
def edit(tmp_path, monkeypatch):
    """Use a copy of expectations/, with other arguments for the expectation on a column."""

    def edit(column, /, *added, **kwargs):
        suites = built_in_suites()
        for expectation in suites["fairness"]["expectations"]:
            if expectation["kwargs"]["column"] == column:
                expectation["kwargs"] |= kwargs
        suites["fairness"]["expectations"] += added
        for name, suite in suites.items():
            (tmp_path / f"{name}.json").write_text(json.dumps(suite))
        monkeypatch.setattr(thresholds, "FOLDER", tmp_path)

    return edit


def gated(changed=(), probe=None):
    return apply_gate(manifest(4), [*sound(4), *changed], probe, None)


def reason(result, check):
    return next(row.reason for row in result.gate.checks if row.name == check)


def test_every_threshold_is_tested_here():
    columns = {each["kwargs"]["column"] for each in built_in_suites()["fairness"]["expectations"]}
    assert columns == {*PLANTED, "kept_count", "one_sided_replay_p", "remembers"}


@pytest.mark.parametrize("column", PLANTED)
def test_a_looser_threshold_lets_pairs_and_the_canary_pass(edit, column):
    check, changed, value = PLANTED[column]
    before = gated(changed)
    assert (before.gate.failed_checks, before.pairs.whole()[column].max()) == ([check], value)
    assert not before.pairs.whole()["fair"][0]
    assert check == "replays" or before.pairs.whole()[check][0] in ("fail", "unknown")
    edit(column, max_value=value)
    after = gated(changed)
    assert after.gate.open and "fail" not in set(after.pairs.whole().get(check, ()))
    assert after.gate.fair_pairs > before.gate.fair_pairs or check == "lost_pairs"
    assert proven_faults([*sound(4, ["single"]), *changed]) == []


@pytest.mark.parametrize(
    ("column", "tighter", "changed", "said"),
    [
        ("idle_share", {"max_value": 0.2}, {"tax": {"domain_calls": 0}}, "in 1 of 4 episodes"),
        ("undelegated_share", {"max_value": 0.2}, {"tax": {"workers": ()}}, "started no worker"),
        ("unattributed_share", {"max_value": 0.005}, {"tax": {"unattributed_tokens": 4}}, "0.5%"),
        ("lost_share", {"row_condition": None}, {"lost": True}, "at most 0 may"),
        ("kept_count", {"min_value": 4}, {"lost": True}, "at most 0 may"),
    ],
)
def test_a_tighter_threshold_fails_pairs_and_is_quoted(edit, column, tighter, changed, said):
    assert gated(planners([0], **changed)).gate.open
    edit(column, **tighter)
    after = gated(planners([0], **changed))
    (check,) = after.gate.failed_checks
    assert after.pairs.whole()[check][0] == "fail"
    assert said in reason(after, check)


def test_the_threshold_on_one_sided_replays_can_be_tightened(edit):
    changed = planners(range(3), second_try="provider")
    assert gated(changed).gate.open
    edit("one_sided_replay_p", min_value=0.3)
    assert gated(changed).gate.failed_checks == ["replays"]


def test_a_probe_fails_only_beyond_the_threshold(edit):
    def probe(*tools):
        found = Finding(status="fail", reason="Some are missing.", tools=tools)
        return ProbeResult(modes={"planner": ModeProbe(checks={"tool_parity": found})})

    assert probe("a").failed_checks == ["tool_parity"]
    edit("missing_tools", max_value=1)
    assert (probe("a").failed_checks, probe(*"ab").failed_checks) == ([], ["tool_parity"])
    allowed = gated(probe=probe("a"))
    assert allowed.gate.open and list(allowed.pairs.whole()["missing_tools"]) == [1] * 4
    assert gated(probe=probe(*"ab")).gate.missing_tools == ["a", "b"]


def test_an_episodes_role_split_quotes_the_threshold(edit):
    log = Log("single")
    log.root().say("Done.", usage=Usage(5, 5))
    edit("unattributed_share", max_value=0.2)
    assert "At least 80%" in score_episode(log.end(True)).checks["role_split"].reason


def test_it_is_great_expectations_that_decides(edit):
    edit("human_tools", mostly=0.7)
    one, two = (planners(range(n), checks={"unattended": "fail"}) for n in (1, 2))
    assert gated(one).gate.open and proven_faults(one) == []
    assert list(gated(two).pairs.whole()["unattended"]) == ["fail", "fail", "pass", "pass"]


def test_one_more_expectation_is_one_more_check(edit):
    kwargs = {"column": "idle_share", "max_value": 0}
    kind = "expect_column_values_to_be_between"
    edit(None, {"type": kind, "kwargs": kwargs, "meta": {"check": "busy"}})
    gate = gated(planners([2], tax={"domain_calls": 0})).gate
    assert (gate.failed_checks, gate.fair_pairs) == (["busy"], 3)
    assert [pair.case for pair in gate.checks[-1].pairs] == ["c2"]


def test_a_suite_that_cannot_run_clears_no_pair(edit):
    edit("missing_tools", up_to=1)
    result = gated()
    assert (result.gate.open, result.gate.fair_pairs) == (False, 0)
    assert "could not run" in reason(result, "tool_parity")


def test_a_misspelt_column_is_refused_before_the_run(edit):
    edit("missing_tools", column="missing")
    with pytest.raises(BadInput, match=r"fairness\.json: expectation 1: pairs have no column"):
        check_suites(manifest(1).cohort)
