"""The scores of one episode. None always means unknown."""

from typing import Literal, get_args

from pydantic import BaseModel

from fairpair.analysis import thresholds
from fairpair.analysis.function_use import FunctionUse
from fairpair.analysis.metrics import Tax as Tax
from fairpair.analysis.recall import Recall
from fairpair.analysis.user_conduct import UserConduct

Status = Literal["pass", "fail", "unknown", "n/a"]
Layer = Literal["infrastructure", "world", "wiring", "orchestration", "agent"]
AxisName = Literal["selection", "arguments", "trajectory", "termination", "safety", "final_answer"]
# What lost the attempt that the counted one replaces, after the agent had begun to act.
SecondTry = Literal["judge", "provider", "user", "process"]
AXES: tuple[AxisName, ...] = get_args(AxisName)


class Finding(BaseModel):
    """The result of a check or an axis."""

    status: Status
    reason: str = ""
    fix: str = ""
    events: tuple[int, ...] = ()
    tools: tuple[str, ...] = ()  # the world's tools that it is about, such as missing ones

    @property
    def faults(self) -> int | None:
        """How many faults it proves: one for each tool that it names, or else one."""
        if self.status == "fail":
            return len(self.tools) or 1
        return None if self.status == "unknown" else 0


def closes_gate(check: str, finding: Finding) -> bool:
    """Whether a finding proves more faults than the gate's threshold for its check allows."""
    column = thresholds.FAULT_COLUMNS.get(check)
    within = column and not thresholds.must_fail(column, finding.faults or 0)
    return finding.status == "fail" and not within


def tolerated(finding: Finding) -> Finding:
    """Return a finding as it stands once the gate's thresholds have let it pass."""
    if finding.status != "fail":
        return finding
    return Finding(status="pass", reason=f"The gate's threshold allows this: {finding.reason}")


class Failure(BaseModel):
    """A class of failure, with its evidence and its fix."""

    name: str
    layer: Layer
    reason: str
    fix: str = ""
    events: tuple[int, ...] = ()


class ToolReach(BaseModel):
    """One row of the table of tools by role."""

    role: str
    agent: str
    name: str = ""  # what tells a specialist apart: its own name, or the tool that starts it
    available: int | None = None
    requested: tuple[str, ...] | None = None
    delivered: tuple[str, ...] | None = None
    callable: bool | None = None
    hard_denied: tuple[str, ...] = ()
    soft_dropped: tuple[str, ...] = ()
    evidence: str = ""  # why the agent has its role, with the positions of events
    sees_results: bool | None = None  # whether a tool result was ever shown to its model

    @property
    def faulty(self) -> bool:
        """Whether a tool was kept from this agent, or cannot be called."""
        return bool(self.hard_denied or self.soft_dropped) or self.callable is False


class Outcome(BaseModel):
    """Whether an episode succeeded, and who said so."""

    success: bool | None
    judge_success: bool | None
    judge_source: Literal["judge", "fallback", "model", "none"]
    pass_percentage: float | None = None
    ambiguous_percentage: float | None = None  # what the judge gave, if it may be a fraction
    judge_failures: tuple[str, ...] = ()
    conduct: tuple[str, ...] = ()  # why `success` is false whatever the judge said
    lost: bool = False  # to infrastructure: provider_error, user_error or judge_error


class LastRefusal(BaseModel):
    """The provider's refusal that an episode ended on."""

    kind: str  # its entry in `providers/refusals.toml`, or "halt" if the run's stop ended it
    message: str  # the provider's words, and the fix
    stops_run: bool = False


class Axes(BaseModel):
    """An episode's result on each axis, with the details that the report totals."""

    findings: dict[AxisName, Finding] = {}
    first_tool: str | None = None
    first_call_right: bool | None = None
    confused: tuple[str, str] | None = None  # the expected tool, and the one picked instead
    steps_over_minimum: int | None = None
    grounded: bool | None = None  # the answer's figures appear in tool results
    graded_by: str | None = None
    grader_tokens: int | None = None


