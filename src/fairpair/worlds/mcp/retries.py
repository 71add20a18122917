"""Trying a request to a world's URL again, unless that could carry a write out twice."""

import asyncio
import time
from collections.abc import Awaitable, Callable
from typing import TypeVar

from fairpair.worlds.mcp.transport import HttpFault
from fairpair.worlds.relay import Outage, RequestOptions

T = TypeVar("T")

RETRY_SECONDS = (0.5, 1.0, 2.0, 4.0, 8.0)
_LONGEST_WAIT = 60.0


async def retried(
    attempt: Callable[[], Awaitable[T]], options: RequestOptions, repeatable: bool, connected: bool
) -> T:
    """Return the first attempt's result that no passing fault prevents. Raises Outage."""
    retries = 0
    while True:
        began = time.monotonic()
        try:
            return await attempt()
        except HttpFault as error:
            fault = error
        if fault.passing and not (fault.undone or repeatable):
            raise Outage(f"{fault} The call may have written, so it was not sent again.")
        wait = max(fault.wait, *RETRY_SECONDS[retries : retries + 1], 0)
        # A server that is not there at the start is a mistake, and is reported at once.
        absent = fault.status is None and not connected
        if not fault.passing or absent or retries == len(RETRY_SECONDS) or wait > _LONGEST_WAIT:
            raise Outage(f"{fault} It was tried {retries + 1} times." if retries else str(fault))
        if options.retrying:
            options.retrying(began, time.monotonic() + wait)
        await asyncio.sleep(wait)
        retries += 1
