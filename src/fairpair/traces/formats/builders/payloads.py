"""The inputs and outputs that a tracer took from a function call, as a span's attributes.

They are a provider's own request and reply, LangChain's objects, or whatever a user passed.
"""

import re
from dataclasses import replace
from typing import Any

from fairpair.events import Message, Usage
from fairpair.providers import anthropic
from fairpair.providers.fields import string, table, tables
from fairpair.system.jsontext import Json
from fairpair.traces import conventions
from fairpair.traces.messages import MessageReader
from fairpair.traces.values import billed, decoded, first, says_uncached, text, whole

_CLASS = re.compile(r"(AI|Human|System|Tool|Function)Message(Chunk)?")
_REPR = re.compile(r"<\w[\w.]* (\[|object at ).*>", re.DOTALL)  # of an object that is no JSON


def of_model(inputs: Any, outputs: Any, parameters: Any, metadata: Json) -> Json:
    """Return a model call's attributes. It leaves out the unknown, which a wrapper may know."""
    reader, given, body = MessageReader(), _plain(decoded(inputs)), _plain(decoded(outputs))
    request = table(decoded(parameters)) | table(given)
    tools = reader.tools(first(request, "tools", "functions"))
    whole_request = bool(parameters) or "model" in request
    said, reply = _generation(table(body)), table(body)
    counts = [*_counts(reply, table(said)), metadata.get("usage_metadata")]
    if prompts := request.get("prompts"):
        given = "\n".join(map(text, prompts)) if isinstance(prompts, list) else prompts
    found = {
        conventions.KIND: "chat",
        "gen_ai.request.model": metadata.get("ls_model_name") or string(request.get("model")),
        "gen_ai.response.model": string(reply.get("model")),
        "gen_ai.response.id": string(reply.get("id") or table(reply.get("llm_output")).get("id")),
        "gen_ai.provider.name": metadata.get("ls_provider") or _client(reply),
        "gen_ai.input.messages": reader.prompt(given),
        "llm.invocation_parameters": {key: request.get(key) for key in ["previous_response_id"]},
        conventions.USAGE: next(filter(None, map(usage_in, counts)), None),
        conventions.UNCACHED: says_uncached(counts),
        conventions.ROLE: string(metadata.get(conventions.ROLE)),
        conventions.TOOLS_UNKNOWN: tools is None,
    }
    if said is not None or reply.keys() & {"choices", "role"} or tables(reply.get("output")):
        found["gen_ai.output.messages"] = reader.reply(body if said is None else said)
    elif not _REPR.fullmatch(string(body)):
        found["output.value"] = _unwrapped(body)
    found = {key: value for key, value in found.items() if value}
    return found | ({"gen_ai.tool.definitions": tools or ()} if tools or whole_request else {})


def of_tool(name: str, inputs: Any, outputs: Any) -> tuple[Json, str | None]:
    """Return a tool call's attributes, and the error that its result reports, if any."""
    result, arguments = _unwrapped(_plain(decoded(outputs))), decoded(inputs)
    if table(arguments).keys() == {"input"} and table(inner := decoded(arguments["input"])):
        arguments = inner  # how older LangChain wrote them
    message = table(result) if table(result).get("type") == "tool" else {}
    shown = _shown(message) if message else text(result)
    found = {conventions.KIND: "execute_tool", "gen_ai.tool.name": name}
    found |= {"gen_ai.tool.call.arguments": arguments, "gen_ai.tool.call.result": shown}
    return found, (shown or "error") if message.get("status") == "error" else None


def step_kind(name: str, metadata: Json) -> str:
    """Return whether a step that is no model or tool call is an `agent`, or only a `chain`."""
    return "agent" if name in ("LangGraph", metadata.get("lc_agent_name")) else "chain"


def of_whole(inputs: Any, outputs: Any) -> Json:
    """Return the instruction and the answer of a trace, from those of its outermost call."""
    given, answer = _unwrapped(_plain(decoded(inputs))), _unwrapped(_plain(decoded(outputs)))
    if messages := tables(table(answer).get("messages")):  # a graph's whole state
        answer = Message("assistant", _shown(messages[-1]))
    return {"trace.input": given, "trace.output": answer}


def usage_in(value: Any) -> Usage | None:
    """Return the tokens in a provider's, LangChain's or a tracer's own table of counts."""
    usage = table(decoded(value))
    if "cache_read_input_tokens" in usage and "total_tokens" not in usage:
        return anthropic.usage_of(usage)[0]
    counts = dict(usage)
    for key, group in usage.items():
        counts |= table(decoded(group)) if key.endswith("_details") and "cost" not in key else {}

    def summed(ending: str) -> int:  # LangChain puts a service tier before these names.
        return sum(whole(n) or 0 for key, n in counts.items() if key.endswith(ending))

    for_an_hour = summed("ephemeral_1h_input_tokens")
    written = summed("cache_creation") or summed("cache_creation_input_tokens")
    found = billed(
        first(counts, "input_tokens", "prompt_tokens", "prompt_token_count", "promptTokens"),
        first(
            counts,
            *("output_tokens", "completion_tokens", "candidates_token_count", "completionTokens"),
        ),
        first(counts, "total_tokens", "total_token_count", "totalTokens"),
        summed("cache_read")
        or first(counts, "cached_tokens", "cache_read_input_tokens", "cached_content_token_count"),
        written or summed("ephemeral_5m_input_tokens") + for_an_hour,
        summed("reasoning") or first(counts, "reasoning_tokens", "thoughts_token_count"),
    )
    return found and replace(found, cache_write_1h=min(for_an_hour, found.cache_write))


def _counts(reply: Json, message: Json) -> list[Any]:
    """The provider's own counts come first: some tracers lose the cache's."""
    holders = (reply, table(reply.get("llm_output")), table(message.get("response_metadata")))
    raw = [holder.get(key) for holder in holders for key in ("usage", "token_usage")]
    usual = [holder.get("usage_metadata") for holder in (reply, message)]
    return [*raw, *usual]


def _generation(body: Json) -> Any:
    """The message or the text in LangChain's result, or None if it is no such result."""
    found = body.get("generations")
    while isinstance(found, list) and found:
        found = found[0]
    return first(table(found), "message", "text") if found else None


def _client(reply: Json) -> str | None:
    """The maker of the client library, as other instrumentations name it."""
    if reply.get("object") in ("chat.completion", "response"):
        return "openai"
    return "anthropic" if "stop_reason" in reply and "content" in reply else None


def _plain(value: Any) -> Any:
    """LangChain writes a message as the name of its class, with the arguments that make it."""
    if isinstance(value, list):
        return list(map(_plain, value))
    if not isinstance(value, dict):
        return value
    if value.get("type") == "constructor" and isinstance(path := value.get("id"), list) and path:
        value = {"type": path[-1]} | table(value.get("kwargs"))
    if known := _CLASS.fullmatch(string(value.get("type"))):
        value = value | {"type": known[1].lower()}
    nested = ("messages", "message", "generations", "output", "input")
    return {key: _plain(item) if key in nested else item for key, item in value.items()}


def _unwrapped(value: Any) -> Any:
    """A tracer puts a value that is no object under one key."""
    keys = list(table(value))
    return value[keys[0]] if keys in (["output"], ["outputs"], ["input"]) else value


def _shown(message: Json) -> str:
    said = MessageReader().prompt([message | {"role": "user", "type": "message"}])
    return "\n".join(each.text for each in said)
