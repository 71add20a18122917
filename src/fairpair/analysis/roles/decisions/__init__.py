"""Which replies decided who works next, where code starts the workers, and whom they started."""

from bisect import bisect_right
from collections.abc import Sequence

from fairpair.analysis.roles.decisions.choices import follow_choices, follow_router
from fairpair.analysis.roles.decisions.plans import PlanFinder
from fairpair.analysis.roles.decisions.replies import choices_in, list_keys, steps_in, tasks_in
from fairpair.analysis.roles.decisions.starts import AHEAD, Starts
from fairpair.analysis.roles.draft import TeamDraft
from fairpair.analysis.roles.turns import Chain
from fairpair.analysis.timeline import BY_EVENT


class Decisions:
    """The chains that decided and those that they started, each with the evidence."""

    def __init__(self, draft: TeamDraft, chains: Sequence[Chain], plain: bool = False) -> None:
        """With `plain`, only lists of steps and choices count, and not a brief in prose."""
        starts = self._starts = Starts(draft, chains)
        self._finder = PlanFinder(starts)
        self._finder.follow()
        follow_choices(starts)
        if not plain:
            _follow_briefs(starts)
            follow_router(starts)
        self.roots, self.workers, self.names = starts.roots, starts.workers, starts.names
        self.anyone_works = any(c.equipped or c in self.workers for c in starts.chains)

    def answering(self, chain: Chain) -> list[Chain]:
        """Return the chains whose reply is the answer, in the turn in which this one began."""
        turn = chain.first.talk_turn
        return [
            c for c in self._starts.chains if c.turns[-1].talk_turn is turn and c.answers_the_user
        ]

    def answers_like_a_planner(self, chain: Chain) -> bool:
        """Whether its reply has a plan's schema or a plan's list, though it started nobody."""
        last = chain.turns[-1]
        schema = last.call.request.output_schema
        return any(
            (schema and schema == plan.call.request.output_schema)
            or list_keys(last) & list_keys(plan)
            for plan in self._finder.plans
        )

    def may_decide(self, chain: Chain) -> bool:
        """Whether it is the first to give a list, or a choice that nothing else makes."""
        last = chain.turns[-1]
        following = self._starts.after(last)[:1]
        chose = choices_in(last) and any(map(self._starts.works_unexplained, following))
        return not self.roots and bool(chose or steps_in(last))

    def is_over(self, chain: Chain) -> bool:
        """Whether it holds no waiting step, and a worker or the root began after it had replied."""
        if any(chain.first.reads(step.text) for step in self._finder.waiting):
            return False
        later = (self._starts.chain_of[turn] for turn in self._starts.after(chain.turns[-1]))
        return any(c.equipped or c in self.workers or c in self.roots for c in later)

    def feeds_a_worker(self, chain: Chain) -> bool:
        """Whether a worker began its work with the chain's reply."""
        last = chain.turns[-1]
        later = filter(self._starts.works_unexplained, self._starts.after(last))
        return any(turn.reads(output) for turn in later for output in tasks_in(last))


def _follow_briefs(starts: Starts) -> None:
    """A reply in prose, or in one field, that a worker is handed as its task."""
    for turn in filter(starts.works_unexplained, starts.turns):
        at = bisect_right(starts.turns, turn.event - 1, key=BY_EVENT)
        for earlier in reversed(starts.turns[max(0, at - AHEAD) : at]):
            chain = starts.chain_of[earlier]
            if earlier.talk_turn is not turn.talk_turn:
                break
            if chain.equipped or chain in starts.workers or earlier.replied > turn.event:
                continue
            first = not any(c.equipped and c.start < earlier.event for c in starts.chains)
            again = any(earlier.is_same_agent(root.first) for root in starts.roots)
            if (again or (first and not starts.roots)) and any(map(turn.reads, tasks_in(earlier))):
                starts.record(earlier, turn, "brief")
                break
