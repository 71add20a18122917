"""Inspect AI in an environment of its own, installed on first use."""

from fairpair.worlds.environments import Environment

INSPECT = Environment("inspect-ai", "0.3.298", ("inspect-ai==0.3.298", "openai", "mcp"))


def inspect_python():
    INSPECT.install()
    return INSPECT.python
