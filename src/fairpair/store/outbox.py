"""Attempts on their way to the store. They wait on disk, so an outage or a kill loses none."""

import logging
import shutil
import threading
from collections import deque

from tenacity import retry, retry_if_exception_type, retry_if_not_exception_type, wait_fixed

from fairpair.spec.manifest import digest_of
from fairpair.store.folder import Folder
from fairpair.store.local import LocalFolder
from fairpair.system.errors import StoreError, StoreRefused
from fairpair.system.folders import cache_folder

log = logging.getLogger(__name__)


class Outbox:
    """A run's queue of uploads. It starts with whatever an earlier process left in it."""

    def __init__(self, folder: Folder) -> None:
        self._folder = folder.patient(0)
        self._spool = LocalFolder(cache_folder() / "spool" / digest_of(folder.url))
        self._waiting = deque(self._spool.files("") if folder.remote else ())
        self._changed = threading.Condition()
        self._closed = False
        self._trouble: StoreError | None = None
        if folder.remote:
            threading.Thread(target=self._send, name="fairpair-outbox", daemon=True).start()

    def put(self, name: str, data: bytes) -> None:
        """Write a file to a local store at once, or queue it for a remote one.

        Once the store has refused an upload this raises, so that the run spends no more.
        """
        if not self._folder.remote:
            self._folder.write(name, data)
            return
        self._spool.write(name, data)
        with self._changed:
            self._waiting.append(name)
            self._changed.notify_all()
            if isinstance(self._trouble, StoreRefused):
                raise self._stuck()

    def flush(self, seconds: float) -> None:
        """Wait until all is in the store, for as long as uploads go on and `seconds` more."""
        with self._changed:
            while self._waiting:
                if isinstance(self._trouble, StoreRefused) or not self._changed.wait(seconds):
                    raise self._stuck()

    def close(self) -> None:
        """Stop uploading. What still waits stays on disk for the next process."""
        with self._changed:
            self._closed = True
            self._changed.notify_all()
            if self._folder.remote and not self._waiting:
                shutil.rmtree(self._spool.path, ignore_errors=True)

    def _stuck(self) -> StoreError:
        return StoreError(
            f"{self._trouble or 'The store does not answer.'} "
            f"{len(self._waiting)} episodes wait in {self._spool.url}."
        )

    def _send(self) -> None:
        while True:
            with self._changed:
                self._changed.wait_for(lambda: self._waiting or self._closed)
                if self._closed:
                    return
                name = self._waiting[0]
            try:
                self._upload(name)
            except StoreRefused as error:
                with self._changed:
                    self._trouble = error
                    self._changed.notify_all()
                return

    @retry(
        retry=retry_if_exception_type(StoreError) & retry_if_not_exception_type(StoreRefused),
        wait=wait_fixed(1),
    )
    def _upload(self, name: str) -> None:
        if self._closed:
            return
        try:
            if (data := self._spool.read(name)) is not None:
                self._folder.write(name, data)
            self._spool.delete(name)
        except StoreError as error:
            if self._trouble is None and not isinstance(error, StoreRefused):
                log.warning("Episodes wait on disk until the store is back: %s", error)
            self._trouble = error
            raise
        with self._changed:
            self._trouble = None
            self._waiting.popleft()
            self._changed.notify_all()
