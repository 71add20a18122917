"""What model calls cost, by the prices that the log stores with each."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from math import ceil, fsum
from typing import Any, NamedTuple

from pydantic import BaseModel

from fairpair.analysis.timeline import ModelCall, Timeline
from fairpair.events import Graded, Message, Started, Usage, UserCall
from fairpair.spec.prices import Prices, Rates
from fairpair.system import jsontext

COHORT, CHARGED = "the cohort", "the provider's own charge"

_NOTHING = Usage(0, 0)
# For estimates. English has about four bytes to a token, so this errs on the dear side.
_BYTES_PER_TOKEN = 3
_UNSEEN_REPLY_TOKENS = 1000


@dataclass(frozen=True, slots=True)
class Charge:
    """What one model was paid for one call. None is unknown."""

    model: str | None
    provider: str | None
    usage: Usage | None
    prices: Prices | None
    reported: float | None = None  # by the provider, where that is what counts

    @property
    def cost(self) -> float | None:
        """The cost as billed."""
        return cost_of(self.usage, self.prices) if self.reported is None else self.reported

    @property
    def uncached_cost(self) -> float | None:
        """The cost if nothing had been read from a cache or written to one."""
        usage = self.usage
        if usage is None or not (usage.cached or usage.cache_write):
            return self.cost if usage else None
        plain = cost_of(Usage(usage.input, usage.output), self.prices)
        if self.reported is None or plain is None:
            return plain
        listed = cost_of(usage, self.prices)
        return self.reported * plain / listed if listed else None

    @property
    def source(self) -> str | None:
        """Where its price comes from, if it has one."""
        if self.reported is not None:
            return CHARGED
        return (self.prices.source or COHORT) if self.prices else None


Charges = dict[ModelCall, list[Charge]]


class ModelSpend(BaseModel):
    """What one model at one provider spent, at one set of prices. None is unknown."""

    model: str | None
    provider: str | None = None  # its name in `[providers]`
    roles: list[str] = []
    calls: int = 0
    input_tokens: int | None = None
    output_tokens: int | None = None
    cached_tokens: int | None = None
    cache_write_tokens: int | None = None
    cost: float | None = None
    uncached_cost: float | None = None
    prices: str | None = None  # as a cohort would write them
    price_source: str | None = None


class CapUse(BaseModel):
    """What counts against the run's cap. It holds estimates, so it is no result."""

    tokens: int = 0
    cost: float = 0.0
    estimated_calls: int = 0
    unpriced_tokens: int = 0  # those of `tokens` that `cost` leaves out


class Unpriced(NamedTuple):
    """A model that answered, and has no price."""

    mode: str | None  # None for the grader and the simulated user
    provider: str | None
    model: str
    user: bool = False


def billed(call: ModelCall) -> Usage | None:
    """Return a call's tokens, or None if they are unknown. An HTTP error is not billed."""
    if call.response is None:
        return None
    return call.response.usage or (_NOTHING if call.response.status >= 400 else None)


def cost_of(usage: Usage | None, prices: Prices | None) -> float | None:
    """Return what one call's tokens cost, or None if they or the prices are unknown."""
    if usage is None or prices is None:
        return 0.0 if usage is _NOTHING else None
    tiers = sorted((t for t in prices.tiers if usage.input > t.above), key=lambda t: -t.above)
    layers: list[Rates] = [*tiers, prices]

    def rate(*kinds: str) -> float:
        given = (getattr(layer, kind) for kind in kinds for layer in layers)
        return next(float(price) for price in given if price is not None)

    read = min(usage.cached, usage.input)
    written = min(usage.cache_write, usage.input - read)
    for_an_hour = min(usage.cache_write_1h, written)
    millionths = (
        (usage.input - read - written) * rate("input")
        + read * rate("cached_input", "input")
        + (written - for_an_hour) * rate("cache_write", "input")
        + for_an_hour * rate("cache_write_1h", "cache_write", "input")
        + usage.output * rate("output")
    )
    return millionths / 1e6


def total_cost(costs: Iterable[float | None]) -> float | None:
    """Return the sum without the noise of floating point, or None if any part is unknown."""
    parts = list(costs)
    return None if None in parts else round(fsum(part or 0.0 for part in parts), 12)


def charges_of(call: ModelCall, started: Started) -> list[Charge]:
    """Return a call's charges: one, or one for each iteration that the provider billed."""
    request, response = call.request, call.response
    stored = (response and response.prices) or request.prices
    # Older logs hold only the prices of the mode's own model.
    is_own = not request.provider and (not started.model or request.model in (None, started.model))
    own = stored.own if stored else started.prices.own if is_own and started.prices else None
    model = request.model or started.model
    charges = [Charge(model, request.provider, billed(call), own)]
    if response and response.iterations:
        charges = [
            Charge(step.model, request.provider, step.usage, stored and stored.of(step.model))
            if step.model and step.model != model
            else Charge(model, request.provider, step.usage, own)
            for step in response.iterations
        ]
    written = own and not own.public and all(charge.prices for charge in charges)
    if response and response.charged is not None and not written:
        alike = own if all(charge.prices == own for charge in charges) else None
        return [Charge(model, request.provider, billed(call), alike, response.charged)]
    return charges


def grader_charge(graded: Graded | None) -> Charge | None:
    """Return what grading cost, unless the grader was never asked or refused the request."""
    if graded is None or not (graded.usage or graded.estimate):
        return None
    return side_charge(graded.name or graded.model, graded.usage, graded.prices, graded.charged)


def side_charge(
    model: str, usage: Usage | None, prices: Prices | None, charged: float | None
) -> Charge:
    """Return the charge for a call that is not the agent's. A cohort's own prices win."""
    return Charge(model, None, usage, prices, None if prices and not prices.public else charged)


