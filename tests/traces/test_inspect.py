import os
import subprocess
from pathlib import Path

import pytest

from fairpair.scripted.server import Call, ScriptedModel, Turn
from fairpair.traces.audit import audit_traces
from fairpair.traces.audit.comparison import summarise
from fairpair.traces.options import TraceOptions
from support.inspect_env import inspect_python

pytestmark = pytest.mark.full
TASK = Path(__file__).parents[1] / "support" / "inspect_task.py"


def policy(request):
    if not request.tools:
        return Turn("GRADE: C", label="grader")
    label = "worker" if "Clerk." in request.messages[0].text else "root"
    name = request.tools[0].name
    arguments = {"get_order": {"id": 1}, "clerk": {"input": "Read the order."}}.get(name, {})
    if "30" in request.messages[-1].text or len(request.messages) > 5:
        name, arguments = "submit", {"answer": "It comes to 30."}
    return Turn(calls=[Call(name, arguments)], label=label)


@pytest.fixture(scope="module")
def evaluated(tmp_path_factory):
    folder = tmp_path_factory.mktemp("inspect")
    (folder / "json").mkdir()
    with ScriptedModel(policy) as model:
        keys = {"LOCAL_BASE_URL": model.base_url, "LOCAL_API_KEY": "dummy"}
        environment = os.environ | keys | {"XDG_DATA_HOME": str(folder / "data")}
        subprocess.run(
            [inspect_python(), "-I", TASK, folder], env=environment, cwd=folder, check=True
        )
    return folder, model


@pytest.mark.parametrize("pattern", ["eval/*", "json/*", "[ej]*/*"])
def test_inspects_own_logs_give_the_model_servers_count(evaluated, pattern):
    folder, model = evaluated
    audit = audit_traces(list(map(str, folder.glob(pattern))), TraceOptions())
    rows = audit.rows()
    assert sum(row["root_tokens"] for row in rows) == model.tokens("root")
    assert sum(row["worker_tokens"] for row in rows) == model.tokens("worker") > 0
    assert sum(row["tokens"] for row in rows) == model.tokens() - model.tokens("grader")
    assert {(r["mode"], r["success"], r["domain_calls"], r["spawns"]) for r in rows} == {
        ("single", True, 1, 0),
        ("planner", True, 1, 1),
        ("handoff", True, 1, 1),
    }
    summary = summarise(audit, TraceOptions())
    assert summary.gate.open and summary.gate.fair_pairs == 4
