"""Copy a region's tiles from its other keepers, so that a keeper's death costs no fetch."""

from contextlib import suppress
from typing import NoReturn

import trio

from kdpnode.atlas.keeper.region import Region
from kdpnode.atlas.subscription import RETRY_S, Subscription, fingerprints
from kdpnode.atlas.transfer import Downloader, Holder
from kdpnode.errors import KdpError
from kdpnode.tasks import Alarm
from kdpnode.transport.channel import Declined
from kdpnode.wire.links import Contact
from kdpnode.wire.tiles import FindKeepers, GetFromKeeper, Keepers, Manifest, Report, Want, Wanted

GIVE_UP_S = 2.0  # While a cohort changes, another keeper may refuse for a moment.


class Replica:
    """A subscription to one other keeper, or to a `former` one."""

    def __init__(self, region: Region, peer: bytes, *, former: bool) -> None:
        self.former = former
        self.life = trio.CancelScope()
        self.subscription = Subscription(region.context.subscriptions, self)
        self._region = region
        self._peer = peer
        self._pending: dict[bytes, Manifest] = {}
        self._alarm = Alarm()
        self._downloader = Downloader(region.context, region.store)

    @property
    def heard(self) -> bool:
        return self.subscription.caught_up and self.subscription.is_live

    @property
    def settled(self) -> bool:
        """Whether all that the other keeper has is here, or cannot be had."""
        lost = trio.current_time() > self.subscription.failing_since + GIVE_UP_S
        return not self._pending and (self.heard or lost)

    async def run(self) -> None:
        with self.life:
            async with trio.open_nursery() as nursery:
                nursery.start_soon(self.subscription.run)
                await self._copy()

    async def servers(self) -> list[Contact]:
        region = self._region
        peers, view = region.context.peers, region.context.cohort.state.view
        if self.former:
            return [Contact(self._peer, "")] if peers.link(self._peer) else []
        if view is None:
            raise Declined("this node has no cohort")
        keepers = await peers.call(view.head, FindKeepers(region.provider, region.square), Keepers)
        return [contact for contact in keepers.contacts if contact.id == self._peer]

    def request(self, number: int) -> Want:
        region = self._region
        layers = tuple(Wanted(layer.source.name, ()) for layer in region.layers.values())
        known = fingerprints(region.tiles())
        return Want(number, region.provider, region.square, layers, known, as_keeper=True)

    def take(self, manifests: list[Manifest], report: Report | None) -> None:
        ours = (manifest for manifest in manifests if manifest.region == self._region.square)
        if self.former:
            if self._peer not in self._region.fellows:  # Anyone can claim to have been a keeper.
                ours = (manifest for manifest in ours if manifest.keeper != self._peer)
            report = report and Report(wants=report.wants)
        self._pending.update((manifest.fingerprint, manifest) for manifest in ours)
        self._alarm.ring()
        self._region.hear(self._peer, report)

    async def _copy(self) -> NoReturn:
        region = self._region
        while True:
            await self._alarm.wait()
            while manifest := next(iter(self._pending.values()), None):
                async with region.copying:  # The third keeper may be offering the same.
                    copied = await self._get(manifest)
                self._pending.pop(manifest.fingerprint, None)
                if not copied:
                    self._pending.clear()
                    region.alarm.ring()
                    await trio.sleep(RETRY_S[1])
                    self.subscription.restart()  # It then offers all that is missing.
            region.alarm.ring()

    async def _get(self, manifest: Manifest) -> bool:
        region, server = self._region, self.subscription.server
        if not region.store.layers[manifest.layer].is_news(manifest):
            return True
        with suppress(KdpError):
            holders = [Holder(server, GetFromKeeper)] if server else []
            if await self._downloader.get([[manifest]], lambda _: holders):
                region.arrived([manifest])
                return True
        return False
