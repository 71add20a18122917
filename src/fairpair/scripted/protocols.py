"""Agents that call tools in text, read as if they used the API's own tool calls.

A policy then needs one way to call a tool and one way to read its result.
"""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Literal

from fairpair.analysis.conventions import ends_run
from fairpair.analysis.names import Names
from fairpair.analysis.texts import mentions, text_of
from fairpair.events import Message, Tool, ToolCall
from fairpair.providers import Request
from fairpair.providers.fields import table
from fairpair.scripted.arguments import fields, fill
from fairpair.scripted.server import Call, Turn
from fairpair.system import jsontext
from fairpair.system.jsontext import Json

_SIGNATURE = re.compile(
    r"^(async )?def (\w+)\(([^()]*)\)[^:\n]*:\s*(?:\"\"\"(.*?)\"\"\")?", re.MULTILINE | re.DOTALL
)
_PARAMETER = re.compile(r"(?:^|,)\s*(\w+)\s*(?::\s*(\w+)[^,=]*)?(=)?")
_BRACKETS = re.compile(r"\[[^\[\]]*\]")
_TYPES = {"int": "integer", "float": "number", "bool": "boolean", "list": "array", "dict": "object"}
_TYPES |= {name: name for name in _TYPES.values()}
_CODE_TAG = re.compile(r"<(code|python|execute\w*)>")
_FENCE = ("```python", "```")

Form = Literal["native", "code", "react", "tagged"]


@dataclass(frozen=True, slots=True)
class Protocol:
    """One request with its tools and results in the API's form, and the way to answer it."""

    request: Request
    form: Form = "native"
    tags: tuple[str, str] = _FENCE
    awaited: frozenset[str] = frozenset()
    runner: Tool | None = None  # the agent's own tool that runs code, if replies do not hold it
    functions: frozenset[str] = frozenset()
    schema: Json | None = None  # the form of a reply that holds its code in a field

    def written(self, turn: Turn) -> Turn:
        """Return the turn as this agent expects its model to write it."""
        calls = [call for call in turn.calls if call.name in self.functions]
        if self.form == "react" and not turn.calls:
            return replace(turn, text=f"Final Answer: {turn.text}")
        if not calls:
            return turn
        code = "\n".join(map(self._line, calls))
        if self.form == "react":
            text = f"Action: {calls[0].name}\nAction Input: {jsontext.dumps(calls[0].arguments)}"
        elif self.form == "tagged":
            bodies = (jsontext.dumps({"name": c.name, "arguments": c.arguments}) for c in calls)
            text = "\n".join(f"<tool_call>{body}</tool_call>" for body in bodies)
        elif self.runner:
            return replace(turn, calls=[Call(self.runner.name, _holding(code, self.runner.schema))])
        elif self.schema:
            text = jsontext.dumps(_holding(code, self.schema))
        else:
            text = "\n".join([self.tags[0], code, self.tags[1]])
        return replace(turn, text=text, calls=())

    def _line(self, call: Call) -> str:
        given = ", ".join(f"{key}={value!r}" for key, value in table(call.arguments).items())
        line = f"{'await ' * (call.name in self.awaited)}{call.name}({given})"
        return line if ends_run(call.name) else f"print({line})"


def answer_schema(request: Request) -> Json | None:
    """Return the form that the answer must have: an answer tool's, or else the output schema."""
    tool = _answer_tool(request)
    return tool.schema if tool else request.output_schema or None


def structured(request: Request, answer: Json) -> Turn:
    """Return the turn that hands in an answer in the form of `answer_schema`."""
    tool = _answer_tool(request)
    return Turn(calls=[Call(tool.name, answer)]) if tool else Turn(jsontext.dumps(answer))


def asks_for_plan(request: Request) -> bool:
    """Whether an agent that has no tool to act with must answer with a list, as a planner does."""
    if not all(ends_run(tool.name) for tool in request.tools):
        return False
    parts = fields(answer_schema(request) or {}).values()
    return any(part.get("type") == "array" for part in parts)


def _answer_tool(request: Request) -> Tool | None:
    allowed = (tool for tool in request.tools if request.forced_tool in (None, "*", tool.name))
    found = next((tool for tool in allowed if ends_run(tool.name)), None)
    return None if request.calls_forbidden else found


