"""The probe: each mode runs against a played model and a played world, to show its wiring."""

from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

from fairpair.analysis.roles import attribute
from fairpair.analysis.scores import ModeProbe, ProbeResult
from fairpair.analysis.timeline import Timeline
from fairpair.episode.prepare.packs import split_pack
from fairpair.episode.probe.driver import Driver
from fairpair.episode.probe.episode import ProbeEpisode
from fairpair.episode.probe.findings import conclude, side_by_side
from fairpair.episode.probe.stand_in import without_effects
from fairpair.episode.stack import Stack
from fairpair.events import Event
from fairpair.scripted.server import ScriptedModel
from fairpair.spec.case import Case
from fairpair.spec.mode import Budget

__all__ = ["run_probe"]

# A handoff never comes back, so a mode may need one start for each of its workers.
_MOST_STARTS = 24
_MODEL_CALLS = 64
_SECONDS = 60.0

# Takes the name of one of the probe's episodes, such as "planner/1", and its log.
Keep = Callable[[str, list[Event]], None]


def run_probe(stack: Stack, cases: Sequence[Case], keep: Keep = lambda *_: None) -> ProbeResult:
    """Probe every mode but the controls, on the first case that needs tools."""
    modes = stack.cohort.compared_modes
    if not modes or not cases:
        return ProbeResult()
    case = next((case for case in cases if not case.needs_no_action), cases[0])
    pool = ThreadPoolExecutor(stack.cohort.concurrency, "fairpair-probe")
    try:
        found = pool.map(lambda mode: _probe(stack, case, mode, keep), modes)
        return ProbeResult(modes=side_by_side(dict(zip(modes, found, strict=True))))
    finally:
        pool.shutdown(wait=False, cancel_futures=True)  # On Ctrl-C the stack ends the agents.


def _probe(stack: Stack, case: Case, mode: str, keep: Keep) -> ModeProbe:
    pack, _ = split_pack(stack.cohort, stack.world.pack(case))
    pack = tuple(tool.described(stack.descriptions[mode]) for tool in pack)
    driver = Driver(stack.cohort.modes[mode], pack)
    episodes = _drive(stack, case, mode, driver)
    if spelling := driver.corrected_spelling():
        # What a spawn did with names that its agent does not use proves nothing.
        driver = Driver(stack.cohort.modes[mode], pack, spelling)
        episodes = _drive(stack, case, mode, driver)
    for number, episode in enumerate(episodes, 1):
        keep(f"{mode}/{number}", list(episode.timeline.events))
    return conclude(driver, episodes, stack.cohort.budget_for(mode))


def _drive(stack: Stack, case: Case, mode: str, driver: Driver) -> list[ProbeEpisode]:
    real, allowed = stack.cohort.model_for(mode), stack.cohort.budget_for(mode)
    assert real is not None
    budget = Budget(
        # The clock starts at the first request, and an agent may connect before it imports.
        seconds=min(allowed.seconds, allowed.startup_seconds + _SECONDS),
        model_calls=_MODEL_CALLS,
        startup_seconds=allowed.startup_seconds,
    )
    episodes = []
    with ScriptedModel(driver, blocking=True) as server:
        played = {"base_url": server.base_url, "scripted": True, "retries": 0, "headers": {}}
        keys = ("api_key_env", "api_key_block", "api_key_command")
        unset = dict.fromkeys((*keys, "provider", "requests_per_minute", "read_seconds"))
        model = real.model_copy(update=played | unset)
        for _ in range(_MOST_STARTS):
            episode = without_effects(stack.episode(case, mode, model=model))
            episode = replace(episode, budget=budget, other_providers={})
            timeline = Timeline(stack.runner.run(episode))
            episodes.append(ProbeEpisode(timeline, attribute(timeline), frozenset(server.clients)))
            if not driver.start_again():
                break
    return episodes
