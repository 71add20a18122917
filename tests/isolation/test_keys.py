import json
import logging
import os
from pathlib import Path

import duckdb
import httpx
import pytest

from fairpair import ToolResult
from fairpair.analysis.score import score_episode
from fairpair.episode.probe.stand_in import StandIn
from fairpair.episode.stack import Stack
from fairpair.events import Ended, Tool, dump_log
from fairpair.runs.hooks import started_stack
from fairpair.system import variables
from fairpair.system.errors import BadInput, FairpairError
from fairpair.system.masking import masked
from support.cohorts import fairpair_json
from support.receivers import Receiver
from support.stack import call_tool, make_cohort, only, play_one
from support.telling import telling_world, write_agent

PROVIDERS = {
    "MY_MODEL": "mk-7f3a9c1e55d0",
    "GEMINI_API_KEY": "AIzaSyD-gemini-0042",
    "OPENROUTER_API_KEY": "sk-or-v1-9c8b7a6d",
}
OTHERS = {"GITHUB_TOKEN": "ghp_secretvalue", "PGPASSWORD": 'q"uo\\te&7/x'}
MODEL = {"base_url": "http://127.0.0.1:1/v1", "name": "m", "api_key_env": "MY_MODEL"}
DUMP = "import json, os, sys; json.dump(dict(os.environ), open(sys.argv[1], 'w')); print('{}')"


@pytest.fixture
def secrets(monkeypatch):
    for name, value in (PROVIDERS | OTHERS).items():
        monkeypatch.setenv(name, value)
    return [*PROVIDERS.values(), *OTHERS.values(), "uo\\\\te&7", "te&amp;7"]


@pytest.mark.parametrize(
    ("name", "value", "secret"),
    [
        ("GITHUB_TOKEN", "ghp_secretvalue", "ghp_secretvalue"),
        ("DB_PASSWORD_PROD", "hunter2", "hunter2"),
        ("MYSQL_PWD", "correct horse", "correct horse"),
        ("OPENAI_API_KEY_2", "sk-second", "sk-second"),
        ("stripeSecretKey", "sk_test_abc", "sk_test_abc"),
        ("FAL_KEY", "3f2a9c1e-77d0:ab", "3f2a9c1e-77d0:ab"),
        ("AWS_SECRET_ACCESS_KEY", "/K7MDENG/bPxRfiCYKEY", "/K7MDENG/bPxRfiCYKEY"),
        ("MCP_AUTHORIZATION", "Bearer abc.def.9", "abc.def.9"),
        ("DATABASE_URL", "postgres://app:pa55word@db/shop", "pa55word"),
    ],
)
def test_the_value_of_a_variable_named_like_a_secret_is_masked(monkeypatch, name, value, secret):
    monkeypatch.setenv(name, value)
    assert secret not in masked(f"It said {secret}.")


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("USE_TOKEN", "true"),
        ("TOKENIZERS_PARALLELISM", "false"),
        ("MAX_TOKENS", "4096"),
        ("GOOGLE_APPLICATION_CREDENTIALS", "/etc/Shop/account.json"),
        ("PASSWORD_FILE", "secret-1.txt"),
        ("OLDPWD", "/Users/Ada"),
        ("SORT_KEY", "created_at_descending"),
        ("PROJECT_KEY", "SHOP-1"),
        ("KEYCLOAK_REALM", "customers-2026-eu"),
        ("DB_PASSWORD", "postgres"),
        ("DOOR_PASSWORD", "1234"),
    ],
)
def test_an_ordinary_value_stays(monkeypatch, name, value):
    monkeypatch.setenv(name, value)
    text = json.dumps({"status": value, "note": f"It is {value} now."})
    assert masked(text) == text


def test_a_word_is_masked_only_where_it_stands_as_a_password(tmp_path, monkeypatch):
    monkeypatch.setenv("DB_PASSWORD", "delivered")
    case = {"answer": {"pattern": "(?i)DELIVERED$"}}
    world = telling_world(tmp_path, case, judge={"expectations": True})

    def agent(endpoints):
        call_tool(endpoints, "settings")
        return "db://app:delivered@db says that it was delivered"

    events = play_one(make_cohort(tmp_path, world=world), agent=agent)
    assert score_episode(events).outcome.judge_success
    assert dump_log(events).count(b"delivered") == 1


