"""The public surface may grow, never shrink. `RECORD_SURFACE=1 pytest THIS_FILE` records additions.

It is observed as a user's program meets it, so private modules may move and be renamed.
"""

import csv
import inspect
import io
import json
import os
import pkgutil
import re
import runpy
import sys
from contextlib import redirect_stderr, redirect_stdout, suppress
from pathlib import Path
from typing import get_args, get_type_hints
from unittest import mock

import pytest
import yaml
from pydantic import BaseModel

import fairpair
from fairpair.cli import main
from fairpair.scripted import server

RECORD = Path(__file__).with_name("surface.json")
DEPLOYMENTS = yaml.safe_load((RECORD.parents[2] / "prefect.yaml").read_text())["deployments"]
MODES = ("single", "planner")
# The keys below these are data, or are recorded in a part of their own.
OPAQUE = {"cohort", "cases", "case", "parts", "fingerprint_changes", "classes", "tax", "arguments"}
OPAQUE |= {"schema", "extra"}

ERRANDS = """
name = "surface"
concurrency = 1
world = {{ kind = "errands", ids = ["send_text_*"] }}
model.scripted = true
regression.success_drop = 0.1
modes.single = {{ shape = "single", agent = "single", model.stumble = {stumble} }}
modes.planner = {{ shape = "planner", agent = "planner", handoff = {{ {handoff} }} }}
"""
OWN = """
name = "own"
model = {{ base_url = "{url}", name = "m" }}
scoring.grader = {{ base_url = "{url}", name = "m" }}
modes.single = {{ shape = "single", command = ["python", "own.py", "agent"] }}
[world]
kind = "mcp"
cases = "cases.jsonl"
command = ["python", "own.py", "world"]
reset = ["python", "own.py", "reset"]
judge.command = ["python", "own.py", "judge"]
"""
# An agent, a world and two hooks, each of which writes down what it is given.
OWN_PROGRAM = """
import json, os, sys

role = sys.argv[1]
given = [*os.environ]
if role in ("reset", "judge"):
    given += [f"input {key}" for key in json.load(sys.stdin)]
with open(f"{role}.given", "w") as file:
    json.dump(given, file)

if role == "judge":
    print('{"success": true}')
elif role == "world":
    from mcp.server import MCPServer

    world = MCPServer("own")
    world.tool("look", description="Look.")(lambda: "Nothing.")
    world.run()
elif role == "agent":
    from http.client import HTTPConnection
    from urllib.parse import urlsplit

    def post(url, **body):
        url = urlsplit(url)
        headers = {"Content-Type": "application/json", "Accept": "application/json"}
        connection = HTTPConnection(url.netloc)
        connection.request("POST", f"{url.path}?{url.query}", json.dumps(body), headers)
        return connection.getresponse().read()

    model, tools = os.environ["OPENAI_BASE_URL"], os.environ["FAIRPAIR_MCP_URL"]
    post(tools, jsonrpc="2.0", id=1, method="tools/list")
    messages = [{"role": "user", "content": os.environ["FAIRPAIR_INSTRUCTION"]}]
    offered = [{"type": "function", "function": {"name": "look"}}]
    while True:
        reply = post(f"{model}/chat/completions", model="m", messages=messages, tools=offered)
        messages.append(message := json.loads(reply)["choices"][0]["message"])
        if not message.get("tool_calls"):
            break
        for call in message["tool_calls"]:
            result = post(tools, jsonrpc="2.0", id=2, method="tools/call", params={"name": "look"})
            text = json.loads(result)["result"]["content"][0]["text"]
            messages.append({"role": "tool", "tool_call_id": call["id"], "content": text})
    post(f"{model}/embeddings", model="m", input="a")
    print("Nothing.")
"""


def printed(call):
    """The exit code of a command that is run in this process, its output and its errors."""
    with redirect_stdout(io.StringIO()) as out, redirect_stderr(io.StringIO()) as err:
        try:
            code = call()
        except SystemExit as stop:
            code = stop.code
    return code, out.getvalue(), err.getvalue()


def command(*arguments):
    return printed(lambda: main([*map(str, arguments)]))


def module(name, *arguments):
    with mock.patch.object(sys, "argv", [name, *arguments]):
        return printed(lambda: runpy.run_module(name, run_name="__main__"))


def loaded_modules():
    return [m for name, m in list(sys.modules.items()) if name.partition(".")[0] == "fairpair"]


