"""A folder on disk."""

import os
import secrets
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Self

from fairpair.store.folder import Folder, Link
from fairpair.system.errors import StoreError

_PARTIAL = ".partial"


class LocalFolder(Folder):
    """A folder on disk. A file is written under another name, and then renamed."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.url = str(path)

    def child(self, name: str) -> Self:
        return type(self)(self.path / name)

    def read(self, name: str) -> bytes | None:
        with self._errors("read", name), suppress(FileNotFoundError, NotADirectoryError):
            return (self.path / name).read_bytes()
        return None

    def write(self, name: str, data: bytes) -> None:
        with self._partial(name, data) as partial:
            partial.replace(self.path / name)

    def create(self, name: str, data: bytes) -> bool:
        with self._partial(name, data) as partial, suppress(FileExistsError):
            try:
                os.link(partial, self.path / name)
            except PermissionError:  # Some file systems have no hard links.
                with (self.path / name).open("xb") as file:
                    file.write(data)
            return True
        return False

    def delete(self, name: str) -> None:
        with self._errors("delete", name):
            (self.path / name).unlink(missing_ok=True)

    def files(self, under: str) -> list[str]:
        return sorted(
            Path(folder, name).relative_to(self.path).as_posix()
            for folder, _, names in os.walk(self.path / under)
            for name in names
            if not name.endswith(_PARTIAL)
        )

    def children(self) -> list[str]:
        with self._errors("list", ""), suppress(FileNotFoundError, NotADirectoryError):
            return sorted(path.name for path in self.path.iterdir())
        return []

    def link(self, name: str) -> Link:
        return Link((self.path / name).as_uri())

    @contextmanager
    def _partial(self, name: str, data: bytes) -> Iterator[Path]:
        partial = self.path / f"{name}.{secrets.token_hex(4)}{_PARTIAL}"
        with self._errors("write", name):
            partial.parent.mkdir(parents=True, exist_ok=True)
            try:
                partial.write_bytes(data)
                yield partial
            finally:
                partial.unlink(missing_ok=True)

    @contextmanager
    def _errors(self, verb: str, name: str) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            raise StoreError(f"cannot {verb} {self.path / name}: {error.strerror}") from error
