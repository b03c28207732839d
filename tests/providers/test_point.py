from collections import defaultdict
from datetime import timedelta
from functools import partial

import pytest

from kdpnode.atlas.timing import AtlasTiming
from kdpnode.cli.weather import print_weather
from kdpnode.errors import ProviderFailed
from kdpnode.geometry.grid import Square, squares_under
from kdpnode.geometry.sphere import Box, Disc, Point
from kdpnode.identity.charter import ProviderSpec
from kdpnode.providers.point_grid import count_points, grid_points, min_period_s
from kdpnode.providers.point_services import SHORT_NAMES
from kdpnode.providers.provider import Busy
from kdpnode.providers.registry import default_attribution, make_provider
from kdpnode.schema.bodies import PointAnswer, PointReceipt
from kdpnode.sim.scheduler import run_virtual
from kdpnode.wire.limits import REGION_LEVEL
from tests.drills.weather import drill
from tests.support.faulty_provider import status
from tests.support.weather import EXPIRES_S, temperature, this_hour, weather_service

ONE, TWO = Box(116.39, 39.89, 116.41, 39.91), Box(116.39, 39.89, 116.46, 39.91)


def provider(url, contact="club@example.org"):
    return make_provider(ProviderSpec("sky", "point", url), contact=contact)


@pytest.fixture
def any_service(mock):
    return provider(f"{mock.origin}/at/{{lat}},{{lon}}/now")


@pytest.mark.parametrize("centre", [Point(0, 0), Point(45, 180), Point(-33.75, -67.5)])
def test_each_grid_point_is_in_exactly_one_square(centre):
    points = [p for s in squares_under(Disc(centre, 20_000), 13) for p in grid_points(s.box)]
    assert len(set(points)) == len(points)
    assert Point(centre.lat, (centre.lon + 180) % 360 - 180) in points
    whole = Square.at(centre, 10)
    parts = [p for child in whole.children() for p in grid_points(child.box)]
    assert set(parts) == set(grid_points(whole.box))


@pytest.mark.parametrize("centre", [Point(40.5, 116), Point(39.375, 116), Point(0, 0)])
def test_a_city_stays_under_3000_calls_a_day_even_across_regions(centre):
    regions = defaultdict(list)
    for square in squares_under(Disc(centre, 45_000), 13):
        regions[square.ancestor(REGION_LEVEL)].append(square.box)
    share = AtlasTiming().refresh_share
    daily = [
        sum(map(count_points, each)) * (1 + 86_400 // (share * min_period_s(each)))
        for each in regions.values()
    ]
    assert 2000 < sum(daily) < 3000


def test_simulated_devices_get_the_nearest_grid_points_weather():
    homes = [Point(39.9 + n / 70, 116.4 - n / 90) for n in range(5)]
    calls = run_virtual(partial(drill, homes, [20], k=4, alpha=2))
    assert len({call[1:] for call in calls}) == len(calls) > 5


async def test_open_meteo_is_asked_for_grid_points_as_single_calls():
    with weather_service("open-meteo") as mock:
        fetched = await provider(mock.url).fetch((), TWO)
        assert (await provider(mock.url).fetch((), Box(1.01, 1.01, 1.02, 1.02))).features == []
    asked = [(r.params["latitude"], r.params["longitude"]) for r in mock.requests]
    assert asked == [("39.9", "116.4"), ("39.9", "116.45")]
    assert sum(len(mock.requests[0].params[k].split(",")) for k in ("current", "hourly")) <= 10
    for feature, lon in zip(fetched.features, (116.4, 116.45), strict=True):
        assert feature.geometry["coordinates"] == [lon, 39.9]  # Not the reply's own.
        assert feature.properties["data"]["current"]["temperature_2m"] == temperature(39.9, lon)


async def test_met_norway_gets_a_contact_and_conditional_requests():
    with weather_service("met-norway") as mock:
        with pytest.raises(ProviderFailed, match="without a contact"):
            await provider(mock.url, None).fetch((), TWO)
        assert not mock.requests
        first = await provider(mock.url).fetch((), TWO)
        assert first.fresh_s == EXPIRES_S
        assert await provider(mock.url).fetch((), TWO, first.validator) is None
        half_known = first.validator.split("\n")[0] + "\n"
        again = await provider(mock.url).fetch((), TWO, half_known)
        assert (again.features, again.validator) == (first.features, first.validator)


async def test_any_template_works_and_a_bare_nan_is_null(mock, any_service):
    mock.script(
        status(200, b'{"latitude":-nan,"a":[nan, 1],"b":"nan,"}', Cache_Control="max-age=7200")
    )
    fetched = await any_service.fetch((), ONE)
    assert fetched.features[0].properties["data"] == {"latitude": None, "a": [None, 1], "b": "nan,"}
    assert (mock.requests[0].path, fetched.fresh_s) == ("/at/39.9,116.4/now", 7200)


@pytest.mark.parametrize(
    ("reply", "cause"),
    [
        (b'{"a":[1,2Unexpected error while streaming data', "cut short"),
        (status(400, {"error": True, "reason": "No such variable"}), "400.*No such variable"),
        ({"error": True, "reason": "No data"}, "reported an error.*No data"),
        (b"[" * 40 + b"]" * 40, "nested"),
        (["x" * 600_000], "512 KiB"),
        (status(302, Location="/admin"), "leads outside"),
    ],
    ids=range(6),
)
async def test_a_bad_reply_is_never_kept(mock, any_service, reply, cause):
    mock.script(reply)
    with pytest.raises(ProviderFailed, match=cause):
        await any_service.fetch((), ONE)


@pytest.mark.parametrize(("period", "wait_s"), [("Minutely", 60), ("Daily", 3600)])
async def test_open_meteos_quota_is_waited_out(period, wait_s):
    with weather_service("open-meteo") as mock, pytest.raises(Busy) as busy:
        mock.script(status(429, {"error": True, "reason": f"{period} API request limit exceeded"}))
        await provider(mock.url).fetch((), ONE)
    assert busy.value.wait_s == wait_s


@pytest.mark.parametrize(
    ("name", "now", "credit"),
    [
        ("open-meteo", "Now: 38 °C, light rain, wind 11 km/h", "https://open-meteo.com/"),
        ("met-norway", "Now: 38 °C, light rain showers, wind 3 m/s", "MET Norway"),
    ],
)
async def test_the_weather_is_readable_and_credited(capsys, name, now, credit):
    with weather_service(name) as mock:
        [feature] = (await provider(mock.url).fetch((), ONE)).features
    receipt = PointReceipt(
        mechanism="cohort",
        provider="sky",
        attribution=default_attribution(ProviderSpec("sky", "point", SHORT_NAMES[name])),
        hidden_among=5,
        searched_m=1200,
        position_age_s=1,
        data_age_s=600,
        elapsed_ms=1,
        stale=False,
        offset_m=1200,
    )
    answer = PointAnswer(feature.properties["data"], receipt)
    print_weather(answer, this_hour() + timedelta(hours=5.5), 3)
    text = capsys.readouterr().out
    assert text.startswith(now) and credit in text and "1.2 km away" in text
    assert text.count("0.4 mm") == 3
    with pytest.raises(ProviderFailed, match="has run out"):
        print_weather(answer, this_hour() + timedelta(days=11), 3)
    for data in None, {"hourly": 1}, {"properties": {"timeseries": []}}:
        with pytest.raises(ProviderFailed, match="kdp point"):
            print_weather(PointAnswer(data, receipt), this_hour(), 3)
