"""An agent that is a service, and how agents in containers reach the recorder."""

import ipaddress
import re
from typing import Annotated, Any, Literal, Self
from urllib.parse import urlsplit

from pydantic import AfterValidator, Field, model_validator

from fairpair.spec.case import Spec
from fairpair.spec.values import Header, Seconds
from fairpair.system import templates


def _service_url(value: str) -> str:
    parts = urlsplit(templates.filled(value, {"port": "1"}))
    try:
        whole = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
    except ValueError:
        whole = False
    if not whole:
        raise ValueError("write a whole URL, such as http://127.0.0.1:{{port}}/")
    if parts.password:
        raise ValueError("a password in a URL would be stored with the run; use headers")
    return value


def _address(value: str) -> str:
    try:
        ipaddress.IPv4Address(value)
    except ValueError:
        raise ValueError("write an IPv4 address of this machine, such as 172.17.0.1") from None
    return value


def _host(value: str) -> str:
    if not re.fullmatch(r"[A-Za-z0-9][\w.-]*", value, re.ASCII):
        raise ValueError("write only the host, such as host.docker.internal")
    return value


ServiceUrl = Annotated[str, AfterValidator(_service_url)]


class ServiceSpec(Spec):
    """An agent that takes its instruction over HTTP. Without a `command`, you start it."""

    protocol: Literal["ag-ui", "a2a", "openai", "http"]
    """`openai` is an agent that itself serves Chat Completions; `http` takes any JSON."""
    url: ServiceUrl
    """Where the instruction goes, such as `http://127.0.0.1:{{port}}/`."""
    health: ServiceUrl | None = None
    """A URL that answers 2xx once it is ready. Without one, it is ready when its port is."""
    restart: Literal["episode", "never"] = "episode"
    """`episode` starts the service anew for each episode. `never` keeps as many processes running
    as `concurrency` says."""
    quiet_seconds: Seconds | None = None
    """How long the service must stay quiet, after its answer and its last call, before the episode
    ends. If unset, fairpair learns it from the service."""
    headers: dict[Header, str] = {}
    """Headers for each request. `${NAME}` is read from your environment."""
    body: dict[str, Any] = {}
    """More JSON for the request. For `http` it is the whole body, and holds `{{instruction}}`."""
    answer: str | None = None
    """For `http`, the path to the answer, such as `output.0.text`. If unset, the whole reply."""

    @model_validator(mode="after")
    def _fits_protocol(self) -> Self:
        if self.protocol != "http" and self.answer is not None:
            raise ValueError('answer is only for protocol = "http"')
        if self.protocol == "http" and "instruction" not in templates.names_in(self.body):
            example = 'body = { message = "{{instruction}}" }'
            raise ValueError(f"say where the instruction goes, such as {example}")
        return self


class RecorderSpec(Spec):
    """The address of the recorder, the proxy that logs an agent's model and MCP calls.

    Set it for agents in containers.
    """

    host: Annotated[str, AfterValidator(_host)] | None = None
    """The host in the URLs that programs are given, such as `host.docker.internal`."""
    bind: Annotated[str, AfterValidator(_address)] | None = None
    """One more address to listen on, such as `172.17.0.1`. If unset, only 127.0.0.1."""
    port: Annotated[int, Field(gt=0, lt=65536, strict=True)] | None = None
    """Its port. If unset, a free one, or a fixed one for a service that you start."""
