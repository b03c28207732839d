"""A network in memory that behaves like TCP: ordered streams that stall, rather than lose, data.

Nodes exchange the same frames as on sockets. There is no TLS: a channel is simply told whose
certificate its other end would have shown. Nor is there NAT, packet loss or congestion control.

Each device has one access link, which all its streams share. A stream sends a segment at a time
and waits for both ends' links to carry it. So busy streams take turns, a frame waits for all that
its own stream queued before it, and a large frame arrives in pieces.
"""

import heapq
from collections import defaultdict, deque
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from itertools import count
from math import ceil, inf
from random import Random
from typing import NoReturn, Protocol, TypeAlias

import trio

Tap: TypeAlias = Callable[[str, str, bytes], None]  # Sender's address, receiver's, frame.
# Bytes of a stream, and the frame that they complete, if they do. None is the end of the stream.
Piece: TypeAlias = tuple[bytes, bytes | None] | None

SEGMENT_BYTES = 4096
SEGMENT_S = 0.02  # A segment is larger on a link that carries more in this time, to save events.


@dataclass(frozen=True, slots=True)
class Delay:
    """Between two access links, a frame takes `least_s` and up to `jitter_s` more."""

    least_s: float = 0.005
    jitter_s: float = 0.02
    grain_s: float = 0.005  # Arrivals fall on multiples of this, which makes runs cheaper.


@dataclass(frozen=True, slots=True)
class AccessLink:
    """A frame between two devices takes the mean of their latencies, besides the `Delay`."""

    latency_s: float = 0.0
    up_bit_s: float = inf
    down_bit_s: float = inf


def unequal_link(random: Random) -> AccessLink:
    """Draw anything from fibre to a weak mobile link."""
    down_bit_s = 2e6 * 50 ** random.random()
    return AccessLink(0.002 * 75 ** random.random(), down_bit_s / random.uniform(1, 2), down_bit_s)


class StreamEnd(Protocol):
    address: str
    inbox: deque[Piece]
    last_due_at: float

    @property
    def other(self) -> "StreamEnd": ...

    def reachable(self) -> bool: ...

    def take_in(self) -> None: ...


class Network:
    def __init__(self, delay: Delay, random: Random) -> None:
        self.delay = delay
        self.taps: list[Tap] = []  # Called as a frame is sent.
        self.arrival_taps: list[Tap] = []
        self.links: dict[str, AccessLink] = defaultdict(AccessLink)  # By address.
        self._up_free_at: dict[str, float] = defaultdict(float)
        self._down_free_at: dict[str, float] = defaultdict(float)
        self._random = random
        self._cuts: list[tuple[frozenset[str], frozenset[str]]] = []
        self._stalled: set[str] = set()
        self._events: list[tuple[float, int, Callable[[], None]]] = []
        self._order = count()
        self._holding: dict[StreamEnd, None] = {}
        self._nap = trio.CancelScope()

    async def run(self) -> NoReturn:
        events = self._events
        while True:
            with trio.CancelScope(deadline=events[0][0] if events else inf) as self._nap:
                await trio.sleep_forever()
            now = trio.current_time()
            while events and events[0][0] <= now:
                heapq.heappop(events)[2]()

    def cut(self, senders: set[str], receivers: set[str]) -> None:
        """Let nothing pass from `senders` to `receivers`. The other direction still works."""
        self._cuts.append((frozenset(senders), frozenset(receivers)))

    def heal(self) -> None:
        self._cuts.clear()
        self._release()

    def stall(self, address: str, stalled: bool) -> None:
        """Make a host take nothing in, as when it is frozen or has lost power."""
        (self._stalled.add if stalled else self._stalled.discard)(address)
        self._release()

    def passes(self, sender: str, receiver: str) -> bool:
        for senders, receivers in self._cuts:
            if sender in senders and receiver in receivers:
                return False
        return receiver not in self._stalled

    def latency_s(self, sender: str, receiver: str) -> float:
        access_s = (self.links[sender].latency_s + self.links[receiver].latency_s) / 2
        return access_s + self.delay.least_s + self.delay.jitter_s * self._random.random()

    def segment_bytes(self, sender: str, receiver: str) -> float:
        bit_s = min(self.links[sender].up_bit_s, self.links[receiver].down_bit_s)
        return max(SEGMENT_BYTES, bit_s / 8 * SEGMENT_S)

    def post(self, end: StreamEnd, piece: Piece) -> float:
        """Send `end` a piece. Return when both access links will have carried it."""
        sender, receiver, now = end.other.address, end.address, trio.current_time()
        bits = 8 * len(piece[0]) if piece else 0
        up_at = max(now, self._up_free_at[sender]) + bits / self.links[sender].up_bit_s
        down_at = max(now, self._down_free_at[receiver]) + bits / self.links[receiver].down_bit_s
        self._up_free_at[sender], self._down_free_at[receiver] = up_at, down_at
        carried_at, grain_s = max(up_at, down_at), self.delay.grain_s
        due_at = ceil((carried_at + self.latency_s(sender, receiver)) / grain_s - 1e-6) * grain_s
        end.last_due_at = max(due_at, end.last_due_at)
        self.call_at(end.last_due_at, partial(self._arrive, end, piece))
        return carried_at

    def call_at(self, at: float, action: Callable[[], None]) -> None:
        heapq.heappush(self._events, (at, next(self._order), action))
        if at < self._nap.deadline:
            self._nap.deadline = at

    def _arrive(self, end: StreamEnd, piece: Piece) -> None:
        end.inbox.append(piece)
        self._hand_in(end)

    def _hand_in(self, end: StreamEnd) -> None:
        if end.reachable():
            end.take_in()
        else:
            self._holding[end] = None

    def _release(self) -> None:
        holding, self._holding = self._holding, {}
        for end in holding:
            self._hand_in(end)
