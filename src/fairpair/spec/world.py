"""The `[world]` table of a cohort."""

import re
from collections.abc import Iterable
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, TypeAdapter, field_validator, model_validator

from fairpair.spec.case import Case, Spec
from fairpair.spec.models import ModelSpec
from fairpair.spec.values import Command, Header, Name, Seconds, Url, Variable
from fairpair.system import globs


def _columns(value: dict[str, str]) -> dict[str, str]:
    if unknown := [key for key in value if key not in Case.model_fields]:
        raise ValueError(
            f"{unknown[0]!r} is not a field of a case; "
            'write the field first, as in columns = { instruction = "prompt" }'
        )
    return value


class Judge(Spec):
    """What decides whether an episode succeeded.

    Give one of `tool`, `url`, `command` and `expectations`, or a `rubric`, or one of the four
    together with a rubric.
    """

    tool: str | None = None
    """A tool of the world that returns the verdict. It is hidden from agents."""
    url: Url | None = None
    """A URL that gets a POST of `{case, instruction, answer, calls, messages, episode}`, and
    answers with the verdict."""
    command: Command | None = None
    """A command that gets the same JSON on standard input, and prints the verdict."""
    expectations: bool = False
    """Judge by each case's expected tools, arguments and answer."""
    rubric: bool | str = False
    """A description of a good result for all cases, or `true` to use each case's own. It decides
    success only where no judge of the end state does."""
    model: ModelSpec | None = None
    """The model that judges by the rubric. If left out, it is `[scoring.grader]`."""
    seconds: Seconds = 60
    """The time that the judge may take. A model has at least 120 seconds."""

    @field_validator("rubric", mode="before")
    @classmethod
    def _text_or_flag(cls, value: Any) -> Any:
        is_flag_word = isinstance(value, str) and value.strip().lower() in ("", "true", "false")
        if is_flag_word or not isinstance(value, bool | str):
            raise ValueError("rubric is one text to judge by, or true, with no quotes")
        return value

    @model_validator(mode="after")
    def _one_kind(self) -> Self:
        kinds = sum(map(bool, (self.tool, self.url, self.command, self.expectations)))
        if kinds > 1 or not (kinds or self.rubric):
            raise ValueError("give exactly one of tool, url, command or expectations, or a rubric")
        if self.model and not self.rubric:
            raise ValueError("a judge's model needs a rubric: add its text, or rubric = true")
        return self

    def rubric_for(self, case: Case) -> str:
        """Return the rubric of all cases, and then the case's own. Either may be missing."""
        shared = self.rubric if isinstance(self.rubric, str) else ""
        return f"{shared.strip()}\n{case.rubric or ''}".strip()


class OAuthClient(Spec):
    """OAuth client credentials for a server's URL."""

    issuer: Url
    """The authorization server. The secret goes only there."""
    client_id: str
    """The client's id."""
    client_secret_env: Variable
    """The variable that holds the client's secret."""
    scopes: tuple[str, ...] = ()
    """The scopes to ask for, if not the issuer's default."""


def _server_url(value: str) -> str:
    return value if "${" in value else TypeAdapter(Url).validate_python(value)


class ServerSpec(Spec):
    """One of a world's MCP servers. `${NAME}` is a variable, such as `FAIRPAIR_EPISODE_DIR`."""

    command: Command | None = None
    """A stdio server, started for each episode."""
    cwd: str | None = None
    """The folder that `command` runs in, if not the cohort's."""
    url: Annotated[str, AfterValidator(_server_url)] | None = None
    """A streamable HTTP or SSE server. It may hold `{episode}`."""
    headers: dict[Header, str] = {}
    """Sent with each request to `url`."""
    oauth: OAuthClient | None = None
    """Client credentials for `url`."""
    env: dict[str, str] = {}
    """More environment variables for its `command` and `reset`."""
    reset: Url | Command | None = None
    """A URL to POST to, or a command, that gives this server a fresh state."""

    @model_validator(mode="after")
    def _one_way(self) -> Self:
        if bool(self.command) == bool(self.url):
            raise ValueError("give either command or url")
        if self.command and (self.headers or self.oauth):
            raise ValueError("headers and oauth are for a url; give a command its keys in env")
        if any("{{dir}}" in word for word in (*(self.command or ()), self.cwd or "")):
            raise ValueError("{{dir}} is an agent's folder. The world's is ${FAIRPAIR_EPISODE_DIR}")
        return self

    @property
    def by_episode(self) -> bool:
        """Whether its requests name the episode, so that each episode has a state of its own."""
        texts = (self.url or "", *self.headers.values())
        return any("{episode}" in text or "${FAIRPAIR_EPISODE}" in text for text in texts)


def _distinct(servers: dict[str, ServerSpec]) -> dict[str, ServerSpec]:
    seen: dict[str, str] = {}
    for name in servers:
        if (first := seen.setdefault(re.sub(r"\W", "_", name).upper(), name)) != name:
            raise ValueError(f"{first} and {name} would share a variable's name; rename one")
    return servers


Servers = Annotated[dict[Name, ServerSpec], AfterValidator(_distinct)]


