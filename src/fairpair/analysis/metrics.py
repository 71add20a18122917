"""What an episode spent. Each metric is one entry of `Metrics`, and is declared nowhere else."""

import json
from collections.abc import Callable, Iterable, Sequence
from dataclasses import KW_ONLY, dataclass
from typing import Any, Literal

from pydantic import BaseModel, Field

from fairpair.analysis import cost as money
from fairpair.analysis.cost import CapUse, ModelSpend, Unpriced, billed, total_cost
from fairpair.analysis.team import Member, Role, Spawn, Team
from fairpair.analysis.timeline import McpCall, ModelCall, Timeline
from fairpair.analysis.timing import is_unsure
from fairpair.analysis.turn_tax import TurnTax, tax_by_turn, user_spend
from fairpair.events import OtherRequest, Usage


class _Spending:
    """An episode as the metrics read it, with what several of them need."""

    def __init__(self, timeline: Timeline, team: Team) -> None:
        self.timeline, self.team = timeline, team
        self.repeats = _repeats(timeline, team)
        usages = None if team.bypassed else _known(timeline.model_calls)
        self.usage = None if usages is None else _sum(usages)
        self.charges = {c: money.charges_of(c, timeline.started) for c in timeline.model_calls}
        # What a handoff passes on shows only in its worker's requests.
        handoff = timeline.started.delegation == "handoff"
        self.spawns_seen = not (team.bypassed == "root" or (team.bypassed and handoff))

    def calls(self, role: Role) -> list[ModelCall] | None:
        """Return a role's model calls, or None if some may have bypassed the recorder."""
        if self.team.bypassed in ("root", role):
            return None
        return [call for agent in self.team.with_role(role) for call in agent.model_calls]

    def cost(self, role: Role | None = None, cached: bool = True) -> float | None:
        """Return what a role's calls cost, or all calls, as billed or with nothing cached."""
        calls = self.calls(role) if role else None if self.team.bypassed else list(self.charges)
        if calls is None:
            return None
        charges = (charge for call in calls for charge in self.charges[call])
        return total_cost(c.cost if cached else c.uncached_cost for c in charges)

    def spawn_bytes(self, *parts: Literal["payload", "result"]) -> int | None:
        """Return the UTF-8 size of these parts of every spawn."""
        spawns = self.team.spawns
        results = {_result_key(spawn): spawn.result or "" for spawn in spawns}
        found = {"payload": [spawn.payload for spawn in spawns], "result": [*results.values()]}
        texts = (text for part in parts for text in found[part])
        return sum(len(t.encode("utf-8", "replace")) for t in texts) if self.spawns_seen else None


def _result_key(spawn: Spawn) -> object:
    """The steps of one call come back in one result, and so may the calls of one reply."""
    ask = spawn.ask
    if ask is None or spawn.result != ask.result:
        return spawn
    return ask.model_call if ask.shares_result else ask


@dataclass(frozen=True, slots=True)
class Metric:
    """How one figure is measured, totalled and shown."""

    measure: Callable[[_Spending], float | None]  # None is unknown
    label: str | None = None  # of its row in the report's table of spend, if it has one
    _: KW_ONLY
    # Over a mode's episodes. It is not called if any is unknown: then so is the total.
    total: Callable[[list[Any]], float | None] = sum
    # Whether pairs.csv carries it, and whether the tax per pair and `compare` show it too.
    pairs: Literal["shown", "stored", "no"] = "shown"
    # Its row appears always, or if some mode's total is known, is not zero, or has workers.
    row: Literal["always", "known", "nonzero", "workers"] = "known"
    part: bool = False  # of the row above

    def field(self, default: int | None = None) -> Any:
        """Return the field of `Metrics` that carries this entry."""
        field: Any = Field(default)
        field.metadata.append(self)
        return field


def _largest(values: list[int]) -> int | None:
    return max(values, default=None)


def _sum_if_any(values: list[float]) -> float | None:
    return total_cost(values) if values else None


def _cost_by_role(role: Role, label: str, pairs: Literal["stored", "no"]) -> Metric:
    return Metric(
        lambda e: e.cost(role), label, total=_sum_if_any, pairs=pairs, row="nonzero", part=True
    )


