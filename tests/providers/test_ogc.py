import csv
import random

import pytest

from kdpnode.errors import ProviderFailed
from kdpnode.geometry.grid import Square
from kdpnode.geometry.sphere import Box, Point
from kdpnode.identity.charter import ProviderSpec
from kdpnode.providers.provider import TooLarge
from kdpnode.providers.registry import make_provider
from kdpnode.tiles.cut import cut
from tests.conformance.mock_servers import DIALECTS, FIRST_PAGE_ONLY, mock_server
from tests.conformance.town import SQUARE, town
from tests.support.faulty_provider import status
from tests.support.pygeoapi import pygeoapi

BOX = Box(20, 10, 21, 11)
NAMES = ["711", "0711", "1.50", "True", "+4420", "咖啡", 'a&limit=1 "b" [c]#+%41', "x, y", ""]
ROWS = [
    {
        "id": f"p{i}",
        "name": NAMES[i % len(NAMES)],
        "kind": ["cafe", "bank"][i % 2],
        "limit": str(i % 3),
        "lat": lat,
        "lon": lon,
    }
    for i, (lat, lon) in enumerate(
        [(10 + random.Random(n).random(), 20 + n / 80) for n in range(100)]
        + [(0, lon) for lon in (179.9, 179.95, 180, -180, -179.95, -179.9, 0.00001)]
        + [(90, 5)]
    )
]


def city(url):
    return make_provider(ProviderSpec("city", "ogc", url))


@pytest.fixture(scope="module")
def real_url(tmp_path_factory):
    path = tmp_path_factory.mktemp("pygeoapi") / "places.csv"
    with path.open("w", newline="", encoding="utf-8") as file:
        writer = csv.DictWriter(file, ROWS[0])
        writer.writeheader()
        writer.writerows(ROWS)
    with pygeoapi(path, max_items=27) as url:  # BOX holds exactly three full pages.
        yield url


@pytest.mark.parametrize(
    ("wanted", "box", "any_found"),
    [
        ({}, BOX, True),
        ({"kind": "cafe"}, BOX, True),
        ({"kind": "cafe", "limit": "1"}, BOX, True),
        *(({"name": name}, BOX, True) for name in NAMES),
        ({"kind": "Cafe"}, BOX, False),
        ({"colour": "red"}, BOX, False),
        ({"bbox": "0,0,1,1", "f": "html", "skipGeometry": "true"}, BOX, False),
        ({}, Box(179.92, -1, 180, 1), True),
        ({}, Box(-180, -1, -179.92, 1), True),
        ({}, Box(1e-05, 0, 1, 1), True),
        ({}, Box(-180, 89, 180, 90), True),
        ({}, Box(50, 50, 51, 51), False),
    ],
)
async def test_pygeoapi_gives_what_a_search_of_the_file_gives(real_url, wanted, box, any_found):
    found = (await city(real_url).fetch(tuple(wanted.items()), box)).features
    assert [feature.id for feature in found] == [
        row["id"]
        for row in ROWS
        if wanted.items() <= row.items()
        and box.west <= row["lon"] <= box.east
        and box.south <= row["lat"] <= box.north
    ]
    assert bool(found) == any_found


@pytest.mark.parametrize(
    "tail",
    [
        "/",
        "/items",
        "/items?f=html",
        "?lang=en-US",
        "?f=json",
        "/items.json",
        "/items.geojson",
        "/items/p1",
        "/items?limit=5&offset=10&bbox=0,0,1,1",
    ],
)
async def test_a_url_works_as_people_paste_it(real_url, tail):
    assert len((await city(real_url + tail).fetch((), BOX)).features) == 81


async def test_a_wrong_collection_is_reported_in_the_servers_words(real_url):
    with pytest.raises(ProviderFailed, match=r"HTTP 404.*Collection not found"):
        await city(real_url + "x").fetch((), BOX)


async def fetch(mock, **wanted):
    return (await city(mock.url).fetch(tuple(wanted.items()), BOX)).features


def page(features, then=None, **members):
    links = [{"rel": "next", "href": f"items?offset={then}"}] if then else []
    return {"features": features, "links": links, **members}


