"""Chord's fix_fingers, by rank: finger i is finger i−1's own finger i−1, 2^i clusters ahead.

Anchors crowd into a sliver of the key space, where fingers by key distance would nearly all
point at one cluster.
"""

from math import inf
from typing import NoReturn

import trio
from msgspec.structs import replace

from kdpnode.overlay.head import Head
from kdpnode.overlay.keys import between
from kdpnode.overlay.neighbours import Neighbours
from kdpnode.overlay.state import RingState
from kdpnode.overlay.views import NEAR_FINGERS
from kdpnode.tasks import Alarm, backoff
from kdpnode.wire.limits import MAX_FINGERS
from kdpnode.wire.rings import Pointer, View


class Fingers:
    def __init__(self, state: RingState, head: Head, ask: Neighbours) -> None:
        self._state = state
        self._head = head
        self._ask = ask
        self._alarm = Alarm()

    async def run(self) -> NoReturn:
        soon_s, period_s = self._state.timing.fingers_s, self._state.timing.stabilise_s
        delays = backoff(soon_s, period_s)
        while True:
            if await self._alarm.wait(next(delays) if self._with_far_fingers() else inf):
                # Ranks have shifted, and the clusters ahead need a moment to catch up.
                delays = backoff(soon_s, period_s)
                await trio.sleep(next(delays))
            if view := self._with_far_fingers():
                far = await self._far_fingers(view)
                if far is not None and (view := self._with_far_fingers()):
                    fingers = view.fingers[:NEAR_FINGERS] + far
                    if fingers != view.fingers:
                        self._head.commit(replace(view, fingers=fingers))

    def _with_far_fingers(self) -> View | None:
        view = self._state.headed
        return view if view and len(view.fingers) >= NEAR_FINGERS else None

    async def _far_fingers(self, view: View) -> tuple[Pointer, ...] | None:
        """Return None if one on the way is gone: the old fingers serve until it is replaced."""
        fingers = list(view.fingers[:NEAR_FINGERS])
        while len(fingers) < MAX_FINGERS:
            last, rank = fingers[-1], len(fingers) - 1
            report = await self._ask.describe(last)
            if report is None or report.view.start != last.start:
                return None
            fingers[-1] = report.view.pointer
            theirs = report.view.fingers
            if len(theirs) <= rank or not between(last.start, theirs[rank].start, view.start):
                break
            fingers.append(theirs[rank])
        return tuple(fingers[NEAR_FINGERS:])

    def view_changed(self, before: View | None) -> None:
        if view := self._with_far_fingers():
            last = NEAR_FINGERS - 1
            if (
                before is None
                or before.head != view.head
                or [p.start for p in before.fingers[last:]]
                != [p.start for p in view.fingers[last:]]
            ):
                self._alarm.ring()
