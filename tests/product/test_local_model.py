import json
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]


@pytest.mark.full
@pytest.mark.timeout(3600)  # The first run builds llama.cpp and converts the weights.
def test_a_real_model_works_on_a_real_mcp_server(tmp_path):
    run = 'exec "$@" --base-url "$LOCAL_MODEL_URL" --model "$LOCAL_MODEL_NAME"'
    fairpair = [sys.executable, "-m", "fairpair", "run", "examples/git/cohort.toml", "--json"]
    options = ["--case", "create_branch", "--store", tmp_path]
    local = [sys.executable, "scripts/local_model.py", "run", "--", "sh", "-c", run, "sh"]
    summary = json.loads(subprocess.check_output([*local, *fairpair, *options], cwd=ROOT))
    assert (summary["scripted"], summary["gate"]["open"]) == (False, True)
    assert summary["modes"]["planner"]["worker_tokens"] > 0
    assert summary["modes"]["single"]["domain_calls"] > 0
    assert summary["modes"]["script"]["successes"] == 1
