"""Answers are exact, wherever the device is and whatever the rings are doing."""

from math import tau
from random import Random

import pytest
import trio

from kdpnode.errors import NotCovered, ProviderFailed, Repairing, TooManyQueries, UnknownProvider
from kdpnode.geometry.features import Feature
from kdpnode.geometry.sphere import Point, travel
from kdpnode.privacy import answerer
from kdpnode.privacy.gate import QUERY_BURST
from kdpnode.privacy.timing import QueryTiming
from kdpnode.schema import Query
from kdpnode.sim.host import Host
from kdpnode.sim.simulation import Setup, simulate
from kdpnode.transport.channel import Unreachable
from tests.support.simulated import CAFES, CITY, ask, network, on_virtual_time, ring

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


@on_virtual_time
async def test_a_move_that_overtakes_a_query_gives_the_answer_for_the_new_place():
    async with network(8, k=8) as sim:
        asker, there = sim.devices[7], CITY.centre
        asker.node.move(travel(there, 0, 90_000))
        await ask(sim, asker)
        relay = sim.device(
            ring(asker, "cohort").state.rules.relay(ring(asker, "cohort").state.view).id
        )
        sim.network.cut({asker.address}, {relay.address})

        async def move_then_heal():
            await trio.sleep(0.1)
            asker.node.move(there)
            await trio.sleep(1)
            sim.network.heal()

        async with trio.open_nursery() as nursery:
            nursery.start_soon(move_then_heal)
            answer = await asker.node.query(CAFES)

        assert [f.id for f in answer.features] == sim.service.truth(CAFES.filter, there, 1000) != []


@on_virtual_time
async def test_a_reply_that_does_not_cover_the_device_is_an_error_and_is_not_asked_again(
    monkeypatch,
):
    monkeypatch.setattr(answerer, "margin_m", lambda _: 0.0)
    async with network(4) as sim:
        asker = sim.devices[2]
        relays = []
        sim.network.taps.append(lambda *tapped: relays.append(b"\xa5Relay" in tapped[2][:16]))
        with pytest.raises(NotCovered):
            await ask(sim, asker)
        assert sum(relays) == 1


@on_virtual_time
async def test_concurrent_queries_share_their_requests_and_tiles_expire():
    timing = QueryTiming(tile_life_s=30, standing_s=0)
    async with network(6, setup={"query_timing": timing}) as sim:
        async with trio.open_nursery() as nursery:
            for device in sim.devices:
                nursery.start_soon(ask, sim, device)
        boxes = [request.box for request in sim.service.requests]
        assert len(boxes) == len(set(boxes)) <= 2 * 6

        await trio.sleep(20)
        assert 20 <= (await ask(sim, sim.devices[1])).receipt.data_age_s < 30
        await trio.sleep(10)
        assert (await ask(sim, sim.devices[1])).receipt.data_age_s < 1
        assert len(sim.service.requests) == 2 * len(boxes)


@on_virtual_time
async def test_a_slow_provider_is_named_and_its_tiles_serve_the_next_query():
    async with network(4, setup={"provider_delay_s": 30}) as sim:
        with pytest.raises(ProviderFailed, match="provider places is too slow"):
            await ask(sim, sim.devices[2])
        assert "too slow" in (await sim.devices[2].node.status()).providers[0].error
        asked = len(sim.service.requests)

        await ask(sim, sim.devices[2])

        assert len(sim.service.requests) == asked


@on_virtual_time
async def test_a_repair_that_outlasts_the_deadline_is_reported_with_its_cause():
    async with network(6, setup={"query_timing": QueryTiming(query_s=5)}) as sim:
        sim.freeze(sim.devices[1])
        with pytest.raises(Repairing, match="within 5 s"):
            await ask(sim, sim.devices[2])


@on_virtual_time
async def test_an_unknown_provider_and_a_flood_are_refused_at_once():
    async with network(4) as sim:
        node, refused = sim.devices[2].node, []
        with pytest.raises(UnknownProvider, match="It has: places"):
            await node.query(Query(within_m=100, provider="atlas"))

        async def one():
            try:
                await node.query(CAFES)
            except TooManyQueries:
                refused.append(trio.current_time())

        began_at = trio.current_time()
        with trio.move_on_after(0.001):
            async with trio.open_nursery() as nursery:
                for _ in range(int(QUERY_BURST) + 5):
                    nursery.start_soon(one)

        assert refused == [began_at] * 5


@on_virtual_time
async def test_a_place_that_changes_between_two_sizes_of_tile_comes_once():
    def stand(name, spot, bikes):
        geometry = {"type": "Point", "coordinates": [spot.lon, spot.lat]}
        return Feature(id=name, geometry=geometry, properties={"bikes": bikes})

    spots = {"a": 300, "b": 6000, "c": 7000}
    places = [stand(name, travel(CITY.centre, 1, far_m), 1) for name, far_m in spots.items()]
    async with network([CITY.centre] * 4, setup={"places": places}) as sim:
        await ask(sim, sim.devices[2], Query(within_m=2000))
        places[0].properties["bikes"] = 2

        await ask(sim, sim.devices[2], Query(nearest=3))


@on_virtual_time
async def test_a_query_after_going_away_and_straight_back_is_covered():
    async with network([travel(CITY.centre, n, 20_000) for n in range(6)]) as sim:
        asker = sim.devices[4]
        home = asker.node.where()
        for _ in range(5):
            asker.node.move(CITY.centre)
            await trio.sleep(0.001)
            asker.node.move(home)
            await ask(sim, asker)


@on_virtual_time
async def test_a_device_that_wakes_rejoins_before_it_asks():
    async with network([travel(CITY.centre, n, 20_000) for n in range(6)]) as sim:
        sleeper = sim.devices[4]
        sim.network.cut(
            {d.address for d in sim.devices if d is not sim.devices[1]}, {sleeper.address}
        )
        sim.freeze(sleeper)
        await trio.sleep(60)
        sim.thaw(sleeper)

        async with trio.open_nursery() as nursery:
            nursery.start_soon(ask, sim, sleeper)
            await trio.sleep(1)
            sim.network.heal()


@on_virtual_time
async def test_a_relay_that_nobody_can_dial_dials_its_members(monkeypatch):
    real_dial = Host.dial

    async def dial(host, contact):
        if contact.address == "device1:7420":
            raise Unreachable("a firewall")
        return await real_dial(host, contact)

    monkeypatch.setattr(Host, "dial", dial)
    async with simulate(Setup(seed=0, places=CITY.places, charter={"k": 4})) as sim:
        for home in CITY.homes(6):
            await sim.add(home, knows=sim.devices[:1])
            await trio.sleep(0.5)
        for device in sim.devices:
            await ask(sim, device)


@on_virtual_time
async def test_a_head_that_cannot_reach_the_provider_gives_way():
    async with network(4) as sim:
        real_serve = sim.service.serve

        async def serve(sender, wanted, box):
            if sender == sim.devices[0].address:
                raise ProviderFailed("provider places cannot be reached")
            return await real_serve(sender, wanted, box)

        sim.service.serve = serve
        for _ in range(2):
            with pytest.raises(ProviderFailed):
                await ask(sim, sim.devices[3])
            await trio.sleep(answerer.FAILING_S + 1)

        await ask(sim, sim.devices[3])
