"""What all fetches from one location service share: its address, its queue and its limits."""

import ssl
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from dataclasses import dataclass
from functools import cache
from math import inf

import httpx
import trio

from kdpnode.address import is_local_host
from kdpnode.errors import AnswerTooLarge, KdpError, ProviderFailed
from kdpnode.providers.keys import ApiKey

# What one box may hold, all its pages together. They bound a head's memory.
MAX_FEATURES = 100_000
MAX_BYTES = 64 * 2**20  # After decompression.

KeySource = Callable[[], ApiKey | None]


@dataclass(frozen=True, slots=True, kw_only=True)
class Manners:
    """How one kind of service is to be treated."""

    accept: str
    at_once: int
    silence_s: float  # The longest wait for the next byte.
    request_s: float  # The longest that one request may take, however steadily it trickles.
    least_pause_s: float  # After a 429.


class Service:
    """The queue, connections and pause that all fetches from one provider share."""

    def __init__(self, name: str, root: httpx.URL, manners: Manners, key: KeySource | None) -> None:
        self.name, self.root, self.manners = name, root, manners
        self.not_before = -inf
        self._key = key
        self._gate = trio.Semaphore(1)  # Held until a fetch's first request has left.
        self._slots = trio.Semaphore(manners.at_once)
        self._fetches = 0
        self._transport: httpx.AsyncHTTPTransport | None = None

    @asynccontextmanager
    async def admitted(self) -> AsyncIterator[tuple[httpx.AsyncHTTPTransport, Callable[[], None]]]:
        """Wait behind earlier fetches. The last one to leave closes the connections.

        Yield those, and a function to call once a request has left, which admits the next fetch.
        """
        at_gate = False

        def admit_next() -> None:
            nonlocal at_gate
            if at_gate:
                at_gate = False
                self._gate.release()

        self._fetches += 1
        try:
            await self._gate.acquire()
            at_gate = True
            async with self._slots:
                yield self._connections(), admit_next
        finally:
            admit_next()
            self._fetches -= 1
            if not self._fetches and self._transport:
                transport, self._transport = self._transport, None
                with trio.move_on_after(1, shield=True):
                    await transport.aclose()

    def failure(self, cause: str) -> ProviderFailed:
        return ProviderFailed(f"provider {self.name} {cause}")

    def too_large(self, limit: str = f"{MAX_FEATURES:,} places") -> AnswerTooLarge:
        return AnswerTooLarge(
            f"provider {self.name} has more than {limit} in one tile; "
            "narrow the filter or the radius"
        )

    def covers(self, url: httpx.URL) -> bool:
        """Say whether `url` is at or below the charter's URL."""
        root, prefix = self.root, self.root.path.rstrip("/") + "/"
        return (
            (url.scheme, url.raw_host, url.port) == (root.scheme, root.raw_host, root.port)
            and not url.userinfo
            and (url.path + "/").startswith(prefix)
            and ".." not in url.path.removeprefix(prefix)  # It may have been percent-encoded.
        )

    def _connections(self) -> httpx.AsyncHTTPTransport:
        if self._transport is None:
            self._transport = httpx.AsyncHTTPTransport(verify=_tls_context(self.root.scheme))
        return self._transport

    def read_key(self) -> ApiKey | None:
        try:
            key = self._key() if self._key else None
            if key and self.root.scheme != "https" and not is_local_host(self.root.host):
                raise KdpError("an API key is sent only over https, or within a LAN")
            return key
        except KdpError as error:
            raise self.failure(f"cannot be asked: on the asking head, {error}") from None


@cache
def _tls_context(scheme: str) -> ssl.SSLContext:
    # Loading the authorities costs time and memory that a plain HTTP service does not need.
    if scheme == "https":
        return httpx.create_ssl_context()
    return ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
