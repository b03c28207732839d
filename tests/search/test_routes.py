"""Searches along a route, and listings of a box."""

from itertools import pairwise
from random import Random

import msgspec
import numpy as np
import pytest
import shapely
from shapely.geometry import shape

from kdpnode.errors import BadInput
from kdpnode.geometry.features import Feature
from kdpnode.geometry.grid import Square
from kdpnode.geometry.shapes import distance_to_m, touches
from kdpnode.geometry.sphere import Box, Point, travel
from kdpnode.search.tile_set import Uncovered
from tests.support.tiled import CORNER, Tiled, any_places, point_place, ring, somewhere

pytestmark = pytest.mark.usefixtures("small_tiles")


def line(*points):
    return {"type": "LineString", "coordinates": [[point.lon, point.lat] for point in points]}


def true_distance_m(one, other):
    """Shapes that do not meet are nearest at a vertex of one, to within how their edges bend."""
    if shape(one).intersects(shape(other)):
        return 0
    return min(
        distance_to_m(Point(lat, lon), b)
        for a, b in ((one, other), (other, one))
        for lon, lat in shapely.get_coordinates(shape(a)).tolist()
    )


@pytest.mark.parametrize("seed", range(3))
def test_a_route_finds_what_a_brute_force_search_does(seed):
    random = Random(seed)
    route = line(*(somewhere(random, CORNER, 3500) for _ in range(4)))
    around = {"type": "Polygon", "coordinates": [ring(CORNER, 9000, 5)]}
    places = [
        *any_places(random, CORNER, "unique"),
        Feature(id="a", geometry=around, properties={}),
    ]
    truth = {place.id: true_distance_m(route, place.geometry) for place in places}
    tiled = Tiled.round(CORNER, places, 12_000, level=10)
    for query in {"within_m": 400}, {"within_m": 5000}, {"nearest": 25}:
        found = tiled.find(None, along=route, **query)
        expected = sorted((m, id) for id, m in truth.items() if m <= query.get("within_m", 5e4))
        assert [f["id"] for f in found] == [id for _, id in expected[: query.get("nearest")]]
        assert all(abs(f["properties"]["distance_m"] - truth[f["id"]]) < 0.06 for f in found)


def test_a_track_crosses_the_antimeridian_and_says_how_far_along_each_place_is():
    start = Point(0, 179.99)
    places = [point_place(m, travel(travel(start, np.pi / 2, m), 0, m / 10)) for m in (500, 2000)]
    track = {"type": "Feature", "geometry": line(start, Point(0, -179.9))}
    found = Tiled.round(start, places).find(None, along=track, within_m=300)
    assert [f["properties"] for f in found] == [
        {"distance_m": 50, "along_m": 500},
        {"distance_m": 200, "along_m": 2000},
    ]


def test_the_gap_between_two_lines_is_no_part_of_the_route():
    stops = [travel(CORNER, 1, 1000 * n) for n in range(4)]
    lines = [line(*pair)["coordinates"] for pair in pairwise(stops)]
    tiled = Tiled.round(CORNER, [point_place("gap", travel(CORNER, 1, 1500))])
    route = {"type": "MultiLineString", "coordinates": lines[::2]}
    assert tiled.ids(None, along=route, within_m=490) == []
    assert tiled.ids(None, along=route, within_m=510) == ["gap"]


def test_a_route_needs_its_whole_corridor_and_no_more():
    tiled, square = Tiled(), Square.at(travel(CORNER, 1, 10), 10)
    tiled.add([], square)
    beside_edge = line(*(Point(square.centre.lat + d, CORNER.lon + 0.01) for d in (-0.1, 0.1)))
    assert tiled.ids(None, along=beside_edge, within_m=770) == []
    with pytest.raises(Uncovered):
        tiled.search(None, along=beside_edge, within_m=860)


@pytest.mark.parametrize(
    ("route", "cause"),
    [
        ({}, "must be a GeoJSON LineString"),
        ({"type": "Point", "coordinates": [0, 0]}, "must be a GeoJSON LineString"),
        ({"type": "FeatureCollection", "features": []}, "from 1 to 200 lines"),
        ({"type": "LineString", "coordinates": []}, "no coordinates"),
        ({"type": "LineString", "coordinates": [[0, 0], [39, 116]]}, "latitude within"),
        ({"type": "LineString", "coordinates": [[0, 0], [5, 0]]}, "at most 500 km"),
        ({"type": "LineString", "coordinates": [[0, 0]] * 20_001}, "at most 20,000 points"),
    ],
)
def test_a_bad_route_is_refused_with_its_cause(route, cause):
    with pytest.raises(BadInput, match=cause):
        Tiled.round(CORNER, []).search(None, along=route, within_m=100)


@pytest.mark.parametrize("centre", [CORNER, Point(-16.875, 180)])
@pytest.mark.parametrize("ids", ["unique", "none"])
def test_the_pages_of_a_box_hold_each_place_that_touches_it_once(centre, ids):
    places = any_places(Random(ids), centre, ids)
    tiled, east = Tiled.round(centre, places, 12_000, level=10), travel(centre, 1, 2000)
    box = Box(centre.lon - 0.01, centre.lat, east.lon, east.lat)
    halves = [msgspec.structs.replace(box, east=180), msgspec.structs.replace(box, west=-180)]
    boxes = halves if box.west > box.east else [box]
    inside = [place for place in places if any(touches(place.geometry, each) for each in boxes)]
    for wanted, expected in (box, inside), (None, places):
        pages = [tiled.set.in_box(wanted, offset, 7) for offset in range(0, 90, 7)]
        assert {count for _, count in pages} == {len(expected)}
        assert sorted(repr(f) for page, _ in pages for f in page) == sorted(map(repr, expected))
    with pytest.raises(Uncovered):
        tiled.set.in_box(Box(centre.lon - 2, centre.lat, centre.lon, centre.lat + 0.01), 0, 1)
