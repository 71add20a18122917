"""What a span says, by the GenAI, OpenInference, OpenLLMetry and Langfuse conventions."""

import re
from typing import Any, Literal

from fairpair.events import Message, Tool, Usage
from fairpair.providers.fields import table, tables
from fairpair.system.jsontext import Json
from fairpair.traces.messages import MessageReader, tools_among, unflattened
from fairpair.traces.spans import Span
from fairpair.traces.values import billed, decoded, first, listed, says_uncached, text, whole

Kind = Literal["model", "tool", "agent", "grader", "embedding", "user", "other"]

_KIND_KEYS = (
    "gen_ai.operation.name",
    "openinference.span.kind",
    "llm.request.type",
    "traceloop.span.kind",
    "langfuse.observation.type",
)
_KINDS: dict[Kind, tuple[str, ...]] = {
    "model": ("chat", "text_completion", "generate_content", "completion", "llm", "generation"),
    "tool": ("execute_tool", "tool"),
    "agent": ("invoke_agent", "agent"),
    "grader": ("evaluator",),
    "embedding": ("embeddings", "embedding"),
    "other": ("chain", "retriever", "reranker", "guardrail", "create_agent", "invoke_workflow"),
}
_COUNTS = re.compile(r"usage|token_count", re.IGNORECASE)
_RUN = re.compile(r"(\S+) run")
_TOOL_PREFIX = re.compile(r"^(execute_tool |running tool: |tools/call |Function: )")
KIND = _KIND_KEYS[0]
ROLE = "fairpair.role"
USAGE = "fairpair.usage"  # a `Usage`, from a reader that has worked it out
UNCACHED = "fairpair.uncached"  # true where the log itself states `USAGE`'s cached 0
COST = "fairpair.cost"  # in dollars, as the log itself states it
PARTIAL = "fairpair.usage_in_part"  # true where more tokens may have been spent than it states
TOOLS_UNKNOWN = "fairpair.tools_unknown"  # true where a missing list of tools is no empty one
INPUT = ("langfuse.observation.input", "input.value", "traceloop.entity.input")
OUTPUT = ("langfuse.observation.output", "output.value", "traceloop.entity.output")


def kind_of(span: Span) -> Kind:
    """Return what a span stands for, by its stated kind or else by its name and attributes."""
    attributes = span.attributes
    if attributes.get(ROLE) == "user":
        return "user"
    for stated in (text(attributes.get(key)).lower() for key in _KIND_KEYS):
        if kind := next((kind for kind, names in _KINDS.items() if stated in names), None):
            return kind
    if "gen_ai.tool.name" in attributes:
        return "tool"
    if _RUN.fullmatch(span.name):
        return "agent"
    if model_of(span):
        return "model"
    return "agent" if "gen_ai.agent.name" in attributes else "other"


def agent_name(span: Span) -> str:
    """Return the name of the agent whose span this is."""
    stated = first(span.attributes, "gen_ai.agent.name", "agent.name", "agent_name")
    return text(stated) or span.name.removeprefix("invoke_agent ").removesuffix(" run")


def model_of(span: Span) -> str | None:
    """Return the model that a span names, if any."""
    keys = ("gen_ai.request.model", "gen_ai.response.model", "llm.model_name")
    return text(first(span.attributes, *keys, "langfuse.observation.model.name")) or None


def usage_of(span: Span) -> Usage | None:
    """Return a span's token counts, by the first convention that has them."""
    if isinstance(stated := span.attributes.get(USAGE), Usage):
        return stated

    def count(*names: str) -> Any:
        return first(span.attributes, *(f"gen_ai.usage.{name}" for name in names))

    gen_ai = billed(
        count("input_tokens", "prompt_tokens"),
        count("output_tokens", "completion_tokens"),
        first(span.attributes, "gen_ai.usage.total_tokens", "llm.usage.total_tokens"),
        count("cache_read.input_tokens", "cache_read_input_tokens", "details.cache_read_tokens"),
        count("cache_creation.input_tokens", "cache_creation_input_tokens"),
        count("reasoning.output_tokens", "reasoning_tokens", "details.reasoning_tokens"),
    )
    return gen_ai or _open_inference_usage(span) or _langfuse_usage(span)