class WorldSpec(Spec):
    """The applications that the agents act on, with their cases and their judge.

    A meaning that begins with a kind, such as `mcp`, applies only to that kind of world.
    """

    kind: str
    """`errands`, `factory`, `mcp`, `functions`, `appworld`, `bfcl`, `tau2` or `module:Class`."""
    cases: str | None = None
    """The case file. A world with cases of its own needs none."""
    encoding: str | None = None
    """The case file's code page, such as `cp949`. UTF-8 and UTF-16 need none."""
    columns: Annotated[dict[str, str], AfterValidator(_columns)] = {}
    """For a field of a case, the file's column or dotted path: `{ answer = "outputs.total" }`."""
    ids: tuple[str, ...] = ()
    """Run only these cases. `*` matches any text."""
    levels: tuple[str, ...] = ()
    """Run only cases of these levels."""
    judge: Judge | None = None
    """Required for `mcp` and `functions`. Other kinds have a judge of their own, which you can
    replace with `expectations`."""
    tools: tuple[str, ...] | None = None
    """Give agents only these tools. `*` matches any text. For `functions`, list each function's
    name."""
    write_tools: tuple[str, ...] | None = None
    """The tools that change the world, where `readOnlyHint` does not tell."""
    varying_tools: tuple[str, ...] = ()
    """`functions`: the tools whose results vary although the state is the same, as a live price
    does."""
    secret_keys: tuple[str, ...] = ()
    """More argument and result keys whose values are masked in stored events."""
    command: Command | None = None
    """`mcp`: a stdio server, started for each episode."""
    url: Url | None = None
    """`mcp`: a streamable HTTP or SSE server. With `{episode}` in it, episodes run side by side."""
    headers: dict[Header, str] = {}
    """`mcp`: headers for each request to `url`. `${NAME}` is read from your environment."""
    oauth: OAuthClient | None = None
    """`mcp`: client credentials for `url`."""
    servers: Servers = {}
    """`mcp`: several servers, by name."""
    mcp_config: str | None = None
    """`mcp`: an `mcpServers` JSON file of several servers. `servers` adds to them."""
    reset: Url | Command | None = None
    """`mcp`, `functions`: a URL to POST to, or a command, that gives an episode a fresh state."""
    digest_tool: str | None = None
    """`mcp`: a tool, hidden from agents, whose result sums up the state."""
    api_key_env: Variable | None = None
    """`mcp`: the variable that holds a bearer token for `url`."""
    env: dict[str, str] = {}
    """`mcp`: more environment variables for the world's commands. `${NAME}` is read from your
    environment."""
    split: str | None = None
    """`appworld`: the data set to take cases from."""
    root: str | None = None
    """`appworld`: the folder that holds its `data/`."""
    pack: Literal["apps", "discovery"] = "apps"
    """`appworld`: `apps` gives a typed tool for each API of a case's apps. `discovery` gives tools
    that search for an API and call it by name."""
    apps: tuple[str, ...] | dict[str, tuple[str, ...]] | None = None
    """`appworld`: the apps in the pack, for all cases or by case or scenario."""
    domain: Literal["airline", "retail"] | None = None
    """`tau2`: the domain to take the tools, the policy and the cases from."""
    options: dict[str, Any] = {}
    """`module:Class`: anything that the class wants to read. `bfcl`: `turns`."""
    startup_seconds: Seconds = 120
    """The time that the world may take to start for an episode."""

    @model_validator(mode="after")
    def _tau2_is_whole(self) -> Self:
        if self.kind == "tau2" and not self.domain:
            raise ValueError('kind = "tau2" needs domain = "airline" or domain = "retail"')
        return self

    @model_validator(mode="after")
    def _functions_are_whole(self) -> Self:
        if self.kind != "functions":
            return self
        if not self.tools or any("*" in name for name in self.tools):
            raise ValueError(
                'kind = "functions" needs tools, with the whole name of each function as the model '
                'sees it, such as tools = ["list_orders", "cancel_order"]'
            )
        if not self.judge or self.judge.tool:
            raise ValueError(
                'kind = "functions" needs a judge outside the agent: '
                "judge = { expectations = true }, or one with a command, a url or a rubric"
            )
        for key in ("command", "url", "digest_tool", "servers", "mcp_config"):
            if getattr(self, key, None):
                raise ValueError(f'kind = "functions" has no MCP server, so remove {key}')
        return self

    @model_validator(mode="after")
    def _mcp_is_whole(self) -> Self:
        if self.kind != "mcp":
            return self
        several = self.servers or self.mcp_config
        if sum(map(bool, (self.command, self.url, several))) != 1:
            raise ValueError('kind = "mcp" needs either command or url, or servers or mcp_config')
        if (self.headers or self.oauth or (several and self.api_key_env)) and not self.url:
            raise ValueError("headers, oauth and api_key_env are for url; each server has its own")
        if not self.cases:
            raise ValueError('kind = "mcp" needs cases, such as cases = "cases.jsonl"')
        if not self.judge:
            raise ValueError('kind = "mcp" needs a judge, such as judge = { tool = "evaluate" }')
        return self

    @property
    def hidden_tools(self) -> list[str]:
        """The judge's tool and the digest's, which agents never see."""
        return [name for name in (self.judge and self.judge.tool, self.digest_tool) if name]

    def wants(self, names: Iterable[str]) -> bool:
        """Whether `tools` lets a tool through, by any of its names."""
        return self.tools is None or any(globs.matches(name, self.tools) for name in names)
