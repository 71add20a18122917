"""A command-line run whose Prefect server dies under it."""

import json
import os

import pytest

from fairpair.flows.temporary_server import TemporaryServer
from support.cohorts import errands_model, fairpair_process, write_cohort


@pytest.mark.full
@pytest.mark.parametrize(("flags", "code"), [((), 0), (("--max-tokens", "60000"), 1)])
def test_the_run_ends_soon_with_its_own_exit_code(tmp_path, flags, code):
    with TemporaryServer() as server, errands_model() as model:
        env, solver = os.environ | {"PREFECT_API_URL": server.wait()}, model.policy
        stops = [server.stop]

        def policy(request):
            if model.requests > 10 and stops:
                stops.pop()()
            return solver(request)

        model.policy = policy
        cohort = write_cohort(tmp_path, model.base_url, top="trials = 3")
        command = "run", cohort, "--store", tmp_path / "runs", "--json", *flags
        with fairpair_process(*command, env=env) as process:
            out, err = process.communicate(timeout=150)  # Prefect alone would take many minutes.
    print(err)
    assert (process.returncode, json.loads(out)["stopped"]) == (code, "spend" if code else None)
    assert err.count("does not answer") == 1
    assert "Traceback" not in err and "failed to process" not in err
