"""A coding agent's session, whose threads of messages come from several files, as a trace."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from operator import attrgetter
from typing import Literal

from fairpair.analysis.conventions import is_spawn_tool
from fairpair.events import Message, Tool, ToolCall, Usage
from fairpair.traces import conventions
from fairpair.traces.files.tally import RecordTally
from fairpair.traces.formats.builders.transcript import NOT_LOGGED, Transcript
from fairpair.traces.spans import Span, Trace
from fairpair.traces.values import text

_NO_WORKER = (
    "Some workers' logs are not among the files. Each such worker counts as one model call of "
    "unknown size. Name the whole folder of logs."
)
_NO_ROOT = (
    "Some workers' logs came without their session's own. Each such root counts as one model "
    "call of unknown size. Name the whole folder of logs."
)
_NO_COMPACTION = (
    "Some compactions were logged without their tokens. Each counts as one auxiliary call of "
    "unknown size."
)


@dataclass(eq=False, slots=True)
class ThreadEntry:
    """One step of a thread.

    A `prompt` is a person's or a parent's message, and `context` is one that the runtime wrote.
    An `aside` is a model call beside the thread, and a `summary` replaces the history.
    """

    kind: Literal["prompt", "context", "reply", "result", "aside", "summary", "failure"]
    at: int
    key: str  # the same in every copy of it
    text: str = ""
    id: str = ""  # of a reply, or of the call that a result answers
    calls: list[ToolCall] = field(default_factory=list)
    tools: tuple[Tool, ...] | None = None
    model: str | None = None
    provider: str | None = None
    usage: Usage | None = None
    partial: bool = False  # its output was counted before the reply was over
    is_error: bool = False
    child: str = ""  # the worker that a spawn's result names


@dataclass(eq=False, slots=True)
class Thread:
    """The entries of one agent, or those of them that one file holds."""

    id: str
    role: Literal["root", "worker", "auxiliary"] = "root"
    name: str = ""
    call: str = ""  # the spawn call that started it, if the log says
    alias: str = ""  # another name by which a spawn's result may know it
    entries: list[ThreadEntry] = field(default_factory=list)

    @property
    def goal(self) -> str:
        """Its first prompt."""
        return next((entry.text for entry in self.entries if entry.kind == "prompt"), "")


@dataclass(eq=False, slots=True)
class _ThreadSpawn:
    span: Span
    call: ToolCall
    result: ThreadEntry | None = None
    served: bool = False

    def argument(self, *keys: str) -> str:
        arguments = self.call.parsed() or {}
        return next((text(arguments[key]) for key in keys if arguments.get(key)), "")

    @property
    def goal(self) -> str:
        return self.argument("prompt", "message")

    @property
    def name(self) -> str:
        return self.argument("subagent_type", "agent_type")


def joined(pieces: Iterable[Thread], tally: RecordTally) -> list[Thread]:
    """Return each thread once, oldest first. Of an entry's copies, the earliest is kept."""
    threads: dict[str, Thread] = {}
    for piece in (piece for piece in pieces if piece.entries):
        latest = 0
        for entry in piece.entries:  # A file's order is surer than its times.
            entry.at = latest = max(latest, entry.at)
        if (known := threads.setdefault(piece.id, piece)) is not piece:
            known.entries += piece.entries
            known.name, known.call = known.name or piece.name, known.call or piece.call
    for thread in threads.values():
        thread.entries.sort(key=attrgetter("at"))
    # A worker that inherits the root's history holds copies of it, so the root comes first.
    order = sorted(threads.values(), key=lambda t: (t.role != "root", t.entries[0].at))
    seen: dict[str, ThreadEntry] = {}
    for thread in order:
        for entry in thread.entries:
            kept = seen.setdefault(entry.key, entry)
            kept.tools, kept.child = entry.tools or kept.tools, kept.child or entry.child
            if entry.usage and (not kept.usage or entry.usage.total > kept.usage.total):
                kept.usage, kept.partial = entry.usage, entry.partial
        own = [entry for entry in thread.entries if seen[entry.key] is entry]
        tally.merge("messages that another log holds too", len(thread.entries) - len(own))
        thread.entries = own
    return [thread for thread in order if thread.entries]


def build(trace: Trace, threads: list[Thread], tally: RecordTally, compactions: int) -> None:
    """Give the trace the spans of its threads. `compactions` is how many logged no model call."""
    threads = [thread for thread in threads if any(map(_is_call, thread.entries))]
    if not threads:
        return
    session = _SessionSpans(trace, min(thread.entries[0].at for thread in threads))
    if threads[0].role != "root" and any(thread.role == "worker" for thread in threads):
        tally.note(_NO_ROOT)
        session.root.unlogged()
    for thread in sorted(threads, key=lambda t: (t.role != "root", t.entries[0].at)):
        session.add(thread)
    names = {"", *(name for thread in threads for name in (thread.id, thread.alias))}
    for spawn in session.spawns.values():
        # A spawn that names a known worker, and started none, has resumed that one.
        if (result := spawn.result) and result.child not in names and not spawn.served:
            tally.note(_NO_WORKER)
            worker = session.start(Thread(f"worker {spawn.span.id}", "worker"), spawn, 0)
            worker.unlogged(spawn.goal, result.text)
    for number in range(compactions):
        tally.note(_NO_COMPACTION)
        session.aside(f"compaction {number}", session.root.now).unlogged()


