"""Codex's rollouts: one file for each thread, with running totals of its tokens."""

import re
from collections.abc import Iterator
from dataclasses import replace

from fairpair.events import ToolCall, Usage
from fairpair.providers import fields
from fairpair.providers.fields import string, table, tables
from fairpair.system.jsontext import Json
from fairpair.traces.files.sources import SourceFile
from fairpair.traces.files.tally import RecordTally
from fairpair.traces.formats.builders import threads
from fairpair.traces.formats.builders.threads import Thread, ThreadEntry
from fairpair.traces.spans import BrokenTrace, Trace
from fairpair.traces.values import decoded, first, nanoseconds, text, whole

TITLE = "Codex's rollouts"
LISTS = ()
_OWN_TOOLS = (
    *("wait", "wait_agent", "close_agent", "resume_agent", "interrupt_agent", "list_agents"),
    *("send_input", "send_message", "followup_task"),
    *("update_plan", "request_user_input", "tool_search"),
)
_CALLS = ("function_call", "custom_tool_call", "local_shell_call", "tool_search_call")
_COUNTS = (
    "input_tokens",
    "output_tokens",
    "cached_input_tokens",
    "reasoning_output_tokens",
    "cache_write_input_tokens",
)
_BY_THE_RUNTIME = re.compile(r"\s*(<(\w+)[^>]*>.*</\2>\s*|# AGENTS\.md instructions.*)", re.DOTALL)
_TIMED_ID = re.compile(r"[0-9a-f]{8}-[0-9a-f]{4}(?=-7)")  # the clock in a UUID of version 7
_PAUSE = 200_000_000  # nanoseconds. Lines that are being copied come faster.
_NO_MESSAGE = "lines that hold no message"
_INTERRUPTED = "Some turns were interrupted. Codex does not log a model call that was under way."
_NOTE = "Codex's costs are at the provider's list prices, however the calls were billed."
_COUNTED = "token counts that repeat an earlier one"


def recognises(record: Json) -> bool:
    """Whether the record is a line of a rollout."""
    kinds = ("session_meta", "turn_context", "response_item", "event_msg")
    return record.get("type") in kinds and "payload" in record


def read(records: Iterator[Json], source: SourceFile) -> Iterator[Trace]:
    """Yield the file's thread, as a part of its parent's trace if it has a parent."""
    head = next(records, {})
    about = table(head.get("payload"))
    if head.get("type") != "session_meta" or not string(about.get("id")):
        raise BrokenTrace("its first line is no session_meta with an id. Give the whole rollout.")
    origin = table(about.get("source")).get("subagent")
    spawn = table(table(origin).get("thread_spawn"))
    about = spawn | {key: value for key, value in about.items() if value is not None}
    parent = string(about.get("parent_thread_id"))
    thread = Thread(about["id"], alias=string(about.get("agent_path")))
    if origin or parent:
        thread.role = "worker" if spawn or origin in (None, "review") else "auxiliary"
        thread.name = text(first(about, "agent_role", "agent_type")) or string(origin)
    copied = _CopiedLines(about, nanoseconds(head.get("timestamp")) or 0)
    rollout = _Rollout(thread, string(about.get("model_provider")) or "openai", source)
    for line in records:
        is_copy = copied.holds(line)
        other = line.get("type") == "session_meta" and table(line.get("payload")).get("id")
        if other and other != thread.id and not is_copy:
            raise BrokenTrace("it holds several rollouts. Give each its own file.")
        rollout.add(line, is_copy)
    source.tally.note(_NOTE)
    attributes = {} if parent else {"session.id": thread.id}
    yield Trace(id=thread.id, part_of=parent or None, pieces=[thread], attributes=attributes)


def finish(trace: Trace, tally: RecordTally) -> None:
    """Make the spans of a thread and of those that it spawned."""
    found = threads.joined(trace.pieces, tally)
    entries = (entry for thread in found for entry in thread.entries)
    threads.build(trace, found, tally, sum(e.kind == "summary" and not e.id for e in entries))
    trace.own_tools = _OWN_TOOLS


class _CopiedLines:
    """A forked thread begins with a copy of its parent's lines, token counts and all."""

    def __init__(self, about: Json, at: int) -> None:
        self._id, self._last = about["id"], at
        self._born = nanoseconds(about.get("timestamp")) or 0
        self._own_from = whole(about.get("subagent_history_start_ordinal"))
        self._copying = bool(about.get("forked_from_id")) and not about.get("history_base")
        self._may_copy = bool(about.get("forked_from_id") or about.get("depth"))
        self._dated = self._over = False

    def holds(self, line: Json) -> bool:
        payload, at = table(line.get("payload")), nanoseconds(line.get("timestamp")) or self._last
        if self._own_from is not None and (ordinal := whole(line.get("ordinal"))) is not None:
            return ordinal < self._own_from
        if self._over:
            return False
        paused, self._last = at - max(self._last, self._born) > _PAUSE, at
        begins = payload.get("type") == "task_started" or line.get("type") == "turn_context"
        turn, born = _TIMED_ID.match(string(payload.get("turn_id"))), _TIMED_ID.match(self._id)
        if line.get("type") == "session_meta":
            self._copying = self._may_copy = self._copying or payload.get("id") != self._id
        elif not self._may_copy:
            self._over = True
        elif begins and turn and born:
            self._copying = self._dated = turn[0] < born[0]
            self._over = not self._copying
        elif paused and not self._dated:
            self._copying, self._over = False, True
        return self._copying or (self._may_copy and at < self._born)


