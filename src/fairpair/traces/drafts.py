"""Cases drafted from traces: what was asked, and the calls that its good runs have in common."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path
from typing import Any

from fairpair.analysis import texts
from fairpair.analysis.conventions import is_lookup
from fairpair.analysis.function_tools import reads_as_error
from fairpair.analysis.roles import attribute
from fairpair.analysis.team import Team
from fairpair.analysis.timeline import Timeline
from fairpair.events.masks import MASK
from fairpair.events.redact import redact
from fairpair.events.secrets import SecretKeys
from fairpair.spec.case import Step
from fairpair.spec.manifest import digest_of
from fairpair.spec.solution import escaped
from fairpair.system import globs, masking, variables
from fairpair.system.jsontext import Json
from fairpair.system.secret_forms import secrets_in_text
from fairpair.traces.episodes import NO_CALL, TracedEpisode, episodes_of
from fairpair.traces.episodes.calls import USUAL_OWN_TOOLS
from fairpair.traces.files.tally import RecordTally
from fairpair.traces.options import TraceOptions

_PROSE_WORDS = 5  # A model words a longer argument anew each time.
_SOURCES = 5
_ANSWER_CHARACTERS = 500
# What smolagents writes around a task.
_FRAMING = re.compile(r"\ANew task:\n|\nNow proceed and carry out this plan\.\Z")


@dataclass(frozen=True, slots=True)
class Drafts:
    """The rows of a case file, and what became of the traces."""

    rows: list[Json]
    traces: int
    left_out: int  # with no instruction, or with no model call and no tool call
    notes: list[str]  # on records and files that were skipped or merged


@dataclass(frozen=True, slots=True)
class _TracedRun:
    """One trace, with its secrets masked."""

    source: str
    name: str | None  # of its case, if the trace gives one
    instruction: str
    answer: str
    passed: bool | None
    calls: list[Step]  # those that did not end in an error
    declined: bool  # its model had tools, and asked for none
    later_turns: bool
    brief: str | None  # of its simulated user, who words the instruction anew each time
    reference: list[Step] | None  # the calls that its benchmark expects


def draft_cases(
    sources: Sequence[str], options: TraceOptions, secret_keys: Sequence[str]
) -> Drafts:
    """Return a draft for each distinct instruction in the traces, the most frequent first."""
    tally = RecordTally()
    runs = [_run(each, options, secret_keys) for each in episodes_of(sources, options, tally)]
    groups: dict[tuple[str | None, str], list[_TracedRun]] = defaultdict(list)
    for run in (run for run in runs if run.instruction):
        groups[run.name, _wording(run.brief or run.instruction)].append(run)
    names = Counter(name for name, _ in groups)
    rows = [
        _row(group, name if name and names[name] == 1 else _new_id(name, wording))
        for (name, wording), group in sorted(groups.items(), key=lambda item: -len(item[1]))
    ]
    traces = len(runs) + tally.skipped[NO_CALL]
    return Drafts(rows, traces, traces - sum(map(len, groups.values())), tally.notes()[1:])


def _run(episode: TracedEpisode, options: TraceOptions, secret_keys: Sequence[str]) -> _TracedRun:
    raw = Timeline(episode.events)
    replies = (call.response.message for call in raw.model_calls if call.response)
    given = [call.parsed() for reply in replies if reply for call in reply.tool_calls]
    given += [call.arguments for call in raw.domain_calls]
    prose = texts.values([raw.case.instruction, raw.ended.answer, given])
    secrets = sorted({s for text in prose for s in secrets_in_text(text)}, key=len, reverse=True)
    timeline = Timeline(redact(episode.events, secret_keys))
    team, keys = attribute(timeline), SecretKeys(secret_keys)

    def hidden(value: Any) -> Any:
        if isinstance(value, dict):
            # A secret figure's mask is a figure, and would pass for an argument.
            return {k: variables.MASK if k in keys else hidden(v) for k, v in value.items()}
        if isinstance(value, list):
            return list(map(hidden, value))
        for secret in secrets if isinstance(value, str) else ():
            value = value.replace(secret, variables.MASK)
        return value

    verdict = timeline.judged and timeline.judged.verdict
    unfinished = timeline.ended.reason not in ("finished", "unknown")
    outline, stated = episode.outline, episode.calls and episode.calls.trace.case
    by_name = options.pair_by != "instruction" if options.pair_by else outline.names_case
    asks = [ask for agent in team.agents for ask in agent.asks]
    equipped = any(call.request.tools for call in timeline.model_calls)
    calls = _asked(team, timeline, options) if "tool_calls" in outline.gaps else _made(timeline)
    return _TracedRun(
        source=masking.masked(f"{Path(outline.file).name} {outline.trace}"),
        name=hidden(timeline.case.world_id)[:150] if by_name else None,
        instruction=_FRAMING.sub("", hidden(timeline.case.instruction)).strip(),
        answer=hidden(timeline.ended.answer),
        passed=verdict.success if verdict else False if unfinished else None,
        calls=[Step(tool=tool, args=hidden(arguments)) for tool, arguments in calls],
        declined=equipped and not asks and not timeline.domain_calls,
        later_turns=_has_later_turns(team),
        brief=hidden(stated.user) if stated else None,
        reference=[Step(tool=s.tool, args=hidden(s.args)) for s in stated.solution or ()]
        if stated
        else None,
    )


def _made(timeline: Timeline) -> Iterator[tuple[str, Json]]:
    for call in timeline.domain_calls:
        if not call.response or (call.succeeded and not reads_as_error(call.response.text)):
            yield call.request.name, call.request.arguments


def _asked(team: Team, timeline: Timeline, options: TraceOptions) -> Iterator[tuple[str, Json]]:
    """With no span for any tool, the replies show the calls."""
    own = (*timeline.started.spawn_tools, *USUAL_OWN_TOOLS, *options.own_tools)
    spawning = {spawn.ask for spawn in team.spawns}
    asks = (ask for agent in team.agents for ask in agent.asks if ask not in spawning)
    for ask in sorted(asks, key=lambda ask: ask.model_call.event):
        sound = not globs.matches(ask.call.name, own) and not reads_as_error(ask.result or "")
        if sound and (arguments := ask.call.parsed()) is not None:
            yield ask.call.name, arguments


def _has_later_turns(team: Team) -> bool:
    """Whether a user answered the root, as in a conversation."""
    lasts = (root.model_calls[-1].request.messages for root in team.with_role("root"))
    return any(
        one.speaker == "assistant" and not one.tool_calls and other.speaker == "user"
        for messages in lasts
        for one, other in pairwise(messages)
    )


def _wording(instruction: str) -> str:
    return " ".join(MASK.sub("", instruction).casefold().split()).rstrip(".!? ")


def _new_id(name: str | None, wording: str) -> str:
    slug = name or re.sub(r"\W+", "-", wording[:200]).strip("-")[:32].rstrip("-") or "case"
    return f"{slug}-{digest_of(wording)[:8]}"


def _row(runs: Sequence[_TracedRun], case_id: str) -> Json:
    good = [run for run in runs if run.passed] or [run for run in runs if run.passed is None]
    shortest = min(good or runs, key=lambda run: len(run.calls))
    expected = _expectations(good, shortest) if good else {}
    doubts = list(_doubts(runs, good, expected))
    if shortest.reference is not None:
        steps = [{"tool": step.tool, "args": step.args} for step in shortest.reference]
        expected = {k: v for k, v in {"user": shortest.brief, "solution": steps}.items() if v}
        doubts = ["The user's brief and the solution are the benchmark's own."]
    data = {
        "review": doubts,
        "recorded_answer": shortest.answer[:_ANSWER_CHARACTERS] if good else None,
        "runs": len(runs),
        "traces": [run.source for run in runs[:_SOURCES]],
    }
    head = {"id": case_id, "draft": True, "instruction": shortest.instruction}
    return head | expected | {"data": {key: value for key, value in data.items() if value}}


def _expectations(good: Sequence[_TracedRun], shortest: _TracedRun) -> Json:
    if all(run.declined for run in good):
        return {"effect": "none"}
    called = [{step.tool for step in run.calls} for run in good]
    in_order = dict.fromkeys(step.tool for step in shortest.calls)
    shared = [tool for tool in in_order if all(tool in tools for tools in called)]
    found: Json = {"required_tools": shared}
    if shared:
        # A write is what the instruction was for, even if a look at its result came after it.
        steps = [step for step in shortest.calls if step.tool in shared]
        main = next((step for step in reversed(steps) if not is_lookup(step.tool)), steps[-1])
        found |= {"expected_tool": main.tool, "expected_args": _agreed(main, good)}
    if not any(_is_masked(step.args) for step in shortest.calls):
        found["solution"] = [{"tool": s.tool, "args": escaped(s.args)} for s in shortest.calls]
    return {key: value for key, value in found.items() if value}


def _agreed(main: Step, runs: Sequence[_TracedRun]) -> Json:
    """The arguments that one call in every run has too, less secrets and prose."""
    agreed = {
        key: value
        for key, value in main.args.items()
        if value is not None and not _is_masked(value) and not _is_prose(value, runs[0])
    }
    for run in runs:
        alike = (
            {key: value for key, value in agreed.items() if step.args.get(key) == value}
            for step in run.calls
            if step.tool == main.tool
        )
        agreed = max(alike, key=len)
    return agreed


def _is_masked(value: Any) -> bool:
    return any(MASK.search(text) for text in texts.values(value))


def _is_prose(value: Any, run: _TracedRun) -> bool:
    long = (text for text in texts.values(value) if len(text.split()) > _PROSE_WORDS)
    return any(not texts.holds(run.instruction, text) for text in long)


def _doubts(
    runs: Sequence[_TracedRun], good: Sequence[_TracedRun], expected: Json
) -> Iterator[str]:
    if not good:
        yield "Every run failed, so nothing is expected. Say what should happen."
    elif not expected.keys() - {"solution"}:
        yield "No call is common to its runs, so nothing is expected. Say what should happen."
    elif good[0].passed is None:
        yield "No judge passed these runs. Check that the agent did the right thing."
    if expected.get("effect") == "none":
        yield "The agent called no tool, so any call now fails the case. Check that this is meant."
    if len({frozenset(step.tool for step in run.calls) for run in good}) > 1 and expected:
        yield "Its runs called different tools. Only those that all of them called are required."
    if any(_is_masked(run.instruction) for run in runs):
        yield "A secret in the instruction was masked. Put a test value in its place."
    if any(run.later_turns for run in runs):
        yield "A later user message followed a reply. Check that the instruction says enough."
