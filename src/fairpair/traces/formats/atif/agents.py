"""The steps of an episode's ATIF trajectories, as the transcripts of its agents."""

from collections import defaultdict
from dataclasses import dataclass, field
from typing import Literal

from fairpair.events import Message
from fairpair.providers.fields import string, table, tables
from fairpair.system import limits
from fairpair.system.jsontext import Json
from fairpair.traces.conventions import UNCACHED
from fairpair.traces.files.tally import RecordTally
from fairpair.traces.formats.atif import atif_steps
from fairpair.traces.formats.atif.atif_steps import content_of, is_copy, message_of, results_of
from fairpair.traces.formats.atif.harbor import PROVIDER
from fairpair.traces.formats.atif.totals import (
    is_fully_counted,
    mark_shortfall,
    with_total,
    without_zeros,
)
from fairpair.traces.formats.builders.transcript import Transcript
from fairpair.traces.spans import BrokenTrace, Trace
from fairpair.traces.values import nanoseconds, says_uncached, text, whole

_Role = Literal["root", "worker", "auxiliary"]
_NEVER = 2**63


@dataclass(eq=False, slots=True)
class Document:
    """A trajectory, with the keys of the files that it refers to, by the paths that it gives."""

    key: str
    trajectory: Json
    files: dict[str, str] = field(default_factory=dict)


@dataclass(eq=False, slots=True)
class _OpenAgent:
    transcript: Transcript
    document: Document
    role: _Role
    depth: int
    ends: list[int] = field(default_factory=list)  # of its subagents
    sidechains: list[Document] = field(default_factory=list)  # those that no call has started yet


