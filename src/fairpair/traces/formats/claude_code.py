"""Claude Code's session logs, which have a line for each block of a reply."""

import posixpath
import re
from collections.abc import Iterator
from dataclasses import replace

from fairpair.events import Tool, ToolCall
from fairpair.providers import anthropic, fields
from fairpair.providers.fields import string, table, tables
from fairpair.system.jsontext import Json
from fairpair.traces.files.sources import SourceFile
from fairpair.traces.files.tally import RecordTally
from fairpair.traces.formats.builders import threads
from fairpair.traces.formats.builders.threads import Thread, ThreadEntry
from fairpair.traces.spans import Trace
from fairpair.traces.values import nanoseconds, text, whole

TITLE = "Claude Code's session logs"
LISTS = ()
_SPAWN_TOOLS = ("Agent", "Task")
_OWN_TOOLS = (
    *("TodoWrite", "TodoRead", "TaskCreate", "TaskGet", "TaskList", "TaskUpdate"),
    *("TaskOutput", "TaskStop", "AgentOutputTool", "SendMessage", "ListAgents"),
    *("ToolSearch", "Skill", "EnterPlanMode", "ExitPlanMode", "AskUserQuestion"),
)
# Some files hold nothing else.
_BOOKKEEPING = {"summary": "leafUuid", "file-history-snapshot": "snapshot"}
_BOOKKEEPING |= {"queue-operation": "sessionId", "last-prompt": "sessionId"}
_BY_THE_RUNTIME = re.compile(r"\s*(<(local-command|task-notif|bash-|system-rem)|\[Request interr)")
_AUXILIARY = re.compile(r"model-calls|a(compact|prompt_suggestion|side_question)-")
_AGENT_ID = re.compile(r"^agentId: ([\w-]+)", re.MULTILINE)
_TOTALS = ("inputTokens", "outputTokens", "cacheReadInputTokens", "cacheCreationInputTokens")
_CALLS_FILE = "subagents/model-calls/calls.jsonl.record"
_NOTE = (
    "Claude Code leaves some small calls, such as those for titles, out of its logs. Its costs "
    "are at Anthropic's list prices, whoever served the calls and however they were billed."
)


def recognises(record: Json) -> bool:
    """Whether the record is a line of a session's log."""
    is_message = {"type", "sessionId", "isSidechain"} <= record.keys()
    return is_message or _BOOKKEEPING.get(string(record.get("type"))) in record


def read(records: Iterator[Json], source: SourceFile) -> Iterator[Trace]:
    """Yield the file's threads, and the links that join a session to those that copied it."""
    log = _ClaudeLog(source)
    for line in records:
        log.add(line)
    source.tally.note(_NOTE)
    for thread, part in log.homes.items():
        part.pieces.append(thread)
    yield from log.parts.values()


def finish(trace: Trace, tally: RecordTally) -> None:
    """Make the spans of a session, with one model call for all the lines of a reply."""
    pieces = [piece for piece in trace.pieces if isinstance(piece, Thread)]
    found = threads.joined(pieces, tally)
    replies: dict[str, ThreadEntry] = {}
    spawned = {entry.child for thread in found for entry in thread.entries}
    for thread in found:
        thread.entries = list(_whole_replies(thread.entries, replies, tally))
        # Version 2.0 starts agents that only fill the cache, and may leave out their prompt.
        idle = thread.goal == "Warmup" or not (thread.goal or any(e.calls for e in thread.entries))
        if idle and thread.role == "worker" and not thread.call and thread.id not in spawned:
            thread.role = "auxiliary"
    entries = [entry for thread in found for entry in thread.entries]
    summaries = sum(entry.kind == "summary" for entry in entries)
    summaries -= sum(entry.kind == "aside" and entry.text == "compact" for entry in entries)
    summaries -= sum(thread.id.startswith("acompact-") for thread in found)
    threads.build(trace, found, tally, summaries)
    trace.id, trace.own_tools = text(trace.attributes.get("session.id")) or trace.id, _OWN_TOOLS
    stated = max((piece for piece in trace.pieces if isinstance(piece, int)), default=0)
    if stated > sum(entry.usage.total for entry in entries if entry.usage):
        tally.note("In some sessions, Claude Code's own total is above that of the logged calls.")


