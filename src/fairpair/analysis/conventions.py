"""How agent frameworks spell delegation, for roles, checks, the probe and the scripted model."""

import re
from collections.abc import Sequence

from fairpair.analysis.texts import name_parts, words
from fairpair.system import globs

_HANDOFF_TOOLS = ("transfer_to_*", "transfer_back_to_*", "handoff_to_*")
# What frameworks call the tools that start workers, as patterns for `globs.matches`.
_USUAL_SPAWN_TOOLS = (
    "create_agent",
    "create_worker",
    "create_subagent",
    "spawn_agent",
    "spawn_subagent",
    "spawn_worker",
    "task",
    "Task",
    "Agent",
    "delegate",
    "delegate_task",
    "delegate_to_*",
    "delegate_work_to_coworker",
    "ask_question_to_coworker",
    *_HANDOFF_TOOLS,
)
HAND_BACK_PREFIX = "transfer_back"

# The keys of a spawn's arguments: its list of tools, its goal, and the worker that it names.
TOOLS_KEY = re.compile(r"(^|_)tools$|tool_?(names|ids|list)$|[a-z]Tools$", re.IGNORECASE)
_WITHHELD = re.compile(
    r"^(disallow|den[yi]|exclude|forbid|block|disable|avoid|without)", re.IGNORECASE
)
GOAL_KEYS = ("goal", "task", "input", "request", "prompt", "description", "query", "message")
GOAL_WORDS = {"prompt", "task", "goal", "input", "instruction", "instructions", "description"}
WORKER_WORDS = {"agent", "name", "worker", "coworker", "role", "to", "target", "type"}
# The probe tries a guess before it believes it, so it can afford a wider list.
POSSIBLE_WORKER_WORDS = WORKER_WORDS | {"subagent", "specialist", "assignee", "recipient"}
POSSIBLE_WORKER_WORDS |= {"next", "speaker", "team", "expert"}

# What ends a group chat or a plan loop: a speaker's last word, and a selector's choice.
STOP_WORD = "TERMINATE"
ENDING = re.compile(r"_*(finish(ed)?|end|done|stop|terminate|none)_*", re.IGNORECASE)

# Tools that are given to a model as text, and a call of one in the ReAct form.
TEXT_PROTOCOL = re.compile(r"Action Input|<tool_call>|<tools>|Tool Name:")
REACT_ACTION = re.compile(r"^Action:[ \t]*(\S[^\n]{0,200})\n\s*Action Input:", re.MULTILINE)
TAGGED_CALL = re.compile(r"<tool_call>(.*?)(?:</tool_call>|\Z)", re.DOTALL)
CODE_BLOCK = re.compile(
    r"(?:<(?:code|python|execute\w*)>|```(?:py|python|tool_code)?\n)(.*?)(?:</\w+>\s*$|```|\Z)",
    re.DOTALL | re.MULTILINE,
)

# Tool search: the built-in agents' tools, any that loads tools, and any that looks them up.
SEARCH_TOOL = "search_tools"
LOAD_TOOL = "load_tools"
REPLY_TOOL = "reply_to_user"  # the built-in planner's, in a conversation with `force_delegation`
LOADS_TOOLS = re.compile(
    r"\b(search|find|load|retrieve|discover|enable|activate)( \w+)? tool(s|kits?|sets?)?\b"
    r"|\btools? (search|lookup|loader|retriever)\b"
)
LOOKS_UP_TOOLS = re.compile(
    r"(?:search|find|list|load|discover|show|describe)\w{0,12}(?:tool|api)|"
    r"(?:tool|api)s?_?(?:search|doc)",
    re.IGNORECASE,
)

_LOOKUP_VERBS = frozenset({"get", "list", "show", "search", "find", "read", "view", "lookup"})

# What a spawn answers.
NO_SUCH_TOOL = re.compile(
    r"(unknown|invalid|no such|unrecogni[sz]ed) tool|tool.{0,80}(not found|not exist)", re.I
)
FAILURE = re.compile(
    r"""\A\W*(\w+\W+){0,5}\w*(error|exception)\b(?!\W+(null|none|false)\b|": "")"""
    r"""|["']error["']: ?["'{]\w|Traceback \(most""",
    re.IGNORECASE,
)
_UNDER_WAY = re.compile(
    r"\b(started|spawned|launched|created|running|queued|submitted|scheduled)\b"
    r"|\b(agent|worker|job|task|run)[ _]?id\b",
    re.IGNORECASE,
)
_TROUBLE = re.compile(
    r"error|exception|fail|denied|refus|unknown|invalid|already|\b(no|not|cannot)\b|n't", re.I
)


def is_spawn_tool(name: str, declared: Sequence[str] = ()) -> bool:
    """Whether an agent's own tool starts workers: as declared, or else by the usual names."""
    patterns = declared or _USUAL_SPAWN_TOOLS
    return globs.matches(name, patterns) or globs.matches("_".join(name_parts(name)), patterns)


def is_tools_key(key: str) -> bool:
    """Whether a spawn's argument lists the tools that its worker is to get."""
    return bool(TOOLS_KEY.search(key)) and not is_withheld_key(key)


def is_withheld_key(key: str) -> bool:
    """Whether a spawn's argument lists what its worker is not to get."""
    return bool(_WITHHELD.search(key))


def names_worker(key: str) -> bool:
    """Whether a spawn's argument says which worker is meant, as `subagent_type` does."""
    parts = set(words(key))
    plain = bool(parts) and parts <= POSSIBLE_WORKER_WORDS | {"id", "step", "sub"}
    return plain and not parts <= {"type", "id", "step"}


def is_handoff(name: str) -> bool:
    """Whether the tool passes the conversation on to another agent."""
    return globs.matches(name, _HANDOFF_TOOLS)


def handoff_target(name: str) -> str:
    """Return the agent that a tool such as `transfer_to_billing` names, or "" if it names none."""
    target = name.partition("_to_")[2]
    return "" if target in POSSIBLE_WORKER_WORDS else target


def is_lookup(name: str) -> bool:
    """Whether a tool's name says that it only reads."""
    return not _LOOKUP_VERBS.isdisjoint(words(name))


def takes_answer(name: str) -> bool:
    """Whether the tool ends a run with its answer, as `final_answer` does."""
    return not {"final", "answer", "finish", "submit"}.isdisjoint(words(name))


def ends_run(name: str) -> bool:
    """Whether the tool does nothing but hand in the answer, so that it is safe to call."""
    return words(name) in (["final", "answer"], ["final", "result"])


def acknowledges(result: str | None) -> bool:
    """Whether a spawn's result reads as if its worker now runs in the background."""
    text = (result or "")[:300]
    # An echoed tool's name may hold any word, and an empty error field is no trouble.
    prose = re.sub(r"\w+_\w+|error\W+(null|None)", "", text)
    return bool(_UNDER_WAY.search(text)) and not _TROUBLE.search(prose)
