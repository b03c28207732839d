"""Cutting places into parts, and checking parts that come from a peer."""

import tracemalloc
from base64 import b64decode
from contextlib import suppress
from random import Random

import msgspec
import pytest
import zstandard

from kdpnode.errors import ProviderFailed
from kdpnode.geometry.grid import Square
from kdpnode.geometry.shapes import bounding_box
from kdpnode.geometry.sphere import Point, travel
from kdpnode.search.tile_set import HeldTile, PartCache, TileSet
from kdpnode.tiles.cut import PART_BYTES, cut
from kdpnode.tiles.lines import encode_line, feature_of, stubs_of
from kdpnode.tiles.part import MAGIC, DamagedTile, check, features
from kdpnode.tiles.plain import is_plain
from tests.support.tiled import CORNER, Tiled, any_places, point_place, somewhere

SQUARE = Square.at(travel(CORNER, 1, 10), 9)
MIDDLE = SQUARE.centre


def packed(body):
    return MAGIC + zstandard.compress(body, 1)


def body_of(places):
    [tile] = cut(places, SQUARE)
    return zstandard.decompress(tile.parts[0][len(MAGIC) :])


def test_tiles_cover_the_square_hold_every_place_and_ignore_the_order():
    random = Random(1)
    places = [
        point_place(f"p{n}", somewhere(random, MIDDLE, 20_000), name=random.randbytes(40).hex())
        for n in range(3000)
    ]
    tiles = cut(places, SQUARE)
    boxes = [tile.square.box for tile in [*tiles, *cut([], SQUARE)]]
    *areas, whole = [(box.east - box.west) * (box.north - box.south) for box in boxes]
    assert len(areas) > 4 and sum(areas) == whole
    parts = [part for tile in tiles for part in tile.parts]
    assert max(map(len, parts)) <= PART_BYTES
    assert {repr(f) for part in parts for f in features(part)} == set(map(repr, places))
    assert cut(places[::-1], SQUARE) == tiles

    places[0].properties["name"] = "renamed"
    assert len({part for tile in cut(places, SQUARE) for part in tile.parts} - set(parts)) == 1


def test_a_part_of_version_1_is_still_read():
    part = b64decode(
        "S0RQVAEotS/9ZAAAtQYAwossMYBL0gEWBswTGFswBGfwoCAjWpcvuRHZ5z6JahaxTj+VHFkd/s/9IwizBg8QN9Zt"
        "ZAeTqqosvzyvh/TJ2p9/+zWO4U4PTs/KkkB5DBCSLTzsIKKdWlbJYeB7E8+z5B5EewbyRm+h5ynS2zHu+YUWrOvw"
        "9p0yfI1GlMTlSGKzkObYUGhDX1o7IDprrQhAbAoqU72RSk1Bys/CF/VAzFiVB4GOC4kCkIrCx4bHhKGCIG4wAgwA"
        "SAR6cQFppl/WBsNklEzg/gwlSot2Amly42KXyQzcATvvcrE="
    )
    check(part)
    here, tiled = Point(60.17, 24.94), Tiled()
    tiled.set = TileSet([HeldTile(Square.at(here, 9), 0, (b"",))], PartCache(lambda _: part))
    assert tiled.ids(here, where=["stars=4.0", "more.tags=b"], text="cafe", within_m=0.01) == ["n1"]


def test_more_places_at_one_spot_than_a_part_holds_are_all_kept():
    places = [point_place(None, MIDDLE, kind="a")] * 2100
    assert len(Tiled.round(MIDDLE, places, 100).ids(MIDDLE, within_m=1)) == 2100


def test_text_that_looks_like_the_format_stays_text():
    awkward = {"a": '}}\n{"geometry":', "distance_m": "mine", "": {}, "b": {"c": {}}}
    places = [point_place('"geometry":', MIDDLE, **awkward), point_place("bare", MIDDLE)]
    found = Tiled.round(MIDDLE, places).find(MIDDLE, nearest=2)
    assert [f["properties"] for f in found] == [awkward | {"distance_m": 0}, {"distance_m": 0}]


def test_a_place_that_no_peer_would_accept_is_refused_when_it_is_cut():
    deep = {}
    for depth in range(40):
        deep = {"a": deep}
        with suppress(ProviderFailed):
            check(cut([point_place(1, MIDDLE, **deep)], SQUARE)[0].parts[0])
            deepest = depth
    assert 25 < deepest < 33
    long_paths = {"k" * 100_000: dict.fromkeys(map(str, range(20_000)), 1)}
    with pytest.raises(ProviderFailed, match="properties may have at most"):
        cut([point_place(1, MIDDLE, **long_paths)], SQUARE)