def _whole_replies(
    entries: list[ThreadEntry], known: dict[str, ThreadEntry], tally: RecordTally
) -> Iterator[ThreadEntry]:
    """Lines with one message id are one reply, unless a gateway gives that id to later ones too."""
    last = None
    for entry in entries:
        reply = known.get(entry.id) if entry.kind == "reply" and entry.id else None
        counts = {each.usage.input for each in (reply, entry) if each and each.usage}
        if reply is None or (reply is not last and len(counts) > 1):
            if entry.kind == "reply":
                known[entry.id] = entry
            last = entry
            yield entry
            continue
        tally.merge("lines that go on with a reply, and repeat its usage")
        if reply is last:
            reply.at = entry.at
        if entry.text not in reply.text:
            reply.text += entry.text
        reply.calls += [call for call in entry.calls if call not in reply.calls]
        if entry.usage and (not reply.usage or entry.usage.total >= reply.usage.total):
            reply.usage = entry.usage
        reply.partial &= entry.partial


class _ClaudeLog:
    def __init__(self, source: SourceFile) -> None:
        self.parts: dict[str, Trace] = {}
        self.homes: dict[Thread, Trace] = {}
        self._source, self._name = source, posixpath.basename(source.path).partition(".jsonl")[0]
        self._threads: dict[tuple[str, str], Thread] = {}
        self._sidechains: dict[str, str] = {}  # the first line of each line's sidechain
        self._spawns: set[str] = set()
        self._shapes: dict[str, tuple[Tool, ...] | None] = {}
        self._tools: dict[str, tuple[Tool, ...] | None] = {}  # by agent
        self._opening = self._model = ""
        self._at = self._count = 0

    def add(self, line: Json) -> None:
        kind, message = line.get("type"), table(line.get("message"))
        attachment = table(line.get("attachment"))
        self._at, self._count = nanoseconds(line.get("timestamp")) or self._at, self._count + 1
        thread = self._thread(line) if "uuid" in line or kind in ("user", "assistant") else None
        key = string(line.get("uuid")) or f"{self._source.key} {self._count}"
        blank = ThreadEntry("context", self._at, key)
        if thread and kind == "assistant":
            thread.entries.append(self._reply(line, message, blank))
        elif thread and kind == "user":
            thread.entries += self._said(line, message.get("content"), blank)
        elif thread and line.get("subtype") == "compact_boundary":
            thread.entries.append(replace(blank, kind="summary"))
        elif thread and attachment.get("type") == "model_call" and "came" in attachment:
            usage, _ = anthropic.usage_of(table(table(attachment["came"]).get("usage")))
            purpose, model = text(attachment.get("source")), self._model or None
            aside = replace(blank, kind="aside", text=purpose, usage=usage, model=model)
            thread.entries.append(replace(aside, provider="anthropic"))
        else:
            self._remember(line, attachment)
            self._source.skip("lines that hold no message")

    def _remember(self, line: Json, attachment: Json) -> None:
        kind, agent = line.get("type"), string(line.get("agentId"))
        if kind == "api-request-shape":
            self._shapes[text(line.get("shapeHash"))] = _tools(table(line.get("shape")))
        elif kind == "api-request":
            self._tools[agent] = self._shapes.get(text(line.get("shapeHash")))
        elif attachment.get("type") == "prompt_snapshot" and "tools" in attachment:
            self._tools[agent] = _tools(attachment)
        elif attachment.get("type") == "model_call":
            self._model = string(table(attachment.get("sent")).get("model"))
        elif kind == "cost-state":
            spent = table(line.get("modelUsage")).values()
            total = sum(whole(table(row).get(key)) or 0 for row in spent for key in _TOTALS)
            self._part(line).pieces.append(total)

    def _part(self, line: Json) -> Trace:
        session = string(line.get("sessionId")) or self._name
        return self.parts.setdefault(session, Trace(id=session))

    def _thread(self, line: Json) -> Thread:
        part, agent = self._part(line), string(line.get("agentId"))
        uuid, parent = string(line.get("uuid")), string(line.get("parentUuid"))
        if not line.get("isSidechain"):
            agent = ""
            self._link(part, uuid, parent)
        elif not agent:  # Before 2.0, workers wrote into the session's own file.
            agent = self._sidechains[uuid] = self._sidechains.get(parent) or uuid or "sidechain"
        # A resumed session changes its id on the way, so a thread goes with its last line's.
        key = "" if agent else self._opening, agent
        if key not in self._threads:
            self._threads[key] = self._worker(agent) if agent else Thread("")
        self.homes[self._threads[key]] = part
        return self._threads[key]

    def _link(self, part: Trace, uuid: str, parent: str) -> None:
        """A resumed or forked session begins with a copy of an opening line of another."""
        opens = bool(uuid) and not (parent and self._opening)
        if opens:
            self._opening = f"line {uuid}"
        if not part.attributes:
            part.part_of, part.attributes = self._opening or None, {"session.id": part.id}
            self._source.follow(f"{self._name}/{_CALLS_FILE}")
        if opens:
            self.parts.setdefault(self._opening, Trace(id=self._opening, part_of=part.id))

    def _worker(self, agent: str) -> Thread:
        about = table(self._source.beside(f"agent-{agent}.meta.json")) if _is_name(agent) else {}
        name, call = string(about.get("agentType")), string(about.get("toolUseId"))
        return Thread(agent, "auxiliary" if _AUXILIARY.match(agent) else "worker", name, call)

    def _reply(self, line: Json, message: Json, blank: ThreadEntry) -> ThreadEntry:
        if message.get("model") == "<synthetic>" or line.get("isApiErrorMessage"):
            self._source.skip("replies that no model wrote, such as an error's message")
            return replace(blank, kind="failure" if line.get("isApiErrorMessage") else "context")
        blocks, reported = tables(message.get("content")), table(message.get("usage"))
        calls = [
            ToolCall(text(b.get("id")), text(b.get("name")), fields.arguments_of(b.get("input")))
            for b in blocks
            if b.get("type") == "tool_use"
        ]
        self._spawns.update(call.id for call in calls if call.name in _SPAWN_TOOLS)
        said = [block for block in blocks if block.get("type") == "text"]
        model = string(message.get("model")) or None
        usage, steps = anthropic.usage_of(reported)
        # Fast mode, and another model's advice, have prices of their own.
        listed = reported.get("speed") != "fast" and all(s.model in (None, model) for s in steps)
        return replace(
            blank,
            kind="reply",
            text=string(message.get("content")) or fields.text_of(said, "assistant"),
            id=string(message.get("id")) or string(line.get("requestId")),
            calls=calls,
            tools=self._tools.get(string(line.get("agentId"))),
            model=model,
            provider="anthropic" if listed else None,
            usage=usage,
            partial=not message.get("stop_reason"),
        )

    def _said(self, line: Json, content: object, blank: ThreadEntry) -> Iterator[ThreadEntry]:
        results = [block for block in tables(content) if block.get("type") == "tool_result"]
        for number, block in enumerate(results):
            call, failed = text(block.get("tool_use_id")), bool(block.get("is_error"))
            shown = fields.text_of(block.get("content"), "tool")
            child = self._child(line, shown, call) if call in self._spawns and not failed else ""
            key = f"{blank.key} {number}"
            yield ThreadEntry("result", blank.at, key, shown, call, is_error=failed, child=child)
        if not results:
            said = fields.text_of(content, "user")
            origin = table(line.get("origin")).get("kind")
            runtime = line.get("isMeta") or line.get("isCompactSummary")
            runtime = runtime or origin == "task-notification" or _BY_THE_RUNTIME.match(said)
            yield replace(blank, kind="context" if runtime else "prompt", text=said)

    def _child(self, line: Json, result: str, call: str) -> str:
        """The result's own token count is only the worker's last call, so its log is read."""
        named = _AGENT_ID.findall(result)
        agent = string(table(line.get("toolUseResult")).get("agentId")) or "".join(named[-1:])
        if _is_name(agent):
            file = f"agent-{agent}.jsonl"
            self._source.follow(f"{self._name}/subagents/{file}")
            self._source.follow(file)
        return agent or call


def _is_name(agent: str) -> bool:
    return bool(re.fullmatch(r"[\w-]{1,100}", agent))


def _tools(holder: Json) -> tuple[Tool, ...] | None:
    listed = holder.get("tools")
    names = (fields.name_of(tool) for tool in tables(listed))
    return tuple(Tool(name) for name in names if name) if isinstance(listed, list) else None
