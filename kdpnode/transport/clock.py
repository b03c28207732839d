"""The network's time, by which tiles are dated and aged on devices whose own clocks may be wrong.

It is the median of this device's clock and those of the peers that it has met lately. Between
readings it runs on trio's clock, which counts sleep and is never set. So every clock is held here
as an offset from trio's.
"""

from collections.abc import Callable, Container

import trio
from msgspec import Struct

MAX_PEERS = 16
AGREED_S = 10.0  # A peer's reading is late by the link's delay, so its own clock wins within this.
MAX_AHEAD_S = 120.0  # What is dated later than this was dated by a wrong clock.
MAX_FOLLOWED_S = 3600.0  # How far one peer alone can put this device's time forward.


class ClockMemory(Struct, frozen=True):
    """What lets a restart with no peers carry on."""

    error_s: float = 0.0  # The network's time less this device's.
    last_seen: float = 0.0


class NetworkClock:
    def __init__(self, wall_time: Callable[[], float], memory: ClockMemory) -> None:
        self._wall_time = wall_time
        self._error_s = memory.error_s
        self._peers: dict[bytes, float] = {}
        self._theirs: list[float] = []
        self._reviewed = wall_time() - trio.current_time()
        self._some_clock_was_set = False
        wall = wall_time() + memory.error_s
        # The clock has gone back since the last run, so nobody can say how long ago that was.
        self._lost_at = memory.last_seen if wall < memory.last_seen - AGREED_S else None
        self._floor = (self._lost_at or wall) - trio.current_time()

    def reading(self) -> float:
        """Return what this device tells its peers: its own clock, uncorrected."""
        return max(0.0, self._wall_time())

    def hear(self, peer: bytes, time: float, *, was_set: bool = False) -> None:
        self._some_clock_was_set |= was_set
        self._peers.pop(peer, None)
        self._peers[peer] = time - trio.current_time()
        if len(self._peers) > MAX_PEERS:
            del self._peers[next(iter(self._peers))]
        self._take_readings()

    def review(self, linked: Container[bytes]) -> bool:
        """Return whether this device's clock has been set since the last call."""
        before, self._reviewed = self._reviewed, self._wall_time() - trio.current_time()
        if was_set := abs(self._reviewed - before) > AGREED_S:
            self._error_s = 0.0
        if was_set or self._some_clock_was_set:
            # Those with no link may have been set too, as after a power cut, and could not say so.
            self._peers = {peer: offset for peer, offset in self._peers.items() if peer in linked}
            self._some_clock_was_set = False
            self._take_readings()
        return was_set

    def _take_readings(self) -> None:
        self._theirs = sorted(self._peers.values())
        if (agreed := self._agreed(self._wall_time() - trio.current_time())) is not None:
            self._floor = agreed

    def _agreed(self, own: float) -> float | None:
        count = len(self._theirs)
        if count > 1:  # The median of all readings, and of two middle ones the nearer to its own.
            agreed = min(max(own, self._theirs[count // 2 - 1]), self._theirs[(count + 1) // 2])
        elif count and abs(self._theirs[0] - own) <= MAX_FOLLOWED_S:
            agreed = max(own, self._theirs[0])  # Both choose alike, and no tile grows younger.
        else:
            return None
        return agreed if abs(agreed - own) > AGREED_S else own

    def now(self) -> float:
        """Return seconds since 1970."""
        running = trio.current_time()
        own = self._wall_time() - running
        if (agreed := self._agreed(own)) is not None:
            return running + agreed
        # Alone, a device believes a step forward and never one back, so that no tile grows younger.
        return running + max(self._floor, own + self._error_s)

    def time_of_day(self) -> float:
        """Return the likeliest time, as for opening hours. `now` errs on the side of later."""
        return self.now() if self.confirmed else self._wall_time() + self._error_s

    @property
    def confirmed(self) -> bool:
        """Whether enough peers have been heard to outvote this device's clock."""
        return len(self._theirs) > 1

    def is_ahead(self, time: float) -> bool:
        return time > self.now() + MAX_AHEAD_S

    def may_understate(self, earliest: float, latest: float, now: float) -> bool:
        """Whether more time may have passed than `now` shows, since either of two dates."""
        if latest > now and self.is_ahead(latest):
            return True
        if self._lost_at is None or earliest > self._lost_at or self.confirmed:
            return False
        return abs(self.error_s() - self._error_s) > AGREED_S

    def error_s(self) -> float:
        error_s = self.now() - self._wall_time()
        return float(round(error_s)) if abs(error_s) > AGREED_S else 0.0

    def memory(self) -> ClockMemory:
        settled = self.confirmed or (self._theirs and not self.error_s())
        return ClockMemory(self.error_s() if settled else self._error_s, float(int(self.now())))
