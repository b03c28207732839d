import random
from contextlib import suppress

import pytest

from kdpnode.errors import BadInput
from kdpnode.geometry.text import parse_distance_m, parse_point


@pytest.mark.parametrize(
    "text",
    [
        "-33.875,151.2125",
        " -33.875 ,\t151.2125\n",
        "-33.875 +151.2125",
        "(−33.875, 151.2125)",
        "[-33.875, 151.2125]",
        "-33.875，151.2125",
        "-33,875; 151,2125",
        "-33,875, 151,2125",
        "geo:-33.875,151.2125",
        "GEO:-33.875,151.2125,12;crs=WGS84;u=35?z=11",
        "33.875° S, 151.2125° E",
        "151.2125E 33.875S",
        "S33.875E151.2125",
        "33°52'30\"S 151°12'45\"E",
        "33º 52′ 30″ S, 151º 12′ 45″ E",
        "-33°52'30\" 151°12'45\"",
        "S 33° 52.5 E 151° 12.75",
        "33 52 30 S 151 12 45 E",
        "lng=151.2125, lat=-33.875",
        "geo:-33.875,151.2125(Hyde+Park)",
        "geo:0,0?q=-33.875,151.2125(Hyde%20Park)",
        "https://www.openstreetmap.org/?mlat=-33.875&mlon=151.2125#map=9/-33/151",
        "https://www.openstreetmap.org/#map=17/-33.875/151.2125&layers=C",
        "https://maps.apple.com/?q=Hyde%20Park&ll=-33.875,151.2125",
        "https://maps.apple.com/place?coordinate=-33.875%2C151.2125&name=Park",
        "https://www.google.com/maps/search/?api=1&query=-33.875%2C151.2125",
        "https://www.google.com.au/maps/@-33.875,151.2125,15z",
        "https://www.google.de/maps/place/Park/@-33.8,151.2,9z/data=!4m6!8m2!3d-33.875!4d151.2125",
        "Hyde Park\nhttps://osmand.net/map?pin=-33.875,151.2125#9/-33.8/151.2",
    ],
)
def test_one_point_in_many_spellings(text):
    point = parse_point(text)
    assert (point.lat, point.lon) == pytest.approx((-33.875, 151.2125), abs=1e-9)


@pytest.mark.parametrize(
    ("text", "lat", "lon"),
    [
        ("4RRH46G7+22", -33.8749375, 151.2125625),
        ("https://plus.codes/4rrh46g7+22c", -33.8749375, 151.21251563),
        ("https://osm.org/go/0EEQjE--", 51.5108, 0.055),
    ],
)
def test_encoded_points(text, lat, lon):
    point = parse_point(text)
    assert (point.lat, point.lon) == pytest.approx((lat, lon), abs=5e-4 if "osm" in text else 1e-7)


def test_a_sign_covers_the_minutes_of_zero_degrees():
    assert parse_point("51°30', -0°30'").lon == -0.5


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("", "not two coordinates"),
        ("37.7", "not two coordinates"),
        ("37°47'", "not two coordinates"),
        ("37° 47", "ambiguous"),
        ("37° 47.5", "ambiguous"),
        ("37,7,117,7", "not two coordinates"),
        ("37.7,117,7", "not two coordinates"),
        ("nan,37", "not two coordinates"),
        ("37 47 117", "ambiguous"),
        ("-37.7 S, 117.7 E", "one sign or one hemisphere"),
        ("37.7 N, 37.7 S", "both coordinates"),
        ("lat 37.7 E, lon 37.7 N", "disagree"),
        ("37°67' N, 117° E", "below 60"),
        ("37.7°17' N, 117° E", "fraction"),
        ("117.7, 37.7", "comes before longitude"),
        ("37.7, 187", "longitude must be"),
        ("geo:37.7,117.7;crs=moon", "wgs84"),
        ("geo:0,0?q=7th+Street", "search"),
        ("0, 0.0", "no fix"),
        ("37,7° N, 17,7° O", "east in German, and west in French"),
        ("46G7+27 Sydney", "plus code is short"),
        ("https://maps.app.goo.gl/a7b7", "never fetched"),
        ("https://yandex.com/maps/?ll=37.7,57.7", "never fetched"),
        ("https://www.google.com/maps/dir/A/B/@37.7,17.7,9z", "a route"),
        ("37" * 200, "at most"),
    ],
)
def test_a_refusal_names_its_cause_and_no_coordinate(text, cause):
    with pytest.raises(BadInput, match=cause) as refusal:
        parse_point(text)
    assert "7" not in str(refusal.value)


def test_whatever_python_prints_is_read_back_and_noise_never_crashes():
    rng = random.Random(0)
    for _ in range(1000):
        pair = rng.uniform(-90, 90) * rng.choice([1, 1e-7]), rng.uniform(-180, 180)
        point = parse_point(str(pair))
        assert (point.lat, point.lon) == pair
        with suppress(BadInput):
            parse_point("".join(rng.choices("0123456789.,- °'\"NEe²٣", k=rng.randrange(12))))


@pytest.mark.parametrize(
    ("text", "metres"),
    [("500", 500), ("500m", 500), ("1.1km", 1100), ("1,5 KM", 1500), ("1 mile", 1609.344)],
)
def test_distances(text, metres):
    assert parse_distance_m(text) == metres


@pytest.mark.parametrize("text", ["", "km", "-5m", "0", "inf", "nan", "5 parsecs", "1,500m"])
def test_bad_distances(text):
    with pytest.raises(BadInput, match="distance"):
        parse_distance_m(text)
