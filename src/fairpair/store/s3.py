"""A folder in an S3 bucket. The usual `AWS_*` variables say where it is and who we are."""

import copy
import logging
import mimetypes
import os
from collections.abc import Callable
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from functools import cached_property
from typing import Self, TypeVar
from urllib.parse import quote, urlsplit

import s3fs
from tenacity import RetryCallState, Retrying, retry_if_exception, stop_after_delay, wait_fixed

from fairpair.store.folder import Folder, Link
from fairpair.store.s3_errors import refusal
from fairpair.system import masking
from fairpair.system.errors import StoreError, StoreRefused

T = TypeVar("T")

_CLIENT = {
    # Many S3-compatible stores reject the checksum headers that newer clients send.
    "request_checksum_calculation": "when_required",
    "response_checksum_validation": "when_required",
    "connect_timeout": 5,
    "read_timeout": 60,
    "retries": {"total_max_attempts": 2},
}
LINK_LIFETIME = timedelta(days=7)  # the most that S3 allows

log = logging.getLogger(__name__)


class S3Folder(Folder):
    """A prefix in a bucket. A failure that may pass is repeated for as long as `patient` says."""

    remote = True

    def __init__(self, url: str) -> None:
        self.url = url.rstrip("/")
        self._patience = 0.0
        self._fs = _client()
        self._public: bool | None = None

    def child(self, name: str) -> Self:
        child = copy.copy(self)
        child.url = f"{self.url}/{name}"
        return child

    def patient(self, seconds: float) -> Self:
        same = copy.copy(self)
        same._patience = seconds
        return same

    def read(self, name: str) -> bytes | None:
        def read() -> bytes | None:
            with suppress(FileNotFoundError):
                # One GET. With more, a HEAD goes first, whose errors have no code.
                return bytes(self._fs.cat_file(self._key(name), max_concurrency=1))
            return None

        return self._tried("read", name, read)

    def write(self, name: str, data: bytes) -> None:
        self._tried("write", name, lambda: self._put(name, data, "overwrite"))

    def create(self, name: str, data: bytes) -> bool:
        def create() -> bool:
            try:
                self._put(name, data, "create")
            except OSError:
                # Stores word a failed condition differently, so look at what is there.
                if (found := self.read(name)) is None:
                    raise
                return found == data
            return True

        return self._tried("write", name, create)

    def delete(self, name: str) -> None:
        self._tried("delete", name, lambda: self._fs.rm_file(self._key(name)))

    def files(self, under: str) -> list[str]:
        bucket, _, root = self._key("").partition("/")

        # Page by page, because s3fs's own search holds kilobytes for each file and its folders.
        def listing() -> list[str]:
            names: list[str] = []
            query = {"Bucket": bucket, "Prefix": root + (f"{under}/" if under else "")}
            while True:
                page = self._fs.call_s3("list_objects_v2", **query)
                names += (each["Key"].removeprefix(root) for each in page.get("Contents", ()))
                if not page.get("IsTruncated"):
                    return names
                query["ContinuationToken"] = page["NextContinuationToken"]

        return sorted(n for n in self._tried("list", under, listing) if n and not n.endswith("/"))

    def children(self) -> list[str]:
        def listing() -> list[str]:
            with suppress(FileNotFoundError):
                return list(self._fs.ls(self._key(""), detail=False))
            return []

        return sorted(k.rstrip("/").rpartition("/")[2] for k in self._tried("list", "", listing))

    def link(self, name: str) -> Link:
        """Return a plain link if anyone may read the file, and otherwise a signed one."""
        key, expires = self._key(name), datetime.now(UTC) + LINK_LIFETIME
        seconds = int(LINK_LIFETIME.total_seconds())
        signed: str = self._tried("link to", name, lambda: self._signer.url(key, seconds))
        plain, _, signature = signed.partition("?")
        if self._public is None:
            self._public = _anyone_can_read(key)
        if self._public:
            return Link(plain)
        # Temporary credentials would put their token in the link, and a key's id may be its secret.
        secret = masking.current().mask_log(signature) != signature
        if not secret and "x-amz-security-token" not in signature.lower():
            return Link(signed, expires)
        if (urlsplit(plain).hostname or "").endswith(".amazonaws.com"):
            bucket, _, path = quote(key).partition("/")
            plain = f"https://s3.console.aws.amazon.com/s3/object/{bucket}?prefix={path}"
        return Link(plain, needs_login=True)

    @cached_property
    def _signer(self) -> s3fs.S3FileSystem:
        # A signature names the bucket's region, and a browser is not redirected to the right one.
        return _client({"signature_version": "s3v4"}, cache_regions=True)

    def _key(self, name: str) -> str:
        return f"{self.url.removeprefix('s3://')}/{name}"

    def _put(self, name: str, data: bytes, mode: str) -> None:
        text = f"{mimetypes.guess_type(name)[0] or 'text/plain'}; charset=utf-8"
        kind = "application/vnd.apache.parquet" if name.endswith(".parquet") else text
        self._fs.pipe_file(self._key(name), data, mode=mode, ContentType=kind)

    def _tried(self, verb: str, name: str, operation: Callable[[], T]) -> T:
        def announce(tried: RetryCallState) -> None:
            if tried.attempt_number == 1 and tried.outcome:
                again = f"Cannot {verb} {self.url}/{name}. Trying again for {self._patience:g} s"
                log.warning("%s: %s", again, tried.outcome.exception())

        tries = Retrying(
            retry=retry_if_exception(lambda e: isinstance(e, Exception) and not refusal(e)),
            stop=stop_after_delay(self._patience),
            wait=wait_fixed(1),
            before_sleep=announce,
            reraise=True,
        )
        try:
            return tries(operation)
        except Exception as error:  # botocore, aiohttp and s3fs each have their own kinds
            failed = f"cannot {verb} {self.url}/{name}"
            if answer := refusal(error):
                raise StoreRefused(f"{failed}: {answer}") from error
            raise StoreError(
                f"{failed}: {error or type(error).__name__}. Check "
                f"the bucket, the keys and AWS_ENDPOINT_URL ({_endpoint() or 'unset'})."
            ) from error


def _client(config: dict[str, str] | None = None, **options: bool) -> s3fs.S3FileSystem:
    client = s3fs.S3FileSystem(
        config_kwargs=_CLIENT | (config or {}),
        use_listings_cache=False,
        skip_instance_cache=True,
        **options,
    )
    client.retries = 1
    return client


def _anyone_can_read(key: str) -> bool:
    with suppress(Exception):
        _client(anon=True).cat_file(key, start=0, end=1)
        return True
    return False


def _endpoint() -> str | None:
    return os.environ.get("AWS_ENDPOINT_URL_S3") or os.environ.get("AWS_ENDPOINT_URL")
