from datetime import datetime

import pytest

from kdpnode.errors import BadInput
from kdpnode.geometry.sphere import Point, travel
from kdpnode.schema import Query
from tests.support.tiled import Tiled, point_place

HELSINKI = Point(60.17, 24.94)
HOURS = {
    "none": None,
    "days": 'Mo-Fr 08:00-20:00 open "ring the bell"; PH off',
    "prose": "ask at the door",
    "appointment": 'Mo-Su 00:00-24:00 "by appointment"',
    "open end": "Mo-Su 10:00+",
    "nights": "Mo-Su 22:00-04:00;",
    "always": "24/7",
    "daylight": "sunrise-sunset",
    "array": ["Mo 10:00-12:00", "Tu 10:00-12:00"],
}


def at(text):
    return datetime.fromisoformat(text).timestamp()


@pytest.fixture(scope="module")
def town():
    places = [
        point_place(id, travel(HELSINKI, 0, 10 * n), opening_hours=hours)
        for n, (id, hours) in enumerate(HOURS.items(), 1)
    ]
    return Tiled.round(HELSINKI, places)


@pytest.mark.parametrize(
    ("utc", "expected"),
    [
        ("2030-01-08T10:00Z", ["days", "always", "daylight"]),
        ("2030-01-08T17:59Z", ["days", "always"]),
        ("2030-01-08T18:00Z", ["always"]),
        ("2030-07-09T17:00Z", ["always", "daylight"]),  # Summer time.
        ("2030-01-09T01:00Z", ["nights", "always"]),
        ("2030-12-06T10:00Z", ["always", "daylight"]),  # A Friday, and a holiday in Finland.
    ],
)
def test_places_are_open_by_their_own_clock_and_unknown_hours_are_counted_apart(
    town, utc, expected
):
    assert town.ids(HELSINKI, at(utc), open_at="now", within_m=500) == expected
    assert town.ids(HELSINKI, open_at=utc, nearest=9) == expected
    assert town.search(HELSINKI, open_at=utc, within_m=500).hours_unknown == 5


def test_the_nearest_open_place_says_until_when_and_how_many_nearer_ones_might_be(town):
    query = {"open_at": "2030-01-08T23:00", "nearest": 1}
    [place] = town.find(HELSINKI, **query)
    assert place["properties"]["open_until"] == "2030-01-09T04:00+02:00"
    assert town.search(HELSINKI, **query).hours_unknown == 4


def test_a_described_answer_says_open_or_closed_only_when_that_is_known(town):
    found = town.find(HELSINKI, at("2030-01-08T21:00Z"), describe=True, within_m=500)
    said = {f["id"]: f["properties"] for f in found if "open" in f["properties"]}
    assert said.keys() == {"days", "nights", "always", "daylight"}
    assert (said["days"]["open"], said["days"]["opens_at"]) == (False, "2030-01-09T08:00+02:00")
    assert said["always"]["open"] and "open_until" not in said["always"]


def test_neighbours_across_a_border_keep_different_time():
    towns = {"Tornio": Point(65.848, 24.147), "Haparanda": Point(65.835, 24.130)}
    places = [point_place(id, spot, opening_hours="09:00-17:00") for id, spot in towns.items()]
    tiled, here = Tiled.round(towns["Tornio"], places), towns["Tornio"]
    assert tiled.ids(here, open_at="2030-01-08T07:30Z", within_m=5000) == ["Tornio"]
    assert tiled.ids(here, open_at="2030-01-08T15:30Z", within_m=5000) == ["Haparanda"]
    assert tiled.ids(here, open_at="2030-01-08T09:30", within_m=5000) == list(towns)


@pytest.mark.parametrize(
    "text", ["", "tomorrow", "2030-01-08", "2030-13-01T10:00", "0001-01-01T00:00"]
)
def test_a_time_that_cannot_be_read_is_refused(text):
    with pytest.raises(BadInput, match="open_at must be"):
        Query(open_at=text, nearest=1)
