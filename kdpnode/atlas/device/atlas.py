"""A device's atlas: learn of its tiles from the cohort's head, get them, and drop old ones.

All that happens here follows from the device's anchors and the clock. Queries only read.
"""

from collections import deque
from itertools import takewhile
from math import inf
from typing import NoReturn

import trio

from kdpnode.atlas.catalogue import catalogues, touches
from kdpnode.atlas.context import AtlasContext
from kdpnode.atlas.device.areas import Area, Coverage
from kdpnode.atlas.device.plan import Plan, Step, make_plan, tiles_in, to_drop
from kdpnode.atlas.layers import Source
from kdpnode.atlas.store import TileStore, size_bytes
from kdpnode.atlas.subscription import RETRY_S, Subscription, fingerprints
from kdpnode.atlas.transfer import Batch, Downloader, Holder, chunk_from
from kdpnode.errors import KdpError
from kdpnode.geometry.grid import Square
from kdpnode.geometry.sphere import Point
from kdpnode.identity.certificates import Credential
from kdpnode.overlay.ring import Ring
from kdpnode.tasks import Alarm, Signal, backoff
from kdpnode.wire import tiles as wire
from kdpnode.wire.links import Contact
from kdpnode.wire.tiles import Manifest, Report, Trouble

HOUR_S = 3600.0