class AgentReader:
    """Reads the first of a trace's documents, and each other one where it is referred to."""

    def __init__(self, trace: Trace, tally: RecordTally) -> None:
        self._trace, self._tally = trace, tally
        self._documents: list[Document] = trace.pieces
        self._done: set[int] = set()
        self._missing: set[str] = set()
        self._agents = 0

    def read(self) -> None:
        """Add the spans of every agent to the trace."""
        root = self._run(self._documents[0], "root", None, None)
        for document in self._documents:
            if id(document.trajectory) not in self._done:
                self._run(document, "worker", root, None)
        every = (each for d in self._documents for each in atif_steps.embedded(d.trajectory))
        mark_shortfall(self._trace, every, self._tally)

    def _run(
        self,
        document: Document,
        role: _Role,
        above: _OpenAgent | None,
        call: str | None,
        lost: bool = False,
    ) -> _OpenAgent:
        depth = above.depth + 1 if above else 0
        if depth > 2 * limits.WORKER_DEPTH:
            raise BrokenTrace(f"its subagents are nested more than {depth - 1} deep.")
        self._agents += 1
        steps, described = document.trajectory["steps"], table(document.trajectory.get("agent"))
        times = (nanoseconds(step.get("timestamp")) for step in steps if not is_copy(step))
        told = table(described.get("extra")).get("role")
        transcript = Transcript(
            self._trace,
            str(self._agents),
            role="auxiliary" if above and told == "auxiliary" else role,
            name=text(described.get("name")),
            parent=above.transcript.span_of(call) if above else None,
            at=max(next(times, None) or 0, above.transcript.now if above else 0),
        )
        agent = _OpenAgent(transcript, document, role, depth)
        if lost:
            transcript.unlogged()
        segment = None if lost else document
        while segment and id(segment.trajectory) not in self._done:
            agent.document = segment
            self._segment(agent)
            segment = self._continuation(agent)
            transcript.history = []
        if above:
            above.ends.append(transcript.now)
        return agent

    def _continuation(self, agent: _OpenAgent) -> Document | None:
        document = agent.document
        path = string(document.trajectory.get("continued_trajectory_ref"))
        found = next((d for d in self._documents if d.key == document.files.get(path)), None)
        if path and not found:
            self._tally.skip("continuations that are missing, with their spend", place=path[:200])
            agent.transcript.unlogged()
        return found

    def _segment(self, agent: _OpenAgent) -> None:
        trajectory = agent.document.trajectory
        self._done.add(id(trajectory))
        agent.transcript.tools = atif_steps.tools_of(trajectory)
        steps, folded = self._without_sidechains(agent), is_fully_counted(trajectory)
        steps = steps if folded else list(map(without_zeros, steps))
        if len(self._documents) == 1 and (summed := with_total(steps, trajectory)):
            steps, self._trace.summed = summed, True
        for step, following in zip(steps, [*steps[1:], {}], strict=False):
            self._step(agent, step, nanoseconds(following.get("timestamp")) or _NEVER, folded)
        for child in tables(trajectory.get("subagent_trajectories")):
            if id(child) not in self._done:
                self._run(Document("", child, agent.document.files), "worker", agent, None)

    def _without_sidechains(self, agent: _OpenAgent) -> list[Json]:
        """Harbor puts the steps of Claude Code's subagents among those of their parent."""
        own, chains, unnamed = [], defaultdict(list), 0
        for step in agent.document.trajectory["steps"]:
            extra = table(step.get("extra"))
            if extra.get("is_sidechain") is True and agent.role == "root":
                unnamed += step.get("source") == "user"
                chains[text(extra.get("agent_id")) or unnamed].append(step)
            else:
                own.append(step)
        model = table(agent.document.trajectory.get("agent")).get("model_name")
        for steps in chains.values():
            child = {"agent": {"name": "subagent", "model_name": model}, "steps": steps}
            self._documents.append(document := Document("", child))
            agent.sidechains.append(document)
        return own

    def _step(self, agent: _OpenAgent, step: Json, until: int, folded: bool) -> None:
        transcript, message = agent.transcript, message_of(step)
        at = nanoseconds(step.get("timestamp"))
        if is_copy(step):
            transcript.history += atif_steps.messages_of(step)
            self._tally.merge("steps that were copied from another trajectory")
            return
        managed = table(table(step.get("extra")).get("context_management"))
        if message.speaker == "assistant":
            self._trace.timed &= at is not None
            self._reply(agent, step, message, at, folded)
        elif message.speaker == "user":
            # After a compaction, the runtime writes the message that takes the work up again.
            is_person = not self._trace.turns or _follows_an_answer(transcript.history)
            transcript.user(message.text, at, turn=is_person)
        elif managed.get("boundary") == "replace":
            transcript.history = [m for m in transcript.history[:1] if m.speaker == "system"]
        elif not results_of(step):
            transcript.system(message.text)
        self._observe(agent, step, message, until)

    def _reply(
        self, agent: _OpenAgent, step: Json, said: Message, at: int | None, folded: bool
    ) -> None:
        calls, usage = whole(step.get("llm_call_count")), atif_steps.usage_of(step)
        # Harbor counts the messages that Claude Code writes itself, such as an error's.
        if (
            calls == 0
            or step.get("model_name") == "<synthetic>"
            or (calls is None and usage is None and folded)
        ):
            self._tally.merge("agent steps that are no model call of their own")
            agent.transcript.advance(at)
            agent.transcript.add_reply(said)
            return
        self._trace.summed |= (calls or 0) > 1
        self._tally.merge("model calls that one step adds up", max((calls or 1) - 1, 0))
        model = atif_steps.model_of(step, agent.document.trajectory) or ""
        provider, slash, bare = model.partition("/")
        provider = provider if slash else string(self._trace.attributes.get(PROVIDER))
        agent.transcript.reply(
            said,
            at,
            model=(bare if slash else model) or None,
            # A public price may depend on the size of one prompt, which a sum does not tell.
            provider=None if self._trace.summed else provider or None,
            usage=usage,
            cost=table(step.get("metrics")).get("cost_usd"),
            attributes={UNCACHED: says_uncached(step.get("metrics"))},
        )

    def _observe(self, agent: _OpenAgent, step: Json, message: Message, until: int) -> None:
        results, asked = results_of(step), [call.id for call in message.tool_calls]
        named = {text(result.get("source_call_id")) for result in results}
        waiting = [call for call in asked if call not in named]
        shown: dict[str | None, list[Json]] = defaultdict(list)
        for result in results:
            # A result that names no call is for the next one that has none, or else for the last.
            call = text(result.get("source_call_id")) or next(iter(waiting or asked[-1:]), None)
            waiting = [other for other in waiting if other != call]
            shown[call].append(result)
            role: _Role = "auxiliary" if message.speaker == "system" else "worker"
            for ref in tables(result.get("subagent_trajectory_ref")):
                self._follow(agent, ref, role, call)
        for asking in message.tool_calls if agent.sidechains else ():
            given = list((asking.parsed() or {}).values())
            goals = (
                d for d in agent.sidechains if d.trajectory["steps"][0].get("message") in given
            )
            if chain := next(goals, None):
                agent.sidechains.remove(chain)
                self._run(chain, "worker", agent, asking.id)
        at = max((end for end in agent.ends if end < until), default=None)
        for call, parts in shown.items():
            said = "\n".join(filter(None, (content_of(part.get("content")) for part in parts)))
            if call:
                failed = any(atif_steps.result_message(part).is_error for part in parts)
                agent.transcript.result(call, said, at, is_error=failed)
            elif said:
                agent.transcript.user(said, at, turn=False)
        # One observation, such as a terminal's screen, may answer all the calls of a step.
        for call in waiting if "" in named else ():
            agent.transcript.result(call, "", at)
        if at and at > agent.transcript.now:
            agent.transcript.advance(at)

    def _follow(self, agent: _OpenAgent, ref: Json, role: _Role, call: str | None) -> None:
        above, path = agent.document, string(ref.get("trajectory_path"))
        inside = tables(above.trajectory.get("subagent_trajectories"))
        candidates = [*(Document("", child, above.files) for child in inside), *self._documents[1:]]
        key = "trajectory_id" if ref.get("trajectory_id") else "session_id"
        by_id = [d for d in candidates if ref.get(key) and d.trajectory.get(key) == ref[key]]
        by_path = [d for d in candidates if d.key == above.files.get(path)]
        found = by_path or by_id
        if not found:
            if (place := path or text(ref.get(key))) not in self._missing:
                self._missing.add(place)
                reason = "subagent trajectories that are missing, with their spend"
                self._tally.skip(reason, place=place[:200])
                empty = Document("", {"agent": {"name": "missing"}, "steps": []})
                self._run(empty, role, agent, call, lost=True)
        elif id(found[0].trajectory) not in self._done:
            self._run(found[0], role, agent, call)
            if key == "trajectory_id":  # It may be both embedded and in a file.
                self._done.update(id(other.trajectory) for other in by_id)


def _follows_an_answer(history: list[Message]) -> bool:
    return bool(history) and history[-1].speaker == "assistant"
