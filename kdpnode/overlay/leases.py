"""A head's record of who follows it.

A lease comes only from hearing a member directly, so a new head starts with none. The members that
it has inherited are *awaited*: they may still be finding out that their old head is gone.
"""

from math import inf

import trio

from kdpnode.overlay.state import RingState
from kdpnode.wire.rings import Member, View

ELECTION_S = 12.0  # From a member's ping of a silent head to its first word with the next.
REJOIN_S = 3.0  # How long one takes to come that knows its old head is gone.


class Leases:
    def __init__(self, state: RingState) -> None:
        self._state = state
        self._ends: dict[bytes, float] = {}
        self.awaited: dict[bytes, float] = {}  # Until when.

    def holds(self, peer: bytes) -> bool:
        return self._ends.get(peer, -inf) > trio.current_time()

    def holders(self, view: View) -> list[Member]:
        now, ends = trio.current_time(), self._ends
        return [m for m in view.members[1:] if m.key and ends.get(m.id, -inf) > now]

    def renew(self, view: View, peer: bytes) -> None:
        self._ends[peer] = self._state.lease_end(view, peer)
        self.awaited.pop(peer, None)

    def end(self, peer: bytes) -> bool:
        """Return whether there was a lease to end."""
        return self._ends.pop(peer, None) is not None

    def end_all(self) -> None:
        self._ends.clear()

    def expect(self, peer: bytes, within_s: float) -> None:
        if peer in self.awaited:
            self.awaited[peer] = trio.current_time() + within_s

    def follow(self, view: View | None, before: View | None) -> None:
        """Match the roster of `view`. Both views are None unless this peer heads them."""
        listed = [member.id for member in view.members[1:]] if view else []
        known = {member.id for member in before.members} if before else set()
        until = trio.current_time() + ELECTION_S
        self._ends = {peer: self._ends[peer] for peer in listed if peer in self._ends}
        self.awaited = {
            peer: self.awaited.get(peer, until)
            for peer in listed
            if peer in self.awaited or peer not in known
        }
        if view and (heir := view.heir) in self._ends:  # It is held to the heir's shorter lease.
            self._ends[heir] = min(self._ends[heir], self._state.lease_end(view, heir))
