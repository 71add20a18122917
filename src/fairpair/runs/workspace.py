"""What a run holds while it works: its lock, its outbox and its stack."""

import logging
from contextlib import ExitStack, suppress
from datetime import UTC, datetime
from typing import Any, Self

import attrs

from fairpair.analysis.recall import Recall
from fairpair.analysis.score import score_episode
from fairpair.episode.probe import run_probe
from fairpair.events import Event, dump_log
from fairpair.runs import progress
from fairpair.runs.hooks import started_stack
from fairpair.runs.plan import OUTAGE_SECONDS, RunPlan
from fairpair.runs.preflight import user_classes
from fairpair.runs.schedule import schedule
from fairpair.runs.state import RunState
from fairpair.runs.tally import Tally
from fairpair.spec.manifest import FORMAT, Manifest
from fairpair.store.lock import locked
from fairpair.store.outbox import Outbox
from fairpair.store.run_folder import MANIFEST, PROBE, SUMMARY
from fairpair.system.errors import BadInput, StoreError

_MODEL_PARTS = ("models", "providers")

log = logging.getLogger(__name__)


class Workspace:
    """Entering it takes the run's lock. Leaving it tears the stack down, on every exit."""

    def __init__(self, plan: RunPlan) -> None:
        self.run = plan.open_run()
        self._plan = plan
        self._started = ExitStack()
        self._resumable = False

    def __enter__(self) -> Self:
        with ExitStack() as held:
            self.outbox = Outbox(self.run.folder)
            held.callback(self.outbox.close)
            held.push(self._keep_episodes)
            if self._plan.nightly:
                held.enter_context(self._plan.open_history().alone())
            held.enter_context(locked(self.run.folder))
            held.enter_context(self._started)
            self._held = held.pop_all()
        return self

    def __exit__(self, *failure: Any) -> None:
        self._held.__exit__(*failure)

    def rebuild(self, plan: RunPlan) -> RunState:
        """Start the stack, store the manifest, and return what the run has already."""
        run = self.run
        earlier = run.manifest() if run.folder.read(MANIFEST) else None
        stack = started_stack(plan.cohort, run.url, earlier.fingerprint if earlier else None)
        self.stack = self._started.enter_context(stack)
        manifest = Manifest(
            format=FORMAT,
            run_id=plan.run_id,
            created=earlier.created if earlier else datetime.now(UTC).isoformat(),
            cohort_path=str(plan.cohort.path),
            overrides=plan.overrides,
            cohort=plan.cohort,
            cases=self.stack.cases,
            fingerprint=self.stack.fingerprint,
            caveat=self.stack.world.caveat,
            nightly=plan.nightly,
        )
        manifest = manifest.following(earlier) if earlier else manifest
        state = RunState(plan, manifest, *schedule(plan.cohort, self.stack.cases), Tally(), None)
        if earlier:
            state.tally.read(run, user_classes(plan.cohort), cohort=plan.cohort)
        # While no episode counts, a model that its provider refused may still be mended.
        counts = any(not s.outcome.lost and s.shape != "script" for s in state.tally.scores())
        if earlier and (changes := _changes(earlier, manifest, () if counts else _MODEL_PARTS)):
            raise BadInput(
                f"{run.url} cannot be resumed, because its stack has changed:\n{changes}\n"
                "Put that back, or start a new run."
            )
        run.save(MANIFEST, manifest, lean=True)
        self._resumable = True
        log.info("Run folder: %s", run.url)
        if earlier:
            state = attrs.evolve(self.collect(state), probe=run.probe())
            run.folder.delete(SUMMARY)
        done = plan.episodes - len(state.missing(state.canary + state.rest))
        self.episodes_left = plan.episodes - done
        progress.report(done, plan.episodes)
        return attrs.evolve(state, played=done)

    def probe(self, state: RunState) -> RunState:
        """Probe every mode, unless an earlier probe of this run passed. A fault stops the run."""
        probe = state.probe
        if probe is None or probe.failed_checks:
            recalls: dict[str, list[Recall]] = {}

            def keep(name: str, events: list[Event]) -> None:
                self.run.folder.write(f"probe/{name}.jsonl", dump_log(events))
                score = score_episode(events)
                recalls.setdefault(score.mode, []).extend(filter(None, [score.recall]))

            probe = run_probe(self.stack, self.stack.cases, keep)
            probe.recalls = recalls
            self.run.save(PROBE, probe)
        return attrs.evolve(state, probe=probe, stopped="probe" if probe.failed_checks else None)

    def tear_down(self) -> None:
        """Stop the stack. The lock is still held."""
        self._started.close()

    def collect(self, state: RunState) -> RunState:
        """Return the state with every stored attempt, once all of ours have reached the store."""
        self.outbox.flush(OUTAGE_SECONDS)
        tally = state.tally.copy()
        tally.read(self.run, user_classes(self._plan.cohort))
        state = attrs.evolve(state, tally=tally)
        if not state.missing(state.canary + state.rest):
            self.stack.forget()
        return state

    def _keep_episodes(self, kind: object, error: BaseException | None, trace: object) -> None:
        if error:
            with suppress(StoreError):
                self.outbox.flush(3)
            if self._resumable and not isinstance(error, BadInput):
                log.warning("Finished episodes are kept. To go on: %s", self._plan.resume_command)


def _changes(before: Manifest, after: Manifest, free: tuple[str, ...]) -> str:
    found = before.fingerprint.changes(after.fingerprint)
    changes = {part: names for part, names in found.items() if part not in free}
    if before.cohort.trials != after.cohort.trials:
        changes["trials"] = [f"{before.cohort.trials} became {after.cohort.trials}"]
    if before.cohort.compared_modes[:1] != after.cohort.compared_modes[:1]:
        changes["baseline"] = after.cohort.compared_modes[:1]
    return "\n".join(
        f"  {part}: {', '.join(names[:10])}{' and more' if len(names) > 10 else ''}"
        for part, names in changes.items()
    )
