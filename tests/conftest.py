import os
import signal

import pytest

from fairpair.system.telemetry import NO_TELEMETRY

# A shell's background job ignores SIGINT, and the programs that tests interrupt would inherit that.
signal.signal(signal.SIGINT, signal.default_int_handler)
os.environ.update(NO_TELEMETRY)
# No test may reach a real store, provider or Prefect server through the developer's settings.
for name in list(os.environ):
    if name.startswith(("AWS_", "OPENAI_", "ANTHROPIC_", "LANGFUSE_", "PREFECT_API_")):
        del os.environ[name]
os.environ.update(
    AWS_ACCESS_KEY_ID="dummy-access",
    AWS_SECRET_ACCESS_KEY="dummy-secret",
    AWS_ENDPOINT_URL="http://127.0.0.1:9",
    AWS_EC2_METADATA_DISABLED="true",
)


@pytest.fixture(autouse=True, scope="session")
def prefect_home(tmp_path_factory):
    os.environ["PREFECT_HOME"] = str(tmp_path_factory.mktemp("prefect-home"))
    # A developer's own `fairpair up` leaves its record there.
    os.environ["XDG_STATE_HOME"] = str(tmp_path_factory.mktemp("state"))


@pytest.fixture(scope="session")
def prefect_url():
    """One server for every test that runs the flow, since a start takes seconds."""
    from fairpair.flows.launch import flush_prefect
    from fairpair.flows.temporary_server import TemporaryServer

    with TemporaryServer() as server:
        yield server.wait()
        flush_prefect()


@pytest.fixture
def prefect(prefect_url, monkeypatch):
    """Flows run on that server, in this process and in its children."""
    from prefect.settings import PREFECT_API_URL, temporary_settings

    monkeypatch.setenv("PREFECT_API_URL", prefect_url)
    with temporary_settings({PREFECT_API_URL: prefect_url}):
        yield prefect_url
