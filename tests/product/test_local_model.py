import json
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
OWN_FILES = shutil.ignore_patterns(".venv", "runs")


@pytest.mark.full
@pytest.mark.timeout(3600)  # The first run builds llama.cpp and converts the weights.
def test_a_real_model_works_on_a_real_mcp_server(tmp_path):
    folder = shutil.copytree(ROOT / "examples/git", tmp_path / "git", ignore=OWN_FILES)
    cohort = folder / "cohort.toml"
    # Given a search, the small model never gets as far as a spawn.
    cohort.write_text(cohort.read_text().replace("handoff.", "handoff.search = false\nhandoff.", 1))
    run = 'exec "$@" --base-url "$LOCAL_MODEL_URL" --model "$LOCAL_MODEL_NAME"'
    fairpair = [sys.executable, "-m", "fairpair", "run", cohort, "--json"]
    options = ["--case", "create_branch", "--store", tmp_path]
    local = [
        sys.executable,
        "scripts/local_model.py",
        "run",
        "--small",
        "--",
        "sh",
        "-c",
        run,
        "sh",
    ]
    summary = json.loads(subprocess.check_output([*local, *fairpair, *options], cwd=ROOT))
    assert (summary["scripted"], summary["gate"]["open"]) == (False, True)
    assert summary["modes"]["planner"]["worker_tokens"] > 0
    assert summary["modes"]["single"]["domain_calls"] > 0
    assert summary["modes"]["script"]["successes"] == 1