def private(is_it):
    """The first value in any loaded module of fairpair that `is_it`."""
    return next(value for m in loaded_modules() for value in vars(m).values() if is_it(value))


def model_with(*names):
    return private(lambda value: is_model(value) and value.model_fields.keys() >= {*names})


def is_model(kind):
    return isinstance(kind, type) and issubclass(kind, BaseModel)


def keys_of(kind, prefix="", stop_at=None):
    """The fields of a class and of the classes below it, with the words that each may hold."""
    if is_model(kind):
        fields = {name: field.annotation for name, field in kind.model_fields.items()}
    else:
        fields = get_type_hints(kind)
    for name, annotation in fields.items():
        yield prefix + name
        inner = [annotation]
        for part in inner:
            inner += get_args(part)
            if isinstance(part, str):
                yield f"{prefix}{name} = {part}"
            elif isinstance(part, type) and part.__module__.startswith("fairpair."):
                yield from () if name == stop_at else keys_of(part, f"{prefix}{name}.", stop_at)


def keys_in(value, prefix=""):
    if isinstance(value, list):
        for item in value:
            yield from keys_in(item, prefix)
    elif isinstance(value, dict):
        for key, item in value.items():
            name = prefix + ("MODE" if key in MODES else key)
            yield name
            yield from () if key in OPAQUE else keys_in(item, f"{name}.")


def parameters_of(function, prefix):
    yield prefix
    for place, parameter in enumerate(inspect.signature(function).parameters.values()):
        if parameter.name != "self":
            position = "" if parameter.kind is parameter.KEYWORD_ONLY else f" at {place}"
            yield f"{prefix} {parameter.name}{position}"
            if parameter.default is not parameter.empty:
                yield f"{prefix} {parameter.name}{position} optional"


def members_of(value, name):
    if isinstance(value, type) and issubclass(value, Exception):
        yield from (name, f"{name}.exit_code = {value.exit_code}")
        yield from (f"{name} is a FairpairError",) * issubclass(value, fairpair.FairpairError)
        return
    yield from parameters_of(value, name)
    if not isinstance(value, type):
        return
    pydantics = dir(BaseModel) if is_model(value) else ()
    for key in {*dir(value), *inspect.get_annotations(value)} - {*pydantics}:
        if not key.startswith("_"):
            member = getattr(value, key, None)
            yield f"{name}.{key}"
            if inspect.isfunction(member):
                yield from parameters_of(member, f"{name}.{key}")
                if key not in getattr(value, "__abstractmethods__", ()):
                    yield f"{name}.{key} needs no override"


def python_names():
    for name in fairpair.__all__:
        yield from members_of(getattr(fairpair, name), name)
    world = type("Own", (fairpair.World,), {"open": None})(None, Path())
    yield from (f"World.{key}" for key in vars(world) if not key.startswith("_"))
    yield from keys_of(fairpair.FailedEpisode, "FailedEpisode.", stop_at="events")
    yield from keys_of(fairpair.Failure, "Failure.")


def scripted_names(model, request):
    for name in ("Call", "ScriptedModel", "Turn"):
        yield from members_of(getattr(server, name), name)
    yield from (f"ScriptedModel.{key}" for key in vars(model) if not key.startswith("_"))
    yield from keys_of(type(model.ledger[0]), "ledger.")
    yield from keys_of(type(request), "request.")
    usage = module("fairpair.scripted", "--help")[1]
    yield from (f"python -m fairpair.scripted {flag}" for flag in re.findall(r"--\w+", usage))


def command_lines():
    def rows(*arguments):
        return re.findall(r"(?m)^│ (\*?) {0,3}(\S+)(.*)", command(*arguments, "--help")[1])

    for _, name, _ in rows():
        yield name
        for place, (required, word, rest) in enumerate([] if name[0] == "-" else rows(name)):
            typed = f"{name} {word}" if word[0] == "-" else f"{name} argument {place + 1}"
            yield from (typed, f"{typed} optional")[: 1 if required else 2]
            if re.match(r" [A-Z]+\.\.\.", rest):
                yield f"{typed} repeated"
            if default := re.search(r"\[default: (?!False|\(\))(.+?)\]", rest):
                yield f"{typed} = {default[1]}"


