"""The rules that are decided over a whole run."""

import json
import subprocess
import sys

import pytest

from fairpair.analysis.scores import Failure, Finding, ModeProbe, ProbeResult, ToolReach
from fairpair.results import tables
from fairpair.results.aggregate import aggregate
from fairpair.results.gate import apply_gate, check_suites
from fairpair.results.gate.suites import built_in_suites, validate
from fairpair.results.mode_checks import proven_faults
from fairpair.system.errors import BadInput
from support.scores import manifest, planners, score, sound

LOST = {"success": False, "lost": True}
NO_VERDICT = {"success": None, "lost": True, "checks": {"judged": "fail"}}


def run(cases, changed=(), probe=None, stopped=None, modes=("single", "planner"), **cohort):
    scores = [*sound(cases, modes), *changed]
    return aggregate(apply_gate(manifest(cases, modes, **cohort), scores, probe, stopped), "run")


def probed(**checks):
    found = {name: Finding(status=status, reason="Probed.") for name, status in checks.items()}
    return ProbeResult(modes={"planner": ModeProbe(checks=found)})


def test_one_unfair_pair_withholds_every_comparison(capfd):
    results = run(40, planners([7], checks={"unattended": "fail"}))
    gate = results.summary.gate
    assert (gate.open, gate.pairs, gate.fair_pairs) == (False, 40, 39)
    assert [pair.case for row in gate.checks for pair in row.pairs] == ["c7"]
    assert results.summary.comparisons == []
    assert results.pairs[list(tables.COMPARED_COLUMNS)].isna().all().all()
    assert list(results.pairs.loc[~results.pairs["fair"], "case"]) == ["c7"]
    assert json.loads(json.dumps(results.validations))["fairness"]["success"] is False
    assert capfd.readouterr() == ("", "")


def test_an_empty_table_a_null_and_a_missing_column_fail_the_suites():
    table = run(3).pairs
    with_null = table.copy()
    with_null.loc[1, "parity_unproven"] = None
    assert validate(table, built_in_suites(), 1)[1] == []
    for damaged in (table[:0], with_null, table.drop(columns="verdict_unproven")):
        results, broken = validate(damaged, built_in_suites(), 1)
        assert not results["complete"]["success"]
        assert "complete" in {each.check for each in broken}


@pytest.mark.parametrize("kept", [0, 4, 5])
def test_missing_episodes_close_the_gate(kept):
    gate = apply_gate(manifest(3), sound(3)[:kept], None, None).gate
    assert (gate.open, gate.failed_checks) == (False, ["complete"])


def test_an_episode_without_evidence_takes_its_modes_result():
    unknown = {"checks": {"tool_parity": "unknown"}}
    assert run(3, planners([0, 1], **unknown)).summary.gate.open
    assert run(3, planners(range(3), **unknown), probed(tool_parity="pass")).summary.gate.open
    gate = run(3, planners(range(3), **unknown), probed(tool_parity="unknown")).summary.gate
    assert (gate.failed_checks, gate.checks[0].status) == (["tool_parity"], "unknown")
    mixed = planners([0], **unknown) + planners([1], checks={"tool_parity": "fail"})
    assert run(3, mixed, gate={"waive": ["tool_parity"]}).summary.gate.fair_pairs == 1


@pytest.mark.parametrize(("second", "is_open"), [("b", True), ("a", False)])
def test_specialists_seen_in_different_episodes_add_up(second, is_open):
    def specialist(case, holds):
        unseen = Finding(status="unknown", tools=tuple({"a", "b"} - {holds}))
        row = ToolReach(role="worker", agent="worker 1", delivered=(holds,))
        return score(case, "planner", checks={"tool_parity": unseen}, reach=(row,))

    assert run(2, [specialist(0, "a"), specialist(1, second)]).summary.gate.open is is_open


@pytest.mark.parametrize("tax", [{"domain_calls": 0}, {"workers": (), "spawns": 0}])
def test_most_episodes_means_more_than_half_of_those_that_need_tools(tax):
    assert run(4, planners([0, 1], tax=tax)).summary.gate.open
    assert run(4, planners([0, 1, 2], tax=tax)).summary.gate.failed_checks == ["shape"]
    assert run(4, planners([0, 1, 2], tax=tax, needs_tools=False)).summary.gate.open


