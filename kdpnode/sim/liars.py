"""Members that lie about the rings. Each runs beside an honest node, until that node stops."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import partial
from random import Random
from typing import NoReturn

import trio
from msgspec.structs import replace

from kdpnode.identity.authority import Authority, make_identity
from kdpnode.identity.certificates import Credential
from kdpnode.identity.device import Identity
from kdpnode.node.node import Node
from kdpnode.overlay import disclosure, views
from kdpnode.overlay.keys import ZERO, to_key
from kdpnode.overlay.state import RingState
from kdpnode.privacy.crowd import LEASE_S, statement
from kdpnode.tasks import gather
from kdpnode.transport.channel import CallFailed
from kdpnode.wire import rings
from kdpnode.wire.links import Contact
from kdpnode.wire.rings import Lease, Member, Pointer, View

LIE_S = 2.0  # Between rounds of lies.
STRANGERS = 8


class Usurper:
    """Tells its victims that it heads their clusters, in every message that can say so.

    It forges only where it is not head in its turn. `joined` has the peers that believed it.
    """

    def __init__(
        self, node: Node, victims: Callable[[], Sequence[Contact]], random: Random
    ) -> None:
        self.joined: set[bytes] = set()
        self._node = node
        self._victims = victims
        self._random = random
        self._claims: dict[str, View] = {}  # The latest on each ring.

    async def run(self) -> NoReturn:
        states = [ring.state for ring in self._node.rings if not ring.state.headed]
        for state in states:
            self._answer_falsely(state)
        while True:
            for state in states:
                await gather(partial(self._lie, state), self._victims())
            await trio.sleep(LIE_S)

    def _answer_falsely(self, state: RingState) -> None:
        def claim(*_: object) -> View:
            return self._claims.get(state.name) or state.view_or_decline()

        def admit(sender: Credential, join: rings.Join) -> View:
            if not state.headed:  # Or its turn has come meanwhile.
                self.joined.add(sender.id)
            return replace(claim(), members=(state.me, join.member))

        state.peers.handle(rings.Describe, claim, state.name)
        state.peers.handle(rings.Suspect, claim, state.name)
        state.peers.handle(rings.Find, lambda *_: rings.Found((claim(),), 0), state.name)
        state.peers.handle(rings.Join, admit, state.name)

    async def _lie(self, state: RingState, victim: Contact) -> None:
        name, peers = state.name, state.peers
        if victim.id == state.me.id:
            return
        theirs = state.view
        with suppress(CallFailed):
            theirs = await peers.call(victim, rings.Describe(name), View)
        if theirs is None:
            return
        self._claims[name] = claim = self._forge(state, theirs, victim)
        for lie in (
            rings.Publish(name, claim),
            rings.Evict(name, claim.pointer),
            rings.Suspect(name),
            rings.Meet(name, claim.pointer),
            rings.Precede(name, claim.pointer),
            rings.Merge(name, claim),
        ):
            peers.notify(victim, lie)

    def _forge(self, state: RingState, theirs: View, victim: Contact) -> View:
        """Claim their range, most of it, that and the liar's own key, or the whole ring."""
        others = dict.fromkeys([victim, *(member.contact for member in theirs.members)])
        members = [Member(c, b"") for c in (state.me.contact, *others) if c.id != state.me.id]
        start = self._random.choice([theirs.start, _after(theirs.start)])
        end = self._random.choice([theirs.end, _after(state.me.key)])
        claim = View(
            start,
            end,
            theirs.term + 100,
            0,
            (Member(state.me.contact, b""), *members),
            theirs.predecessor,
            theirs.successors or (Pointer(ZERO, (victim,)),),
        )
        return views.alone(claim) if start == end or self._random.random() < 0.2 else claim


async def inflate_crowd(node: Node, identity: Identity, random: Random) -> NoReturn:
    """While `node` heads a cohort, show its members a roster with invented peers, and their leases.

    Half have certificates from another network, and half are passed off with the head's own.
    """
    state, peers = node.mechanism.ring.state, node.peers
    forger = Authority.create(random.randbytes, peers.now())
    strangers = [
        make_identity(forger, random=random.randbytes, now=peers.now())
        for _ in range(8 * STRANGERS)
    ]
    while True:
        if view := state.headed:
            inside = [s for s in strangers if view.owns(s.credential.id)][:STRANGERS]
            invented = [Member(Contact(s.credential.id, ""), b"", placed=True) for s in inside]
            forged = replace(view, members=(*view.members, *invented))
            ends_at, leases = round(peers.now()) + LEASE_S, []
            for index, member in enumerate(invented):
                signer = identity if index % 2 else inside[index]
                signature = signer.signing_key.sign(statement(view, member, ends_at))
                leases.append(Lease(member.id, ends_at, signature, signer.certificate))
            shown_to = disclosure.for_members(forged, state.rules)
            for member in view.members[1:]:
                peers.notify_if_linked(member.id, rings.Publish(state.name, shown_to(member.id)))
                peers.notify_if_linked(member.id, rings.Leases(tuple(leases)))
        await trio.sleep(LIE_S)


def _after(key: bytes) -> bytes:
    return to_key(int.from_bytes(key) + 1)