def deployments():
    for item in DEPLOYMENTS:
        name, flow = item["name"], pkgutil.resolve_name(item["entrypoint"])
        yield from (f"{flow.name}/{name}", f"{name} starts at {item['entrypoint']}")
        yield from parameters_of(flow.fn, name)


def webhook(client):
    """The URL is never called: the automation is removed before any run."""
    name = "fairpair.deployments.webhook"
    try:
        yield f"python -m {name} URL exits {module(name, 'http://127.0.0.1:9/hook')[0]}"
        for automation in client.read_automations():
            yield f"automation {automation.name}"
            yield from (f"hears {event}" for event in automation.trigger.expect)
            body = automation.actions[0].payload
            yield from (f"posts {key}" for key in re.findall(r'"(\w+)":', body))
    finally:
        code = module(name, "off")[0]
    yield f"python -m {name} off exits {code}"


def names_in_source():
    """The variables and blocks that fairpair reads, which no one run would all show."""
    folders = {Path(path) for m in loaded_modules() for path in getattr(m, "__path__", ())}
    files = {file for folder in folders for file in folder.rglob("*.py")}
    name = r'"((?:FAIRPAIR|LANGFUSE|AWS|APPWORLD|XDG)_[A-Z0-9_]+|fairpair-s3)"'
    found = {word for file in files for word in re.findall(name, file.read_text("utf-8"))}
    return found - {"FAIRPAIR_TOKEN", "APPWORLD_CACHE"}  # only for processes of our own


def errands_runs(folder):
    """A probe, a first night, a worse night, a closed gate and a cap on spend."""
    cohort, store = folder / "errands.toml", folder / "runs"
    flows = {item["name"]: pkgutil.resolve_name(item["entrypoint"]) for item in DEPLOYMENTS}

    def run(*options, stumble=0, handoff=""):
        cohort.write_text(ERRANDS.format(stumble=stumble, handoff=handoff))
        code, out, _ = command("run", cohort, "--store", store, "--json", *options)
        return code, json.loads(out)

    code, first = run("--nightly")
    exits = {"an open gate": code, "bad input": command("run", folder / "none.toml")[0]}
    flows["probe"](str(cohort))
    outputs = {
        "run": dict.fromkeys(first),
        "probe": json.loads(command("probe", cohort, "--json")[1]),
        "check": json.loads(command("check", cohort, "--json")[1]),
    }
    exits["a regression"], worse = run("--nightly", stumble=1)
    exits["compare, a regression"], out, _ = command(
        "compare", first["run"], worse["run"], "--json"
    )
    outputs["compare"] = json.loads(out)
    exits["a closed gate"], closed = run(handoff='worker_tools = ["notes__*"]')
    exits["a cap on spend"], capped = run("--max-tokens", 1)
    return {
        "exit codes": [f"{code} for {what}" for what, code in exits.items()],
        "--json": [key for name, out in outputs.items() for key in keys_in(out, f"{name} ")],
        "summary": [f"stopped = {summary['stopped']}" for summary in (closed, capped)]
        + [f"modes.{key}" for key in first["modes"]["planner"]],
    }


def own_run(folder):
    """One episode of a user's own agent, world, hooks and grader."""
    requests = []

    def policy(request):
        requests.append(request)
        if request.tools and request.messages[-1].speaker == "user":
            return server.Turn(calls=[server.Call("look")])
        return server.Turn('{"pass": true, "reason": "It says so."}')

    (folder / "own.py").write_text(OWN_PROGRAM)
    (folder / "cases.jsonl").write_text('{"instruction": "Look.", "answer": {"rubric": "True?"}}')
    with server.ScriptedModel(policy) as model:
        (folder / "own.toml").write_text(OWN.format(url=model.base_url))
        summary = fairpair.run(folder / "own.toml", store=folder / "runs").summary
    assert requests, [check["reason"] for check in summary["gate"]["checks"]]
    ours = re.compile(r"input |(?:FAIRPAIR|OPENAI|ANTHROPIC)_")
    return {
        "fairpair.scripted": scripted_names(model, requests[0]),
        "given to": [
            f"{file.stem} {name}"
            for file in folder.glob("*.given")
            for name in json.loads(file.read_text())
            if ours.match(name) and name not in os.environ
        ],
    }


