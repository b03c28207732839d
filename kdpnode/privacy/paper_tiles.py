"""The asker's side of an `Outcome` under `paper`: check its tiles, and make them searchable."""

from kdpnode.atlas.reading import tile_set_of
from kdpnode.errors import NotCovered, error_for
from kdpnode.search.tile_set import PartCache, TileSet
from kdpnode.tasks import Offload
from kdpnode.tiles.part import DamagedTile, check, digest
from kdpnode.wire.queries import Outcome

MAX_KEPT_BYTES = 32 << 20


class ReceivedTiles:
    """Parts are kept for a while, so that one that comes again is not checked and opened again."""

    def __init__(self, offload: Offload) -> None:
        self._offload = offload
        self._parts: dict[bytes, bytes] = {}  # The last received last.
        self._size_bytes = 0
        self._cache = PartCache(self._read)

    async def tile_set(self, outcome: Outcome) -> TileSet:
        if outcome.error:
            raise error_for(*outcome.error)
        for data in outcome.parts:
            name = digest(data)
            if name not in self._parts:
                try:
                    await self._offload(lambda: check(data))  # noqa: B023
                except DamagedTile as error:
                    raise NotCovered(f"the head's reply cannot be used: {error}") from error
            self._size_bytes += len(data) - len(self._parts.pop(name, b""))
            self._parts[name] = data
        while self._size_bytes > MAX_KEPT_BYTES:
            self._size_bytes -= len(self._parts.pop(next(iter(self._parts))))
        return tile_set_of(outcome.manifests, self._cache)

    def _read(self, name: bytes) -> bytes:
        if (data := self._parts.get(name)) is None:
            raise NotCovered("the head's reply lacks a part of a tile")
        return data
