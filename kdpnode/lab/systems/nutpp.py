"""NUTPP-KDP: the paper's mechanism without UTPP, so that an ID is a rank among all users.

Any arrival or move then shifts the others' IDs. A token goes once round the ring, from head to
head, and each head tells its members their new ranks.
"""

from typing import TypeVar

import trio

from kdpnode.atlas.reading import Reading, Search
from kdpnode.geometry.sphere import Point
from kdpnode.identity.certificates import Credential
from kdpnode.lab.systems.nagdp import Kdp
from kdpnode.overlay.keys import ZERO, clockwise
from kdpnode.privacy.mechanism import MechanismContext
from kdpnode.privacy.paper import Paper
from kdpnode.schema import Query
from kdpnode.tasks import Alarm
from kdpnode.wire.codec import Message
from kdpnode.wire.links import Contact, Count

T = TypeVar("T")

TOKEN_S = 10.0  # After this, a token counts as lost.
SORTS = "full_sorts_total"


class Sort(Message, frozen=True):
    """The token. `rank` users come before the receiver's cluster."""

    mover: Contact
    rank: Count


class Ranked(Message, frozen=True):
    rank: Count


class Sorted(Message, frozen=True):
    """Tells the mover that the token has come round."""


class FullSort(Paper):
    def __init__(self, context: MechanismContext) -> None:
        super().__init__(context)
        self.rank: int | None = None
        self.sampled = True  # The lab lets most moves pass unsorted: each costs a message a user.
        self._due = False
        self._moved, self._done = Alarm(), trio.Event()
        self._lock = trio.Lock()
        context.peers.handle(Sort, self._on_sort)
        context.peers.handle(Ranked, lambda _, ranked: setattr(self, "rank", ranked.rank))
        context.peers.handle(Sorted, lambda *_: self._done.set())

    def show(self, position: Point | None) -> Point | None:
        if position != self.position and self.sampled:
            self._due = True
            self._moved.ring()
        return super().show(position)

    async def run(self) -> None:
        async with trio.open_nursery() as nursery:
            nursery.start_soon(super().run)
            while True:
                await self._moved.wait()
                await self._sort()

    async def ask(self, query: Query, search: Search[T]) -> Reading[T]:
        await self._sort()
        return await super().ask(query, search)

    async def _sort(self) -> None:
        async with self._lock:
            while self._due:
                state, peers = self.ring.state, self.context.peers
                while not state.current:
                    await state.changed.wait()
                position, self._done = self.position, trio.Event()
                with trio.move_on_after(TOKEN_S):
                    first = (await self.ring.owners([ZERO]))[ZERO]
                    self._send(first.head, Sort(peers.contact, 0))
                    await self._done.wait()
                    self.context.counters[SORTS] += 1
                    self._due = position != self.position

    def _send(self, contact: Contact, token: Sort) -> None:
        if contact.id == self.context.peers.me.id:
            self._on_sort(self.context.peers.me, token)
        else:
            self.context.peers.notify(contact, token)

    def _on_sort(self, sender: Credential, token: Sort) -> None:
        view, peers = self.ring.state.view, self.context.peers
        if view is None:
            return
        if not self.ring.state.headed:
            peers.notify(view.head, token)
            return
        if token.rank and view.owns(ZERO):
            self._finish(token.mover)
            return
        members = sorted(view.members, key=lambda member: clockwise(view.start, member.key))
        for rank, member in enumerate(members, token.rank):
            if member.id == peers.me.id:
                self.rank = rank
            peers.notify(member.contact, Ranked(rank))
        following = view.successors[0].head if view.successors else view.head
        self._send(following, Sort(token.mover, token.rank + len(members)))

    def _finish(self, mover: Contact) -> None:
        if mover.id == self.context.peers.me.id:
            self._done.set()
        self.context.peers.notify(mover, Sorted())


class Nutpp(Kdp):
    name = "nutpp"

    def mechanism(self, context: MechanismContext) -> FullSort:
        return FullSort(context)
