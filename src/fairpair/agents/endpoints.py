"""What an agent is given, and what it gives back."""

from dataclasses import dataclass


@dataclass(frozen=True, slots=True)
class Endpoints:
    instruction: str
    mcp_url: str
    anthropic_url: str
    model: str

    @property
    def openai_url(self) -> str:
        return f"{self.anthropic_url}/v1"


class AgentCrash(Exception):
    """The agent failed, and the message says how."""


class OutputFlood(Exception):
    """The agent wrote more than the limit."""
