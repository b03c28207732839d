"""One request of a keeper: ask the provider, sign the tiles, store them and pass them on."""

from collections.abc import Callable
from contextlib import suppress
from functools import partial

import trio
from msgspec.structs import replace

from kdpnode.atlas.fetcher import Fetcher, Tiles
from kdpnode.atlas.keeper.kept_layer import KeptLayer
from kdpnode.atlas.keeper.region import Region
from kdpnode.errors import KdpError, ProviderFailed
from kdpnode.geometry.grid import FINEST_LEVEL, Square
from kdpnode.providers.provider import TooLarge
from kdpnode.tiles.part import DamagedTile, content_digest
from kdpnode.wire.tiles import Manifest, Part


class Requests:
    def __init__(self, region: Region, fetcher: Fetcher) -> None:
        self._region = region
        self._fetcher = fetcher
        # This keeper's own. Another's validator would make it repeat that keeper's word unseen.
        self._last_replies: dict[tuple[bytes, Square], tuple[str, list[Manifest]]] = {}

    async def fetch(self, layer: KeptLayer, square: Square, rank: int) -> bool:
        """Return whether that was progress."""
        try:
            await self._keep(layer, square, await self._ask(layer, square, rank))
        except TooLarge:
            if square.level < FINEST_LEVEL:
                layer.divided.add(square)
            else:
                text = f"provider {self._region.provider} sends too much about one spot"
                layer.note(square, text, lasting=True)
        except KdpError as error:
            if not isinstance(error, ProviderFailed):  # Its words name a folder of this device.
                self._fetcher.put_off(layer.source, square, "a keeper cannot write to its disk")
            if failure := self._fetcher.failure(layer.source, square):
                layer.note(square, failure.text)
            return False
        return True

    async def _ask(self, layer: KeptLayer, square: Square, rank: int) -> Tiles:
        """Ask only for changes, if this keeper still has all of its own last reply."""
        store, began_at = self._region.store, self._region.context.peers.now()
        validator, last = self._last_replies.get((layer.source.key, square), (None, []))
        if not all(store.has(part.digest) for manifest in last for part in manifest.parts):
            validator = None
        tiles = await self._fetcher.fetch(layer.source, square, rank, validator)
        return tiles or Tiles([replace(m, fetched_at=began_at) for m in last], {}, validator)

    async def _keep(self, layer: KeptLayer, square: Square, tiles: Tiles) -> None:
        store = self._region.store
        held = store.layers[layer.source.key].touching(square)
        if not all(map(store.has, tiles.parts)) and held:
            tiles = await self._region.context.offload(partial(_reusing, tiles, held, store.read))
        period_s, sign = layer.least_period_s(), self._region.context.signatures.signed
        signed = [sign(replace(m, fresh_s=max(m.fresh_s, period_s))) for m in tiles.manifests]
        with trio.CancelScope(shield=True):  # What has arrived is kept.
            await self._region.store.add(signed, tiles.parts, from_peer=False)
        self._last_replies.pop((layer.source.key, square), None)
        if tiles.validator:
            self._last_replies[layer.source.key, square] = tiles.validator, signed
        self._region.arrived(signed)
        if not all(tile in self._region.store.layers[tile.layer] for tile in signed):
            # A later one came meanwhile, or a clock is wrong. Fetching again at once cannot help.
            self._fetcher.put_off(layer.source, square, "the keepers' clocks disagree")


def _reusing(tiles: Tiles, held: list[Manifest], read: Callable[[bytes], bytes]) -> Tiles:
    """Keep the held bytes of unchanged parts. Another keeper's zstd may have packed them."""
    old: dict[bytes, Part] = {}
    for part in {part for tile in held for part in tile.parts if part.digest not in tiles.parts}:
        with suppress(DamagedTile):
            old[content_digest(read(part.digest))] = part
    same = {name: old.get(content_digest(data)) for name, data in tiles.parts.items()}
    return Tiles(
        [replace(m, parts=tuple(same[p.digest] or p for p in m.parts)) for m in tiles.manifests],
        {name: data for name, data in tiles.parts.items() if not same[name]},
        tiles.validator,
    )
