"""Cut places into a `TileSet`, as keepers and an atlas would, and search it or them."""

import json
from math import tau

import msgspec

from kdpnode.geometry.features import Feature
from kdpnode.geometry.grid import squares_under
from kdpnode.geometry.shapes import distance_to_m
from kdpnode.geometry.sphere import Disc, Point, travel
from kdpnode.schema import Query
from kdpnode.search.tile_set import HeldTile, PartCache, TileSet
from kdpnode.tiles.cut import cut
from kdpnode.tiles.part import digest

CORNER = Point(39.7265625, 116.71875)  # Four squares of level 10 meet here.


class Tiled:
    def __init__(self):
        self.parts, self.tiles = {}, []
        self.cache = PartCache(self.parts.__getitem__)

    @classmethod
    def round(cls, centre, places, radius_m=60_000, level=9):
        tiled = cls()
        for square in squares_under(Disc(centre, radius_m), level):
            tiled.add(places, square)
        return tiled

    def add(self, places, square, fetched_at=0.0):
        for tile in cut(places, square):
            self.parts.update((digest(part), part) for part in tile.parts)
            self.tiles.append(HeldTile(tile.square, fetched_at, tuple(map(digest, tile.parts))))
        self.set = TileSet(self.tiles, self.cache)

    def search(self, position, now=0.0, **query):
        return self.set.search(Query(**query), position, now)

    def find(self, position, now=0.0, **query):
        return json.loads(self.search(position, now, **query).features)

    def ids(self, position, now=0.0, **query):
        return [feature.get("id") for feature in self.find(position, now, **query)]


def point_place(id, point, **properties):
    geometry = {"type": "Point", "coordinates": [point.lon, point.lat]}
    return Feature(id=id, geometry=geometry, properties=properties)


def brute_force(places, position, within_m=50_000, nearest=None):
    """Return pairs of a distance and a place's JSON, as an answer should have them."""
    measured = [(distance_to_m(position, place.geometry), place) for place in places]
    measured.sort(key=lambda p: (round(p[0], 6), str(p[1].id), msgspec.json.encode(p[1])))
    return [(m, msgspec.to_builtins(place)) for m, place in measured if m <= within_m][:nearest]


def assert_same(features, expected):
    assert [f.get("id") for f in features] == [place.get("id") for _, place in expected]
    for feature, (length_m, _) in zip(features, expected, strict=True):
        assert abs(feature["properties"].pop("distance_m") - length_m) < 0.051
    assert sorted(map(json.dumps, features)) == sorted(json.dumps(place) for _, place in expected)


def somewhere(random, centre, radius_m):
    return travel(centre, random.uniform(0, tau), radius_m * random.random() ** 0.5)


def ring(centre, radius_m, vertices):
    points = [travel(centre, tau * n / vertices, radius_m) for n in range(vertices)]
    return [[point.lon, point.lat] for point in [*points, points[0]]]


def any_geometry(random, centre):
    at, size_m = somewhere(random, centre, 3000), random.choice([15, 200, 1500])
    path, kind = ring(at, size_m, random.randint(3, 6)), random.randrange(8)
    if kind < 4 or max(abs(a[0] - b[0]) for a in path for b in path) > 90:
        return {"type": "Point", "coordinates": [at.lon, at.lat]}
    return [
        {"type": "LineString", "coordinates": path[:-1]},
        {"type": "MultiPoint", "coordinates": path[:-1]},
        {"type": "Polygon", "coordinates": [path]},
        {"type": "Polygon", "coordinates": [path, ring(at, size_m / 3, 4)]},
    ][kind - 4]


def any_places(random, centre, ids):
    places = [
        Feature(
            id={"unique": f"p{n}", "shared": f"p{n % 9}", "none": None}[ids],
            geometry=any_geometry(random, centre),
            properties={"kind": random.choice("ab")},
        )
        for n in range(70)
    ]
    places.append(point_place(None if ids == "none" else "corner", centre, kind="a"))
    return places if ids == "unique" else places + random.sample(places, 8)
