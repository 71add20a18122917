"""The models of `summary.json`. Figures under `modes` are totals; None means unknown."""

from typing import Literal

from pydantic import BaseModel

from fairpair.analysis.cost import ModelSpend
from fairpair.analysis.metrics import Metrics
from fairpair.analysis.scores import Status, ToolReach
from fairpair.spec.decision import DecisionMetric

FORMAT = 1

Choice = Literal["ship", "keep", "undecided"]
SpendBasis = Literal["cost", "tokens"]  # tokens stand in where there are no prices


# As `Summary.stopped`: an account or a set-up is wrong, so the gate's word is not the last.
PROVIDER_STOP = "provider"


class Interval(BaseModel):
    """An estimate with its bounds, 95% unless a look sets the level. None: no honest ones exist."""

    value: float | None = None
    low: float | None = None
    high: float | None = None
    method: str = ""


class PairId(BaseModel):
    """The name of a pair: its case, its trial, and the mode that is set against the baseline."""

    case: str
    mode: str
    trial: int


class CheckResult(BaseModel):
    """One row of the scorecard."""

    name: str
    status: Status
    closes_gate: bool = False
    waived: bool = False
    reason: str = ""
    fix: str = ""
    modes: list[str] = []
    pairs: list[PairId] = []  # those that fail it
    tools: list[str] = []


class Gate(BaseModel):
    """The gate's decision and its evidence."""

    open: bool
    pairs: int
    fair_pairs: int
    failed_checks: list[str]
    checks: list[CheckResult] = []
    missing_tools: list[str] = []
    waived: list[str] = []
    lost_pairs: list[PairId] = []
    reach: dict[str, list[ToolReach]] = {}  # the table of tools by role, for each mode


class Share(BaseModel):
    """How many passed, of those that could be judged."""

    passed: int = 0
    of: int = 0


class AxesSummary(BaseModel):
    """The axes over one mode's episodes."""

    axes: dict[str, Share] = {}
    by_level: dict[str, dict[str, Share]] = {}
    first_call: Share = Share()
    first_call_disagrees: list[str] = []  # cases
    steps_over_minimum: float | None = None  # the mean
    grounded: Share = Share()  # answers whose figures all appear in tool results
    wording_sensitive: list[str] = []  # cases whose outcome changes with the wording
    confused_tools: list[tuple[str, str, int]] = []  # expected, picked, episodes
    graded_by: str | None = None
    grader_tokens: int | None = None


class MeasureMean(BaseModel):
    """The mean of one of the judge's own numbers, over the episodes that have it."""

    mean: float | None = None
    episodes: int = 0


class MeasureEffect(BaseModel):
    """One of the judge's own numbers, over the pairs that have it on both sides."""

    mode: float | None = None  # the mean
    baseline: float | None = None
    difference: Interval = Interval()
    pairs: int = 0
    missing: int = 0  # the other pairs


class Agreement(BaseModel):
    """A rubric's model against the end state, over the episodes that have both verdicts."""

    episodes: int
    agreed: int
    rate: Interval
    passes: int  # by the end state, as are `fails`
    fails: int
    false_passes: int  # the model passed what the end state failed
    false_fails: int
    ungraded: int = 0  # more episodes, in which the model gave no grade


class TurnMeans(BaseModel):
    """A mode's mean spend in one turn, over the conversations that reached it and were not lost."""

    turn: int
    episodes: int
    tokens: float | None = None
    root_tokens: float | None = None
    worker_tokens: float | None = None
    cost: float | None = None


class TurnEffect(BaseModel):
    """Both sides' mean tokens in one turn, over the pairs in which both reached it."""

    turn: int | None  # None for all the turns that only the longer talk of a pair had
    pairs: int
    tokens: float
    baseline_tokens: float
    tax_per_pair: float  # over all pairs of conversations with known tokens, so that turns add up


class ModeSummary(Metrics):
    """One mode's success, and the total of each metric."""

    shape: str = "single"
    episodes: int
    successes: int
    judge_successes: int = 0
    unjudged: int = 0
    model_judged: int = 0  # episodes
    agreement: Agreement | None = None
    success_rate: Interval = Interval()
    tgc: float | None = None  # 0 to 1
    sgc: float | None = None  # 0 to 1
    mean_pass_percentage: float | None = None
    pass_k: dict[int, float] = {}
    tokens_per_success: float | None = None
    cost_per_success: float | None = None
    domain_calls_per_worker: float | None = None
    mutations_per_worker: float | None = None
    models: dict[str, list[str]] = {}
    by_model: list[ModelSpend] = []
    grader: list[ModelSpend] = []  # in none of the mode's own figures
    user: list[ModelSpend] = []  # the simulated user's, likewise
    by_turn: list[TurnMeans] = []
    measures: dict[str, MeasureMean] = {}
    failure_classes: dict[str, int]
    scores: AxesSummary = AxesSummary()


class SpendPoint(BaseModel):
    """Each side's success rate when an episode over `cap` tokens counts as failed."""

    cap: int
    mode: float
    baseline: float
    # If a failed try may be followed by others within the cap. None with one trial.
    mode_with_tries: float | None = None
    baseline_with_tries: float | None = None