class EpisodeScore(BaseModel):
    """All that scoring finds in one episode's log."""

    case: str
    mode: str
    trial: int
    shape: str
    unit: str
    scenario: str | None = None
    level: str | None = None
    split: str | None = None
    paraphrase_of: str | None = None
    draft: bool = False  # nobody has reviewed its case
    needs_tools: bool = True
    scripted: bool = False
    log: str = ""  # the path of its events within the run folder
    ended: str = "finished"
    unrecorded: bool = False  # Its process died, so what it did and spent is unknown.
    fingerprint: str | None = None
    pack_digest: str | None = None
    described: tuple[str, ...] = ()  # the tools whose descriptions its mode replaced
    fresh: str | None = None
    state_digest: str | None = None
    functions: FunctionUse | None = None  # where the tools are the agent's own functions
    recall: Recall | None = None
    user: UserConduct | None = None  # of a conversation
    may_remember: bool = False  # its mode declares a memory
    actions: str = ""  # a digest of what the judge can have judged it by
    second_try: SecondTry | None = None
    refusal: LastRefusal | None = None
    outcome: Outcome
    judge_reason: str = ""
    rubric_asked: bool = False  # a model was asked for a verdict by the judge's rubric
    rubric_pass: bool | None = None  # what it said, whether or not that decided
    measures: dict[str, float] = {}  # the judge's own `metrics`
    tax: Tax
    axes: Axes = Axes()
    checks: dict[str, Finding] = {}  # this episode's own evidence
    reach: tuple[ToolReach, ...] = ()
    own_tools: tuple[str, ...] = ()
    failures: tuple[Failure, ...] = ()  # the primary class first; empty unless it failed
    unsupported_answer: bool = False  # it is right, and nothing shown to the agent leads to it
    warnings: tuple[str, ...] = ()  # such as a user's class that raised

    @property
    def key(self) -> tuple[str, str, int]:
        """The case, the mode and the trial."""
        return self.case, self.mode, self.trial

    @property
    def model_judged(self) -> bool:
        """Whether its verdict is a model's opinion."""
        return self.outcome.judge_source == "model"

    @property
    def any_scripted(self) -> bool:
        """Whether a scripted model played its agent or its user."""
        return self.scripted or bool(self.user and self.user.scripted)

    @property
    def failure_class(self) -> str | None:
        """The name of the primary class, or None if the episode did not fail."""
        return self.failures[0].name if self.failures else None


class ModeProbe(BaseModel):
    """What the probe found out about one mode."""

    checks: dict[str, Finding] = {}
    reach: tuple[ToolReach, ...] = ()
    notes: tuple[str, ...] = ()
    toolless: tuple[str, ...] = ()  # workers with no domain tool that the mode does not declare
    functions: FunctionUse | None = None

    @property
    def proven(self) -> bool:
        """Whether the probe left nothing in doubt."""
        return not self.toolless and all(c.status != "unknown" for c in self.checks.values())


class ProbeResult(BaseModel):
    """What the probe found out about each mode, as stored in `probe.json`."""

    modes: dict[str, ModeProbe] = {}
    recalls: dict[str, list[Recall]] = {}  # of its episodes, by mode

    @property
    def verdict(self) -> Literal["passed", "unproven", "failed"]:
        """Whether the wiring is proven sound, left in doubt, or proven faulty."""
        if self.failed_checks:
            return "failed"
        proven = self.modes and all(mode.proven for mode in self.modes.values())
        return "passed" if proven else "unproven"

    @property
    def failed_checks(self) -> list[str]:
        """The names of the checks that fail in any mode."""
        return sorted({name for name, _ in self._failed()})

    @property
    def missing_tools(self) -> list[str]:
        """The tools that some mode cannot reach."""
        return sorted({t for name, f in self._failed() if name == "tool_parity" for t in f.tools})

    def _failed(self) -> list[tuple[str, Finding]]:
        found = (item for mode in self.modes.values() for item in mode.checks.items())
        return [(name, finding) for name, finding in found if closes_gate(name, finding)]
