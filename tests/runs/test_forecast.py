"""The rehearsal behind `fairpair plan`."""

import sys

from fairpair.runs.forecast import Guesses, forecast
from fairpair.scripted.server import ScriptedModel, Turn
from support.stack import MODES, counter_world, make_cohort


def test_a_rehearsal_fills_the_templates_of_the_stacks_commands(tmp_path):
    write = "import sys; open('seen', 'w').write(sys.argv[1])"
    stack = {"up": [[sys.executable, "-S", "-c", write, "{{mcp_url}}"]]}
    modes = {"single": MODES["single"]}
    cohort = make_cohort(tmp_path, world=counter_world(tmp_path), stack=stack, modes=modes)
    assert forecast(cohort, tmp_path, Guesses()).source == "rehearsal"
    assert (tmp_path / "seen").read_text().startswith("http://127.0.0.1:")


def test_a_scripted_root_is_not_rehearsed_if_its_workers_have_a_paid_provider(tmp_path):
    with ScriptedModel(lambda _: Turn("Done.")) as paid:
        cohort = make_cohort(
            tmp_path,
            world=counter_world(tmp_path),
            providers={"paid": {"base_url": paid.base_url, "models": ["small"]}},
            modes={"planner": MODES["planner"] | {"worker_model": "small"}},
        )
        found = forecast(cohort, tmp_path, Guesses())
    assert (paid.requests, found.source) == (0, "guesses")
