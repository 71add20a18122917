"""`fairpair init --from` writes a cohort that probes, and keeps secrets out of it."""

import json
import shlex
import shutil
import subprocess
import sys
import threading
import tomllib
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path

import pytest

from fairpair.cli import main
from fairpair.cli.own_stack.protocols import service_at
from fairpair.cli.own_stack.sources import read_sources
from fairpair.spec.casefile import read_cases
from fairpair.spec.cohort import Cohort

SUPPORT = Path(__file__).parents[1] / "support"
TEAM = "python -S team.py"
SECRET = "k3y-0f-th3-sh0p-91"


@pytest.fixture
def init(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    shutil.copy(SUPPORT / "function_team.py", "team.py")
    shutil.copy(SUPPORT / "counter_server.py", "server.py")
    server = {"command": "python", "args": ["-S", "server.py"], "env": {"SHOP_TOKEN": SECRET}}
    Path("mcp.json").write_text(json.dumps({"mcpServers": {"counter": server}}))
    # The team reads this at its start, before it is known to need a folder of its own.
    monkeypatch.setenv("STATE", str(tmp_path / "units"))

    def init(*sources, code=0):
        assert main(["init", "my evals", *(w for s in sources for w in ("--from", s))]) == code
        said = "".join(capsys.readouterr())
        assert SECRET not in said + "".join(p.read_text() for p in Path("my evals").glob("*"))
        path = Path("my evals/cohort.toml")
        assert path.exists() == (code == 0)
        if code:
            return None, said
        assert len(path.read_text().splitlines()) <= 25
        return tomllib.loads(path.read_text()), said

    return init


def probes():
    return main(["probe", "my evals/cohort.toml", "--strict"]) == 0


def test_a_file_of_servers_gets_both_built_in_agents_and_a_case_on_its_own_tools(init):
    cohort, said = init("mcp.json")
    assert cohort["world"]["mcp_config"] == "../mcp.json" and probes()
    assert [mode["agent"] for mode in cohort["modes"].values()] == ["single", "planner"]
    (case,) = read_cases("my evals/cases.jsonl").cases
    assert case.is_draft and case.required_tools
    assert "fairpair probe 'my evals/cohort.toml'" in said


@pytest.mark.parametrize("modes", [["planner", "single"], ["planner"]])
def test_commands_show_their_shapes_and_functions_and_no_function_is_run(init, modes):
    cohort, _ = init(*(f"{TEAM} {mode} savings" for mode in modes))
    assert cohort["world"]["tools"] == ["check_stock", "restock", "transfer_to_savings", "add_task"]
    assert list(cohort["modes"]) == sorted(modes, reverse=True) and probes()
    assert not list(Path().rglob("ran.log"))


@pytest.mark.full
def test_an_agent_that_takes_its_tools_from_mcp_is_compared_with_a_built_in_one(init):
    shutil.copy(Path(main.__code__.co_filename).with_name("starter") / "agent.py", "agent.py")
    cohort, _ = init("agent.py planner", "mcp.json")
    assert cohort["modes"]["single"]["agent"] == "single"
    assert cohort["modes"]["planner"]["command"] == ["python", "../agent.py", "planner"]
    assert cohort["modes"]["planner"]["spawn_tools"] == ["create_agent"] and probes()


@pytest.mark.full
def test_a_command_with_its_url_is_a_service_that_fairpair_starts(init):
    shutil.copy(SUPPORT / "toy_service.py", "service.py")
    cohort, _ = init("python -S service.py {{port}} openai", "http://127.0.0.1:{{port}}/v1")
    assert cohort["modes"]["single"]["service"]["protocol"] == "openai"
    assert main(["probe", "my evals/cohort.toml"]) == 0


@pytest.mark.full
@pytest.mark.timeout(900)
@pytest.mark.parametrize(("name", "protocol"), [("a2a", "a2a"), ("pydantic_ai_service", "ag-ui")])
def test_a_real_service_that_fairpair_starts_shows_its_protocol_and_shape(init, name, protocol):
    examples = Path(__file__).parents[2] / "examples"
    subprocess.run([sys.executable, examples / "setup_env.py", name], check=True)
    python, server = (str(examples / name / part) for part in (".venv/bin/python", "server.py"))
    command = shlex.join([python, server, "{{port}}", "planner"])
    cohort, said = init(command, "http://127.0.0.1:{{port}}/")
    assert cohort["modes"]["planner"]["service"]["protocol"] == protocol
    assert "did not say" not in said and probes()


def toy(team):
    return shlex.join(["python", "-I", "-S", str(SUPPORT / "toy_teams.py"), team])


@pytest.mark.parametrize("team", ["output_tool", "plan_loop"])
def test_a_plan_that_code_carries_out_makes_a_planner(init, team):
    cohort, said = init(toy("single"), toy(team))
    planner = cohort["modes"]["planner"]
    assert (planner["shape"], planner["delegation"]) == ("planner", "code")
    assert list(cohort["modes"]) == ["single", "planner"] and "not sure" not in said


@pytest.mark.parametrize(
    ("teams", "named"), [(["text_plan"], "single"), (["single", "with_own_tools"], "single-2")]
)
def test_it_says_when_it_is_not_sure_of_a_shape(init, teams, named):
    said = init(*map(toy, teams))[1]
    assert f"not sure that {named} is one agent" in said and 'delegation = "code"' in said
    assert said.count("not sure") == 1


def test_a_url_alone_is_a_service_that_the_user_starts_with_fixed_urls(init, capsys):
    cohort, said = init("http://127.0.0.1:1/")
    assert cohort["modes"]["single"]["service"]["protocol"] == "ag-ui"
    assert "fairpair urls" in said and "change its protocol" in said
    assert main(["urls", "my evals/cohort.toml"]) == 0


def test_an_agent_that_goes_to_the_servers_by_itself_is_warned_of(init):
    assert "$FAIRPAIR_MCP_CONFIG" in init("mcp.json", f"{TEAM} single")[1]


@pytest.mark.parametrize(
    "command", [f"{TEAM} single --shop-token {SECRET}", f"SHOP_TOKEN={SECRET} {TEAM} single"]
)
def test_a_secret_in_a_command_becomes_a_variable(init, monkeypatch, command):
    _, said = init(command)
    name = said.partition("Export ")[2].partition(".")[0]
    assert f"${name}" in Path("my evals/cohort.toml").read_text().replace("${", "$")
    monkeypatch.setenv(name, SECRET)
    assert probes()


@pytest.mark.parametrize(
    ("source", "written"),
    [
        (f"http://127.0.0.1:1/mcp?api_key={SECRET}", "/mcp?api_key=${MCP_TOKEN}"),
        (f"http://kim:{SECRET}@127.0.0.1:1/sse", "Basic ${BASIC_AUTH_TOKEN}"),
        (f"OPENAI_API_KEY={SECRET} agent", 'command = ["agent"]\n\n'),
        ("agent --model-key sk-proj-Ab3dEf6hIj9kLm2nOp", "$OPENAI_API_KEY"),
        ("agent --servers=mcp.json", "--servers={{mcp_config}}"),
        ("python -m shop.agent", 'PYTHONPATH = ".."'),
        ("agent 2>/dev/null | tail -1", '"cd .. && agent 2>/dev/null | tail -1"'),
    ],
)
def test_a_source_is_rewritten_for_the_cohort(init, source, written):
    text = read_sources([source, "mcp.json"], Path("evals"), None).text()
    assert written in text and SECRET not in text
    Cohort.model_validate(tomllib.loads(text))


@pytest.mark.parametrize(
    ("source", "step"),
    [
        ("missing.json", "Check the path"),
        ("no-such-agent --now", "Install it"),
        ("python missing.py", "there is no file"),
        ("python 'agent.py", "Check its quotes"),
        ("http://127.0.0.1:{{port}}/", "command first"),
        (f"http://127.0.0.1:1/run?token={SECRET}", "headers ="),
        (f"agent --token {SECRET} | tail", "write $NAME"),
    ],
)
def test_a_source_that_cannot_work_writes_nothing_and_names_the_next_step(init, source, step):
    assert step in init(source, code=2)[1]


def test_a_part_that_does_not_start_is_a_step_to_take(init):
    Path("crash.py").write_text("import missing_package")
    assert "No module named 'missing_package'" in init("python -S crash.py")[1]


def test_cases_that_are_there_stay_and_a_cohort_is_never_overwritten(init):
    Path("my evals").mkdir()
    Path("my evals/cases.jsonl").write_text("mine")
    init(f"{TEAM} single")
    assert Path("my evals/cases.jsonl").read_text() == "mine"
    assert main(["init", "my evals", "--from", "mcp.json"]) == 2


def openapi(path, **fields):
    body = {"content": {"application/json": {"schema": {"$ref": "#/components/schemas/In"}}}}
    out = {"content": {"application/json": {"schema": {"properties": {"reply": {}}}}}}
    return {
        "paths": {path: {"post": {"requestBody": body, "responses": {"200": out}}}},
        "components": {
            "schemas": {"In": {"properties": {k: {"type": v} for k, v in fields.items()}}}
        },
    }


@pytest.mark.parametrize(
    ("path", "served", "service"),
    [
        ("/", {"/.well-known/agent-card.json": {"skills": []}}, {"protocol": "a2a"}),
        ("/v1", {}, {"protocol": "openai"}),
        (
            "/a",
            {"/openapi.json": openapi("/a", threadId="string", messages="array")},
            {"protocol": "ag-ui"},
        ),
        (
            "/ask",
            {"/openapi.json": openapi("/ask", user="string", question="string")},
            {"protocol": "http", "body": {"question": "{{instruction}}"}, "answer": "reply"},
        ),
        ("/", {}, None),
    ],
)
def test_a_services_protocol_is_read_from_what_it_says(path, served, service):
    class Pages(BaseHTTPRequestHandler):
        def do_GET(self):
            self.send_response(200 if self.path in served else 404)
            self.send_header("content-type", "application/json")
            self.end_headers()
            self.wfile.write(json.dumps(served.get(self.path)).encode())

    with HTTPServer(("127.0.0.1", 0), Pages) as server:
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        url, steps = f"http://127.0.0.1:{server.server_port}{path}", []
        try:
            found = service_at(url, None, steps)
        finally:
            server.shutdown()
    assert found == (service and {"url": url} | service) and not steps
