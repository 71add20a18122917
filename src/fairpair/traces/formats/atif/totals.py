"""What a trajectory's `final_metrics` tell that its steps do not."""

from collections.abc import Iterable

from fairpair.providers.fields import table
from fairpair.system.jsontext import Json
from fairpair.traces import conventions
from fairpair.traces.files.tally import RecordTally
from fairpair.traces.formats.atif.atif_steps import is_copy, refs_of, usage_of
from fairpair.traces.spans import Trace
from fairpair.traces.values import whole

_ABOVE = (
    "Some trajectories state more tokens in final_metrics than their steps and subagents hold, "
    "so calls are missing."
)


def without_zeros(step: Json) -> Json:
    """Return a step without counts of zero, which some writers put where they know none."""
    if (usage := usage_of(step)) and not usage.total:
        return step | {"metrics": {"cost_usd": step["metrics"].get("cost_usd")}}
    return step


def with_total(steps: list[Json], trajectory: Json) -> list[Json] | None:
    """Return a lone agent's steps with its total on the last reply, if no step has tokens."""
    totals = table(trajectory.get("final_metrics"))
    total = {key.removeprefix("total_"): value for key, value in totals.items()}
    replies = [s for s in steps if s.get("source") == "agent" and s.get("llm_call_count") != 0]
    alone = not trajectory.get("subagent_trajectories") and not any(map(is_copy, replies))
    if not (alone and replies and whole(total.get("prompt_tokens"))):
        return None
    if any(map(usage_of, steps)) or any(map(refs_of, steps)):
        return None
    none = {"prompt_tokens": 0, "completion_tokens": 0}
    return [s | {"metrics": total if s is replies[-1] else none} for s in steps]


def is_fully_counted(trajectory: Json) -> bool:
    """Whether the steps that have tokens add up to the stated total, so that no other has any."""
    usages = list(filter(None, map(usage_of, trajectory["steps"])))
    held = [sum(u.input for u in usages), sum(u.output for u in usages)]
    return any(held) and _stated(trajectory) == held


def mark_shortfall(trace: Trace, trajectories: Iterable[Json], tally: RecordTally) -> None:
    """Make the trace's tokens lower bounds if any of its trajectories states more."""
    models = [span for span in trace.spans.values() if conventions.kind_of(span) == "model"]
    usages = list(map(conventions.usage_of, models))
    stated = (sum(count or 0 for count in _stated(each)) for each in trajectories)
    if all(usages) and max(stated) > sum(usage.total for usage in usages if usage):
        tally.note(_ABOVE)
        for span in models:
            span.attributes[conventions.PARTIAL] = True


def _stated(trajectory: Json) -> list[int | None]:
    totals = table(trajectory.get("final_metrics"))
    return [whole(totals.get(f"total_{side}_tokens")) for side in ("prompt", "completion")]
