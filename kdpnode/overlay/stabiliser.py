"""Keep a cluster between its true neighbours, as in Zave's corrected Chord.

A cluster is one Chord node, placed at its `start`. Its range ends where its first live successor
starts, so the same steps close the gap that a dead cluster leaves, trim an overlap, and zip
together two rings that have met.
"""

from math import inf
from typing import NoReturn

from msgspec.structs import replace

from kdpnode.identity.certificates import Credential
from kdpnode.overlay import views
from kdpnode.overlay.head import Head
from kdpnode.overlay.keys import between, clockwise
from kdpnode.overlay.lookup import Lookup
from kdpnode.overlay.neighbours import Neighbours, Report
from kdpnode.overlay.state import RingState
from kdpnode.tasks import Alarm, backoff, first_answer
from kdpnode.wire.rings import Find, Meet, Nudge, Pointer, Precede, View

RETRY_S = 0.1
HEAD_START_S = 1.0  # Time to try all contacts of a pointer, before the next pointer is tried too.


class Stabiliser:
    def __init__(self, state: RingState, head: Head, lookup: Lookup, ask: Neighbours) -> None:
        self._state = state
        self._head = head
        self._lookup = lookup
        self._ask = ask
        self._peers = state.peers
        self._alarm = Alarm()
        state.peers.handle(Nudge, lambda *_: self._alarm.ring(), state.name)
        state.peers.handle(Precede, self._on_precede, state.name)
        state.peers.handle(Meet, self._on_meet, state.name)

    async def run(self) -> NoReturn:
        period_s = self._state.timing.stabilise_s
        retries = backoff(RETRY_S, period_s)
        while True:
            await self._head.wait_confirmed()
            view = self._state.headed
            if view is None or view.alone:
                rang = await self._alarm.wait(inf)
            else:
                settled = await self._stabilise(view)
                rang = await self._alarm.wait(period_s if settled else next(retries)) or settled
            if rang:
                retries = backoff(RETRY_S, period_s)

    async def _stabilise(self, began: View) -> bool:
        """Return whether the successor's head agrees that it is."""
        best = await self._first_live_successor(began)
        view = self._state.headed
        if view is None or view.term != began.term:
            return False
        if best is None:
            self._head.commit(views.alone(view))
            return True
        self._adopt(view, best.view)
        return best.first_hand and best.view.predecessor == view.pointer

    async def _first_live_successor(self, view: View) -> Report | None:
        known = [*view.successors, *view.fingers, *filter(None, [view.predecessor])]
        reports: list[Report] = []

        async def confirm(pointer: Pointer) -> bool | None:
            """A peer that has moved leads to a live cluster too, but perhaps a distant one."""
            if report := await self._describe_other(pointer):
                reports.append(report)
            return (report and report.view.start == pointer.start) or None

        await first_answer(confirm, list(dict.fromkeys(known)), HEAD_START_S)
        best = min(reports, key=lambda r: clockwise(view.start, r.view.start), default=None)
        # Chord's stabilize: a cluster between ours and the successor is the better successor.
        while best and (behind := best.view.predecessor) and behind.head.id != view.head.id:
            if between(best.view.start, behind.start, view.start):
                break
            closer = await self._describe_other(behind)
            if not closer or not between(view.start, closer.view.start, best.view.start):
                break
            best = closer
        return best

    async def _describe_other(self, pointer: Pointer) -> Report | None:
        """Describe a cluster that could be a neighbour. A rival or a loner is met instead.

        One that would take keys from this cluster needs a witness.
        """
        report, view = await self._ask.describe(pointer), self._state.headed
        if report and view and (report.view.alone or report.view.start == view.start):
            await self._meet(report.view)
            return None
        if report and view and view.owns(report.view.start) and not await self._upheld(report.view):
            return None
        return report

    async def _upheld(self, other: View) -> bool:
        """Whether this cluster may give up keys or members to `other`."""
        view = self._state.headed
        if view is None:
            return False
        return len(view.members) == 1 or await self._ask.witness(other.pointer) is not None

    def _adopt(self, view: View, successor: View) -> None:
        name = self._state.name
        if view.owns(successor.start) and view.successors:
            # The old successor must not be forgotten: it may be all that links two rings.
            old = view.successors[0]
            if views.landmarks(old)[0] not in views.landmarks(*successor.successors):
                self._peers.notify(successor.head, Meet(name, old))
        if successor.predecessor != view.pointer:
            self._peers.notify(successor.head, Precede(name, view.pointer))
        updated = views.followed_by(view, successor.pointer, successor.successors)
        if updated != view:
            self._head.commit(updated)

    async def _on_precede(self, sender: Credential, message: Precede) -> None:
        """Zave's rectify: take the sender for predecessor, unless a closer one is alive."""
        began, new = self._state.headed, message.cluster
        if began is None or new.head.id != sender.id:
            return
        if began.alone or new.start == began.start:
            await self.meet(new)
            return
        old = began.predecessor
        if old and old.head.id != sender.id:
            report = await self._ask.describe(old)
            if report and report.view.end == began.start and report.view.head.id != sender.id:
                new = await self._better_predecessor(report.view.pointer, new, began.start)
            elif between(old.start, new.start, began.start):
                self._peers.notify(old.head, Nudge(message.ring))
        view = self._state.headed
        if view and view.start == began.start and not view.alone and view.predecessor != new:
            self._head.commit(replace(view, predecessor=new))

    async def _better_predecessor(self, old: Pointer, new: Pointer, start: bytes) -> Pointer:
        """Of two living claimants take the closer, unless only the other has a witness."""
        best, other = (new, old) if between(old.start, new.start, start) else (old, new)
        if not await self._ask.witness(best) and await self._ask.witness(other):
            best, other = other, best
        self._peers.notify(other.head, Meet(self._state.name, best))
        return best

    async def _on_meet(self, sender: Credential, message: Meet) -> None:
        view = self._state.view
        if view and view.head.id != sender.id:
            await self.meet(message.cluster)

    async def meet(self, cluster: Pointer) -> None:
        """Bring a cluster that may be of another ring into this one, or this one into its."""
        state = self._state
        if state.headed:
            if report := await self._ask.describe(cluster):
                await self._meet(report.view)
        elif state.view:
            self._peers.notify(state.view.head, Meet(state.name, cluster))

    async def _meet(self, other: View) -> None:
        name, view = self._state.name, self._state.headed
        if view is None or (view.term > other.term and view.member(other.head.id)):
            return  # It may have been described just before this cluster took it in.
        rival = view.alone or other.alone or other.start == view.start
        if rival and views.strength(other) <= views.strength(view):
            self._peers.notify(other.head, Meet(name, view.pointer))
        elif not rival and len(view.members) == 1 and other.owns(view.start):
            self._yield_to(view, other)  # Its members have gone over already.
        elif rival or view.owns(other.start):
            upheld, latest = await self._upheld(other), self._state.headed
            if latest is None or latest.term != view.term:
                return
            if upheld and rival:
                self._yield_to(latest, other)
            elif upheld:
                self._adopt(latest, other)
            elif not rival and len(other.members) == 1:
                self._peers.notify(other.head, Meet(name, latest.pointer))  # It will yield.
        else:
            for owner in (await self._lookup.find(Find(name, (other.start,)))).views:
                if owner.head.id != other.head.id:
                    self._peers.notify(owner.head, Meet(name, other.pointer))

    def _yield_to(self, view: View, winner: View) -> None:
        for successor in view.successors[:1]:
            self._peers.notify(winner.head, Meet(self._state.name, successor))
        self._head.dissolve(winner.pointer)

    def view_changed(self, before: View | None) -> None:
        view = self._state.headed
        if view is None:
            return
        if before is None or before.stamp[:2] != view.stamp[:2]:
            self._alarm.ring()
        shown = views.landmarks(view.pointer, *view.successors)
        if view.predecessor and (
            before is None or shown != views.landmarks(before.pointer, *before.successors)
        ):
            self._peers.notify(view.predecessor.head, Nudge(self._state.name))

    def peer_lost(self, peer: bytes) -> None:
        view = self._state.headed
        if view and view.successors and view.successors[0].head.id == peer:
            self._alarm.ring()
