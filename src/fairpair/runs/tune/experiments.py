"""The episodes and rewrites of a tuning, on a started stack and under its cap on spend."""

import itertools
import logging
import threading
from collections.abc import Sequence
from dataclasses import replace

from fairpair.analysis.cost import Unpriced, side_charge, use_of
from fairpair.analysis.scores import EpisodeScore
from fairpair.episode.stack import Stack
from fairpair.events import dump_log
from fairpair.recorder.recording import Halt
from fairpair.results.mode_checks import proven_faults
from fairpair.runs.parallel import map_on_threads
from fairpair.runs.preflight import user_classes
from fairpair.runs.tally import Tally, scored
from fairpair.runs.tune import rewriting
from fairpair.runs.tune.holdout import verdict_of
from fairpair.runs.tune.search import Descriptions, ScoredLog
from fairpair.spec.case import Case
from fairpair.spec.cohort import Spend
from fairpair.spec.models import ModelSpec
from fairpair.store import Folder
from fairpair.store.run_folder import new_attempt
from fairpair.system.errors import FairpairError, GateClosed

_REWRITE_SECONDS = 600

log = logging.getLogger(__name__)


class LiveExperiments:
    """Plays one mode with other descriptions, and keeps each log in `folder`."""

    def __init__(
        self, stack: Stack, mode: str, rewriter: ModelSpec, cap: Spend, folder: Folder
    ) -> None:
        self.tally = Tally()
        self.episodes = 0
        self.scripted = rewriter.scripted
        self.model_judged = False
        self._stack = stack
        self._mode = mode
        # An agent's limit on output would cut the reply short, and its tool_choice be refused.
        self._rewriter = rewriter.model_copy(update={"parameters": {}})
        self._cap = cap
        self._folder = folder
        self._classes = user_classes(stack.cohort)
        self._halt = Halt()
        self._lock = threading.Lock()

    def play(
        self, step: str, cases: Sequence[Case], *variants: Descriptions
    ) -> list[list[ScoredLog]]:
        """Play the cases with each set of descriptions, and return each one's episodes in order."""
        trials, count = range(1, self._stack.cohort.trials + 1), len(variants)
        # Each variant goes first as often as the others, so that a drift favours none.
        jobs = [
            (case, trial, (turn + offset) % count)
            for turn, (case, trial) in enumerate(itertools.product(cases, trials))
            for offset in range(count)
        ]
        log.info("%s: playing %d episodes.", step, len(jobs))

        def play(job: tuple[Case, int, int]) -> ScoredLog:
            case, trial, variant = job
            name = f"{step}-{'after' if variant else 'before'}" if count > 1 else step
            return self._play(name, case, trial, variants[variant])

        played = map_on_threads(self._stack, play, jobs)
        groups = [
            [e for e, job in zip(played, jobs, strict=True) if job[2] == n] for n in range(count)
        ]
        self._check([episode.score for episode in played])
        return groups

    def rewrite(
        self, episodes: Sequence[ScoredLog], rejected: Sequence[Descriptions]
    ) -> dict[str, str]:
        """Return new descriptions for the tools that are involved in these episodes' failures."""
        self._check_cap()
        tools = rewriting.involved_tools(episodes)
        record, model = rewriting.record(tools, episodes, rejected), self._rewriter
        reply = self._stack.ask(model, rewriting.PROMPT, record, _REWRITE_SECONDS)
        charge = side_charge(model.name, reply.usage, reply.prices, reply.charged)
        spent = [(side_charge(model.name, None, reply.prices, None), u) for u in reply.retried]
        if usage := reply.usage or reply.estimate:
            spent.append((charge, usage))
        unpriced = [Unpriced(None, None, model.name)] if spent and not charge.source else []
        self.tally.add_spend(use_of(spent), unpriced)
        self.scripted |= reply.scripted
        if reply.problem:
            raise FairpairError(reply.problem)
        return rewriting.rewritten(reply.text, tools)

    def can_afford(self, cases: int) -> bool:
        """Whether the cap probably leaves room to play this many more cases."""
        growth = 1 + cases * self._stack.cohort.trials / self.episodes
        return not self._cap.reached(self.tally.tokens * growth, self.tally.cost * growth)

    def _play(self, step: str, case: Case, trial: int, descriptions: Descriptions) -> ScoredLog:
        self._check_cap()
        episode = self._stack.episode(case, self._mode, trial)
        served = {**episode.descriptions, **descriptions}
        events = self._stack.runner.run(replace(episode, descriptions=served, halt=self._halt))
        attempt = f"{step}/{new_attempt(case.id, self._mode, trial)}"
        self._folder.write(attempt, dump_log(events))
        score = scored(events, attempt, self._classes)
        with self._lock:
            self.tally.add(score)
            self.episodes += 1
            self.scripted |= score.any_scripted
            self.model_judged |= score.model_judged
        if score.refusal and score.refusal.stops_run:
            raise FairpairError(score.refusal.message)
        return ScoredLog(events, score)

    def _check(self, scores: Sequence[EpisodeScore]) -> None:
        """A fault of the wiring, or of every episode, is nothing that a description could mend."""
        if faults := proven_faults(scores):
            findings = (score.checks.get(faults[0]) for score in scores)
            said = (f"{f.reason} {f.fix}" for f in findings if f and f.status == "fail")
            raise GateClosed(f"Nothing is tuned while {faults[0]} fails. {next(said, '')}".strip())
        if all(verdict_of(score) is None for score in scores):
            why = next((score.failures[0].reason for score in scores if score.failures), "")
            raise FairpairError(f"No episode got a verdict, so nothing is tuned. {why}".strip())

    def _check_cap(self) -> None:
        if self._cap.cost and self.tally.unpriced:
            model = min(each.model for each in self.tally.unpriced)
            raise FairpairError(f"The cap on cost cannot be kept: {model} has no price.")
        if self._cap.reached(self.tally.tokens, self.tally.cost):
            raise FairpairError(
                f"The cap on spend was reached after {self.episodes} episodes and "
                f"{self.tally.tokens:,} tokens, so nothing is claimed. Raise [spend] in the "
                "cohort, or add --max-tokens or --max-cost."
            )
