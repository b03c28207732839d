import json
from datetime import UTC, datetime

import pytest

from kdpnode.errors import BadInput
from kdpnode.files import reading
from kdpnode.files.devices import read_devices
from kdpnode.files.places import read_places
from kdpnode.files.tracks import read_tracks
from kdpnode.geometry.sphere import Point


@pytest.fixture
def saved(tmp_path):
    def save(content):
        path = tmp_path / "input"
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return path

    return save


@pytest.mark.parametrize(
    "text",
    [
        "lat,lon\n37.5,-117.25\n",
        "\ufeffLAT , Lon \r\n37.5, -117.25",
        "lat\tlon\r37.5\t-117.25\r",
        "sep=;\nlat;lon\n37,5;−117,25\n;\n",
        'Our fleet, "June\n\nLongitude (deg),note,Latitude,\n\n-117.25,"a,\nb",37.5,\n  \n',
        "lat,lon\ndegrees_north,degrees_east\n37.5,-117.25\n",
        "lat|lon\n37°30'N|117.25 W\n",
    ],
)
def test_a_table_as_people_save_it(saved, text):
    assert read_devices(saved(text)) == [Point(37.5, -117.25)]


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("\n", "is empty"),
        ("lat,lon\n", "no rows"),
        ("37.5,117.25\n", "no column named lat or lon"),
        ("lat,x\n37.5,117.25\n", "no column named lon"),
        ("from_lat,from_lon,to_lat,to_lon\n1,2,3,4\n", "no column named lat"),
        ("x,y\n683000,247000\n", "line 2: the coordinates are not degrees"),
        ("lat,lon\n1,2\n0,0\n", "line 3: 0,0 is what"),
        ("lat,lon,LAT\n1,2,3\n", "two columns"),
        ("lat,lon\n1,2\n\n37,5,117,25\n", "line 4: the header has 2 columns but this row has 4"),
        ("name,lat,lon,floor\n37.5,117.25,3\n", "this row has 3"),
        ('lat,lon,name\n1,2,"open\n3,4,shut\n', "line 2: check this row's quotes"),
        ("lat,lon\n117.25,37.5\n", "line 2: latitude must be"),
        ("lat,lon\nNaN,117.25\n", "line 2: latitude must be"),
        ("lat,lon\n37.5,\n", "longitude is empty"),
        ("lat,lon\n37.5E,117.25\n", "marked as a longitude"),
        ("lat,lon\nabout 37.5,117.25\n", "not a number"),
        ("lat,lon\n1,2\n".encode("utf-16"), "save it as UTF-8"),
    ],
)
def test_a_bad_table_is_refused_with_its_cause_and_no_coordinate(saved, content, cause):
    with pytest.raises(BadInput, match=cause) as refusal:
        read_devices(saved(content))
    assert "37.5" not in str(refusal.value)


def test_a_missing_or_oversized_file(tmp_path, saved, monkeypatch):
    with pytest.raises(BadInput, match="No such file"):
        read_devices(tmp_path / "absent")
    monkeypatch.setattr(reading, "MAX_FILE_BYTES", 10)
    with pytest.raises(BadInput, match="limit"):
        read_devices(saved("lat,lon\n1,2\n"))


def test_other_columns_of_places_stay_text(saved):
    first, second = read_places(saved("ID,Name,lat,lon\n007,711,1,2\n,Cafe\u0301,3,4\n"))
    assert (first.id, first.properties) == ("007", {"name": "711"})
    assert first.geometry == {"type": "Point", "coordinates": [2, 1]}
    assert (second.id, second.properties) == ("place-2", {"name": "Café"})


def test_a_column_of_opening_hours_may_be_named_in_words(saved):
    [place] = read_places(saved("Opening Hours,lat,lon\n24/7,1,2\nclosed,-,-\n"))
    assert place.properties == {"opening_hours": "24/7"}


def test_a_row_of_sums_is_no_place_but_a_place_named_total_is(saved):
    rows = "name,lat,lon\nLe\xa0Relais,1.5,2\nTotal,3,4\n"
    for text in rows, f"{rows}Total,4.5,6\n":
        assert [p.properties["name"] for p in read_places(saved(text))] == ["Le Relais", "Total"]


def test_python_s_nan_is_a_missing_value(saved):
    point, properties = {"type": "Point", "coordinates": [2, 1]}, {"a": float("nan"), "b": '"NaN'}
    text = json.dumps({"type": "Feature", "geometry": point, "properties": properties})
    assert read_places(saved(text))[0].properties == {"a": None, "b": '"NaN'}


def test_places_may_share_an_id(saved):
    assert [place.id for place in read_places(saved("id,lat,lon\na,1,2\na,3,4\n"))] == ["a", "a"]


@pytest.mark.parametrize(
    "header",
    [
        "X,Y",
        "POINT_X,POINT_Y",
        "xcoord,ycoord",
        "stop_lon,stop_lat",
        "@lon,@lat",
        "decimalLongitude,decimalLatitude",
        "Längengrad,Breitengrad",
    ],
)
def test_other_tools_names_for_the_coordinates(saved, header):
    [place] = read_places(saved(f"{header},city\n8.5,47.25,Zug\n"))
    assert (place.geometry["coordinates"], place.properties) == ([8.5, 47.25], {"city": "Zug"})


def test_degrees_are_preferred_to_a_projection(saved):
    assert read_devices(saved("x,y,geo_lat,geo_lon\n683000,247000,47,8\n")) == [Point(47, 8)]