class _Rollout:
    """Cuts a thread's items into replies. Older versions write a reply's tokens before it."""

    def __init__(self, thread: Thread, provider: str, source: SourceFile) -> None:
        self._thread, self._provider, self._source = thread, provider, source
        self._reply: ThreadEntry | None = None  # the one that the next item belongs to
        self._total: list[int] | None = None
        self._model: str | None = None
        self._listed = True  # A faster or a slower tier has other prices.
        self._recorded = False  # whether each reply has a record of its own
        self._at = self._count = 0

    def add(self, line: Json, copied: bool) -> None:
        kind, payload = line.get("type"), table(line.get("payload"))
        event = payload.get("type") if kind == "event_msg" else None
        self._at, self._count = nanoseconds(line.get("timestamp")) or self._at, self._count + 1
        if kind == "turn_context":
            self._model, self._reply = string(payload.get("model")) or self._model, None
        settings = payload if kind == "turn_context" else table(payload.get("thread_settings"))
        if "service_tier" in settings:
            self._listed = settings["service_tier"] in (None, "default", "auto")
        usage = self._growth(table(payload.get("info"))) if event == "token_count" else None
        if copied:
            self._source.merge("lines that a fork copied from its parent")
        elif kind == "token_usage_record":
            self._recorded = True
            self._bill(_usage(_counts(payload.get("usage"))), payload)
        elif usage and not self._recorded:
            self._bill(usage, {})
        elif event == "token_count":
            self._source.merge(_COUNTED)
        elif kind == "response_item":
            self._item(payload)
        elif kind == "compacted":
            self._compacted(payload)
        else:
            if event == "turn_aborted":
                self._source.tally.note(_INTERRUPTED)
            if event in ("error", "turn_aborted") or (event and payload.get("error")):
                self._enter(ThreadEntry("failure", 0, ""))
            elif event == "task_started":  # An older version may have resumed the thread.
                self._reply, self._recorded = None, False
            self._source.skip(_NO_MESSAGE)

    def _enter(self, entry: ThreadEntry) -> ThreadEntry:
        entry.at, entry.key = self._at, f"{self._thread.id} {self._at} {self._count}"
        self._thread.entries.append(entry)
        return entry

    def _new_reply(self) -> ThreadEntry:
        provider = self._provider if self._listed else None
        return self._enter(ThreadEntry("reply", 0, "", model=self._model, provider=provider))

    def _growth(self, info: Json) -> Usage | None:
        """What a running total has grown by. It starts anew when some versions resume."""
        total, last = _counts(info.get("total_token_usage")), _counts(info.get("last_token_usage"))
        before, self._total = self._total, total or self._total
        if total is None or total == before:
            return None
        grown = [now - then for now, then in zip(total, before or total, strict=True)]
        if before and total != last and min(grown) >= 0:
            return _usage(grown)
        return _usage(last or total)

    def _bill(self, usage: Usage | None, record: Json) -> None:
        waiting = self._reply if self._reply and not self._reply.usage else None
        reply = waiting or self._new_reply()
        reply.usage, reply.id = usage, string(record.get("response_id"))
        reply.model = string(record.get("model")) or reply.model
        self._reply = None if waiting or record else reply

    def _item(self, item: Json) -> None:
        kind, role = string(item.get("type")), item.get("role")
        if kind.endswith("_output"):
            self._result(item)
        elif kind == "agent_message" or (kind == "message" and role != "assistant"):
            parts = (first(p, "text", "encrypted_content") for p in tables(item.get("content")))
            said = "".join(map(string, parts))
            by_person = role == "user" and not _BY_THE_RUNTIME.fullmatch(said)
            self._enter(ThreadEntry("prompt" if by_person else "context", 0, "", said))
            self._reply = None
        elif kind in ("message", "reasoning") or kind.endswith("_call"):
            reply = self._reply = self._reply or self._new_reply()
            if not reply.usage:
                reply.at = self._at
            reply.text += fields.text_of(item.get("content"), "assistant") * (kind == "message")
            reply.calls += [_call(item, kind)] if kind in _CALLS else []
        else:
            self._source.skip(_NO_MESSAGE)

    def _result(self, item: Json) -> None:
        output, call = item.get("output"), text(item.get("call_id"))
        shown = fields.text_of(table(output).get("content", output), "tool")
        told = table(decoded(shown)) if len(shown) < 1000 else {}
        child = text(first(told, "agent_id", "task_name"))
        self._enter(ThreadEntry("result", 0, "", shown, call, child=child))

    def _compacted(self, payload: Json) -> None:
        summary = string(payload.get("message"))
        last = (self._thread.entries or [ThreadEntry("context", 0, "")])[-1]
        named = bool(last.id) and last.id == payload.get("compaction_response_id")
        wrote = last.kind == "reply" and not last.calls and (named or last.text in summary)
        if wrote:
            self._thread.entries[-1] = replace(last, kind="aside")
        self._enter(ThreadEntry("summary", 0, "", summary, last.key if wrote else ""))
        self._reply = None


def _call(item: Json, kind: str) -> ToolCall:
    given = first(item, "arguments", "action")
    arguments = {"input": item["input"]} if given is None and "input" in item else given
    name = string(item.get("name")) or kind.removesuffix("_call")
    if (space := text(item.get("namespace"))).startswith("mcp__"):
        name = f"{space.removesuffix('__')}__{name}"
    return ToolCall(text(first(item, "call_id", "id")), name, fields.arguments_of(arguments))


def _counts(value: object) -> list[int] | None:
    return [whole(value.get(key)) or 0 for key in _COUNTS] if isinstance(value, dict) else None


def _usage(counts: list[int] | None) -> Usage | None:
    return fields.billed(*counts) if counts else None
