"""A head's subscription at a keeper of one provider's tiles in one region."""

from collections import defaultdict
from collections.abc import Callable

import trio

from kdpnode.atlas.catalogue import Catalogue
from kdpnode.atlas.context import AtlasContext
from kdpnode.atlas.lookup import find_keepers
from kdpnode.atlas.subscription import Subscription, fingerprints
from kdpnode.geometry.grid import Square
from kdpnode.wire.links import Contact
from kdpnode.wire.tiles import Manifest, Report, Trouble, Want, Wanted


class Supply:
    def __init__(
        self,
        context: AtlasContext,
        provider: str,
        region: Square,
        on_news: Callable[[list[Manifest]], None],
    ) -> None:
        self.life = trio.CancelScope()
        self.subscription = Subscription(context.subscriptions, self)
        self.layers: defaultdict[bytes, Catalogue] = defaultdict(Catalogue)
        self.troubles: tuple[Trouble, ...] = ()
        self.unkept = False  # No peer is willing to keep the region.
        self._context = context
        self._provider = provider
        self._region = region
        self._on_news = on_news
        self._wanted: tuple[Wanted, ...] = ()
        self._rewanted = self._borrowed = False

    async def run(self) -> None:
        with self.life:
            await self.subscription.run()

    def want(self, wanted: tuple[Wanted, ...]) -> None:
        if wanted != self._wanted:
            self._wanted, self._rewanted = wanted, True
            self.subscription.restart()

    def tiles(self) -> list[Manifest]:
        return [manifest for catalogue in self.layers.values() for manifest in catalogue]

    def drop(self, unwanted: Callable[[Manifest], bool]) -> None:
        for manifest in filter(unwanted, self.tiles()):
            self.layers[manifest.layer].discard(manifest)

    async def servers(self) -> list[Contact]:
        """This node comes last, since another keeper can witness the tiles that it fetched."""
        server, me = self.subscription.server, self._context.peers.me.id
        rewanted, self._rewanted = self._rewanted, False
        if rewanted and server and server.id != me:
            return [server]
        keepers, self._borrowed = await find_keepers(self._context, self._provider, self._region)
        self.unkept = not keepers
        return sorted(keepers, key=lambda keeper: keeper.id == me)

    def request(self, number: int) -> Want:
        known = fingerprints(self.tiles())
        return Want(number, self._provider, self._region, self._wanted, known, self._borrowed)

    def take(self, manifests: list[Manifest], report: Report | None) -> None:
        if report is not None:
            self.troubles = report.troubles
        ours = [manifest for manifest in manifests if manifest.region == self._region]
        self._on_news([each for each in ours if self.layers[each.layer].add(each)])
