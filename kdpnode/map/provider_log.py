"""Follow the log of a swarm's own provider: the record of all that it was asked."""

from contextlib import suppress
from pathlib import Path

import msgspec
from msgspec import Struct

from kdpnode.server.request_log import LoggedRequest

MAX_SQUARES = 2000  # The latest.


class Logged(Struct):
    url: str
    requests: int
    squares: list[tuple[float, ...]]


class ProviderLog:
    def __init__(self, path: Path) -> None:
        self._path = path
        self._read_bytes = self._requests = 0
        self._squares: dict[tuple[float, ...], None] = {}

    def summary(self, url: str) -> Logged:
        """Read only the lines that are new."""
        with suppress(FileNotFoundError), self._path.open("rb") as log:
            if log.seek(0, 2) < self._read_bytes:  # It has been begun anew.
                self._read_bytes, self._requests, self._squares = 0, 0, {}
            log.seek(self._read_bytes)
            for line in log:
                if line.endswith(b"\n"):
                    self._read_bytes += len(line)
                    self._count(line)
        return Logged(url, self._requests, list(self._squares))

    def _count(self, line: bytes) -> None:
        self._requests += 1
        with suppress(msgspec.DecodeError):  # A crash may leave half a line.
            box = tuple(msgspec.json.decode(line, type=LoggedRequest).bbox or ())
            if len(box) == 4:
                self._squares[box] = self._squares.pop(box, None)
        if len(self._squares) > MAX_SQUARES:
            del self._squares[next(iter(self._squares))]
