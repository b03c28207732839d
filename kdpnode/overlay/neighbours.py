"""Ask what became of the cluster that a pointer names."""

from contextlib import suppress
from hashlib import sha256
from typing import NamedTuple

import trio

from kdpnode.identity.certificates import Credential
from kdpnode.overlay import detour
from kdpnode.overlay.state import RingState
from kdpnode.overlay.views import sound
from kdpnode.tasks import first_answer
from kdpnode.transport.channel import CallFailed, Declined
from kdpnode.wire.codec import Message, pack
from kdpnode.wire.links import ANYONE, Contact, Ok
from kdpnode.wire.rings import Describe, Pointer, View

MAX_KNOWN = 16
DETOUR_S = 0.5  # A dial that takes longer goes on, and serves the next attempt.


class Report(NamedTuple):
    view: View
    first_hand: bool  # From its head, rather than from a member that may be behind.


class Neighbours:
    def __init__(self, state: RingState) -> None:
        self._state = state
        self._known: dict[bytes, View] = {}  # By who gave it, oldest first.
        state.peers.handle(Describe, self._on_describe, state.name)

    async def describe(self, pointer: Pointer) -> Report | None:
        """Return the pointer's cluster or, failing that, one that its peers have moved to."""
        asked: set[bytes] = set()
        reports: list[Report] = []

        async def ask(contact: Contact) -> bool | None:
            if contact.id in asked or contact.id == self._state.me.id:
                return None
            asked.add(contact.id)
            with suppress(CallFailed):
                view = await self._view_of(contact)
                report = Report(view, view.head.id == contact.id)
                if self._believable(report):
                    reports.append(report)
                if await self._detour(contact, view.head):
                    asked.discard(view.head.id)
                await ask(view.head)
            return any(report.view.start == pointer.start for report in reports) or None

        await first_answer(ask, self._state.peers.likeliest_first(pointer.contacts))
        return max(
            reports, key=lambda r: (r.view.start == pointer.start, r.first_hand), default=None
        )

    async def witness(self, cluster: Pointer) -> View | None:
        """Return the view of a member that follows the pointer's head, in the same place.

        Any peer can claim to head any range. Nobody gives up keys, members or an anchor for such a
        claim alone.
        """
        state, head = self._state, cluster.head.id

        async def ask(contact: Contact) -> View | None:
            with suppress(CallFailed):
                view = await self._view_of(contact)
                agrees = (view.head.id, view.start) == (head, cluster.start)
                return view if agrees and sound(view, state.rules) else None
            return None

        members = (c for c in cluster.contacts if c.id not in (head, ANYONE))
        return await first_answer(ask, state.peers.likeliest_first(members))

    async def _view_of(self, peer: Contact) -> View:
        """Heads ask their neighbours every few seconds, and mostly nothing has changed."""
        known = self._known.pop(peer.id, None)
        request = Describe(self._state.name, _digest(known) if known else b"")
        reply = await self._state.peers.call(peer, request, Message)
        view = known if isinstance(reply, Ok) else reply
        if not isinstance(view, View):
            raise Declined("it replied with no view")
        if self._state.headed:
            self._known[peer.id] = view
            if len(self._known) > MAX_KNOWN:
                del self._known[next(iter(self._known))]
        return view

    async def _detour(self, member: Contact, head: Contact) -> bool:
        """Link through `member` with its head, if that could not be dialled."""
        peers = self._state.peers
        if peers.credential(head.id) or member.forwarder or head not in peers.book.suspected:
            return False
        with trio.move_on_after(DETOUR_S):
            return await detour.dial(peers, detour.through(member, head)) is not None
        return False

    def _believable(self, report: Report) -> bool:
        """Hearsay may keep a neighbour in place through its election, but never costs us keys."""
        state = self._state
        if report.view.head.id == state.me.id or not sound(report.view, state.rules):
            return False
        return report.first_hand or not (state.view and state.view.owns(report.view.start))

    def _on_describe(self, sender: Credential, request: Describe) -> View | None:
        view = self._state.shown_to_anyone()
        return None if request.known == _digest(view) else view


def _digest(view: View) -> bytes:
    return sha256(pack(view)).digest()[:8]
