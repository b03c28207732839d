"""Answer a query exactly from the tiles that are held, or say which ground is missing."""

from collections.abc import Sequence
from functools import cached_property
from math import inf
from typing import NamedTuple

import msgspec
import numpy as np

from kdpnode.errors import BadInput
from kdpnode.geometry.sphere import Disc, Point
from kdpnode.schema.queries import MAX_WITHIN_M, Query
from kdpnode.search.cache import PartCache
from kdpnode.search.coverage import Coverage, HeldTile, Uncovered
from kdpnode.search.origins import Origin, Spot
from kdpnode.search.pool import MAX_ANSWER_BYTES, Pool, too_large
from kdpnode.search.ranking import Ranked, rank, within
from kdpnode.search.selector import Selector
from kdpnode.tiles.lines import splice

__all__ = ["Found", "HeldTile", "PartCache", "TileSet", "Uncovered"]

_encode = msgspec.json.Encoder().encode


class Found(NamedTuple):
    features: bytes  # A JSON array, nearest first, with `distance_m` in each one's properties.
    searched_m: float  # No other matching place is this close.
    tiles: list[HeldTile]  # Those that the answer rests on.


class TileSet:
    """One layer's tiles, which never overlap. It does not change, and threads may share it."""

    def __init__(self, tiles: Sequence[HeldTile], cache: PartCache) -> None:
        self._tiles = tuple(tiles)
        self._cache = cache

    @cached_property
    def _coverage(self) -> Coverage:
        return Coverage(self._tiles)

    def is_heavy(self, query: Query, position: Point | None) -> bool:
        if query.within_m is None:
            return len(self._tiles) > 64
        return len(_origin(query, position).tiles_within(self._coverage, query.within_m)) > 16

    def search(self, query: Query, position: Point | None, now: float) -> Found:
        origin, selector = _origin(query, position), Selector(query.conditions())
        if query.nearest is None:
            searched_m = query.within_m or MAX_WITHIN_M
            numbers = origin.tiles_within(self._coverage, searched_m)
            if needed := origin.missing(self._coverage, numbers, searched_m):
                raise Uncovered([Disc(disc.centre, searched_m) for disc in needed])
            pool = Pool([self._tiles[number] for number in numbers], selector, self._cache)
            centres_m = origin.to_centres_m(pool.discs, searched_m)
            ranked = rank(pool, *within(pool, origin, centres_m, searched_m))
        else:
            limit_m = query.within_m or MAX_WITHIN_M
            ranked = self._nearest(origin, selector, query.nearest, limit_m)
            full = len(ranked.stubs) == query.nearest
            searched_m = min(ranked.lengths_m.item(-1), limit_m) if full else limit_m
            numbers = origin.tiles_within(self._coverage, searched_m)
            if needed := origin.missing(self._coverage, numbers, searched_m):
                raise Uncovered(needed)
        features = splice(
            ranked.stubs, _encode(ranked.lengths_m.round(1).tolist())[1:-1].split(b",")
        )
        if len(features) > MAX_ANSWER_BYTES:
            raise too_large()
        return Found(features, searched_m, [self._tiles[number] for number in numbers])

    def _nearest(self, origin: Origin, selector: Selector, count: int, limit_m: float) -> Ranked:
        """Widen the search until the tiles that it has opened hold enough places close enough."""
        radius_m, wanted, opened = 0.0, count, None
        while True:
            numbers = origin.tiles_within(self._coverage, radius_m)
            if numbers != opened:
                opened = numbers
                pool = Pool([self._tiles[number] for number in numbers], selector, self._cache)
                centres_m = origin.to_centres_m(pool.discs, limit_m)
                most_m = centres_m + pool.discs[3]
            enough_m = (
                np.partition(most_m, wanted - 1).item(wanted - 1) if wanted <= len(most_m) else inf
            )
            enough_m = min(enough_m, limit_m)
            if enough_m > radius_m:
                radius_m = min(enough_m, max(3 * radius_m, 1000))
                continue
            ranked = rank(pool, *within(pool, origin, centres_m, enough_m))
            if len(ranked.stubs) >= count or enough_m == limit_m:
                return Ranked(ranked.places[:count], ranked.lengths_m[:count], ranked.stubs[:count])
            wanted *= 2  # Some were copies of others.


def _origin(query: Query, position: Point | None) -> Origin:
    point = Point(query.near.lat, query.near.lon) if query.near else position
    if point is None:
        raise BadInput("a query needs a position or near")
    return Spot(point)
