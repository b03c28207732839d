"""The head's side of a cluster: it alone writes the view, and it holds the members' leases.

A member whose lease lapses, or whose link closes, stops counting at once and is *checked*: handed
the view in a call. It is dropped only if that fails. A member that a new head has not heard from is
told to check on its old head, and is dropped unless it then comes over.
"""

import logging
from collections.abc import Iterable, Sequence
from math import inf
from typing import NoReturn

import trio
from msgspec.structs import replace

from kdpnode.identity.certificates import Credential
from kdpnode.overlay import disclosure, views
from kdpnode.overlay.leases import REJOIN_S, Leases
from kdpnode.overlay.state import RingState
from kdpnode.tasks import Alarm
from kdpnode.transport.channel import CallFailed, Declined, Unreachable
from kdpnode.wire.limits import MAX_MEMBERS
from kdpnode.wire.links import Ok
from kdpnode.wire.rings import (
    Evict,
    Join,
    Leave,
    Member,
    Nudge,
    Ping,
    Pointer,
    Publish,
    Suspect,
    View,
)

log = logging.getLogger(__name__)

SUMMON_S = 0.5  # Most members come to a new head unasked, within this.


class Head:
    def __init__(self, state: RingState) -> None:
        self._state = state
        self._peers = state.peers
        self._leases = Leases(state)
        self._checking: set[bytes] = set()
        self._alarm = Alarm()
        self._ticked = trio.Event()
        self._ticked_at = self._publish_at = self._rotate_at = inf
        state.peers.handle(Join, self._on_join, state.name)
        state.peers.handle(Ping, self._on_ping, state.name)
        state.peers.handle(Leave, self._on_leave, state.name)

    def leased(self) -> list[Member]:
        """Return the whole entries of the members that follow this head, its own first."""
        view, now = self._state.headed, trio.current_time()
        if view is None or not view.members[0].key or self._overslept(now):
            return []
        return [view.members[0], *self._leases.holders(view)]

    @property
    def confirmed(self) -> bool:
        """Whether this peer may speak for its cluster: some member, if any is left, agrees."""
        view = self._state.headed
        return view is not None and len(self.leased()) >= min(2, len(view.members))

    def review(self) -> None:
        """Look now at whether the cluster should split."""
        self._alarm.ring()

    async def wait_confirmed(self) -> None:
        """Return once this peer is confirmed, or is no head."""
        while self._state.headed and not self.confirmed:
            await self._ticked.wait()

    async def run(self) -> NoReturn:
        async with trio.open_nursery() as nursery:
            while True:
                if self._state.headed:
                    self._tick(nursery)
                self._ticked.set()
                self._ticked = trio.Event()
                wait_s = min(self._state.timing.tick_s, self._publish_at - trio.current_time())
                await self._alarm.wait(wait_s if self._state.headed else inf)
        raise AssertionError

    def _tick(self, nursery: trio.Nursery) -> None:
        state, now = self._state, trio.current_time()
        if self._overslept(now):
            log.info("%s: woke from sleep; asking the members who is head", state.name)
            self._leases.end_all()
        self._ticked_at = now
        if (view := state.headed) and (cut := state.rules.cut(view, self.leased())):
            log.info(
                "%s: splitting %d members in term %d", state.name, len(view.members), view.term
            )
            state.counters[f"{state.name}_splits_total"] += 1
            self.commit(*views.link_halves(*views.halves(view, cut, state.rules)))
            self._alarm.ring()  # A half may be due to split again.
        if (view := state.headed) and now >= self._rotate_at and self.confirmed:
            self._rotate(view)
        if view := state.headed:
            if now >= self._publish_at:
                self._publish_at = inf
                self._publish(view, view.members[1:])
            for member in view.members[1:]:
                if not self._leases.holds(member.id) and member.id not in self._checking:
                    self._checking.add(member.id)
                    nursery.start_soon(self._check, member)

    def _overslept(self, now: float) -> bool:
        timing = self._state.timing
        return now - self._ticked_at > timing.tick_s + timing.lease_slack_s

    def _rotate(self, view: View) -> None:
        self._rotate_at = trio.current_time() + self._state.timing.rotation_s
        self.commit(replace(view, members=(*view.members[1:], view.members[0])))

    async def _check(self, member: Member) -> None:
        state, peer = self._state, member.id
        try:
            if peer in self._leases.awaited:
                await self._await(member)
            elif (view := state.headed) and view.member(peer):
                await self._peers.call(
                    member.contact, Publish(state.name, state.shown_to(peer)), Ok
                )
                self._renew(peer)
        except CallFailed as error:
            if (view := state.headed) and view.member(peer) and not self._leases.holds(peer):
                log.info("%s: dropping %s: %s", state.name, peer.hex(), error)
                self.commit(views.without(view, peer))
        finally:
            self._checking.discard(peer)

    async def _await(self, member: Member) -> None:
        """Return once an inherited member has come over, and raise if it does not."""
        state = self._state
        await trio.sleep(SUMMON_S)
        if member.id in self._leases.awaited and member.contact.address:
            try:
                theirs = await self._peers.call(member.contact, Suspect(state.name), View)
                coming = theirs.member(state.me.id) is not None
            except Declined:
                coming = False
            if not coming:
                self._leases.expect(member.id, REJOIN_S)
        while member.id in self._leases.awaited:
            if trio.current_time() > self._leases.awaited[member.id]:
                raise Unreachable("it has not come over to this head")
            await self._ticked.wait()

    def _renew(self, peer: bytes) -> None:
        if view := self._state.headed:
            if not self._leases.holds(peer):
                self._alarm.ring()  # A split may have been waiting for this lease.
            self._leases.renew(view, peer)

    def commit(self, *drafts: View) -> None:
        """Make `drafts` (two, for a split) the next view, and tell whom it concerns.

        This one path also hands over: if another member comes first in the succession, it is the
        head from the moment that the view reaches it.
        """
        state, before = self._state, self._state.view
        assert before is not None
        finished = [
            view for draft in drafts if (view := views.next_view(draft, before, state.rules))
        ]
        mine = next((view for view in finished if view.member(state.me.id)), None)
        hint = (mine or next(iter(finished), before)).pointer
        for draft in drafts:
            self._evict(views.outside(draft, state.rules), hint)
        for view in finished:
            if view.head.id == state.me.id:
                self._announce(view, before)
            else:
                self._hand_over(view)
        if not finished and before.predecessor:
            self._peers.notify(before.predecessor.head, Nudge(state.name))
        if mine is None:
            state.lose(hint)
        elif mine.head.id == state.me.id:
            state.install(mine)
        else:
            state.install(disclosure.for_members(mine, state.rules)(state.me.id))

    def take_over(self, view: View, *, silent: bool) -> None:
        """Become head in place of all who are ahead. `silent` if the old head closed no link."""
        state = self._state
        log.info("%s: the head of term %d is gone; taking over", state.name, view.term)
        state.counters[f"{state.name}_takeovers_total"] += 1
        self.commit(replace(view, members=view.members[view.rank(state.me.id) :]))
        for member in view.members:
            if not member.contact.address:  # It cannot be told, and finds out by itself.
                self._leases.expect(member.id, REJOIN_S + state.timing.ping_s * silent)

    def dissolve(self, hint: Pointer) -> None:
        """Give the cluster up, and send its members to find their place through `hint`."""
        state = self._state
        if view := state.headed:
            log.info("%s: yielding to %s in term %d", state.name, hint.head.id.hex(), view.term)
            if view.predecessor:
                self._peers.notify(view.predecessor.head, Nudge(state.name))
            self._evict(view.members, hint)
            state.lose(hint)

    def _evict(self, members: Iterable[Member], hint: Pointer) -> None:
        for member in members:
            self._peers.notify(member.contact, Evict(self._state.name, hint))

    def _hand_over(self, view: View) -> None:
        shown = disclosure.for_members(view, self._state.rules)(view.head.id)
        self._peers.notify(view.head, Publish(self._state.name, shown))
        self._publish(view, view.members[1:])

    def _announce(self, view: View, before: View) -> None:
        """Tell of a change at once, soon, or not before the members' next pings."""
        state = self._state
        if before.head.id != state.me.id:
            return  # After a takeover, nobody follows this head yet.
        if (view.term, view.heir) != (before.term, before.heir):
            self._publish_at = inf
            self._publish(view, view.members[1:])
            return
        seats = {member.id: member.seat for member in before.members if member.seat}
        self._publish(view, [m for m in view.members[1:] if seats.get(m.id, m.seat) != m.seat])
        if views.outline(view) != views.outline(before):
            self._publish_at = min(self._publish_at, trio.current_time() + state.timing.publish_s)

    def _publish(self, view: View, members: Sequence[Member]) -> None:
        """Tell those that are linked and follow this head. Checks reach the others."""
        if listening := [m.id for m in members if m.id not in self._leases.awaited]:
            shown_to = disclosure.for_members(view, self._state.rules)
            for peer in listening:
                self._peers.notify_if_linked(peer, Publish(self._state.name, shown_to(peer)))

    def view_changed(self, before: View | None) -> None:
        state, now = self._state, trio.current_time()
        view, headed_before = (
            state.headed,
            before if before and before.head.id == state.me.id else None,
        )
        if view and not headed_before:
            log.info("%s: head of %d in term %d", state.name, len(view.members), view.term)
            self._ticked_at, self._rotate_at = now, now + state.timing.rotation_s
        elif headed_before and not view:
            log.info("%s: no longer head", state.name)
            self._publish_at = inf
        if view or headed_before:
            self._leases.follow(view, headed_before)
            self._alarm.ring()

    def peer_lost(self, peer: bytes) -> None:
        if self._leases.end(peer):
            self._alarm.ring()

    def _on_join(self, sender: Credential, request: Join) -> View:
        state, member = self._state, request.member
        if member.id != sender.id:
            raise Declined("that is not the sender's entry")
        if not member.contact.address.isascii() or not state.admits(member):
            raise Declined("the entry is malformed")
        if (view := state.headed) and (view.owns(member.key) or view.member(member.id)):
            entries = {entry.id: entry for entry in view.members}
            old = entries.get(member.id)
            if old is None and len(entries) >= MAX_MEMBERS:
                raise Declined("the cluster is full")
            seat = old.seat if old and old.key == member.key else None
            entries[member.id] = replace(member, seat=seat)
            if entries[member.id] != old:
                self.commit(replace(view, members=tuple(entries.values())))
            if view.owns(member.key):
                self._renew(member.id)
        return state.shown_to(sender.id)

    def _on_ping(self, sender: Credential, ping: Ping) -> View | None:
        view = self._state.headed
        if view and (member := view.member(sender.id)) and member.key:
            self._renew(sender.id)
            if (ping.term, ping.version) == (view.term, view.version):
                return None
        return self._state.shown_to(sender.id)

    def _on_leave(self, sender: Credential, leave: Leave) -> None:
        view = self._state.headed
        # A late one is ignored. If it still holds, the member repeats it on the next view.
        if view and leave.term == view.term and view.member(sender.id):
            self.commit(views.without(view, sender.id))
