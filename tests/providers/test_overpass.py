import pytest

from kdpnode.errors import ProviderFailed
from kdpnode.geometry.shapes import distance_to_m
from kdpnode.geometry.sphere import Box, Point
from kdpnode.identity.charter import ProviderSpec
from kdpnode.providers.provider import Busy, TooLarge
from kdpnode.providers.registry import default_attribution, make_provider
from tests.support.faulty_provider import status

BOX = Box(20, 10, 21.5, 11)
WANTED = (("name", "A"),)
SQUARE = [(0, 0), (0, 4), (4, 4), (4, 0), (0, 0)]


@pytest.fixture
def osm(mock):
    mock.script({"elements": []})
    return make_provider(ProviderSpec("osm", "overpass", mock.origin))


def element(kind, tags=None, **members):
    return {"type": kind, "id": 1, "tags": {"name": "A"} | (tags or {}), **members}


def spots(path):
    return [{"lon": lon, "lat": lat} for lon, lat in path]


def member(role, path):
    return {"type": "way", "ref": 1, "role": role, "geometry": spots(path)}


def square(low, high):
    return [(low, low), (high, low), (high, high), (low, high), (low, low)]


async def test_the_query_puts_latitude_first_and_keeps_text_as_text(mock, osm):
    await osm.fetch((('a"]', 'b\\");out;\n咖'),), BOX)
    assert mock.requests[0].path == "/api/interpreter"
    assert r'nwr["a\"]"~"out"](10,20,11,21.5);' in mock.requests[0].params["data"]
    assert "is_in(10.5000000,20.7500000)" in mock.requests[0].params["data"]


async def test_elements_are_told_apart_by_type_and_id(mock, osm):
    node = element("node", lat=10.5, lon=20.5)
    elements = [
        node,
        node,
        {"type": "node", "id": 2, "lat": 10.5, "lon": 20.5},
        element("way", center={"lat": 12, "lon": 22}),
        element("relation", members=[{"type": "relation", "ref": 2}]),
    ]
    mock.script({"elements": elements, "remark": "runtime remark: only a note"})
    found = (await osm.fetch(WANTED, BOX)).features
    assert [(f.id, f.geometry["coordinates"]) for f in found] == [
        ("n1", [20.5, 10.5]),
        ("w1", [22, 12]),
    ]


@pytest.mark.parametrize(
    ("tags", "path", "kind"),
    [
        ({"leisure": "park"}, SQUARE, "Polygon"),
        ({"leisure": "park"}, SQUARE[:-1], "LineString"),
        ({"highway": "primary"}, SQUARE, "LineString"),
        ({"highway": "pedestrian", "area": "yes"}, SQUARE, "Polygon"),
        ({"barrier": "fence", "amenity": "school"}, SQUARE, "Polygon"),
        ({"leisure": "track", "area": "no"}, SQUARE, "LineString"),
    ],
)
async def test_a_way_is_a_line_or_an_area(mock, osm, tags, path, kind):
    mock.script({"elements": [element("way", tags, geometry=spots(path))]})
    [way] = (await osm.fetch(WANTED, BOX)).features
    assert way.geometry["type"] == kind
    if kind == "Polygon":  # Turned anticlockwise.
        assert way.geometry["coordinates"] == [[list(vertex) for vertex in path[::-1]]]


async def test_a_way_is_broken_where_the_server_lacks_its_nodes(mock, osm):
    geometry = [*spots(SQUARE[:2]), None, *spots(SQUARE[3:])]
    mock.script({"elements": [element("way", geometry=geometry)]})
    [way] = (await osm.fetch(WANTED, BOX)).features
    lines = [part["coordinates"] for part in way.geometry["geometries"]]
    assert lines == [[[0, 0], [0, 4]], [[4, 0], [0, 0]]]


async def test_a_multipolygon_is_assembled_from_its_pieces(mock, osm):
    members = [
        member("outer", [(0, 0), (10, 0)]),
        member("inner", square(4, 6)),  # A pond on the island.
        member("outer", [(0, 0), (0, 10), (10, 10)]),
        member("inner", square(1, 9)),
        member("outer", square(3, 7)),  # The island.
        member("", [(10, 0), (10, 10)]),
    ]
    mock.script({"elements": [element("relation", {"type": "multipolygon"}, members=members)]})
    [area] = (await osm.fetch(WANTED, BOX)).features
    inside = [distance_to_m(Point(5, lon), area.geometry) == 0 for lon in (0.5, 2, 3.5, 5, 11)]
    assert inside == [True, False, True, False, False]