class Atlas:
    def __init__(
        self, context: AtlasContext, store: TileStore, place: Ring, budget_bytes: int
    ) -> None:
        self.context = context
        self.store = store
        self.budget_bytes = budget_bytes
        self.sources: list[Source] = []
        self.areas: list[Area] = []
        self.plan = Plan([], {})
        self.troubles: tuple[Trouble, ...] = ()
        self.throttled = False  # This hour's budget is spent.
        self.changed = Signal()
        self.subscription = Subscription(context.subscriptions, self)
        self.downloader = Downloader(context, store)
        self._place = place
        self._centre: Point | None = None
        self._offered = catalogues(context.signatures.is_ahead)
        self._taken: deque[tuple[float, int]] = deque()  # Of the outer part, in the last hour.
        self._head: bytes | None = None
        self.unwitnessed: set[tuple[bytes, Square]] = set()  # Refused for want of a witness.
        self._outdated = True
        self._alarm = Alarm()
        context.peers.handle(wire.GetFromPlaceHead, self._on_get)

    async def run(self) -> None:
        async with trio.open_nursery() as nursery:
            nursery.start_soon(self.subscription.run)
            nursery.start_soon(self._clean)
            await self._fill()

    def cover(self, coverage: Coverage) -> None:
        """Take what the atlas is to hold, after a move or any other change to that."""
        if coverage != (self._centre, self.sources, self.areas):
            self._centre, self.sources, self.areas = coverage
            for tile in self.store:
                self._offered[tile.layer].add(tile)
            self.plan = Plan([], {})
            self.subscription.restart()
            self._replan()

    def charter_changed(self) -> None:
        self._drop_void()
        self.subscription.restart()

    def cohort_changed(self) -> None:
        view = self.context.cohort.state.view
        if (head := view.head.id if view else None) != self._head:
            self._head = head
            self.subscription.restart()
        self.changed.fire()

    @property
    def downloading(self) -> bool:
        held = self.store.layers
        tiles = (step.manifest for step in self.plan.steps if not self._must_wait(step))
        return self._outdated or any(tile not in held[tile.layer] for tile in tiles)

    # The subscription at the cohort's head.

    async def servers(self) -> list[Contact]:
        return [self.context.cohort.state.view_or_decline().head]

    def request(self, number: int) -> wire.Subscribe:
        self.unwitnessed.clear()
        areas = tuple(
            wire.Area(area.source.name, area.within_m, area.disc.centre if area.near else None)
            for area in self.areas
        )
        known = (t for a in self.areas for _, t in tiles_in(a, self._offered[a.source.key]))
        return wire.Subscribe(number, self._centre, areas, fingerprints(known))

    def take(self, manifests: list[Manifest], report: Report | None) -> None:
        if report is not None:
            self.troubles = report.troubles
        taken = [m for m in manifests if self._is_in_reach(m) and self._is_vouched_for(m)]
        if [each for each in taken if self._offered[each.layer].add(each)] or report is not None:
            self._replan()
        self.changed.fire()

    def _is_in_reach(self, tile: Manifest) -> bool:
        near = (a.source.key == tile.layer and touches(tile.square, a.disc) for a in self.areas)
        return any(near) and not self.context.is_void(tile)

    def _is_vouched_for(self, tile: Manifest) -> bool:
        """A head could sign any tile, so its own need a witness, unless nobody could be one."""
        view, me = self.context.cohort.state.view, self.context.peers.me.id
        head = self.subscription.server
        self.unwitnessed.discard((tile.layer, tile.square))
        if head is None or head.id == me or tile.keeper != head.id:
            return True
        # The roster is the head's word, but this node knows whether it is willing itself.
        able = self.context.keepers_in(view, head.id) if view else []
        lone = not self.context.cohort.state.me.willing and [m.id for m in able] == [head.id]
        if lone or self.context.signatures.has_witness(tile):
            return True
        self.unwitnessed.add((tile.layer, tile.square))
        return False

    # Getting and dropping tiles.

    def _replan(self) -> None:
        self._outdated = True
        self._alarm.ring()
        self.changed.fire()

    async def _fill(self) -> NoReturn:
        delays = backoff(*RETRY_S)
        while True:
            self._outdated = False
            self.plan = plan = make_plan(
                self.areas, self._offered, self.troubles, self.budget_bytes
            )
            if unwanted := to_drop(list(self.store), plan, self.areas, self.budget_bytes):
                self.store.drop(lambda tile: tile.signature in unwanted)
                await self._tidy()
            self.changed.fire()
            wait_s = inf
            if await self._get(plan):
                delays = backoff(*RETRY_S)
            else:
                wait_s = next(delays)
            if self.throttled and self._taken:
                wait_s = min(wait_s, self._taken[0][0] + HOUR_S + 1 - trio.current_time())
            await self._alarm.wait(wait_s)

    async def _get(self, plan: Plan) -> bool:
        """Return False if some tile could not be had. The others are got all the same."""
        self.throttled, failures = False, 0
        waiting = deque(self._batches(plan))
        while charged := self._next_chunk(waiting):
            try:
                got = await self.downloader.get([tiles for tiles, _ in charged], self._holders)
            except KdpError:  # The store has noted why, and it would fail the next tile too.
                self.changed.fire()
                await self.store.until_writable(self.context.timing.scrub_s)
                return False
            if size := sum(size for tiles, size in charged if tiles in got):
                self._taken.append((trio.current_time(), size))
            failures += len(charged) - len(got)
            self.changed.fire()
            if self._outdated:
                break
        return not failures

    def _next_chunk(self, waiting: deque[list[Step]]) -> list[tuple[Batch, int]]:
        """Take one batch, and more while they fit, each with its charge to the hour's budget."""
        charged: list[tuple[Batch, int]] = []
        room_bytes = self.downloader.chunk_bytes
        while waiting:
            tiles = [step.manifest for step in waiting[0]]
            parts = {p for tile in tiles for p in tile.parts if not self.store.has(p.digest)}
            size = sum(part.size_bytes for part in parts)
            if charged and size > room_bytes:
                break
            charge = 0 if any(step.inner for step in waiting.popleft()) else size
            if charge and not self._may_take(charge + sum(each for _, each in charged)):
                self.throttled = True
            else:
                charged.append((tiles, charge))
                room_bytes -= size
        return charged

    def _batches(self, plan: Plan) -> list[list[Step]]:
        """Tiles that replace a larger one come together, so that no hole opens in between."""
        batches: dict[bytes, list[Step]] = {}
        for step in plan.steps:
            tile = step.manifest
            held = self.store.layers[tile.layer]
            if tile not in held and held.is_news(tile):
                old = held.over(tile.square)
                if not (self._awaits_parts_of(old) if old else self._must_wait(step)):
                    batches.setdefault((old or tile).signature, []).append(step)
        return list(batches.values())

    def _must_wait(self, step: Step) -> bool:
        """Whether new ground could be dropped again, having spent the hour's budget."""
        held = self.store.layers[step.manifest.layer]
        return step.early and not step.inner and not held.touching(step.manifest.square)

    def _awaits_parts_of(self, old: Manifest) -> bool:
        holes = self._offered[old.layer].holes(old.square)
        discs = [area.disc for area in self.areas if area.source.key == old.layer]
        return any(touches(hole, disc) for hole in holes for disc in discs)

    def _may_take(self, size: int) -> bool:
        while self._taken and self._taken[0][0] < trio.current_time() - HOUR_S:
            self._taken.popleft()
        return size + sum(taken for _, taken in self._taken) <= self.budget_bytes

    def _holders(self, tile: Manifest) -> list[Holder]:
        """Only the two heads are asked, who know the anchor. One of them knows its own layers."""
        place, cohort = self._place.state, self.context.cohort.state
        holders = []
        if (
            place.view
            and place.current
            and not place.headed
            and self._is_shared(tile.layer, tile.square)
        ):
            holders.append(Holder(place.view.head, wire.GetFromPlaceHead))
        if cohort.view:
            holders.append(Holder(cohort.view.head, wire.GetThroughHead))
        return holders

    async def _clean(self) -> NoReturn:
        while True:
            if self.unwitnessed:  # This node's view of who could witness may have been behind.
                self.subscription.restart()
            self._drop_void()
            if await self.store.scrub():
                self._replan()
            await trio.sleep(self.context.timing.scrub_s)
            await self._tidy()

    def _drop_void(self) -> None:
        """Forget what is too old or revoked, and the manifests of tiles that are out of reach."""
        changed = bool(self.store.drop(self.context.is_void))
        for catalogue in self._offered.values():
            for tile in [tile for tile in catalogue if not self._is_in_reach(tile)]:
                catalogue.discard(tile)
                changed |= self.context.is_void(tile)
        if changed:
            self._replan()

    async def _tidy(self) -> None:
        await self.store.tidy(step.manifest for step in self.plan.steps)

    def size_bytes(self) -> int:
        return size_bytes(self.store)

    def _is_shared(self, layer: bytes, square: Square) -> bool:
        """Whether a tile is of the charter's layers round this device, as a neighbour can guess."""
        areas = (area for area in self.areas if not area.own and area.source.key == layer)
        return any(touches(square, area.disc) for area in areas)

    def _on_get(self, sender: Credential, request: wire.GetFromPlaceHead) -> wire.Chunk:
        view = self._place.state.headed
        spans = request.spans if view and view.member(sender.id) else ()
        return chunk_from(self.store, takewhile(self._may_serve, spans))

    def _may_serve(self, span: wire.Span) -> bool:
        if not self._is_shared(span.layer, span.square):
            return False
        tile = self.store.layers[span.layer].over(span.square)
        return tile is not None and any(part.digest == span.digest for part in tile.parts)
