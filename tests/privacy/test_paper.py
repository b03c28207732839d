import pytest
import trio

from kdpnode.errors import ProviderFailed, Repairing, TooFewPeers, TooManyQueries
from kdpnode.geometry.sphere import Point, travel
from kdpnode.privacy.gate import QUERY_BURST
from kdpnode.privacy.timing import QueryTiming
from kdpnode.schema import Query
from kdpnode.sim.service import Capacity
from tests.support.simulated import CAFES, CITY, ask, head, network, on_virtual_time


@pytest.mark.parametrize("far_m", [0, 40_000, 9e6])
@on_virtual_time
async def test_the_group_is_k_other_real_peers_and_the_place_head_asks(far_m):
    homes = CITY.homes(24)
    async with network([*homes, travel(CITY.centre, 2, far_m)], mechanism="paper", k=10) as sim:
        asker = sim.devices[-1]

        receipt = (await ask(sim, asker)).receipt

        group = {Point(probe.lat, probe.lon) for probe in receipt.probes}
        assert len(group) == len(receipt.probes) == 10 and group <= set(homes)
        assert {r.sender for r in sim.service.requests} == {head(sim, asker, "place").address}
        assert receipt.hidden_among is None and "experiments" in receipt.warning


@on_virtual_time
async def test_it_takes_k_peers_besides_the_asker():
    async with network([*CITY.homes(12), None], mechanism="paper", k=12) as sim:
        asker = sim.devices[0]
        assert "only 11 other peers" in (await asker.node.status()).reason
        with pytest.raises(TooFewPeers):
            await ask(sim, asker)

        sim.devices[-1].node.move(CITY.centre)
        await sim.settle()

        assert (await asker.node.status()).ready
        assert len((await ask(sim, asker)).receipt.probes) == 12


def paper_network(**setup):
    return network([CITY.centre] * 5, mechanism="paper", alpha=6, setup=setup)


@on_virtual_time
async def test_concurrent_queries_share_their_requests_and_tiles_expire():
    async with paper_network(query_timing=QueryTiming(tile_life_s=30)) as sim:
        async with trio.open_nursery() as nursery:
            for device in sim.devices:
                nursery.start_soon(ask, sim, device)
        boxes = [request.box for request in sim.service.requests]
        assert len(boxes) == len(set(boxes))

        await trio.sleep(20)
        assert 20 <= (await ask(sim, sim.devices[1])).receipt.data_age_s < 30
        await trio.sleep(10)
        assert (await ask(sim, sim.devices[1])).receipt.data_age_s < 1


@on_virtual_time
async def test_a_slow_provider_is_named_and_what_it_sends_serves_a_later_query():
    async with paper_network(provider=Capacity(delay_s=30, slots=1)) as sim:
        with pytest.raises(ProviderFailed, match="provider places is too slow"):
            await ask(sim, sim.devices[2])
        await trio.sleep(120)
        asked = len(sim.service.requests)

        await ask(sim, sim.devices[2])

        assert len(sim.service.requests) == asked


@on_virtual_time
async def test_a_square_that_fails_or_is_too_large_costs_no_other():
    async with paper_network(provider=Capacity(failure_share=0.1, most_places=100)) as sim:
        await ask(sim, sim.devices[2], Query(within_m=1000))
        sim.service.failing = True
        with pytest.raises(ProviderFailed, match="out of order"):
            await ask(sim, sim.devices[2])


@on_virtual_time
async def test_a_repair_that_outlasts_the_deadline_is_reported_with_its_cause():
    async with paper_network(query_timing=QueryTiming(query_s=3)) as sim:
        sim.freeze(sim.devices[0])
        with pytest.raises(Repairing, match="within 3 s"):
            await ask(sim, sim.devices[2])


@on_virtual_time
async def test_a_flood_is_refused_at_once():
    async with paper_network() as sim:
        refused = []

        async def one():
            try:
                await sim.devices[2].node.query(CAFES)
            except TooManyQueries:
                refused.append(trio.current_time())

        began_at = trio.current_time()
        with trio.move_on_after(0.001):
            async with trio.open_nursery() as nursery:
                for _ in range(int(QUERY_BURST) + 5):
                    nursery.start_soon(one)

        assert refused == [began_at] * 5
