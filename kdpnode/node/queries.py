"""A query's way: the position, the tiles, the search, and a receipt."""

from collections.abc import Callable
from functools import partial

import msgspec
import trio

from kdpnode.atlas.reading import Reading
from kdpnode.geometry.sphere import Point
from kdpnode.identity.charter import Charter
from kdpnode.node.position import PositionTracker
from kdpnode.privacy.mechanism import Mechanism
from kdpnode.providers.registry import default_attribution
from kdpnode.schema import PAPER_WARNING, Query, Receipt
from kdpnode.search.scope import scope_caveat
from kdpnode.search.tile_set import Found, TileSet
from kdpnode.tasks import Offload
from kdpnode.transport.clock import NetworkClock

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

    async def query_json(self, query: Query) -> bytes:
        began_at = trio.current_time()
        self._charter().provider(query.provider)
        self._position_for(query)
        reading = await self._mechanism.ask(query, partial(self._search, query))
        receipt = self._receipt(query, reading)
        receipt.elapsed_ms = round(1000 * (trio.current_time() - began_at), 2)
        return b'{"type":"FeatureCollection","features":%b,"receipt":%b}' % (
            reading.result.features,
            _encode(receipt),
        )

    def _position_for(self, query: Query) -> Point | None:
        return None if query.near or query.along else self._tracker.fresh().position

    async def _search(self, query: Query, tiles: TileSet) -> Found:
        position, now = self._position_for(query), self._clock.now()
        if tiles.is_heavy(query, position):
            return await self._offload(lambda: tiles.search(query, position, now))
        return tiles.search(query, position, now)

    def _receipt(self, query: Query, reading: Reading[Found]) -> Receipt:
        found, source, fix = reading.result, reading.source, self._tracker.fix
        mechanism, spec, now = self._charter().mechanism, source.spec, self._clock.now()
        used = [reading.manifests[tile.square] for tile in found.tiles]
        oldest = min((manifest.fetched_at for manifest in used), default=now)
        caveats = [scope_caveat(spec.kind, source.name.selection, query)]
        caveats += dict.fromkeys(manifest.caveat for manifest in used)
        if doubtful := self._clock.may_understate(oldest):
            caveats.append("This device's clock has been set back, so the data may be older.")
        receipt = Receipt(
            mechanism=mechanism,
            provider=spec.name,
            attribution=spec.attribution or default_attribution(spec),
            hidden_among=self._mechanism.hidden_among(),
            searched_m=round(found.searched_m, 1),
            position_age_s=round(trio.current_time() - fix.taken_at, 1) if fix else 0.0,
            data_age_s=round(max(0.0, now - oldest), 1),
            elapsed_ms=0,
            stale=doubtful or any(now > each.fetched_at + each.fresh_s for each in used),
            caveats=[caveat for caveat in caveats if caveat],
            warning=PAPER_WARNING if mechanism == "paper" else None,
        )
        if query.explain:
            receipt.probes, squares = reading.explain([manifest.square for manifest in used])
            boxes = (square.box for square in squares)
            receipt.tiles = [(box.west, box.south, box.east, box.north) for box in boxes]
        return receipt
