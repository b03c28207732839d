"""A flat folder of named files, on disk or in memory."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Protocol

from kdpnode.errors import KdpError
from kdpnode.storage.private import make_private_folder, read_file, write_private


class Folder(Protocol):
    """Each method raises `KdpError` if the disk fails it."""

    def stamps(self) -> dict[str, object]:
        """Return each file's name, and a value that any write to it changes."""

    def read(self, name: str) -> bytes | None: ...

    def write(self, name: str, data: bytes, *, durable: bool = False) -> None:
        """Unless it is `durable`, a crash may leave the file cut short."""

    def remove(self, name: str) -> None: ...


class DiskFolder:
    """Only its owner can open it. It is made by the first write."""

    def __init__(self, path: Path) -> None:
        self._path = path

    def stamps(self) -> dict[str, object]:
        with _explained(f"cannot list {self._path}"):
            if not self._path.is_dir():
                return {}
            with os.scandir(self._path) as entries:
                return {e.name: (e.stat().st_size, e.stat().st_mtime_ns) for e in entries}

    def read(self, name: str) -> bytes | None:
        return read_file(self._path / name)

    def write(self, name: str, data: bytes, *, durable: bool = False) -> None:
        if durable:
            write_private(self._path / name, data)
            return
        with _explained(f"cannot write to {self._path}"):
            if not self._path.is_dir():
                make_private_folder(self._path)
            descriptor = os.open(self._path / name, os.O_WRONLY | os.O_CREAT | os.O_TRUNC, 0o600)
            with os.fdopen(descriptor, "wb") as file:
                file.write(data)

    def remove(self, name: str) -> None:
        with _explained(f"cannot remove a file from {self._path}"):
            (self._path / name).unlink(missing_ok=True)


class MemoryFolder:
    def __init__(self) -> None:
        self.files: dict[str, bytes] = {}

    def stamps(self) -> dict[str, object]:
        return dict(self.files)

    def read(self, name: str) -> bytes | None:
        return self.files.get(name)

    def write(self, name: str, data: bytes, *, durable: bool = False) -> None:
        self.files[name] = data

    def remove(self, name: str) -> None:
        self.files.pop(name, None)


@contextmanager
def _explained(failure: str) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise KdpError(f"{failure}: {error.strerror}") from error