def stored(store):
    parts = {"files": set(), "stored keys": set(), "events.jsonl": set()}
    for file in filter(Path.is_file, store.rglob("*")):
        name = re.sub(r"\d{8}T\w+-\w+", "RUN_ID", file.relative_to(store).as_posix())
        name = re.sub(r"^\w+/", "NAME/", name)
        name = re.sub(r"episodes/[^/]+/\w+/\d+/[^/]+/", "episodes/CASE/MODE/TRIAL/ATTEMPT/", name)
        parts["files"].add(name)
        if file.suffix == ".parquet":
            continue
        lines = file.read_text("utf-8-sig").splitlines()
        if file.suffix == ".csv":
            parts.setdefault(file.name, set()).update(next(csv.reader(lines)))
        elif file.suffix == ".jsonl":
            for line in map(json.loads, lines):
                parts["events.jsonl"].update(keys_in(line, f"{line['kind']} "))
        elif file.suffix == ".json" and file.name != "summary.json" and "/gate/" not in name:
            content = json.loads(file.read_bytes())
            parts["stored keys"].update(keys_in(content, f"{name.rpartition('/')[2]} "))
    return parts


def prefect_names(client, events):
    for artifact in client.read_artifacts():
        if (artifact.key or "").startswith("surface-"):
            yield f"artifact {artifact.key.replace('surface', 'COHORT')}"
    for event in events:
        if event.event.startswith("fairpair."):
            yield f"event {event.event} of {event.resource.id.replace('surface', 'COHORT')}"
            yield from (f"event {event.event} holds {key}" for key in event.payload)
    yield from (f"flow {flow.name}" for flow in client.read_flows() if flow.name == "fairpair-run")


def observed(folder):
    from prefect.client.orchestration import get_client
    from prefect.events.worker import EventsWorker

    with get_client(sync_client=True) as client:
        parts = {"webhook": list(webhook(client))}
        with mock.patch.object(EventsWorker, "send") as send:  # The tests' server keeps no events.
            parts |= errands_runs(folder) | own_run(folder) | stored(folder / "runs")
        parts["prefect"] = list(prefect_names(client, [c.args[0] for c in send.call_args_list]))
    (folder / "no.toml").write_text(ERRANDS.format(stumble=0, handoff="").replace("errands", "no"))
    kinds = re.search(r"Use (.+) or module:Class", command("check", folder / "no.toml")[2])[1]
    event = get_args(get_type_hints(fairpair.FailedEpisode)["events"])[0]
    return parts | {
        "commands": command_lines(),
        "deployments": deployments(),
        "python": python_names(),
        "cohort": keys_of(model_with("world", "modes", "trials")),
        "case": keys_of(fairpair.Case),
        "summary": [*parts["summary"], *keys_of(model_with("gate", "modes", "comparisons"))],
        "events": [key for e in get_args(event) for key in keys_of(e, f"{e.__name__}.", "case")],
        "classes": private(lambda value: isinstance(value, dict) and "unclassified" in value),
        "worlds": kinds.split(", "),
        "variables and blocks": names_in_source(),
    }


@pytest.fixture(scope="module")
def surface(prefect_url, tmp_path_factory):
    from prefect.settings import PREFECT_API_URL, temporary_settings

    with (
        mock.patch.dict(os.environ, PREFECT_API_URL=prefect_url, COLUMNS="1000"),
        temporary_settings({PREFECT_API_URL: prefect_url}),
    ):
        now = {part: {*names} for part, names in observed(tmp_path_factory.mktemp("s")).items()}
    if os.environ.get("RECORD_SURFACE"):
        then = {}
        with suppress(FileNotFoundError):
            then = json.loads(RECORD.read_text())
        merged = {part: sorted({*now[part], *then.get(part, ())}) for part in sorted(now)}
        RECORD.write_text(json.dumps(then | merged, indent=1) + "\n")
    return now


def lost(now):
    recorded = json.loads(RECORD.read_text()).items()
    return [(part, name) for part, names in recorded for name in names if name not in now[part]]


def test_nothing_public_has_gone(surface):
    assert lost(surface) == []


def test_a_renamed_argument_and_a_removed_option_are_noticed(surface, monkeypatch):
    monkeypatch.setattr(fairpair.Session, "judge", lambda self, reply: None)
    planted = {"python": {*python_names()}, "commands": surface["commands"] - {"run --store"}}
    assert {*lost(surface | planted)} - {*lost(surface)} == {
        ("commands", "run --store"),
        ("python", "Session.judge answer at 1"),
    }
