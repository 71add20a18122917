"""A Langfuse server, reached through its SDK with the usual `LANGFUSE_*` variables."""

import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from datetime import UTC, datetime
from typing import TYPE_CHECKING, Any
from urllib.parse import parse_qsl

import httpx

from fairpair.system import limits
from fairpair.system.errors import BadInput, FairpairError
from fairpair.system.jsontext import Json
from fairpair.traces import values

if TYPE_CHECKING:
    from langfuse.api import LangfuseAPI

NEEDS_EXTRA = 'Install the SDKs with: pip install "fairpair[export]"'
_CLOUD = "https://cloud.langfuse.com"
_KEYS = ("LANGFUSE_PUBLIC_KEY", "LANGFUSE_SECRET_KEY")
# An older server lacks the SDK's routes, and takes no list of scores.
_TOO_OLD = " A self-hosted Langfuse must be version 4.59 or later."
_FIXES: dict[int | None, str] = {
    401: f" Check {' and '.join(_KEYS)}.",
    **dict.fromkeys((400, 404, 405), _TOO_OLD),
}
_FIELDS = "core,basic,usage,model,io,metadata,trace_context"
_FILTERS = {
    "trace": "trace_id",
    "session": "session_id",
    "environment": "environment",
    "from": "from_start_time",
    "to": "to_start_time",
}
_SECONDS = 60
_TRACES_AT_ONCE = 50


@dataclass(frozen=True, slots=True)
class LangfuseServer:
    """A Langfuse server's URL, with the keys of one project."""

    url: str
    public_key: str
    secret_key: str = field(repr=False)

    @classmethod
    def from_environment(cls, url: str | None = None) -> "LangfuseServer":
        """Return the server that the environment names. Raises BadInput if a key is unset."""
        if unset := [name for name in _KEYS if not os.environ.get(name, "").strip()]:
            raise BadInput(f"Langfuse needs its project's keys. Set {' and '.join(unset)}.")
        url = url or os.getenv("LANGFUSE_BASE_URL") or os.getenv("LANGFUSE_HOST") or _CLOUD
        return cls(url.rstrip("/"), *(os.environ[name].strip() for name in _KEYS))

    @contextmanager
    def api(self) -> Iterator["LangfuseAPI"]:
        """Open the SDK's client. A failure raises FairpairError, whose message holds no key."""
        try:
            from langfuse.api import LangfuseAPI
            from langfuse.api.core import ApiError
        except ImportError:
            raise BadInput(f"Langfuse's SDK is missing. {NEEDS_EXTRA}") from None
        try:
            with httpx.Client(timeout=_SECONDS) as client:
                yield LangfuseAPI(
                    base_url=self.url,
                    username=self.public_key,
                    password=self.secret_key,
                    httpx_client=client,
                )
        except ApiError as error:
            fix = _FIXES.get(error.status_code, "")
            raise FairpairError(f"Langfuse answered HTTP {error.status_code}.{fix}") from None
        except (httpx.HTTPError, httpx.InvalidURL) as error:
            reason = f"{type(error).__name__}. Check LANGFUSE_BASE_URL."
            raise FairpairError(f"Langfuse could not be reached: {reason}") from None


def fetch(query: str) -> list[Json]:
    """Return the observations that a query such as `session=ID` finds, and their scores."""
    filters, pages = _filters(query), _Pages()
    filters |= {"fields": _FIELDS, "expand_metadata": "attributes,resourceAttributes"}
    with LangfuseServer.from_environment().api() as api:
        found = list(pages.of(api.observations.get_many, limit=1000, **filters))
        traces = list(dict.fromkeys(values.text(entry.get("traceId")) for entry in found))
        for at in range(0, len(traces), _TRACES_AT_ONCE):
            some = ",".join(traces[at : at + _TRACES_AT_ONCE])
            found += pages.of(api.scores.get_many, fields="subject", trace_id=some, limit=100)
    return found


def _filters(query: str) -> Json:
    pairs = parse_qsl(query.replace("+", "%2B"))
    if not pairs or any(key not in _FILTERS for key, _ in pairs):
        raise BadInput(
            f"langfuse:{query} is no query. Join some of {', '.join(_FILTERS)} with &, as in "
            "'langfuse:environment=staging&from=2026-01-01'."
        )
    return {_FILTERS[k]: _moment(value) if k in ("from", "to") else value for k, value in pairs}


def _moment(written: str) -> datetime:
    try:
        moment = datetime.fromisoformat(written)
    except ValueError:
        raise BadInput(f"{written} is no time. Write it as 2026-01-31T12:00.") from None
    return moment.replace(tzinfo=moment.tzinfo or UTC)


class _Pages:
    def __init__(self) -> None:
        self._size = 0

    def of(self, get: Callable[..., Any], **query: Any) -> Iterator[Json]:
        cursor, seen = None, set()
        while True:
            try:
                page = get(cursor=cursor, **query)
                written = [entry.json() for entry in page.data]
                entries = list(map(values.parse, written))
            except ValueError:
                raise FairpairError("Langfuse's answer was not a page of its API.") from None
            self._size += sum(map(len, written))
            if self._size > limits.TRACE_FILE_BYTES:
                most = limits.TRACE_FILE_BYTES // limits.MIB
                raise BadInput(f"Langfuse has more than {most} MiB for this query. Narrow it.")
            yield from entries
            if not (cursor := page.meta.cursor):
                return
            if cursor in seen:
                raise FairpairError("Langfuse gave the same cursor twice, so its pages never end.")
            seen.add(cursor)
