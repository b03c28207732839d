"""One peer. It is given its network, clock, randomness and storage, and makes none of its own."""

from collections import Counter, deque
from collections.abc import Callable
from copy import copy
from typing import NoReturn

import msgspec
import trio
from msgspec.structs import replace

from kdpnode.atlas.device.areas import OwnLayer
from kdpnode.atlas.fetcher import Fetcher
from kdpnode.errors import BadInput, KdpError, NotAMember
from kdpnode.geometry.features import Feature
from kdpnode.geometry.sphere import Box, Point
from kdpnode.identity.charter import Charter, ProviderSpec
from kdpnode.identity.device import Identity
from kdpnode.node import own_layers
from kdpnode.node.charters import Charters
from kdpnode.node.memory import Memory
from kdpnode.node.position import PositionTracker
from kdpnode.node.queries import Asker
from kdpnode.node.status import describe
from kdpnode.node.world import World
from kdpnode.overlay.reunion import Reunion
from kdpnode.overlay.ring import Ring
from kdpnode.privacy.anchor import Anchors
from kdpnode.privacy.cohort import Cohort
from kdpnode.privacy.mechanism import Mechanism, MechanismContext
from kdpnode.privacy.paper import Paper
from kdpnode.privacy.rules import PlaceRules
from kdpnode.schema import (
    Answer,
    AtlasStatus,
    Categories,
    LayerChange,
    LayerRequest,
    PointAnswer,
    Query,
    Status,
)
from kdpnode.tasks import Signal, backoff
from kdpnode.transport.book import AddressBook
from kdpnode.transport.clock import NetworkClock
from kdpnode.transport.peers import Peers

MECHANISMS: dict[str, Callable[[MechanismContext], Mechanism]] = {"cohort": Cohort, "paper": Paper}
UPKEEP_S = 600.0  # How often a node notes its crowd, and stores the peers that it knows.


