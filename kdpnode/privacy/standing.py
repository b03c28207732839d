"""Standing filters: once asked, a question's tiles are kept fresh whether anyone asks or not.

The provider then sees a timetable in place of the queries. Only heads and those next in line
hold the list; a relay, who knows who asks, never does. The charter's questions stand unasked, and
need no list.
"""

from contextlib import suppress
from math import ceil, inf
from typing import NoReturn

import trio

from kdpnode.errors import KdpError
from kdpnode.identity.certificates import Credential
from kdpnode.overlay.ring import Ring
from kdpnode.privacy.mechanism import MechanismContext
from kdpnode.privacy.rules import may_head
from kdpnode.privacy.search import Group
from kdpnode.privacy.stand_ins import CohortGroup
from kdpnode.tasks import Alarm, gather
from kdpnode.wire.limits import MAX_STANDING
from kdpnode.wire.queries import Question, Standing
from kdpnode.wire.rings import Member, View

HEIRS = 3  # The list is lost only if the head and this many after it fail together.


class StandingFilters:
    def __init__(self, context: MechanismContext, ring: Ring, group: CohortGroup) -> None:
        self._charter = context.charter
        self._ring = ring
        self._state = ring.state
        self._group = group
        self._search = context.search
        self._timing = context.timing
        self._ends: dict[Question, float] = {}
        self._told: list[bytes] = []
        self._alarm = Alarm()
        ring.state.on_change.append(self._on_change)
        ring.head.on_handover.append(self._on_handover)
        ring.state.peers.handle(Standing, self._on_standing)

    def questions(self) -> list[Question]:
        return list(dict.fromkeys([*self._charter().standing, *self._asked_lately()]))

    def _asked_lately(self) -> list[Question]:
        now = trio.current_time()
        self._ends = {question: end for question, end in self._ends.items() if end > now}
        return list(self._ends)

    def asked(self, question: Question) -> None:
        """Let a question stand for a day at least."""
        now, day_s = trio.current_time(), self._timing.standing_s
        end = max(self._ends.get(question, now), now)
        if end < now + day_s and question not in self._charter().standing:
            # Whole days, so that the timetable's end does not tell when the last query was.
            self._extend(question, end + day_s * ceil((now + day_s - end) / day_s))

    def _extend(self, question: Question, end: float) -> None:
        if end > self._ends.get(question, -inf) + self._timing.timetable_s:
            self._ends[question] = end
            if len(self._ends) > MAX_STANDING:
                del self._ends[min(self._ends, key=self._ends.__getitem__)]
            self._told = []
            self._tell_heirs()
            self._alarm.ring()

    async def run(self) -> NoReturn:
        timing = self._timing
        tick_at = recheck_at = trio.current_time()
        while True:
            await self._alarm.wait(tick_at - trio.current_time() if self._state.headed else inf)
            await self._ring.head.wait_confirmed()
            view, now = self._state.headed, trio.current_time()
            # Only a tick renews tiles early. A query may ring the alarm, and must not move them.
            if tick := now >= tick_at:
                tick_at += timing.timetable_s * (1 + (now - tick_at) // timing.timetable_s)
            if recheck := tick and now >= recheck_at:
                recheck_at = now + timing.stand_in_s
            if view and self.questions() and not self._state.rules.too_small(view):
                with trio.move_on_after(timing.search_s):
                    group = await self._group.of(view, recheck=recheck)
                    await self._refresh(group, timing.refresh_age_s if tick else timing.tile_life_s)
            elif recheck:
                self._group.forget()

    async def _refresh(self, group: Group, max_age_s: float) -> None:
        async def refresh(question: Question) -> None:
            with suppress(KdpError):  # The cache has logged it, and the next round tries again.
                await self._search.refresh(question, group, max_age_s)

        await gather(refresh, self.questions())

    def _tell(self, members: list[Member]) -> None:
        now = trio.current_time()
        if listed := tuple((q, self._ends[q] - now) for q in self._asked_lately()):
            for member in members:
                self._state.peers.notify(member.contact, Standing(listed))

    def _tell_heirs(self) -> None:
        if view := self._state.headed:
            heirs = may_head(view.members)[1 : 1 + HEIRS]
            self._tell([heir for heir in heirs if heir.id not in self._told])
            self._told = [heir.id for heir in heirs]

    def _on_handover(self, view: View) -> None:
        self._tell(may_head(view.members)[:1])

    def _on_change(self, before: View | None) -> None:
        view, me = self._state.view, self._state.me.id
        if self._state.headed:
            self._tell_heirs()
            self._alarm.ring()
        elif before and before.head.id == me:
            self._told = []
            self._group.forget()
            self._search.forget()
        if view and view.head.id != me and (before is None or before.head.id != view.head.id):
            self._on_handover(view)  # The new head may come from a cohort with another list.

    def _on_standing(self, sender: Credential, message: Standing) -> None:
        if sender.role == self._state.me.role == "head":
            now, longest_s = trio.current_time(), 2 * self._timing.standing_s
            for question, left_s in message.questions:
                self._extend(question, now + min(left_s, longest_s))