async def test_places_that_lack_or_share_an_id_all_count(mock, cafes):
    for cafe, name in zip(cafes, [None, "a", None, "a"], strict=True):
        cafe.id = name
    mock.script(*[page(cafes[:2], 1, numberMatched=4), page(cafes[2:], numberMatched=4)] * 2)
    assert await fetch(mock) == cafes


def raw_page(id="1", type='"Point"', coordinates="[20.5, 10.5]", properties='{"a": 1}'):
    """Write one place by hand, since no encoder would write some of these."""
    geometry = f'{{"type": {type}, "coordinates": {coordinates}}}'
    return f'{{"features": [{{"id": {id}, "geometry": {geometry}, "properties": {properties}}}]}}'


def nested(depth):
    return '{"a":' * depth + "1" + "}" * depth


ODD = ["9" * 4300, "-" + "9" * 4299, "9" * 5000, "1e999", "1e-999", "-0.0", "NaN", "true", "null"]
ODD += ['""', r'"\ud800"', r'"\u0000"', "[]", "[[]]", "{}", '{"0": 1}', nested(900), nested(5000)]


@pytest.mark.parametrize(
    "shape",
    [
        raw_page(id="@"),
        raw_page(properties='{"a": @}'),
        raw_page(type="@"),
        raw_page(coordinates="[@, 10]"),
        raw_page(type='"Polygon"', coordinates="@"),
        '{"features": [], "numberMatched": @}',
        '{"features": [], "links": [{"rel": "next", "href": @}]}',
    ],
    ids=["id", "property", "type", "longitude", "rings", "count", "link"],
)
async def test_an_odd_value_gives_usable_places_or_a_short_refusal(mock, shape):
    for value in ODD:
        mock.script(shape.replace("@", value).encode())
        try:
            features = await fetch(mock, a="1")
        except (ProviderFailed, TooLarge) as error:
            assert len(str(error)) < 250
        else:
            assert cut(features, Square.at(Point(10.5, 20.5), 9))


async def test_too_many_places_are_refused_at_the_first_page(mock, cafes):
    mock.script(page(cafes, 1, numberMatched=100_001))
    with pytest.raises(TooLarge):
        await fetch(mock)
    assert len(mock.requests) == 1


async def test_what_the_server_should_not_have_sent_is_dropped(mock, cafes):
    cafe = {"kind": "cafe"}
    extras = [
        {"geometry": None, "properties": cafe},
        {"geometry": {"type": "Point", "coordinates": None}, "properties": cafe},
        {"geometry": {"type": "Point", "coordinates": [0, 0]}, "properties": cafe},
        {"geometry": cafes[0].geometry, "properties": None},
    ]
    mock.script(page(cafes + extras, numberMatched=8))
    assert await fetch(mock, kind="cafe") == cafes


async def test_a_good_server_gets_one_request_and_never_the_selection(mock, cafes):
    assert await fetch(mock, kind="cafe") == cafes
    [request] = mock.requests
    assert request.path.endswith("/items?bbox=19.99994,9.99994,21.00006,11.00006&limit=10000")


async def test_short_and_empty_pages_are_joined(mock, cafes):
    mock.script(*[page(cafes[:2], 1), page([], 2), page(cafes[2:], 3), page([])] * 2)
    assert await fetch(mock) == cafes


@pytest.mark.parametrize(
    ("pages", "cause"),
    [
        (lambda c: [page([], numberMatched=4)], "sent 0"),
        (lambda c: [page(c[:2], numberReturned=4)], "than it announced"),
        (lambda c: [page([], 1)], "never end"),
        (lambda c: [{"type": "FeatureCollection"}], "not the JSON expected"),
        (lambda c: [b'{"features":[{"properties":{"a":' + b"[" * 100_000], "not the JSON"),
        (lambda c: [{"error": {"code": 499, "message": "Token Required"}}], "keys/city.*Token"),
        (lambda c: [status(404, {"detail": "No such table"})], "HTTP 404.*No such table"),
        (lambda c: [status(422, {"detail": [{"msg": "Bad box"}]})], "HTTP 422.*Bad box"),
        (
            lambda c: [page([{"geometry": {"type": "Point", "coordinates": [0, 0]}}], 1)],
            "ignores bbox",
        ),
    ],
)
async def test_a_reply_that_does_not_add_up_is_no_answer(mock, cafes, pages, cause):
    mock.script(*pages(cafes))
    with pytest.raises(ProviderFailed, match=cause):
        await fetch(mock)


