"""A member's side of a cluster: find it, keep a lease, and replace a head that is gone.

There is no vote. The roster is the line of succession, and a member takes over, in the next term,
once the head and everyone before it in line have failed to answer.
"""

import logging
from contextlib import suppress
from math import inf
from typing import NoReturn

import trio
from msgspec.structs import replace
from trio.lowlevel import checkpoint_if_cancelled

from kdpnode.identity.certificates import Credential
from kdpnode.overlay import views
from kdpnode.overlay.head import Head
from kdpnode.overlay.keys import ZERO
from kdpnode.overlay.state import RingState
from kdpnode.tasks import Alarm, backoff, first_answer
from kdpnode.transport.channel import CallFailed, Declined, Unreachable
from kdpnode.wire.codec import Message
from kdpnode.wire.links import Contact, Ok
from kdpnode.wire.rings import Evict, Find, Found, Join, Leave, Meet, Ping, Publish, Suspect, View

log = logging.getLogger(__name__)

PATIENCE_S = 1.0  # How long a newcomer looks for a ring before it starts one of its own.
HEIR_FIRST_S = 0.3  # The heir's head start, which saves the others from all dialling it.


class Follower:
    def __init__(self, state: RingState, head: Head) -> None:
        self._state = state
        self._head = head
        self._peers = state.peers
        self._alarm = Alarm()
        self._renewed_at = -inf
        self._step = trio.CancelScope()
        self._stopped = False
        state.on_change.append(self._on_change)
        state.peers.on_lost.append(self._on_lost)
        state.peers.handle(Publish, self._on_publish, state.name)
        state.peers.handle(Evict, self._on_evict, state.name)
        state.peers.handle(Suspect, self._on_suspect, state.name)

    async def run(self) -> NoReturn:
        state = self._state
        while True:
            # A change of head cancels the step, so that none waits on a peer that is past. A reply
            # may have come first, though, so each step looks for that before it acts on one.
            with trio.CancelScope() as self._step:
                view = state.view
                if self._stopped:
                    await trio.sleep_forever()
                elif view is None:
                    await self._join()
                elif not view.owns(state.me.key):
                    self._leave(view)
                elif not state.current:
                    await self._renew(view, Join(state.name, state.me))
                elif state.headed:
                    await self._alarm.wait()
                elif (due_in_s := self._ping_due_in_s(view)) > 0:
                    await self._alarm.wait(due_in_s)
                else:
                    await self._renew(view, Ping(state.name, view.term, view.version))

    def stop(self) -> None:
        """Leave for good, handing over first if this peer is head."""
        self._stopped = True
        if self._state.view:
            self._leave(self._state.view)
        self._step.cancel()

    def _leave(self, view: View) -> None:
        state = self._state
        if state.headed:
            self._head.commit(views.without(view, state.me.id))
        else:
            self._peers.notify(view.head, Leave(state.name, view.term))
            state.lose()

    def _ping_due_in_s(self, view: View) -> float:
        interval_s = self._state.ping_interval_s(view, self._state.me.id)
        return self._renewed_at + interval_s - trio.current_time()

    async def _join(self) -> None:
        state, began_at = self._state, trio.current_time()
        for delay_s in backoff(0.02, 1.0):
            contacts = self._peers.likeliest_first([*state.hints, *self._peers.book.everyone()])
            owner, ring_seen = await self._locate(contacts)
            await checkpoint_if_cancelled()
            if owner:
                with suppress(CallFailed):
                    view = await self._peers.call(owner.head, Join(state.name, state.me), View)
                    await checkpoint_if_cancelled()
                    if self._lists_me(view) and view.head.id != state.me.id:
                        self._renewed_at = trio.current_time()
                        state.install(view)
                        return
            elif not ring_seen and (not contacts or trio.current_time() > began_at + PATIENCE_S):
                for contact in contacts:
                    self._peers.book.suspect(contact)
                view = View(ZERO, ZERO, 1, 0, (state.me,))
                state.install(replace(view, members=state.rules.arrange(view)))
                return
            await trio.sleep(delay_s * state.random.uniform(0.5, 1.5))

    async def _locate(self, contacts: list[Contact]) -> tuple[View | None, bool]:
        """Return the cluster that owns this peer's key, and whether any contact is in a ring."""
        request, ring_seen = Find(self._state.name, (self._state.me.key,)), False

        async def ask(contact: Contact) -> View | None:
            nonlocal ring_seen
            with suppress(CallFailed):
                found = await self._peers.call(contact, request, Found)
                ring_seen = True
                return next(iter(found.views), None)
            return None

        return await first_answer(ask, contacts), ring_seen

    async def _renew(self, view: View, request: Message) -> None:
        state = self._state
        self._renewed_at = trio.current_time()
        state.updating = isinstance(request, Join)
        try:
            reply = await self._ask_head(view.head, request)
        finally:
            state.updating = False
        await checkpoint_if_cancelled()
        latest = state.view
        assert latest is not None  # Losing the view cancels the step.
        if isinstance(reply, Ok):
            state.heard_from_head()
            return
        if isinstance(reply, View) and self._lists_me(reply):
            from_head = reply.head.id == view.head.id
            if reply.stamp > latest.stamp or (from_head and latest is view):
                self._follow(reply)
            if from_head or reply.stamp > latest.stamp:
                state.heard_from_head()
                if reply == view:
                    await trio.sleep(HEIR_FIRST_S)  # It ignored the request; do not spin.
                return
        elif isinstance(reply, View) and _went_on(view, reply) and reply.owns(state.me.key):
            state.lose(reply.pointer)
            return
        self._renewed_at = -inf
        await self._succeed()

    async def _ask_head(self, head: Contact, request: Message) -> Message | None:
        # A link that fails only raises suspicion. A fresh one must fail too.
        for _ in range(2 if self._peers.link(head.id) else 1):
            try:
                return await self._peers.call(head, request, Message)
            except Unreachable:
                continue
            except Declined:
                break
        return None

    async def _succeed(self) -> None:
        """Take over from a head that is gone, unless someone earlier in line is still there."""
        state = self._state
        assert state.view is not None
        if state.headed or state.view.members[1].id != state.me.id:
            await trio.sleep(HEIR_FIRST_S)
        await checkpoint_if_cancelled()
        if state.headed:
            return
        line = [member.contact for member in state.view.members]
        ahead = line[: [contact.id for contact in line].index(state.me.id)]

        async def ask(contact: Contact) -> View | None:
            with suppress(CallFailed):
                theirs = await self._peers.call(contact, Suspect(state.name), View)
                return theirs if theirs.owns(state.me.key) else None
            return None

        theirs = await first_answer(ask, ahead[1:])
        await checkpoint_if_cancelled()
        view = state.view
        if theirs is None:
            log.info("%s: the head of term %d is gone; taking over", state.name, view.term)
            self._peers.counters[f"{state.name}_takeovers_total"] += 1
            self._head.commit(views.without(view, *(contact.id for contact in ahead)))
        elif theirs.stamp > view.stamp and self._lists_me(theirs):
            self._follow(theirs)
        elif theirs.stamp > view.stamp or theirs.head.id != view.head.id:
            state.lose(theirs.pointer)
        else:
            await trio.sleep(HEIR_FIRST_S)

    def _lists_me(self, view: View) -> bool:
        return view.member(self._state.me.id) is not None and views.sound(view)

    def _follow(self, view: View) -> None:
        state, before = self._state, self._state.view
        if before and before.head.id != view.head.id and not view.member(before.head.id):
            self._peers.notify_if_linked(before.head.id, Leave(state.name, before.term))
        if headed := state.headed:
            self._head.release(views.without(headed, *(m.id for m in view.members)), view.pointer)
        state.install(view)

    def _on_publish(self, sender: Credential, message: Publish) -> None:
        state, view, mine = self._state, message.view, self._state.view
        same_head = mine is not None and mine.head.id == view.head.id
        fits = self._lists_me(view) and view.owns(state.me.key) and not self._stopped
        if fits and (mine is None or (view.stamp >= mine.stamp and view != mine)):
            if not same_head:
                self._renewed_at = trio.current_time()  # The new head's check gives the lease.
            self._follow(view)
        elif not same_head:
            self._peers.notify_if_linked(view.head.id, Leave(state.name, view.term))
            if mine and mine.stamp > view.stamp and fits:
                self._peers.notify_if_linked(view.head.id, Meet(state.name, mine.pointer))
            raise Declined("it follows another head")

    def _on_evict(self, sender: Credential, message: Evict) -> None:
        if (view := self._state.view) and view.head.id == sender.id:
            self._state.lose(message.hint)

    def _on_suspect(self, sender: Credential, message: Suspect) -> View:
        view = self._state.view_or_decline()
        self._on_lost(view.head.id)
        return view

    def _on_lost(self, peer: bytes) -> None:
        if (view := self._state.view) and view.head.id == peer:
            self._renewed_at = -inf
            self._alarm.ring()

    def _on_change(self, before: View | None) -> None:
        state, view = self._state, self._state.view
        if before is None or view is None or before.head.id != view.head.id:
            if before is not view:
                self._step.cancel()
        elif not state.current or before.heir != view.heir:
            self._alarm.ring()


def _went_on(view: View, reply: View) -> bool:
    """Whether the head's reply shows a living cluster, rather than a head that has restarted."""
    return reply.term >= view.term or reply.head.id == view.head.id