class ControlResult(BaseModel):
    """A twin against its original, or a planner against one agent with tool search."""

    kind: str  # "twin" or "tool_search"
    mode: str
    against: str
    success_difference: Interval
    spend: Literal["cost", "tokens"]  # what `spend_ratio` and `saving_share` are in
    spend_ratio: Interval
    saving_share: float | None = None  # of the planner's saving, what tool search saves too
    sentence: str = ""


class NoActionCases(BaseModel):
    """The cases that need no action, and each mode's success on them and on the others."""

    cases: list[str]
    of: int
    passed: dict[str, Share]
    others_passed: dict[str, Share]
    others_difference: dict[str, Interval] = {}  # in success, for each comparison's mode
    sentence: str = ""


class Grounds(BaseModel):
    """The two intervals that a decision is read from, and the limits that they were held to.

    They are wider than the comparison's own: they allow for the number of comparisons, for the
    worst case of lost pairs, for caching and for what a small sample may have missed.
    """

    metric: DecisionMetric
    difference: Interval
    basis: SpendBasis
    spend_ratio: Interval
    margin: float
    max_cost_ratio: float | None


class Needed(BaseModel):
    """About how much more would probably settle an undecided comparison."""

    pairs: int
    cases: int
    tokens: float | None = None  # of all modes together, as are the next two
    cost: float | None = None
    hours: float | None = None


class GroupEffect(BaseModel):
    """A comparison within one level or tag. The intervals of all its groups hold together."""

    kind: Literal["level", "tag"]
    name: str
    pairs: int
    units: int
    difference: Interval  # in the decision's metric
    spend_ratio: Interval  # on the decision's basis
    verdict: Literal["better", "worse", "inconclusive"]


class Routing(BaseModel):
    """What sending only some groups to the mode would give, against the baseline on all cases."""

    kind: Literal["level", "tag"]
    groups: list[str]  # those that go to the mode
    chosen_on: int  # units
    estimated_on: int  # other units
    share: float  # of their pairs, which go to the mode
    difference: Interval
    spend_ratio: Interval
    sentence: str


class Comparison(BaseModel):
    """One mode against the baseline."""

    mode: str
    baseline: str
    verdict: Literal["better", "worse", "inconclusive"]
    success_difference: Interval
    token_ratio: Interval
    token_ratio_geometric: Interval = Interval()
    cost_ratio: Interval = Interval()  # as billed
    uncached_cost_ratio: Interval = Interval()  # as if nothing were cached
    seconds_ratio: Interval = Interval()
    partial_credit_difference: Interval = Interval()  # from -1 to 1
    ratio_warning: str | None = None  # why the intervals of tokens and cost may be too short
    explanation: str = ""
    finding: str = ""  # the explanation without its advice; empty in older runs
    decision: Choice | None = None  # None in a run from before decisions, until it is rescored
    reason: str = ""
    next_step: str = ""
    grounds: Grounds | None = None
    needed: Needed | None = None
    groups: list[GroupEffect] = []
    routing: list[Routing] = []
    pairs: int = 0
    token_pairs: int = 0  # those with both totals known
    cost_pairs: int = 0
    units: int = 0
    wins: int = 0  # in units
    losses: int = 0
    p_value: float | None = None  # after Holm's correction
    cases_needed: int | None = None
    lost_pairs: int = 0
    best_case: float | None = None  # the success difference, if every lost pair went that way
    worst_case: float | None = None
    tax: dict[str, float | None] = {}  # mean per pair beyond the baseline, by column
    measures: dict[str, MeasureEffect] = {}
    equal_spend: list[SpendPoint] = []
    by_turn: list[TurnEffect] = []


class Frontier(BaseModel):
    """Of three or more modes, those that no other is shown to beat on both success and cost."""

    modes: list[str]
    beaten_by: dict[str, list[str]]
    leading: list[str]  # not beaten by the estimates alone, which may be chance
    sentence: str


class Look(BaseModel):
    """Which look at the data a result is, where a run may have more than one."""

    number: int
    planned: int
    extensions: int = 0
    alpha: float  # the level of its tests and intervals, so that all looks keep the error rate
    units: int
    all_units: int
    sentence: str = ""


class Summary(BaseModel):
    """The result of a run."""

    format: int = FORMAT
    run: str
    name: str = ""
    scripted: bool
    model_judged: bool = False  # some episode's success is a model's opinion
    # Why the run ended early. The probe and the canary close the gate; any other stop rule
    # leaves it to the pairs so far.
    stopped: Literal["probe", "canary", "spend", "provider"] | str | None = None
    stopped_early: bool = False  # at a planned look, so the result is whole and `stopped` is None
    look: Look | None = None
    gate: Gate
    modes: dict[str, ModeSummary]
    comparisons: list[Comparison]
    frontier: Frontier | None = None
    controls: list[ControlResult] = []
    no_action: NoActionCases | None = None
    differences: list[str] = []  # budgets, models and own tools that differ between modes
    notes: list[str] = []  # caveats to show beside the headline

    @property
    def closed_for_good(self) -> bool:
        """Whether the gate is closed on a run that was not merely cut short by its provider."""
        return not self.gate.open and self.stopped != PROVIDER_STOP

    @property
    def ships(self) -> bool:
        """Whether some mode is no control, and the decision on every such mode is `ship`."""
        controls = {c.mode if c.kind == "twin" else c.against for c in self.controls}
        return {c.decision for c in self.comparisons if c.mode not in controls} == {"ship"}
