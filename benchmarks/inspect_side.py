"""Inspect's side of `beside_inspect`, run by its own Python: URL EPISODES CONCURRENCY LOGS."""

import sys

from inspect_ai import Task, eval
from inspect_ai.agent import react
from inspect_ai.dataset import Sample
from inspect_ai.scorer import includes
from inspect_ai.tool import mcp_server_http

url, episodes, concurrency, logs = sys.argv[1], int(sys.argv[2]), int(sys.argv[3]), sys.argv[4]
samples = [Sample(f"Read the first records, {n}.", target="Done") for n in range(episodes)]
agent = react(tools=[mcp_server_http(url=f"{url}/mcp")], submit=False)
(log,) = eval(
    Task(samples, solver=agent, scorer=includes()),
    model="openai-api/local/m",
    model_base_url=f"{url}/v1",
    max_samples=concurrency,
    max_connections=concurrency,
    log_dir=logs,
    display="none",
)
if log.status != "success" or log.results.scores[0].metrics["accuracy"].value != 1:
    sys.exit(f"Not every episode reached its answer: {log.error}")