def protocol_of(request: Request, pack: Sequence[Tool], names: Names) -> Protocol:
    """Return how the agent calls tools. `names` is the index of `pack`, the world's tools."""
    found = _in_tool(request, names) if request.tools else _in_prompt(request, pack, names)
    return replace(found, request=replace(found.request, messages=_paired(found)))


def _in_prompt(request: Request, pack: Sequence[Tool], names: Names) -> Protocol:
    system = text_of(request.messages, "system")
    prompt = system or text_of(request.messages[:1], "user")
    tag = _CODE_TAG.search(prompt)
    # A step that only writes a plan is shown the functions too, but in a user message.
    tools, awaited = _functions(system)
    answers = any(ends_run(tool.name) for tool in tools)
    form: Form = "code"
    # Any prompt may quote code, so the functions must be the world's, or end a run.
    if not (answers or names.match(tools).world):
        tools = tuple(tool for tool in pack if mentions(prompt, tool.name))
        if "Action Input" in prompt:
            form = "react"
        elif "<tool_call>" in prompt:
            form = "tagged"
        elif not (system and tools and (tag or _FENCE[0] in prompt)):
            return Protocol(request)
    forced = "*" if answers else None
    return Protocol(
        replace(request, tools=tools, forced_tool=forced),
        form,
        (tag[0], f"</{tag[1]}>") if tag else _FENCE,
        awaited,
        functions=frozenset(tool.name for tool in tools),
        schema=request.output_schema if _code_key(request.output_schema or {}) else None,
    )


def _in_tool(request: Request, names: Names) -> Protocol:
    for runner in (tool for tool in request.tools if _code_key(tool.schema)):
        tools, awaited = _functions(f"{runner.description}\n{text_of(request.messages, 'system')}")
        tools = tuple(tool for tool in tools if all(tool.name != t.name for t in request.tools))
        if names.match(tools).world:
            others = (tool for tool in request.tools if tool is not runner)
            offered = replace(request, tools=(*others, *tools))
            functions = frozenset(tool.name for tool in tools)
            return Protocol(offered, "code", awaited=awaited, runner=runner, functions=functions)
    return Protocol(request)


def _holding(code: str, schema: Json) -> Json:
    return fill(schema, "A step.", {_code_key(schema): code})


def _code_key(schema: Json) -> str:
    fields = table(schema.get("properties"))
    return next((key for key in ("code", "python", "script") if key in fields), "")


def _functions(text: str) -> tuple[tuple[Tool, ...], frozenset[str]]:
    """The Python functions that the text declares, and the names of those to await."""
    found = _SIGNATURE.findall(text)
    tools = {name: Tool(name, about.strip(), _schema(given)) for _, name, given, about in found}
    return tuple(tools.values()), frozenset(name for awaits, name, _, _ in found if awaits)


def _schema(parameters: str) -> Json:
    found = _PARAMETER.findall(_BRACKETS.sub("", _BRACKETS.sub("", parameters)))
    return {
        "type": "object",
        "properties": {name: {"type": _TYPES.get(kind, "string")} for name, kind, _ in found},
        "required": [name for name, _, default in found if not default],
    }


def _paired(protocol: Protocol) -> tuple[Message, ...]:
    """The messages, with each call that was written as text beside its result."""
    messages, tools = list(protocol.request.messages), protocol.request.tools
    for at, message in enumerate(messages):
        if message.speaker != "assistant":
            continue
        if protocol.runner:
            inner = (_unwrapped(call, protocol) for call in message.tool_calls)
            messages[at] = replace(message, tool_calls=tuple(inner))
        elif not message.tool_calls and (called := next(_called(message.text, tools), None)):
            following = messages[at + 1] if at + 1 < len(messages) else None
            if following and following.speaker == "user":
                call = ToolCall(f"text_{at}", called)
                messages[at] = replace(message, tool_calls=(call,))
                messages[at + 1] = Message("tool", following.text, tool_call_id=call.id)
    return tuple(messages)


def _unwrapped(call: ToolCall, protocol: Protocol) -> ToolCall:
    if protocol.runner and call.name == protocol.runner.name:
        return replace(call, name=next(_called(call.arguments, protocol.request.tools), call.name))
    return call


def _called(text: str, tools: Sequence[Tool]) -> Iterator[str]:
    """The tools that the text calls, as code, in the ReAct form or by a quoted name."""
    offered = {tool.name for tool in tools}
    for found in re.findall(r"(\w+)\(|Action: (\S+)|name['\"]: ?['\"]([^'\"]+)", text):
        if (name := "".join(found)) in offered:
            yield name
