"""A real `fairpair up`, driven through Prefect's REST API as its UI does."""

import json
import os
import shlex
import subprocess
import sys
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import httpx

from fairpair.system import processes
from fairpair.system.service import health_problem
from support.processes import free_port, wait_until

ENDED = ("COMPLETED", "FAILED", "CRASHED", "CANCELLED")


def until(found, what, seconds=400):
    return wait_until(found, seconds, what, pause=0.5)  # Each look costs the server a query.


@contextmanager
def webhook():
    """Gives its URL, and the list of JSON bodies that it got."""
    bodies = []

    class Receiver(BaseHTTPRequestHandler):
        def do_POST(self):
            bodies.append(json.loads(self.rfile.read(int(self.headers["Content-Length"]))))
            self.send_response(204)
            self.end_headers()

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Receiver) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}/hook-secret", bodies
        server.shutdown()


class Up:
    def __init__(self, folder):
        self.folder, self.port = folder, free_port()
        self.url = f"http://127.0.0.1:{self.port}"
        self.http = httpx.Client(base_url=f"{self.url}/api", timeout=120, trust_env=False)

    def start(self, *options):
        command = [sys.executable, "-P", "-m", "fairpair", "up", f"--port={self.port}", *options]
        with (self.folder / "up.out").open("w") as log:
            self.process = subprocess.Popen(
                processes.supervised(command), cwd=self.folder, stdout=log, stderr=log
            )
        until(lambda: "Ready." in self.output or self.process.poll() is not None, "fairpair up")
        assert "Ready." in self.output, self.output

    @property
    def output(self):
        return (self.folder / "up.out").read_text()

    @property
    def env(self):
        lines = (self.folder / ".fairpair/env").read_text().splitlines()
        return dict(shlex.split(line)[1].split("=", 1) for line in lines)

    def command(self, module, *arguments, cwd=None, without=()):
        """As from a shell that has read `.fairpair/env`."""
        env = {k: v for k, v in (os.environ | self.env).items() if k not in without}
        return subprocess.run(
            [sys.executable, "-P", "-m", module, *arguments],
            cwd=cwd or self.folder,
            env=env,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
        )

    def get(self, path):
        return self.http.get(path).raise_for_status().json()

    def post(self, path, **body):
        return self.http.post(path, json=body).raise_for_status().json()

    def answers(self):
        return not health_problem(f"{self.url}/api/health")

    def deployment(self, name):
        return self.get(f"/deployments/name/fairpair-{name}/{name}")

    def begin(self, name, **parameters):
        path = f"/deployments/{self.deployment(name)['id']}/create_flow_run"
        return self.post(path, parameters=parameters)["id"]

    def ended(self, run_id):
        def found():
            run = self.get(f"/flow_runs/{run_id}")
            return run if run["state_type"] in ENDED else None

        return until(found, "the flow run's end")

    def set_state(self, run_id, kind, name):
        self.post(f"/flow_runs/{run_id}/set_state", state={"type": kind, "name": name})

    def episodes(self, run_id):
        tasks = self.post("/task_runs/filter", flow_runs={"id": {"any_": [run_id]}})
        return {task["name"]: task["state_type"] for task in tasks if " / trial " in task["name"]}

    def artifacts(self, run_id):
        found = self.post("/artifacts/filter", artifacts={"flow_run_id": {"any_": [run_id]}})
        return {artifact["key"]: artifact for artifact in found}

    def log(self, run_id):
        lines = self.post("/logs/filter", logs={"flow_run_id": {"any_": [run_id]}})
        return "\n".join(line["message"] for line in lines)

    def save_secret(self, name, value):
        kind = self.get("/block_types/slug/secret")["id"]
        of_kind = {"block_type_id": {"any_": [kind]}}
        schema = self.post("/block_schemas/filter", block_schemas=of_kind)[0]["id"]
        fields = {"block_type_id": kind, "block_schema_id": schema}
        self.post("/block_documents/", name=name, data={"value": value}, **fields)
