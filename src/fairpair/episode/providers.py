"""Where a model's requests go: to its provider, or to a scripted server started on first use."""

import threading
from collections.abc import Sequence
from contextlib import ExitStack

from fairpair.episode.keys import key_of
from fairpair.recorder.recording import Provider
from fairpair.spec.case import Case
from fairpair.spec.cohort import ModelSpec


class Providers:
    def __init__(self, cases: Sequence[Case]) -> None:
        self._cases = cases
        self._scripted_urls: dict[float, str] = {}
        self._servers = ExitStack()
        self._lock = threading.Lock()

    def of(self, model: ModelSpec) -> Provider:
        if model.base_url:
            return Provider(model, model.base_url, key_of(model.api_key_env))
        from fairpair.scripted.server import ScriptedModel
        from fairpair.scripted.solver import Solver

        with self._lock:
            if model.stumble not in self._scripted_urls:
                server = ScriptedModel(Solver(self._cases, stumble=model.stumble))
                self._scripted_urls[model.stumble] = self._servers.enter_context(server).base_url
        return Provider(model, self._scripted_urls[model.stumble])

    def close(self) -> None:
        self._servers.close()
        self._scripted_urls.clear()
