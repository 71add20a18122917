"""The calls with which agents start their work, and which of them a decision explains."""

from bisect import bisect_right
from collections.abc import Sequence

from fairpair.analysis import texts
from fairpair.analysis.roles.decisions.replies import steps_in
from fairpair.analysis.roles.draft import TeamDraft
from fairpair.analysis.roles.turns import Chain, ModelTurn
from fairpair.analysis.timeline import BY_EVENT

AHEAD = 32  # how many later starts are searched for what a reply said


class Starts:
    """An episode's starts. `roots` and `workers` fill up with evidence as decisions are found."""

    def __init__(self, draft: TeamDraft, chains: Sequence[Chain]) -> None:
        self.draft = draft
        self.chains = [c for c in chains if c.first.declared != "auxiliary"]
        self.chain_of = {turn: chain for chain in self.chains for turn in chain.turns}
        self.turns = _starts(self.chains)
        self.explained: set[ModelTurn] = set()
        self.roots: dict[Chain, str] = {}
        self.workers: dict[Chain, str] = {}
        self.names: dict[Chain, str] = {}

    def after(self, turn: ModelTurn) -> list[ModelTurn]:
        """Return the next starts after a reply, within the same turn of the user."""
        at = bisect_right(self.turns, turn.replied, key=BY_EVENT)
        return [t for t in self.turns[at : at + AHEAD] if t.talk_turn is turn.talk_turn]

    def works_unexplained(self, turn: ModelTurn) -> bool:
        """Whether it starts an agent with tools, and no decision explains that yet."""
        return self.chain_of[turn].equipped and turn not in self.explained

    def record(self, decider: ModelTurn, worker: ModelTurn, what: str) -> None:
        """Note that a reply started a worker. `what` is plan, choice or brief."""
        self.explained.add(worker)
        self.roots.setdefault(
            self.chain_of[decider],
            f"Its {what} (event {decider.replied}) started a worker (event {worker.event}).",
        )
        self.workers.setdefault(
            self.chain_of[worker],
            f"It began (event {worker.event}) on the {what} at event {decider.replied}.",
        )


def _starts(chains: Sequence[Chain]) -> list[ModelTurn]:
    """The calls with which an agent starts its work, not those after a summarised history."""
    found: list[ModelTurn] = []
    broken: list[ModelTurn] = []
    firsts = {turn: chain.first for chain in chains for turn in chain.turns}
    planning = [turn for chain in chains if not chain.equipped for turn in chain.turns]
    for turn in sorted(firsts, key=BY_EVENT):
        alike = (b for b in broken if b.replied < turn.event and b.alike(turn))
        alike = (b for b in alike if b.talk_turn is turn.talk_turn)
        same_work = (b for b in alike if not _has_another_step(turn, firsts[b], planning))
        if turn.previous is None and (resumed := next(same_work, None)):
            broken.remove(resumed)
        elif not (turn.previous and turn.previous.working and turn.previous.alike(turn)):
            found.append(turn)
        if turn.domain_calls and turn.followed_at is None:
            broken = [*broken[-AHEAD:], turn]
    return found


def _has_another_step(turn: ModelTurn, earlier: ModelTurn, planning: list[ModelTurn]) -> bool:
    """Whether it is handed a step that an earlier start was not, and that no summary retold."""
    plans = [plan for plan in planning if plan.replied < earlier.event][-AHEAD:]
    since = [other.text for other in planning if earlier.event < other.replied < turn.event]
    return any(
        turn.times_read(step) > earlier.times_read(step)
        and not any(texts.holds(text, step) for text in since)
        for plan in plans
        for step in steps_in(plan)
    )