class Metrics(BaseModel):
    """The figures of one episode, or their totals over a mode, in the order of their columns.

    Add a metric at the end, as `int | None` or `float | None`: older runs then have it as unknown.
    """

    model_calls: int = Metric(
        lambda e: len(e.timeline.model_calls), "model calls", row="always"
    ).field(0)
    domain_calls: int = Metric(
        lambda e: len(e.timeline.domain_calls), "domain calls", row="always"
    ).field(0)
    spawns: int = Metric(lambda e: len(e.team.spawns), "spawns", row="nonzero").field(0)
    tokens: int | None = Metric(lambda e: e.usage.total if e.usage else None, "tokens").field()
    root_tokens: int | None = Metric(
        lambda e: _tokens(e.calls("root")), "root", pairs="stored", row="always", part=True
    ).field()
    worker_tokens: int | None = Metric(
        lambda e: _tokens(e.calls("worker")), "workers", pairs="stored", part=True
    ).field()
    root_peak_prompt: int | None = Metric(
        lambda e: _peak(e.calls("root")),
        "peak prompt tokens, root",
        total=_largest,
        pairs="stored",
        row="always",
    ).field()
    worker_peak_prompt: int | None = Metric(
        lambda e: _peak(e.calls("worker")),
        "peak prompt tokens, worker",
        total=_largest,
        pairs="stored",
        row="workers",
    ).field()
    handoff_bytes: int | None = Metric(
        lambda e: e.spawn_bytes("payload", "result"), pairs="stored"
    ).field()
    handoff_bytes_down: int | None = Metric(
        lambda e: e.spawn_bytes("payload"), "handoff bytes down", pairs="stored", row="workers"
    ).field()
    handoff_bytes_up: int | None = Metric(
        lambda e: e.spawn_bytes("result"), "handoff bytes up", pairs="stored", row="workers"
    ).field()
    input_tokens: int | None = Metric(
        lambda e: e.usage.input if e.usage else None, pairs="stored"
    ).field()
    output_tokens: int | None = Metric(
        lambda e: e.usage.output if e.usage else None, pairs="stored"
    ).field()
    mutations: int | None = Metric(
        lambda e: _mutations(e.timeline, e.timeline.domain_calls), pairs="stored"
    ).field()
    repeated_calls: int = Metric(
        lambda e: len(e.repeats), "repeated by a worker", pairs="stored", row="nonzero", part=True
    ).field(0)
    seconds: float | None = Metric(
        lambda e: None if is_unsure(e.timeline.ended) else e.timeline.ended.seconds,
        "seconds",
        row="always",
    ).field()
    cost: float | None = Metric(lambda e: e.cost(), "cost", total=_sum_if_any).field()
    tokens_at_least: int = Metric(
        lambda e: sum(u.total for u in map(billed, e.timeline.model_calls) if u), pairs="no"
    ).field(0)
    cached_tokens: int | None = Metric(
        lambda e: e.usage.cached if e.usage else None,
        "cached input tokens",
        pairs="no",
        row="nonzero",
    ).field()
    reasoning_tokens: int | None = Metric(
        lambda e: e.usage.reasoning if e.usage else None,
        "reasoning tokens",
        pairs="no",
        row="nonzero",
    ).field()
    auxiliary_tokens: int | None = Metric(
        lambda e: _tokens(e.calls("auxiliary")), "auxiliary", pairs="no", row="nonzero", part=True
    ).field()
    unattributed_tokens: int | None = Metric(
        lambda e: _tokens(e.calls("unattributed")),
        "unattributed",
        pairs="no",
        row="nonzero",
        part=True,
    ).field()
    # Parts of the figures by role: replies that spawned, and replies that only repeated a call.
    handoff_tokens: int | None = Metric(lambda e: _tokens(_spawning(e.team)), pairs="no").field()
    repeated_tokens: int | None = Metric(lambda e: _tokens(_only_repeating(e)), pairs="no").field()
    other_requests: int = Metric(
        lambda e: sum(isinstance(event, OtherRequest) for event in e.timeline.events),
        "other model requests",
        pairs="no",
        row="nonzero",
    ).field(0)
    # An episode's other attempts, which no figure above includes. Its log alone knows of none.
    replays: int = Metric(lambda e: 0, "replayed attempts", pairs="no", row="nonzero").field(0)
    replay_tokens: int | None = Metric(
        lambda e: 0, "tokens of replayed attempts", pairs="no", row="nonzero"
    ).field()
    replay_cost: float | None = Metric(
        lambda e: None if e.timeline.started.shape == "script" else 0.0,
        "cost of replayed attempts",
        total=_sum_if_any,
        pairs="no",
        row="nonzero",
    ).field()
    root_cost: float | None = _cost_by_role("root", "root", "stored").field()
    worker_cost: float | None = _cost_by_role("worker", "workers", "stored").field()
    auxiliary_cost: float | None = _cost_by_role("auxiliary", "auxiliary", "no").field()
    unattributed_cost: float | None = _cost_by_role("unattributed", "unattributed", "no").field()
    uncached_cost: float | None = Metric(
        lambda e: e.cost(cached=False), "cost with no caching", total=_sum_if_any, pairs="stored"
    ).field()
    cache_write_tokens: int | None = Metric(
        lambda e: e.usage.cache_write if e.usage else None,
        "input tokens written to a cache",
        pairs="no",
        row="nonzero",
    ).field()
    # Of a conversation, and 0 in any other episode. The user's spend is in no figure above.
    turns: int | None = Metric(
        lambda e: e.timeline.transcript.length, "turns", pairs="stored", row="nonzero"
    ).field()
    user_tokens: int | None = Metric(
        lambda e: user_spend(e.timeline)[0], "tokens of the user", pairs="no", row="nonzero"
    ).field()
    user_cost: float | None = Metric(
        lambda e: user_spend(e.timeline)[1],
        "cost of the user",
        total=_sum_if_any,
        pairs="no",
        row="nonzero",
    ).field()
    # What the harness and a busy machine added. It is in no figure above.
    harness_seconds: float | None = Metric(
        lambda e: e.timeline.ended.harness_seconds, "seconds of delay, left out", pairs="no"
    ).field()