def states_cache(span: Span) -> bool:
    """Whether a span's usage tells what was cached. If not, its `cached` of 0 is no evidence."""
    usage, attributes = usage_of(span), span.attributes
    counts = {key: value for key, value in attributes.items() if _COUNTS.search(key)}
    used = usage and (usage.cached or usage.cache_write)
    return bool(used or attributes.get(UNCACHED) or says_uncached(counts))


def prompt_of(span: Span, reader: MessageReader) -> tuple[Message, ...]:
    """Return the messages that a model call was sent, with its system instructions."""
    attributes = span.attributes
    found = (
        reader.prompt(attributes.get("gen_ai.input.messages"))
        or reader.prompt(unflattened(attributes, "llm.input_messages"))
        or reader.prompt(unflattened(attributes, "gen_ai.prompt"))
        or reader.prompt(first(attributes, *INPUT, "gen_ai.prompt"))
    )
    if found and found[0].speaker != "system":
        return reader.system(attributes.get("gen_ai.system_instructions")) + found
    return found


def reply_of(span: Span, reader: MessageReader) -> Message | None:
    """Return a model call's reply, or None if it was not recorded."""
    attributes = span.attributes
    return reader.reply(
        attributes.get("gen_ai.output.messages")
        or unflattened(attributes, "llm.output_messages")
        or unflattened(attributes, "gen_ai.completion")
        or first(attributes, *OUTPUT, "gen_ai.completion")
    )


def tools_of(span: Span, reader: MessageReader) -> tuple[Tool, ...] | None:
    """Return the tools that a model call was offered, or None if the span does not say."""
    attributes = span.attributes
    if (stated := attributes.get("gen_ai.tool.definitions")) is not None:
        return reader.tools(stated)
    pydantic_ai = table(decoded(attributes.get("model_request_parameters")))
    return reader.tools(
        [item.get("tool.json_schema") for item in listed(attributes, "llm.tools")]
        or listed(attributes, "llm.request.functions")
        or tables(pydantic_ai.get("function_tools")) + tables(pydantic_ai.get("output_tools"))
        or tools_among(attributes.get("llm.invocation_parameters"))
        or tools_among(first(attributes, *INPUT))
    )


def previous_response_id(span: Span) -> str | None:
    """Return the id of the stored response that a model call continues, if any."""
    body = table(decoded(first(span.attributes, "llm.invocation_parameters", *INPUT)))
    return text(body.get("previous_response_id")) or None


def tool_name(span: Span) -> str:
    """Return the name of the tool whose span this is."""
    stated = text(first(span.attributes, "gen_ai.tool.name", "tool.name"))
    return stated or _TOOL_PREFIX.sub("", span.name)


def tool_arguments(span: Span, unwrap: bool = True) -> Json | None:
    """Return a tool call's arguments, or None. `unwrap` undoes a decorator's `kwargs`."""
    value = decoded(first(span.attributes, "gen_ai.tool.call.arguments", "tool_arguments", *INPUT))
    if unwrap and isinstance(value, dict) and "kwargs" in value and not value.get("args"):
        return table(value["kwargs"])
    return value if value is None or isinstance(value, dict) else {"input": value}


def tool_result(span: Span) -> str:
    """Return a tool call's result as text."""
    return text(first(span.attributes, "gen_ai.tool.call.result", "tool_response", *OUTPUT))


def _open_inference_usage(span: Span) -> Usage | None:
    details = ("prompt_details.cache_read", "prompt_details.cache_write")
    names = ("prompt", "completion", "total", *details, "completion_details.reasoning")
    return billed(*(span.attributes.get(f"llm.token_count.{name}") for name in names))


def _langfuse_usage(span: Span) -> Usage | None:
    """Langfuse takes the details out of `input` and `output`, but older SDKs left them in."""
    details = table(decoded(span.attributes.get("langfuse.observation.usage_details")))

    def summed(*words: str) -> int:
        return sum(whole(n) or 0 for key, n in details.items() if all(w in key for w in words))

    prompt = whole(first(details, "input", "input_tokens", "prompt_tokens", "promptTokens"))
    output = whole(
        first(details, "output", "output_tokens", "completion_tokens", "completionTokens")
    )
    total = whole(first(details, "total", "total_tokens", "totalTokens"))
    if prompt is None or output is None:
        return None
    if total != prompt + output:
        prompt, output = max(prompt, summed("input")), max(output, summed("output"))
    cached = summed("cached") or summed("cache_read")
    written = summed("cache_creation") or summed("cache_write")
    return billed(prompt, output, total, cached, written, summed("reasoning"))
