"""Sending a request upstream, so that its credentials never follow a redirect to another host."""

import re
from collections.abc import Mapping
from contextlib import suppress

import aiohttp
from yarl import URL

from fairpair.system import network

_MOST_REDIRECTS = 5
_URL = re.compile(r"(https?://)(?:[^/\s]*@)?([^/?#\s']*)[^\s']*")


async def followed(
    http: aiohttp.ClientSession, method: str, url: URL, headers: Mapping[str, str], body: bytes
) -> aiohttp.ClientResponse:
    """Send a request, follow the redirects that stay at its host, and return the open response."""
    left = _MOST_REDIRECTS
    while True:
        response = await http.request(
            method,
            url,
            headers=headers,
            data=body or None,
            allow_redirects=False,
            proxy=network.proxy_for(str(url)),
            ssl=network.certificates() if url.scheme == "https" else True,
        )
        target = _target(response)
        if not (left and target and stays(url, target)):
            return response
        response.release()
        url, left = target, left - 1


def unfollowed(response: aiohttp.ClientResponse) -> str | None:
    """Return where a response redirects to, without the parts that may be secret."""
    if not 300 <= response.status < 400 or response.status == 304:
        return None
    target = _target(response)
    return str(target.with_user(None).with_query(None)) if target else "nowhere"


def stays(url: URL, target: URL) -> bool:
    """Whether `target` is at the same origin as `url`, or at its HTTPS twin."""
    upgraded = (url.port, target.scheme, target.port) == (80, "https", 443)
    same = (url.scheme, url.port) == (target.scheme, target.port)
    return target.host == url.host and not target.user and (same or upgraded)


def cause_of(error: Exception) -> str:
    """Return why a request failed. A URL is cut to its origin, since the rest may be secret."""
    if isinstance(error, aiohttp.ClientHttpProxyError):
        return f"the proxy answered {error.status}"
    return _URL.sub(r"\1\2", str(error)) or type(error).__name__


def _target(response: aiohttp.ClientResponse) -> URL | None:
    if 300 <= response.status < 400:
        with suppress(ValueError, KeyError):
            return response.url.join(URL(response.headers["location"]))
    return None
