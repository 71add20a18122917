"""What a user's servers list, and what each agent offers its model. No tool is called."""

import os
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

from pydantic import ValidationError

from fairpair.analysis.conventions import (
    GOAL_KEYS,
    ends_run,
    is_handoff,
    is_lookup,
    is_spawn_tool,
    names_worker,
)
from fairpair.analysis.team import Team
from fairpair.analysis.texts import text_of, words
from fairpair.analysis.timeline import Timeline
from fairpair.cli.own_stack.draft import AgentDraft, CohortDraft
from fairpair.episode.probe import run_probe
from fairpair.episode.probe.episode import ProbeEpisode
from fairpair.episode.probe.obstacles import never_asked
from fairpair.episode.probe.stand_in import without_effects
from fairpair.episode.stack import Stack
from fairpair.events import Event, Tool, ToolsListed
from fairpair.providers import Request
from fairpair.providers.fields import table
from fairpair.runs.preflight import check_programs
from fairpair.scripted.arguments import fill
from fairpair.scripted.protocols import answer_schema, asks_for_plan, structured
from fairpair.scripted.server import ScriptedModel, Turn
from fairpair.spec.cohort import Cohort
from fairpair.system import jsontext, masking
from fairpair.system.errors import BadInput, FairpairError
from fairpair.system.jsontext import Json

_PLAIN_CASE = {"id": "first", "instruction": "Say hello.", "answer": "hello"}
_BUDGET = {"seconds": 60, "model_calls": 8, "startup_seconds": 60}
# The one argument of an agent that a framework has turned into a tool.
_AGENT_ARGUMENTS = ({"input"}, {"task"}, {"goal"}, {"request"}, {"task", "additional_args"})
_AGENT_WORDS = {"ask", "consult", "delegate", "agent", "subagent", "worker", "specialist"}
_PERSON_WORDS = {"user", "human", "customer", "operator"}
_MEND = "Mend this, since the probe will stop at it:"
_NO_SERVICE = (
    " It finds its instruction in $FAIRPAIR_INSTRUCTION. If it is a service, give its URL in a "
    "--from right after the command."
)
_STEP = "Greet the user in one word."
_UNNAMED = "name_your_functions"


def survey(draft: CohortDraft, folder: Path) -> Json:
    """Fill in the agents' shapes and functions, and return a first case.

    Raises BadInput for a cohort that cannot be written. Other faults become the draft's steps.
    """
    tools: Sequence[Tool] = ()
    with tempfile.TemporaryDirectory() as scratch, _exported(draft.secrets):
        cases = Path(scratch, "cases.jsonl")
        cases.write_text(jsontext.dumps(_PLAIN_CASE))
        check_programs(_cohort(draft, folder, cases))
        try:
            tools = _look(draft, folder, cases)
        except FairpairError as error:
            draft.steps.append(f"{_MEND} {error}")
    draft.steps[:] = map(masking.masked, draft.steps)
    return _first_case(tools) | {"draft": True}


def _look(draft: CohortDraft, folder: Path, cases: Path) -> Sequence[Tool]:
    with Stack(_cohort(draft, folder, cases)) as stack:
        pack = stack.world.pack(stack.cases[0])
        started = {name: agent for name, agent in draft.own_modes.items() if agent.command}
        first = {name: _first_requests(stack, name) for name in started}
    seen = []
    for name, agent in started.items():
        found = _in_its_protocol(first[name], draft, name, folder, cases)
        if isinstance(found, Timeline):
            seen.append((agent, found))
        else:
            draft.steps.append(found if agent.service else found + _NO_SERVICE)
    baseline: set[str] = set()  # the tools of the first single agent
    for agent, timeline in sorted(seen, key=lambda pair: -len(_offered([pair[1]]))):
        _take_shape(agent, tools := _offered([timeline]), baseline)
        if not agent.spawn_tools:
            _take_code_shape(agent, timeline)
        if agent.shape == "single":
            baseline = baseline or {tool.name for tool in tools}
    if any(isinstance(event, ToolsListed) for _, timeline in seen for event in timeline.events):
        return pack
    if draft.servers:
        if seen:
            draft.steps.append(
                "No agent asked fairpair for its tools. Before you probe, give each the servers "
                "in $FAIRPAIR_MCP_CONFIG, or the probe's made-up calls would reach real ones."
            )
        return pack
    singles = [timeline for agent, timeline in seen if agent.shape == "single"]
    functions = _functions(draft, singles or [timeline for _, timeline in seen])
    if seen and not singles and len(seen) == len(draft.agents):
        functions = _with_workers(draft, functions, folder, cases)
    draft.functions = [tool.name for tool in functions]
    return functions


def _first_requests(stack: Stack, mode: str) -> Timeline | str:
    """One episode with a model that answers at once, or why the agent never asked it."""
    model = stack.cohort.model_for(mode)
    assert model is not None
    with ScriptedModel(_answer_at_once) as server:
        played = model.model_copy(update={"base_url": server.base_url})
        episode = without_effects(stack.episode(stack.cases[0], mode, model=played))
        try:
            timeline = Timeline(stack.runner.run(episode))
        except FairpairError as error:
            return f"{_MEND} {error}"
    found = never_asked(ProbeEpisode(timeline, Team([], [])), episode.budget)
    return f"{found.reason} {found.fix}" if found else timeline


