"""A head's subscriptions at the keepers of one provider's tiles in one region.

While all three are in reach, it takes each tile from a keeper other than the one that fetched it.
So no keeper can give a cohort a tile that the others have not seen, and none can hold one back.
"""

from collections.abc import Callable
from contextlib import suppress
from typing import NoReturn

import trio

from kdpnode.atlas.catalogue import catalogues
from kdpnode.atlas.context import AtlasContext
from kdpnode.atlas.lookup import Found, find_keepers
from kdpnode.atlas.subscription import RETRY_S, Subscription, fingerprints
from kdpnode.geometry.grid import Square
from kdpnode.tasks import Alarm, backoff
from kdpnode.transport.channel import CallFailed
from kdpnode.wire.limits import KEEPERS, MAX_KNOWN
from kdpnode.wire.links import Contact
from kdpnode.wire.tiles import Manifest, Report, Span, Trouble, Want, Wanted

LOST_S = 10.0  # A keeper that has refused for this long no longer counts.


class Supply:
    def __init__(
        self,
        context: AtlasContext,
        provider: str,
        region: Square,
        on_news: Callable[[list[Manifest]], None],
    ) -> None:
        self.life = trio.CancelScope()
        self.context = context
        self.layers = catalogues(context.signatures.is_ahead)
        self.unkept = False  # No peer is willing to keep the region.
        self.alarm = Alarm()  # Rung when the keepers may have changed.
        self._provider = provider
        self._region = region
        self._on_news = on_news
        self._feeds: dict[bytes, _Feed] = {}
        self._wanted: tuple[Wanted, ...] = ()
        self._found = Found()
        self._last_troubles: object = None

    async def run(self) -> None:
        with self.life:
            async with trio.open_nursery() as nursery:
                await self._follow_keepers(nursery)

    async def _follow_keepers(self, nursery: trio.Nursery) -> NoReturn:
        delays, me = backoff(*RETRY_S), self.context.peers.me.id
        while True:
            with suppress(CallFailed):
                self._found = await find_keepers(self.context, self._provider, self._region)
                keepers = self._found.keepers
                self.unkept = not keepers
                for feed in [feed for feed in self._feeds.values() if feed.keeper not in keepers]:
                    self._feeds.pop(feed.keeper.id).life.cancel()
                for keeper in keepers:
                    if keeper.id not in self._feeds:
                        # It may witness those tiles that this node fetched while it was alone.
                        self.drop(lambda tile: tile.keeper == me and not tile.witness)
                        self._feeds[keeper.id] = _Feed(self, keeper)
                        nursery.start_soon(self._feeds[keeper.id].run)
            self.take([])
            await trio.sleep(next(delays))
            if self._feeds and all(map(self.agrees_with, self._feeds.values())):
                await self.alarm.wait()
                delays = backoff(*RETRY_S)

    def agrees_with(self, feed: "_Feed") -> bool:
        """Whether that keeper serves this head, and names no other keepers than it follows."""
        return feed.subscription.is_live and feed.keepers <= self._feeds.keys()

    def want(self, wanted: tuple[Wanted, ...]) -> None:
        if wanted != self._wanted:
            self._wanted = wanted
            for feed in self._feeds.values():
                feed.subscription.restart()

    def request(self, number: int) -> Want:
        known = fingerprints(self.tiles())
        return Want(number, self._provider, self._region, self._wanted, known, self._found.borrowed)

    def tiles(self) -> list[Manifest]:
        return [manifest for catalogue in self.layers.values() for manifest in catalogue]

    def covers(self, span: Span) -> bool:
        return span.layer in self.layers and self._region.holds(span.square)

    def keepers(self) -> list[Contact]:
        """Return those that can be asked for parts, this node first if it is one."""
        live = [feed.keeper for feed in self._feeds.values() if feed.subscription.is_live]
        return sorted(live, key=lambda keeper: keeper.id != self.context.peers.me.id)

    def troubles(self) -> list[Trouble]:
        live = (feed for feed in self._feeds.values() if feed.subscription.is_live)
        return list(dict.fromkeys(trouble for feed in live for trouble in feed.troubles))

    def drop(self, unwanted: Callable[[Manifest], bool]) -> None:
        for manifest in filter(unwanted, self.tiles()):
            self.layers[manifest.layer].discard(manifest)

    def take(self, manifests: list[Manifest]) -> None:
        lost_since = trio.current_time() - LOST_S
        feeds = [f for f in self._feeds.values() if f.subscription.failing_since > lost_since]
        for feed in feeds if len(feeds) < KEEPERS else ():
            # This node's own tiles need a witness, if any can be had.
            witnessed = len(feeds) > 1 and feed.keeper.id == self.context.peers.me.id
            if not witnessed and feed.keeper.id != self._found.named_by:
                manifests, feed.own = [*manifests, *feed.own.values()], {}
        ours = [m for m in manifests if m.region == self._region and not self.context.is_void(m)]
        news = [each for each in ours if self.layers[each.layer].add(each)]
        troubles = self.unkept, self.troubles()
        if news or troubles != self._last_troubles:  # Each call wakes a task for every member.
            self._last_troubles = troubles
            self._on_news(news)


class _Feed:
    """The subscription at one keeper."""

    def __init__(self, supply: Supply, keeper: Contact) -> None:
        self.life = trio.CancelScope()
        self.subscription = Subscription(supply.context.subscriptions, self)
        self.keeper = keeper
        self.troubles: tuple[Trouble, ...] = ()
        self.keepers: set[bytes] = set()
        self.own: dict[tuple[bytes, Square], Manifest] = {}  # Those that it fetched itself.
        self.request = supply.request
        self._supply = supply

    async def run(self) -> None:
        with self.life:
            await self.subscription.run()

    async def servers(self) -> list[Contact]:
        return [self.keeper]

    def take(self, manifests: list[Manifest], report: Report | None) -> None:
        if report is not None:
            self.troubles, self.keepers = report.troubles, set(report.keepers)
        if not self._supply.agrees_with(self):
            self._supply.alarm.ring()
        if len(self.own) < MAX_KNOWN:
            self.own |= {(m.layer, m.square): m for m in manifests if m.keeper == self.keeper.id}
        self._supply.take([each for each in manifests if each.keeper != self.keeper.id])
