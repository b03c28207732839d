"""One peer on one ring: its tasks, and what the layers above may ask of it.

A move starts at `Ring.show`, which sets the entry that this peer wants and wakes `Follower.run`.
If the cluster still owns the key, the follower sends the entry to its head. If not, it leaves, and
`Joiner.join` finds the owner and sends it there. The head enters it in `Head.commit`, and replies
with the view. Each new view then goes through `Ring._view_changed`.
"""

from collections.abc import Sequence
from random import Random

import trio
from msgspec.structs import replace

from kdpnode.overlay.fingers import Fingers
from kdpnode.overlay.follower import Follower
from kdpnode.overlay.head import Head
from kdpnode.overlay.joiner import Joiner
from kdpnode.overlay.lookup import Lookup
from kdpnode.overlay.merger import Merger
from kdpnode.overlay.neighbours import Neighbours
from kdpnode.overlay.rules import RingTiming, Rules
from kdpnode.overlay.stabiliser import Stabiliser
from kdpnode.overlay.state import RingState
from kdpnode.tasks import backoff
from kdpnode.transport.peers import Peers
from kdpnode.wire.limits import MAX_LOOKUP_KEYS
from kdpnode.wire.rings import Anchor, Find, Member, View


class Ring:
    def __init__(
        self,
        rules: Rules,
        peers: Peers,
        timing: RingTiming,
        random: Random,
        *,
        willing: bool = True,
    ) -> None:
        me = Member(peers.contact, rules.key_for(peers.me.id, None), willing)
        self.state = state = RingState(rules, peers, timing, random, me)
        self.head = Head(state)
        self.lookup = Lookup(state)
        neighbours = Neighbours(state)
        self.stabiliser = Stabiliser(state, self.head, self.lookup, neighbours)
        self._follower = Follower(state, self.head, Joiner(state, neighbours))
        self._fingers = Fingers(state, self.head, neighbours)
        self._merger = Merger(state, self.head, neighbours)
        state.on_change.append(self._view_changed)
        peers.on_lost.append(self._peer_lost)
        peers.on_moved.append(lambda: state.want(replace(state.me, contact=peers.contact)))

    async def run(self) -> None:
        async with trio.open_nursery() as nursery:
            for part in (self._follower, self.head, self.stabiliser, self._fingers, self._merger):
                nursery.start_soon(part.run)

    def show(self, anchor: Anchor | None) -> None:
        """Change this peer's entry. If its key leaves its cluster's range, the peer moves."""
        me = self.state.me
        key = self.state.rules.key_for(me.id, anchor)
        self.state.want(replace(me, key=key, placed=anchor is not None, anchor=anchor))

    def charter_changed(self) -> None:
        """Apply the rules again: a new k or alpha may call for a split or a merge."""
        self.head.review()
        self._merger.review()

    def leave(self) -> None:
        self._follower.stop()

    async def owners(self, keys: Sequence[bytes]) -> dict[bytes, View]:
        """Return the cluster that owns each key. This waits out any repair.

        Where the ring hides anchors, each view lists only the first few in its succession.
        """
        owners: dict[bytes, View] = {}
        rules, counters = self.state.rules, self.state.counters
        delays = backoff(0.02, 0.5)
        while missing := [key for key in dict.fromkeys(keys) if key not in owners]:
            request = Find(self.state.name, tuple(missing[:MAX_LOOKUP_KEYS]), rosters=True)
            found = await self.lookup.find(request)
            for view in found.views:
                if view.owns(rules.key_of(view.members[0]) or view.start):
                    owners |= {key: view for key in request.keys if view.owns(key)}
            counters["lookups_total"] += 1
            counters["lookup_hops_total"] += found.hops
            if any(key not in owners for key in request.keys):
                counters["lookups_repeated_total"] += 1
                await trio.sleep(next(delays))
        return owners

    def _view_changed(self, before: View | None) -> None:
        """The view, or the entry that this peer wants in it, is new. Wake whom that concerns."""
        self.head.view_changed(before)
        self._follower.view_changed(before)
        self.stabiliser.view_changed(before)
        self._fingers.view_changed(before)
        self._merger.review()

    def _peer_lost(self, peer: bytes) -> None:
        self.head.peer_lost(peer)
        self._follower.peer_lost(peer)
        self.stabiliser.peer_lost(peer)
