"""What passes between a query and the tiles that answer it, under either mechanism."""

from collections.abc import Awaitable, Callable, Iterable, Mapping
from typing import Generic, NamedTuple, TypeAlias, TypeVar

from kdpnode.atlas.layers import Source
from kdpnode.geometry.grid import Square
from kdpnode.schema import ShownProbe
from kdpnode.search.tile_set import HeldTile, PartCache, TileSet
from kdpnode.wire.tiles import Manifest

T = TypeVar("T")

Search: TypeAlias = Callable[[TileSet], Awaitable[T]]  # It raises `Uncovered` if tiles are missing.


class Reading(NamedTuple, Generic[T]):
    result: T
    source: Source
    manifests: Mapping[Square, Manifest]  # Of all the tiles that the search was given.
    # Given the squares that the answer rests on, returns the discs and squares to show.
    explain: Callable[[list[Square]], tuple[list[ShownProbe], list[Square]]]


def tile_set_of(manifests: Iterable[Manifest], cache: PartCache) -> TileSet:
    tiles = [
        HeldTile(each.square, each.fetched_at, tuple(part.digest for part in each.parts))
        for each in manifests
    ]
    return TileSet(tiles, cache)
