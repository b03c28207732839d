"""What both clients share: where the node is, the idle connections, and why it is unreachable."""

import os
from contextlib import suppress
from typing import Generic, TypeAlias, TypeVar

import httptools
import msgspec

from kdpnode.errors import BadInput, KdpError
from kdpnode.storage.home import Home, default_home

# Longer than a node's own deadline for a query, so that its account of a failure arrives first.
TIMEOUT_S = 30.0
READ_BYTES = 1 << 16
MIN_SILENCE_S = 60.0  # A watch gets a line every 15 s, unless a query is waiting for tiles.

FAILURES = (OSError, httptools.HttpParserError, msgspec.DecodeError)

_Path: TypeAlias = str | os.PathLike[str]
_Stream = TypeVar("_Stream")


class NodeUnreachable(KdpError):
    """No node is running, or it stopped or fell silent before it answered."""

    slug, status, title = "node-unreachable", 503, "The node does not answer"


def _loopback_address(url: str) -> tuple[str, int]:
    from urllib.parse import urlsplit

    with suppress(ValueError):
        parts = urlsplit(url)
        # Any other host would be sent the position and the token in the clear.
        if parts.scheme == "http" and parts.hostname in ("127.0.0.1", "localhost") and parts.port:
            return "127.0.0.1", parts.port
    raise BadInput("url must be http://127.0.0.1:PORT, as `kdp run --http PORT` serves it")


class Endpoint(Generic[_Stream]):
    """Where the node is, and the idle connections to it."""

    def __init__(
        self,
        home: _Path | None = None,
        *,
        socket: _Path | None = None,
        url: str | None = None,
        token: str | None = None,
        timeout_s: float = TIMEOUT_S,
    ) -> None:
        """Name the node by `home`, by `socket`, or by `url` and `token`.

        With none of them it is the one that `kdp` would pick. `timeout_s` covers a whole call.
        """
        if sum(way is not None for way in (home, socket, url)) > 1:
            raise BadInput("give only one of home, socket and url")
        if (url is None) != (token is None):
            raise BadInput("url and token go together")
        self._address: str | tuple[str, int]
        self._home: Home | None = None
        self._headers = "Host: localhost\r\n"
        if url is not None and token is not None:
            token = token.strip()
            if not (token and token.isascii() and token.isprintable()):
                raise BadInput("token must be one line, as in the node's token file")
            self._address, self._where = _loopback_address(url), f"at {url}"
            self._headers += f"Authorization: Bearer {token}\r\n"
        elif socket is not None:
            self._address, self._where = os.fspath(socket), f"at {os.fspath(socket)}"
        else:
            self._home = home = default_home() if home is None else Home(home)
            self._address, self._where = str(home.socket), f"in {home.path}"
        self._timeout_s = timeout_s
        self._silence_s = max(timeout_s, MIN_SILENCE_S)
        self._idle: list[_Stream] = []

    def _take_idle(self) -> _Stream | None:
        try:
            return self._idle.pop()
        except IndexError:  # Testing for it first would race with other threads.
            return None

    def _how_to_start(self) -> str:
        kdp = self._home.kdp if self._home else "kdp"
        step = f"Start one with: {kdp} run"
        if self._home and not self._home.identity_file.exists():
            return f"It has joined no network: see kdp join, or try kdp demo. {step}"
        return step

    def _unreachable(self, error: Exception) -> NodeUnreachable:
        """Explain one of `FAILURES`."""
        if isinstance(error, FileNotFoundError | ConnectionRefusedError):
            problem = f"No node is running {self._where}. {self._how_to_start()}"
        elif isinstance(error, TimeoutError):
            problem = f"The node {self._where} did not answer within {self._timeout_s:g} s."
        elif isinstance(error, ConnectionError):
            problem = f"The node {self._where} stopped before it answered. See its log."
        elif isinstance(error, OSError):
            problem = f"Cannot reach the node {self._where}: {error.strerror or error}"
        else:
            problem = (
                f"What answers {self._where} is not a node of this version. "
                "After an upgrade, restart the node."
            )
        return NodeUnreachable(problem)
