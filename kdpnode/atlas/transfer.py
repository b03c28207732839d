"""Get a tile's parts from peers, a chunk at a time, without crowding out other messages.

One chunk is in flight. Its size follows the delay that it meets, as in LEDBAT (RFC 6817), so many
devices that share one slow link leave it a short queue.
"""

from collections.abc import Callable, Sequence
from contextlib import suppress
from math import inf
from typing import NamedTuple

import trio

from kdpnode.atlas.context import AtlasContext
from kdpnode.atlas.store import TileStore
from kdpnode.tiles.part import DamagedTile, digest
from kdpnode.transport.channel import CallFailed, Declined
from kdpnode.wire.codec import Message
from kdpnode.wire.limits import MAX_CHUNK_BYTES
from kdpnode.wire.links import Contact
from kdpnode.wire.tiles import Chunk, Manifest, Part, Span

LEAST_CHUNK_BYTES = 2 << 10
FIRST_CHUNK_BYTES = 4 << 10
MAX_UNFINISHED = 2
QUEUE_S = 0.5  # The delay, beyond the quickest round trip, at which chunks shrink.


class Holder(NamedTuple):
    """A peer that may have a part, and the message to ask it with."""

    contact: Contact
    request: Callable[[Span], Message]


class Downloader:
    def __init__(self, context: AtlasContext, store: TileStore) -> None:
        self.malformed: set[bytes] = set()  # Parts that are as their keeper signed them, and bad.
        self.altered_by: bytes | None = None  # Who last sent other bytes than were signed.
        self._peers = context.peers
        self._counters = context.counters
        self._store = store
        self._chunk_bytes = FIRST_CHUNK_BYTES
        self._quickest_s: dict[bytes, float] = {}
        self._unfinished: dict[bytes, bytearray] = {}  # What has come of a part, by its digest.

    async def get(
        self, tiles: Sequence[Manifest], holders: Callable[[Manifest], list[Holder]]
    ) -> bool:
        """Store all the tiles at once, and return whether their parts could be had."""
        last: dict[bytes, bytes] = {}
        for manifest in tiles:
            for part in manifest.parts:
                if not self._store.has(part.digest) and part.digest not in last:
                    if last and not await self._keep((), last):
                        return False
                    if not (data := await self._part(manifest, part, holders(manifest))):
                        return False
                    last = {part.digest: data}
        return await self._keep(tiles, last)

    async def _keep(self, tiles: Sequence[Manifest], parts: dict[bytes, bytes]) -> bool:
        try:
            await self._store.add(tiles, parts, from_peer=True)
        except DamagedTile:
            self.malformed.update(parts)
            return False
        return True

    async def _part(self, manifest: Manifest, part: Part, holders: list[Holder]) -> bytes | None:
        data = self._unfinished.pop(part.digest, bytearray())
        self._quickest_s = {
            holder.contact.id: self._quickest_s.get(holder.contact.id, inf) for holder in holders
        }
        for holder in holders if part.digest not in self.malformed else ():
            alone = not data
            with suppress(CallFailed):
                while len(data) < part.size_bytes:
                    size = min(self._chunk_bytes, part.size_bytes - len(data))
                    span = Span(manifest.layer, manifest.square, part.digest, len(data), size)
                    data += await self._chunk(holder, span)
                whole = bytes(data)
                data.clear()
                if digest(whole) == part.digest:
                    return whole
                self._counters["parts_refused_total"] += 1
                self.altered_by = holder.contact.id if alone else self.altered_by
        if data:
            self._unfinished = dict(
                [*self._unfinished.items(), (part.digest, data)][-MAX_UNFINISHED:]
            )
        return None

    async def _chunk(self, holder: Holder, span: Span) -> bytes:
        began_at, peer = trio.current_time(), holder.contact.id
        chunk = await self._peers.call(holder.contact, holder.request(span), Chunk)
        if len(chunk.data) != span.size_bytes:
            raise Declined("the chunk has another size")
        took_s = trio.current_time() - began_at
        self._quickest_s[peer] = min(self._quickest_s[peer], took_s)
        if (queued_s := took_s - self._quickest_s[peer]) > QUEUE_S or took_s > 3 * QUEUE_S:
            self._chunk_bytes = max(self._chunk_bytes // 2, LEAST_CHUNK_BYTES)
        elif queued_s < QUEUE_S / 2 and span.size_bytes == self._chunk_bytes:
            # Leaps are safe only where the whole round trip is short.
            step = 3 * self._chunk_bytes if took_s < QUEUE_S / 5 else LEAST_CHUNK_BYTES
            self._chunk_bytes = min(self._chunk_bytes + step, MAX_CHUNK_BYTES)
        self._counters["tile_bytes_received_total"] += len(chunk.data)
        return chunk.data


def chunk_from(store: TileStore, span: Span) -> Chunk:
    with suppress(DamagedTile):
        if store.has(span.digest):
            data = store.read_lately(span.digest)[span.offset : span.offset + span.size_bytes]
            if data:
                return Chunk(data)
    raise Declined("this peer lacks that part")
