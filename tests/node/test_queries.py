"""Answers are exact, wherever the device is and whatever the rings are doing."""

from math import tau
from random import Random

import pytest
import trio

from kdpnode.errors import UnknownProvider
from kdpnode.geometry.features import Feature
from kdpnode.geometry.sphere import Point, travel
from kdpnode.privacy.anchor import margin_m
from kdpnode.schema import Query
from tests.support.atlases import filled
from tests.support.simulated import CITY, ask, network, on_virtual_time

MECHANISMS = pytest.mark.parametrize("mechanism", ["cohort", "paper"])


def scattered(centre, count, spread_m, random):
    return [
        travel(centre, random.uniform(0, tau), random.uniform(0, spread_m)) for _ in range(count)
    ]


@MECHANISMS
@pytest.mark.parametrize(
    "centre", [Point(0, 0), Point(70, 25), Point(89.995, 9), Point(-17, 180)], ids=range(4)
)
@on_virtual_time
async def test_answers_are_exact_anywhere_on_earth(mechanism, centre):
    random = Random(0)
    places = [
        Feature(id=n, geometry={"type": "Point", "coordinates": [p.lon, p.lat]}, properties={})
        for n, p in enumerate(scattered(centre, 300, 5000, random))
    ]
    homes = scattered(centre, 6, 2000, random)
    async with network(homes, mechanism=mechanism, setup={"places": places}) as sim:
        for device in sim.devices:
            assert (await ask(sim, device, Query(within_m=1000))).features
            await ask(sim, device, Query(nearest=7))


@MECHANISMS
@on_virtual_time
async def test_nearest_is_exact_for_common_rare_and_absent_kinds_and_for_shapes(mechanism):
    kinds = sorted({place.properties["category"] for place in CITY.places})
    abroad = travel(CITY.centre, 1, 8e6)
    async with network([*CITY.homes(5), abroad], mechanism=mechanism) as sim:
        for index, kind in enumerate([*kinds, "unicorns"]):
            for nearest, within_m in ((1, None), (12, None), (4, 1500)):
                query = Query(filter={"category": kind}, nearest=nearest, within_m=within_m)
                await ask(sim, sim.devices[index % 6], query)


@MECHANISMS
@on_virtual_time
async def test_a_query_straight_after_a_long_move_or_during_splits_is_exact(mechanism):
    async with network(8, mechanism=mechanism) as sim:
        asker = sim.devices[3]
        for step, home in enumerate(CITY.homes(28)[8:]):
            await sim.add(home)
            asker.node.move(travel(CITY.centre, step * 3, 10_000))
            await ask(sim, asker)
        await sim.settle()
        assert not any(ring.state.view.alone for ring in asker.node.rings)


@MECHANISMS
@on_virtual_time
async def test_a_move_that_overtakes_a_query_gives_the_answer_for_the_new_place(mechanism):
    async with network(8, mechanism=mechanism) as sim:
        asker, query = sim.devices[3], Query(within_m=1000)
        asker.node.move(travel(CITY.centre, 1, 300_000))
        async with trio.open_nursery() as nursery:
            nursery.start_soon(_move_soon, asker, CITY.centre)
            answer = await asker.node.query(query)
        assert [place.id for place in answer.features] == sim.service.truth({}, CITY.centre, 1000)


async def _move_soon(device, position):
    await trio.sleep(0.001)
    device.node.move(position)


@MECHANISMS
@on_virtual_time
async def test_an_unknown_provider_is_refused_at_once(mechanism):
    async with network(1, mechanism=mechanism) as sim:
        with pytest.raises(UnknownProvider, match="It has: places"):
            await sim.devices[0].node.query(Query(within_m=100, provider="atlas"))


@on_virtual_time
async def test_no_counter_or_log_line_follows_from_a_query(caplog):
    async with network(5) as sim:
        await filled(sim)
        node = sim.devices[2].node
        before = (await node.status()).counters
        caplog.set_level("DEBUG")
        caplog.clear()
        await ask(sim, sim.devices[2])
        assert (await node.status()).counters == before and not caplog.records


@on_virtual_time
async def test_a_wider_privacy_radius_gives_new_anchors_and_answers_stay_exact():
    async with network(5) as sim:
        await filled(sim)
        before = [device.node.tracker.anchor for device in sim.devices]
        sim.devices[0].node.apply_charter(sim.amend(privacy_radius_m=3000.0))
        await trio.sleep(1)
        for device, old in zip(sim.devices, before, strict=True):
            status = await device.node.status()
            assert status.anchor != old and status.margin_m == margin_m(3000)
            await ask(sim, device, Query(filter={"category": "hospital"}, within_m=50_000))
