"""Ages stay true, and tiles keep coming, when clocks are wrong and when they are put right."""

import pytest
import trio

from kdpnode.errors import BeyondAtlas
from tests.support.atlases import INLAND, default_layer, filled, place, scattered, states
from tests.support.simulated import CAFES, ask, network, on_virtual_time, until

SMALL = {"setup": {"places": scattered(INLAND, 50, 900)}, "standing": default_layer(600, 1000)}


async def restart(sim, device, skew_s):
    sim.stop(device)
    device.skew_s = skew_s
    await sim.start(device)


async def check_age(sim, device):
    receipt = (await ask(sim, device)).receipt
    true_s = trio.current_time() - sim.service.requests[-1].at
    assert receipt.data_age_s == pytest.approx(true_s, abs=12)
    return receipt


@pytest.mark.parametrize("skew_s", [0, 86_400, -1800])
@on_virtual_time
async def test_a_device_answers_with_the_true_age_when_alone_and_after_a_restart(skew_s):
    async with network([INLAND] * 5, **SMALL) as sim:
        device = await sim.add(INLAND, metered=True)
        await restart(sim, device, skew_s)
        await filled(sim)
        await until(lambda: device.node.peers.clock.confirmed)
        for other in sim.devices[:-1]:
            sim.freeze(other)

        await trio.sleep(100)
        assert not (await check_age(sim, device)).stale

        sim.stop(device)
        await trio.sleep(1000)
        await sim.start(device)
        assert (await check_age(sim, device)).stale
        assert (await device.node.status()).ready

        sim.stop(device)
        await trio.sleep(30 * 600)
        await sim.start(device)
        with pytest.raises(BeyondAtlas, match="no usable tiles"):
            await ask(sim, device)
        assert states(device) != ["complete"] and not (await device.node.status()).ready


@on_virtual_time
async def test_a_clock_that_went_back_makes_no_tile_younger_and_the_receipt_says_so():
    async with network([INLAND], k=1, **SMALL) as sim:
        [device] = sim.devices
        await filled(sim)
        await trio.sleep(500)
        await restart(sim, device, -1800)

        receipt = await check_age(sim, device)

        assert receipt.stale and "set back" in receipt.caveats[0]
        assert device.node.peers.clock.time_of_day() == sim.wall_time() - 1800


@on_virtual_time
async def test_a_clock_that_leaps_ahead_for_a_while_costs_no_tile():
    async with network([INLAND], k=1, **SMALL) as sim:
        [device] = sim.devices
        await filled(sim)
        sim.service.failing, device.skew_s = True, 40 * 86_400
        await trio.sleep(200)
        device.skew_s = 0
        assert not (await ask(sim, device)).receipt.stale


@on_virtual_time
async def test_tiles_that_such_a_clock_has_dated_are_stale_until_they_are_fetched_again():
    async with network([INLAND], k=1, **SMALL) as sim:
        [device] = sim.devices
        device.skew_s = 86_400
        await trio.sleep(100)
        sim.service.failing, device.skew_s = True, 0
        sim.service.put(place("new", INLAND, category="cafe"))
        assert (await device.node.query(CAFES)).receipt.stale

        sim.service.failing = False
        await trio.sleep(70)

        assert not (await check_age(sim, device)).stale


@on_virtual_time
async def test_devices_that_all_start_behind_follow_their_clocks_once_those_are_set():
    async with network([INLAND] * 4, **SMALL) as sim:
        await filled(sim)
        for device in sim.devices:
            sim.stop(device)
        await trio.sleep(2000)
        sim.service.failing = True
        asked = list(sim.service.requests)
        for device in sim.devices:
            device.skew_s = -2000
            await sim.start(device)
        await sim.settle()
        for device in sim.devices:
            device.skew_s = 0
        await trio.sleep(35)

        sim.service.requests[:] = asked
        for device in sim.devices:
            assert (await check_age(sim, device)).stale


@pytest.mark.parametrize("skews_s", [[300], [-300], [86_400, 0]])
@pytest.mark.parametrize("wrong", [0, 1])
@on_virtual_time
async def test_two_devices_stay_fresh_though_they_cannot_outvote_a_clock(wrong, skews_s):
    async with network([INLAND] * 2, k=2, **SMALL) as sim:
        for skew_s in skews_s:
            await restart(sim, sim.devices[wrong], skew_s)
            await trio.sleep(200)
        for _ in range(7):
            await trio.sleep(100)
            for device in sim.devices:
                assert not (await ask(sim, device)).receipt.stale
        await check_age(sim, sim.devices[wrong])


@on_virtual_time
async def test_tiles_that_a_wrong_clock_refused_come_once_it_is_right():
    async with network([INLAND], k=1, **SMALL) as sim:
        await trio.sleep(10)
        late = await sim.add(None, metered=True)
        sim.devices[0].skew_s = 7200
        await trio.sleep(80)
        late.node.move(INLAND)
        await trio.sleep(5)
        assert "check the clocks" in late.node.atlas_status().layers[0].reason

        late.skew_s = 7200

        await filled(sim, within_s=70)