class Node:
    def __init__(self, identity: Identity, charter: bytes, memory: Memory, world: World) -> None:
        self.world = world
        self.counters: Counter[str] = Counter()
        self.crowds: deque[int] = deque(maxlen=round(86_400 / UPKEEP_S))
        self._memory = memory
        self.charters = Charters(charter, identity.authority, world.wall_time, world.store_charter)
        book = AddressBook(identity.peers, memory.peers, world.random)
        clock = NetworkClock(world.wall_time, memory.clock)
        self.peers = peers = Peers(
            identity.credential, world.transport, book, self.charters.objection, clock
        )
        self.charters.spread_over(peers)
        self.charters.on_change.append(self._on_charter)
        settings = self.charter()
        self.place = Ring(PlaceRules(self.charter), peers, world.ring_timing, world.random)
        self._anchors = Anchors(
            identity.secret,
            settings.network,
            settings.privacy_radius_m,
            memory.place,
            settings.district_share,
        )
        self._fetcher = Fetcher(
            world.provider, clock.now, world.offload, world.random, self.counters
        )
        context = MechanismContext(
            identity=identity,
            charter=self.charter,
            objection=self.charters.objection,
            peers=peers,
            place_ring=self.place,
            anchors=self._anchors,
            fetcher=self._fetcher,
            folder=world.folder,
            offload=world.offload,
            random=world.random,
            counters=self.counters,
            metered=world.metered,
            atlas_budget_bytes=world.atlas_budget_bytes,
            ring_timing=world.ring_timing,
            atlas_timing=world.atlas_timing,
            timing=world.query_timing,
        )
        self.mechanism = (world.mechanism or MECHANISMS[settings.mechanism])(context)
        self.cohort = self.mechanism if isinstance(self.mechanism, Cohort) else None
        self.rings = list(dict.fromkeys([self.place, self.mechanism.ring]))
        self.tracker = PositionTracker(self._show)
        self.asker = Asker(self.mechanism, self.tracker, self.charter, clock, world.offload)
        self._changed = self.cohort.atlas.changed if self.cohort else Signal()
        if self.cohort:
            self.cohort.set_own_layers(memory.layers)
        if memory.position:
            self.tracker.move(memory.position, None, memory.source)

    def charter(self) -> Charter:
        return self.charters.latest

    async def run(self, *, task_status: trio.TaskStatus[None]) -> None:
        """Count as started at once: queries need no peer."""
        task_status.started()
        async with trio.open_nursery() as nursery:
            nursery.start_soon(self.tracker.run)
            await nursery.start(self.peers.run)
            nursery.start_soon(self.place.run)
            nursery.start_soon(self.mechanism.run)
            nursery.start_soon(Reunion(self.rings).run)
            nursery.start_soon(self._keep_up)

    def leave(self) -> None:
        """Say goodbye and hand over. The caller then cancels `run`."""
        for ring in self.rings:
            ring.leave()
        self._store_peers()

    # A move.

    def move(self, position: Point, *, ttl_s: float | None = None, source: str = "api") -> None:
        """Without `ttl_s`, the position holds until it is replaced, restarts included."""
        self._store(self._memory_after(position, ttl_s, source))
        self.tracker.move(position, ttl_s, source)

    async def set_position(self, position: Point, *, ttl_s: float | None, source: str) -> None:
        """Move once that would survive a crash. If it cannot be stored, stay."""
        await self._store_now(self._memory_after(position, ttl_s, source))
        self.move(position, ttl_s=ttl_s, source=source)

    def _memory_after(self, position: Point, ttl_s: float | None, source: str) -> Memory:
        anchors = copy(self._anchors)
        if self.cohort:
            anchors.anchor_for(position)
        pinned = position if ttl_s is None else None
        return replace(self._memory, place=anchors.cell, position=pinned, source=source)

    def _show(self, position: Point | None) -> Point | None:
        """Turn a fix into an anchor, which goes to the cohort's head and takes its UTPP seat."""
        anchor = self.mechanism.show(position)
        self.place.show(anchor)
        self._changed.fire()
        return anchor

    def where(self) -> Point:
        return self.tracker.fresh().position

    def forget_position(self) -> None:
        self.tracker.clear()
        self._store(replace(self._memory, position=None))

    async def changed(self) -> None:
        """Return once the position or the atlas may have changed."""
        await self._changed.wait()

    # A query.

    async def query_json(self, query: Query) -> bytes:
        self._check_membership()
        return await self.asker.query_json(query)

    async def query(self, query: Query) -> Answer:
        return msgspec.json.decode(await self.query_json(query), type=Answer)

    async def categories(self, key: str | None, provider: str | None) -> Categories:
        self._check_membership()
        return await self.asker.categories(key, provider)

    async def point(self, provider: str | None) -> PointAnswer:
        self._check_membership()
        return await self.asker.point(provider)

    async def in_box(
        self, provider: str, box: Box | None, offset: int, limit: int
    ) -> tuple[list[Feature], int]:
        self._check_membership()
        self._with_atlas()
        return await self.asker.in_box(provider, box, offset, limit)

    def _check_membership(self) -> None:
        if objection := self.charters.objection(self.peers.me):
            raise NotAMember(f"peers refuse this device: {objection}")

    # The atlas's layers.

    def atlas_status(self) -> AtlasStatus:
        return self._with_atlas().atlas_status()

    async def add_layer(self, request: LayerRequest) -> LayerChange:
        return await self._set_layers(
            *own_layers.added(self._memory.layers, request, self.charter())
        )

    async def remove_layer(self, request: LayerRequest) -> LayerChange:
        return await self._set_layers(
            *own_layers.removed(self._memory.layers, request, self.charter())
        )

    async def _set_layers(self, layers: tuple[OwnLayer, ...], change: LayerChange) -> LayerChange:
        cohort = self._with_atlas()
        await self._store_now(replace(self._memory, layers=layers))
        cohort.set_own_layers(self._memory.layers)
        return change

    def _with_atlas(self) -> Cohort:
        if self.cohort is None:
            raise BadInput("under the paper mechanism a device has no atlas")
        return self.cohort

    # The charter.

    def signed_charter(self) -> bytes:
        return self.charters.signed

    def apply_charter(self, signed: bytes) -> int:
        return self.charters.apply(signed)

    def _on_charter(self) -> None:
        self._anchors.set_radius(self.charter().privacy_radius_m, self.charter().district_share)
        self.tracker.show_again()
        self._store(replace(self._memory, place=self._anchors.cell))
        self._fetcher.reconnect()
        for ring in self.rings:  # A new k may call for a split or a merge.
            ring.charter_changed()
        if self.cohort:
            self.cohort.charter_changed()

    # Status and upkeep.

    async def status(self) -> Status:
        return describe(self, await self._obstacle())

    def provider_error(self, spec: ProviderSpec) -> str | None:
        """Say why the atlas's tiles cannot be fetched, or under `paper` this head's."""
        if self.cohort is None:
            return self._fetcher.last_failure(spec)
        keys = {source.key for source in self.cohort.atlas.sources if source.spec == spec}
        troubles = (t for t in self.cohort.atlas.troubles if t.layer in keys and not t.lasting)
        return next((trouble.text for trouble in troubles), None)

    async def _obstacle(self) -> KdpError | None:
        try:
            self._check_membership()
            self.tracker.fresh()
        except KdpError as error:
            return error
        return await self.mechanism.obstacle()

    async def _keep_up(self) -> NoReturn:
        for delay_s in backoff(UPKEEP_S / 256, UPKEEP_S):
            await trio.sleep(delay_s)
            # Early on, only more peers are worth a write. Others are merely another sample.
            if delay_s == UPKEEP_S or len(self.peers.book.remembered) > len(self._memory.peers):
                self._store_peers()
            if delay_s == UPKEEP_S and (count := self.mechanism.hidden_among()) is not None:
                self.crowds.append(count)
        raise AssertionError

    def _store_peers(self) -> None:
        peers = tuple(self.peers.book.remembered.values())
        self._store(replace(self._memory, peers=peers, clock=self.peers.clock.memory()))

    def _store(self, memory: Memory) -> None:
        if memory != self._memory:
            self.world.store_memory(memory)
            self._memory = memory

    async def _store_now(self, memory: Memory) -> None:
        before = self._memory
        if memory != before:
            self._store(memory)
            try:
                await self.world.flush_memory()
            except KdpError:
                self._store(before)
                raise
