"""Plans: replies whose items later conversations are handed one by one."""

from dataclasses import dataclass
from itertools import islice

from fairpair.analysis.roles.decisions.replies import steps_in, tasks_in
from fairpair.analysis.roles.decisions.starts import Starts
from fairpair.analysis.roles.turns import Chain, ModelTurn


@dataclass(eq=False, slots=True)
class _PlannedStep:
    text: str
    plan: ModelTurn


class PlanFinder:
    """Matches the steps of replies to the starts that were handed them."""

    def __init__(self, starts: Starts) -> None:
        self.plans: list[ModelTurn] = []  # the replies that started a worker
        self.waiting: list[_PlannedStep] = []  # the steps that nobody had taken by the end
        self._starts = starts

    def follow(self) -> None:
        """Record each start that a plan explains."""
        pending: list[_PlannedStep] = []
        untaken: list[_PlannedStep] = []
        first_calls = set(self._starts.turns)
        for turn, chain in sorted(self._starts.chain_of.items(), key=lambda pair: pair[0].event):
            # What a plan has not started by the agent's reply, it never will.
            untaken += [step for step in pending if step.plan.talk_turn is not turn.talk_turn]
            pending = [step for step in pending if step.plan.talk_turn is turn.talk_turn]
            # A request that failed is judged by the reply to its repeat.
            said = next((t for t in (turn, *islice(turn.later(), 8)) if t.reply), turn)
            items = steps_in(said) if self._may_plan(turn, chain) else []
            known = [step for step in pending if step.plan in self.plans]
            if not chain.equipped and any(step.text in items for step in known):
                why = f"It repeats steps of the plan (event {turn.replied})."
                self._starts.roots.setdefault(chain, why)
            elif turn in first_calls and (step := self._step_of(turn, said, pending)):
                self._take(step, self._reworded_for(turn, step) or turn)
                pending = [other for other in pending if other is not step]
                continue
            if chain not in self._starts.workers and said is turn:
                waiting = {step.text for step in pending}
                pending += [_PlannedStep(item, turn) for item in items if item not in waiting]
        self.waiting = pending
        # A worker's reply may go nowhere. It is then the last to be handed the step alone.
        for step in untaken if self._starts.draft.stopped else untaken + pending:
            later = [
                turn
                for turn in self._starts.after(step.plan)
                if self._starts.chain_of[turn]
                not in (
                    *self._starts.roots,
                    *self._starts.workers,
                    self._starts.chain_of[step.plan],
                )
                and turn.reads(step.text)
                and sum(map(turn.reads, steps_in(step.plan))) == 1
            ]
            chains = [self._starts.chain_of[turn] for turn in later]
            fresh = [c for c in chains if not any(map(c.quotes, chains))]
            if fresh and not any(chain.equipped for chain in chains):
                self._take(step, fresh[-1].first)

    def _reworded_for(self, turn: ModelTurn, step: _PlannedStep) -> ModelTurn | None:
        """The agent with tools whose only task is this reply, if the turn just reworded a step."""
        if self._starts.chain_of[turn].equipped:
            return None
        for later in filter(self._starts.works_unexplained, self._starts.after(turn)):
            if any(map(later.reads, tasks_in(turn))):
                since = [t for t in self._starts.chain_of if turn.replied < t.event < later.event]
                tasks = [task for t in since for task in (*steps_in(t), *tasks_in(t))]
                return None if any(map(later.reads, steps_in(step.plan) + tasks)) else later
        return None

    def _take(self, step: _PlannedStep, turn: ModelTurn) -> None:
        self._starts.record(step.plan, turn, "plan")
        if step.plan not in self.plans:
            self.plans.append(step.plan)

    def _may_plan(self, turn: ModelTurn, chain: Chain) -> bool:
        if not chain.equipped:
            return chain.first.declared != "worker"
        # The first agent may look around, and then answer a schema with the others' steps.
        return not self._starts.workers and turn.call.request.output_schema is not None

    def _step_of(
        self, turn: ModelTurn, said: ModelTurn, pending: list[_PlannedStep]
    ) -> _PlannedStep | None:
        """The step that the turn was handed. The oldest plan comes first, as results are lists."""
        chain = self._starts.chain_of[turn]
        held = [s for s in pending if s.plan.replied < turn.event and turn.reads(s.text)]
        held = [s for s in held if s.plan is held[0].plan]
        if not held or chain in self._starts.roots or turn.is_same_agent(held[0].plan):
            return None
        step = max(held, key=lambda step: turn.times_read(step.text))
        if chain.equipped or any(
            turn.is_same_agent(worker.first) for worker in self._starts.workers
        ):
            return step
        if said.value is not None and sum(map(turn.reads, steps_in(step.plan))) > 1:
            return None  # it reviews the whole plan
        others = [s for s in pending if s is not step and s.plan is step.plan]
        for later in filter(self._starts.works_unexplained, self._starts.after(turn)):
            if later.reads(step.text) and not any(later.reads(s.text) for s in others):
                return None  # it only came before the step's worker
        return step if self._starts.draft.passed_on(chain) else None
