"""What an atlas costs its device: on a slow link, when idle, when moving, and when it is full."""

import pytest
import trio

from kdpnode.atlas.device import atlas
from kdpnode.errors import BeyondAtlas
from kdpnode.geometry.sphere import travel
from kdpnode.identity.layers import Layer
from kdpnode.schema import Query
from kdpnode.sim.network import AccessLink
from kdpnode.sim.service import NAME, Capacity
from kdpnode.tiles import part
from kdpnode.wire.tiles import Chunk
from tests.support.atlases import (
    INLAND,
    TOWN,
    border,
    default_layer,
    downloaded,
    filled,
    place,
    scattered,
    states,
    stored_bytes,
    traffic,
)
from tests.support.simulated import (
    ask,
    head,
    network,
    on_virtual_time,
    plain_member,
    record_messages,
    until,
    view,
)

SPRAWL = scattered(INLAND, 12_000, 60_000)


@on_virtual_time
async def test_atlases_fill_over_slow_links_and_nobody_loses_a_lease():
    setup = {"places": SPRAWL, "link": AccessLink(0.15, 250_000, 250_000)}
    async with network([None] * 8, k=8, alpha=6, setup=setup) as sim:
        ring, term = head(sim, sim.devices[0]).node.cohort.ring, view(sim.devices[0]).term
        for device in sim.devices:
            device.node.move(INLAND)
        while any(states(device) != ["complete"] for device in sim.devices):
            assert len(ring.head.leased()) == 8 and view(sim.devices[0]).term == term
            await trio.sleep(0.5)
        await ask(sim, sim.devices[5], Query(within_m=50_000))


@on_virtual_time
async def test_an_unchanged_atlas_costs_a_digest_and_a_changed_place_one_tile():
    async with network([INLAND] * 6, setup={"places": SPRAWL}, standing=default_layer(120)) as sim:
        member = await sim.add(INLAND, metered=True)
        await filled(sim)
        size, before, bytes_of = stored_bytes(member), downloaded(member), traffic(sim)
        await trio.sleep(120)
        assert downloaded(member) == before == size > 200_000
        unchanged = bytes_of.pop(member)
        assert unchanged < 100 * 120 + 250 * member.node.atlas_status().layers[0].tiles

        sim.service.put(place("new", INLAND, category="cafe"))
        await trio.sleep(120)

        assert (await ask(sim, member)).features[0].id == "new"
        assert 0 < downloaded(member) - before < bytes_of[member] < 64 << 10
        await trio.sleep(60)
        assert stored_bytes(member) < size + 1000  # The old tile has gone.


@on_virtual_time
async def test_a_large_shape_is_stored_once_and_its_transfer_resumes_under_a_new_head():
    setup = {"places": [*SPRAWL[:4000], border(20_000)]}
    async with network([INLAND] * 6, alpha=6, setup=setup) as sim:
        await filled(sim)
        seen = record_messages(sim)
        member = await sim.add(INLAND, metered=True, link=AccessLink(0.05, 400_000, 400_000))
        await until(lambda: downloaded(member) > 60_000)
        assert stored_bytes(member) < 50_000  # It is in the middle of the shape.
        sim.crash(head(sim, member, "place"))
        await filled(sim)

        received = sum(len(m.data) for _, to, m in seen if to is member and isinstance(m, Chunk))
        assert downloaded(member) == stored_bytes(member) <= received < 1.1 * stored_bytes(member)
        large = [data for data in member.folders["atlas"].files.values() if len(data) > 64 << 10]
        assert len(large) == 1
        await ask(sim, member, Query(filter={"category": "border"}, nearest=1))


@on_virtual_time
async def test_a_layer_too_large_for_the_budget_is_cut_short_once_and_starves_no_other():
    hospitals = (Layer(NAME, (("category", "hospital"),), 50_000, 3600),)
    standing = default_layer(60) + hospitals
    async with network([INLAND] * 4, setup={"places": SPRAWL}, standing=standing) as sim:
        member = await sim.add(INLAND, metered=True, atlas_budget_bytes=200_000)
        await filled(sim, [member], done=["complete", "cut-short"])
        whole, few = member.node.atlas_status().layers
        assert (whole.state, few.state) == ("cut-short", "complete") and "budget" in whole.reason
        before = downloaded(member)
        assert before < 250_000

        await trio.sleep(200)

        assert downloaded(member) == before and stored_bytes(member) <= 200_000
        await ask(sim, member, Query(within_m=max(whole.reach_m, 1)))
        await ask(sim, member, Query(filter={"category": "hospital"}, within_m=50_000))
        with pytest.raises(BeyondAtlas, match=r"cut short.*--atlas-budget"):
            await ask(sim, member, Query(within_m=50_000))


@on_virtual_time
async def test_a_moving_device_takes_its_budget_in_an_hour_and_always_its_inner_part(monkeypatch):
    monkeypatch.setattr(atlas, "HOUR_S", 200)
    stops = [travel(INLAND, 1.5, 150_000 * n) for n in range(4)]
    places = [p for n, stop in enumerate(stops) for p in scattered(stop, 6000, 55_000, n)]
    setup = {"places": places, "provider": Capacity(most_places=400)}
    async with network([INLAND] * 2, k=2, setup=setup) as sim:
        driver = await sim.add(INLAND, metered=True, atlas_budget_bytes=250_000)
        for stop in stops:
            driver.node.move(stop)
            await ask(sim, driver)
            await trio.sleep(30)
            assert stored_bytes(driver) <= 250_000

        layer = driver.node.atlas_status().layers[0]
        assert layer.state == "loading" and "this hour's budget" in layer.reason
        assert layer.reach_m >= 2000
        await filled(sim, [driver], within_s=250, step_s=5, done=["complete", "cut-short"])


@on_virtual_time
async def test_tiles_stay_for_a_device_that_comes_back():
    async with network(TOWN.homes(5), setup={"places": TOWN.places}) as sim:
        await filled(sim)
        device = plain_member(sim, sim.devices[0])
        home, before = device.node.where(), downloaded(device)
        for position in (travel(home, 1, 200_000), home):
            device.node.move(position)
            await trio.sleep(100)
        await ask(sim, device)
        assert downloaded(device) == before


@on_virtual_time
async def test_a_keeper_whose_zstd_packs_other_bytes_changes_no_tile(monkeypatch):
    async with network(
        [INLAND] * 4, setup={"places": SPRAWL[:500]}, standing=default_layer(60)
    ) as sim:
        await filled(sim)
        before = downloaded(sim.devices[3])
        monkeypatch.setattr(part, "_LEVEL", 1)
        await trio.sleep(65)
        assert sim.devices[3].node.atlas_status().layers[0].age_s < 15
        assert downloaded(sim.devices[3]) == before
