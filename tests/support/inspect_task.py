"""Run by Inspect's own Python: one eval for each mode, in both log formats."""

import sys

from inspect_ai import Task, eval
from inspect_ai.agent import as_tool, handoff, react
from inspect_ai.dataset import Sample
from inspect_ai.log import write_eval_log
from inspect_ai.scorer import includes, model_graded_fact
from inspect_ai.tool import tool


@tool
def get_order():
    async def execute(id: int):
        """Read one order by its id.

        Args:
            id: The order's id.
        """
        return f"Order {id} comes to 30. " + "It was sent by post. " * 10

    return execute


def clerk():
    return react(name="clerk", description="Reads orders.", prompt="Clerk.", tools=[get_order()])


AGENTS = {
    "single": react(prompt="Single.", tools=[get_order()]),
    "planner": react(prompt="Planner.", tools=[as_tool(clerk())]),
    "handoff": react(prompt="Triage.", tools=[handoff(clerk())]),
}
folder = sys.argv[1]
samples = [Sample(id=f"o{n}", input=f"What does order {n} come to?", target="30") for n in (1, 2)]
for name, agent in AGENTS.items():
    task = Task(samples, solver=agent, scorer=[includes(), model_graded_fact()], name=name)
    (log,) = eval(task, model="openai-api/local/m", log_dir=f"{folder}/eval", display="none")
    assert log.status == "success", log.error
    write_eval_log(log, f"{folder}/json/{name}.json", format="json")