def _answer_at_once(request: Request) -> Turn:
    """An answer in the form that is asked for. A plan gets one step, so that its worker shows."""
    if (schema := answer_schema(request)) is None:
        return Turn("Hello.")
    return structured(request, fill(schema, _STEP if asks_for_plan(request) else "Hello."))


def _in_its_protocol(
    first: Timeline | str, draft: CohortDraft, mode: str, folder: Path, cases: Path
) -> Timeline | str:
    """A service that we start is asked in each protocol, until one makes it call its model."""
    agent = draft.own_modes[mode]
    guess, found = agent.service, first
    for protocol in agent.other_protocols:
        if isinstance(found, str):
            agent.service = guess | {"protocol": protocol}
            with Stack(_cohort(draft, folder, cases)) as stack:
                found = _first_requests(stack, mode)
    if isinstance(found, str):
        agent.service = guess
        return first
    agent.other_protocols = []
    return found


def _offered(timelines: Sequence[Timeline]) -> list[Tool]:
    calls = (call for timeline in timelines for call in timeline.model_calls)
    tools = (tool for call in calls for tool in call.request.tools or () if not ends_run(tool.name))
    return list({tool.name: tool for tool in tools}.values())


def _functions(draft: CohortDraft, timelines: Sequence[Timeline]) -> list[Tool]:
    spawns = {name for agent in draft.agents for name in agent.spawn_tools}
    return [tool for tool in _offered(timelines) if tool.name not in spawns and not _is_spawn(tool)]


def _take_shape(agent: AgentDraft, tools: Sequence[Tool], baseline: set[str]) -> None:
    """An agent plans if it has a spawn tool, or if it has only tools that the baseline lacks."""
    new = [tool for tool in tools if baseline and tool.name not in baseline]
    # The Agents SDK gives an agent that is used as a tool this one argument.
    wrapped = [tool for tool in new if _parameters(tool) == {"input"}]
    agent.spawn_tools = [tool.name for tool in tools if _is_spawn(tool) or tool in wrapped]
    if agent.spawn_tools or (new and len(new) == len(tools)):
        agent.shape = "planner"
    if agent.spawn_tools and all(map(is_handoff, agent.spawn_tools)):
        agent.delegation = "handoff"


def _take_code_shape(agent: AgentDraft, timeline: Timeline) -> None:
    """An agent plans from code if a step of its plan went to an agent with another prompt."""
    requests = [call.request for call in timeline.model_calls]
    prompts = [text_of(request.messages, "system") for request in requests]
    given_step = [_STEP in text_of(request.messages, "system", "user") for request in requests]
    # One agent may also be shown its own plan, to carry it out or to improve it.
    if any(
        given and prompt != prompts[0] for given, prompt in zip(given_step, prompts, strict=True)
    ):
        agent.shape, agent.delegation = "planner", "code"
    elif agent.shape == "single":
        agent.unsure = len(set(prompts)) > 1


def _is_spawn(tool: Tool) -> bool:
    """The probe will call it, so its name alone is not enough: `transfer_to_savings` has one."""
    given, named = _parameters(tool), set(words(tool.name))
    if is_handoff(tool.name):
        return all(names_worker(key) or key in ("message", "context") for key in given)
    if is_spawn_tool(tool.name):
        return not given.isdisjoint(GOAL_KEYS)
    return given in _AGENT_ARGUMENTS and bool(named & _AGENT_WORDS) and not named & _PERSON_WORDS


def _parameters(tool: Tool) -> set[str]:
    return set(table(tool.schema.get("properties")))


def _with_workers(draft: CohortDraft, known: list[Tool], folder: Path, cases: Path) -> list[Tool]:
    """Without a single agent, only a planner's workers show the functions."""
    logs: list[list[Event]] = []
    names = [tool.name for tool in known] or [_UNNAMED]
    with Stack(_cohort(replace(draft, functions=names), folder, cases)) as stack:
        run_probe(stack, stack.cases, lambda _, log: logs.append(log))
    if any(isinstance(event, ToolsListed) for log in logs for event in log):
        return []  # Its workers take their tools from MCP.
    return _functions(draft, list(map(Timeline, logs)))


def _first_case(tools: Sequence[Tool]) -> Json:
    """A case for the most harmless tool. The scripted model calls it only if it surely reads."""
    if not tools:
        return _PLAIN_CASE

    def risk(tool: Tool) -> tuple[bool, ...]:
        return not tool.read_only, not is_lookup(tool.name), bool(tool.schema.get("required"))

    tool = min(tools, key=risk)
    case = {"id": "first", "instruction": f"Use {tool.name}, and say what it gave you."}
    safe = tool.read_only and not tool.schema.get("required")
    return (
        case
        | {"required_tools": [tool.name]}
        | ({"solution": [{"tool": tool.name}]} if safe else {})
    )


def _cohort(draft: CohortDraft, folder: Path, cases: Path) -> Cohort:
    data = draft.data(str(cases)) | {"budget": _BUDGET}
    try:
        return Cohort.model_validate(data).located(folder / "cohort.toml")
    except ValidationError as error:
        first = error.errors()[0]
        at, why = ".".join(map(str, first["loc"])), first["msg"].removeprefix("Value error, ")
        raise BadInput(f"--from gives a cohort that cannot work: {at}: {why}.") from None


@contextmanager
def _exported(secrets: dict[str, str]) -> Iterator[None]:
    before = {name: os.environ.get(name) for name in secrets}
    os.environ.update(secrets)
    try:
        yield
    finally:
        for name, value in before.items():
            if value is None:
                del os.environ[name]
            else:
                os.environ[name] = value
