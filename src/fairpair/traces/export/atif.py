"""An episode as an ATIF trajectory, with each worker's embedded in that of its parent."""

from collections.abc import Sequence
from importlib.metadata import version

from fairpair.analysis.roles import attribute
from fairpair.analysis.team import Member, Team
from fairpair.events import dump_log
from fairpair.results.summary import Summary
from fairpair.spec.manifest import Manifest
from fairpair.system import jsontext
from fairpair.system.jsontext import Json
from fairpair.traces.export.atif_steps import StepWriter
from fairpair.traces.export.episode import EpisodeTrace
from fairpair.traces.formats.atif import atif_steps
from fairpair.traces.formats.atif.atif_steps import OURS
from fairpair.traces.own import ExportedRun

_VERSION = "ATIF-v1.7"  # the first with embedded subagents, and so the one that most tools read
_TOTALS = {
    "total_prompt_tokens": "prompt_tokens",
    "total_completion_tokens": "completion_tokens",
    "total_cached_tokens": "cached_tokens",
    "total_cost_usd": "cost_usd",
}


def settings_of(manifest: Manifest, summary: Summary, played: Sequence[str]) -> ExportedRun:
    """Return what an audit needs, beside the episodes of these units, to decide as the run did."""
    cohort, modes = manifest.cohort, manifest.cohort.modes.items()
    unplayed = {case.unit for case in manifest.cases} - set(played)
    return ExportedRun(
        baseline=next(iter(cohort.compared_modes), None),
        decision=cohort.decision,
        seed=cohort.seed,
        extensions=summary.look.extensions if summary.look else 0,
        unplayed=tuple(sorted(unplayed)) if summary.stopped_early else (),
        waive=cohort.gate.waive,
        twins=tuple((name, mode.twin) for name, mode in modes if mode.twin),
        tool_search=tuple(name for name, mode in modes if mode.tool_search),
        withheld_by=tuple(summary.gate.failed_checks or ["complete"] * bool(summary.stopped)),
    )


def trajectory_of(trace: EpisodeTrace, settings: ExportedRun) -> Json:
    """Return the root's trajectory. Its totals include those of the trajectories in it."""
    timeline, score = trace.timeline, trace.score
    team = attribute(timeline)
    root = next(iter(team.with_role("root")), Member("root", "root"))
    children = _children(team, root)
    written: set[int] = set()

    def trajectory(agent: Member) -> Json:
        writer = StepWriter(trace, agent, team, children.get(agent, {}), agent is root)
        found: Json = {
            "schema_version": _VERSION,
            "session_id": trace.id,
            "trajectory_id": writer.id_of(agent),
            "agent": {
                "name": score.mode if agent is root else agent.name or agent.role,
                "version": version("fairpair"),
                **writer.described(),
                "extra": {"role": agent.role},
            },
            "steps": writer.steps(),
        }
        written.update(writer.written)
        if inside := [trajectory(child) for child in children.get(agent, {})]:
            found["subagent_trajectories"] = inside
        return found | {"final_metrics": _totals(found)}

    top = trajectory(root)
    rest = [event for at, event in enumerate(timeline.events) if at not in written]
    labels = {"case": score.case, "mode": score.mode, "trial": score.trial, "shape": score.shape}
    own = {
        "log": [jsontext.loads(line) for line in dump_log(rest).splitlines()],
        "events": len(timeline.events),
        "run": settings.model_dump(mode="json", exclude_defaults=True),
    }
    said = (
        {"notes": "The model was scripted, so its tokens are no real model's."}
        if score.scripted
        else {}
    )
    return top | said | {"extra": labels | trace.results | {"run": trace.run, OURS: own}}


def _children(team: Team, root: Member) -> dict[Member, dict[Member, None]]:
    """Each agent stands under the earlier agent that first started it, or else under the root."""
    order = {agent: place for place, agent in enumerate(team.agents)}
    parents: dict[Member, Member] = {}
    for spawn in team.spawns:
        for worker in spawn.workers:
            if spawn.parent and order[spawn.parent] < order[worker]:
                parents.setdefault(worker, spawn.parent)
    children: dict[Member, dict[Member, None]] = {}
    for agent in team.agents:
        if agent is not root:
            children.setdefault(parents.get(agent, root), {})[agent] = None
    return children


def _totals(trajectory: Json) -> Json:
    """A total is left out if any model call lacks its part."""
    steps = (step for each in atif_steps.embedded(trajectory) for step in each["steps"])
    metrics = [step.get("metrics", {}) for step in steps if step.get("llm_call_count")]
    known = {total: part for total, part in _TOTALS.items() if all(part in m for m in metrics)}
    totals = {total: round(sum(m[part] for m in metrics), 12) for total, part in known.items()}
    return totals | {"total_steps": len(trajectory["steps"])}
