"""Searches through a whole simulated node: receipts, categories, boxes and point services."""

import pytest
import trio

from kdpnode.errors import BadInput, BeyondAtlas, UnknownProvider
from kdpnode.geometry.sphere import Box, Point, distance_m, travel
from kdpnode.identity.charter import ProviderSpec
from kdpnode.providers.point_grid import grid_points
from kdpnode.schema import Near, Query
from kdpnode.sim.service import NAME
from tests.support.atlases import INLAND, default_layer, filled, place
from tests.support.simulated import network, on_virtual_time

PLACES = [
    place("bar", travel(INLAND, 0, 100), amenity="bar", name="Kaisla", opening_hours="24/7"),
    place("pub", travel(INLAND, 0, 200), amenity="pub"),
    place("bank", travel(INLAND, 0, 3000), amenity="bank", name="Far Bank"),
]


@pytest.mark.parametrize("mechanism", ["cohort", "paper"])
@on_virtual_time
async def test_the_receipt_carries_what_the_search_has_to_say(mechanism):
    homes = [INLAND, *(travel(INLAND, n, 50) for n in range(3))]
    async with network(homes, setup={"places": PLACES}, k=2, mechanism=mechanism) as sim:
        node = sim.devices[0].node
        answer = await node.query(Query(text="beer", open_at="now", within_m=1000))
        assert ([each.id for each in answer], answer.receipt.hours_unknown) == (["bar"], 1)
        answer = await node.query(Query(text="kiasla", within_m=1000))
        assert "one letter off" in answer.receipt.caveats[0]
        answer = await node.query(Query(text="bank", within_m=1000, describe=True))
        assert "Far Bank, 3.0 km away" in answer.receipt.hints[0]
        categories = await node.categories("amenity", None)
        assert [each.value for each in categories.values] == ["bank", "bar", "pub"]
        with pytest.raises(UnknownProvider, match="no point service"):
            await node.point(None)


@on_virtual_time
async def test_old_data_and_ground_beyond_the_atlas_are_refused_with_advice():
    charter = {"k": 2, "standing": default_layer(within_m=2000)}
    async with network([INLAND] * 2, setup={"places": PLACES}, **charter) as sim:
        node = sim.devices[0].node
        await filled(sim)
        await trio.sleep(20)
        assert b'"stale":false' in await node.query_json(Query(nearest=1, max_age_s=600))
        with pytest.raises(BeyondAtlas, match="s old, and this query allows 10 s"):
            await node.query(Query(nearest=1, max_age_s=10))

        box = Box(INLAND.lon - 0.01, INLAND.lat, INLAND.lon + 0.01, INLAND.lat + 0.01)
        page, matched = await node.in_box(NAME, box, 1, 10)
        assert (len(page), matched) == (1, 2)
        with pytest.raises(BeyondAtlas, match="kdp atlas add"):
            await node.in_box(NAME, Box(0, 0, 1, 1), 0, 10)

        node.forget_position()
        assert len(await node.query(Query(near=Near(INLAND.lat, INLAND.lon), nearest=1))) == 1
        north = Near(INLAND.lat + 0.36, INLAND.lon)
        with pytest.raises(BeyondAtlas, match=r"Ask --within [\d.]+km") as refusal:
            await node.query(Query(near=north, nearest=4))
        within_m = 1000 * float(str(refusal.value).split("--within ")[1].split("km")[0])
        assert len(await node.query(Query(near=north, nearest=4, within_m=within_m))) == 1


@pytest.mark.parametrize(("mechanism", "lon"), [("cohort", 179.99), ("paper", 24.94)])
@on_virtual_time
async def test_a_point_service_answers_for_the_nearest_grid_point(mechanism, lon):
    here = Point(60.17, lon)
    grid = [p for west in (-180, 24.5, 179) for p in grid_points(Box(west, 60, west + 1, 60.4))]
    replies = [place(None, point, data={"at": [point.lat, point.lon]}) for point in grid]
    providers = (ProviderSpec("sky", "point", "http://simulated.invalid/{lat}/{lon}"),)
    charter = {"k": 2, "mechanism": mechanism, "providers": providers}
    homes = [here, *(travel(here, n, 50) for n in range(3))]
    async with network(homes, setup={"places": replies}, **charter) as sim:
        answer = await sim.devices[0].node.point(None)
        offset_m, nearest = min((distance_m(here, point), point) for point in grid)
        assert answer.data == {"at": [nearest.lat, nearest.lon]}
        assert answer.receipt.offset_m == round(offset_m, 1)
        with pytest.raises(BadInput, match="kdp point"):
            await sim.devices[0].node.query(Query(nearest=1))