@pytest.mark.parametrize(
    ("wkt", "kind", "coordinates"),
    [
        ("POINT (8.5 -47)", "Point", [8.5, -47]),
        ("SRID=4326;Point Z(8.5 -47 400)", "Point", [8.5, -47]),
        ("MULTIPOINT ((1 2), (3 4))", "MultiPoint", [[1, 2], [3, 4]]),
        ("POLYGON((0 1,2 1,2 3,0 1))", "Polygon", [[[0, 1], [2, 1], [2, 3], [0, 1]]]),
    ],
)
def test_a_column_of_well_known_text(saved, wkt, kind, coordinates):
    [place] = read_places(saved(f'WKT,name\nPOINT EMPTY,a\n"{wkt}",b\n'))
    assert place.geometry == {"type": kind, "coordinates": coordinates}
    assert place.properties == {"name": "b"}


@pytest.mark.parametrize("wkt", ["POINT (1)", "POINT (1 2", "CIRCLE (1 2)", "SRID=3857;POINT(1 2)"])
def test_bad_well_known_text(saved, wkt):
    with pytest.raises(BadInput, match="line 2"):
        read_places(saved(f"geometry\n{wkt}\n"))


def test_a_place_with_no_coordinates_is_left_out_and_counted(saved, caplog):
    [place] = read_places(saved("name,lat,lon\nunknown,,\nknown,1,2\n"))
    assert place.id == "place-2"
    assert "left out 1 of 2 places" in caplog.text


def collection(*geometries, **members):
    features = [{"type": "Feature", "geometry": g, "properties": None} for g in geometries]
    return json.dumps({"type": "FeatureCollection", "features": features, **members})


def test_geojson_without_ids_properties_or_a_geometry(saved):
    point = {"type": "Point", "coordinates": [2, 1, 50]}
    empty = [{"type": kind, "coordinates": []} for kind in ("Point", "MultiPolygon")]
    empty.append({"type": "GeometryCollection", "geometries": []})
    [place] = read_places(saved(collection(None, point, *empty)))
    assert (place.id, place.geometry, place.properties) == ("place-2", point, {})


def test_a_sequence_of_features(saved):
    line = '{"type": "Feature", "geometry": {"type": "Point", "coordinates": [2, 1]}}\n'
    assert [place.id for place in read_places(saved(f"{line}\x1e{line}"))] == ["place-1", "place-2"]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (collection(), "no feature"),
        (collection({"type": "Point", "coordinates": [37, 117]}), "then a latitude"),
        (collection({"type": "Point", "coordinates": ["1", "2"]}), "feature 1: a position"),
        (collection({"type": "Polygon", "coordinates": [[1, 2]]}), "feature 1: a position"),
        (collection({"type": "Circle", "coordinates": [1, 2]}), "GeoJSON's types"),
        (collection(crs={"properties": {"name": "EPSG:3857"}}), "WGS 84"),
        (collection()[:-3], "not a GeoJSON"),
        pytest.param('{"crs":' + "[" * 100_000, "nested too deeply", id="deep"),
    ],
)
def test_bad_geojson(saved, text, cause):
    with pytest.raises(BadInput, match=cause):
        read_places(saved(text))


def test_a_track_is_in_time_order_and_holds_its_last_fix(saved):
    rows = "b,60,2,2\na,5,9,9\nb,0,1,1\nb,60,3,3\nb,70,0,0\n"
    tracks = read_tracks(saved(f"user,time,lat,lon\n{rows}"))
    assert list(tracks) == ["b", "a"]
    assert tracks["b"].times_s.tolist() == [0, 60]
    assert [tracks["b"].at(time_s).lat for time_s in (-1, 59, 60, 1e9)] == [1, 1, 3, 3]


def times_of(saved, *cells):
    text = "user;time;lat;lon\n" + "".join(f"a;{cell};1;2\n" for cell in cells)
    return read_tracks(saved(text))["a"].times_s.tolist()


@pytest.mark.parametrize(
    "cell",
    [
        "2024-01-31 18:30:00",
        "2024-02-01T02:30+08:00",
        "2024-01-31 18:30:00 UTC",
        "2024/1/31 18:30",
        "31.01.2024 18:30:00",
        "1/31/2024 6:30 pm",
        "31 Jan 2024 18:30",
        "January 31, 2024, 6:30 PM",
        "1706725800",
        "1706725800000",
    ],
)
def test_one_time_in_many_spellings(saved, cell):
    assert times_of(saved, cell) == [datetime(2024, 1, 31, 18, 30, tzinfo=UTC).timestamp()]


def test_one_date_settles_the_order_for_its_column(saved):
    first, second = times_of(saved, "01/02/2024", "13/02/2024")
    assert second - first == 12 * 86_400


@pytest.mark.parametrize(
    ("cells", "cause"),
    [
        (["01/02/2024 10:00"], "day first or month first"),
        (["13/02/2024", "02/14/2024"], "line 3: the time is not a date spelled like the rest"),
        (["45322.77"], "spreadsheet"),
        (["20240131183000"], "not seconds or milliseconds"),
        (["nan"], "not seconds"),
        (["2024-01-31 10:00", "2024-01-31 11:00Z"], "line 3: some times have a zone"),
        (["31.01.2024 25:00"], "time of day"),
        ([""], "not a date"),
    ],
)
def test_doubtful_times_are_refused(saved, cells, cause):
    with pytest.raises(BadInput, match=cause):
        times_of(saved, *cells)