METRICS: dict[str, Metric] = {n: field.metadata[0] for n, field in Metrics.model_fields.items()}
# What the tax per pair and `compare` show, with tokens first.
SHOWN_TAX = tuple(dict.fromkeys(["tokens", *(n for n, m in METRICS.items() if m.pairs == "shown")]))


class WorkerTax(BaseModel):
    """What one worker spent."""

    label: str
    tokens: int | None
    model_calls: int
    domain_calls: int
    mutations: int | None
    repeated_calls: int


class Tax(Metrics):
    """What an episode spent."""

    unasked_calls: int = 0  # domain calls that no model reply asked for
    workers: tuple[WorkerTax, ...] = ()
    models: dict[str, tuple[str, ...]] = {}  # seen, by role
    bypassed: bool = False  # there was work that no recorded model call explains
    wall_seconds: float | None = None  # with the agent's start, all delays and the judge
    seconds_withheld: bool = False  # the machine was too busy to time it
    by_model: tuple[ModelSpend, ...] = ()
    grader: ModelSpend | None = None  # in no other figure but `cap_use`
    user: tuple[ModelSpend, ...] = ()  # the simulated user's
    by_turn: tuple[TurnTax, ...] = ()  # of a conversation
    unpriced: tuple[Unpriced, ...] = ()
    cap_use: CapUse = CapUse()

    @property
    def grader_tokens(self) -> int | None:
        """The grader's tokens, which are 0 if none was asked."""
        return _whole(self.grader.input_tokens, self.grader.output_tokens) if self.grader else 0

    @property
    def grader_cost(self) -> float | None:
        """The grader's cost, likewise."""
        return self.grader.cost if self.grader else 0.0

    @property
    def paid_tokens(self) -> int | None:
        """The tokens of the agent, its user and its grader, which a further episode would take."""
        return _whole(self.tokens, self.user_tokens if self.user else 0, self.grader_tokens)

    @property
    def paid_cost(self) -> float | None:
        """Their cost."""
        return money.total_cost((self.cost, self.user_cost if self.user else 0, self.grader_cost))

    @property
    def paid_seconds(self) -> float | None:
        """How long a further episode would hold its place."""
        return self.wall_seconds or self.seconds


def _whole(*parts: int | None) -> int | None:
    return None if None in parts else sum(part or 0 for part in parts)


