"""Writes docs/cohort.md and docs/cohort.schema.json from the cohort's models.

An argument names another folder to write them to.
"""

import inspect
import json
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any, get_args

from pydantic import BaseModel
from pydantic.fields import FieldInfo

from fairpair.spec.case import Spec

DOCS = Path(__file__).parent.parent / "docs"
INTRODUCTION = """\
# The cohort file

<!-- Written by scripts/cohort_reference.py; `make docs` writes it again. -->

A *cohort* is one experiment: the cases, the modes that will attempt them, the world that they \
act on and the model. You describe it in one TOML file, and this page lists every key of that \
file. Use it to look a key up. If you have not written a cohort yet, start with the \
[tutorial](getting-started.md). [Cases](cases.md) have their own page, and the \
[glossary](glossary.md) defines words such as *episode*, *pack* and *spawn*.

These rules hold for the whole file:

- Paths and commands are relative to the cohort file.
- A command is a list of words, and runs with no shell. A bare `python` means the interpreter \
that runs fairpair.
- An unknown key is an error.

A mode can have a `model` and a `budget` of its own. They take the keys of `[model]` and \
`[budget]`, and inherit the keys that they leave out. There are two exceptions. A mode that names \
another provider inherits nothing from `[model]`, so that an API key never goes to the wrong \
provider. A mode that names another model does not inherit `prices`.

For completion in your editor, put `#:schema` and the path of \
[cohort.schema.json](cohort.schema.json) on the file's first line.
"""
# By table, the page that explains it.
GUIDES = {
    "recorder": "services.md",
    "world": "worlds.md",
    "world.judge": "your-own-world.md",
    "world.servers": "your-own-world.md",
    "model": "providers.md",
    "model.prices": "cost.md",
    "providers.NAME": "providers.md",
    "user": "conversations.md",
    "modes.NAME": "your-own-agent.md",
    "modes.NAME.service": "services.md",
    "modes.NAME.roles": "roles-and-tax.md",
    "modes.NAME.handoff": "built-in-agents.md",
    "gate": "gate.md",
    "decision": "decision.md",
    "spend": "runs.md",
    "regression": "nightly.md",
    "runner": "runs.md",
    "export": "export.md",
}
KINDS = {"string": "text", "integer": "whole number", "boolean": "true or false", "object": "table"}


def files() -> dict[str, str]:
    # Reading the fields' docstrings would slow every command, so only this script asks for it.
    Spec.model_config["use_attribute_docstrings"] = True
    from fairpair.spec.cohort import Cohort

    schema = Cohort.model_json_schema()
    sections = _sections(Cohort, "", schema, schema["$defs"], set())
    return {
        "cohort.md": "\n".join([INTRODUCTION, *sections]),
        "cohort.schema.json": json.dumps(schema, indent=1, ensure_ascii=False) + "\n",
    }


def _sections(
    model: type[BaseModel], table: str, schema: Any, definitions: Any, seen: set[Any]
) -> Iterator[str]:
    rows, below = [], []
    inherited = {key for base in seen if base in model.__bases__ for key in base.model_fields}
    for key, field in model.model_fields.items():
        if key in inherited:
            continue
        inner = _model_in(field)
        if inner and inner not in seen:
            seen.add(inner)
            below.append(
                (inner, f"{table}.{key}{'.NAME' * (key in ('modes', 'providers'))}".lstrip("."))
            )
        if field.description or not inner:
            kind = _kind(schema["properties"][key])
            meaning = _one_line(field.description)
            rows.append(f"| `{key}` | {kind} | {_default(field)} | {meaning} |")
    heading = f"## `[{table}]`" if table else "## Top level"
    columns = "| key | type | default | meaning |\n|---|---|---|---|"
    about = _one_line(inspect.getdoc(model))
    if page := GUIDES.get(table):
        about += f" [How to use it]({page})."
    yield "\n".join([heading, "", about, "", columns, *rows, ""])
    for inner, name in below:
        yield from _sections(inner, name, definitions[inner.__name__], definitions, seen)


def _one_line(text: str | None) -> str:
    return " ".join((text or "").split())


def _model_in(field: FieldInfo) -> type[BaseModel] | None:
    kinds = (field.annotation, *get_args(field.annotation))
    return next((k for k in kinds if isinstance(k, type) and issubclass(k, BaseModel)), None)


def _kind(schema: Any) -> str:
    if "anyOf" in schema:
        return " or ".join(_kind(one) for one in schema["anyOf"] if one.get("type") != "null")
    if "enum" in schema:
        return ", ".join(f"`{value}`" for value in schema["enum"])
    if schema.get("type") == "array":
        inner = _kind(schema["items"])
        return {"text": "list", "list": "list of commands", "table": "list of tables"}.get(
            inner, f"list of {inner}"
        )
    kind: str = schema.get("type", "object")
    return KINDS.get(kind, kind)


def _default(field: FieldInfo) -> str:
    if field.is_required():
        return "required"
    return f"`{json.dumps(field.default)}`" if isinstance(field.default, str | int | float) else ""


if __name__ == "__main__":
    folder = Path(sys.argv[1]) if sys.argv[1:] else DOCS
    for name, text in files().items():
        (folder / name).write_text(text, "utf-8")
