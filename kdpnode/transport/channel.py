"""A byte stream to one peer, real or simulated, and the ways in which a call on it fails."""

from collections.abc import Callable
from typing import Protocol

from kdpnode.identity.certificates import Credential


class CallFailed(Exception):
    """A peer did not do what it was asked. The message says why."""


class Unreachable(CallFailed):
    """No link could be had, or it broke before the reply."""


class Declined(CallFailed):
    """The peer is alive, and said no."""


class Channel(Protocol):
    """An ordered, private byte stream to a peer that has shown the network's certificate."""

    peer: Credential
    host: str | None  # The peer's IP address, unless a forwarder stands between.
    unsent_bytes: int

    def send(self, data: bytes) -> None:
        """Queue `data` whole. Never waiting means that no timeout can cut a frame in two."""

    async def pump(self, deliver: Callable[[bytes], None]) -> str:
        """Deliver what arrives until the stream ends, and return why it did."""

    def close(self) -> None: ...
