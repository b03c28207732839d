"""One peer on one ring: its tasks, and what the layers above may ask of it."""

from collections.abc import Mapping, Sequence
from random import Random

import trio
from msgspec.structs import replace

from kdpnode.geometry.sphere import Point
from kdpnode.overlay.fingers import Fingers
from kdpnode.overlay.follower import Follower
from kdpnode.overlay.head import Head
from kdpnode.overlay.lookup import Lookup
from kdpnode.overlay.merger import Merger
from kdpnode.overlay.neighbours import Neighbours
from kdpnode.overlay.rules import RingTiming, Rules
from kdpnode.overlay.stabiliser import Stabiliser
from kdpnode.overlay.state import RingState
from kdpnode.tasks import backoff
from kdpnode.transport.peers import Peers
from kdpnode.wire.limits import MAX_LOOKUP_KEYS
from kdpnode.wire.links import Contact
from kdpnode.wire.rings import Find, Member, View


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
        self._follower = Follower(state, self.head)
        self._fingers = Fingers(state, self.head, neighbours)
        self._merger = Merger(state, self.head)
        peers.on_moved.append(lambda: state.want(replace(state.me, contact=peers.contact)))

    async def run(self) -> None:
        async with trio.open_nursery() as nursery:
            for part in (self._follower, self.head, self.stabiliser, self._fingers, self._merger):
                nursery.start_soon(part.run)

    def show(self, anchor: Point | None) -> None:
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

    async def owners(
        self, keys: Sequence[bytes], residents: Mapping[bytes, Contact] | None = None
    ) -> dict[bytes, View]:
        """Return the cluster that owns each key, with its roster. This waits out any repair.

        `residents` names for each key a peer that should be in its cluster, to be asked first.
        """
        owners: dict[bytes, View] = {}
        untried = dict(residents or {})
        delays, counters = backoff(0.02, 0.5), self.state.peers.counters
        while missing := [key for key in dict.fromkeys(keys) if key not in owners]:
            near = {key: untried.pop(key) for key in list(untried)[:MAX_LOOKUP_KEYS]}
            request = Find(self.state.name, tuple(near or missing[:MAX_LOOKUP_KEYS]), rosters=True)
            if near:
                found = await self.lookup.ask_residents(request, near)
            else:
                found = await self.lookup.find(request)
            owners |= {key: view for view in found.views for key in request.keys if view.owns(key)}
            counters["lookups_total"] += 1
            counters["lookup_hops_total"] += found.hops
            if not near and any(key not in owners for key in request.keys):
                counters["lookups_repeated_total"] += 1
                await trio.sleep(next(delays))
        return owners