@pytest.mark.parametrize("kind", ["route", "multipolygon"])
async def test_other_relations_and_open_rings_are_their_members(mock, osm, kind):
    members = [member("outer", SQUARE[:-1]), {"type": "node", "ref": 2, "lat": 1, "lon": 2}]
    mock.script({"elements": [element("relation", {"type": kind}, members=members)]})
    [relation] = (await osm.fetch(WANTED, BOX)).features
    assert [part["type"] for part in relation.geometry["geometries"]] == ["LineString", "Point"]


@pytest.mark.parametrize(
    ("reply", "cause"),
    [
        (
            {"elements": [element("node", lat=1, lon=1)], "remark": "runtime error: no memory"},
            "gave up.*no memory",
        ),
        (status(200, b"<p>Licence</p>\n<p><strong>Error</strong>: too busy</p>"), "“too busy”"),
    ],
)
async def test_failures_are_never_answers(mock, osm, reply, cause):
    mock.script(reply)
    with pytest.raises(ProviderFailed, match=f"provider osm .*{cause}"):
        await osm.fetch(WANTED, BOX)


def error_page(cause):
    return status(200, f"<p><strong>Error</strong>: runtime error: open64: {cause}</p>".encode())


async def test_what_the_server_matches_loosely_is_matched_again(mock, osm):
    tags = [{"shop": "a;b"}, {"shop": "ab"}, {"highway": "bus_stop"}, {"highway": "old_bus_stop"}]
    mock.script({"elements": [element("node", t, id=i, lat=1, lon=1) for i, t in enumerate(tags)]})
    for selection, ids in ((), ["n0", "n1", "n2"]), ((("shop", "b"),), ["n0"]):
        assert [feature.id for feature in (await osm.fetch(selection, BOX)).features] == ids
    assert not (await osm.fetch((("a\0", None),), BOX)).features
    assert len(mock.requests) == 2


async def test_a_malformed_element_is_left_out_and_named(mock, osm):
    bad = [element("way", id=7, center={}), element("node", id=8, lat=91, lon=1), element("blob")]
    mock.script({"elements": [*bad, element("node", lat=1, lon=1)]})
    fetched = await osm.fetch(WANTED, BOX)
    assert [feature.id for feature in fetched.features] == ["n1"]
    assert [line.split(":")[0] for line in fetched.parse().left_out] == [
        f"feature {n}" for n in (7, 8, 1)
    ]


TURNED_OFF = status(
    504, b"runtime error: The dispatcher (i.e. the database management system) is turned off."
)


async def test_a_server_that_was_off_altogether_is_asked_for_areas_again(mock, osm):
    mock.script(TURNED_OFF, TURNED_OFF, {"elements": []})
    with pytest.raises(Busy):
        await osm.fetch(WANTED, BOX)
    assert (await osm.fetch(WANTED, BOX)).caveat is None


@pytest.mark.parametrize(
    "refusal",
    [TURNED_OFF, error_page("2 No such file or directory /osm3s_areas Dispatcher_Client::1")],
)
async def test_a_server_without_areas_is_used_with_a_caveat(mock, osm, refusal):
    assert (await osm.fetch(WANTED, BOX)).caveat is None
    mock.script(refusal, {"elements": []})
    for _ in range(2):
        assert "no area data" in (await osm.fetch(WANTED, BOX)).caveat
    assert ["is_in" in seen.params["data"] for seen in mock.requests] == [True, True, False, False]


@pytest.mark.parametrize(
    ("reply", "wait_s"),
    [
        (status(429, Retry_After=1), 30),
        (status(504), 30),
        (
            error_page(
                "0 Success /osm3s_areas Dispatcher_Client::request_read_and_idx::duplicate_query"
            ),
            90,
        ),
    ],
)
async def test_a_busy_server_is_left_alone(mock, osm, reply, wait_s):
    mock.script(reply)
    with pytest.raises(Busy) as busy:
        await osm.fetch(WANTED, BOX)
    assert (busy.value.wait_s, len(mock.requests)) == (wait_s, 1)


@pytest.mark.parametrize(
    "reply",
    [
        {"elements": [], "remark": 'runtime error: Query timed out in "query" at line 1'},
        {"elements": [], "remark": "runtime error: Query run out of memory using about 2048 MB"},
        {"elements": [{}] * 20_001},
    ],
)
async def test_a_reply_that_is_cut_short_asks_for_smaller_boxes(mock, osm, reply):
    mock.script(reply)
    with pytest.raises(TooLarge):
        await osm.fetch((), BOX)


def test_overpass_tells_whose_data_it_is(mock):
    assert "OpenStreetMap" in default_attribution(ProviderSpec("a", "overpass", mock.url))
    assert default_attribution(ProviderSpec("a", "ogc", mock.url)) is None
