"""A member's side of a cluster: keep its entry and its lease, and do what `election.py` decides."""

from contextlib import suppress
from math import inf
from typing import NoReturn

import trio
from trio.lowlevel import checkpoint_if_cancelled

from kdpnode.identity.certificates import Credential
from kdpnode.overlay import detour, election, views
from kdpnode.overlay.election import Step
from kdpnode.overlay.head import Head
from kdpnode.overlay.joiner import Joiner
from kdpnode.overlay.state import RingState
from kdpnode.tasks import Alarm, first_answer
from kdpnode.transport.channel import CallFailed, Declined, Unreachable
from kdpnode.transport.limits import QUIET_S
from kdpnode.wire.codec import Message
from kdpnode.wire.links import Contact, Refused
from kdpnode.wire.rings import Evict, Join, Leave, Meet, Ping, Publish, Suspect, View

HEIR_FIRST_S = 0.3  # The heir's head start, which saves the others from asking it twice.


class Follower:
    def __init__(self, state: RingState, head: Head, joiner: Joiner) -> None:
        self._state = state
        self._head = head
        self._joiner = joiner
        self._peers = state.peers
        self._alarm = Alarm()
        self._ping_sent_at = self._head_since = -inf
        self._heir_suspects = False
        self._step = trio.CancelScope()
        self._stopped = False
        state.peers.handle(Publish, self._on_publish, state.name)
        state.peers.handle(Evict, self._on_evict, state.name)
        state.peers.handle(Suspect, self._on_suspect, state.name)

    async def run(self) -> NoReturn:
        state = self._state
        while True:
            # A change of head cancels the step, so that none waits on a former head. A reply may
            # have come first, though, so each step checks for cancellation before it acts on one.
            with trio.CancelScope() as self._step:
                view = state.view
                if self._stopped:
                    await trio.sleep_forever()
                elif view is None:
                    state.install(await self._joiner.join())
                    self._ping_sent_at = trio.current_time()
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

    def view_changed(self, before: View | None) -> None:
        view = self._state.view
        if before is None or view is None or before.head.id != view.head.id:
            if before is not view:
                self._ping_sent_at, self._heir_suspects = -inf, False
                self._head_since = trio.current_time()
                self._step.cancel()
        elif (
            not self._state.current or before.heir != view.heir or not view.owns(self._state.me.key)
        ):
            self._alarm.ring()

    def peer_lost(self, peer: bytes) -> None:
        if (view := self._state.view) and view.head.id == peer:
            self._ping_sent_at = -inf
            self._alarm.ring()

    def _leave(self, view: View) -> None:
        state = self._state
        if state.headed:
            self._head.commit(views.without(view, state.me.id))
        else:
            self._peers.notify(view.head, Leave(state.name, view.term))
            state.lose()

    def _ping_due_in_s(self, view: View) -> float:
        interval_s = self._state.ping_interval_s(view, self._state.me.id)
        return self._ping_sent_at + interval_s - trio.current_time()

    async def _renew(self, view: View, request: Message) -> None:
        state = self._state
        self._ping_sent_at = began_at = trio.current_time()
        state.updating = isinstance(request, Join)
        try:
            reply = await self._ask_head(view, request)
        finally:
            state.end_update()
        await checkpoint_if_cancelled()
        latest = state.view
        assert latest is not None  # Losing the view cancels the step.
        theirs = reply if isinstance(reply, View) else None
        step = election.after_asking_head(view, state.me, reply, began_at - self._head_since)
        if step is Step.ASK_AHEAD:
            self._ping_sent_at = -inf
            await self._elect(silent=trio.current_time() > began_at + QUIET_S)
        elif step is Step.WAIT:
            self._ping_sent_at = -inf
            await trio.sleep(HEIR_FIRST_S)
        elif step is Step.REJOIN and theirs:
            state.lose(theirs.pointer)
        else:
            self._heir_suspects = False
            if theirs and (latest is view or theirs.stamp > latest.stamp):
                state.install(theirs)
            state.heard_from_head()
            if theirs == view:
                await trio.sleep(HEIR_FIRST_S)  # The head ignored the request; do not spin.

    async def _ask_head(self, view: View, request: Message) -> Message | None:
        """A link that breaks only raises suspicion. A fresh one, and any detour, must fail too."""
        head, began_at = view.head, trio.current_time()
        try:
            if self._peers.credential(head.id):  # The head is linked, or is this peer.
                with suppress(Unreachable):
                    return await self._call(head, request)
                if self._heir_suspects and trio.current_time() > began_at + QUIET_S:
                    return None  # It is silent, and the heir has tried the other ways.
            via = [member.contact for member in view.members]
            via += (pointer.head for pointer in (view.predecessor, *view.successors[:1]) if pointer)
            if await detour.connect(self._peers, head, via):
                return await self._call(head, request)
        except Declined as error:
            return Refused(str(error))
        except Unreachable:
            pass
        return None

    async def _call(self, peer: Contact, request: Message) -> Message | None:
        reply = await self._peers.call(peer, request, Message)
        unsound = isinstance(reply, View) and not views.sound(reply, self._state.rules)
        return None if unsound else reply

    async def _elect(self, *, silent: bool) -> None:
        state = self._state
        assert state.view is not None
        if state.view.heir != state.me.id:
            await trio.sleep(HEIR_FIRST_S)
        if state.headed:
            return
        answer = await self._ask_ahead(state.view)
        await checkpoint_if_cancelled()
        view = state.view
        step = election.after_asking_ahead(view, state.me, answer, state.silent_s)
        if step is Step.TAKE_OVER:
            self._head.take_over(view, silent=silent)
        elif step is Step.FOLLOW and answer:
            self._peers.notify_if_linked(view.head.id, Leave(state.name, view.term))
            state.install(answer[1])
        elif step is Step.REJOIN:
            state.lose(answer[1].pointer if answer else None)

    async def _ask_ahead(self, view: View) -> tuple[Contact, View] | None:
        """Return the answer of the first in the succession that has one, however slow it is."""
        me = self._state.me
        ahead = election.ahead_of(view, me)
        failed = {contact: trio.Event() for contact in ahead}

        async def ask(contact: Contact) -> tuple[Contact, View] | None:
            with suppress(CallFailed):
                theirs = await self._call(contact, Suspect(self._state.name))
                if isinstance(theirs, View) and election.is_ahead(view, me, contact.id, theirs):
                    for earlier in ahead[: ahead.index(contact)]:
                        await failed[earlier].wait()
                    return contact, theirs
            failed[contact].set()
            return None

        return await first_answer(ask, ahead)

    def _from_head(self, sender: Credential) -> bool:
        view = self._state.view
        return sender.id == (view.head.id if view else self._joiner.asking)

    def _on_publish(self, sender: Credential, message: Publish) -> None:
        state, view, mine = self._state, message.view, self._state.view
        if self._stopped or not self._from_head(sender):
            if mine:
                self._peers.notify_if_linked(sender.id, Leave(state.name, view.term))
                if state.public and mine.stamp > view.stamp:  # A former head that has woken.
                    self._peers.notify_if_linked(sender.id, Meet(state.name, mine.pointer))
            raise Declined("it follows another head")
        if not view.member(state.me.id) or not views.sound(view, state.rules):
            raise Declined("that view is malformed")
        if mine is None or view.head.id != sender.id or (view.stamp >= mine.stamp and view != mine):
            state.install(view)

    def _on_evict(self, sender: Credential, message: Evict) -> None:
        if self._from_head(sender):
            self._state.lose(message.hint)
            self._step.cancel()  # The reply to a `Join` may have come just before, and be unread.

    def _on_suspect(self, sender: Credential, message: Suspect) -> View:
        view = self._state.view_or_decline()
        self._heir_suspects |= sender.id == view.heir
        shown = self._state.shown_to(sender.id)
        self.peer_lost(view.head.id)
        return shown
