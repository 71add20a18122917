"""A folder of whole files, wherever it is kept."""

from abc import ABC, abstractmethod
from datetime import datetime
from typing import Self

import attrs


@attrs.frozen
class Link:
    """Where a browser finds a stored file."""

    url: str
    expires: datetime | None = None  # of a signed link
    needs_login: bool = False  # The store is private, and the link could not be signed.

    @property
    def on_the_web(self) -> bool:
        """Whether a served page can lead there. Browsers follow no `file:` link from one."""
        return not self.url.startswith("file:")


class Folder(ABC):
    """A folder of files with `/` in their names.

    Every failure is a StoreError, and no reader sees half a file.
    """

    url: str
    remote = False

    @abstractmethod
    def child(self, name: str) -> Self:
        """Return a subfolder, which need not exist."""

    @abstractmethod
    def read(self, name: str) -> bytes | None:
        """Return a file's bytes, or None if there is no such file."""

    @abstractmethod
    def write(self, name: str, data: bytes) -> None:
        """Write a file, in place of any of that name."""

    @abstractmethod
    def create(self, name: str, data: bytes) -> bool:
        """Write a file unless it exists, and return whether it is ours."""

    @abstractmethod
    def delete(self, name: str) -> None:
        """Delete a file, if it exists."""

    @abstractmethod
    def files(self, under: str) -> list[str]:
        """Return every file below a subfolder, sorted, as it is now."""

    @abstractmethod
    def children(self) -> list[str]:
        """Return the names directly in this folder, sorted."""

    @abstractmethod
    def link(self, name: str) -> Link:
        """Return where a browser finds a file that exists. The link holds no secret."""

    def patient(self, seconds: float) -> Self:
        """Return the same folder, waiting that long for an outage to end."""
        return self
