"""Tests one failure's edits, each against a control from the same step."""

from collections.abc import Sequence
from dataclasses import replace

from fairpair.episode.replay import Replay, replay
from fairpair.episode.stack import Stack
from fairpair.events import Event, ModelRequest, ModelResponse
from fairpair.recorder.recording import Halt
from fairpair.results.explanations import Explanation
from fairpair.results.repair_rule import next_move
from fairpair.runs.explain.allowance import Allowance, Amount, CapReached
from fairpair.runs.explain.plan import Candidate, PendingFailure
from fairpair.store.explanations import save_explanation, save_repair
from fairpair.store.run_folder import RunFolder
from fairpair.system.errors import BadInput, WorldError

_MOST_VOID = 3  # tries of one failure, after which its result is unknown
_NOT_THE_AGENTS = ("infrastructure", "world", "wiring")


class Experimenter:
    """Plays tries on a started stack, from any number of threads, and stores each at once."""

    def __init__(self, run: RunFolder, stack: Stack, allowance: Allowance) -> None:
        self.halt = Halt()
        self._run = run
        self._stack = stack
        self._allowance = allowance

    def test(self, failure: PendingFailure) -> bool:
        """Try the edits in turn until one is confirmed. False if the cap or a halt came first."""
        found = failure.explanation
        events, void = self._tape(failure), 0
        for candidate in failure.candidates:
            record = candidate.record
            # Edits of one step share their control, which is the same experiment for each.
            controls = (each.control for each in found.edits if each.event == record.event)
            spare = max(controls, key=len)
            while (move := next_move(record.edited, record.control)) in ("edit", "control"):
                if move == "control" and len(spare) > len(record.control):
                    record.control.append(spare[len(record.control)])
                    continue
                if void >= _MOST_VOID or self.halt.reason:
                    break
                try:
                    why = self._try(events, found, candidate, is_control=move == "control")
                except CapReached:
                    return False
                if why:
                    void += 1
                    record.void = list(dict.fromkeys([*record.void, why]))
                save_explanation(self._run, found)
            record.status = move if move in ("confirmed", "not_confirmed") else "unknown"
            if self.halt.reason and record.status == "unknown":
                return False
            save_explanation(self._run, found)
            if record.status == "confirmed":
                break
        return True

    def _tape(self, failure: PendingFailure) -> list[Event]:
        """With another model, today's requests name that one, which is no divergence."""
        found = failure.explanation
        return [
            replace(event, model=found.model)
            if isinstance(event, ModelRequest) and event.model == failure.taped_model
            else event
            for event in self._run.events(found.log)
        ]

    def _try(
        self, events: Sequence[Event], found: Explanation, candidate: Candidate, is_control: bool
    ) -> str | None:
        """Play one try and record its result, or return why it is no evidence."""
        edit, record = candidate.edit, candidate.record
        # The tape is only a guide, so what this failure's tries really took counts too.
        mean = Amount(1, found.tokens // (found.episodes or 1), _share(found.cost, found.episodes))
        with self._allowance.reserved(max(candidate.estimate, mean, key=lambda each: each.tokens)):
            edits = {edit.event: None if is_control else edit.reply}
            try:
                played = replay(self._stack, events, edits=edits, halt=self.halt)
            except (WorldError, BadInput) as error:
                return str(error)
            self._allowance.add(spent := Amount.of(played.spend))
        total = Amount(found.episodes, found.tokens, found.cost) + spent
        found.episodes, found.tokens, found.cost = total.episodes, total.tokens, total.cost
        found.scripted |= played.score.any_scripted
        found.model_judged |= played.score.model_judged
        if (refusal := played.score.refusal) and refusal.stops_run:
            self._stack.runner.halt(self.halt, refusal.message)
        if why := _why_void(played):
            return why
        (record.control if is_control else record.edited).append(bool(played.success))
        if played.success and not is_control and not record.repaired_log:
            record.repaired_log = save_repair(self._run, found, record, played.events)
            served = enumerate(played.events)
            record.repaired_event = next(
                at for at, e in served if isinstance(e, ModelResponse) and e.taped == edit.event
            )
        return None


def _why_void(played: Replay) -> str | None:
    if difference := played.difference:
        return f"The replay differs from the log at event {difference.event}: {difference.summary}."
    score = played.score
    if faults := [each for each in score.failures if each.layer in _NOT_THE_AGENTS]:
        return faults[0].reason
    if not played.edited:
        return f"The episode ended ({score.ended}) before it reached the step."
    return "The try has no verdict." if played.success is None or score.outcome.lost else None


def _share(cost: float | None, episodes: int) -> float | None:
    return cost and cost / episodes
