"""A folder of whole files, wherever it is kept."""

from abc import ABC, abstractmethod
from typing import Self


class Folder(ABC):
    """Names use `/`. Every failure is a StoreError, and no reader sees half a file."""

    url: str
    remote = False

    @abstractmethod
    def child(self, name: str) -> Self: ...

    @abstractmethod
    def read(self, name: str) -> bytes | None:
        """None if there is no such file."""

    @abstractmethod
    def write(self, name: str, data: bytes) -> None: ...

    @abstractmethod
    def create(self, name: str, data: bytes) -> bool:
        """Write a file unless it exists. True if it is ours."""

    @abstractmethod
    def delete(self, name: str) -> None: ...

    @abstractmethod
    def files(self, under: str) -> list[str]:
        """Every file below a subfolder, sorted, as it is now."""

    @abstractmethod
    def children(self) -> list[str]:
        """The names directly in this folder, sorted."""

    @abstractmethod
    def link(self, name: str) -> str:
        """Where a browser finds a file. It holds no credentials."""

    def patient(self, seconds: float) -> Self:
        """The same folder, waiting that long for an outage to end."""
        return self
