"""The default mechanism: a cohort's head asks for all its members, and never learns for which.

A query goes from the asker through the relay to the head, also when the asker is one of the two.
The relay learns who asks and the head what, as in RFC 9458. A query never makes the asker contact
the head in any other way, since the timing would give it away.

This is the asker's part. The others are in `relay.py` and `answerer.py`.
"""

import trio

from kdpnode.errors import KdpError, Repairing, TooFewPeers
from kdpnode.geometry.sphere import Point
from kdpnode.identity import sealing
from kdpnode.identity.certificates import Credential
from kdpnode.overlay.ring import Ring
from kdpnode.privacy.answerer import Answerer
from kdpnode.privacy.mechanism import MechanismContext
from kdpnode.privacy.notes import note_for
from kdpnode.privacy.relay import RelayOffice
from kdpnode.privacy.relay_link import RelayLink
from kdpnode.privacy.rules import CohortRules, crowd, may_head
from kdpnode.wire.links import Contact
from kdpnode.wire.queries import Ask, Outcome, Question, Relay, Sealed
from kdpnode.wire.rings import View

REGROUP_S = 1.0  # A lone cohort that changed this recently may be in the middle of regrouping.


class Cohort:
    def __init__(self, context: MechanismContext) -> None:
        self._context = context
        self._peers = peers = context.peers
        self._rules = CohortRules(context.charter)
        self.ring = Ring(self._rules, peers, context.ring_timing, context.random, peers.me.id)
        self.answerer = Answerer(context, self.ring)
        self.standing = self.answerer.standing
        self._relay_office = RelayOffice(self.ring.state, context.timing.hold_s)
        self._relay_link = RelayLink(self.ring.state)
        # The crowd, and the relay if both offices are rightly held.
        self._roster: tuple[int, Contact | None] = 0, None
        self._head: Credential | None = None
        self.ring.state.on_change.append(self._on_change)
        peers.on_linked.append(self._note_head)

    async def run(self) -> None:
        async with trio.open_nursery() as nursery:
            nursery.start_soon(self.ring.run)
            nursery.start_soon(self.standing.run)
            nursery.start_soon(self._relay_link.run)

    def show(self, position: Point | None) -> Point | None:
        anchor = position and self._context.anchors.anchor_for(position)
        self.ring.show(self._peers.me.id, note_for(anchor))
        return anchor

    def hidden_among(self) -> int | None:
        return self._roster[0] if self.ring.state.view else None

    async def obstacle(self) -> KdpError | None:
        try:
            self._route()
        except KdpError as error:
            return error
        if self.ring.state.headed and crowd(self.ring.head.leased()) < self._context.charter().k:
            return Repairing("the cohort's members are confirming their new head")
        return None

    def _route(self) -> tuple[View, Credential, Contact]:
        """Return the cohort, its head and its relay, if a query would be private now."""
        state, k = self.ring.state, self._context.charter().k
        view, (count, relay) = state.view, self._roster
        if view is None or not state.current:
            raise Repairing("this node is joining its cohort")
        if not state.in_touch:
            raise Repairing("this node has lost touch with its cohort's head")
        if count < k or relay is None:
            quiet = trio.current_time() > state.resized_at + REGROUP_S
            raise (TooFewPeers if view.alone and quiet else Repairing)(
                f"a query needs {k} peers with a position, and there are only {count}"
                if count < k
                else "the peers in reach cannot fill both roles, head and relay"
            )
        # The roster is the head's word on roles. A certificate is the network's.
        head, shown = self._head, self._peers.credential(relay.id)
        if head is None or head.role != "head":
            raise Repairing("the cohort is electing a head")
        if shown is None or shown.role != "relay":
            raise Repairing("the cohort's relay is not in reach")
        return view, head, relay

    async def ask(self, question: Question) -> Outcome:
        view, head, relay = self._route()
        reply_key = self._context.random.randbytes(sealing.REPLY_KEY_BYTES)
        sealed = sealing.seal_ask(Ask(question, view.start, view.end, reply_key), head.seal_key)
        reply = await self._peers.call(relay, Relay(head.id, sealed), Sealed)
        return sealing.open_outcome(reply.sealed, reply_key)

    def _note_head(self, _: object) -> None:
        """Keep the head's certificate, so that no query waits for a link to it to come back."""
        view = self.ring.state.view
        if view is None or (self._head and self._head.id != view.head.id):
            self._head = None
        if view and self._head is None and (head := self._peers.credential(view.head.id)):
            self._head = head
            self.ring.state.wake()

    def _on_change(self, _: object) -> None:
        self._note_head(None)
        view = self.ring.state.view
        relay = self._rules.relay(view) if view else None
        staffed = view and relay and may_head(view.members)[:1] == [view.members[0]]
        self._roster = (
            crowd(view.members) if view else 0,
            relay.contact if relay and staffed else None,
        )
