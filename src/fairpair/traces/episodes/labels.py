"""What a trace says about its episode: the case, the mode, the answer and the verdict."""

import re
from pathlib import Path
from typing import Any

from fairpair.events import Ended, Verdict
from fairpair.providers.fields import table
from fairpair.spec.manifest import digest_of
from fairpair.system.errors import BadInput
from fairpair.traces import conventions
from fairpair.traces.episodes.calls import Calls
from fairpair.traces.episodes.turns import working_seconds
from fairpair.traces.files.sources import stem_of
from fairpair.traces.messages import MessageReader
from fairpair.traces.options import TraceOptions
from fairpair.traces.own import RUN, ExportedRun
from fairpair.traces.spans import BrokenTrace, Trace
from fairpair.traces.values import decoded, first, text, without_secrets

_PASSED = {"c", "true", "yes", "pass", "passed", "correct", "success"}
_NAMES_A_CASE = ("fairpair.case", "case_id", "case", "sample_id")
_FAILED = {"i", "n", "false", "no", "fail", "failed", "incorrect", "failure"}


def stated(trace: Trace, *names: str) -> Any:
    """Return the first of these attributes that the trace has, also as metadata."""
    holders = ("", "langfuse.trace.metadata.", "langfuse.observation.metadata.", "metadata.")
    found = trace.find(*(holder + name for name in names for holder in holders))
    return first(table(decoded(trace.find("metadata"))), *names) if found is None else found


def names_case(trace: Trace) -> bool:
    """Whether the trace states which case it is."""
    return stated(trace, *_NAMES_A_CASE) is not None


def exported_run(trace: Trace) -> ExportedRun | None:
    """Return the settings of the run that fairpair exported the trace from, if it did."""
    baseline = text(trace.find("fairpair.baseline"))
    try:
        if settings := trace.find(RUN):
            return ExportedRun.model_validate(decoded(settings))
    except ValueError:
        raise BrokenTrace(f"its {RUN} is damaged. Export the run again.") from None
    return ExportedRun(baseline=baseline) if baseline else None


def case_id(calls: Calls, options: TraceOptions) -> str:
    """Return the case that a trace names, or else an id made from its instruction."""
    if options.pair_by and options.pair_by != "instruction":
        return _required(calls.trace, options.pair_by, "--pair-by")
    named = stated(calls.trace, *_NAMES_A_CASE)
    if named is not None and not options.pair_by:
        return text(named)
    words = instruction(calls).split()
    slug = re.sub(r"\W+", "-", without_secrets(" ".join(words)[:2000]).lower()).strip("-")
    # With no instruction it is in no pair.
    return f"{slug[:32]}-{digest_of(words)[:8]}" if words else calls.trace.id


def mode_name(trace: Trace, options: TraceOptions) -> str | None:
    """Return the mode that a trace names, if any."""
    if options.mode_by == "file":
        return stem_of(trace.file)
    if options.mode_by == "folder" and stated(trace, "folder") is None:
        return Path(trace.folder).absolute().name
    if options.mode_by:
        return _required(trace, options.mode_by, "--mode-by")
    return text(stated(trace, "fairpair.mode", "mode", "variant")) or None


def instruction(calls: Calls) -> str:
    """Return what the user asked for, from the trace's input or its opening prompt."""
    given = first(calls.tree.top.attributes, "gen_ai.input.messages", *conventions.INPUT)
    body = decoded(calls.trace.find("trace.input") or given)
    body = first(table(body), "instruction", "question", "task", "query") or body
    # A call with neither tools nor a system prompt is more likely a title or a plan.
    agents = (
        e for e in calls.exchanges if e.tools or (e.prompt and e.prompt[0].speaker == "system")
    )
    opening = next(agents, None) or next(iter(calls.exchanges), None)
    for prompt in (MessageReader().prompt(body), opening.prompt if opening else ()):
        if asked := [message.text for message in prompt if message.speaker == "user"]:
            return "\n".join(asked)
    return text(body)


def ending(calls: Calls) -> Ended:
    """Return how the episode ended, with its answer and its duration."""
    top = calls.tree.top
    crashed = top.error is not None
    reason, detail = calls.trace.ending or (
        "crash" if crashed else "finished" if calls.tree.whole else "unknown",
        top.error or "",
    )
    given = first(top.attributes, "gen_ai.output.messages", *conventions.OUTPUT)
    # In a graph, the last node's reply is the answer, whichever node that is.
    replies = calls.root_replies if calls.trace.turns else calls.exchanges
    last = replies[-1].reply if replies and not crashed else None
    answer = MessageReader().reply(decoded(calls.trace.find("trace.output") or given)) or last
    seconds = max(top.end - top.start, 0) / 1e9 if calls.tree.whole and top.end else None
    return Ended(
        t=calls.seconds(calls.end),
        reason=reason,
        detail=detail,
        answer=answer.text if answer else "",
        seconds=(working_seconds(calls) or seconds) if calls.trace.timed else None,
    )


def verdict(trace: Trace, options: TraceOptions) -> Verdict | None:
    """Return the judge's verdict, or None if the trace has none."""
    if name := options.success_by:
        return _verdict(trace.scores[name] if name in trace.scores else stated(trace, name))
    if trace.verdict:
        return trace.verdict
    # Only a score counts by default: a `success` in the agent's own output is its own word.
    score = first(trace.scores, "success", text(trace.attributes.get("main_score")))
    return _verdict(stated(trace, "fairpair.success") if score is None else score)


def _verdict(value: Any) -> Verdict | None:
    word = text(value).strip().lower()
    if word in _PASSED or word in _FAILED:
        return Verdict(word in _PASSED)
    try:
        share = 0.5 if word == "p" else float(word)
    except ValueError:
        return None
    return Verdict(share == 1, 100 * share) if 0 <= share <= 1 else None


def _required(trace: Trace, name: str, option: str) -> str:
    value = stated(trace, name)
    if value is None:
        some = ", ".join(sorted(key for key, v in trace.attributes.items() if v is not None)[:12])
        raise BadInput(
            f"{trace.file}: trace {trace.id[:80]} has no attribute {name!r} for {option}. "
            f"Name one that every trace has{f', such as one of: {some}' if some else ''}."
        )
    return text(value)
