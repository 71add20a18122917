import json
import os
import subprocess
import sys
import tomllib
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]


def test_every_package_is_listed_for_the_wheel():
    settings = tomllib.loads((ROOT / "pyproject.toml").read_text())["tool"]["setuptools"]
    found = {
        ".".join((name, *init.parent.relative_to(ROOT / folder).parts))
        for name, folder in settings["package-dir"].items()
        for init in (ROOT / folder).rglob("__init__.py")
    }
    assert found - set(settings["packages"]) == set()


@pytest.mark.timeout(900)
@pytest.mark.parametrize(
    ("source", "pinned"),
    [
        pytest.param("wheel", True, marks=pytest.mark.services),
        # Users have no constraints file, and so get the newest versions that we allow.
        pytest.param("wheel", False, marks=pytest.mark.full),
        pytest.param("git", False, marks=pytest.mark.full),
    ],
)
def test_an_installed_fairpair_runs_beside_a_users_own_flows(tmp_path, source, pinned):
    def run(*command, **options):
        return subprocess.run(command, check=True, stdout=subprocess.PIPE, **options).stdout

    uv, clone, env = (sys.executable, "-m", "uv", "--quiet"), tmp_path / "clone", tmp_path / "env"
    run("git", "clone", "--quiet", ROOT, clone)
    package = f"fairpair @ git+{clone.as_uri()}"
    if source == "wheel":
        run(*uv, "build", "--wheel", "--out-dir", tmp_path, clone)
        (package,) = tmp_path.glob("*.whl")
    run(*uv, "venv", "--python", sys.executable, env)
    constraints = ("--constraint", ROOT / "constraints.txt") if pinned else ()
    run(*uv, "pip", "install", "--python", env, *constraints, package, cwd=tmp_path)
    site = next(env.glob("lib/*/site-packages"))
    assert not any((site / name).exists() for name in ("flows", "tasks", "expectations"))
    shipped = ("deployments/prefect.yaml", "worlds/appworld/constraints.txt", "cli/starter")
    assert all((site / "fairpair" / name).exists() for name in shipped)

    project = tmp_path / "project"
    for name in ("flows", "tasks"):
        (project / name).mkdir(parents=True)
        (project / name / "__init__.py").write_text("raise SystemExit('the wrong package')")
    bare = {name: value for name, value in os.environ.items() if not name.startswith("PYTHON")}
    summary = json.loads(run(env / "bin/fairpair", "run", "--json", cwd=project, env=bare))
    assert (summary["gate"]["fair_pairs"], summary["scripted"]) == (30, True)
    assert Path(summary["run"]).parent == project / "runs" / "demo"
    assert "<svg" in Path(summary["run"], "report.html").read_text("utf-8")