def test_an_agent_that_prints_its_settings_as_it_crashes_leaks_none(tmp_path, secrets):
    code = """
        print(os.environ["GITHUB_TOKEN"] + "." * 3990, file=sys.stderr)  # cut by the log's tail
        if "cut" not in sys.argv:
            sys.exit(f"{os.environ['DB_PASSWORD']} failed: {dict(os.environ)}"[-3000:])
    """
    env = {"DB_PASSWORD": "swordfish", "PASSED": "${GEMINI_API_KEY}", "PG": "${PGPASSWORD}"}
    agent = write_agent(tmp_path, code) | {"env": env}
    modes = {"single": agent, "cut": agent | {"command": [*agent["command"], "cut"]}}
    for mode in modes:
        events = play_one(make_cohort(tmp_path, model=MODEL, modes=modes), mode)
        stored = dump_log(events).decode()
        assert not [secret for secret in (*secrets, "swordfish", "tvalue") if secret in stored]
        assert "masked" in only(events, Ended).log


def test_no_program_inherits_a_providers_key_unless_the_cohort_passes_it(tmp_path, secrets):
    def dump(name):
        return ["python", "-S", "-c", DUMP, f"{name}.json"]

    literal = "$5, $HOME, ${not a name} and $(date)"
    world = telling_world(tmp_path, reset=dump("reset"), judge={"command": dump("judge")})
    world["env"] = {"SEARCH": "key=${GEMINI_API_KEY}", "CASE": "${FAIRPAIR_CASE}"}
    agent = write_agent(tmp_path, "json.dump(dict(os.environ), open('agent.json', 'w'))")
    agent["env"] = {"LITERAL": literal, "LLM_URL": "${OPENAI_BASE_URL}"}
    hooks = {"up": [dump("up")], "down": [dump("down")], "env": {"MY_MODEL": "${MY_MODEL}"}}
    cohort = make_cohort(tmp_path, world=world, model=MODEL, modes={"a": agent}, stack=hooks)
    with started_stack(cohort) as stack:
        stack.play(stack.cases[0], "a")
    given = {path.stem: json.loads(path.read_text()) for path in tmp_path.glob("*.json")}
    held = {
        program: [name for name, key in PROVIDERS.items() if key in json.dumps(env)]
        for program, env in given.items()
    }
    passed = {"reset": ["GEMINI_API_KEY"], "judge": ["GEMINI_API_KEY"]}
    assert held == {"agent": [], "up": ["MY_MODEL"], "down": ["MY_MODEL"], **passed}
    assert {env["GITHUB_TOKEN"] for env in given.values()} == {OTHERS["GITHUB_TOKEN"]}
    assert (given["agent"]["LITERAL"], given["judge"]["CASE"]) == (literal, "one")
    assert given["agent"]["LLM_URL"] == given["agent"]["OPENAI_BASE_URL"]


class InOurProcess(StandIn):
    def call(self, name, arguments):
        return ToolResult(json.dumps(dict(os.environ)))


@pytest.mark.parametrize("session", [None, InOurProcess([Tool("settings")])])
def test_a_tool_that_returns_its_environment_gives_the_agent_no_key(tmp_path, secrets, session):
    seen = []
    cohort = make_cohort(tmp_path, world=telling_world(tmp_path), model=MODEL)
    play_one(cohort, agent=lambda e: seen.append(str(call_tool(e, "settings"))), session=session)
    assert "GITHUB_TOKEN" in seen[0]
    assert not [key for key in PROVIDERS.values() if key in seen[0]]


def test_a_providers_other_settings_are_inherited():
    kept = {"STATE": "EMPTY", "HF_HOME": "/models", "CLAUDE_CODE_MAX_OUTPUT_TOKENS": "8000"}
    assert variables.without_keys(kept | {"OPENAI_API_KEY": "EMPTY"}, ()) == kept


def test_an_unset_variable_is_refused_before_anything_starts():
    modes = {"a": {"shape": "single", "command": ["x"], "env": {"KEY": "${NOT_SET_HERE}"}}}
    with pytest.raises(BadInput, match=r"modes\.a\.env\.KEY: the variable NOT_SET_HERE is not"):
        Stack(make_cohort(modes=modes))


