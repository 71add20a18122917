"""The probe: each mode runs against a played model and a played world, to show its wiring."""

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor

from fairpair.episode.packs import split_pack
from fairpair.episode.stage import Stage
from fairpair.probe.driver import Driver
from fairpair.probe.episode import Episode
from fairpair.probe.findings import conclude
from fairpair.probe.stand_in import StandIn
from fairpair.scoring.results import ModeProbe, ProbeResult
from fairpair.scoring.roles import attribute
from fairpair.scoring.timeline import Timeline
from fairpair.scripted.server import ScriptedModel
from fairpair.spec.case import Case
from fairpair.spec.cohort import Budget

__all__ = ["run_probe"]

# A handoff never comes back, so a mode may need one start for each of its workers.
_MOST_STARTS = 24
_MODEL_CALLS = 64
_SECONDS = 60.0


def run_probe(stage: Stage, cases: Sequence[Case]) -> ProbeResult:
    """Probe every mode but the controls, on the first case that needs tools."""
    modes = stage.cohort.compared_modes
    if not modes or not cases:
        return ProbeResult()
    case = next((case for case in cases if case.effect != "none"), cases[0])
    pool = ThreadPoolExecutor(stage.cohort.concurrency, "fairpair-probe")
    try:
        found = pool.map(lambda mode: _probe(stage, case, mode), modes)
        return ProbeResult(modes=dict(zip(modes, found, strict=True)))
    finally:
        pool.shutdown(wait=False, cancel_futures=True)  # On Ctrl-C the stage ends the agents.


def _probe(stage: Stage, case: Case, mode: str) -> ModeProbe:
    pack, _ = split_pack(stage.cohort, stage.world.pack(case))
    driver = Driver(stage.cohort.modes[mode], pack)
    episodes = _drive(stage, case, mode, driver)
    if spelling := driver.corrected_spelling():
        # What a spawn did with names that its agent does not use proves nothing.
        driver = Driver(stage.cohort.modes[mode], pack, spelling)
        episodes = _drive(stage, case, mode, driver)
    return conclude(driver, episodes)


def _drive(stage: Stage, case: Case, mode: str, driver: Driver) -> list[Episode]:
    real, allowed = stage.cohort.model_for(mode), stage.cohort.budget_for(mode)
    assert real is not None
    budget = Budget(
        seconds=min(allowed.seconds, _SECONDS),
        model_calls=_MODEL_CALLS,
        startup_seconds=allowed.startup_seconds,
    )
    episodes = []
    with ScriptedModel(driver, blocking=True) as server:
        played = {"base_url": server.base_url, "scripted": True, "retries": 0}
        unset = dict.fromkeys(("api_key_env", "api_key_block", "requests_per_minute"))
        model = real.model_copy(update=played | unset)
        for _ in range(_MOST_STARTS):
            world = StandIn(stage.world.pack(case))
            timeline = Timeline(stage.play(case, mode, model=model, session=world, budget=budget))
            episodes.append(Episode(timeline, attribute(timeline)))
            if not driver.start_again():
                break
    return episodes
