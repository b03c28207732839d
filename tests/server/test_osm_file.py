import sys

import osmium
import pytest
from osmium.osm.mutable import Node, Relation, Way

from kdpnode.errors import BadInput, KdpError
from kdpnode.geometry.shapes import touches
from kdpnode.geometry.sphere import Box
from kdpnode.server.osm_file import read_osm

CAFE = {"amenity": "cafe", "name": "Kulma", "opening_hours": "24/7", "note": "x"}
MISSING = 999  # Beyond the extract's edge.


@pytest.fixture(scope="module")
def extract(tmp_path_factory):
    path = tmp_path_factory.mktemp("osm") / "town.osm.pbf"
    corners = [(1, 1), (5, 1), (5, 5), (1, 5), (2, 2), (4, 2), (4, 4), (2, 4)]
    points = [CAFE, {"highway": "bus_stop"}, {"highway": "crossing"}, {"natural": "peak"}]
    ways = {
        1: ([1, 2, 3], {}),
        2: ([1, 4, 3], {"highway": "footway"}),
        3: ([5, 6, 7, 8, 5], {"building": "yes", "shop": "bakery"}),
        4: ([1, 2, MISSING], {"leisure": "track"}),
        5: ([MISSING, MISSING + 1], {"amenity": "parking"}),
    }
    with osmium.SimpleWriter(path) as writer:
        for number, corner in enumerate(corners, 1):
            writer.add(Node(id=number, location=corner))
        for number, tags in enumerate(points, 11):
            writer.add(Node(id=number, location=(6, 7), tags=tags))
        for number, (nodes, tags) in ways.items():
            writer.add(Way(id=number, nodes=nodes, tags=tags))
        park = {"type": "multipolygon", "leisure": "park"}
        rings = [("w", 1, "outer"), ("w", 2, "outer"), ("w", 3, "inner")]
        writer.add(Relation(id=1, members=rings, tags=park))
        writer.add(Relation(id=2, members=[("w", MISSING, "outer")], tags=park))
    return path


def test_what_people_search_for_comes_with_its_shape_and_all_its_tags(extract):
    places = {place.id: place for place in read_osm(extract)}
    assert {id: place.geometry["type"] for id, place in places.items()} == {
        "n11": "Point",
        "n12": "Point",
        "w3": "Polygon",
        "w4": "LineString",
        "r1": "Polygon",
    }
    assert (places["n11"].properties, places["n11"].geometry["coordinates"]) == (CAFE, [6, 7])
    assert touches(places["r1"].geometry, Box(1.4, 3, 1.5, 3.1))
    assert not touches(places["r1"].geometry, Box(3, 3, 3.1, 3.1))


@pytest.mark.parametrize("sign", ["", "-"], ids=["exported by Overpass", "drawn in an editor"])
def test_a_shape_may_come_before_its_nodes(tmp_path, sign, caplog):
    park, ring = '<tag k="leisure" v="park"/>', "".join(f'<nd ref="{sign}{n}"/>' for n in "1231")
    (path := tmp_path / "EXPORT.OSM").write_text(
        f"""<osm version="0.6">
        <relation id="{sign}1"><member type="way" ref="{sign}2" role="outer"/>
          <tag k="type" v="multipolygon"/>{park}</relation>
        <relation id="{sign}2"><member type="node" ref="{sign}2" role=""/>{park}</relation>
        <way id="{sign}1">{ring}{park}</way> <way id="{sign}2">{ring}</way>
        <way id="{sign}3"><nd ref="{MISSING}"/>{park}</way>
        <node id="{sign}3" lat="2" lon="2"/> <node id="{sign}1" lat="1" lon="1"/>
        <node id="{sign}2" lat="1" lon="2"/></osm>"""
    )
    triangle = {"type": "Polygon", "coordinates": [[[1, 1], [2, 1], [2, 2], [1, 1]]]}
    site = {"type": "GeometryCollection", "geometries": [{"type": "Point", "coordinates": [2, 1]}]}
    assert [place.geometry for place in read_osm(path)] == [triangle, triangle, site]
    assert "left out 1 places" in caplog.text


def test_further_keys(extract):
    assert "n14" in [place.id for place in read_osm(extract, ["natural"])]


@pytest.mark.parametrize("kept", [0, 10, -10])
def test_a_download_that_was_cut_short_is_refused(extract, tmp_path, kept):
    (path := tmp_path / "cut.osm.pbf").write_bytes(extract.read_bytes()[:kept])
    with pytest.raises(BadInput, match="cannot read"):
        read_osm(path)


def test_the_missing_extra_is_named(extract, monkeypatch):
    monkeypatch.setitem(sys.modules, "osmium", None)
    with pytest.raises(KdpError, match=r"pip install '\.\[osm\]'"):
        read_osm(extract)
