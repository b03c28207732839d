"""Each place appears exactly once, however tiles are cut and whatever their ages."""

from math import cos, sin, tau
from random import Random

import pytest
from msgspec.structs import replace

from kdpnode.geometry.features import Feature
from kdpnode.geometry.grid import Square, squares_under
from kdpnode.geometry.shapes import touches
from kdpnode.geometry.sphere import Disc, Point, distance_m, travel
from kdpnode.search.tile_set import Uncovered
from tests.support.tiled import (
    CORNER,
    Tiled,
    any_geometry,
    any_places,
    assert_same,
    brute_force,
    point_place,
    somewhere,
)

CENTRES = [CORNER, Point(-16.875, 180), Point(89.99, 10), Point(-90, 0), Point(0, 0)]


@pytest.mark.parametrize("ids", ["unique", "shared", "none"])
@pytest.mark.parametrize("centre", range(len(CENTRES)))
def test_answers_equal_a_brute_force_search(small_tiles, centre, ids):
    random, centre = Random(f"{centre}{ids}"), CENTRES[centre]
    places, tiled = any_places(random, centre, ids), Tiled()
    for square in squares_under(Disc(centre, 12_000), 10):
        tiled.add([p for p in places if touches(p.geometry, square.box)], square, random.random())
    for _ in range(4):
        position, wanted = somewhere(random, centre, 3000), random.choice([{}, {"kind": "a"}])
        matching = [place for place in places if wanted.items() <= place.properties.items()]
        everything = brute_force(matching, position)
        for within_m, nearest in (300, None), (8000, None), (None, 1), (None, 9), (900, 30):
            expected = [pair for pair in everything if pair[0] <= (within_m or 5e4)][:nearest]
            found = tiled.find(position, filter=wanted, within_m=within_m, nearest=nearest)
            assert_same(found, expected)


@pytest.mark.parametrize("seed", range(6))
def test_changes_between_fetches_never_double_a_place_or_lose_an_unchanged_one(
    small_tiles, seed, monkeypatch
):
    # Among many tiles, only the places that were found are looked up.
    monkeypatch.setattr("kdpnode.search.versions._FEW_TILES", 1000 if seed % 2 else 0)
    random, tiled = Random(seed), Tiled()
    places = {place.id: place for place in any_places(random, CORNER, "unique")}
    newest, changed = {}, set()
    for fetched_at, square in enumerate(squares_under(Disc(CORNER, 9000), 10)):
        reply = [place for place in places.values() if touches(place.geometry, square.box)]
        tiled.add(reply, square, fetched_at)
        newest |= {place.id: place for place in reply}
        for id in random.sample(sorted(places), 15):
            edit = {"properties": {"kind": random.random()}}
            move = {"geometry": any_geometry(random, CORNER)}
            if id not in changed:
                places[id] = replace(places[id], **random.choice([edit, move]))
            changed.add(id)
    assert places.keys() - changed <= newest.keys()
    assert_same(tiled.find(CORNER, within_m=8000), brute_force(newest.values(), CORNER))


def two_fetches(old, new):
    """The squares west of the corner are fetched first."""
    tiled = Tiled()
    for square in squares_under(Disc(CORNER, 9000), 10):
        east = square.box.west == CORNER.lon
        tiled.add(new if east else old, square, float(east))
    return tiled


def road(id, *offsets, **properties):
    line = [[CORNER.lon + offset, CORNER.lat + 0.001] for offset in offsets]
    return Feature(
        id=id, geometry={"type": "LineString", "coordinates": line}, properties=properties
    )


@pytest.mark.parametrize("id", ["r", None])
def test_an_edit_hides_the_old_version_even_from_a_filter_that_only_that_one_meets(id):
    tiled = two_fetches([road(id, -0.01, 0.01, kind="old")], [road(id, -0.01, 0.01, kind="new")])
    assert tiled.ids(CORNER, filter={"kind": "old"}, within_m=500) == []
    assert tiled.ids(CORNER, nearest=2, within_m=500) == [id]


def test_a_server_that_numbers_the_rows_of_each_reply_loses_nothing():
    west, east = (
        [point_place(n, travel(CORNER, bearing, 100 * n), kind="a") for n in (1, 2, 4)]
        for bearing in (5, 1)
    )
    tiled = two_fetches([*west, road(5, -0.01, 0.01)], [*east, road(3, -0.01, 0.01)])
    assert len(tiled.ids(CORNER, within_m=500)) == 7


def test_a_point_printed_just_outside_the_only_square_that_has_it_is_found():
    spot = Point(CORNER.lat + 0.01, CORNER.lon + 5e-7)
    assert two_fetches([point_place("p", spot)], []).ids(spot, within_m=0.01) == ["p"]


def test_equal_distances_go_by_id():
    places = [point_place(id, CORNER) for id in ("b", 10, "a", 9)]
    assert Tiled.round(CORNER, places).ids(CORNER, nearest=3) == [10, 9, "a"]


def test_a_long_border_is_stored_once_and_measured_exactly(small_tiles):
    count, random = 20_000, Random(1)
    wiggle = [(tau * n / count, 0.1 + 0.002 * sin(n / 7)) for n in range(count)]
    path = [[CORNER.lon + r * cos(a), CORNER.lat + r * sin(a)] for a, r in [*wiggle, wiggle[0]]]
    area = Feature(id="area", geometry={"type": "Polygon", "coordinates": [path]}, properties={})
    points = [point_place(n, somewhere(random, CORNER, 9000), kind="a") for n in range(40)]
    tiled = Tiled.round(CORNER, [area, *points], 19_000, level=10)
    assert sum(len(part) > 20_000 for part in tiled.parts.values()) == 1 < len(tiled.tiles)
    for position in CORNER, travel(CORNER, 1, 12_000):
        found = tiled.find(position, where=["kind!=a"], within_m=5000)
        assert_same(found, brute_force([area], position))


def test_ground_that_is_not_held_gives_no_short_answer():
    tiled, square = Tiled(), Square.at(travel(CORNER, 1, 10), 10)
    position = Point(square.centre.lat, square.box.west + 0.01)
    edge_m = distance_m(position, Point(position.lat, square.box.west))
    tiled.add([point_place(m, travel(position, 0, m)) for m in (500, 1500)], square)
    assert tiled.ids(position, nearest=1) == tiled.ids(position, within_m=edge_m - 1) == [500]
    for query, needed_m in ({"nearest": 2}, edge_m + 1), ({"within_m": 900}, 900):
        with pytest.raises(Uncovered) as refusal:
            tiled.search(position, **query)
        assert [disc.radius_m for disc in refusal.value.needed] == [
            pytest.approx(needed_m, abs=0.1)
        ]
