"""Get a tile's parts from peers, a chunk at a time, without crowding out other messages.

One chunk is in flight. Its size follows the delay that it meets, as in LEDBAT (RFC 6817), so many
devices that share one slow link leave it a short queue. Small parts share a chunk.
"""

from bisect import bisect_right
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from itertools import accumulate, chain, islice, pairwise, takewhile
from math import inf
from typing import NamedTuple, TypeAlias

import trio
from msgspec.structs import replace

from kdpnode.atlas.context import AtlasContext
from kdpnode.atlas.store import TileStore
from kdpnode.tiles.part import DamagedTile, digest
from kdpnode.transport.channel import CallFailed, Declined
from kdpnode.wire.codec import Message
from kdpnode.wire.limits import MAX_CHUNK_BYTES, MAX_SPANS
from kdpnode.wire.links import Contact
from kdpnode.wire.tiles import Chunk, Manifest, Part, Span, Spans

LEAST_CHUNK_BYTES = 2 << 10
FIRST_CHUNK_BYTES = 4 << 10
MAX_UNFINISHED = 2
QUEUE_S = 0.5  # The delay, beyond the quickest round trip, at which chunks shrink.


class Holder(NamedTuple):
    """A peer that may have a part, and the message to ask it with."""

    contact: Contact
    request: Callable[[Spans], Message]


Holders: TypeAlias = Callable[[Manifest], list[Holder]]
Batch: TypeAlias = list[Manifest]  # Tiles that are stored together, or not at all.


class Downloader:
    def __init__(self, context: AtlasContext, store: TileStore) -> None:
        self.malformed: set[bytes] = set()  # Parts that are as their keeper signed them, and bad.
        self.altered_by: bytes | None = None  # Who last sent other bytes than were signed.
        self.chunk_bytes = FIRST_CHUNK_BYTES
        self._peers = context.peers
        self._counters = context.counters
        self._store = store
        self._quickest_s: dict[bytes, float] = {}
        self._unfinished: dict[bytes, bytearray] = {}  # What has come of a part, by its digest.

    async def get(self, batches: Sequence[Batch], holders: Holders) -> list[Batch]:
        """Store each batch whose parts can be had, all its tiles at once. Return those batches."""
        tiles = (tile for batch in batches for tile in batch)
        missing = {p: tile for tile in tiles for p in tile.parts if not self._store.has(p.digest)}
        last: dict[bytes, bytes] = {}
        while missing:
            await self._keep((), last)
            tile = next(iter(missing.values()))
            if last := await self._next_parts(missing, holders):
                missing = {part: of for part, of in missing.items() if part.digest not in last}
            else:
                missing = {part: of for part, of in missing.items() if of is not tile}
        return await self._keep(batches, last)

    async def _keep(self, batches: Sequence[Batch], parts: dict[bytes, bytes]) -> list[Batch]:
        def is_here(tile: Manifest) -> bool:
            return all(part.digest in parts or self._store.has(part.digest) for part in tile.parts)

        whole = [batch for batch in batches if all(map(is_here, batch))]
        try:
            if whole or parts:
                await self._store.add(list(chain(*whole)), parts, from_peer=True)
        except DamagedTile:
            if len(parts) == 1:
                self.malformed.update(parts)
            else:
                for name, data in parts.items():
                    await self._keep((), {name: data})
            return await self._keep(batches, {})
        return whole

    async def _next_parts(
        self, missing: Mapping[Part, Manifest], holders_of: Holders
    ) -> dict[bytes, bytes]:
        """Return the first missing part and any that came with it, or none."""
        (part, tile), *others = islice(missing.items(), MAX_SPANS)
        holders, data = holders_of(tile), self._unfinished.pop(part.digest, bytearray())
        further = [
            _span(*each) for each in takewhile(lambda o: holders_of(o[1]) == holders, others)
        ]
        self._quickest_s = {
            holder.contact.id: self._quickest_s.get(holder.contact.id, inf) for holder in holders
        }
        for holder in holders if part.digest not in self.malformed else ():
            alone, others_came = not data, {}
            with suppress(CallFailed):
                while len(data) < part.size_bytes:
                    spans = _fitting([_span(part, tile, len(data)), *further], self.chunk_bytes)
                    first, *rest = await self._chunk(holder, spans)
                    data += first
                    others_came = {s.digest: b for s, b in zip(further, rest, strict=False)}
                came = {part.digest: bytes(data)} | others_came
                data.clear()
                if all(digest(whole) == name for name, whole in came.items()):
                    return came
                self._counters["parts_refused_total"] += 1
                self.altered_by = holder.contact.id if alone else self.altered_by
                further = []  # Or one bad part would spoil the others at each holder.
        if data:
            self._unfinished = dict(
                [*self._unfinished.items(), (part.digest, data)][-MAX_UNFINISHED:]
            )
        return {}

    async def _chunk(self, holder: Holder, spans: Spans) -> list[bytes]:
        """Return the bytes of the first span, and of those after it that came too."""
        began_at, peer = trio.current_time(), holder.contact.id
        data = (await self._peers.call(holder.contact, holder.request(spans), Chunk)).data
        edges = list(accumulate((span.size_bytes for span in spans), initial=0))
        if len(data) not in edges:
            raise Declined("the chunk has another size")
        took_s = trio.current_time() - began_at
        self._quickest_s[peer] = min(self._quickest_s[peer], took_s)
        if (queued_s := took_s - self._quickest_s[peer]) > QUEUE_S or took_s > 3 * QUEUE_S:
            self.chunk_bytes = max(self.chunk_bytes // 2, LEAST_CHUNK_BYTES)
        elif took_s < QUEUE_S / 5:  # Leaps are safe only where the whole round trip is short.
            self.chunk_bytes = min(max(self.chunk_bytes, 4 * len(data)), MAX_CHUNK_BYTES)
        elif queued_s < QUEUE_S / 2 and len(data) == self.chunk_bytes:
            self.chunk_bytes = min(self.chunk_bytes + LEAST_CHUNK_BYTES, MAX_CHUNK_BYTES)
        self._counters["tile_bytes_received_total"] += len(data)
        return [data[start:end] for start, end in pairwise(edges) if end <= len(data)]


def _span(part: Part, tile: Manifest, offset: int = 0) -> Span:
    return Span(tile.layer, tile.square, part.digest, offset, part.size_bytes - offset)


def _fitting(spans: Sequence[Span], room_bytes: int) -> Spans:
    """Return what fits of the first span, and those after it that fit whole."""
    count = bisect_right(list(accumulate(span.size_bytes for span in spans)), room_bytes)
    return tuple(spans[:count]) or (replace(spans[0], size_bytes=room_bytes),)


def chunk_from(store: TileStore, spans: Iterable[Span]) -> Chunk:
    """Stop at a later span that is no whole part, so that little is read and not sent."""
    data = b""
    with suppress(DamagedTile):
        for span in takewhile(lambda span: store.has(span.digest), spans):
            part = store.read_lately(span.digest)
            piece = part[span.offset : span.offset + span.size_bytes]
            if not piece or (data and piece != part) or len(data) + len(piece) > MAX_CHUNK_BYTES:
                break
            data += piece
    if not data:
        raise Declined("this peer lacks that part")
    return Chunk(data)
