"""The probe on the built-in agents, and as a command."""

import json
import subprocess
import sys
import time
from pathlib import Path

import pytest

import fairpair
from fairpair.analysis.checks.toolless import toolless_note
from fairpair.cli import main
from fairpair.episode.probe import run_probe
from fairpair.episode.stack import Stack
from fairpair.scripted.server import ScriptedModel, Turn
from support.cohorts import errands_model, write_cohort
from support.stack import MODES, make_cohort

COHORT = """
name = "probed"
stack.up = [["python", "-c", "open('up', 'w')"]]
stack.down = [["python", "-c", "open('down', 'w')"]]
world.kind = "errands"
model = { base_url = "http://127.0.0.1:9/v1", name = "real", api_key_env = "UNSET_KEY" }
modes.single = { shape = "single", agent = "single" }
[modes.planner]
shape = "planner"
agent = "planner"
"""


def probed(**handoff):
    with Stack(make_cohort(modes={"planner": MODES["planner"] | {"handoff": handoff}})) as stack:
        return run_probe(stack, stack.cases)


@pytest.mark.parametrize("stream", [False, True])
def test_sound_modes_pass_and_nothing_real_is_touched(monkeypatch, stream):
    modes = MODES | {"control": {"shape": "script", "agent": "script"}}
    with ScriptedModel(lambda _: Turn("Hello.")) as real:
        model = {"base_url": real.base_url, "name": "real", "stream": stream}
        with Stack(make_cohort(modes=modes, model=model)) as stack:
            monkeypatch.setattr(stack.world, "open", lambda _: pytest.fail("it opened the world"))
            result = run_probe(stack, stack.cases)
            pack = len(stack.world.pack(stack.cases[0]))
    assert real.requests == 0
    assert list(result.modes) == ["single", "planner"]
    assert {check.status for check in result.modes["planner"].checks.values()} == {"pass"}
    worker = result.modes["planner"].reach[1]
    assert (len(worker.requested), len(worker.delivered), worker.callable) == (pack, pack, True)


def test_dropped_tools_are_named():
    result = probed(worker_tools=["phone__*", "notes__*", "music__*", "payments__*"])
    assert result.failed_checks == ["tool_parity"]
    assert result.missing_tools == [
        "supervisor__show_account_passwords",
        "supervisor__show_profile",
    ]


def test_a_spawn_that_fails_on_an_unknown_name_is_caught():
    result = probed(unknown_tools="fail")
    assert (result.failed_checks, result.missing_tools) == (["spawn_tolerant"], [])


def test_denied_tools_are_not_missing():
    with Stack(make_cohort(hitl={"denied_tools": ["phone__send_message"]})) as stack:
        result = run_probe(stack, stack.cases)
    assert result.failed_checks == []
    assert "phone__send_message" not in result.modes["single"].reach[0].delivered


def test_the_command_needs_no_key_and_no_heavy_library(tmp_path):
    (tmp_path / "cohort.toml").write_text(COHORT)
    program = (
        "import sys; from fairpair.cli import main; code = main(); "
        "assert not {'prefect', 'pandas', 'great_expectations'} & set(sys.modules); sys.exit(code)"
    )
    command = [sys.executable, "-c", program, "probe", "cohort.toml", "--json"]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    nothing = {"failed_checks": [], "missing_tools": [], "free_passes": []}
    assert json.loads(done.stdout) == nothing | {"verdict": "passed"}
    assert "Tools by role" in done.stderr
    assert (tmp_path / "up").exists() and (tmp_path / "down").exists()


def test_the_command_exits_3_on_a_fault_and_2_on_bad_input(tmp_path, capsys):
    path = tmp_path / "cohort.toml"
    assert main(["probe", str(path)]) == 2
    path.write_text(COHORT + "handoff.worker_tools = []")
    assert main(["probe", str(path)]) == 3
    assert "phone__send_message" in capsys.readouterr().out


