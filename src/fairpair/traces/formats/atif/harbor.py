"""The `result.json` that Harbor keeps beside a trial's trajectory: its task, reward and end."""

import re
from pathlib import PurePath

from fairpair.events import EndReason
from fairpair.providers.fields import table, tables
from fairpair.spec.manifest import digest_of
from fairpair.system.jsontext import Json
from fairpair.traces.files.sources import SourceFile
from fairpair.traces.spans import Trace
from fairpair.traces.values import text

PROVIDER = "harbor.provider"
# By the name of the exception. Any other is the world's, unless the trial has a valid reward.
_ENDINGS: tuple[tuple[str, EndReason], ...] = (
    (r"^AgentTimeout", "budget"),
    (r"^(NonZeroAgentExit|Context|Output|AgentSafety|ContentPolicy)", "crash"),
    (r"(?i:api)|RateLimit|Authentication|Connection|Unavailable|InternalServer", "provider_error"),
)


def is_trial(record: Json) -> bool:
    """Whether the record is a trial's result."""
    return {"task_name", "trial_name", "agent_info"} <= record.keys()


def follow_trial(result: Json, source: SourceFile) -> None:
    """Have a trial's trajectories read. One that has none would silently raise the pass rate."""
    steps = (f"steps/{text(step.get('step_name'))}/" for step in tables(result.get("step_results")))
    found = [source.follow(f"{folder}agent/trajectory.json") for folder in ("", *steps)]
    if not any(found):
        reason = "Harbor trials with no trajectory, whose passes and failures are in no total"
        source.tally.skip(reason, place=text(result["trial_name"])[:200])


def add_trial(trace: Trace, source: SourceFile) -> None:
    """Give a trace what Harbor says of its trial, if the file is in a trial's `agent` folder."""
    in_trial = PurePath(source.key).parent.name == "agent"
    result = table(source.beside("../result.json")) if in_trial else {}
    # A step of a longer trial has such a folder too, and no result of its own.
    source.covers_folder = in_trial and PurePath(source.key).name.startswith("trajectory")
    if "task_name" not in result:
        return
    agent, rewards = table(result.get("agent_info")), table(result.get("verifier_result"))
    model = table(agent.get("model_info"))
    trace.attributes = {
        "case_id": result["task_name"],
        "trial_name": result.get("trial_name"),
        PROVIDER: model.get("provider"),
    }
    trace.scores = table(rewards.get("rewards"))
    main = "reward" if len(trace.scores) != 1 else next(iter(trace.scores))
    trace.attributes["main_score"] = main
    settings = table(table(result.get("config")).get("agent")).get("kwargs")
    trace.setup = text(agent.get("name")) or "agent", digest_of([agent, settings])
    if error := table(result.get("exception_info")):
        trace.ending = _ending(error, rewarded=bool(trace.scores))


def _ending(error: Json, rewarded: bool) -> tuple[EndReason, str]:
    name = text(error.get("exception_type"))
    valid = table(error.get("policy")).get("has_valid_reward", rewarded)
    otherwise: EndReason = "crash" if valid else "world_error"
    reason = next((end for pattern, end in _ENDINGS if re.search(pattern, name)), otherwise)
    detail = f"{name}: {text(error.get('exception_message'))[:300]}"
    return reason, "seconds" if reason == "budget" else detail
