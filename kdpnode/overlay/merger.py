"""Hand a cluster that has grown too small to a neighbour, and take in such clusters."""

import logging
from contextlib import suppress
from typing import NoReturn

import trio

from kdpnode.identity.certificates import Credential
from kdpnode.overlay import views
from kdpnode.overlay.disclosure import without_anchors
from kdpnode.overlay.head import Head
from kdpnode.overlay.neighbours import Neighbours
from kdpnode.overlay.state import RingState
from kdpnode.tasks import Alarm, backoff
from kdpnode.transport.channel import CallFailed, Declined
from kdpnode.wire.limits import MAX_MEMBERS
from kdpnode.wire.links import Ok
from kdpnode.wire.rings import Merge, View

log = logging.getLogger(__name__)


class Merger:
    def __init__(self, state: RingState, head: Head, neighbours: Neighbours) -> None:
        self._state = state
        self._head = head
        self._neighbours = neighbours
        self._alarm = Alarm()
        self._offered_to: bytes | None = None
        state.peers.handle(Merge, self._on_merge, state.name)

    def _too_small(self) -> View | None:
        view = self._state.headed
        return view if view and not view.alone and self._state.rules.too_small(view) else None

    async def run(self) -> NoReturn:
        while True:
            await self._alarm.wait()
            for delay_s in backoff(0.03, 0.5):
                await trio.sleep(delay_s * self._state.random.uniform(0.5, 1.5))
                if not (view := self._too_small()):
                    break
                if self._head.confirmed:
                    await self._offer(view)

    async def _offer(self, began: View) -> None:
        state = self._state
        neighbour = began.successors[0] if views.merges_upward(began) else began.predecessor
        if neighbour is None:
            return
        # A true neighbour without followers is too small as well, and makes an offer of its own.
        if len(began.members) > 1 and not await self._neighbours.witness(neighbour):
            return
        view = self._too_small()
        if view is None or view.term != began.term:
            return
        self._offered_to = neighbour.head.id
        with suppress(CallFailed):
            offer = Merge(state.name, without_anchors(view, state.rules))
            await state.peers.call(neighbour.head, offer, Ok)
            if state.headed and state.headed.start == view.start:
                self._head.dissolve(neighbour)
        self._offered_to = None

    def _on_merge(self, sender: Credential, message: Merge) -> None:
        state, offer = self._state, without_anchors(message.view, self._state.rules)
        view = state.headed
        if view is None or offer.head.id != sender.id or not self._head.confirmed:
            raise Declined("not from one head to another")
        # Of two clusters that offer themselves to each other, the higher id takes both.
        if self._offered_to and not (self._offered_to == sender.id < state.me.id):
            raise Declined("this cluster is merging too")
        if not views.sound(offer, state.rules) or not all(
            state.admits(m) for m in offer.members if m.key
        ):
            raise Declined("the roster is malformed")
        both = views.merged(view, offer)
        adjacent = sender.id in (p.head.id for p in (view.predecessor, *view.successors[:1]) if p)
        if both is None or not adjacent or len(both.members) > MAX_MEMBERS:
            raise Declined("not a neighbour with room")
        log.info("%s: taking in %d members in term %d", state.name, len(offer.members), view.term)
        state.counters[f"{state.name}_merges_total"] += 1
        self._head.commit(both)

    def review(self) -> None:
        """Look now at whether the cluster should merge."""
        if self._too_small():
            self._alarm.ring()
