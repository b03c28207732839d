"""A device answers by itself, and never gives a short answer."""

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
from tests.support.simulated import CAFES, ask, network, on_virtual_time

ELSEWHERE = travel(INLAND, 1, 700_000)
PLACES = {"places": [*TOWN.places, *scattered(ELSEWHERE, 300, 3000)]}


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


@on_virtual_time
async def test_a_part_that_a_crash_cut_short_before_its_manifest_is_not_trusted():
    async with network([INLAND] * 4, setup=PLACES) as sim:
        victim = await sim.add(INLAND, metered=True)
        await filled(sim)
        sim.crash(victim)
        files = victim.folders["atlas"].files
        lost = max(victim.node.cohort.atlas.store, key=lambda tile: tile.places)
        for name in [name for name, data in files.items() if lost.signature in data]:
            del files[name]
        files[f"{lost.parts[0].digest.hex()}.part"] = b"cut short"
        await sim.start(victim)

        await trio.sleep(65)

        await ask(sim, victim, Query(within_m=50_000))
