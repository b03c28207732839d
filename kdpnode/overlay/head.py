"""The head's side of a cluster: it alone writes the view, and it holds the members' leases.

A lease comes only from hearing a member directly, so a new head starts with none. A member whose
lease lapses, or whose link closes, stops counting at once and is *checked*: handed the view in a
call. It is dropped only if that fails.
"""

import logging
from math import inf
from typing import NoReturn

import trio
from msgspec.structs import replace

from kdpnode.identity.certificates import Credential
from kdpnode.overlay import views
from kdpnode.overlay.state import RingState
from kdpnode.tasks import Alarm
from kdpnode.transport.channel import CallFailed, Declined
from kdpnode.wire.limits import MAX_COUNT, MAX_MEMBERS
from kdpnode.wire.links import Ok
from kdpnode.wire.rings import Evict, Join, Leave, Member, Nudge, Ping, Pointer, Publish, View

log = logging.getLogger(__name__)


class Head:
    def __init__(self, state: RingState) -> None:
        self._state = state
        self._peers = state.peers
        self._leases: dict[bytes, float] = {}  # When each ends.
        self._checking: set[bytes] = set()
        self._alarm = Alarm()
        self._ticked = trio.Event()
        self._ticked_at = self._publish_at = self._rotate_at = inf
        state.on_change.append(self._on_change)
        state.peers.on_lost.append(self._on_lost)
        state.peers.handle(Join, self._on_join, state.name)
        state.peers.handle(Ping, self._on_ping, state.name)
        state.peers.handle(Leave, self._on_leave, state.name)

    def leased(self) -> list[Member]:
        """Return the members, this one included, that are known to be following this head."""
        view, now = self._state.headed, trio.current_time()
        if view is None or self._overslept(now):
            return []
        leases = self._leases
        return [view.members[0], *(m for m in view.members[1:] if leases.get(m.id, -inf) > now)]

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
            self._leases.clear()
        self._ticked_at = now
        if (view := state.headed) and (cut := state.rules.cut(view, self.leased())):
            log.info(
                "%s: splitting %d members in term %d", state.name, len(view.members), view.term
            )
            self._peers.counters[f"{state.name}_splits_total"] += 1
            self.commit(*views.link_halves(*map(self._arranged, views.halves(view, cut))))
            self._alarm.ring()  # A half may be due to split again.
        if (view := state.headed) and now >= self._rotate_at and self.confirmed:
            self._rotate(view)
        if view := state.headed:
            if now >= self._publish_at:
                self._publish(view)
            for member in view.members[1:]:
                if self._leases.get(member.id, -inf) <= now and member.id not in self._checking:
                    self._checking.add(member.id)
                    nursery.start_soon(self._check, member.id)

    def _overslept(self, now: float) -> bool:
        timing = self._state.timing
        return now - self._ticked_at > timing.tick_s + timing.lease_slack_s

    def _rotate(self, view: View) -> None:
        self._rotate_at = trio.current_time() + self._state.timing.rotation_s
        self.commit(replace(view, members=(*view.members[1:], view.members[0])))

    async def _check(self, peer: bytes) -> None:
        state = self._state
        try:
            if (view := state.headed) and (member := view.member(peer)):
                await self._peers.call(member.contact, Publish(state.name, view), Ok)
                self._renew(peer)
                self._alarm.ring()  # A split may have been waiting for this lease.
        except CallFailed as error:
            heard_since = self._leases.get(peer, -inf) > trio.current_time()
            if (view := state.headed) and view.member(peer) and not heard_since:
                log.info("%s: dropping %s: %s", state.name, peer.hex(), error)
                self.commit(views.without(view, peer))
        finally:
            self._checking.discard(peer)

    def _renew(self, peer: bytes) -> None:
        if view := self._state.headed:
            self._leases[peer] = self._state.lease_end(view, peer)

    def commit(self, *drafts: View) -> None:
        """Make `drafts` (two, for a split) the next view, and tell whom it concerns.

        This one path also hands over: if another member comes first in line, it is the head from
        the moment that the view reaches it.
        """
        state, before = self._state, self._state.view
        assert before is not None
        finished = [view for draft in drafts if (view := self._finished(draft, before))]
        mine = next((view for view in finished if view.member(state.me.id)), None)
        hint = (mine or next(iter(finished), before)).pointer
        for draft in drafts:
            for member in draft.members:
                if not draft.owns(member.key):
                    self._peers.notify(member.contact, Evict(state.name, hint))
        for view in finished:
            if view.head.id != state.me.id:
                self._peers.notify(view.head, Publish(state.name, view))
                self._publish(view)
            elif self._outline(view) != self._outline(before):
                self._publish(view)
            elif self._details(view) != self._details(before):
                due_at = trio.current_time() + state.timing.publish_s
                self._publish_at = min(self._publish_at, due_at)
        if not finished and before.predecessor:
            self._peers.notify(before.predecessor.head, Nudge(state.name))
        if mine:
            state.install(mine)
        else:
            state.lose(hint)

    def dissolve(self, hint: Pointer) -> None:
        """Give the cluster up, and send its members to find their place through `hint`."""
        state = self._state
        if view := state.headed:
            log.info("%s: yielding to %s in term %d", state.name, hint.head.id.hex(), view.term)
            if view.predecessor:
                self._peers.notify(view.predecessor.head, Nudge(state.name))
            self.release(view, hint)
            state.lose(hint)

    def release(self, view: View, hint: Pointer) -> None:
        for member in view.members:
            self._peers.notify(member.contact, Evict(self._state.name, hint))

    def _arranged(self, view: View) -> View:
        return replace(view, members=self._state.rules.arrange(view))

    def _finished(self, draft: View, before: View) -> View | None:
        inside = tuple(member for member in draft.members if draft.owns(member.key))
        if not inside:
            return None
        view = self._arranged(replace(draft, members=inside))
        new, old = ((each.head.id, each.start, each.end) for each in (view, before))
        term, version = view.term + (new != old), before.version + 1
        return replace(view, term=min(term, MAX_COUNT), version=min(version, MAX_COUNT))

    def _outline(self, view: View) -> object:
        """Return what members must learn at once."""
        return view.term, view.heir, self._state.rules.too_small(view)

    def _details(self, view: View) -> object:
        """Return what they should learn soon. The rest, such as anchors, waits for their pings."""
        roster = [(m.contact, m.seat, m.placed, m.willing) for m in view.members]
        return roster, views.landmarks(view.predecessor, *view.successors, *view.fingers)

    def _publish(self, view: View) -> None:
        """Tell the members that are linked. Checks reach the others."""
        if view.head.id == self._state.me.id:
            self._publish_at = inf
        notice = Publish(self._state.name, view)
        for member in view.members[1:]:
            self._peers.notify_if_linked(member.id, notice)

    def _on_change(self, before: View | None) -> None:
        state, now = self._state, trio.current_time()
        was_head = before is not None and before.head.id == state.me.id
        view = state.headed
        if view is None:
            self._leases.clear()
            self._publish_at = inf
            if was_head:
                log.info("%s: no longer head", state.name)
                self._alarm.ring()
            return
        if before is None or not was_head:
            log.info("%s: head of %d in term %d", state.name, len(view.members), view.term)
            self._ticked_at, self._rotate_at = now, now + state.timing.rotation_s
        else:
            listed = {member.id for member in view.members}
            self._leases = {peer: end for peer, end in self._leases.items() if peer in listed}
            if peer := view.heir:  # A new heir is held to the heir's shorter lease.
                self._leases[peer] = min(self._leases.get(peer, -inf), state.lease_end(view, peer))
        self._alarm.ring()

    def _on_lost(self, peer: bytes) -> None:
        if self._leases.pop(peer, None) is not None:
            self._alarm.ring()

    def _on_join(self, sender: Credential, request: Join) -> View:
        state, member = self._state, request.member
        if member.id != sender.id:
            raise Declined("that is not the sender's line")
        if not member.contact.address.isascii() or not state.admits(member):
            raise Declined("the line is malformed")
        if (view := state.headed) and view.owns(member.key):
            lines = {line.id: line for line in view.members}
            old = lines.get(member.id)
            if old is None and len(lines) >= MAX_MEMBERS:
                raise Declined("the cluster is full")
            lines[member.id] = replace(
                member, seat=old.seat if old and old.key == member.key else None
            )
            if lines[member.id] != old:
                self.commit(replace(view, members=tuple(lines.values())))
            self._renew(member.id)
        return self._state.view_or_decline()

    def _on_ping(self, sender: Credential, ping: Ping) -> View | None:
        view = self._state.headed
        if view and view.member(sender.id):
            self._renew(sender.id)
            if (ping.term, ping.version) == (view.term, view.version):
                return None
        return self._state.view_or_decline()

    def _on_leave(self, sender: Credential, leave: Leave) -> None:
        view = self._state.headed
        # A late one is ignored. If it still holds, the member repeats it on the next view.
        if view and leave.term == view.term and view.member(sender.id):
            self.commit(views.without(view, sender.id))
