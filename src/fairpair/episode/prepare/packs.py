"""The pack: a world's tools, less denied and hidden ones, narrowed by `[world] tools`."""

import difflib
import logging
from collections.abc import Iterable, Mapping, Sequence
from contextlib import closing
from dataclasses import replace

from fairpair.analysis.expected import has_expectations
from fairpair.episode.prepare.cases import ChosenCases
from fairpair.episode.world_calls import judged_by_expectations
from fairpair.events import Started, Tool
from fairpair.events.content import qualified
from fairpair.spec.case import Case
from fairpair.spec.casefile import named_tools
from fairpair.spec.cohort import Cohort
from fairpair.spec.load import place
from fairpair.spec.world import Judge
from fairpair.system import globs, limits
from fairpair.system.errors import BadInput, WorldError
from fairpair.worlds import World

log = logging.getLogger(__name__)


def split_pack(cohort: Cohort, tools: Sequence[Tool]) -> tuple[tuple[Tool, ...], tuple[str, ...]]:
    """Return the pack, and the names of the tools that were denied."""
    if len(tools) > limits.TOOLS_PER_WORLD:
        raise WorldError(
            f"the world has {len(tools):,} tools; {limits.TOOLS_PER_WORLD:,} is the limit"
        )
    patterns = cohort.hitl.denied_tools
    denied = tuple(t.name for t in tools if _is_among(t, patterns))
    left = (tool for tool in tools if tool.name not in denied and cohort.world.wants(tool.names))
    compared = cohort.compared_modes
    return tuple(t for t in left if not compared or _hiding(cohort, t) != compared), denied


def described(started: Started, descriptions: Mapping[str, str]) -> Started:
    """Return an episode's first event with these descriptions in its pack."""
    if not descriptions or not started.pack:
        return started
    pack = tuple(tool.described(descriptions) for tool in started.pack)
    both = zip(started.pack, pack, strict=True)
    replaced = {old.name: old.description for old, new in both if old != new}
    return replace(started, pack=pack, replaced_descriptions=replaced)


def check_descriptions(
    cohort: Cohort, mode: str, descriptions: Iterable[str], tools: Mapping[str, Tool]
) -> None:
    """Refuse a mode's file of descriptions if it names a tool that is in no pack."""
    known = {name for tool in tools.values() for name in tool.names}
    if unknown := [name for name in descriptions if name not in known]:
        path = cohort.folder / str(cohort.modes[mode].tool_descriptions)
        problem = f"{path}: {_lacks(unknown[0], set(tools))}"
        if not (cohort.world.ids or cohort.world.levels):
            raise BadInput(problem)
        log.warning("%s It may belong to a case that was not chosen.", problem)


def check_packs(cohort: Cohort, world: World, chosen: ChosenCases) -> dict[str, Tool]:
    """Return every tool of any case's pack, or refuse a cohort that cannot work."""
    by_list: dict[int, tuple[Sequence[Tool], set[str]]] = {}
    all_tools: dict[str, Tool] = {}
    by_expectations, judge = judged_by_expectations(cohort, world), cohort.world.judge
    for case in chosen.cases:
        if judge and judge.rubric:
            _check_rubric(cohort, judge, chosen, case, by_expectations)
        elif by_expectations and not has_expectations(case):
            raise BadInput(
                f"{chosen.place(case.id) if chosen.place else place(cohort, 'world', 'judge')}: "
                f"case {case.id} is judged by its expectations, and has none. Give it "
                'expected_tool, required_tools, an answer to match, or effect = "none".'
            )
        listed = world.pack(case)
        if id(listed) not in by_list:
            by_list[id(listed)] = listed, {tool.name for tool in listed}
            pack = split_pack(cohort, listed)[0]
            _check_size(cohort, len(pack), case.id)
            _check_hidden(cohort, pack)
            all_tools |= {tool.name: tool for tool in pack}
            _check_shared_names(listed, cohort.world.write_tools, cohort, "write_tools")
        _check_shared_names(listed, case.forbidden_tools, cohort, "cases")
        named = named_tools(case)
        if chosen.place and cohort.world.pack != "discovery" and named - by_list[id(listed)][1]:
            with closing(world.open(case)) as session:  # A server may list tools by case.
                names = {tool.name for tool in session.tools()}
            if missing := sorted(named - names):
                raise BadInput(f"{chosen.place(case.world_id)}: {_lacks(missing[0], names)}")
    names = set().union(*(names for _, names in by_list.values()))
    other_names = {name for tools, _ in by_list.values() for tool in tools for name in tool.names}
    for key in ("tools", "write_tools") if cohort.world.pack != "discovery" else ():
        known = names | other_names if key == "tools" else names
        for pattern in getattr(cohort.world, key) or ():
            if not any(globs.matches(name, [pattern]) for name in known):
                raise BadInput(f"{place(cohort, 'world', key)}: {_lacks(pattern, names)}")
    return all_tools


