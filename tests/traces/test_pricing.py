"""The cost of other tools' model calls."""

import json
from datetime import UTC, datetime

import genai_prices
import pytest

from fairpair.traces.audit import audit_traces
from fairpair.traces.options import TraceOptions

THEN = datetime(2026, 3, 1, tzinfo=UTC)
MODEL = "claude-sonnet-4-5"
COUNTS = {
    "input_tokens": 5000,
    "output_tokens": 100,
    "cache_read.input_tokens": 1000,
    "cache_creation.input_tokens": 3000,
}


@pytest.mark.parametrize(
    ("told", "priced"),
    [
        ({"gen_ai.provider.name": "anthropic"}, True),
        ({"gen_ai.system": "openai", "server.address": "api.anthropic.com"}, True),
        ({"gen_ai.provider.name": "anthropic", "server.address": "127.0.0.1"}, False),
        ({"gen_ai.provider.name": "ollama"}, False),
        ({"server.address": "[odd"}, False),
        ({}, False),
    ],
)
def test_a_call_is_priced_where_its_span_tells_the_provider(tmp_path, told, priced):
    texts = {"gen_ai.operation.name": "chat", "gen_ai.request.model": MODEL, **told}
    values = {key: {"stringValue": text} for key, text in texts.items()}
    values |= {f"gen_ai.usage.{key}": {"intValue": str(n)} for key, n in COUNTS.items()}
    start = int(THEN.timestamp()) * 10**9
    span = {
        "traceId": "a" * 32,
        "spanId": "b" * 16,
        "name": "chat",
        "startTimeUnixNano": str(start),
        "endTimeUnixNano": str(start + 10**9),
        "attributes": [{"key": key, "value": value} for key, value in values.items()],
    }
    path = tmp_path / "spans.json"
    path.write_text(json.dumps({"resourceSpans": [{"scopeSpans": [{"spans": [span]}]}]}))
    (score,) = audit_traces([str(path)], TraceOptions()).scores
    usage = genai_prices.Usage(
        input_tokens=5000, output_tokens=100, cache_read_tokens=1000, cache_write_tokens=3000
    )
    bill = genai_prices.calc_price(
        usage, MODEL, provider_id="anthropic", genai_request_timestamp=THEN
    )
    assert score.tax.cost == (pytest.approx(float(bill.total_price)) if priced else None)