def test_whatever_passes_the_check_can_be_searched():
    random, passed = Random(2), 0
    places = any_places(random, MIDDLE, "unique")[:6]
    for place in places:
        place.properties |= {"name": "Café", "opening_hours": "Mo-Fr 08:00-20:00"}
    body = body_of(places)
    route = {"type": "LineString", "coordinates": [[MIDDLE.lon, MIDDLE.lat]] * 2}
    for _ in range(400):
        damaged = bytearray(body)
        at = random.randrange(random.choice([len(body), 400]))
        damaged[at] = random.choice([random.randrange(256), *b'\0\xff\n{}[]",-9'])
        try:
            check(part := packed(damaged))
        except DamagedTile:
            continue
        passed += 1
        tiled, parts = Tiled(), {b"new": part, b"old": packed(body)}
        held = [
            HeldTile(square, n, ([*parts][n % 2],)) for n, square in enumerate(SQUARE.children())
        ]
        tiled.set = TileSet(held, PartCache(parts.__getitem__))
        for query in {"describe": True}, {"text": "cafe"}, {"where": ["name~é", "kind!=a"]}:
            tiled.find(MIDDLE, within_m=9000, **query)
        if passed % 4 == 0:
            tiled.find(None, along=route, open_at="now", within_m=9000)
            tiled.set.categories("any", MIDDLE, None)
            msgspec.json.encode(tiled.set.in_box(None, 0, 10))
    assert passed > 40


def test_the_quick_check_passes_nothing_that_the_full_one_refuses():
    random, outcomes = Random(3), []
    lines = [encode_line(place) for place in any_places(random, MIDDLE, "unique")]
    scraps = [
        b"",
        b"1e999",
        b"true",
        b"[]",
        b"999",
        b"\\ud800",
        b"\xff",
        b'"a":',
        *b'{ } [ ] " , -'.split(),
    ]
    for _ in range(10_000):
        line = random.choice(lines)
        at = random.randrange(len(line))
        line = line[:at] + random.choice(scraps) + line[at + random.choice([0, 1, 2, 10]) :]
        [stub] = stubs_of(line + b"\n")
        outcomes.append(is_plain(stub))
        if outcomes[-1]:
            stub.decode()
            bounding_box(feature_of(stub).geometry)
    assert 500 < sum(outcomes) < 9000


def with_text(text):
    stored = msgspec.msgpack.decode(body_of([point_place(1, MIDDLE)]))
    return packed(msgspec.msgpack.encode([*stored[:-1], text]))


def bomb():
    stream = zstandard.ZstdCompressor(1).compressobj(size=200 << 20)
    return MAGIC + b"".join(stream.compress(bytes(1 << 20)) for _ in range(200)) + stream.flush()


START = b'{"type":"Feature","geometry":{"type":"Point","coordinates":[1,2]},"properties":{"a":'


@pytest.mark.parametrize(
    "make",
    [
        lambda: b"",
        lambda: b"KDPT\x02" + with_text(START + b"1}}\n")[5:],
        lambda: with_text(START + b"1}}\n")[:-1],
        lambda: with_text(START + b"1}}\n") + b"more",
        bomb,
        lambda: MAGIC + zstandard.ZstdCompressor(write_content_size=False).compress(bytes(1 << 20)),
        lambda: packed(b"\x91" * 100_000),
        lambda: with_text(b"\n" * 5_000_000),
        lambda: with_text(START + b"[" + b"[]," * 2_000_000 + b"0]}}\n"),
        lambda: with_text(START + b"[" * 100_000 + b"]" * 100_000 + b"}}\n"),
        lambda: with_text(START + b'1},"more":{"b":1}}\n'),
        lambda: with_text(START.replace(b"[1,2]", b"[1,200]") + b"1}}\n"),
    ],
)
def test_a_hostile_part_is_refused_in_little_memory(make):
    check(with_text(START + b"1}}\n"))
    part = make()
    tracemalloc.start()
    try:
        with pytest.raises(DamagedTile):
            check(part)
        assert tracemalloc.get_traced_memory()[1] < 30 << 20
    finally:
        tracemalloc.stop()


def test_brackets_in_text_neither_add_to_the_depth_nor_hide_it():
    assert cut([point_place(1, MIDDLE, name='\\"' + "[{" * 40)], SQUARE)
    deep = {}
    for _ in range(40):
        deep = {'\\"]}': deep}
    with pytest.raises(ProviderFailed, match="nested at most"):
        cut([point_place(1, MIDDLE, **deep)], SQUARE)
