"""Count the frames that a query causes, and leave out those that keep the rings."""

from typing import Self

from kdpnode.sim.network import Network
from kdpnode.wire import links, rings
from kdpnode.wire.codec import LENGTH_BYTES, decode_frame

_UPKEEP = (links.__name__, rings.__name__)


class Meter:
    """While open, it counts roster lookups, all that is no ring's or link's, and their replies."""

    def __init__(self, network: Network) -> None:
        self._network = network
        self.messages = 0
        self.bytes = 0
        self._calls: set[tuple[str, str, int]] = set()

    def __enter__(self) -> Self:
        self._network.taps.append(self._count)
        return self

    def __exit__(self, *_: object) -> None:
        self._network.taps.remove(self._count)

    def _count(self, sender: str, receiver: str, frame: bytes) -> None:
        serial, message = decode_frame(frame[LENGTH_BYTES:])
        if serial < 0:
            counts = (receiver, sender, -serial) in self._calls
        elif isinstance(message, rings.Find):
            counts = message.rosters
        else:
            counts = type(message).__module__ not in _UPKEEP
        if counts:
            self.messages += 1
            self.bytes += len(frame)
            self._calls.add((sender, receiver, serial))
