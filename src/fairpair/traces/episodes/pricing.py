"""Public prices for another tool's model calls, where a span tells who served them."""

from dataclasses import replace
from datetime import UTC, datetime
from functools import lru_cache

from fairpair.events import ModelRequest, ModelResponse
from fairpair.providers.prices import priced_response, prices_of
from fairpair.spec.models import ModelSpec
from fairpair.spec.prices import Prices
from fairpair.traces.conventions import COST
from fairpair.traces.spans import Span
from fairpair.traces.values import first, text

_ADDRESS = ("url.full", "gen_ai.openai.api_base", "llm.base_url", "server.address")
_PROVIDER = ("gen_ai.provider.name", "llm.provider", "gen_ai.system")
_PERIOD = 900  # seconds; a price by the time of day changes on the quarter of an hour


def stated_cost(span: Span) -> float | None:
    """Return the cost that a log states. Tools write 0 for a model whose price they lack."""
    cost = span.attributes.get(COST)
    return float(cost) if type(cost) in (int, float) and cost and 0 < cost < 1e9 else None


def priced(
    span: Span, request: ModelRequest, reply: ModelResponse, timed: bool = True
) -> tuple[ModelRequest, ModelResponse]:
    """Return a span's two events with the prices of its model at the time, if those are known."""
    address = text(first(span.attributes, *_ADDRESS))
    provider = text(first(span.attributes, *_PROVIDER))
    if not (address or provider) or not request.model:
        return request, reply
    is_real = timed and 0 < span.start < 1e19
    since = span.start // 10**9 // _PERIOD * _PERIOD if is_real else None
    spec, at, prices = _listed(address, provider, request.model, since)
    request = replace(request, prices=prices) if prices else request
    return request, priced_response(spec, request, reply, at)


@lru_cache(maxsize=256)
def _listed(
    address: str, provider: str, model: str, since: int | None
) -> tuple[ModelSpec, datetime | None, Prices | None]:
    # Instrumentation names the client library's maker, whatever server that calls. So an address
    # decides alone.
    url = address if "://" in address else f"https://{address}/"
    spec = ModelSpec.model_construct(
        name=model, base_url=url if address else None, provider=None if address else provider
    )
    at = None if since is None else datetime.fromtimestamp(since, UTC)
    return spec, at, prices_of(spec, model, at)
