"""Reading a cohort file, with errors that name the line and the fix."""

import difflib
import json
import re
import tomllib
from collections.abc import Sequence
from pathlib import Path
from typing import Any, get_args

from pydantic import BaseModel, ValidationError
from pydantic_core import ErrorDetails

from fairpair.spec.cohort import Cohort
from fairpair.spec.manifest import Manifest, Overrides
from fairpair.spec.models import same_provider
from fairpair.system import limits
from fairpair.system.errors import BadInput

Keys = Sequence[str | int]
_INHERITING = (["modes", "model"], ["modes", "budget"])


def load_cohort(path: str | Path, overrides: Overrides | None = None) -> Cohort:
    """Read a cohort file and apply the overrides. Raises BadInput."""
    path = Path(path)
    text = read_text(path, "the cohort file")
    data = parse_toml(path, text)
    cohort = _validated(data, path, text)
    if overrides and overrides != Overrides():
        cohort = _validated(_overridden(data, cohort, overrides), path, text)
    return cohort


def reload_cohort(manifest: Manifest, moved_to: str | Path | None, **changes: Any) -> Cohort:
    """Read a stored run's cohort as its file is today, with the run's overrides and `changes`."""
    if not moved_to and not Path(manifest.cohort_path).is_file():
        raise BadInput(f"{manifest.cohort_path} is gone. Say where it is now with --cohort.")
    overrides = manifest.overrides.model_copy(update=changes)
    return load_cohort(moved_to or manifest.cohort_path, overrides)


def parse_toml(path: Path, text: str) -> dict[str, Any]:
    """Return what the text of a TOML file holds. Raises BadInput."""
    try:
        return tomllib.loads(text)
    except (tomllib.TOMLDecodeError, RecursionError) as error:
        quotes = " Use straight quotes." if re.search("[“”‘’]", text) else ""
        raise BadInput(f"{path}: not valid TOML: {error}.{quotes}") from None


def read_text(path: Path, what: str) -> str:
    """Return a small file's text, with plain line ends. `what` names it in an error."""
    try:
        if path.stat().st_size > limits.COHORT_FILE_BYTES:
            raise BadInput(f"{path}: {what} is over the limit of 1 MiB.")
        data = path.read_bytes()
        return re.sub(r"\r\n?", "\n", data.decode(json.detect_encoding(data)))
    except OSError as error:
        raise BadInput(f"{path}: cannot read {what}: {error.strerror}. Check the path.") from None
    except UnicodeDecodeError as error:
        line = data.count(b"\n", 0, error.start) + 1
        raise BadInput(f"{path}, line {line}: the encoding is not UTF-8. Save it so.") from None


def place(cohort: Cohort, *keys: str | int) -> str:
    """Return where a key stands in the cohort's file, for a message."""
    text = read_text(cohort.path, "the cohort file") if cohort.path.is_file() else ""
    return _place(cohort.path, text, keys)


def _validated(data: dict[str, Any], path: Path, text: str) -> Cohort:
    try:
        return Cohort.model_validate(data).located(path)
    except ValidationError as error:
        # A mistyped key also shows up as a missing one, so it goes first.
        found = sorted(error.errors(), key=lambda item: item["type"] != "extra_forbidden")
        problems: dict[str, str] = {}
        for item in found:
            keys = _written_keys(data, item)
            if keys is not None:
                problems.setdefault(_place(path, text, keys), _problem(item))
        raise BadInput("\n".join(f"{at}: {what}" for at, what in problems.items())) from None


def _written_keys(data: Any, item: ErrorDetails) -> Keys | None:
    """The error's path as the user wrote it; None for a copy that a mode inherited."""
    keys: list[str | int] = []
    for key in item["loc"]:
        if not _holds(data, key):
            if item["type"] == "missing":
                keys.append(key)
            elif keys == ["user", "model"] or (len(keys) == 3 and keys[::2] in _INHERITING):
                return None if isinstance(data, dict) else keys
            break
        data = data[key]
        keys.append(key)
    return keys


