"""List the places in a box, in an order that holds from page to page."""

import numpy as np

from kdpnode.geometry.features import Feature
from kdpnode.geometry.shapes import touches
from kdpnode.geometry.sphere import METRES_PER_DEGREE, Box, Disc, Point
from kdpnode.geometry.vectors import Indices, degrees_of, distances_m, unit_vector
from kdpnode.search.cache import PartCache
from kdpnode.search.coverage import Coverage, Uncovered
from kdpnode.search.pool import Pool
from kdpnode.search.ranking import current, rank
from kdpnode.search.selector import Selector
from kdpnode.tiles.cut import widened
from kdpnode.tiles.lines import feature_of

_ROUNDING_DEG = 1e-9
_AT_ONCE = 2000


def page_of(
    coverage: Coverage, cache: PartCache, box: Box | None, offset: int, limit: int
) -> tuple[list[Feature], int]:
    """Return one page and the count of all. With no box, list all that is held."""
    if box is None:
        boxes, tiles = [], tuple(coverage.tiles)
    else:
        boxes = [box]
        if box.west > box.east:
            boxes = [
                Box(box.west, box.south, 180, box.north),
                Box(-180, box.south, box.east, box.north),
            ]
        _require(coverage, boxes)
        area = [(b.west, b.south, b.east, b.north) for b in map(widened, boxes)]
        tiles = coverage.numbered(coverage.held.touching(area))
    pool, key = Pool(tiles, Selector(), cache), (tiles, box)
    places: Indices | None = cache.results.get(key)
    if places is None:
        places = np.arange(pool.discs.shape[1])
        if boxes:
            places = np.unique(np.concatenate([_touching(pool, each) for each in boxes]))
        places = current(pool, places)
        # Any fixed point gives an order. This one is as far from two places only by chance.
        lengths_m = distances_m(pool.discs[:3, places], unit_vector(Point(12.3456789, 98.7654321)))
        places = rank(pool, places, lengths_m).places
        cache.results.put(key, places, places.nbytes)
    return [feature_of(stub) for stub in pool.stubs(places[offset : offset + limit])], len(places)


def _require(coverage: Coverage, boxes: list[Box]) -> None:
    for box in boxes:
        inner = widened(
            box, -min(_ROUNDING_DEG, (box.east - box.west) / 2, (box.north - box.south) / 2)
        )
        for number in coverage.holes.touching([(inner.west, inner.south, inner.east, inner.north)]):
            hole = coverage.holes.boxes[number]
            lat = (max(hole.south, box.south) + min(hole.north, box.north)) / 2
            lon = (max(hole.west, box.west) + min(hole.east, box.east)) / 2
            raise Uncovered([Disc(Point(lat, lon), 1)])


def _touching(pool: Pool, box: Box) -> Indices:
    """The bounding discs settle most places. The others' geometry is read."""
    lons, lats = degrees_of(pool.discs)
    north = pool.discs[3] / METRES_PER_DEGREE + _ROUNDING_DEG
    east = north / np.cos(np.radians(np.minimum(abs(lats) + north, 90)))
    beyond_lat = np.maximum(box.south - lats, lats - box.north)
    middle, half = (box.west + box.east) / 2, (box.east - box.west) / 2
    beyond_lon = abs((lons - middle + 180) % 360 - 180) - half
    inside = (beyond_lat < -north) & (beyond_lon < -east)
    doubtful = (~inside & (beyond_lat <= north) & (beyond_lon <= east)).nonzero()[0]
    for start in range(0, len(doubtful), _AT_ONCE):
        some = doubtful[start : start + _AT_ONCE]
        inside[some] = [touches(feature_of(stub).geometry, box) for stub in pool.stubs(some)]
    return np.flatnonzero(inside)
