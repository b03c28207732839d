"""A cohort's head in the way of a tile: want what lies under the group's probes, and pass it on.

It holds manifests, and no tile. Its successor therefore has nothing to fetch.
"""

from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from itertools import takewhile
from typing import NamedTuple

from kdpnode.atlas.catalogue import touches
from kdpnode.atlas.context import AtlasContext
from kdpnode.atlas.head.supply import Supply
from kdpnode.atlas.head.wants import PROBE_LEVEL, Wants, wants_under
from kdpnode.atlas.layers import Source, name_of, source_of
from kdpnode.atlas.publisher import Subscriber
from kdpnode.geometry.grid import Square, squares_under
from kdpnode.geometry.sphere import Disc, Point
from kdpnode.identity.certificates import Credential
from kdpnode.tasks import Alarm
from kdpnode.transport.channel import CallFailed, Declined
from kdpnode.wire.limits import MAX_OWN_LAYERS, MAX_TROUBLES, REGION_LEVEL
from kdpnode.wire.tiles import (
    Chunk,
    GetFromKeeper,
    GetThroughHead,
    Manifest,
    Report,
    Subscribe,
    Trouble,
)

NO_KEEPER = "no peer can be a keeper: each one in reach runs with --metered, or its disk fails"


class _Area(NamedTuple):
    source: Source
    disc: Disc
    regions: list[Square]


class Distributor:
    def __init__(self, context: AtlasContext, margin_m: Callable[[], float]) -> None:
        self.alarm = Alarm()  # Rung when the cohort's wants may have changed.
        self.supplies: dict[tuple[str, Square], Supply] = {}
        self._context = context
        self._margin_m = margin_m
        self._members: dict[Subscriber, Subscribe] = {}
        self._wanted_for: object = None
        context.peers.handle(Subscribe, self._on_subscribe)
        context.peers.handle(GetThroughHead, self._on_get)

    def layers(self) -> dict[Source, float]:
        """Return the charter's layers and the members' own, each with its greatest distance."""
        charter = self._context.charter()
        named = [(name_of(layer), layer.within_m) for layer in charter.layers()]
        own = ((a.layer, a.within_m) for request in self._members.values() for a in request.areas)
        layers: dict[Source, float] = {}
        for name, within_m in [*named, *sorted(set(own), key=repr)]:
            if source := source_of(charter, name):
                layers[source] = max(source.distance_m(within_m), layers.get(source, 0))
        return layers

    def further_points(self) -> list[Point]:
        """Return the centres for the places that members have added to their atlases."""
        return sorted({a.near for want in self._members.values() for a in want.areas if a.near})

    def want_under(self, probes: Iterable[Point], slack_m: float, *, adding: bool) -> None:
        """Want every layer round every probe, so that neither says whose it is."""
        middles, layers = {Square.at(centre, PROBE_LEVEL) for centre in probes}, self.layers()
        if (inputs := (middles, slack_m, layers, adding)) != self._wanted_for:
            self._want(wants_under(middles, slack_m, layers, adding=adding))
            self._wanted_for = inputs

    def drop_void(self) -> None:
        for supply in self.supplies.values():
            supply.drop(self._context.is_void)

    def _want(self, wants: Wants) -> None:
        self._wanted_for = None
        self.drop_void()
        for key in [key for key in self.supplies if key not in wants]:
            self.supplies.pop(key).life.cancel()
        for key, wanted in wants.items():
            if key not in self.supplies:
                self.supplies[key] = Supply(self._context, *key, self._pass_on)
                self._context.background.start_soon(self.supplies[key].run)
            self.supplies[key].want(wanted)

    def cohort_changed(self) -> None:
        view = self._context.cohort.state.headed
        for member in list(self._members):
            if not (view and view.member(member.peer)):
                self._context.publisher.end(member)
        if view is None and self.supplies:
            self._want({})
        if view:
            self.alarm.ring()

    def _pass_on(self, manifests: list[Manifest]) -> None:
        for member in self._members:
            member.tell(manifests)

    def _on_subscribe(self, sender: Credential, request: Subscribe) -> None:
        view = self._context.cohort.state.headed
        if view is None or view.member(sender.id) is None:
            raise Declined("this peer is not the sender's head")
        listed = {name_of(layer) for layer in self._context.charter().layers()}
        if sum(bool(a.near) or a.layer not in listed for a in request.areas) > MAX_OWN_LAYERS:
            raise Declined("too many layers that the charter lacks")
        for old in [member for member in self._members if member.peer == sender.id]:
            if old.number != request.number:
                self._context.publisher.end(old)
        areas = list(self._areas(request))

        def wants(each: Manifest | Trouble) -> bool:
            return any(a.source.key == each.layer and touches(each.square, a.disc) for a in areas)

        def on_end() -> None:
            del self._members[member]

        member = Subscriber(
            peer=sender.id,
            number=request.number,
            wants=wants,
            report=lambda: Report(tuple(filter(wants, self._troubles(areas)))[:MAX_TROUBLES]),
            on_end=on_end,
        )
        supplies = {supply: None for _, _, supply in self._supplies_of(areas)}
        held = (manifest for supply in supplies for manifest in supply.tiles())
        self._context.publisher.add(member, held, request.known)
        self._members[member] = request
        self.alarm.ring()

    def _areas(self, request: Subscribe) -> Iterator[_Area]:
        for area in request.areas:
            source = source_of(self._context.charter(), area.layer)
            if source and (centre := area.near or request.centre):
                disc = source.disc_round(centre, area.within_m, self._margin_m())
                yield _Area(source, disc, squares_under(disc, REGION_LEVEL))

    def _supplies_of(self, areas: list[_Area]) -> Iterator[tuple[Source, Square, Supply]]:
        for source, _, regions in areas:
            for region in regions:
                if supply := self.supplies.get((source.name.provider, region)):
                    yield source, region, supply

    def _troubles(self, areas: list[_Area]) -> list[Trouble]:
        troubles: dict[Trouble, None] = {}
        for source, region, supply in self._supplies_of(areas):
            unkept = (Trouble(source.key, region, NO_KEEPER),) if supply.unkept else ()
            troubles |= dict.fromkeys(unkept or supply.troubles())
        return list(troubles)

    async def _on_get(self, sender: Credential, request: GetThroughHead) -> Chunk:
        view = self._context.cohort.state.headed
        if view and view.member(sender.id):
            for supply in list(self.supplies.values()):
                spans = tuple(takewhile(supply.covers, request.spans))
                for keeper in supply.keepers() if spans else ():
                    with suppress(CallFailed):
                        return await self._context.peers.call(keeper, GetFromKeeper(spans), Chunk)
        raise Declined("this head cannot get that part")