def _check_rubric(
    cohort: Cohort, judge: Judge, chosen: ChosenCases, case: Case, by_expectations: bool
) -> None:
    """A case needs a rubric if it is known to have no other judge."""
    has_own = cohort.world.kind not in ("mcp", "functions")
    judged = has_expectations(case) if by_expectations else has_own
    if not (judged or judge.tool or judge.url or judge.command or judge.rubric_for(case)):
        raise BadInput(
            f"{chosen.place(case.id) if chosen.place else place(cohort, 'world', 'judge')}: "
            f'case {case.id} is judged by a rubric, and has none. Give it "answer": '
            '{"rubric": "..."}, or write one for all cases as judge = { rubric = "..." }.'
        )


def _is_among(tool: Tool, patterns: Sequence[str]) -> bool:
    return any(globs.matches_in_any_case(name, patterns) for name in tool.names)


def _check_shared_names(
    tools: Sequence[Tool], patterns: Sequence[str] | None, cohort: Cohort, key: str
) -> None:
    """Scoring knows a tool by its name in the pack, so a pattern must not just miss that."""
    for tool in tools if patterns else ():
        fits = [name for name in tool.names if globs.matches(name, patterns or ())]
        if fits and tool.name not in fits:
            raise BadInput(
                f"{place(cohort, 'world', key)}: the tool {fits[0]} of server {tool.server} is "
                f"named {tool.name} in the pack. Write that name."
            )


def _hiding(cohort: Cohort, tool: Tool) -> list[str]:
    """The compared modes that hide the tool."""
    modes = cohort.compared_modes
    return [m for m in modes if _is_among(tool, cohort.modes[m].hidden_tools)]


def _check_hidden(cohort: Cohort, pack: Sequence[Tool]) -> None:
    for tool in pack:
        if modes := _hiding(cohort, tool):
            raise BadInput(
                f"{place(cohort, 'modes', modes[0], 'hidden_tools')}: this hides the world's tool "
                f"{tool.name} from mode {modes[0]}, while another mode has it. Name only the "
                "framework's own tools here. To take a tool from every mode, use [world] tools."
            )


def _check_size(cohort: Cohort, size: int, case: str) -> None:
    for mode in cohort.compared_modes:
        model = cohort.model_for(mode)
        if model and size > model.max_tools:
            raise BadInput(
                f"{place(cohort, 'world')}: the pack of case {case} has {size} tools, and mode "
                f"{mode}'s model takes {model.max_tools} in a request. Narrow the pack with "
                "[world] tools or apps, use a discovery pack, or raise [model] max_tools."
            )


def _lacks(name: str, names: set[str]) -> str:
    if shared := sorted(other for other in names if other.endswith(qualified("", name))):
        return f"several servers have a tool {name}. Write {' or '.join(shared)}."
    close = difflib.get_close_matches(name, names, 1)
    fix = f"Did you mean {close[0]}?" if close else f"It has {', '.join(sorted(names)[:12])}."
    return f"the world has no tool {name}. {fix}"