@pytest.mark.parametrize(("stray", "failed"), [(20, []), (21, ["role_split"])])
def test_unattributed_tokens_are_limited_over_the_mode(stray, failed):
    odd = planners([0], tax={"unattributed_tokens": stray}, checks={"role_split": "unknown"})
    assert run(4, odd).summary.gate.failed_checks == failed
    assert proven_faults(odd) == []


@pytest.mark.parametrize("field", ["fingerprint", "pack_digest", "state_digest"])
def test_different_starts(field):
    pair = [score(0, "single", **{field: "one"}), score(0, "planner", **{field: "two"})]
    assert run(2, pair).summary.gate.failed_checks == proven_faults(pair) == ["same_start"]


@pytest.mark.parametrize(
    ("cases", "lost", "how", "failed"),
    [
        (5, 1, LOST, []),
        (5, 1, NO_VERDICT, []),
        (40, 2, LOST, []),
        (39, 2, LOST, ["lost_pairs"]),
        (39, 2, NO_VERDICT, ["judged"]),
        (1, 1, LOST, ["lost_pairs"]),
        (5, 1, LOST | {"checks": {"tool_parity": "fail"}}, ["tool_parity"]),
    ],
)
def test_lost_pairs(cases, lost, how, failed):
    summary = run(cases, planners(range(lost), **how)).summary
    assert summary.gate.failed_checks == failed
    assert len(summary.gate.lost_pairs) == lost
    assert [c.pairs for c in summary.comparisons] == ([] if failed else [cases - lost])


def test_unjudged_episodes_need_a_waiver_and_then_only_the_tax_is_compared():
    unjudged = planners(range(3), success=None, tokens=200, checks={"judged": "unknown"})
    assert run(3, unjudged).summary.gate.failed_checks == ["judged"]
    summary = run(3, unjudged, gate={"waive": ["judged"]}).summary
    (comparison,) = summary.comparisons
    assert (comparison.success_difference.value, comparison.token_ratio.value) == (None, 2)
    assert (summary.gate.waived, summary.modes["planner"].tgc) == (["judged"], None)


def test_one_judge_error_does_not_stop_the_canary():
    assert proven_faults([*sound(2)[:3], score(1, "planner", **NO_VERDICT)]) == []


def test_an_early_stop_reports_only_proven_faults():
    probe = probed(tool_parity="fail", spawn_tolerant="unknown")
    gate = apply_gate(manifest(9), [], probe, "probe").gate
    assert (gate.open, gate.failed_checks) == (False, ["tool_parity"])
    assert gate.checks[0].reason == "planner (in the probe): Probed."
    faulty = planners([0, 1], tax={"domain_calls": 0}, checks={"spawn_tolerant": "fail"})
    gate = apply_gate(manifest(9), [*sound(2), *faulty], None, "canary").gate
    assert (gate.open, gate.failed_checks) == (False, ["spawn_tolerant"])


@pytest.mark.parametrize("rule", ["spend", "another rule"])
def test_a_run_stopped_by_a_rule_has_a_scorecard_and_no_comparison(rule):
    results = aggregate(apply_gate(manifest(9), sound(3)[:5], None, rule), "run")
    assert (results.summary.gate.failed_checks, results.summary.gate.pairs) == ([], 2)
    assert results.summary.comparisons == []
    assert results.pairs["tax_tokens"].isna().all()


@pytest.mark.parametrize("modes", [("single",), ("script", "nop"), ("planner", "script")])
def test_a_cohort_with_nothing_to_pair_is_open_unless_it_has_a_fault(modes):
    summary = run(3, modes=modes).summary
    assert (summary.gate.open, summary.gate.pairs, summary.comparisons) == (True, 0, [])
    broken = [score(case, modes[-1], **NO_VERDICT) for case in range(3)]
    assert run(3, broken, modes=modes).summary.gate.failed_checks == ["judged"]


