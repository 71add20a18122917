"""The check of a store that comes before any token is spent."""

import logging
import secrets
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from fairpair.store.folder import Folder
from fairpair.system.errors import StoreError

log = logging.getLogger(__name__)


def check_store(folder: Folder) -> None:
    """Try on one small file all that a run does to its files. Raises StoreError."""
    name = f".write-check-{secrets.token_hex(4)}"
    with _or_else("is not writable"):
        folder.write(name, b"first")
    try:
        with _or_else("cannot be read"):
            if folder.read(name) != b"first":
                raise StoreError(f"{folder.url}/{name} does not hold what was just written.")
        with _or_else("cannot be listed"):
            if name not in folder.children():
                raise StoreError(f"{folder.url} does not list a file that was just written.")
        with _or_else("must allow replacing and deleting files"):
            folder.write(name, b"second")
            folder.delete(name)
        with _or_else("must allow conditional writes, for locks"):
            folder.create(name, b"third")
            if folder.create(name, b"fourth"):
                log.warning(
                    "%s ignores conditional writes (If-None-Match), so its locks cannot keep "
                    "apart two runs that start at the same moment.",
                    folder.url,
                )
    finally:
        with suppress(StoreError):
            folder.delete(name)


@contextmanager
def _or_else(problem: str) -> Iterator[None]:
    try:
        yield
    except StoreError as error:
        raise StoreError(f"The store {problem}, so nothing was run: {error}") from error
