"""A device answers by itself, with the true age, and never gives a short answer."""

import pytest
import trio

from kdpnode.errors import AtlasLoading, BadInput, BeyondAtlas, ProviderFailed, TooFewPeers
from kdpnode.geometry.sphere import travel
from kdpnode.identity.layers import Layer
from kdpnode.schema import LayerRequest, Near, Query
from kdpnode.sim.service import NAME, Capacity
from tests.support.atlases import (
    INLAND,
    TOWN,
    asked_boxes,
    default_layer,
    downloaded,
    filled,
    scattered,
    states,
)
from tests.support.simulated import CAFES, ask, network, on_virtual_time, until

ELSEWHERE = travel(INLAND, 1, 700_000)
PLACES = {"places": [*TOWN.places, *scattered(ELSEWHERE, 300, 3000)]}


def true_age_s(sim):
    return trio.current_time() - sim.service.requests[0].at


@pytest.mark.parametrize("skew_s", [0, 86_400, -1800])
@on_virtual_time
async def test_a_device_answers_with_the_true_age_when_alone_and_after_a_restart(skew_s):
    async with network(TOWN.homes(5), setup=PLACES, standing=default_layer(600, 5000)) as sim:
        await filled(sim)
        device = await sim.add(INLAND, metered=True)
        sim.crash(device)
        device.skew_s = skew_s
        await sim.start(device)
        await filled(sim)
        await until(lambda: device.node.peers.clock.confirmed)
        for other in sim.devices[:-1]:
            sim.freeze(other)

        await trio.sleep(100)
        receipt = (await ask(sim, device)).receipt
        assert receipt.data_age_s == pytest.approx(true_age_s(sim), abs=3) and not receipt.stale

        sim.stop(device)
        await trio.sleep(1000)
        await sim.start(device)
        receipt = (await ask(sim, device)).receipt
        assert receipt.data_age_s == pytest.approx(true_age_s(sim), abs=3) and receipt.stale
        assert (await device.node.status()).ready

        sim.stop(device)
        await trio.sleep(30 * 600)
        await sim.start(device)
        with pytest.raises(BeyondAtlas, match="no usable tiles"):
            await ask(sim, device)


@on_virtual_time
async def test_a_clock_that_went_back_makes_no_tile_younger_and_the_receipt_says_so():
    async with network([INLAND], k=1, setup=PLACES) as sim:
        [device] = sim.devices
        await filled(sim)
        await trio.sleep(900)
        sim.stop(device)
        device.skew_s = -1800
        await sim.start(device)

        receipt = (await ask(sim, device)).receipt

        assert receipt.data_age_s >= 899 and receipt.stale and "set back" in receipt.caveats[0]


@on_virtual_time
async def test_a_clock_that_leaps_ahead_for_a_while_costs_no_tile():
    async with network([INLAND], k=1, setup=PLACES) as sim:
        [device] = sim.devices
        await filled(sim)
        sim.service.failing, device.skew_s = True, 40 * 86_400
        await trio.sleep(200)
        device.skew_s = 0
        assert not (await ask(sim, device)).receipt.stale


@on_virtual_time
async def test_below_k_the_network_refreshes_what_it_has_and_adds_nothing():
    async with network(TOWN.homes(5), k=5, setup=PLACES, standing=default_layer(60)) as sim:
        await filled(sim)
        held = asked_boxes(sim.service.requests).keys()
        sim.crash(sim.devices[0])
        await sim.settle()
        mover = sim.devices[1]
        mover.node.move(ELSEWHERE)
        await trio.sleep(400)  # Wants from before have run out.
        sim.service.requests.clear()
        await trio.sleep(60)

        assert asked_boxes(sim.service.requests).keys() == held
        for device in sim.devices[2:]:
            assert not (await ask(sim, device)).receipt.stale
        with pytest.raises(BeyondAtlas, match="need 5 peers with a position, and there are only 4"):
            await ask(sim, mover)
        assert states(mover) == ["waiting"]

        await sim.start(sim.devices[0])
        await filled(sim)
        assert (await ask(sim, mover)).features


@on_virtual_time
async def test_a_network_that_never_had_k_asks_the_provider_nothing():
    async with network([*TOWN.homes(3), None], setup=PLACES) as sim:
        with pytest.raises(TooFewPeers, match="only 3"):
            await ask(sim, sim.devices[0])
        assert not (await sim.devices[0].node.status()).ready and not sim.service.requests


@on_virtual_time
async def test_a_query_beyond_the_atlas_names_the_command_that_then_helps():
    cafes = (Layer(NAME, (("category", "cafe"),), 1000, 3600),)
    charter = {"standing": cafes, "no_default_layer": frozenset([NAME])}
    async with network([INLAND] * 4, setup=PLACES, **charter) as sim:
        node = sim.devices[2].node
        await ask(sim, sim.devices[2])
        banks = Query(filter={"category": "bank"}, within_m=2000)
        there = Query(filter=CAFES.filter, near=Near(ELSEWHERE.lat, ELSEWHERE.lon), within_m=2000)
        for query, command, request in [
            (banks, "category=bank", LayerRequest(selection=banks.filter, within_m=2000)),
            (there, "--near", LayerRequest(selection=there.filter, near=ELSEWHERE, within_m=2000)),
        ]:
            with pytest.raises(BeyondAtlas, match=f"kdp atlas add .*{command}"):
                await node.query(query)
            assert "head sees" in (await node.add_layer(request)).notice
            at = request.near or node.where()
            found = [feature.id for feature in (await node.query(query)).features]
            assert found == sim.service.truth(query.filter, at, 2000) != []

        sim.stop(sim.devices[2])
        await sim.start(sim.devices[2])
        node = sim.devices[2].node
        assert (await node.query(there)).features
        assert (await node.remove_layer(LayerRequest(selection=banks.filter))).changed
        with pytest.raises(BeyondAtlas):
            await node.query(banks)
        with pytest.raises(BadInput, match="no such layer"):
            await node.remove_layer(LayerRequest(selection=banks.filter))


@on_virtual_time
async def test_a_query_whose_tiles_are_late_says_why():
    setup = PLACES | {"provider": Capacity(delay_s=100)}
    async with network(TOWN.homes(4), setup=setup) as sim:
        device = sim.devices[1]
        with pytest.raises(AtlasLoading, match="still loading"):
            await ask(sim, device)
        sim.service.failing = True
        await trio.sleep(400)
        with pytest.raises(ProviderFailed, match="out of order"):
            await ask(sim, device)
        assert "out of order" in (await device.node.status()).providers[0].error


@pytest.mark.parametrize("suffix", [".part", ".manifest"])
@pytest.mark.parametrize("running", [True, False])
@on_virtual_time
async def test_a_damaged_tile_is_dropped_and_fetched_again_from_peers(suffix, running):
    async with network(TOWN.homes(5), setup=PLACES) as sim:
        await filled(sim)
        asked = len(sim.service.requests)
        victim = sim.devices[1]
        if not running:
            sim.crash(victim)
        for folder in victim.folders.values():
            damaged = [name for name in folder.files if name.endswith(suffix)]
            folder.files.update({name: folder.files[name][:-1] + b"?" for name in damaged})
        if not running:
            await sim.start(victim)

        await trio.sleep(125)
        await filled(sim)

        await ask(sim, victim, Query(within_m=50_000))
        assert len(sim.service.requests) == asked
        sim.crash(victim)
        await sim.start(victim)
        await trio.sleep(5)
        assert downloaded(victim) == 0 and states(victim) == ["complete"]