def test_classes_and_episodes_are_kept_behind_a_closed_gate():
    failure = Failure(name="missing_tools", layer="wiring", reason="")
    results = run(2, planners([0], success=False, checks={"shape": "fail"}, failures=(failure,)))
    assert results.summary.modes["planner"].failure_classes == {"missing_tools": 1}
    assert len(results.episodes) == 4


def suite(kind="expect_column_values_to_be_between", **kwargs):
    return json.dumps({"name": "x", "expectations": [{"type": kind, "kwargs": kwargs}]})


@pytest.mark.parametrize(
    ("limit", "failed", "cases"),
    [
        ({"max_value": 3}, [], []),
        ({"max_value": 2}, ["cheap"], ["c1"]),
        ({"up_to": 2}, ["cheap"], []),
    ],
)
def test_a_suite_of_the_users_own(tmp_path, limit, failed, cases):
    (tmp_path / "cheap.json").write_text(suite(column="token_ratio", **limit))
    scores = sound(3) + planners([1], tokens=250) + planners([2], tokens=None)
    plan = manifest(3, gate={"suites": [str(tmp_path / "cheap.json")]})
    results = aggregate(apply_gate(plan, scores, None, None), "run")
    assert results.summary.gate.failed_checks == failed
    assert [pair.case for pair in results.summary.gate.checks[-1].pairs] == cases
    assert results.validations["cheap"]["success"] == (not failed)


@pytest.mark.parametrize(
    ("text", "problem"),
    [
        (None, "no such file"),
        ("{", "not readable as JSON"),
        ('{"expectations": []}', "holds no expectations"),
        (suite("expect_magic"), "expectation 1: Great Expectations has no expect_magic"),
        (suite(column="tokns"), "expectation 1: pairs have no column tokns"),
    ],
)
def test_a_bad_suite_is_refused_by_name(tmp_path, text, problem):
    if text:
        (tmp_path / "mine.json").write_text(text)
    cohort = manifest(1, gate={"suites": ["mine.json"]}).cohort.located(tmp_path / "cohort.toml")
    with pytest.raises(BadInput, match=rf"mine\.json: .*{problem}"):
        check_suites(cohort)


def test_checking_suites_imports_nothing_heavy():
    code = (
        "import sys, fairpair.results.gate.suites as suites\n"
        "assert suites.built_in_suites()\n"
        "assert not {'great_expectations', 'pandas', 'scipy'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", code], check=True)


def test_a_reason_that_modes_share_is_given_once():
    modes = ("single", "one", "two")
    faulty = [score(0, mode, checks={"unattended": "fail"}) for mode in modes[1:]]
    rows = {row.name: row for row in run(2, faulty, modes=modes).summary.gate.checks}
    assert rows["unattended"].reason == "one, two: unattended."


def test_workers_with_no_tools_are_not_blamed_on_the_model_because_the_root_has_some():
    reach = (
        ToolReach(role="root", agent="root", delivered=("refund",)),
        ToolReach(role="worker", agent="worker 1", delivered=()),
    )
    gate = run(3, planners(range(3), tax={"domain_calls": 0}, reach=reach)).summary.gate
    assert "The wiring is to blame" in gate.checks[1].reason


def test_a_real_model_that_leaves_its_tools_alone_is_to_blame():
    reach = (ToolReach(role="worker", agent="worker 1", delivered=("refund",)),)
    gate = run(3, planners(range(3), tax={"domain_calls": 0}, reach=reach)).summary.gate
    assert "The model is to blame" in gate.checks[1].reason


def test_lost_pairs_carry_the_fix_of_their_cause():
    cause = Failure(
        name="provider_error", layer="infrastructure", reason="401.", fix="Mend the key."
    )
    gate = run(3, planners(range(3), **LOST, failures=(cause,))).summary.gate
    assert (gate.checks[-1].name, gate.checks[-1].fix) == ("lost_pairs", "Mend the key.")


def test_a_passing_judge_check_owns_up_to_the_pair_that_it_lost():
    rows = {row.name: row for row in run(3, planners([0], **NO_VERDICT)).summary.gate.checks}
    assert rows["judged"].status == "pass"
    assert rows["judged"].reason.endswith("except in 1 left out as lost.")