def toy_cohort(folder, team, shape, fault="", more=""):
    program = str(Path(__file__).parents[1] / "support/toy_teams.py")
    command = ["python", "-I", "-S", program, team, fault]
    head = 'name = "toy"\nworld.kind = "errands"\nmodel.scripted = true\n'
    mode = f'[modes.team]\nshape = "{shape}"\ncommand = {json.dumps(command)}'
    (folder / "cohort.toml").write_text(f"{head}{mode}\n{more}")
    return str(folder / "cohort.toml")


def test_unproven_exits_3_only_when_strict_and_the_last_line_names_the_worker(tmp_path, capsys):
    cohort = toy_cohort(tmp_path, "with_critic", "planner")
    assert main(["probe", cohort]) == 0
    assert 'toolless_workers = ["critic"]' in " ".join(capsys.readouterr().out.split()[-30:])
    assert main(["probe", cohort, "--strict", "--json"]) == 3
    assert json.loads(capsys.readouterr().out)["verdict"] == "unproven"


def test_a_team_with_no_tools_in_sight_is_told_the_real_fix_first_and_last(tmp_path, capsys):
    cohort = toy_cohort(tmp_path, "text_plan", "planner", "none", 'delegation = "code"')
    assert main(["probe", cohort]) == 0
    said, fix = " ".join(capsys.readouterr().out.split()), "Give the world's tools to the workers."
    assert said.partition("Fix: ")[2].startswith(fix) and said.endswith(fix)
    assert "toolless_workers" not in said and "waive" not in said


def test_a_name_from_a_prompt_stands_in_quotes(tmp_path, capsys):
    cohort = toy_cohort(tmp_path, "output_tool", "planner", "none", 'delegation = "code"')
    assert main(["probe", cohort]) == 3
    said = capsys.readouterr().out
    assert said.count('"You are') == said.count("You are") > 0
    note = toolless_note("team", ["You are a worker. Do one", "critic"])
    assert note.startswith('In team, "You are a worker. Do one", critic have no domain tool. Give')


def test_an_agent_that_crashes_on_import_exits_3_with_its_error(tmp_path, capsys):
    assert main(["probe", toy_cohort(tmp_path, "crashes", "single")]) == 3
    assert "No module named 'framework'" in " ".join(capsys.readouterr().out.split())


def test_a_crash_on_import_stops_a_run_before_any_token(tmp_path, prefect):
    mode = '[modes.own]\nshape = "single"\ncommand = ["python", "-c", "import no_such_framework"]'
    with errands_model() as model:
        run = fairpair.run(write_cohort(tmp_path, model.base_url, more=mode), store=tmp_path / "r")
    assert (run.summary["stopped"], model.requests) == ("probe", 0)
    assert "No module named 'no_such_framework'" in json.dumps(run.summary["gate"])


def test_sigterm_ends_the_probe_and_tears_the_stack_down(tmp_path):
    hangs = "import time; open('started', 'w'); time.sleep(600)"
    mode = f'[modes.slow]\nshape = "single"\ncommand = ["python", "-c", "{hangs}"]'
    (tmp_path / "cohort.toml").write_text(COHORT + mode)
    command = [Path(sys.executable).with_name("fairpair"), "probe", "cohort.toml"]
    with subprocess.Popen(command, cwd=tmp_path) as probing:
        while probing.poll() is None and not (tmp_path / "started").exists():
            time.sleep(0.05)
        probing.terminate()
        assert probing.wait(60) == 1
    assert (tmp_path / "down").exists()


def test_a_mistyped_program_is_bad_input_and_no_quiet_pass(tmp_path, capsys):
    mode = '[modes.own]\nshape = "single"\ncommand = ["python", "agnet.py"]'
    path = tmp_path / "cohort.toml"
    path.write_text(COHORT.replace("stack.up", "# stack.up") + mode)
    assert main(["probe", str(path)]) == 2
    assert "agnet.py" in capsys.readouterr().err
