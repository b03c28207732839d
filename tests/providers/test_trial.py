import pytest

from kdpnode.geometry.sphere import Point
from kdpnode.identity.charter import ProviderSpec
from kdpnode.providers.trial import try_provider
from tests.conformance.mock_servers import DIALECTS, mock_server
from tests.support.faulty_provider import status
from tests.support.weather import weather_service

HELSINKI = Point(60.17, 24.94)


@pytest.mark.parametrize(
    ("coordinates", "ok", "words"),
    [
        ([24.94, 60.17], True, "It has 1 place. Its first place is near 60°N 25°E"),
        (None, False, "no data at all"),
        ([60.17, 24.94], False, "only with swapped axes"),
        ([39.9, 116.4], False, "has swapped axes"),
        ([385_000, 6_672_000], False, "projected coordinates"),
        (
            [-3.7, 40.4],
            False,
            "no data at all in that 80 km square; its first place is near 40°N 4°W",
        ),
    ],
)
async def test_a_collections_likely_fault_is_named(coordinates, ok, words):
    place = {"geometry": {"type": "Point", "coordinates": coordinates}}
    with mock_server([place] if coordinates else [], 10, DIALECTS["standard"]) as server:
        if coordinates and abs(coordinates[1]) > 90:
            server.script({"features": [place]})
        trial = await try_provider(ProviderSpec("city", "ogc", server.url), near=HELSINKI)
    assert trial.ok == ok and words in trial.message
    assert not any("60.17" in seen.path and "limit=10&" in seen.path for seen in server.requests)


@pytest.mark.parametrize("path", ["", "/collections", "/collections/plcaes"])
async def test_a_wrong_url_gets_the_servers_collections(mock, path):
    mock.script(status(404), {"collections": [{"id": "places"}, {"id": "roads\x1b"}]})
    trial = await try_provider(ProviderSpec("city", "ogc", mock.origin + path))
    assert not trial.ok and trial.message.endswith("this server has: places, roads")
    assert mock.requests[-1].path == "/collections"


async def test_a_server_of_another_kind_is_named(mock):
    mock.script(status(400))
    trial = await try_provider(ProviderSpec("osm", "ogc", f"{mock.origin}/api/interpreter"))
    assert not trial.ok and "kind is overpass" in trial.message


async def test_an_overpass_server_for_another_region_is_named(mock):
    mock.script({"elements": []})
    spec = ProviderSpec("osm", "overpass", mock.origin)
    assert (await try_provider(spec)).ok
    assert "no data at all" in (await try_provider(spec, near=HELSINKI)).message


async def test_a_point_service_is_tried_at_one_grid_point():
    with weather_service("open-meteo") as mock:
        assert (await try_provider(ProviderSpec("sky", "point", mock.url), near=HELSINKI)).ok
        swapped = mock.url.format(lat="{lon}", lon="{lat}")
        assert "swapped" in (await try_provider(ProviderSpec("sky", "point", swapped))).message
    [request] = mock.requests
    assert (request.params["latitude"], request.params["longitude"]) == ("60.15", "24.9")