def tax_of(timeline: Timeline, team: Team) -> Tax:
    """Measure every metric on one episode."""
    episode = _Spending(timeline, team)
    measured: dict[str, Any] = {name: metric.measure(episode) for name, metric in METRICS.items()}
    models: dict[str, set[str]] = {agent.role: set() for agent in team.agents}
    for agent in team.agents:
        models[agent.role].update(c.request.model for c in agent.model_calls if c.request.model)
    spent = (
        money.model_spend(charge, agent.role)
        for agent in team.agents
        for call in agent.model_calls
        for charge in episode.charges[call]
        if charge.usage is None or charge.usage.total or charge.cost
    )
    grading = money.grader_charge(timeline.graded)
    return Tax(
        **measured,
        unasked_calls=len(timeline.domain_calls) - sum(len(a.domain_calls) for a in team.agents),
        workers=tuple(_worker_tax(timeline, w, episode.repeats) for w in team.with_role("worker")),
        models={role: tuple(sorted(names)) for role, names in models.items()},
        bypassed=team.bypassed is not None,
        wall_seconds=timeline.events[-1].t if timeline.started.source == "recorder" else None,
        seconds_withheld=is_unsure(timeline.ended),
        by_model=tuple(money.by_model(spent)),
        grader=grading and money.model_spend(grading, "grader"),
        user=tuple(
            money.by_model(money.model_spend(c, "user") for _, c in money.user_charges(timeline))
        ),
        by_turn=tax_by_turn(timeline, team),
        unpriced=money.unpriced_models(timeline, episode.charges),
        cap_use=money.cap_use(timeline, episode.charges),
    )


def _sum(usages: Sequence[Usage]) -> Usage:
    return Usage(
        input=sum(usage.input for usage in usages),
        output=sum(usage.output for usage in usages),
        cached=sum(usage.cached for usage in usages),
        reasoning=sum(usage.reasoning for usage in usages),
        cache_write=sum(usage.cache_write for usage in usages),
    )


def _known(calls: Iterable[ModelCall] | None) -> list[Usage] | None:
    usages = [billed(call) for call in calls or ()]
    return None if calls is None or None in usages else [usage for usage in usages if usage]


def _tokens(calls: Iterable[ModelCall] | None) -> int | None:
    usages = _known(calls)
    return None if usages is None else sum(usage.total for usage in usages)


def _peak(calls: Iterable[ModelCall] | None) -> int | None:
    usages = _known(calls)
    return None if usages is None else max((usage.input for usage in usages), default=0)


def _mutations(timeline: Timeline, calls: Sequence[McpCall]) -> int | None:
    changes = [timeline.mutates(call) for call in calls if not _failed(call)]
    return None if None in changes else sum(map(bool, changes))


def _failed(call: McpCall) -> bool:
    return call.response is not None and call.response.is_error


def _spawning(team: Team) -> set[ModelCall] | None:
    return None if team.bypassed == "root" else {s.ask.model_call for s in team.spawns if s.ask}


def _repeats(timeline: Timeline, team: Team) -> set[McpCall]:
    """Domain calls that a worker makes after another worker made the same."""
    owners = {call: worker for worker in team.with_role("worker") for call in worker.domain_calls}
    callers: dict[tuple[str, str], set[Member]] = {}
    repeats = set()
    for call in timeline.domain_calls:
        if worker := owners.get(call):
            key = call.tool, json.dumps(call.arguments, sort_keys=True, default=str)
            earlier = callers.setdefault(key, set())
            earlier.add(worker)
            if len(earlier) > 1:
                repeats.add(call)
    return repeats


def _only_repeating(episode: _Spending) -> set[ModelCall] | None:
    if episode.team.bypassed:
        return None
    asks = [ask for worker in episode.team.with_role("worker") for ask in worker.asks]
    useful = {ask.model_call for ask in asks if ask.domain_call not in episode.repeats}
    return {ask.model_call for ask in asks} - useful


def _worker_tax(timeline: Timeline, worker: Member, repeats: set[McpCall]) -> WorkerTax:
    return WorkerTax(
        label=worker.label,
        tokens=_tokens(worker.model_calls),
        model_calls=len(worker.model_calls),
        domain_calls=len(worker.domain_calls),
        mutations=_mutations(timeline, worker.domain_calls),
        repeated_calls=sum(call in repeats for call in worker.domain_calls),
    )
