import gzip
import json
import shutil
from pathlib import Path

import pytest
from atif import Trajectory

from fairpair.cli import main
from fairpair.events import ToolsListed, Usage
from fairpair.results.aggregate import aggregate
from fairpair.results.gate import apply_gate
from fairpair.results.looks import LookPlan
from fairpair.results.tables import episode_row
from fairpair.spec.case import Case
from fairpair.spec.decision import DecisionSpec
from fairpair.spec.prices import Prices
from fairpair.system.errors import BadInput
from fairpair.traces.audit import audit_traces
from fairpair.traces.audit.comparison import summarise
from fairpair.traces.export.atif import settings_of, trajectory_of
from fairpair.traces.export.episode import EpisodeTrace
from fairpair.traces.formats.atif.atif_steps import embedded
from fairpair.traces.options import TraceOptions
from support.exported import Run, played
from support.logs import Log
from support.stack import MODES, make_cohort
from support.traces import langfuse, logs_in, steps

FIGURES = ("model_calls", "domain_calls", "root_tokens", "worker_tokens", "auxiliary_tokens")


def user(text):
    return {"source": "user", "message": text}


def agent(tokens, said="", tool=None, *results, **more):
    step = {"source": "agent", "message": said, **more}
    if tokens:
        step["metrics"] = {"prompt_tokens": tokens - 10, "completion_tokens": 10, "cost_usd": 0.01}
    if tool:
        arguments = {"prompt": "Count the files"}
        step["tool_calls"] = [{"tool_call_id": "c", "function_name": tool, "arguments": arguments}]
    return step | ({"observation": {"results": list(results)}} if results else {})


def trajectory(name, *steps, version=7, **more):
    numbered = [{"step_id": number, **step} for number, step in enumerate(steps, 1)]
    head = {"schema_version": f"ATIF-v1.{version}", "session_id": name, "trajectory_id": name}
    return head | {"agent": {"name": name, "version": "1"}, "steps": numbered} | more


def counter():
    looked = agent(100, "", "bash", {"content": [{"type": "text", "text": "a b"}]})
    return trajectory("counter", user("Count the files"), looked, agent(100, "Two."))


def boss(ref, **more):
    result = {"source_call_id": "c", "content": "Two.", "subagent_trajectory_ref": [ref]}
    steps = user("How many files?"), agent(1000, "", "ask", result), agent(1000, "Two.")
    return trajectory("boss", *steps, **more)


def audit(folder, files, source="."):
    for name, document in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(json.dumps(document))
    return audit_traces([str(folder / source)], TraceOptions())


def figures(audited, names=FIGURES):
    return [tuple(getattr(score.tax, name) for name in names) for score in audited.scores]


@pytest.mark.parametrize(
    ("ref", "inside", "source"),
    [
        ({"trajectory_id": "counter"}, True, "top.json"),
        ({"trajectory_path": "a.json"}, False, "top.json"),
        ({"trajectory_path": "a.json"}, False, "."),
        ({"trajectory_path": "a.json", "trajectory_id": "counter"}, True, "."),
        ({"session_id": "counter"}, False, "."),
    ],
)
def test_a_subagent_counts_once_wherever_it_is_kept(tmp_path, ref, inside, source):
    top = boss(ref, **({"subagent_trajectories": [counter()]} if inside else {}))
    files = {"top.json": top} | ({"a.json": counter()} if list(ref) != ["trajectory_id"] else {})
    audited = audit(tmp_path, files, source)
    assert figures(audited) == [(4, 1, 2000, 200, 0)]
    assert figures(audited, ("spawns", "handoff_bytes", "cost", "seconds")) == [(1, 19, 0.04, None)]
    assert not audited.tally.skipped


def test_a_missing_subagent_is_named_and_no_file_outside_the_folder_is_read(tmp_path):
    files = {"a.json": counter(), "run/top.json": boss({"trajectory_path": "../a.json"})}
    audited = audit(tmp_path, files, "run")
    assert figures(audited, ("tokens", "worker_tokens", "cost", "spawns")) == [
        (None, None, None, 1)
    ]
    assert [row.tokens for row in audited.spend["planner"]] == [2000, 0]
    assert any("missing, with their spend: 1 (../a.json)" in note for note in audited.notes())


