"""The head's part in a query: check the crowd, open the question, and answer it for everybody."""

import trio

from kdpnode.errors import ProviderFailed
from kdpnode.identity import sealing
from kdpnode.identity.certificates import Credential
from kdpnode.overlay.ring import Ring
from kdpnode.privacy.anchor import margin_m
from kdpnode.privacy.mechanism import MechanismContext
from kdpnode.privacy.rules import crowd
from kdpnode.privacy.stand_ins import CohortGroup
from kdpnode.privacy.standing import StandingFilters
from kdpnode.transport.channel import Declined
from kdpnode.wire.codec import ProtocolError
from kdpnode.wire.queries import Outcome, Question, Relayed, Sealed

FAILING_S = 120.0  # A head whose provider has failed for this long lets the next one try.


class Answerer:
    def __init__(self, context: MechanismContext, ring: Ring) -> None:
        self._context = context
        self._ring = ring
        charter = context.charter()
        self.group = CohortGroup(context.place, margin_m(charter.privacy_radius_m), charter.reach_m)
        self.standing = StandingFilters(context, ring, self.group)
        self._failing_since: dict[str, float] = {}
        context.peers.handle(Relayed, self._on_relayed)

    async def _on_relayed(self, sender: Credential, request: Relayed) -> Sealed:
        context, view = self._context, self._ring.state.headed
        if view is None or context.peers.me.role != "head":
            raise Declined("it is no longer head")
        relay = self._ring.state.rules.relay(view)
        if relay is None or (relay.id, "relay") != (sender.id, sender.role):
            raise Declined("the sender is no longer the relay")
        # Counted before the question is opened: in too small a crowd, even the head may not see it.
        hidden_among = crowd(self._ring.head.leased())
        if hidden_among < context.charter().k:
            raise Declined("too few members hold a lease")
        try:
            ask = sealing.open_ask(request.sealed, context.identity.seal_key)
        except ProtocolError as error:  # The asker's fault, so the relay's link stays.
            raise Declined(str(error)) from error
        if (ask.start, ask.end) != (view.start, view.end):
            raise Declined("the cohort's range has changed")
        with trio.move_on_after(context.timing.search_s) as lookups:
            group = await self.group.of(view)
        if lookups.cancelled_caught:
            raise Declined("the place ring is being repaired")
        outcome = await context.search.outcome(ask.question, group, hidden_among)
        self._note_outcome(ask.question, outcome)
        nonce = context.random.randbytes(sealing.NONCE_BYTES)
        return Sealed(sealing.seal_outcome(outcome, ask.reply_key, nonce))

    def _note_outcome(self, question: Question, outcome: Outcome) -> None:
        now = trio.current_time()
        if outcome.error is None:
            self._failing_since.pop(question.provider, None)
            self.standing.asked(question)
        elif outcome.error[0] == ProviderFailed.slug:
            since = self._failing_since.setdefault(question.provider, now)
            if now > since + FAILING_S:  # The fault may be this device's: no API key, or no route.
                self._failing_since.clear()
                self._ring.head.retire()