def user_charges(timeline: Timeline) -> list[tuple[UserCall, Charge]]:
    """Return the simulated user's calls that may have been billed, each with its charge."""
    return [
        (call, side_charge(call.model, call.usage, call.prices, call.charged))
        for call in timeline.transcript.user_calls
        if call.usage or call.estimate
    ]


def model_spend(charge: Charge, role: str) -> ModelSpend:
    """Return one charge as a row of the table of models."""
    usage, shown = charge.usage, charge.prices if charge.reported is None else None
    return ModelSpend(
        model=charge.model,
        provider=charge.provider,
        roles=[role],
        calls=1,
        input_tokens=usage and usage.input,
        output_tokens=usage and usage.output,
        cached_tokens=usage and usage.cached,
        cache_write_tokens=usage and usage.cache_write,
        cost=charge.cost,
        uncached_cost=charge.uncached_cost,
        prices=shown and shown.written(),
        price_source=charge.source,
    )


def by_model(rows: Iterable[ModelSpend]) -> list[ModelSpend]:
    """Add up the rows of each model, provider and set of prices."""
    names = [n for n in ModelSpend.model_fields if n.endswith(("cost", "calls", "tokens"))]
    # Only the figures are held, because a run's rows may come from disk.
    groups: dict[tuple[str | None, ...], tuple[ModelSpend, set[str], list[list[Any]]]] = {}
    for row in rows:
        if (key := (row.model, row.provider, row.prices, row.price_source)) not in groups:
            groups[key] = row, set(), [[] for _ in names]
        _, roles, columns = groups[key]
        roles.update(row.roles)
        for name, column in zip(names, columns, strict=True):
            column.append(getattr(row, name))
    ordered = (groups[key] for key in sorted(groups, key=lambda key: [p or "" for p in key]))
    return [
        first.model_copy(update={"roles": sorted(roles), **dict(map(_added, names, columns))})
        for first, roles, columns in ordered
    ]


def _added(name: str, values: list[Any]) -> tuple[str, float | None]:
    if name.endswith("cost"):
        return name, total_cost(values)
    return name, None if None in values else sum(values)


def unpriced_models(timeline: Timeline, charges: Charges) -> tuple[Unpriced, ...]:
    """Return the models without a price. A failed call shows none: only a reply may name one."""
    found = [
        Unpriced(timeline.started.mode, charge.provider, charge.model or "an unnamed model")
        for call, own in charges.items()
        if (reply := call.response) and (reply.usage or (reply.status == 200 and not reply.error))
        for charge in own
        if not charge.source
    ]
    graded = timeline.graded
    grading = (
        grader_charge(graded) if graded and (graded.usage or graded.passed is not None) else None
    )
    if grading and not grading.source:
        found.append(Unpriced(None, None, str(grading.model)))
    found += [
        Unpriced(None, None, call.model, user=True)
        for call, charge in user_charges(timeline)
        if call.usage and not charge.source
    ]
    return tuple(dict.fromkeys(found))


def cap_use(timeline: Timeline, charges: Charges) -> CapUse:
    """Return what the agent, its user and its grader spent, with estimates for unknown usage."""
    known = [charge.usage for own in charges.values() for charge in own if charge.usage]
    spent = [(c, c.usage or _estimate(call, known)) for call, own in charges.items() for c in own]
    spent += [
        (replace(own[0], usage=usage, reported=None), usage or _estimate(call, known))
        for call, own in charges.items()
        for usage in (call.response.billed_retries if call.response else ())
    ]
    graded = timeline.graded
    if graded and (grading := grader_charge(graded)):
        spent.append((grading, graded.usage or graded.estimate or _NOTHING))
    if graded and (graded.usage or graded.estimate or graded.refusal):  # or else it is from a tape
        retry = side_charge(graded.name or graded.model, None, graded.prices, None)
        spent += [(retry, usage) for usage in graded.retried]
    spent += [(c, call.usage or call.estimate or _NOTHING) for call, c in user_charges(timeline)]
    return use_of(spent)


def use_of(spent: Iterable[tuple[Charge, Usage]]) -> CapUse:
    """Add up charges, each with its usage or an estimate of that."""
    use = CapUse()
    for charge, usage in spent:
        cost = replace(charge, usage=usage).cost
        use.tokens += usage.total
        use.cost += cost or 0.0
        use.estimated_calls += charge.usage is None
        use.unpriced_tokens += usage.total if cost is None else 0
    return use


def estimated_usage(prompt: Iterable[str], reply: Message | None) -> Usage:
    """Return a generous guess at a call's tokens, from the size of its texts."""
    return Usage(_tokens_in(prompt), _tokens_in(_texts(reply)) if reply else _UNSEEN_REPLY_TOKENS)


def _estimate(call: ModelCall, known: Sequence[Usage]) -> Usage:
    request = call.request
    prompt = [text for message in request.messages for text in _texts(message)]
    prompt += [jsontext.dumps([t.name, t.description, t.schema]) for t in request.tools or ()]
    guess = estimated_usage(prompt, call.response.message if call.response else None)
    # The provider holds the earlier turns of a thread, and a reply does not show its reasoning.
    held = max((u.total for u in known), default=0) if request.previous_response_id else 0
    return Usage(guess.input + held, max([guess.output, *(usage.output for usage in known)]))


def _texts(message: Message) -> Iterator[str]:
    yield message.text
    yield from (call.name + call.arguments for call in message.tool_calls)


def _tokens_in(texts: Iterable[str]) -> int:
    size = sum(len(text.encode("utf-8", "replace")) for text in texts)
    return max(1, ceil(size / _BYTES_PER_TOKEN))
