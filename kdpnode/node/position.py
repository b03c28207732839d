"""The device's position: its age, its expiry, and the anchor that stands for it."""

from collections.abc import Callable
from dataclasses import dataclass
from math import inf
from typing import NoReturn

import trio

from kdpnode.errors import NoPosition
from kdpnode.geometry.sphere import Point
from kdpnode.tasks import Alarm


@dataclass(frozen=True, slots=True)
class Fix:
    position: Point
    source: str
    taken_at: float
    stale_at: float


class PositionTracker:
    def __init__(self, show: Callable[[Point | None], Point | None]) -> None:
        """`show` tells the rings of a position, or of the lack of one, and returns the anchor."""
        self._show = show
        self.fix: Fix | None = None
        self.anchor: Point | None = None
        self._alarm = Alarm()

    def move(self, position: Point, ttl_s: float | None, source: str) -> None:
        now = trio.current_time()
        self.fix = Fix(position, source, now, now + (inf if ttl_s is None else ttl_s))
        self.anchor = self._show(position)
        self._alarm.ring()

    def clear(self) -> None:
        self.fix, self.anchor = None, self._show(None)

    def show_again(self) -> None:
        """Work the anchor out anew, as after a change of the privacy radius."""
        if self.fix and self.anchor:
            self.anchor = self._show(self.fix.position)

    async def run(self) -> NoReturn:
        """Withdraw the anchor when the fix goes stale, so that the device stops counting."""
        while True:
            left_s = self.fix.stale_at - trio.current_time() if self.fix and self.anchor else inf
            if left_s > 0:
                await self._alarm.wait(left_s)
            else:
                self.anchor = self._show(None)

    def fresh(self) -> Fix:
        if self.fix is None:
            raise NoPosition(
                "this node has no position yet. Give it one with: kdp position LAT,LON"
            )
        if (now := trio.current_time()) >= self.fix.stale_at:
            raise NoPosition(
                f"the position from {self.fix.source} is stale: {now - self.fix.taken_at:.0f} s old"
            )
        return self.fix