@pytest.mark.parametrize(
    ("more", "tokens"),
    [
        ({"continued_trajectory_ref": "gone.json"}, None),
        ({"final_metrics": {"total_prompt_tokens": 2900, "total_completion_tokens": 50}}, None),
        ({"final_metrics": {"total_prompt_tokens": 2160, "total_completion_tokens": 40}}, 2200),
        ({"final_metrics": {"total_prompt_tokens": 1980, "total_completion_tokens": 20}}, 2200),
    ],
)
def test_spend_that_no_step_holds_leaves_a_lower_bound(tmp_path, capsys, more, tokens):
    top = boss({"trajectory_id": "counter"}, subagent_trajectories=[counter()], **more)
    assert figures(audit(tmp_path, {"t.json": top}), ("tokens",)) == [(tokens,)]
    main(["audit", str(tmp_path)])
    said = " ".join(capsys.readouterr().out.split())
    assert f"used {'' if tokens else 'at least '}2,200 tokens" in said


def test_a_continuation_and_its_summary_count_and_their_copied_steps_do_not(tmp_path):
    copied = [step | {"is_copied_context": True} for step in (user("Go"), agent(100, "One."))]
    summarised = {"results": [{"subagent_trajectory_ref": [{"trajectory_path": "s.json"}]}]}
    compacted = {"source": "system", "message": "Summarised.", "observation": summarised}
    first = user("Go"), agent(100, "", "bash", {"content": "ok"}), compacted
    files = {
        "t.json": trajectory("t", *first, version=5, continued_trajectory_ref="t.cont-1.json"),
        "t.cont-1.json": trajectory("t", *copied, agent(300, "Done."), version=5),
        "s.json": trajectory("s", *copied, user("Sum up"), agent(50, "So far, one."), version=5),
    }
    audited = audit(tmp_path, files)
    assert figures(audited) == [(3, 1, 400, 0, 50)] and audited.scores[0].shape == "single"


def test_sidechain_steps_are_workers(tmp_path):
    def at(second, step, name=None):
        extra = {"extra": {"is_sidechain": bool(name), "agent_id": name}}
        return step | extra | {"timestamp": f"2026-01-01T00:00:{second:02}Z"}

    spawn = agent(1000, "", "Task", {"source_call_id": "c", "content": "Two."})
    side = [at(3 + n, step, "x1") for n, step in enumerate(counter()["steps"])]
    steps = at(0, user("How many?")), at(2, spawn), *side, at(9, agent(1000, "Two."))
    audited = audit(tmp_path, {"t.json": trajectory("claude-code", *steps)})
    assert figures(audited, (*FIGURES, "spawns", "seconds")) == [(4, 1, 2000, 200, 0, 1, 9)]


def test_a_step_without_tokens_is_unknown_unless_the_totals_leave_it_none(tmp_path):
    steps = user("Go"), agent(100, "Looking."), agent(0, "", "bash", {"content": "ok"})
    totals = {"total_prompt_tokens": 90, "total_completion_tokens": 10}
    files = {
        "a.json": trajectory("a", *steps),
        "b.json": trajectory("b", *steps, final_metrics=totals),
    }
    assert figures(audit(tmp_path, files), ("model_calls", "tokens")) == [(2, None), (1, 100)]


@pytest.mark.parametrize(("stated", "tokens"), [(0, None), (500, 1000)])
def test_counts_of_zero_are_no_counts(tmp_path, stated, tokens):
    step = agent(0, "Done.", metrics={"prompt_tokens": 0, "completion_tokens": 0})
    totals = {"total_prompt_tokens": stated, "total_completion_tokens": stated}
    audited = audit(tmp_path, {"a.json": trajectory("a", user("Go"), step, final_metrics=totals)})
    assert figures(audited, ("model_calls", "tokens")) == [(1, tokens)]


def test_a_message_that_claude_code_wrote_itself_is_no_model_call(tmp_path):
    none = {"prompt_tokens": 0, "completion_tokens": 0}
    error = agent(0, "API Error", metrics=none, model_name="<synthetic>", llm_call_count=1)
    audited = audit(tmp_path, {"a.json": trajectory("a", user("Go"), agent(100, "One."), error)})
    assert figures(audited, ("model_calls", "tokens", "cost")) == [(1, 100, 0.01)]


def test_a_lone_agents_total_is_its_own_and_tells_no_peak(tmp_path):
    totals = {"total_prompt_tokens": 900, "total_completion_tokens": 100}
    steps = user("Go"), agent(0, "", "bash", {"content": "ok"}), agent(0, "Done.")
    audited = audit(tmp_path, {"a.json": trajectory("a", *steps, final_metrics=totals)})
    assert figures(audited, ("model_calls", "root_tokens", "root_peak_prompt")) == [(2, 1000, None)]


