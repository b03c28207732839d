"""Find the cluster that owns this peer's key, and join it, or else start a ring.

Joining shows the head this peer's anchor. So the head must itself say that it owns the key, and one
of its members must agree. A peer with no followers is joined only if no other cluster is in sight.
"""

from contextlib import suppress
from dataclasses import dataclass, field

import trio
from msgspec.structs import replace
from trio.lowlevel import checkpoint_if_cancelled

from kdpnode.overlay import views
from kdpnode.overlay.keys import ZERO, between, clockwise
from kdpnode.overlay.neighbours import Neighbours
from kdpnode.overlay.state import RingState
from kdpnode.tasks import backoff, first_answer
from kdpnode.transport.channel import CallFailed, Declined
from kdpnode.wire.limits import MAX_HOPS
from kdpnode.wire.links import Contact
from kdpnode.wire.rings import Describe, Find, Found, Join, View

PATIENCE_S = 1.0  # How long a newcomer looks for a ring, or for a head with followers.
LAST_RESORT_S = 30.0  # After this, a head without followers will do in any case.
STALE_S = 2.0  # After a search this long, the head is asked again before it is shown an anchor.
MAX_ATTEMPTS = 9  # Contacts tried for one step of a walk.


@dataclass
class _Search:
    """What one round of asking every contact has shown."""

    scope: trio.CancelScope = field(default_factory=trio.CancelScope)
    ring_seen: bool = False
    leading: set[bytes | None] = field(default_factory=set)  # Heads said to have followers.
    unwitnessed: View | None = None


class Joiner:
    def __init__(self, state: RingState, neighbours: Neighbours) -> None:
        self._state = state
        self._peers = state.peers
        self._neighbours = neighbours
        self.asking: bytes | None = None  # The head that has been sent a `Join`.

    async def join(self) -> View:
        """Return this peer's first view of its new cluster."""
        state, began_at = self._state, trio.current_time()
        for delay_s in backoff(0.02, 1.0):
            contacts = self._peers.likeliest_first([*state.hints, *self._peers.book.everyone()])
            key, search, asked_at = state.me.key, _Search(), trio.current_time()
            owner = await self._owner(key, contacts, search)
            await checkpoint_if_cancelled()
            spent_s = trio.current_time() - began_at
            if owner is None and (last := search.unwitnessed):
                only = search.leading <= {last.head.id}
                owner = last if only or spent_s > LAST_RESORT_S else None
            if owner and trio.current_time() > asked_at + STALE_S:
                owner = await self._still_headed(owner.head)
            if owner and owner.owns(state.me.key) and (view := await self._enter(owner.head)):
                return view
            if not search.ring_seen and (not contacts or spent_s > PATIENCE_S):
                for contact in contacts:
                    self._peers.book.suspect(contact)
                view = View(ZERO, ZERO, 1, 0, (state.me,))
                return replace(view, members=state.rules.arrange(view))
            await trio.sleep(delay_s * state.random.uniform(0.5, 1.5))
        raise AssertionError

    async def _still_headed(self, head: Contact) -> View | None:
        view = None
        with suppress(CallFailed):
            view = await self._peers.call(head, Describe(self._state.name), View)
        await checkpoint_if_cancelled()
        return view if view and view.head.id == head.id else None

    async def _enter(self, head: Contact) -> View | None:
        state, self.asking = self._state, head.id
        try:
            view = await self._peers.call(head, Join(state.name, state.me), View)
        except CallFailed:
            return None
        finally:
            self.asking = None
        await checkpoint_if_cancelled()
        fits = view.head.id == head.id and view.member(state.me.id)
        return view if fits and views.sound(view, state.rules) else None

    async def _owner(self, key: bytes, contacts: list[Contact], search: _Search) -> View | None:
        async def ask(contact: Contact) -> View | None:
            try:
                said = await self._look_up(key, contact, search)
            except CallFailed:
                return None
            report = said and await self._neighbours.describe(said.pointer)
            if not report or not report.first_hand or not report.view.owns(key):
                return None
            witness = await self._neighbours.witness(report.view.pointer)
            if witness and witness.owns(key):
                return report.view
            if search.unwitnessed is None:
                search.unwitnessed = report.view
                search.scope.deadline = trio.current_time() + PATIENCE_S
            return None

        with search.scope:
            return await first_answer(ask, contacts)
        return None

    async def _look_up(self, key: bytes, contact: Contact, search: _Search) -> View | None:
        """Return what is said to be the cluster that owns `key`, starting from `contact`."""
        name = self._state.name
        if not self._state.rules.hides_members:
            return await self._find(contact, Find(name, (key,)), search)
        # The key says where this peer is, so it goes into no lookup. The peer walks the ring.
        try:
            view: View | None = await self._peers.call(contact, Describe(name), View)
        except Declined:
            view = await self._find(contact, Find(name, (ZERO,), pointers=True), search)
        for _ in range(MAX_HOPS):
            if view is None:
                break
            _record(search, view)
            if view.owns(key):
                return view
            view = await self._step_towards(key, view)
        return None

    async def _find(self, contact: Contact, request: Find, search: _Search) -> View | None:
        view = next(iter((await self._peers.call(contact, request, Found)).views), None)
        _record(search, view)
        return view

    async def _step_towards(self, key: bytes, view: View) -> View | None:
        """Return the view of a cluster that is closer to `key`, as in Chord's find_predecessor."""

        def closer(start: bytes) -> bool:
            return start == key or between(view.start, start, key)

        async def ask(contact: Contact) -> View | None:
            with suppress(CallFailed):
                theirs = await self._peers.call(contact, Describe(self._state.name), View)
                return theirs if theirs.owns(key) or closer(theirs.start) else None
            return None

        known = {p.start: p for p in (view.predecessor, *view.fingers, *view.successors) if p}
        starts = sorted(filter(closer, known), key=lambda s: clockwise(view.start, s), reverse=True)
        contacts = self._peers.likeliest_first(c for s in starts for c in known[s].contacts)
        return await first_answer(ask, contacts[:MAX_ATTEMPTS])


def _record(search: _Search, view: View | None) -> None:
    """Record a contact's answer. One with no view means that its ring is being repaired."""
    search.ring_seen = True
    if view is None or len(view.members) > 1:
        search.leading.add(view.head.id if view else None)
