"""What one peer believes about its place on one ring."""

from collections import Counter
from collections.abc import Callable
from random import Random

import trio
from msgspec.structs import replace

from kdpnode.overlay import disclosure
from kdpnode.overlay.rules import RingTiming, Rules
from kdpnode.transport.channel import Declined
from kdpnode.transport.peers import Peers
from kdpnode.wire.limits import POINTER_CONTACTS
from kdpnode.wire.links import Contact
from kdpnode.wire.rings import Member, Pointer, View


class RingState:
    """Shared by the ring's tasks. After any `await`, the view may be another."""

    def __init__(
        self, rules: Rules, peers: Peers, timing: RingTiming, random: Random, me: Member
    ) -> None:
        self.name = rules.name
        self.rules = rules
        self.peers = peers
        self.timing = timing
        self.random = random
        self.counters: Counter[str] = Counter()
        self.me = me  # The entry that this peer wants in its roster.
        self.view: View | None = None
        self.listed: Member | None = None  # The entry that it has.
        self.updating = False  # A new entry is on its way to the head.
        self.resized_at = 0.0  # When the cluster last changed its size or its term.
        self._lease_ends_at = 0.0
        self.hints: list[Contact] = []  # Whom to ask first when it has no cluster.
        self.changed = trio.Event()  # Replaced each time that it is set.
        self.on_change: list[Callable[[View | None], None]] = []  # Given the view before.

    @property
    def headed(self) -> View | None:
        """The view, if this peer is its head."""
        view = self.view
        return view if view and view.head.id == self.me.id else None

    @property
    def current(self) -> bool:
        """Whether the head has this peer's present entry."""
        listed, me = self.listed, self.me
        if listed is None or self.updating:
            return False
        return replace(listed, seat=None) == me

    def view_or_decline(self) -> View:
        """Return the view, for a handler that can do nothing without one."""
        if self.view is None:
            raise Declined("this peer has no cluster")
        return self.view

    @property
    def public(self) -> bool:
        """Whether anyone may learn which cluster this peer is in. Pointers show the first few."""
        view = self.view
        if view is None or not self.rules.hides_members:
            return True
        return view.rank(self.me.id) < POINTER_CONTACTS

    def shown_to(self, peer: bytes) -> View:
        """Return as much of the view as `peer` may see, or decline."""
        view = self.view_or_decline()
        if view.member(peer):
            return disclosure.for_members(view, self.rules)(peer)
        return self.shown_to_anyone()

    def shown_to_anyone(self) -> View:
        view = self.view_or_decline()
        if not self.public:
            raise Declined("this peer does not say which cluster it is in")
        return disclosure.for_outsider(view, self.rules)

    def admits(self, member: Member) -> bool:
        """Whether the fields of an entry agree with one another."""
        key = self.rules.key_for(member.id, member.anchor)
        return (member.key, member.placed) == (key, member.anchor is not None)

    def ping_interval_s(self, view: View, peer: bytes) -> float:
        return self.timing.watch_s if peer == view.heir else self.timing.ping_s

    def lease_end(self, view: View, peer: bytes) -> float:
        """Return when a lease that is given now ends."""
        return trio.current_time() + self.ping_interval_s(view, peer) + self.timing.lease_slack_s

    @property
    def silent_s(self) -> float:
        """How long ago this peer's own lease ended."""
        return trio.current_time() - self._lease_ends_at

    def heard_from_head(self) -> None:
        if self.view:
            self._lease_ends_at = self.lease_end(self.view, self.me.id)

    def want(self, me: Member) -> None:
        if me != self.me:
            self.me = me
            self._announce(self.view)

    def install(self, view: View) -> None:
        before, self.view = self.view, view
        self.listed = view.member(self.me.id)
        if before is None or before.head.id != view.head.id:
            self.heard_from_head()
        known = [member.contact for member in before.members] if before else []
        listed = [member.contact for member in view.members]
        if before is None or (before.term, before.size) != (view.term, view.size):
            self.resized_at = trio.current_time()
        if listed != known:
            old = {self.me.contact, *known}
            seen = listed if before else [*(pointer.head for pointer in view.fingers), *listed]
            self.peers.book.remember(c for c in seen if c not in old and c.id != self.me.id)
        self._announce(before)

    def lose(self, hint: Pointer | None = None) -> None:
        """Leave this peer without a cluster, so that it joins one anew."""
        before, self.view, self.listed = self.view, None, None
        pointers = [hint, before.pointer, *before.successors] if before else [hint]
        self.hints = [contact for pointer in pointers if pointer for contact in pointer.contacts]
        self._announce(before)

    def end_update(self) -> None:
        """The head's new view may have come before its reply, so no other wakes those who wait."""
        if self.updating:
            self.updating = False
            self._wake()

    def _wake(self) -> None:
        self.changed.set()
        self.changed = trio.Event()

    def _announce(self, before: View | None) -> None:
        self._wake()
        for callback in self.on_change:
            callback(before)
