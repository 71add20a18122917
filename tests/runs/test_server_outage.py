"""A command-line run whose Prefect server dies under it."""

import json
import logging
import os

import pytest

from fairpair.flows.server_outage import _NOISY, outages_watched
from fairpair.flows.temporary_server import TemporaryServer
from support.cohorts import errands_model, fairpair_process, write_cohort


def test_an_event_that_fails_before_the_outage_is_noticed_is_not_printed(caplog, monkeypatch):
    prefects = logging.getLogger("prefect._internal.concurrency")
    ours = logging.getLogger("fairpair.flows.server_outage")
    for logger in prefects, ours:
        monkeypatch.setattr(logger, "handlers", [caplog.handler])
        monkeypatch.setattr(logger, "propagate", False)
    with outages_watched():
        for _ in range(2):
            prefects.error("failed to process item https://store.example/?X-Amz-Signature=abc")
    for name in _NOISY:
        logging.getLogger(name).filters.pop()
    (warning,) = caplog.messages
    assert "could not send an event" in warning and "Signature" not in warning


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
