"""What a run's results depend on."""

import hashlib
import json
import os
import subprocess
from collections.abc import Mapping, Sequence
from contextlib import suppress
from importlib import metadata
from pathlib import Path
from urllib.parse import urlsplit

from fairpair.agents.prompts import Prompts
from fairpair.episode.prepare import programs
from fairpair.events import Tool
from fairpair.spec.case import Case
from fairpair.spec.cohort import Cohort
from fairpair.spec.manifest import Fingerprint, digest_of
from fairpair.spec.mcp_config import named_servers
from fairpair.spec.models import ModelSpec
from fairpair.spec.user import OPENING, USER_PROMPT, UserSpec
from fairpair.system import variables
from fairpair.system.folders import without_episode_folder
from fairpair.system.jsontext import Json
from fairpair.worlds import World

IN_CONVERSATION = " in a conversation"  # after a mode's name, for the prompts that it has then
_PACKAGES = ("fairpair", "mcp", "prefect", "great-expectations")
_LARGEST_FILE = 1 << 20
# A run writes to such files, and that is no change of its stack.
_WRITTEN = (".log", ".out", ".pid", ".lock")
# They change how a run is carried out, not what it measures.
_PACE = {
    *("base_url", "retries", "requests_per_minute", "read_seconds", "stream_options"),
    *(key for key in ModelSpec.model_fields if key.startswith("api_key_")),
}


def fingerprint(
    cohort: Cohort,
    world: World,
    cases: Sequence[Case],
    tools: Mapping[str, Tool],
    prompts: Mapping[str, Prompts],
    earlier: Fingerprint | None = None,
) -> Fingerprint:
    """Return a digest of each thing that the results depend on.

    With the `earlier` fingerprint of the same run, the two are equal unless something changed.
    """
    stored = earlier.parts if earlier else {}
    built_in = [name for name, mode in cohort.modes.items() if mode.agent in ("single", "planner")]
    chosen = {"ids", "levels", "cases", "startup_seconds"}
    settings = cohort.world.model_dump(exclude=chosen, exclude_defaults=True)
    settings.get("judge", {}).pop("model", None)  # It has a part of its own.
    for name, server in named_servers(cohort.world, cohort.folder).items():
        own = _without_secrets(server.model_dump(exclude_defaults=True))
        settings.setdefault("servers", {})[name] = own
    parts = {
        "tools": {name: _listed([tool.schema, tool.read_only]) for name, tool in tools.items()},
        "tool_descriptions": {name: _listed(tool.description) for name, tool in tools.items()},
        "cases": {case.id: digest_of(case.model_dump(exclude_defaults=True)) for case in cases},
        "models": {name: _model(cohort.model_for(name), stored) for name in cohort.compared_modes},
        "prompts": {
            name: digest_of(each)
            for name, each in prompts.items()
            if name.removesuffix(IN_CONVERSATION) in built_in
        },
        "modes": {name: _mode(cohort, name, stored.get("modes", {})) for name in cohort.modes},
        "world": {
            "settings": _digest(settings, _without_secrets(settings), stored.get("world", {})),
            "denied_tools": ", ".join(cohort.hitl.denied_tools),
        },
        "files": _files(cohort, earlier),
        "packages": {name: metadata.version(name) for name in _PACKAGES} | world.versions(),
        "git": _git(cohort.folder),
    }
    if cohort.judge_has_rubric and cohort.grader:
        parts["judge"] = {"model": _model(cohort.grader, stored)}
    if cohort.providers:  # Their order decides which of them gets a request.
        listed = enumerate(cohort.providers.items(), 1)
        parts["providers"] = {name: f"{n}. {_settings(spec, stored)}" for n, (name, spec) in listed}
    if cohort.user_model and any(case.user for case in cases):
        parts["user"] = {
            "model": _model(cohort.user_model, stored),
            "prompt": digest_of([OPENING, USER_PROMPT]),
            "max_turns": str((cohort.user or UserSpec()).max_turns),
            "seed": str(cohort.seed),
        }
    return Fingerprint(parts=parts)


