"""The providers of a cohort's models: their own, or a scripted server started on first use."""

import threading
from collections.abc import Sequence
from contextlib import AsyncExitStack
from pathlib import Path

import aiohttp

from fairpair.episode.prepare.keys import headers_of, key_of
from fairpair.providers.http import HttpProvider, RateLimiter
from fairpair.providers.provider import Provider
from fairpair.providers.tokens import TokenSource
from fairpair.spec.case import Case
from fairpair.spec.models import ModelSpec
from fairpair.spec.presets import preset_for
from fairpair.system.arrivals import dated_session


class Providers:
    """Makes providers that share connections and rate limits. Start and close it on one loop."""

    def __init__(self, cases: Sequence[Case], limiter: RateLimiter, folder: Path) -> None:
        self._folder = folder
        self._tokens: dict[object, TokenSource] = {}
        self._cases = cases
        self._limiter = limiter
        self._scripted_urls: dict[float, str] = {}
        self._cleanup = AsyncExitStack()
        self._lock = threading.Lock()

    async def start(self) -> None:
        """Open the pool of connections."""
        self.http = dated_session(aiohttp.DummyCookieJar())
        self._cleanup.push_async_callback(self.http.close)

    async def close(self) -> None:
        """Close the connections and stop the scripted servers."""
        await self._cleanup.aclose()

    def for_agents(self, model: ModelSpec, name: str | None = None) -> Provider:
        """Return a provider for the recorder. `name` is its name in `[providers]`, if any."""
        if model.base_url:
            return self._reaching(model, name)
        url = self._scripted_url(model.stumble)
        return HttpProvider(model, url, self.http, None, self._limiter, name=name)

    def for_grader(self, model: ModelSpec) -> Provider:
        """Return the grader's provider."""
        return self._reaching(model, None)

    def _reaching(self, model: ModelSpec, name: str | None) -> Provider:
        url, tokens = model.base_url or "", None
        if command := model.api_key_command:
            fresh = TokenSource(command, self._folder, model.api_key_seconds)
            tokens = self._tokens.setdefault((command, model.api_key_seconds), fresh)
        return HttpProvider(
            model,
            url,
            self.http,
            key_of(model.api_key_env),
            self._limiter,
            name=name,
            preset=preset_for(model.provider, url),
            headers=headers_of(model),
            tokens=tokens,
        )

    def _scripted_url(self, stumble: float) -> str:
        from fairpair.scripted.server import ScriptedModel
        from fairpair.scripted.solver import Solver

        with self._lock:
            if stumble not in self._scripted_urls:
                server = ScriptedModel(Solver(self._cases, stumble=stumble))
                server.keeps_ledger = False  # Nobody reads it, and it would grow with the run.
                self._scripted_urls[stumble] = self._cleanup.enter_context(server).base_url
        return self._scripted_urls[stumble]