class _SessionSpans:
    def __init__(self, trace: Trace, start: int) -> None:
        self.trace, self.root = trace, Transcript(trace, "session", at=start)
        self.spawns: dict[str, _ThreadSpawn] = {}

    def add(self, thread: Thread) -> None:
        if thread.role == "root":
            self._play(thread, self.root)
            self._label(thread)
        else:
            spawn = self._spawn_of(thread) if thread.role == "worker" else None
            agent = self.start(thread, spawn, thread.entries[0].at)
            if thread.entries[0].kind == "reply":  # Some versions do not log a worker's prompt.
                agent.user(spawn.goal if spawn else NOT_LOGGED)
            self._play(thread, agent)

    def start(self, thread: Thread, spawn: _ThreadSpawn | None, at: int) -> Transcript:
        """A worker may begin while the reply that asks for it is still being written."""
        if spawn:
            spawn.served, at = True, max(at, spawn.span.start + 1)
        name = thread.name or (spawn.name if spawn else "") or "default"
        parent = (spawn or self.root).span.id
        return Transcript(self.trace, thread.id, role=thread.role, name=name, parent=parent, at=at)

    def aside(self, key: str, at: int) -> Transcript:
        aside = self.start(Thread(f"aside {key}", "auxiliary", "auxiliary"), None, at)
        aside.tools = ()  # Its reply is only read as text.
        return aside

    def _spawn_of(self, thread: Thread) -> _ThreadSpawn | None:
        if thread.call in self.spawns:
            return self.spawns[thread.call]
        free = [spawn for spawn in self.spawns.values() if not spawn.served]
        names, goal, at = {thread.id, thread.alias} - {""}, thread.goal, thread.entries[0].at
        named = (spawn for spawn in free if spawn.result and spawn.result.child in names)
        running = (spawn for spawn in free if not spawn.result or spawn.result.at >= at)
        return next(named, None) or next((s for s in running if goal and s.goal == goal), None)

    def _play(self, thread: Thread, agent: Transcript) -> None:
        answered = _answered(thread.entries)
        for entry in thread.entries:
            if entry.kind in ("prompt", "context"):
                agent.user(entry.text, entry.at, turn=entry in answered)
            elif entry.kind == "summary":
                agent.history = [Message("user", entry.text or NOT_LOGGED)]
            elif entry.kind == "aside":
                aside = self.aside(entry.key, min(agent.now, entry.at))
                aside.user(NOT_LOGGED)
                _reply(aside, entry)
            elif entry.kind == "reply":
                agent.tools = entry.tools
                _reply(agent, entry)
                for call in entry.calls:
                    if is_spawn_tool(call.name) and call.id in self.trace.spans:
                        self.spawns.setdefault(
                            call.id, _ThreadSpawn(self.trace.spans[call.id], call)
                        )
            elif entry.kind == "result":
                agent.result(entry.id, entry.text, entry.at, is_error=entry.is_error)
                if entry.id in self.spawns:
                    self.spawns[entry.id].result = entry

    def _label(self, root: Thread) -> None:
        if self.trace.turns:
            self.trace.attributes["trace.input"] = {"instruction": self.trace.turns[0].text}
        last = next(e for e in reversed(root.entries) if _is_call(e) or e.kind == "failure")
        finished = last.kind == "reply" and not last.calls
        self.trace.ending = "finished" if finished else "unknown", ""


def _is_call(entry: ThreadEntry) -> bool:
    return entry.kind in ("reply", "aside")


def _answered(entries: list[ThreadEntry]) -> set[ThreadEntry]:
    """The prompts that begin a turn. A command that never reached the model begins none."""
    found, waiting = set(), None
    for entry in entries:
        if entry.kind == "prompt":
            waiting = entry
        elif entry.kind == "reply" and waiting:
            found.add(waiting)
    return found


def _reply(agent: Transcript, entry: ThreadEntry) -> None:
    agent.reply(
        Message("assistant", entry.text, tuple(entry.calls)),
        entry.at,
        id=entry.id or None,
        model=entry.model,
        usage=entry.usage,
        provider=entry.provider,
        attributes={
            conventions.PARTIAL: entry.partial,
            conventions.UNCACHED: not (entry.usage and entry.usage.cached),
        },
    )
