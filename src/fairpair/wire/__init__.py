"""Model dialects, read into events."""

from fairpair.wire.anthropic import AnthropicMessages
from fairpair.wire.chat import ChatCompletions
from fairpair.wire.dialect import Dialect, Reply, Request, StreamReader
from fairpair.wire.responses import Responses

_ALL: tuple[Dialect, ...] = (ChatCompletions(), Responses(), AnthropicMessages())
DIALECTS: dict[str, Dialect] = {dialect.route: dialect for dialect in _ALL}

__all__ = ["DIALECTS", "Dialect", "Reply", "Request", "StreamReader"]