def test_a_harbor_job_gives_cases_modes_rewards_and_ends(tmp_path):
    files = {}
    errors = {"a": None, "b": "AgentTimeoutError", "c": "ApiRateLimitError"}
    for name, error in errors.items():
        files[f"{name}/agent/trajectory.json"] = counter() | {"session_id": name}
        files[f"{name}/result.json"] = {
            "task_name": f"task-{name}",
            "agent_info": {"name": "terminus"},
            "verifier_result": {"rewards": {"reward": float(not error)}},
            "exception_info": error and {"exception_type": error},
        }
    files["a/user-agent/trajectory.json"] = counter()
    files["a/agent/sessions/own.json"] = {"id": "t", "observations": []}
    files["a/user-agent/own.json"] = files["a/agent/sessions/own.json"]
    audited = audit(tmp_path, files)
    assert [(s.case, s.mode, s.outcome.success, s.failure_class) for s in audited.scores] == [
        ("task-a", "terminus", True, None),
        ("task-b", "terminus", False, "budget_no_eval"),
        ("task-c", "terminus", None, "provider_error"),
    ]
    assert [why[-19:] for why in audited.tally.unread.values()] == ["holds the same run."] * 2


def trial(folder, name, reward, agent="terminus"):
    result = {"schema_version": 1, "task_name": name, "trial_name": f"{name}__x"}
    result |= {"agent_info": {"name": agent}, "verifier_result": {"rewards": {"reward": reward}}}
    top = boss({"trajectory_path": "sub.json"}) | {"session_id": name + agent}
    return {
        f"{folder}/result.json": result,
        f"{folder}/agent/trajectory.json": top,
        f"{folder}/agent/sub.json": counter() | {"session_id": f"{name} {agent} sub"},
    }


def test_a_trial_with_no_trajectory_is_named(tmp_path):
    files = trial("a", "won", 1) | {"b/result.json": trial("b", "lost", 0)["b/result.json"]}
    audited = audit(tmp_path, files)
    assert [s.case for s in audited.scores] == ["won"] and not audited.tally.unread
    assert any("failures are in no total: 1 (lost__x)" in note for note in audited.notes())
    assert figures(audit(tmp_path, {}, "a/result.json"), ("tokens",)) == [(2200,)]


def test_a_packed_job_keeps_its_rewards_and_its_subagents(tmp_path):
    for name, document in trial("a", "won", 1).items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / f"{name}.gz").write_bytes(gzip.compress(json.dumps(document).encode()))
    (score,) = audit(tmp_path, {}, "a/agent/trajectory.json.gz").scores
    assert (score.case, score.outcome.success, score.tax.worker_tokens) == ("won", True, 200)


@pytest.mark.parametrize("pattern", ["job-*", "job-?"])
def test_each_folder_that_a_pattern_matches_is_a_mode(tmp_path, pattern):
    audit(tmp_path, trial("job-a/t", "won", 1, "x") | trial("job-b/t", "won", 0, "y"))
    audited = audit_traces([str(tmp_path / pattern)], TraceOptions(mode_by="folder"))
    assert [score.mode for score in audited.scores] == ["job-a", "job-b"]


def test_a_copy_of_a_job_adds_nothing_even_by_the_agents_own_log(tmp_path):
    own = {f"{job}/agent/own.json": langfuse("t", steps(False)) for job in "ab"}
    audited = audit(tmp_path, trial("a", "won", 1) | trial("b", "won", 1) | own)
    assert figures(audited, ("tokens",)) == [(2200,)]


@pytest.fixture(scope="module")
def run():
    return played()


def exported(run, folder, change=lambda document: document):
    settings = settings_of(run.manifest, run.summary, [score.unit for score in run.scores])
    for number, score in enumerate(run.scores):
        trace = EpisodeTrace(run.manifest, run.summary, score, run.logs[score.key])
        document = trajectory_of(trace, settings)
        Trajectory.model_validate(document)
        (folder / f"{number}.json").write_text(json.dumps(change(document)))
    return audit_traces([str(folder)], TraceOptions())


def rows(scores):
    return {score.key: episode_row(score) for score in scores}


def test_an_exported_run_gives_its_tokens_classes_and_decision_back(run, tmp_path):
    cohort = run.manifest.cohort.model_copy(update={"decision": DecisionSpec(margin=0.3)})
    own = Run(cohort, list(run.logs.values()))
    audited = exported(own, tmp_path)
    assert rows(audited.scores) == rows(own.scores)
    assert {score.failure_class for score in own.scores} > {None}
    assert logs_in(tmp_path) == [own.logs[score.key] for score in audited.scores]
    advice = {"next_step": True, "needed": {"hours"}}
    summaries = summarise(audited, TraceOptions()), own.summary
    back, first = (summary.comparisons[0].model_dump(exclude=advice) for summary in summaries)
    assert back == first and back["grounds"]["margin"] == 0.3


