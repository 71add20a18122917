"""Lines as Claude Code and Codex write them, and what an audit makes of a folder of them."""

import json
from itertools import count

from fairpair.traces.audit import audit_traces
from fairpair.traces.audit.spend import added
from fairpair.traces.options import TraceOptions


def write(path, records):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text("".join(json.dumps(record) + "\n" for record in records))
    return path


def audit(*paths, **choices):
    return audit_traces(list(map(str, paths)), TraceOptions(**choices))


def spend(audited, by_name=False):
    return added((row for rows in audited.spend.values() for row in rows), by_name)


def by_role(audited):
    """Each role's model calls, input tokens and output tokens."""
    return {r.role: (r.model_calls, r.input_tokens, r.output_tokens) for r in spend(audited)}


def columns(audited, *names):
    return [tuple(row[name] for name in names) for row in audited.rows()]


def clock(second):
    return f"2026-03-01T10:{int(second // 60):02}:{second % 60:06.3f}Z"


class Claude:
    """One thread of a session. Each line comes a second after the last."""

    def __init__(self, session="s", agent=None, at=0, **marks):
        self.lines, self.at, self.name = [], at, agent or session
        self.marks = {"sessionId": session, "isSidechain": bool(agent), "agentId": agent} | marks
        self.numbers = count()

    def line(self, kind, **more):
        self.at += 1
        parent = self.lines[-1].get("uuid") if self.lines else None
        head = {"type": kind, "uuid": f"{self.name}-{next(self.numbers)}", "parentUuid": parent}
        self.lines.append(head | self.marks | {"timestamp": clock(self.at)} | more)
        return self

    def user(self, content, **more):
        return self.line("user", message={"role": "user", "content": content}, **more)

    def reply(self, fresh, output, *blocks, final=True, id=None):
        """A line for each block. Only the last has the whole output count, if any has."""
        id = id or f"msg-{self.name}-{len(self.lines)}"
        for block in blocks:
            over = final and block is blocks[-1]
            usage = {"input_tokens": fresh, "cache_read_input_tokens": 1000}
            usage["output_tokens"] = output if over else 1
            content = {"type": "text", "text": block} if isinstance(block, str) else block
            message = {"id": id, "model": "claude-sonnet-4-5", "content": [content], "usage": usage}
            self.line("assistant", message=message | {"stop_reason": "end_turn" if over else None})
        return self

    def result(self, call, said, agent=None, **more):
        block = {"type": "tool_result", "tool_use_id": call, "content": said} | more
        return self.user([block], toolUseResult={"agentId": agent, "totalTokens": 7})


def use(call, name, **arguments):
    return {"type": "tool_use", "id": call, "name": name, "input": arguments}


def timed_id(second):
    return f"01900000-{second:04x}-7000-8000-000000000000"


class Codex:
    """One rollout, as versions with running totals write it."""

    def __init__(self, at=0, **about):
        self.lines, self.at, self.id, self.total = [], at, timed_id(at), [0, 0]
        self.line("session_meta", id=self.id, timestamp=clock(at), model_provider="openai", **about)

    def line(self, kind, **payload):
        self.lines.append({"timestamp": clock(self.at), "type": kind, "payload": payload})
        return self

    def item(self, kind, **more):
        return self.line("response_item", type=kind, **more)

    def turn(self, said):
        self.line("event_msg", type="task_started", turn_id=timed_id(self.at))
        self.line("turn_context", model="gpt-5")
        for text in ("<environment_context>here</environment_context>", said):
            self.item("message", role="user", content=[{"type": "input_text", "text": text}])
        return self

    def say(self, text):
        self.at += 1
        return self.item(
            "message", role="assistant", content=[{"type": "output_text", "text": text}]
        )

    def call(self, call, name, **arguments):
        self.at += 1
        return self.item("function_call", call_id=call, name=name, arguments=json.dumps(arguments))

    def result(self, call, output, wait=1):
        self.at += wait
        return self.item("function_call_output", call_id=call, output=json.dumps(output))

    def tokens(self, read, wrote):
        """The running total, twice: Codex sends it again with each change of the rate limits."""
        self.total = [self.total[0] + read, self.total[1] + wrote]
        info = {
            f"{name}_token_usage": {"input_tokens": counts[0], "output_tokens": counts[1]}
            for name, counts in (("total", self.total), ("last", (read, wrote)))
        }
        for _ in range(2):
            self.line("event_msg", type="token_count", info=info)
        return self
