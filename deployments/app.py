"""The web application of `fairpair up`: Prefect's own, and the reports of a folder store."""

import os
from contextlib import AbstractAsyncContextManager, suppress
from contextvars import ContextVar
from typing import Any

from prefect.server.api.server import create_app
from prefect.server.database.configurations import AioSqliteConfiguration
from prefect.server.database.dependencies import set_database_config
from prefect.settings import PREFECT_API_DATABASE_CONNECTION_URL
from starlette.exceptions import HTTPException
from starlette.responses import PlainTextResponse, Response
from starlette.staticfiles import StaticFiles
from starlette.types import ASGIApp, Receive, Scope, Send

from fairpair.deployments.config import REPORTS
from fairpair.store.history import TREND
from fairpair.store.links import WEB_STORE
from fairpair.store.run_folder import REPORT

_PAGE_HEADERS = {
    # A page holds what models and tools wrote, so it must not share the API's origin.
    "Content-Security-Policy": "sandbox allow-scripts allow-downloads",
    "Cache-Control": "no-cache",
}

_in_request = ContextVar("in_request", default=False)


class _QueueingSqlite(AioSqliteConfiguration):
    """Makes a request wait for SQLite's write lock before it reads.

    A transaction that reads first cannot wait: it fails at once if another has written since.
    Prefect answers 503 then, and its UI does not try again.
    """

    def begin_transaction(  # type: ignore[override]
        self, session: Any, with_for_update: bool = False
    ) -> AbstractAsyncContextManager[Any]:
        return super().begin_transaction(session, with_for_update or _in_request.get())


class Reports(StaticFiles):
    """Serves a store's report and trend pages, and none of its other files."""

    async def check_config(self) -> None:
        """The store need not exist before its first run."""

    async def get_response(self, path: str, scope: Scope) -> Response:
        """Return the page at a path within the store, or a 404."""
        if path.rpartition("/")[2] in (REPORT, TREND):
            with suppress(HTTPException):
                response = await super().get_response(path, scope)
                response.headers.update(_PAGE_HEADERS)
                return response
        return PlainTextResponse("The store has no such report.", 404)


def create() -> ASGIApp:
    """Return the application, for uvicorn."""
    if (database := PREFECT_API_DATABASE_CONNECTION_URL.value()).startswith("sqlite"):
        set_database_config(_QueueingSqlite(connection_url=database))
    prefect, store = create_app(final=True), os.environ.get(WEB_STORE)
    reports = Reports(directory=store, check_dir=False) if store else None

    async def app(scope: Scope, receive: Receive, send: Send) -> None:
        request = scope["type"] == "http"
        if request and reports and scope["path"].startswith(f"{REPORTS}/"):
            return await reports({**scope, "root_path": REPORTS}, receive, send)
        _in_request.set(request)
        return await prefect(scope, receive, send)

    return app
