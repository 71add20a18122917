"""The client through which a built-in agent asks its model."""

from fairpair.providers import Reply
from fairpair.providers.fields import table
from fairpair.providers.histories import ModelHistory
from fairpair.providers.http import read_body
from fairpair.providers.provider import Provider
from fairpair.system import jsontext
from fairpair.system.clock import Clock


class ModelError(Exception):
    """The provider answered with an HTTP error, or with status 0 not at all."""

    def __init__(self, status: int, body: bytes) -> None:
        super().__init__(f"the model answered {status}: {body[:500].decode(errors='replace')}")
        self.status = status


async def next_reply(
    provider: Provider, history: ModelHistory, *, stream: bool, force_call: bool = False
) -> Reply:
    """Send a conversation, and add the reply to it unless that failed. Raises ModelError."""
    route, request = history.request(force_call, stream)
    sent = jsontext.encode_request(request)
    answer = await provider.send("POST", route, history.headers, sent, Clock())
    if answer.status != 200:
        raise ModelError(answer.status, answer.body)
    if answer.stream:
        reply, body = history.read_stream(await read_body(answer.stream))
    else:
        body = table(jsontext.try_loads(answer.body))
        reply = history.dialect.read_reply(body)
    if reply.message and not reply.error:
        history.served_by.add(reply.model or "")
        history.add_reply(body, reply.message)
    return reply
