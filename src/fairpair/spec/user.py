"""The simulated user: its table in a cohort, and what its model is told."""

from typing import Any

from pydantic import field_validator

from fairpair.spec.case import Spec
from fairpair.spec.models import ModelSpec
from fairpair.spec.values import Count

STOP_TOKEN = "###STOP###"
# Some APIs need a first message from the other side. A small model repeats a greeting.
OPENING = "The chat is open. Write your first message, and say what you want."
USER_PROMPT = f"""\
You play a person who is chatting with an assistant to get something done. The messages that you \
receive come from that assistant. You are never the assistant: do not offer help, and do not carry \
out anything yourself.

Write only the person's next message, briefly and in their own words.
Follow the brief below. Do not quote it or mention it. Say what you want, and give each further \
detail when you are asked for it or when the brief says so.
Copy ids, names and figures exactly. If the brief does not give a fact, say that you do not know it.
When you are asked to confirm something, answer, and then wait until it has been done.
When all that you wanted has been done or refused for good, or you have been passed on to a \
person, reply with {STOP_TOKEN} and nothing else.

The brief:
"""


class UserSpec(Spec):
    """The simulated user: a model that plays the user from the brief in each case's `user`
    field."""

    model: ModelSpec | None = None
    """The user's model in every mode: its name, or the keys that differ from `[model]`."""
    max_turns: Count = 30
    """The most messages that the user sends in one episode."""

    @field_validator("model", mode="before", json_schema_input_type=ModelSpec | str | None)
    @classmethod
    def _by_name(cls, value: Any) -> Any:
        return {"name": value} if isinstance(value, str) else value
