"""A query's way: the position, the tiles, the search, and a receipt."""

from collections.abc import Callable
from functools import partial
from typing import TypeVar

import msgspec
import trio
from msgspec.structs import asdict, replace

from kdpnode.atlas.reading import Reading
from kdpnode.errors import BadInput, BeyondAtlas, ProviderFailed, UnknownProvider
from kdpnode.geometry.features import Feature
from kdpnode.geometry.sphere import Box, Point, distance_m
from kdpnode.identity.charter import Charter, ProviderSpec
from kdpnode.node.position import PositionTracker
from kdpnode.privacy.mechanism import Mechanism
from kdpnode.providers.point_grid import nearest_grid_point
from kdpnode.providers.registry import default_attribution
from kdpnode.schema import (
    MAX_WITHIN_M,
    PAPER_WARNING,
    Categories,
    Near,
    PointAnswer,
    PointReceipt,
    Query,
    Receipt,
)
from kdpnode.search.scope import scope_caveat
from kdpnode.search.tile_set import CENSUS_RADII_M, Found, Slow, TileSet
from kdpnode.tasks import Offload
from kdpnode.transport.clock import NetworkClock

T = TypeVar("T")

SEARCH_THREADS = 2  # More would share one interpreter, and each take memory.

_encode = msgspec.json.Encoder().encode


class Asker:
    def __init__(
        self,
        mechanism: Mechanism,
        tracker: PositionTracker,
        charter: Callable[[], Charter],
        clock: NetworkClock,
        offload: Offload,
    ) -> None:
        self._mechanism = mechanism
        self._tracker = tracker
        self._charter = charter
        self._clock = clock
        self._offload = offload
        self._threads = trio.Semaphore(SEARCH_THREADS)

    async def query_json(self, query: Query) -> bytes:
        began_at, spec = trio.current_time(), self._provider(query.provider, point=False)
        if spec is not self._charter().provider(query.provider):
            query = replace(query, provider=spec.name)
        self._position_for(query)
        reading = await self._mechanism.ask(query, partial(self._search, query))
        return b'{"type":"FeatureCollection","features":%b,"receipt":%b}' % (
            reading.result.features,
            _encode(self._receipt(query, reading, began_at)),
        )

    async def point(self, provider: str | None) -> PointAnswer:
        began_at, spec = trio.current_time(), self._provider(provider, point=True)
        query, position = Query(provider=spec.name, within_m=1), self._tracker.fresh().position
        point = nearest_grid_point(position)
        at_point = replace(query, near=Near(point.lat, point.lon))
        reading = await self._mechanism.ask(query, partial(self._search, at_point))
        features = msgspec.json.decode(reading.result.features, type=list[Feature])
        if not features:
            raise ProviderFailed(f"provider {spec.name} has no reply for the nearest grid point")
        offset_m = round(distance_m(position, point), 1)
        receipt = self._receipt(query, reading, began_at)
        receipt.searched_m = offset_m
        data = features[0].properties.get("data")
        return PointAnswer(data, PointReceipt(**asdict(receipt), offset_m=offset_m))

    async def categories(self, key: str | None, provider: str | None) -> Categories:
        name, position = self._provider(provider, point=False).name, self._tracker.fresh().position
        query = Query(provider=name, within_m=CENSUS_RADII_M[0])
        return await self._read(query, lambda tiles: tiles.categories(name, position, key))

    async def in_box(
        self, provider: str, box: Box | None, offset: int, limit: int
    ) -> tuple[list[Feature], int]:
        # The query only picks the layer, and words the advice if the box is beyond it.
        near = Near(box.south, box.west) if box else None
        query = Query(provider=provider, near=near, within_m=MAX_WITHIN_M)
        return await self._read(query, lambda tiles: tiles.in_box(box, offset, limit))

    def _provider(self, name: str | None, *, point: bool) -> ProviderSpec:
        """With no name, return the charter's first provider of the right sort."""
        charter = self._charter()
        named = charter.provider(name)
        for spec in charter.providers if name is None else [named]:
            if (spec.kind == "point") == point:
                return spec
        if not point:
            raise BadInput(f"provider {named.name} is a point service. Ask it with: kdp point")
        if name is not None:
            raise BadInput(f"provider {name} is no point service. Ask it with: kdp query")
        raise UnknownProvider(
            "the network's charter has no point service. "
            "The owner adds one with: kdp network set --add-provider open-meteo"
        )

    def _position_for(self, query: Query) -> Point | None:
        elsewhere = query.near is not None or query.along is not None
        return None if elsewhere else self._tracker.fresh().position

    async def _search(self, query: Query, tiles: TileSet) -> Found:
        position, now = self._position_for(query), self._clock.time_of_day()
        try:
            return tiles.search(query, position, now, hurried=True)
        except Slow:
            pass  # Outside this block, so that the first try's work is freed.
        return await self._in_thread(lambda tiles: tiles.search(query, position, now), tiles)

    async def _read(self, query: Query, work: Callable[[TileSet], T]) -> T:
        return (await self._mechanism.ask(query, partial(self._in_thread, work))).result

    async def _in_thread(self, work: Callable[[TileSet], T], tiles: TileSet) -> T:
        async with self._threads:
            return await self._offload(lambda: work(tiles))

    def _receipt(self, query: Query, reading: Reading[Found], began_at: float) -> Receipt:
        found, source, fix = reading.result, reading.source, self._tracker.fix
        mechanism, spec, now = self._charter().mechanism, source.spec, self._clock.now()
        caveats = [scope_caveat(spec.kind, source.name.selection, query), *found.caveats]
        dates, stale = [], False
        for tile in found.tiles:
            manifest = reading.manifests[tile.square]
            dates.append(manifest.fetched_at)
            caveats.append(manifest.caveat)
            stale |= now > source.expiry(manifest)
        oldest, ran_at = min(dates or [now]), trio.current_time()
        if doubtful := self._clock.may_understate(oldest, max(dates or [now]), now):
            caveats.append("This device's clock has been set back, so the data may be older.")
        if query.max_age_s is not None and (doubtful or now - oldest > query.max_age_s):
            raise _too_old(None if doubtful else now - oldest, query.max_age_s)
        receipt = Receipt(
            mechanism=mechanism,
            provider=spec.name,
            attribution=spec.attribution or default_attribution(spec),
            hidden_among=self._mechanism.hidden_among(),
            searched_m=round(found.searched_m, 1),
            position_age_s=round(ran_at - fix.taken_at, 1) if fix else 0.0,
            data_age_s=round(max(0.0, now - oldest), 1),
            elapsed_ms=round(1000 * (ran_at - began_at), 2),
            stale=doubtful or stale,
            caveats=list(dict.fromkeys(filter(None, caveats))),
            hours_unknown=found.hours_unknown,
            hints=list(found.hints),
            warning=PAPER_WARNING if mechanism == "paper" else None,
        )
        if query.explain:
            receipt.probes, squares = reading.explain([tile.square for tile in found.tiles])
            boxes = (square.box for square in squares)
            receipt.tiles = [(box.west, box.south, box.east, box.north) for box in boxes]
        return receipt


def _too_old(age_s: float | None, max_age_s: float) -> BeyondAtlas:
    age = "of unknown age, as the clock was set back" if age_s is None else f"{age_s:.0f} s old"
    return BeyondAtlas(
        f"the data here is {age}, and this query allows {max_age_s:g} s. See its state with: "
        "kdp atlas. The owner sets how fresh it is kept with: kdp network stand --fresh DURATION"
    )