def _model(model: ModelSpec | None, stored: Mapping[str, Mapping[str, str]]) -> str:
    assert model is not None
    return f"{model.name} ({_settings(model, stored)})"


def _settings(model: ModelSpec, stored: Mapping[str, Mapping[str, str]]) -> str:
    settings = model.model_dump(exclude=_PACE, exclude_defaults=True)
    if model.headers:
        settings["headers"] = variables.masked_headers(model.headers)
    url = urlsplit(model.base_url or "")
    # Prices may be added before a resume. An older run holds a digest that includes them.
    written = digest_of([settings, url.hostname])
    if any(written in entry for entry in stored.get("models", {}).values()):
        return written
    unpriced = {key: value for key, value in settings.items() if key not in ("prices", "priced_as")}
    return digest_of([unpriced, url.hostname])


def _mode(cohort: Cohort, mode: str, stored: Mapping[str, str]) -> str:
    elsewhere = {"model", "budget", "prompt", "worker_prompt", "sandbox"}
    settings = cohort.modes[mode].model_dump(exclude=elsewhere, exclude_defaults=True)
    settings |= {"sandbox": True} if cohort.is_sandboxed(mode) else {}
    budget = cohort.budget_for(mode).model_dump(exclude={"startup_seconds"})
    return _digest([settings, budget], [_without_secrets(settings), budget], stored)


def _digest(written: object, steady: object, stored: Mapping[str, str]) -> str:
    """The digest of `steady`. A stored run may hold that of the settings as they are written."""
    return digest_of(written if digest_of(written) in stored.values() else steady)


def _without_secrets(settings: Json) -> Json:
    """The settings with the values that `env` gives, but no secret, which may be rotated."""
    if headers := settings.get("service", {}).get("headers"):
        service = settings["service"] | {"headers": variables.masked_headers(headers)}
        settings = settings | {"service": service}
    if "headers" in settings:
        settings = settings | {"headers": variables.masked_headers(settings["headers"])}
    if "env" not in settings:
        return settings
    values = variables.masked_values(os.environ)
    return settings | {"env": variables.masked_values(variables.expanded(settings["env"], values))}


def _listed(part: object) -> str:
    """The digest of a part of a tool's listing, which may name the episode's folder."""
    return digest_of(json.loads(without_episode_folder(json.dumps(part, default=str))))


def _files(cohort: Cohort, earlier: Fingerprint | None) -> dict[str, str]:
    """The digests of the programs and other small files that the cohort's commands name.

    Templates and tool descriptions count whatever their size or their name.
    """
    named = programs.of_world(cohort)
    for mode in cohort.modes.values():
        named |= programs.of_mode(mode, cohort.folder)
    if earlier:  # A file that was not there at the start is one that the run made.
        named = {name: cohort.folder / name for name in earlier.parts.get("files", {})}
    else:
        named = {name: path for name, path in named.items() if _is_source(path)}
    for files in (cohort.stack.files, *(mode.files for mode in cohort.modes.values())):
        named |= {name: cohort.folder / name for name in files.values()}
    described = filter(None, (mode.tool_descriptions for mode in cohort.modes.values()))
    named |= {name: cohort.folder / name for name in described}
    found = {}
    for name, path in named.items():
        with suppress(OSError), path.open("rb") as file:
            found[name] = hashlib.file_digest(file, "sha256").hexdigest()[:16]
    return found


def _is_source(path: Path) -> bool:
    if not path.is_file() or path.suffix in _WRITTEN or programs.is_interpreter(path):
        return False
    return programs.is_program(path) or path.stat().st_size <= _LARGEST_FILE


def _git(folder: Path) -> dict[str, str]:
    try:
        found = subprocess.run(
            ["git", "rev-parse", "HEAD"], cwd=folder, capture_output=True, text=True, timeout=10
        )
    except (OSError, subprocess.TimeoutExpired):
        return {}
    return {} if found.returncode else {"commit": found.stdout.strip()}
