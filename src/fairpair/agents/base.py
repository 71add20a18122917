"""What an agent is: something that is given two URLs and an instruction, and answers."""

from collections.abc import Awaitable, Callable, Mapping
from dataclasses import dataclass, field, replace
from typing import Protocol, Self

from fairpair.system import limits
from fairpair.system.jsontext import Json


class Dialogue(Protocol):
    """An agent's side of a conversation. It shows nothing that the user has not said yet."""

    @property
    def messages(self) -> list[Json]:
        """The conversation so far, as `{role, content}`."""

    async def after(
        self, reply: str, settle: Callable[[], Awaitable[None]] | None = None
    ) -> str | None:
        """Give the user a reply, and return their next message, or None if the talk is over.

        `settle` is awaited before a message is sent, off the agent's clock.
        """

    def close(self, reply: str) -> None:
        """End the talk with a reply that no message can answer."""

    def restarting(self) -> None:
        """Keep the agent's clock stopped until its next request."""


@dataclass(frozen=True, slots=True)
class Endpoints:
    """What an agent is given for one episode."""

    instruction: str
    mcp_url: str
    anthropic_url: str
    model: str
    mcp_servers: Mapping[str, str] = field(default_factory=dict)  # each server's own URL
    variables: Mapping[str, str] = field(default_factory=dict)  # that the world shares with it
    dialogue: Dialogue | None = None  # in a conversation, whose first message is `instruction`

    @property
    def messages(self) -> list[Json]:
        """The conversation so far, with the user's latest message."""
        only = [{"role": "user", "content": self.instruction}]
        return self.dialogue.messages if self.dialogue else only

    async def converse(self, ask: Callable[[str], Awaitable[str]]) -> str:
        """Put each of the user's messages to `ask`, and return the last reply."""
        reply = await ask(self.instruction)
        while self.dialogue and (text := await self.dialogue.after(reply)) is not None:
            reply = await ask(text)
        return reply

    @property
    def openai_url(self) -> str:
        """The model's URL as OpenAI's clients expect it."""
        return f"{self.anthropic_url}/v1"

    def through(self, host: str | None) -> Self:
        """Return the same URLs with another host, by which a container reaches this machine."""

        def moved(url: str) -> str:
            return url.replace("//127.0.0.1:", f"//{host}:", 1) if host else url

        servers = {name: moved(url) for name, url in self.mcp_servers.items()}
        mcp, model = moved(self.mcp_url), moved(self.anthropic_url)
        return replace(self, mcp_url=mcp, anthropic_url=model, mcp_servers=servers)


class Agent(Protocol):
    """The system under test, for one episode."""

    in_process: bool = False  # so that its work between calls is the harness's

    @property
    def process_ids(self) -> tuple[int, ...]:
        """The processes that it runs under now, if we started them."""
        return ()

    @property
    def log(self) -> str:
        """The end of what it logged, however it ended."""
        return ""

    async def run(self, endpoints: Endpoints) -> str:
        """Answer the instruction and any later turns. Return the last reply, unless cancelled."""


class AgentCrash(Exception):
    """The agent failed, and the message says how."""


class OutputFlood(Exception):
    """The agent wrote more than the limit."""

    def __init__(self) -> None:
        super().__init__(f"the agent wrote over {limits.AGENT_OUTPUT_BYTES // limits.MIB} MiB")
