"""A world's reset and judge, as a URL or as a command."""

import ssl
from collections.abc import Mapping, Sequence
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING

from fairpair.system import jsontext, processes
from fairpair.system.errors import WorldError
from fairpair.system.jsontext import Json
from fairpair.system.masking import masked

if TYPE_CHECKING:
    import httpx


def run_hook(
    hook: str | Sequence[str], facts: Json, folder: Path, env: Mapping[str, str], seconds: float
) -> str:
    """Return a hook's answer to the facts, or raise WorldError. `env` names case and episode."""
    episode = env["FAIRPAIR_EPISODE"]
    data = jsontext.encode({"case": env["FAIRPAIR_CASE"], **facts, "episode": episode})
    if isinstance(hook, str):
        return _post(hook, episode, data, seconds)
    return processes.output_of(hook, folder, env, seconds, data)


def _post(url: str, episode: str, data: bytes, seconds: float) -> str:
    import httpx

    from fairpair.system import network

    filled, headers = url.replace("{episode}", episode), {"Content-Type": "application/json"}
    try:
        http = _client(network.proxy_for(filled), network.certificates())
        answer = http.post(filled, content=data, headers=headers, timeout=seconds)
    except httpx.HTTPError as error:
        raise WorldError(f"POST {url}: {type(error).__name__}: {error}") from None
    if not answer.is_success:
        raise WorldError(f"POST {url} answered {answer.status_code}: {masked(answer.text)[:500]}")
    return answer.text


@cache
def _client(proxy: str | None, certificates: ssl.SSLContext) -> "httpx.Client":
    """Return the client that all episodes share. It keeps no cookies, so they share no state."""
    from http.cookiejar import CookieJar, DefaultCookiePolicy

    import httpx

    return httpx.Client(
        proxy=proxy,
        verify=certificates,
        trust_env=False,
        cookies=CookieJar(DefaultCookiePolicy(allowed_domains=())),
        # A hook is never sent twice, so a connection is dropped before its server would drop it.
        limits=httpx.Limits(max_connections=None, keepalive_expiry=1.0),
    )