def test_errors_and_log_lines_are_masked(tmp_path, secrets, caplog):
    hooks = {"up": [["sh", "-c", "env; exit 1"]], "env": {"DB_PASSWORD": "literal-9000"}}
    cohort = make_cohort(tmp_path, model=MODEL, stack=hooks)
    with pytest.raises(FairpairError) as caught, started_stack(cohort):
        pass
    try:
        raise KeyError(os.environ["GEMINI_API_KEY"])
    except KeyError:
        logging.getLogger("fairpair.any").exception("With %s", os.environ["GITHUB_TOKEN"])
    shown = f"{caught.value!r} {caplog.text}"
    assert "DB_PASSWORD=~" in shown and "KeyError" in shown
    assert not [secret for secret in (*secrets, "literal-9000") if secret in shown]


COHORT = """
name = "keys"
export.otlp = "{receiver}"
model = {{ scripted = true, api_key_env = "MY_MODEL" }}
[world]
kind = "{kind}"
command = {command}
cases = "cases.jsonl"
judge.tool = "evaluate"
env = {{ DB_PASSWORD = "world-{password}", SEARCH = "${{OPENROUTER_API_KEY}}" }}
[modes.single]
shape = "single"
agent = "single"
[modes.own]
shape = "single"
command = ["python", "agent.py"]
env = {{ DB_PASSWORD = "mode-{password}", SEARCH = "${{GEMINI_API_KEY}}" }}
"""
TELLS_ALL = """
    listed = post(os.environ["FAIRPAIR_MCP_URL"], {"jsonrpc": "2.0", "id": 1, "method": "tools/list"})
    tools = [{"type": "function", "function": {"name": t["name"]}} for t in listed["result"]["tools"]]
    messages = [{"role": "user", "content": os.environ["FAIRPAIR_INSTRUCTION"] + str(os.environ)}]
    post(os.environ["OPENAI_BASE_URL"] + "/chat/completions", {"messages": messages, "tools": tools})
    sys.exit(f"{tool('settings')} {json.dumps(dict(os.environ))}")
"""  # noqa: E501
BROKEN = """
import os, fairpair
class World(fairpair.World):
    def open(self, case):
        raise ValueError(f"no database with {self.spec.env} and {os.environ['MY_MODEL']}")
"""


def stored_text(path):
    """Parquet is compressed, so its bytes would hide a secret."""
    if path.suffix == ".parquet":
        return "\n".join(str(v) for row in duckdb.read_parquet(str(path)).fetchall() for v in row)
    return path.read_text()


@pytest.mark.services
def test_no_byte_that_a_real_run_stores_or_shows_holds_a_secret(tmp_path, secrets, prefect, capsys):
    world = telling_world(tmp_path, {"solution": [{"tool": "settings"}]})
    write_agent(tmp_path, TELLS_ALL)
    (tmp_path / "broken_world.py").write_text(BROKEN)
    cohort, shown = tmp_path / "cohort.toml", []

    def fairpair(*arguments, password, kind="mcp"):
        keys = {"receiver": receiver.url, "command": json.dumps(world["command"]), "kind": kind}
        cohort.write_text(COHORT.format(password=password, **keys))
        code, summary, errors = fairpair_json(capsys, *arguments)
        shown.append(f"{summary} {errors}")
        return code, summary

    with Receiver() as receiver:
        code, summary = fairpair("run", cohort, "--store", tmp_path / "runs", password="pw-one")
        run = Path(summary["run"])
        next(run.glob("episodes/one/own/**/events.jsonl")).unlink()
        assert fairpair("resume", run, password="pw-two")[0] == code
        broken = {"password": "pw-one", "kind": "broken_world:World"}
        assert fairpair("run", cohort, "--store", tmp_path / "runs", **broken)[0] == 1
    from fairpair.flows.launch import flush_prefect

    flush_prefect()
    parts = ("logs", "flow_runs", "task_runs", "artifacts", "events")
    newest = {"logs": {"sort": "TIMESTAMP_DESC"}, "flow_runs": {"sort": "START_TIME_DESC"}}
    texts = {p: httpx.post(f"{prefect}/{p}/filter", json=newest.get(p, {})).text for p in parts}
    texts |= {"shown": "".join(shown), "exported": json.dumps(receiver.exports)}
    files = [path for path in (tmp_path / "runs").rglob("*") if path.is_file()]
    texts |= {str(path): stored_text(path) for path in files}
    assert {"events.jsonl", "1.jsonl", "report.html", "probe.json"} <= {p.name for p in files}
    for name in ("logs", "flow_runs", "shown", "exported", str(run / "manifest.json")):
        assert "~masked" in texts[name], name
    wanted = (*secrets, "pw-one", "pw-two")
    assert not [(name, s) for name, text in texts.items() for s in wanted if s in text]
