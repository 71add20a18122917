"""Which failures to explain, with which model, and at what cost."""

from collections.abc import Sequence
from pathlib import Path

import attrs

from fairpair.analysis.scores import EpisodeScore
from fairpair.spec.cohort import Cohort, Spend
from fairpair.spec.load import reload_cohort
from fairpair.spec.manifest import Manifest, Overrides
from fairpair.store.explanations import stored_explanations
from fairpair.store.history import History
from fairpair.store.run_folder import RunFolder
from fairpair.system import globs
from fairpair.system.errors import BadInput

DEFAULT_TOKENS = 1_000_000
DEFAULT_EDITS = 4
_NIGHTS_REMEMBERED = 30


@attrs.frozen
class ExplainOptions:
    """What `fairpair explain` or a nightly run asks for."""

    overrides: Overrides = attrs.Factory(Overrides)  # its cases and modes choose the failures
    cohort: Path | None = None  # the cohort's file, if it has moved
    cap: Spend = attrs.Factory(Spend)
    limit: int | None = None  # failures to test
    edits: int = DEFAULT_EDITS  # for one failure
    again: bool = False
    known: frozenset[tuple[str, str, str | None]] = frozenset()  # cases, modes and classes to skip

    def failures(self, scores: Sequence[EpisodeScore]) -> list[EpisodeScore]:
        """Return the chosen failures that are the agent's own. Raises BadInput on a wrong name."""
        cases, modes = self.overrides.cases, self.overrides.modes
        for what, wanted in (("case", cases), ("mode", modes)):
            known = list(dict.fromkeys(getattr(score, what) for score in scores))
            for name in wanted:
                if not any(globs.matches(each, [name]) for each in known):
                    some = ", ".join(known[:8]) + ", …" * (len(known) > 8)
                    raise BadInput(f"--{what} {name}: the run has no such {what}. It has {some}.")
        return [
            score
            for score in scores
            if score.outcome.success is False and not score.outcome.lost and score.shape != "script"
            if score.failures and score.failures[0].layer in ("orchestration", "agent")
            if not cases or globs.matches(score.case, cases)
            if not modes or globs.matches(score.mode, modes)
            if (score.case, score.mode, score.failure_class) not in self.known
        ]

    def cohort_of(self, manifest: Manifest) -> Cohort:
        """Return the run's cohort as its file has it now, with the model that was asked for."""
        given = self.overrides.model_dump(exclude={"cases", "modes"}, exclude_defaults=True)
        if "base_url" in given:  # The run's key is for the run's provider.
            given.setdefault("api_key_env", None)
        return reload_cohort(manifest, self.cohort, **given)

    def cap_for(self, cohort: Cohort) -> Spend:
        """Return the cap that was asked for, or else the cohort's, or else the default."""
        caps = (self.cap, cohort.spend, Spend(tokens=DEFAULT_TOKENS))
        return next(cap for cap in caps if cap.tokens or cap.cost)


def for_a_night(run: RunFolder, history: History, tokens: int) -> ExplainOptions:
    """Choose the failures whose case, mode and class no recent night has explained."""
    this = run.manifest().run_id
    earlier = [night.run_id for night in history.nights() if night.run_id != this]
    known = {
        (each.case, each.mode, each.failure_class)
        for run_id in earlier[-_NIGHTS_REMEMBERED:]
        for each in stored_explanations(RunFolder(history.folder.child(run_id)))
        if each.settled and each.edits
    }
    return ExplainOptions(cap=Spend(tokens=tokens), known=frozenset(known))
