"""The manifests of one layer. Their squares never overlap: of two that would, the newer stays."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterator
from functools import lru_cache
from itertools import chain

from kdpnode.geometry.grid import Square, gap_m, holes, squares_under
from kdpnode.geometry.sphere import Disc, Point
from kdpnode.wire.limits import REGION_LEVEL
from kdpnode.wire.tiles import Manifest


class Catalogue:
    def __init__(self, is_ahead: Callable[[float], bool] = lambda _: False) -> None:
        """A tile whose date `is_ahead` was dated by a wrong clock, and counts as the oldest."""
        self.is_ahead = is_ahead
        self.version = 0  # Rises with each change.
        self._tiles: dict[Square, Manifest] = {}
        self._inside: Counter[Square] = Counter()  # How many tiles each square holds or is.
        self._listed: dict[Square, list[Manifest]] = {}  # The tiles in a square, until they change.
        self._last_holes: tuple[int, Disc | None, list[Square]] = 0, None, []

    def __iter__(self) -> Iterator[Manifest]:
        return iter(self._tiles.values())

    def __len__(self) -> int:
        return len(self._tiles)

    def __contains__(self, manifest: Manifest) -> bool:
        held = self._tiles.get(manifest.square)
        return held is not None and held.signature == manifest.signature

    def over(self, square: Square) -> Manifest | None:
        """Return the tile that is this square, or holds it."""
        return next(filter(None, map(self._tiles.get, square.ancestors(REGION_LEVEL))), None)

    def touching(self, square: Square) -> list[Manifest]:
        if square in self._inside:
            return list(self._within(square))
        over = self.over(square)
        return [over] if over else []

    def _within(self, square: Square) -> list[Manifest]:
        if manifest := self._tiles.get(square):
            return [manifest]
        if square not in self._listed:
            inside = filter(self._inside.__contains__, square.children())
            self._listed[square] = list(chain.from_iterable(map(self._within, inside)))
        return self._listed[square]

    def holes(self, square: Square) -> list[Square]:
        """Return the parts of `square` that no tile covers."""
        if self.over(square):
            return []
        return list(holes(square, self._tiles.__contains__, self._inside.__contains__))

    def holes_in(self, disc: Disc) -> list[Square]:
        if self._last_holes[:2] != (self.version, disc):  # Each status asks twice.
            regions = squares_under(disc, REGION_LEVEL)
            found = [h for region in regions for h in self.holes(region) if touches(h, disc)]
            self._last_holes = self.version, disc, found
        return list(self._last_holes[2])

    def is_news(self, manifest: Manifest) -> bool:
        return all(self._date(old) < self._date(manifest) for old in self.touching(manifest.square))

    def _date(self, tile: Manifest) -> tuple[bool, float]:
        return not self.is_ahead(tile.fetched_at), tile.fetched_at

    def add(self, manifest: Manifest) -> bool:
        """Put it in place of those that it overlaps, if it is newer than all of them."""
        if not self.is_news(manifest):
            return False
        for old in self.touching(manifest.square):
            self.discard(old)
        self._tiles[manifest.square] = manifest
        self._count(manifest.square, +1)
        return True

    def discard(self, manifest: Manifest) -> None:
        if manifest in self:
            del self._tiles[manifest.square]
            self._count(manifest.square, -1)

    def _count(self, tile: Square, change: int) -> None:
        self.version += 1
        for square in tile.ancestors(REGION_LEVEL):
            self._listed.pop(square, None)
            self._inside[square] += change
            if not self._inside[square]:
                del self._inside[square]


def catalogues(is_ahead: Callable[[float], bool]) -> defaultdict[bytes, Catalogue]:
    """Return one for each layer's key."""
    return defaultdict(lambda: Catalogue(is_ahead))


def touches(square: Square, disc: Disc) -> bool:
    return apart_m(disc.centre, square) <= disc.radius_m


@lru_cache(maxsize=4096)  # Each plan and each status measures all of an atlas's tiles.
def apart_m(centre: Point, square: Square) -> float:
    return gap_m(centre, square.box)