async def test_a_capped_reply_with_no_count_or_link_is_never_taken_for_whole():
    with mock_server(town(30)[:30], 29, FIRST_PAGE_ONLY) as mock:
        with pytest.raises(TooLarge):
            await city(mock.url).fetch((), SQUARE.box)
        parts = [await city(mock.url).fetch((), part.box) for part in SQUARE.children()]
    assert sum(len(part.features) for part in parts) == 30


async def test_a_crowded_spot_that_cannot_be_paged_is_an_error_not_an_endless_split():
    with mock_server(features := town(0)[10:22], 10, FIRST_PAGE_ONLY) as mock:
        lon, lat = features[0]["geometry"]["coordinates"]
        with pytest.raises(ProviderFailed, match="all the places at one spot"):
            await city(mock.url).fetch((), Square.at(Point(lat, lon), 20).box)


@pytest.mark.parametrize("name", ["standard", "pg_featureserv", "arcgis_online"])
async def test_rows_that_shift_under_a_constant_count_are_noticed(name):
    def rotate(features):  # At each request, so that a second reading is no better.
        features.append(features.pop(0))

    with mock_server(town(15)[:15], 10, DIALECTS[name], rotate) as mock, pytest.raises(TooLarge):
        await city(mock.url).fetch((), SQUARE.box)


async def test_a_limit_that_is_refused_is_found_once():
    with mock_server(town(30), 500, DIALECTS["like_tipg"]) as mock:
        provider = city(mock.url)
        await provider.fetch((), SQUARE.box)
        mock.requests.clear()
        await provider.fetch((), SQUARE.box)
    assert [request.params["limit"] for request in mock.requests] == ["500"]


@pytest.mark.parametrize(
    "fault",
    [
        {"coordinates": "[20.5, 99.125]"},
        {"coordinates": "[NaN, 10.5]"},
        {"type": '"Circle"'},
        {"properties": "[1]"},
        {"properties": '{"a": 1e999}'},
        {"properties": '{"a": "\udcff"}'},
        {"properties": nested(33)},
    ],
)
async def test_a_malformed_feature_is_left_out_and_named(mock, fault):
    bad = raw_page(id=r'"x\u001b"', **fault).removesuffix("]}")
    good = raw_page(properties='{"a": NaN, "b": ": NaN,\\ud83d\\ude00\\ud83d"}').removeprefix(
        '{"features": ['
    )
    body = f'{bad}, {good[:-1]}, "numberMatched": 2}}'
    mock.script(body.encode(errors="surrogateescape"))
    fetched = await city(mock.url).fetch((), BOX)
    assert [feature.properties for feature in fetched.features] == [
        {"a": None, "b": ": NaN,😀\ufffd"}
    ]
    [line] = fetched.parse().left_out
    assert line.startswith("feature x: ") and "125" not in line


NOON, LATER = "Mon, 01 Jan 2001 12:00:00 GMT", "Mon, 01 Jan 2001 13:00:00 GMT"


@pytest.mark.parametrize(
    ("headers", "condition"),
    [
        ({"ETag": 'W/"1"'}, ("If-None-Match", 'W/"1"')),
        ({"Last-Modified": NOON, "Date": LATER}, ("If-Modified-Since", NOON)),
        ({"Last-Modified": NOON, "Date": NOON}, None),
    ],
)
async def test_an_unchanged_box_is_not_sent_again(mock, headers, condition):
    def respond(request):
        unchanged = condition in request.headers.items()
        request.send(*((b"", 304) if unchanged else (request.page(), 200)), headers)

    mock.respond = respond
    first = await city(mock.url).fetch((), BOX)
    assert bool(first.validator) == bool(condition)
    again = await city(mock.url).fetch((), BOX, first.validator)
    assert (again and again.parse()) == (None if condition else first.parse())


async def test_a_first_page_does_not_vouch_for_the_others(mock, cafes):
    first = status(200, page(cafes[:2], 1, numberMatched=4), ETag='"1"')
    mock.script(*[first, page(cafes[2:], numberMatched=4)] * 2)
    assert (await city(mock.url).fetch((), BOX)).validator is None
