"""A node as keeper: which regions it keeps for the network, and what it tells whom of them."""

from contextlib import suppress
from typing import NoReturn

import trio
from msgspec.structs import replace

from kdpnode.atlas.context import AtlasContext
from kdpnode.atlas.fetcher import Fetcher
from kdpnode.atlas.keeper.refresher import Refresher
from kdpnode.atlas.keeper.region import Region
from kdpnode.atlas.layers import name_of, region_key, source_of
from kdpnode.atlas.lookup import find_keepers
from kdpnode.atlas.store import TileStore, size_bytes
from kdpnode.atlas.transfer import chunk_from
from kdpnode.geometry.grid import Square
from kdpnode.identity.certificates import Credential
from kdpnode.schema import KeeperStatus
from kdpnode.transport.channel import CallFailed, Declined
from kdpnode.wire.limits import KEEPERS, REGION_LEVEL
from kdpnode.wire.links import Ok
from kdpnode.wire.tiles import FindKeepers, GetFromKeeper, Handover, Keepers, Manifest, Want

MAX_REGIONS = 1024
HANDOVER_DELAYS_S = (0.05, 0.2, 0.5, 2.0, 10.0)  # Before each try, while the ring settles.


class Keeper:
    def __init__(self, context: AtlasContext, store: TileStore, fetcher: Fetcher) -> None:
        self.regions: dict[bytes, Region] = {}
        self._context = context
        self.store = store
        self._fetcher = fetcher
        self._refreshers: dict[bytes, Refresher] = {}  # For the regions whose keeper this is now.
        self._cohort: object = None
        context.peers.handle(FindKeepers, self._on_find_keepers)
        context.peers.handle(Want, self._on_want)
        context.peers.handle(Handover, self._on_handover)
        context.peers.handle(GetFromKeeper, lambda _, request: chunk_from(store, request.spans))

    async def run(self, *, task_status: trio.TaskStatus[None]) -> NoReturn:
        self.charter_changed()
        if self._context.cohort.state.me.willing:
            self._context.background.start_soon(self._resign_while_disk_fails)
        task_status.started()
        while True:
            await self._clean()
            await trio.sleep(self._context.timing.scrub_s)

    async def _resign_while_disk_fails(self) -> NoReturn:
        """It could neither fetch nor witness, and the other keepers would wait for it."""
        state = self._context.cohort.state
        while True:
            await self.store.failed.wait()
            state.want(replace(state.me, willing=False))
            await self.store.until_writable(self._context.timing.scrub_s)
            state.want(replace(state.me, willing=True))

    def status(self) -> KeeperStatus:
        tiles = list(self.store)
        return KeeperStatus(
            willing=self._context.cohort.state.me.willing,
            error=self.store.error,
            regions=len(self._refreshers),
            tiles=len(tiles),
            size_bytes=size_bytes(tiles),
        )

    def charter_changed(self) -> None:
        """Resolve every layer anew, and take up the regions that are on disk."""
        charter = self._context.charter()
        self.store.drop(self._context.is_void)
        for region in self.regions.values():
            region.dismiss()
            for key, layer in list(region.layers.items()):
                source = source_of(charter, layer.source.name)
                if source and source.key == key:
                    layer.source = source
                else:
                    del region.layers[key]
            region.alarm.ring()
        sources = (source_of(charter, name_of(layer)) for layer in charter.layers())
        for source in filter(None, sources):
            for square in sorted({tile.region for tile in self.store.layers[source.key]}):
                self._region(source.name.provider, square).layer(source.name)
        self._review()

    def cohort_changed(self) -> None:
        view = self._context.cohort.state.view
        if self.regions:
            members = [(m.id, m.placed, m.willing) for m in view.members] if view else None
            cohort = view and (view.start, view.end, members)
            if cohort != self._cohort:
                self._cohort = cohort
                self._review()

    def _review(self) -> None:
        """Work in each region whose keeper this node is, and in no other."""
        view, me = self._context.cohort.state.view, self._context.peers.me.id
        if view is None:  # Between two cohorts, most likely with the same keepers.
            return
        for key, region in self.regions.items():
            if me in region.keepers():
                self._start(region)
            elif refresher := self._refreshers.pop(key, None):
                refresher.life.cancel()
                region.dismiss()
                self._context.background.start_soon(self._hand_over, region)

    async def _hand_over(self, region: Region) -> None:
        """A split, or several newcomers, can replace all of a region's keepers at once."""
        layers = tuple(layer.source.name for layer in region.layers.values() if layer.tiles())
        request, peers = Handover(region.provider, region.square, layers), self._context.peers
        for delay_s in HANDOVER_DELAYS_S if layers else ():
            await trio.sleep(delay_s)
            if region.key in self._refreshers:
                return
            with suppress(CallFailed):
                keepers, *_ = await find_keepers(self._context, region.provider, region.square)
                region.successors = {keeper.id for keeper in keepers}
                if peers.me.id not in region.successors:
                    for keeper in keepers:
                        await peers.call(keeper, request, Ok)
                    return

    def _start(self, region: Region) -> None:
        region.tell()
        if region.key not in self._refreshers:
            region.successors = set()
            self._refreshers[region.key] = refresher = Refresher(region, self._fetcher)
            self._context.background.start_soon(refresher.run)

    def _region(self, provider: str, square: Square) -> Region:
        region = Region(self._context, self.store, provider, square)
        return self.regions.setdefault(region.key, region)

    async def _clean(self) -> None:
        context, now = self._context, self._context.peers.now()
        kept = {
            (k, self.regions[key].square)
            for key in self._refreshers
            for k in self.regions[key].layers
        }

        def is_left_over(tile: Manifest) -> bool:
            old = now - tile.fetched_at > context.timing.linger_periods * tile.fresh_s
            settled = context.cohort.state.view is not None
            return old and settled and (tile.layer, tile.region) not in kept

        self.store.drop(lambda tile: context.is_void(tile) or is_left_over(tile))
        damaged = await self.store.scrub()
        if not any(region.copying.locked() for region in self.regions.values()):
            layers = (layer for region in self.regions.values() for layer in region.layers.values())
            await self.store.tidy([tile for layer in layers for tile in layer.in_dispute(now)])
        for key, region in list(self.regions.items()):
            region.renew_wants()
            if damaged and (refresher := self._refreshers.pop(key, None)):
                refresher.life.cancel()  # Its successor copies what is missing.
            for name, layer in list(region.layers.items()):
                if not layer.is_needed(now):
                    del region.layers[name]
            if not region.layers and all(want.as_keeper for want in region.subscribers.values()):
                del self.regions[key]
                region.dismiss()
                if refresher := self._refreshers.pop(key, None):
                    refresher.life.cancel()
        self._review()

    def _on_find_keepers(self, sender: Credential, request: FindKeepers) -> Keepers:
        view = self._context.cohort.state.headed
        if view is None:
            raise Declined("this peer is no head")
        keepers = self._context.keepers_in(view, self._key(request))
        # A node that has met no peer has no address, and needs none to reach itself.
        known = tuple(m.contact for m in keepers if m.contact.address or m.id == sender.id)
        # If it named itself alone, the asker would borrow a keeper that has none of the tiles.
        awaited = any(not member.key for member in keepers) and sender.id != view.head.id
        if (keepers and not known) or (awaited and known == (view.head,)):
            raise Declined("this head has yet to hear from the keepers")
        return Keepers(known)

    def _on_want(self, sender: Credential, want: Want) -> None:
        key = self._key(want)
        if want.as_keeper and key in self.regions and sender.id in self.regions[key].successors:
            self.regions[key].subscribe(sender.id, want)
            return
        if want.as_keeper and (
            sender.id not in self._keepers(key) or not (want.layers or key in self.regions)
        ):
            raise Declined("this peer has nothing of that region for the sender")
        region = self._kept(want, borrowed=want.borrowed)
        region.subscribe(sender.id, want)
        if region.key not in self._refreshers:  # Else the other subscribers have nothing to hear.
            self._start(region)

    def _on_handover(self, sender: Credential, request: Handover) -> None:
        region = self._kept(request)
        for name in request.layers:
            region.layer(name)
        if len(region.predecessors) < 2 * KEEPERS:
            region.predecessors.add(sender.id)
        self._start(region)

    def _keepers(self, key: bytes) -> list[bytes]:
        view = self._context.cohort.state.view_or_decline()
        return [member.id for member in self._context.keepers_in(view, key) if view.owns(key)]

    def _kept(self, request: Want | Handover, *, borrowed: bool = False) -> Region:
        key = self._key(request)
        me = self._context.cohort.state.me
        if me.id not in self._keepers(key) and not (borrowed and me.willing):
            raise Declined("this peer is not among the region's keepers")
        if key not in self.regions and len(self.regions) >= MAX_REGIONS:
            raise Declined("this keeper has too many regions")
        return self.regions.get(key) or self._region(request.provider, request.region)

    def _key(self, request: FindKeepers | Want | Handover) -> bytes:
        charter = self._context.charter()
        known = any(spec.name == request.provider for spec in charter.providers)
        if request.region.level != REGION_LEVEL or not known:
            raise Declined("there is no such provider or region")
        return region_key(charter, request.provider, request.region)
