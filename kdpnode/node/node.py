"""One peer. It is given its network, clock, randomness and storage, and makes none of its own."""

from collections import deque
from collections.abc import Callable
from dataclasses import dataclass, field
from random import Random
from typing import NoReturn

import trio
from msgspec.structs import replace

from kdpnode.errors import KdpError, NotAMember, Repairing
from kdpnode.geometry.sphere import Point
from kdpnode.identity.charter import Charter, ProviderSpec
from kdpnode.identity.device import Identity
from kdpnode.node.charters import Charters
from kdpnode.node.memory import Memory
from kdpnode.node.position import PositionTracker
from kdpnode.node.queries import Asker
from kdpnode.node.status import describe
from kdpnode.overlay.reunion import Reunion
from kdpnode.overlay.ring import Ring
from kdpnode.overlay.rules import RingTiming
from kdpnode.privacy.anchor import Anchors
from kdpnode.privacy.cohort import Cohort
from kdpnode.privacy.mechanism import Mechanism, MechanismContext
from kdpnode.privacy.paper import Paper
from kdpnode.privacy.rules import PlaceRules
from kdpnode.privacy.search import Search
from kdpnode.privacy.timing import QueryTiming
from kdpnode.providers.provider import Provider
from kdpnode.providers.tiles import TileCache
from kdpnode.schema import Answer, Query, Status
from kdpnode.tasks import backoff
from kdpnode.transport.book import AddressBook
from kdpnode.transport.channel import Transport
from kdpnode.transport.peers import Peers

MECHANISMS: dict[str, Callable[[MechanismContext], Mechanism]] = {"cohort": Cohort, "paper": Paper}
UPKEEP_S = 600.0  # How often a node notes its crowd and stores the peers that it knows.


@dataclass(frozen=True, slots=True, kw_only=True)
class World:
    """All that a node takes from outside, besides trio's clock."""

    transport: Transport
    random: Random
    wall_time: Callable[[], float]  # Seconds since 1970, for certificates alone.
    provider: Callable[[ProviderSpec], Provider]
    store_memory: Callable[[Memory], None]
    store_charter: Callable[[bytes], None]
    ring_timing: RingTiming = field(default_factory=RingTiming)
    query_timing: QueryTiming = field(default_factory=QueryTiming)
    mechanism: Callable[[MechanismContext], Mechanism] | None = None  # The lab's own.


class Node:
    def __init__(self, identity: Identity, charter: bytes, memory: Memory, world: World) -> None:
        self.world = world
        self._memory = memory
        self.charters = Charters(charter, identity.authority, world.wall_time, world.store_charter)
        book = AddressBook(identity.peers, memory.peers, world.random)
        self.peers = peers = Peers(
            identity.credential, world.transport, book, self.charters.objection
        )
        self.charters.spread_over(peers)
        timing = world.query_timing
        self.place = Ring(PlaceRules(self.charter), peers, world.ring_timing, world.random)
        self._tiles = TileCache(world.provider, peers.counters, timing.tile_life_s)
        settings = self.charter()
        self._anchors = Anchors(
            identity.secret, settings.network, settings.privacy_radius_m, memory.place
        )
        context = MechanismContext(
            identity=identity,
            charter=self.charter,
            peers=peers,
            place=self.place,
            anchors=self._anchors,
            search=Search(self.charter, self._tiles.tiles, timing),
            random=world.random,
            ring_timing=world.ring_timing,
            timing=timing,
        )
        self.mechanism = (world.mechanism or MECHANISMS[settings.mechanism])(context)
        self.rings = list(dict.fromkeys([self.place, self.mechanism.ring]))
        self.tracker = PositionTracker(self._show)
        self.asker = Asker(
            self.mechanism, self.tracker, self.charter, peers.counters, timing.query_s
        )
        self.crowds: deque[int] = deque(maxlen=round(86_400 / UPKEEP_S))
        self.charters.on_change.append(self._on_charter)
        if memory.position:
            self.tracker.move(memory.position, None, memory.source)

    def charter(self) -> Charter:
        return self.charters.latest

    async def run(self, *, task_status: trio.TaskStatus[None]) -> None:
        async with trio.open_nursery() as nursery:
            await nursery.start(self._tiles.run)
            await nursery.start(self.peers.run)
            nursery.start_soon(self.place.run)
            nursery.start_soon(self.mechanism.run)
            nursery.start_soon(Reunion(self.rings).run)
            nursery.start_soon(self.tracker.run)
            nursery.start_soon(self._keep_up)
            task_status.started()

    def leave(self) -> None:
        """Say goodbye and hand over. The caller then cancels `run`."""
        for ring in self.rings:
            ring.leave()
        self._store_peers()

    def move(self, position: Point, *, ttl_s: float | None = None, source: str = "api") -> None:
        """Without `ttl_s`, the position holds until it is replaced, restarts included."""
        self.tracker.move(position, ttl_s, source)
        pinned = position if ttl_s is None else None
        self._store(
            replace(self._memory, place=self._anchors.place, position=pinned, source=source)
        )

    def where(self) -> Point:
        return self.tracker.fresh().position

    def forget_position(self) -> None:
        self.tracker.clear()
        self._store(replace(self._memory, position=None))

    async def query(self, query: Query) -> Answer:
        self._check_membership()
        return await self.asker.query(query)

    def apply_charter(self, signed: bytes) -> int:
        return self.charters.apply(signed)

    async def status(self) -> Status:
        return describe(self, await self._obstacle())

    async def _obstacle(self) -> KdpError | None:
        try:
            self._check_membership()
            self.tracker.fresh()
        except KdpError as error:
            return error
        obstacle = await self.mechanism.obstacle()
        if obstacle is None and not self.place.state.current:
            return Repairing("this node is joining the place ring")
        return obstacle

    def _check_membership(self) -> None:
        if objection := self.charters.objection(self.peers.me):
            raise NotAMember(f"peers refuse this device: {objection}")

    def _show(self, position: Point | None) -> Point | None:
        anchor = self.mechanism.show(position)
        self.place.show(anchor)
        return anchor

    def _on_charter(self) -> None:
        for ring in self.rings:  # A new k may call for a split or a merge.
            ring.charter_changed()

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
        self._store(replace(self._memory, peers=tuple(self.peers.book.remembered.values())))

    def _store(self, memory: Memory) -> None:
        if memory != self._memory:
            self.world.store_memory(memory)
            self._memory = memory
