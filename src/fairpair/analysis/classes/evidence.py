"""What a class looks at, and what it gives back."""

from dataclasses import dataclass
from functools import cached_property

from fairpair.analysis.classes.user_messages import LostValue, lost_values
from fairpair.analysis.classes.writes import WriteFault, first_write_fault
from fairpair.analysis.facts import Facts
from fairpair.analysis.scores import Axes, Finding, Outcome
from fairpair.events import Verdict


@dataclass(frozen=True)
class Evidence:
    """An episode that did not succeed."""

    facts: Facts
    verdict: Verdict | None
    outcome: Outcome
    axes: Axes
    checks: dict[str, Finding]

    @property
    def verdict_event(self) -> int:
        """The event of the verdict, or of the end if there is none."""
        timeline = self.facts.timeline
        return timeline.judged_event or timeline.ended_event

    @cached_property
    def write_fault(self) -> WriteFault | None:
        """The first write that is not the solution's, if the judge failed the episode."""
        return first_write_fault(self.facts) if self.outcome.judge_success is False else None

    @property
    def missing_write_note(self) -> str:
        """A further sentence that names the first missing write, if that is the first fault."""
        fault = self.write_fault
        return f" {fault.reason}" if fault and fault.kind == "missing" else ""

    @cached_property
    def lost_values(self) -> list[LostValue]:
        """The needed values of the user's later messages that never reached their workers."""
        return lost_values(self.facts, self.verdict)


@dataclass(frozen=True, slots=True)
class Sign:
    """Why a class applies, the events that show it, and what to do."""

    reason: str
    events: tuple[int, ...]
    fix: str
