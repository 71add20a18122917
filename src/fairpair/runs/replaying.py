"""Replays a stored run's episodes against today's cohort and code. It writes nothing."""

import logging
import shlex
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import product
from pathlib import Path
from typing import Any

from fairpair.analysis.scores import EpisodeScore
from fairpair.episode.replay import Replay, play_once
from fairpair.episode.stack import Stack
from fairpair.runs import preflight
from fairpair.runs.hooks import started_stack
from fairpair.runs.parallel import map_on_threads
from fairpair.runs.tally import Tally
from fairpair.spec.cohort import Cohort
from fairpair.spec.load import reload_cohort
from fairpair.store.run_folder import RunFolder, episode_folder
from fairpair.system.errors import BadInput

log = logging.getLogger(__name__)


@dataclass(frozen=True, slots=True)
class ReplayedEpisode:
    """A stored episode, with its replay or else the reason why it has none."""

    stored: EpisodeScore
    replay: Replay | None = None
    gone: str | None = None  # today's cohort lacks its case or its mode

    @property
    def changed(self) -> bool:
        """Whether today's code does not repeat it. A lost episode has nothing to repeat."""
        return bool(self.gone or (self.replay and self.replay.differences))


def todays_cohort(run: RunFolder, path: Path | None) -> Cohort:
    """Return the run's cohort as its file is today, with the run's overrides."""
    cohort = reload_cohort(run.manifest(), path)
    preflight.check_programs(cohort)
    return cohort


def stored_episodes(
    run: RunFolder, case: str | None, mode: str | None, trial: int | None
) -> list[EpisodeScore]:
    """Return the attempts that count, in the order in which they ended. None chooses all."""
    manifest = run.manifest()
    axes: list[Sequence[Any]] = []
    for name, wanted, known in (
        ("case", case, [each.id for each in manifest.cases]),
        ("mode", mode, list(manifest.cohort.modes)),
        ("trial", trial, list(range(1, manifest.cohort.trials + 1))),
    ):
        if wanted is not None and wanted not in known:
            some = ", ".join(map(str, known[:8])) + ", …" * (len(known) > 8)
            raise BadInput(f"{run.url} has no {name} {wanted!r}. Its {name}s are {some}.")
        axes.append(known if wanted is None else [wanted])
    folders = {episode_folder(*key) for key in product(*axes)}
    under = next(iter(folders)) if len(folders) == 1 else "episodes"
    tally = Tally()
    tally.read(run, (), under)
    chosen = [score for score in tally.scores() if episode_folder(*score.key) in folders]
    unread = folders - {episode_folder(*score.key) for score in chosen}
    resume = f"fairpair resume {shlex.quote(run.url)}"
    # To pass over a damaged tape would let a check pass on what is left.
    if torn := [path for path in run.attempts(under) if path.rsplit("/", 2)[0] in unread]:
        raise BadInput(
            f"{run.url}/{torn[0]} is damaged, so its episode cannot be replayed. "
            f"Restore the file, or play the episode again with: {resume}"
        )
    if not chosen:
        raise BadInput(f"{run.url} stopped before it stored such an episode, so it has no tape.")
    if all(score.outcome.lost for score in chosen):
        raise BadInput(f"The run lost every such episode. Play it again with: {resume}")
    return sorted(chosen, key=lambda score: score.log.split("/")[-2])


def replay_episode(
    run: RunFolder,
    cohort: Cohort,
    stored: EpisodeScore,
    live_from: int | None,
    echo: Callable[[bytes], None],
) -> Replay:
    """Replay one episode. `echo` gets the agent's output, and each step is logged."""
    if live_from is not None:
        preflight.check_keys(cohort)
    _warn_of_state([stored])
    events = run.events(stored.log)
    with started_stack(cohort) as stack:
        stack.echo = echo
        found = play_once(stack, events, live_from, tell=_tell, run_cohort=run.manifest().cohort)
        stack.echo = None
        if found.needs_second_play:
            _tell("playing again, to see that the values which differ are minted anew")
            found = found.checked_by(play_once(stack, events))
    return _on_a_new_stack(run, cohort, [ReplayedEpisode(stored, found)])[0].replay or found


def replay_run(
    run: RunFolder,
    cohort: Cohort,
    stored: Sequence[EpisodeScore],
    progress: Callable[[int, int], None],
) -> list[ReplayedEpisode]:
    """Replay episodes with no provider, at the cohort's concurrency."""
    _warn_of_state(stored)
    done: list[EpisodeScore] = []
    run_cohort = run.manifest().cohort

    def play(stack: Stack, episode: ReplayedEpisode) -> ReplayedEpisode:
        score = episode.stored
        if score.mode not in cohort.modes:
            episode = replace(episode, gone=f"the cohort no longer has the mode {score.mode}")
        elif all(case.id != score.case for case in stack.cases):
            episode = replace(episode, gone="the cohort no longer has this case")
        elif not score.outcome.lost:
            found = play_once(stack, run.events(score.log), run_cohort=run_cohort)
            episode = replace(episode, replay=replace(found, events=[]))  # Logs are large.
        done.append(score)
        progress(len(done), len(stored))
        return episode

    with started_stack(cohort) as stack:
        episodes = _each(stack, play, [ReplayedEpisode(score) for score in stored])
        episodes = _played_again(stack, run, episodes)
    return sorted(_on_a_new_stack(run, cohort, episodes), key=lambda each: each.stored.key)


def _on_a_new_stack(
    run: RunFolder, cohort: Cohort, episodes: list[ReplayedEpisode]
) -> list[ReplayedEpisode]:
    """Some values, such as a port or a service's id, are minted once for each start of a stack."""
    if not any(each.replay and each.replay.needs_second_play for each in episodes):
        return episodes
    with started_stack(cohort) as stack:
        return _played_again(stack, run, episodes)


def _played_again(
    stack: Stack, run: RunFolder, episodes: list[ReplayedEpisode]
) -> list[ReplayedEpisode]:
    def play(stack: Stack, episode: ReplayedEpisode) -> ReplayedEpisode:
        if not (episode.replay and episode.replay.needs_second_play):
            return episode
        other = play_once(stack, run.events(episode.stored.log))
        return replace(episode, replay=episode.replay.checked_by(other))

    return _each(stack, play, episodes)


def _each(
    stack: Stack,
    play: Callable[[Stack, ReplayedEpisode], ReplayedEpisode],
    episodes: list[ReplayedEpisode],
) -> list[ReplayedEpisode]:
    # An agent with a memory must meet its episodes one by one, as it stored them.
    remembers = any(each.stored.may_remember for each in episodes)
    return map_on_threads(stack, partial(play, stack), episodes, 1 if remembers else None)


def _tell(line: str) -> None:
    log.info("» %s", line)


def _warn_of_state(stored: Sequence[EpisodeScore]) -> None:
    if any(score.fresh == "no" for score in stored):
        log.warning("This world is not reset, so a replay acts on what earlier episodes left.")
    if any(score.may_remember for score in stored):
        log.warning("A mode with a memory starts with an empty one, not with the run's.")
