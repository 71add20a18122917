"""What only all traces together tell: modes, shapes, packs and the numbers of trials."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass, field, replace
from operator import attrgetter
from typing import Any, get_args

from fairpair.analysis.names import match_tools
from fairpair.events import Started, Tool
from fairpair.spec.mode import Shape
from fairpair.system import globs
from fairpair.traces.episodes.calls import USUAL_OWN_TOOLS
from fairpair.traces.options import TraceOptions
from fairpair.traces.own import ExportedRun

SHAPES: tuple[Shape, ...] = get_args(Shape)


@dataclass(eq=False, slots=True)
class Outline:
    """The little of an episode that stays in memory."""

    number: int  # under which the rest of it waits on disk
    file: str
    trace: str
    started: Started
    _: KW_ONLY
    exported: bool = False  # by fairpair, with its whole log
    names_case: bool = False
    run: ExportedRun | None = None
    setup: tuple[str, str] | None = None  # as in `Trace`
    told_shape: Shape | None = None
    offered: dict[str, Tool] = field(default_factory=dict)
    asked: set[str] = field(default_factory=set)
    called: set[str] = field(default_factory=set)  # after `pair`, only domain tools
    model_tools: set[str] = field(default_factory=set)
    renamed: dict[str, str] = field(default_factory=dict)  # to the pack's names
    gaps: list[str] = field(default_factory=list)  # keys of `gaps.GAPS`

    def restate(self, **changes: Any) -> None:
        """Change fields of the log's first event."""
        self.started = replace(self.started, **changes)


def pair(outlines: Sequence[Outline], options: TraceOptions) -> tuple[str, ...]:
    """Complete each outline's first event, and return the tools that are the agents' own."""
    imported = [outline for outline in outlines if not outline.exported]
    # A spawn that started no worker in one trace is known from the others.
    spawns = {name for outline in imported for name in outline.started.spawn_tools}
    inner = {name for outline in imported for name in outline.model_tools}
    own_tools = (*sorted(spawns | inner), *USUAL_OWN_TOOLS, *options.own_tools)
    spawn_tools = tuple(sorted(spawns))
    for outline in imported:
        if not outline.told_shape and spawns & {*outline.offered, *outline.asked}:
            outline.restate(shape="planner")
        outline.restate(spawn_tools=spawn_tools)
        outline.called = {name for name in outline.called if not globs.matches(name, own_tools)}
        if not outline.called and any(not globs.matches(n, own_tools) for n in outline.asked):
            outline.gaps.append("tool_calls")
    _name_modes(imported)
    for group in _grouped(imported, "case.id"):
        _take_pack(group, own_tools)
    _number_trials(outlines)
    return own_tools


def _name_modes(outlines: Sequence[Outline]) -> None:
    setups: dict[str, dict[str, int]] = defaultdict(dict)
    for outline in outlines:
        name = outline.started.mode
        if not name and outline.setup:
            name, setup = outline.setup
            number = setups[name].setdefault(setup, len(setups[name]) + 1)
            name += f"-{number}" * (number > 1)
        if not name:
            name = outline.started.shape
            outline.gaps.append("mode")
        outline.restate(mode=name)
    for group in _grouped(outlines, "mode"):
        told = (outline.told_shape for outline in group)
        seen = "planner" if any(o.started.shape == "planner" for o in group) else "single"
        # A mode that is named after a shape is held to it.
        shape = next(shape for shape in (*told, group[0].started.mode, seen) if shape in SHAPES)
        for outline in group:
            outline.restate(shape=shape)


def _take_pack(group: list[Outline], own_tools: Sequence[str]) -> None:
    """A case's pack is what its single agent was offered, and what any other mode called."""
    singles = [o for o in group if o.started.shape == "single" and o.called]
    if not singles or len({outline.started.mode for outline in group}) < 2:
        return
    if any("tool_calls" in outline.gaps or not outline.offered for outline in group):
        return
    pack: dict[str, Tool] = {}
    for outline in dict.fromkeys(singles + group):
        offered = [t for t in outline.offered.values() if not globs.matches(t.name, own_tools)]
        # Two frameworks may have two names for one tool.
        known = match_tools(offered, list(pack.values())).world
        new = (tool for tool in offered if tool.name not in known)
        pack |= {t.name: t for t in new if outline in singles or t.name in outline.called}
        outline.renamed = {name: ours for name, ours in known.items() if name != ours}
    tools = tuple(pack.values())
    for outline in group:
        outline.restate(pack=tools)
        outline.gaps.append("pack")


def _number_trials(outlines: Sequence[Outline]) -> None:
    """Number trials in order of time, where the traces' numbers are missing or come twice."""
    for group in _grouped(outlines, "case.id", "mode"):
        trials = {outline.started.trial for outline in group}
        if 0 in trials or len(trials) < len(group):
            for trial, outline in enumerate(group, 1):
                outline.restate(trial=trial)


def _grouped(outlines: Sequence[Outline], *fields: str) -> list[list[Outline]]:
    groups = defaultdict(list)
    for outline in outlines:
        groups[attrgetter(*fields)(outline.started)].append(outline)
    return list(groups.values())
