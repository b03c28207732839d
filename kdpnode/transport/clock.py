"""The network's time, by which tiles are dated and aged on devices whose own clocks may be wrong.

It is the median of this device's clock and those of the peers that it has met lately. Between
readings it runs on trio's clock, which counts sleep and is never set.
"""

from collections.abc import Callable

import trio
from msgspec import Struct

MAX_PEERS = 16
AGREED_S = 10.0  # A peer's reading is late by the link's delay, so its own clock wins within this.


class ClockMemory(Struct, frozen=True):
    """What lets a restart with no peers carry on."""

    error_s: float = 0.0  # The network's time less this device's.
    last_seen: float = 0.0


class NetworkClock:
    def __init__(self, wall_time: Callable[[], float], memory: ClockMemory) -> None:
        self._wall_time = wall_time
        self._error_s = memory.error_s
        self._peers: dict[bytes, float] = {}  # Each one's clock less trio's.
        self._theirs: list[float] = []
        wall = wall_time() + memory.error_s
        # The clock has gone back since the last run, so nobody can say how long ago that was.
        self._lost_at = memory.last_seen if wall < memory.last_seen - AGREED_S else None
        self._at_start = (self._lost_at or wall) - trio.current_time()

    def hear(self, peer: bytes, time: float) -> None:
        self._peers.pop(peer, None)
        self._peers[peer] = time - trio.current_time()
        if len(self._peers) > MAX_PEERS:
            del self._peers[next(iter(self._peers))]
        self._theirs = sorted(self._peers.values())

    def now(self) -> float:
        """Return seconds since 1970."""
        running = trio.current_time()
        # Alone, a device believes a step forward and never one back, so that no tile grows younger.
        own = max(self._at_start, self._wall_time() + self._error_s - running)
        # The median of all readings, and of two middle ones the nearer to this device's.
        count = len(self._theirs)
        if count > 1:
            median = min(max(own, self._theirs[count // 2 - 1]), self._theirs[(count + 1) // 2])
            if abs(median - own) > AGREED_S:
                return running + median
        return running + own

    @property
    def confirmed(self) -> bool:
        """Whether enough peers have been heard to outvote this device's clock."""
        return len(self._theirs) > 1

    def may_understate(self, since: float) -> bool:
        """Whether more time may have passed since then than `now` shows."""
        if self._lost_at is None or since > self._lost_at or self.confirmed:
            return False
        return abs(self.error_s() - self._error_s) > AGREED_S

    def error_s(self) -> float:
        error_s = self.now() - self._wall_time()
        return float(round(error_s)) if abs(error_s) > AGREED_S else 0.0

    def memory(self) -> ClockMemory:
        return ClockMemory(
            self.error_s() if self.confirmed else self._error_s, float(int(self.now()))
        )