def _holds(data: Any, key: str | int) -> bool:
    if isinstance(data, dict):
        return key in data
    return isinstance(data, list) and isinstance(key, int)


def _problem(item: ErrorDetails) -> str:
    match item["type"]:
        case "extra_forbidden":
            known, key = _keys_at(item["loc"][:-1]), str(item["loc"][-1])
            close = difflib.get_close_matches(key.lower(), known, 1)
            fix = f"Did you mean {close[0]}?" if close else f"The keys here: {', '.join(known)}."
            return f"unknown key. {fix}"
        case "missing":
            return "this key is missing. Add it."
        case "tuple_type":
            given = item["input"]
            words = given.split() if isinstance(given, str) else []
            example = json.dumps(words or ["first", "second"], ensure_ascii=False)
            return f"write a list, such as {example}."
        case "model_type" | "dict_type":
            return "write a table here, as [name] or { key = value }."
    return item["msg"].removeprefix("Value error, ").rstrip(".") + "."


def _keys_at(keys: Keys) -> list[str]:
    model: type[BaseModel] = Cohort
    for key in keys:
        if field := model.model_fields.get(str(key)):
            kinds = (field.annotation, *get_args(field.annotation))
            models = [k for k in kinds if isinstance(k, type) and issubclass(k, BaseModel)]
            model = models[0] if models else model
    return list(model.model_fields)


def _place(path: Path, text: str, keys: Keys) -> str:
    names = [key for key in keys if isinstance(key, str)]
    table: list[str] = []
    best, line = 0, None
    for number, content in enumerate(text.split("\n"), 1):
        found = re.match(r"""\s*(?:\[+([\w.\-"' ]+)\]|([\w.\-"' ]+)=)""", content)
        if not found:
            continue
        parts = [part.strip("\"' ") for part in (found[1] or found[2]).split(".")]
        table = parts if found[1] else table
        here = table if found[1] else table + parts
        depth = min(len(here), len(names))
        if depth > best and here[:depth] == names[:depth]:
            best, line = depth, number
    where = f"{path}, line {line}" if line else str(path)
    return f"{where}: {'.'.join(names)}" if names else where


def _overridden(data: dict[str, Any], cohort: Cohort, overrides: Overrides) -> dict[str, Any]:
    if unknown := [name for name in overrides.modes if name not in cohort.modes]:
        known = ", ".join(cohort.modes)
        raise BadInput(f"{cohort.path} has no mode {unknown[0]!r}. Its modes are {known}.")
    if overrides.trials is not None and overrides.trials < 1:
        raise BadInput(f"trials must be 1 or more, not {overrides.trials}.")
    chosen = {"ids": overrides.cases, "levels": overrides.levels}
    chosen = {key: value for key, value in chosen.items() if value}
    if any("*" not in case for case in overrides.cases):
        chosen.setdefault("levels", ())  # A case that is asked for by name runs at any level.
    modes = overrides.modes or cohort.modes
    changed = {
        **data,
        "trials": overrides.trials or cohort.trials,
        "world": data["world"] | chosen,
        "modes": {name: mode for name, mode in data["modes"].items() if name in modes},
    }
    if overrides.model or overrides.base_url or overrides.api_key_env:
        changed["model"] = _other_model(data.get("model", {}), overrides)
    return changed


def _other_model(model: dict[str, Any], overrides: Overrides) -> dict[str, Any]:
    model = {key: value for key, value in model.items() if key not in ("prices", "priced_as")}
    if overrides.base_url and not same_provider({"base_url": overrides.base_url}, model):
        # The cohort's key and labels belong to the cohort's own provider.
        own = ("provider", "api_key_", "headers", "scripted", "stumble")
        model = {key: value for key, value in model.items() if not key.startswith(own)}
        model["base_url"] = overrides.base_url
    if overrides.api_key_env:
        model.pop("api_key_command", None)
        model["api_key_env"] = overrides.api_key_env
    return model | ({"name": overrides.model} if overrides.model else {})