@pytest.mark.full
def test_a_run_that_stopped_early_is_audited_at_the_level_of_its_look(tmp_path):
    def log(case, mode):
        log = Log(id=case.id, mode=mode)
        root = log.root()
        root.call("refund", {"order_id": 1})
        root.say("Done.")
        return log.end(mode == "new")

    modes = {"single": MODES["single"], "new": MODES["single"]}
    cohort = make_cohort(modes=modes, decision={"stop_early": True}, seed=7)
    cases = [Case(id=f"c{number}", instruction="Refund.") for number in range(50)]
    plan = LookPlan.of(cohort, cases)
    first = [case for case in cases if plan.numbers(cases)[case.id] <= 2]
    own = Run(cohort, [log(case, mode) for case in first for mode in modes])
    own.manifest.cases = cases
    own.summary = aggregate(apply_gate(own.manifest, own.scores, None, None, False), "r").summary
    back = summarise(exported(own, tmp_path), TraceOptions())
    assert back.stopped_early and back.look == own.summary.look
    assert back.comparisons[0].grounds == own.summary.comparisons[0].grounds


def without_ours(value):
    if isinstance(value, dict):
        return {key: without_ours(item) for key, item in value.items() if key != "fairpair"}
    return list(map(without_ours, value)) if isinstance(value, list) else value


def test_atifs_own_fields_give_the_same_spend(run, tmp_path):
    def spend(scores):
        names = (*FIGURES, "spawns", "handoff_bytes", "cost")
        return {s.key: [getattr(s.tax, name) for name in names] for s in scores}

    audited = exported(run, tmp_path, without_ours)
    assert spend(audited.scores) == spend(run.scores)
    for number, score in enumerate(run.scores):
        top = json.loads((tmp_path / f"{number}.json").read_text())
        metrics = [s["metrics"] for t in embedded(top) for s in t["steps"] if "metrics" in s]
        assert len(metrics) == score.tax.model_calls
        prompts = sum(each["prompt_tokens"] for each in metrics)
        assert prompts == top["final_metrics"]["total_prompt_tokens"] == score.tax.input_tokens


@pytest.mark.full
def test_a_comparison_that_was_withheld_stays_withheld(run, tmp_path):
    def closed(document):
        document["extra"]["fairpair"]["run"]["withheld_by"] = ["replays"]
        return document

    summary = summarise(exported(run, tmp_path, closed), TraceOptions())
    assert (summary.gate.failed_checks, summary.comparisons) == (["replays"], [])


@pytest.mark.full
def test_a_trajectory_that_lost_a_step_is_refused(run, tmp_path):
    with pytest.raises(BadInput, match="some of its steps are missing"):
        exported(run, tmp_path, lambda top: top | {"steps": top["steps"][:-1]})


def test_an_odd_episode_comes_back_as_it_was(tmp_path):
    log = Log("planner", prices=Prices(input=1, output=2), denied_tools=("ask",))
    log.add(ToolsListed, removed_tools=("ask",))
    root = log.root(role="root", output_schema={"type": "object"})
    root.fail(429, provider_fault=True, retries=5)
    root.say("", usage=Usage(100, 30, 60, 20, 30, 10))
    root.hear('"한글"')
    root.say("[1, 2]", usage=None)
    log.mcp("ask", {"kwargs": {"q": 1}}, "", refused="denied", is_error=True)
    log.mcp("refund", {}, '"x"', target="pay", target_arguments={"a": None})
    root.send()
    exported(
        Run(make_cohort(modes={"planner": MODES["planner"]}), [log.end(None, "crash")]), tmp_path
    )
    assert logs_in(tmp_path) == [log.events]


@pytest.mark.full
def test_the_command_writes_a_stored_run_that_audits_to_the_same(tmp_path, capsys):
    stored = next((Path(__file__).parents[1] / "fixtures/format-1").rglob("summary.json")).parent
    shutil.copytree(stored, tmp_path / "run")
    for _ in range(2):
        assert main(["export", str(tmp_path / "run"), "--atif", str(tmp_path / "out")]) == 0
    for path in (tmp_path / "out").rglob("*.json"):
        Trajectory.model_validate_json(path.read_text())
    capsys.readouterr()
    main(["report", str(tmp_path / "run"), "--rescore", "--json"])
    own = json.loads(capsys.readouterr().out)
    main(["audit", str(tmp_path / "out"), "--json"])
    back = json.loads(capsys.readouterr().out)
    for name in (*FIGURES, "cost", "successes", "failure_classes"):
        assert all(back["modes"][mode][name] == it[name] for mode, it in own["modes"].items())
    assert back["gate"]["open"] and own["gate"]["open"]
    assert [c["decision"] for c in back["comparisons"]] == [
        c["decision"] for c in own["comparisons"]
    ]
