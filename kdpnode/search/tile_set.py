"""Answer a query exactly from the tiles that are held, or say which ground is missing."""

from collections.abc import Sequence
from functools import cached_property, partial
from typing import NamedTuple
from unicodedata import normalize

from kdpnode.geometry.features import Feature
from kdpnode.geometry.sphere import Box, Disc, Point
from kdpnode.schema.queries import MAX_WITHIN_M, Categories, Category, Query
from kdpnode.search.boxes import page_of
from kdpnode.search.cache import PartCache, Slow
from kdpnode.search.categories import Census, commonest
from kdpnode.search.coverage import Coverage, HeldTile, Uncovered
from kdpnode.search.finder import Finder, Finding
from kdpnode.search.hints import hints
from kdpnode.search.hours import minute_of
from kdpnode.search.origins import Corridor, Origin, Spot, origin_of
from kdpnode.search.reply import write_features
from kdpnode.search.selector import Selector
from kdpnode.search.words import parse_words

__all__ = ["CENSUS_RADII_M", "Found", "HeldTile", "PartCache", "Slow", "TileSet", "Uncovered"]

NEAR_SPELLINGS = "Nothing within reach is spelt just so. These are one letter off."

CENSUS_RADII_M = (5000, 15_000, MAX_WITHIN_M)
_ENOUGH_FOR_CENSUS = 100


class Found(NamedTuple):
    features: bytes  # A JSON array, nearest first, with `distance_m` in each one's properties.
    searched_m: float  # No other matching place is this close.
    tiles: tuple[HeldTile, ...]  # Those that the answer rests on.
    hours_unknown: int | None = None
    caveats: tuple[str, ...] = ()
    hints: tuple[str, ...] = ()


class TileSet:
    """One layer's tiles, which never overlap. It does not change, and threads may share it."""

    def __init__(self, tiles: Sequence[HeldTile], cache: PartCache) -> None:
        self._tiles = tuple(tiles)
        self._cache = cache

    def search(
        self, query: Query, position: Point | None, now: float, *, hurried: bool = False
    ) -> Found:
        """In a hurry, raise `Slow` rather than read a part or work for more than milliseconds."""
        cache = self._cache.in_a_hurry if hurried else self._cache
        if query.along is not None:
            cache.allow_slow_work()
        if query.text is not None:
            parse_words(query.text, False)  # Refuses bad text even where there are no places.
        origin, when = origin_of(query, position), None
        if query.open_at or query.describe:
            when = query.open_time() or minute_of(now)
        selector = Selector(query.conditions(), query.text)
        finder = Finder(self._coverage, cache, origin, selector, when if query.open_at else None)
        limit_m, numbers = query.within_m or MAX_WITHIN_M, None
        if query.nearest is None:
            numbers = self._tiles_covering(origin, limit_m, whole=True)

        def find(finder: Finder) -> Finding:
            if query.nearest is None:
                return finder.all_within(limit_m, numbers)
            return finder.nearest(query.nearest, limit_m)

        finding = find(finder)
        caveats: tuple[str, ...] = ()
        # With hours, a word that is spelt well may find only places that are closed.
        if (
            query.text
            and _empty(finding)
            and (not query.open_at or _empty(find(finder._replace(open_at=None))))
        ):
            cache.allow_slow_work()
            loose = finder._replace(selector=selector._replace(typos=True))
            if not _empty(loosely := find(loose)):
                finder, finding, caveats = loose, loosely, (NEAR_SPELLINGS,)
        if numbers is None:
            numbers = self._tiles_covering(origin, finding.searched_m, whole=False)
        advice: tuple[str, ...] = ()
        if query.describe and _empty(finding):
            cache.allow_slow_work()
            centre = (
                origin.route.stretches[0].centre if isinstance(origin, Corridor) else origin.point
            )
            advice = tuple(hints(finder, finding.searched_m, partial(self._census, centre)))
        return Found(
            write_features(finding, origin, bearings=query.describe, hours_at=when),
            finding.searched_m,
            self._coverage.numbered(numbers),
            finder.hours_unknown(finding),
            caveats,
            advice,
        )

    def categories(self, provider: str, position: Point, key: str | None) -> Categories:
        self._tiles_covering(Spot(position), 1, whole=True)
        census = self._census(position)
        if key is None:
            values = census.kinds()
        else:
            counts = census.values(key := normalize("NFC", key))
            values = commonest([Category(key, count, value) for value, count in counts.items()])
        return Categories(
            provider=provider,
            searched_m=round(census.searched_m),
            places=census.places,
            keys=commonest([Category(name, count) for name, count in census.keys.items()]),
            values=values,
        )

    def in_box(self, box: Box | None, offset: int, limit: int) -> tuple[list[Feature], int]:
        """Return a page of the places that touch a box, or of all that are held, and their count.

        A box whose west is greater than its east crosses the antimeridian.
        """
        return page_of(self._coverage, self._cache, box, offset, limit)

    @cached_property
    def _coverage(self) -> Coverage:
        return Coverage(self._tiles)

    def _tiles_covering(self, origin: Origin, radius_m: float, *, whole: bool) -> list[int]:
        """A search for the nearest may end just past the first gap, so it needs no more."""
        numbers = origin.tiles_within(self._coverage, radius_m)
        if needed := origin.missing(self._coverage, numbers, radius_m):
            covered_m = needed[0].radius_m - 1 if isinstance(origin, Spot) else 0.0
            if whole:
                needed = [Disc(disc.centre, max(disc.radius_m, radius_m)) for disc in needed]
            raise Uncovered(needed, covered_m)
        return numbers

    def _census(self, centre: Point) -> Census:
        finder = Finder(self._coverage, self._cache, Spot(centre), Selector())
        covered_m = self._coverage.covered_m(centre, MAX_WITHIN_M)
        for radius_m in CENSUS_RADII_M:
            finding = finder.all_within(min(radius_m, covered_m))
            if len(finding.ranked.places) >= _ENOUGH_FOR_CENSUS or covered_m <= radius_m:
                break
        return Census(finding)


def _empty(finding: Finding) -> bool:
    return not len(finding.ranked.places)
