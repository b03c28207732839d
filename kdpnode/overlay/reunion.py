"""Find peers that are in another ring, so that rings which formed apart can merge.

A peer is in this ring if its lookup of our cluster's start finds our cluster.
"""

from collections.abc import Sequence
from contextlib import suppress
from math import inf
from typing import NoReturn

import trio

from kdpnode.overlay.keys import ZERO
from kdpnode.overlay.ring import Ring
from kdpnode.tasks import backoff, gather
from kdpnode.transport.channel import Declined, Unreachable
from kdpnode.wire.links import Contact
from kdpnode.wire.rings import Find, Found, Meet, View

SOON_S = 0.5
SLOWEST_S = 60.0  # A member's retries slow to this, and a head picks a peer to check this often.
BATCH = 3  # Peers that a head retries in each round. Other members retry one.


class Reunion:
    def __init__(self, rings: Sequence[Ring]) -> None:
        self._rings = rings
        self._state = rings[0].state
        self._peers = self._state.peers
        self._book = self._peers.book
        self._resting = False
        self._sample_at = trio.current_time() + SLOWEST_S
        for ring in rings:
            ring.state.on_change.append(self._on_change)

    async def run(self) -> NoReturn:
        delays = backoff(SOON_S, SLOWEST_S)
        while True:
            self._resting = not self._headed()
            if self._resting:
                wait_s = next(delays) if self._book.suspected else inf
            else:
                wait_s = min(next(delays), self._state.timing.reunion_s)
            if await self._book.suspicion_raised.wait(wait_s):
                self._resting, delays = False, backoff(SOON_S, SLOWEST_S)
                await trio.sleep(next(delays))
            if contacts := self._next_contacts():
                await gather(self._compare, contacts)

    def _headed(self) -> list[View]:
        return [view for ring in self._rings if (view := ring.state.headed)]

    def _on_change(self, _: object) -> None:
        if self._resting and self._headed():
            self._book.suspicion_raised.ring()

    def _next_contacts(self) -> list[Contact]:
        book, headed, linked = self._book, self._headed(), []
        if lone := next((view for view in headed if view.alone), None):
            # Whoever is not in a lone cluster is offline, or in another ring.
            self._suspect([c for c in book.remembered.values() if not lone.member(c.id)], BATCH)
            outsiders = [
                link.peer.id for link in self._peers.links() if not lone.member(link.peer.id)
            ]
            linked = [Contact(peer, "") for peer in outsiders[-BATCH:]]
        elif headed and trio.current_time() > self._sample_at:
            # Rings can also part without any peer failing, so heads make spot checks.
            self._sample_at = trio.current_time() + SLOWEST_S
            self._suspect(list(book.remembered.values()), 1)
        return linked + book.next_suspected(BATCH if headed else 1)

    def _suspect(self, contacts: list[Contact], most: int) -> None:
        for contact in self._state.random.sample(contacts, min(len(contacts), most)):
            self._book.suspect(contact, urgent=False)

    async def _compare(self, contact: Contact) -> None:
        with suppress(Unreachable):
            shared = [await self._shares(ring, contact) for ring in self._rings]
            if all(shared):
                self._book.trust(contact)

    async def _shares(self, ring: Ring, contact: Contact) -> bool:
        """Whether `contact` is on `ring`. If it is on another, introduce the two."""
        name, view = ring.state.name, ring.state.view
        if view is None:
            return False
        ours = view.pointer
        if not ring.state.public:  # It must not say where it is, so it speaks of another cluster.
            found = await ring.lookup.find(Find(name, (ZERO,)))
            if not found.views:
                return False
            ours = found.views[0].pointer
        try:
            found = await self._peers.call(contact, Find(name, (ours.start,)), Found)
        except Declined:
            return False
        for owner in found.views[:1]:
            if owner.head.id == ours.head.id:
                return True
            self._peers.notify(owner.head, Meet(name, ours))
            await ring.stabiliser.meet(owner.pointer)
        return False
