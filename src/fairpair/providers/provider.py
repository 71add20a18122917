"""What answers an episode's model requests."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, Protocol

from fairpair.events import Usage
from fairpair.providers.dialect import Dialect, Reply
from fairpair.spec.models import ModelSpec
from fairpair.system import jsontext
from fairpair.system.clock import Clock

if TYPE_CHECKING:
    from fairpair.providers.streams import ReplyStream

_ERROR_BYTES = 50_000


@dataclass(slots=True)
class ProviderReply:
    """An HTTP reply. `status` is 0 if none came; `stream` is open if the body is still to come."""

    status: int
    headers: list[tuple[str, str]]
    body: bytes = b""
    stream: "ReplyStream | None" = None
    retries: int = 0
    own: bool = False  # the body is fairpair's own text, not the provider's
    accepted: bool = False  # the provider took the request, so it may bill it
    billed_retries: tuple[Usage | None, ...] = ()  # the earlier attempts that it accepted
    parsed: Reply | None = None
    json: Any = None  # the body's value, once `read` has parsed it

    def header(self, name: str) -> str | None:
        """Return the header with this lower-case name."""
        return next((value for key, value in self.headers if key.lower() == name), None)

    def read(self, dialect: Dialect | None) -> Reply:
        """Return what the body holds. The `error` of an HTTP error is the whole body."""
        if self.parsed is None:
            self.json = jsontext.try_loads(self.body) if dialect else None
            reply = dialect.read_whole(self.json) if dialect else Reply()
            if reply is None or not 200 <= self.status < 300:
                text = self.body[:_ERROR_BYTES].decode(errors="replace") or f"HTTP {self.status}"
                reply = replace(reply or Reply(), message=None, error=text)
            self.parsed = reply
        return self.parsed


class Provider(Protocol):
    """A model, and the way to reach it."""

    model: ModelSpec

    async def send(
        self,
        method: str,
        route: str,
        headers: Mapping[str, str],
        body: bytes,
        clock: Clock,
        awaited: Callable[[], bool] = lambda: True,
    ) -> ProviderReply:
        """Answer a request for the path after the version. Waits are left off `clock`.

        It is sent again only while `awaited` says that its sender is still there.
        """
