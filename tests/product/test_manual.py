"""The manual's examples run, its links lead somewhere, and what is generated is current."""

import inspect
import pkgutil
import re
import subprocess
import sys
import tomllib
from pathlib import Path

import pytest
from pydantic import ValidationError

from fairpair.cli import COMMANDS
from fairpair.spec.cohort import Cohort
from fairpair.spec.load import load_cohort
from fairpair.system import limits, processes

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
BLOCK = re.compile(
    r"(?:<!-- (tested|refused|shown)(?:: (\S+))? -->\n)?^```(\w*)\n(.*?)^```", re.S | re.M
)
each_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)


def blocks(page):
    return BLOCK.findall(page.read_text("utf-8"))


def steady(output):
    """Output without what depends on the terminal's width or the machine's speed."""
    return re.sub(
        r" and ([\d.]+× the|unknown) seconds", "", " ".join(output.replace("─", "").split())
    )


def missing_from(output, shown):
    """The parts of an excerpt that the output lacks. A line of `...` stands between parts."""
    return [part for part in map(steady, shown.split("...\n")) if part not in steady(output)]


def patched(text, diff):
    before, after = (
        "".join(line[1:] for line in diff.splitlines(keepends=True) if line[0] != other)
        for other in "+-"
    )
    assert text.count(before) == 1, before
    return text.replace(before, after)


def play(page, folder):
    """Do what a page says, and return all that its commands print.

    `tested: FILE` marks a file or a change to one, `tested` commands that succeed, `refused`
    commands that exit 3, and `shown` an excerpt of what the commands before it print.
    """
    outputs, env = [], processes.environment()
    for mark, name, language, text in blocks(ROOT / "docs" / page):
        if name:
            file = folder / name
            file.write_text(patched(file.read_text(), text) if language == "diff" else text)
        elif mark == "shown":
            assert missing_from(outputs[-1], text) == [], outputs[-1]
        elif mark:
            done = subprocess.run(
                ["sh", "-ec", text], cwd=folder, env=env, text=True, stdout=subprocess.PIPE
            )
            assert done.returncode == (3 if mark == "refused" else 0), done.stdout
            outputs.append(done.stdout)
    return "".join(outputs)


@pytest.mark.full
@pytest.mark.timeout(900)
def test_the_tutorial_prints_what_it_shows(tmp_path, prefect):
    assert play("getting-started.md", tmp_path).count("Gate open") == 3


def test_the_readme_shows_the_tutorials_output():
    readme, tutorial = (
        [text for mark, _, _, text in blocks(ROOT / page) if mark == "shown"]
        for page in ("README.md", "docs/getting-started.md")
    )
    refusal, decision = readme
    assert missing_from("".join(tutorial), f"{refusal}...\n{decision}") == []
    assert missing_from("".join(tutorial), decision.replace("Keep", "Ship"))


@pytest.mark.full
@pytest.mark.timeout(900)
def test_your_own_agent_runs_as_written(tmp_path, prefect):
    subprocess.run([sys.executable, ROOT / "examples/setup_env.py", "openai_agents"], check=True)
    (tmp_path / ".venv").symlink_to(ROOT / "examples/openai_agents/.venv")
    assert "(scripted model)" in play("your-own-agent.md", tmp_path)
    shown = next(
        text for *_, kind, text in blocks(ROOT / "docs/your-own-agent.md") if kind == "toml"
    )
    assert tomllib.loads(shown) == tomllib.loads((tmp_path / "evals/cohort.toml").read_text())


@pytest.mark.full
def test_the_python_example_runs_as_written(tmp_path, prefect, monkeypatch, capsys):
    subprocess.run(
        ["fairpair", "init", tmp_path / "first"], env=processes.environment(), check=True
    )
    play("public-surface.md", tmp_path)
    monkeypatch.chdir(tmp_path)
    exec((tmp_path / "read.py").read_text())
    assert "inconclusive" in capsys.readouterr().out


def test_your_own_world_runs_as_written(tmp_path):
    assert re.search(r"script_passes\s+pass", play("your-own-world.md", tmp_path))


@each_page
def test_links_lead_to_files_and_headings(page):
    prose = BLOCK.sub("", page.read_text("utf-8"))
    for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", prose):
        target = page.parent / path if path else page
        assert target.exists(), path
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text("utf-8"), re.M)
            slugs = [re.sub(r"[^\w -]", "", text).lower().replace(" ", "-") for text in headings]
            assert anchor in slugs, f"{path}#{anchor}"


@each_page
def test_toml_examples_use_only_real_keys(page):
    for text in (text for _, _, language, text in blocks(page) if language == "toml"):
        try:
            Cohort.model_validate(tomllib.loads(text))
        except ValidationError as error:  # An excerpt may lack keys.
            excused = ("missing", "value_error", "too_short")
            assert [item["loc"] for item in error.errors() if item["type"] not in excused] == []


@each_page
def test_commands_use_only_real_options(page):
    text = "".join(text for _, _, language, text in blocks(page) if language in ("", "sh"))
    for name, rest in re.findall(r"^(?:\S*/)?fairpair (\w+)(.*)", text, re.M):
        given = inspect.signature(pkgutil.resolve_name(COMMANDS[name])).parameters
        known = [parameter.rstrip("_") for parameter in given]  # `from_` is --from
        assert {option.replace("-", "_") for option in re.findall(r"--([\w-]+)", rest)} <= set(
            known
        )


def test_every_cohort_in_the_repository_loads():
    folders = (ROOT / "examples").iterdir()
    paths = [path for folder in (*folders, ROOT / "deployments") for path in folder.glob("*.toml")]
    assert len({load_cohort(path).name for path in paths}) >= 10


def test_the_cohort_reference_is_current(tmp_path):
    subprocess.run([sys.executable, ROOT / "scripts/cohort_reference.py", tmp_path], check=True)
    for name in ("cohort.md", "cohort.schema.json"):
        assert (ROOT / "docs" / name).read_bytes() == (tmp_path / name).read_bytes(), "`make docs`"


def test_the_command_reference_is_current_and_has_every_option(tmp_path):
    subprocess.run([sys.executable, ROOT / "scripts/command_reference.py", tmp_path], check=True)
    page = (ROOT / "docs/commands.md").read_text("utf-8")
    assert page == (tmp_path / "commands.md").read_text("utf-8"), "`make docs`"
    sections = dict(re.findall(r"^## fairpair (\w+)\n(.*?)(?=^## |\Z)", page, re.S | re.M))
    for name, path in COMMANDS.items():
        for each in inspect.signature(pkgutil.resolve_name(path)).parameters.values():
            if each.kind is each.KEYWORD_ONLY:
                option = each.name.rstrip("_").replace("_", "-")
                assert re.search(rf"`--{option}[ `].*: \w", sections[name]), f"{name} --{option}"


def test_every_limit_is_in_the_manual():
    page = (ROOT / "docs/limits.md").read_text("utf-8")
    for name, value in vars(limits).items():
        if name.isupper() and name != "MIB":
            in_mib = name.endswith("BYTES") and value % limits.MIB == 0
            assert (f"| {value // limits.MIB:,} MiB" if in_mib else f"| {value:,}") in page, name
