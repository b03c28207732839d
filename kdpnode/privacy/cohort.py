"""The default mechanism: a device answers from its atlas, whose tiles a whole cohort has wanted.

This puts one node's parts together: its atlas, its duties as head, and its duties as keeper. The
way of a tile goes through `group.py` and then the package `atlas`.
"""

from collections.abc import Sequence
from typing import TypeVar

import trio

from kdpnode.atlas.accusations import Accusations
from kdpnode.atlas.context import AtlasContext
from kdpnode.atlas.device.areas import OwnLayer, coverage
from kdpnode.atlas.device.atlas import Atlas
from kdpnode.atlas.device.progress import layer_status
from kdpnode.atlas.device.reader import Reader
from kdpnode.atlas.head.distributor import Distributor
from kdpnode.atlas.keeper.keeper import Keeper
from kdpnode.atlas.publisher import Publisher
from kdpnode.atlas.reading import Reading, Search
from kdpnode.atlas.signatures import Signatures
from kdpnode.atlas.store import TileStore
from kdpnode.atlas.subscription import Subscriptions
from kdpnode.errors import KdpError, Repairing, TooFewPeers
from kdpnode.geometry.sphere import Point
from kdpnode.overlay.ring import Ring
from kdpnode.privacy.anchor import margin_m
from kdpnode.privacy.crowd import Crowd
from kdpnode.privacy.group import CohortGroup
from kdpnode.privacy.mechanism import MechanismContext
from kdpnode.privacy.rules import CohortRules
from kdpnode.privacy.stand_ins import StandIns
from kdpnode.schema import AtlasStatus, Query
from kdpnode.tasks import Background

T = TypeVar("T")

REGROUP_S = 1.0  # A lone cohort that changed this recently may be in the middle of regrouping.


class Cohort:
    def __init__(self, context: MechanismContext) -> None:
        self._context = context
        self._anchor: Point | None = None
        self._own_layers: Sequence[OwnLayer] = ()
        peers, charter, timing = context.peers, context.charter, context.atlas_timing
        self.ring = Ring(
            CohortRules(charter),
            peers,
            context.ring_timing,
            context.random,
            willing=not context.metered,
        )
        self.crowd = Crowd(self.ring, context.identity, context.objection, peers.now)
        self.accusations = accusations = Accusations(
            context.identity, peers, context.folder("evidence"), lambda id: id in charter().revoked
        )
        accusations.on_change = self.charter_changed
        signatures = Signatures(
            context.identity, peers, lambda id: id in charter().revoked or id in accusations.barred
        )
        background = Background()
        self.shared = shared = AtlasContext(
            peers=peers,
            cohort=self.ring,
            charter=charter,
            signatures=signatures,
            accusations=accusations,
            publisher=Publisher(peers, signatures, timing, background),
            subscriptions=Subscriptions(peers, signatures, timing),
            background=background,
            offload=context.offload,
            timing=timing,
            counters=context.counters,
        )

        def store(name: str) -> TileStore:
            return TileStore(context.folder(name), signatures, context.offload)

        self.atlas = Atlas(shared, store("atlas"), context.place_ring, context.atlas_budget_bytes)
        self.keeper = Keeper(shared, store("keeper"), context.fetcher)
        self.distributor = Distributor(shared, self._margin_m)
        stand_ins = StandIns(context.place_ring, self.ring, charter)
        self.group = CohortGroup(shared, stand_ins, self.distributor)
        self.reader = Reader(self.atlas, self._too_few, context.timing.query_s)
        self.ring.state.on_change.append(self._on_cohort_change)
        self._cover()

    async def run(self) -> None:
        async with trio.open_nursery() as nursery:
            for service in (self.shared.background, self.keeper):
                await nursery.start(service.run)
            for part in (self.ring, self.crowd, self.group, self.atlas):
                nursery.start_soon(part.run)

    def show(self, position: Point | None) -> Point | None:
        """The position goes no further than the first line."""
        anchor = position and self._context.anchors.anchor_for(position)
        if anchor != self._anchor:
            self._anchor = anchor
            self.ring.show(anchor)
            self._cover()
        return anchor

    def set_own_layers(self, layers: Sequence[OwnLayer]) -> None:
        self._own_layers = layers
        self._cover()

    def charter_changed(self) -> None:
        """Take up new layers, and drop the tiles of whoever is now revoked or barred."""
        self.accusations.charter_changed()
        self._cover()
        self.atlas.charter_changed()
        self.keeper.charter_changed()
        self.distributor.drop_void()
        self.distributor.alarm.ring()

    def _on_cohort_change(self, _: object) -> None:
        self.atlas.cohort_changed()
        self.keeper.cohort_changed()
        self.distributor.cohort_changed()

    def _cover(self) -> None:
        charter, anchor_at = self._context.charter(), self._context.anchors.anchor_at
        self.atlas.cover(
            coverage(charter, self._own_layers, self._anchor, anchor_at, self._margin_m())
        )

    def _margin_m(self) -> float:
        return margin_m(self._context.charter().privacy_radius_m)

    def hidden_among(self) -> int | None:
        return self.crowd.count()

    def _too_few(self) -> str | None:
        state, k = self.ring.state, self._context.charter().k
        view, quiet = state.view, trio.current_time() > state.resized_at + REGROUP_S
        if view and view.alone and quiet and state.current and view.placed < k:
            return f"new tiles need {k} peers with a position, and there are only {view.placed}"
        return None

    async def obstacle(self) -> KdpError | None:
        if providers := self._context.charter().providers:
            return self.reader.obstacle(providers[0])
        if (self.hidden_among() or 0) >= self._context.charter().k:
            return None
        too_few = self._too_few()
        return TooFewPeers(too_few) if too_few else Repairing("this node is joining its cohort")

    async def ask(self, query: Query, search: Search[T]) -> Reading[T]:
        spec = self._context.charter().provider(query.provider)
        return await self.reader.read(spec, query, search)

    def atlas_status(self) -> AtlasStatus:
        atlas = self.atlas
        return AtlasStatus(
            layers=[layer_status(atlas, area, self._too_few()) for area in atlas.areas],
            size_bytes=atlas.size_bytes(),
            budget_bytes=atlas.budget_bytes,
            error=atlas.store.error or self.keeper.store.error,
            keeper=self.keeper.status(),
            group=self.group.probes(),
        )
