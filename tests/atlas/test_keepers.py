"""The provider is asked for each square once a period, whoever dies and however it behaves."""

from itertools import pairwise

import pytest
import trio

from kdpnode.atlas.keeper import kept_layer
from kdpnode.atlas.layers import region_key
from kdpnode.errors import KdpError
from kdpnode.geometry.grid import Square, gap_m
from kdpnode.geometry.sphere import travel
from kdpnode.identity.layers import Layer
from kdpnode.schema import Query
from kdpnode.sim.service import NAME, Capacity
from kdpnode.storage.folder import MemoryFolder
from kdpnode.wire.limits import REGION_LEVEL
from tests.support.atlases import (
    INLAND,
    TOWN,
    asked_boxes,
    cities,
    default_layer,
    downloaded,
    filled,
    keepers,
    place,
    scattered,
    states,
)
from tests.support.simulated import ask, head, members, network, on_virtual_time, ring, until, view

IN_TOWN = {"places": TOWN.places}


@on_virtual_time
async def test_each_square_is_fetched_once_a_period_by_another_keeper_and_with_no_filter():
    async with network(TOWN.homes(16), k=3, setup=IN_TOWN, standing=default_layer(60)) as sim:
        await filled(sim)
        assert len({head(sim, device) for device in sim.devices}) > 1 and len(keepers(sim)) == 3
        for device in sim.devices:
            await ask(sim, device)
        await trio.sleep(130)

        requests = sim.service.requests
        assert {request.selection for request in requests} == {()}
        for _, box in asked_boxes(requests):
            series = [request for request in requests if request.box == box]
            assert len(series) == 3
            assert all(57 <= b.at - a.at < 60 and a.sender != b.sender for a, b in pairwise(series))


@on_virtual_time
async def test_a_second_device_gets_the_tiles_that_a_lone_one_fetched():
    async with network([INLAND], k=1, setup=IN_TOWN) as sim:
        await filled(sim)
        asked = len(sim.service.requests)
        await sim.add(INLAND)
        await filled(sim, within_s=3)
        assert len(sim.service.requests) == asked


@on_virtual_time
async def test_a_place_that_moves_into_a_square_of_another_round_is_found_there_at_once():
    far = travel(INLAND, 1.6, 110_000)
    setup = {"places": [place("van", INLAND, category="cafe")]}
    async with network([INLAND] * 4, setup=setup, standing=default_layer(100, 1000)) as sim:
        await trio.sleep(50)
        sim.devices[0].node.move(far)
        await trio.sleep(10)
        sim.service.put(place("van", far, category="cafe"))
        await until(lambda: not sim.devices[1].node.atlas_status().layers[0].places, 50)
        await trio.sleep(1)
        assert (await ask(sim, sim.devices[0])).features


@pytest.mark.parametrize("silent", [False, True])
@on_virtual_time
async def test_killing_keepers_and_heads_while_tiles_load_refetches_nothing_that_arrived(silent):
    setup = IN_TOWN | {"provider": Capacity(delay_s=8, slots=1, at_once=1, most_places=1000)}
    async with network(TOWN.homes(14), setup=setup) as sim:
        cut_off = []
        for _ in range(3):
            await trio.sleep(30)
            last = sim.service.requests[-1]
            await trio.sleep_until(last.at + 7)
            cut_off.append(last.box)
            for victim in dict.fromkeys([sim.at(last.sender), head(sim, sim.live[-1])]):
                sim.crash(victim, silent=silent)
        await filled(sim, within_s=600, step_s=2)

        # A square that is too large yields no tile, so a new keeper may find that out again.
        repeated = {
            box for (_, box), count in asked_boxes(sim.service.requests).items() if count > 1
        }
        whole = {box for box in repeated if len(sim.service.search((), box)) <= 1000}
        assert whole <= set(cut_off)
        for device in sim.live:
            await ask(sim, device)


@on_virtual_time
async def test_a_keeper_that_takes_over_knowing_no_address_sends_nobody_to_borrow_another():
    async with network([INLAND] * 22, seed=8, setup={"places": scattered(INLAND, 30, 3000)}) as sim:
        await filled(sim)
        asked, succession = len(sim.service.requests), members(sim, keepers(sim)[0])
        assert succession[2] in keepers(sim)
        for victim in dict.fromkeys([sim.devices[0], *succession[:2], keepers(sim)[-1]]):
            sim.crash(victim)
        await sim.settle()
        await trio.sleep(12)
        assert len(sim.service.requests) == asked


@on_virtual_time
async def test_a_keeper_that_a_split_brings_back_waits_to_be_handed_the_tiles():
    setup = {"places": scattered(INLAND, 30, 3000), "provider": Capacity(delay_s=0.1)}
    async with network([], seed=16, setup=setup) as sim:
        for _ in range(12):
            await sim.add(INLAND)
            await trio.sleep(0.3)
        await filled(sim)
        assert set(asked_boxes(sim.service.requests).values()) == {1}


@pytest.mark.parametrize(
    "capacity",
    [Capacity(slots=1, delay_s=1), Capacity(delay_s=12, slots=1), Capacity(failure_share=0.2)],
)
@on_virtual_time
async def test_a_serial_slow_or_failing_provider_fills_atlases_in_several_cities(capacity):
    centres = cities(4)
    places = [p for n, centre in enumerate(centres) for p in scattered(centre, 100, 3000, n)]
    setup = {"places": places, "provider": capacity}
    async with network(centres, setup=setup) as sim:
        heads = [head(sim, device) for device in sim.devices]
        await filled(sim, within_s=600, step_s=2)

        for device in sim.devices:
            assert (await ask(sim, device)).features
        assert heads == [head(sim, device) for device in sim.devices]
        boxes = asked_boxes(sim.service.requests)
        assert boxes.total() <= len(boxes) * (1.6 if capacity.failure_share else 1)


@on_virtual_time
async def test_trouble_with_one_tile_layer_or_city_touches_no_other():
    here, there = cities(2)
    places = [*scattered(here, 200, 3000), *scattered(there, 200, 3000, 1)]
    banks = (Layer(NAME, (("category", "bank"),), 5000, 3600),)
    edge = travel(here, 0, 55_000)
    async with network([None] * 4, setup={"places": places}, standing=banks) as sim:
        sim.service.fails = lambda request: (
            bool(request.selection)
            or gap_m(there, request.box) < 100_000
            or gap_m(edge, request.box) == 0 < gap_m(here, request.box)
        )
        for device, centre in zip(sim.devices, [here, here, here, there], strict=True):
            device.node.move(centre)
        await trio.sleep(3)

        began_at = trio.current_time()
        assert (await ask(sim, sim.devices[0])).features
        assert (
            await ask(sim, sim.devices[1], Query(filter={"category": "bank"}, nearest=1))
        ).features
        assert trio.current_time() == began_at
        assert "out of order" in sim.devices[3].node.atlas_status().layers[0].reason

        await trio.sleep(900)
        assert max(asked_boxes(sim.service.requests).values()) < 40
        sim.service.fails = lambda request: False
        await filled(sim, within_s=500, step_s=5)


@on_virtual_time
async def test_a_keeper_that_cannot_reach_the_provider_passes_its_turn_on():
    async with network([None] * 4, setup=IN_TOWN) as sim:
        sim.service.fails = lambda request: request.sender == sim.service.requests[0].sender
        for device in sim.devices:
            device.node.move(INLAND)
        assert await filled(sim, within_s=200, step_s=2) > 120


@on_virtual_time
async def test_a_new_region_does_not_wait_for_a_frozen_keeper_to_be_dropped():
    far = cities(1)[0]
    async with network([INLAND] * 22, seed=1, setup={"places": scattered(far, 30, 3000)}) as sim:
        await filled(sim)
        key = region_key(sim.charter, NAME, Square.at(far, REGION_LEVEL))
        owner = head(sim, next(device for device in sim.devices if view(device).owns(key)))
        first = sim.device(owner.node.cohort.shared.keepers_in(view(owner), key)[0].id)
        mover = next(device for device in sim.devices if not view(device).owns(key))
        assert first not in members(sim, owner)[:2]
        await until(lambda: trio.current_time() < ring(first, "cohort")._follower._ping_sent_at + 1)
        await trio.sleep(0.2)

        sim.freeze(first)
        mover.node.move(far)

        await until(lambda: states(mover) == ["complete"], 15)


@on_virtual_time
async def test_a_keeper_goes_on_for_whole_periods_after_the_last_member_has_left():
    far = cities(1)[0]
    async with network(
        [*TOWN.homes(4), far], setup=IN_TOWN, standing=default_layer(60, 1000)
    ) as sim:
        await filled(sim)
        sim.devices[-1].node.move(INLAND)
        left_at = trio.current_time()
        await trio.sleep(400)
        last_at = max(r.at for r in sim.service.requests if gap_m(far, r.box) == 0)
        assert 120 < last_at - left_at < 245


@on_virtual_time
async def test_a_metered_device_keeps_nothing_and_with_no_other_status_says_so():
    async with network([], setup=IN_TOWN) as sim:
        for home in TOWN.homes(4):
            await sim.add(home, metered=True)
        await until(lambda: "--metered" in str(sim.devices[2].node.atlas_status().layers[0].reason))
        assert not sim.service.requests

        willing = await sim.add(None)
        await filled(sim)

        assert {request.sender for request in sim.service.requests} == {willing.address}


@on_virtual_time
async def test_a_provider_that_can_say_unchanged_renews_tiles_that_way():
    setup = IN_TOWN | {"provider": Capacity(validators=True)}
    async with network([INLAND], k=1, setup=setup, standing=default_layer(60, 1000)) as sim:
        serve, replies = sim.service.serve, []

        async def noted(*request):
            replies.append(await serve(*request))
            return replies[-1]

        await filled(sim)
        sim.service.serve = noted
        await trio.sleep(70)
        assert (
            replies
            and not any(replies)
            and (await ask(sim, sim.devices[0])).receipt.data_age_s < 20
        )

        sim.service.put(place("new", INLAND, category="cafe"))
        await trio.sleep(60)
        assert (await ask(sim, sim.devices[0])).features[0].id == "new"


@on_virtual_time
async def test_keepers_stop_at_their_own_limit_and_members_are_told(monkeypatch):
    monkeypatch.setattr(kept_layer, "MAX_LAYER_BYTES", 60_000)
    setup = {"places": scattered(INLAND, 6000, 60_000), "provider": Capacity(most_places=300)}
    async with network([INLAND] * 4, setup=setup) as sim:
        await filled(sim, done=["cut-short"])
        assert "keepers hold at most" in sim.devices[2].node.atlas_status().layers[0].reason
        await ask(sim, sim.devices[2])
        await trio.sleep(20)
        asked = len(sim.service.requests)
        await trio.sleep(300)
        assert len(sim.service.requests) == asked and states(sim.devices[2]) == ["cut-short"]

        monkeypatch.undo()  # As when room comes free, or a member moves nearer.
        await filled(sim, within_s=70, step_s=5)


@on_virtual_time
async def test_a_new_url_or_a_revoked_keeper_voids_tiles():
    async with network(TOWN.homes(6), setup=IN_TOWN) as sim:
        await filled(sim)
        signer = sim.at(sim.service.requests[0].sender)
        others = [device for device in sim.devices if device is not signer]
        others[0].node.apply_charter(sim.amend(revoked=frozenset([signer.id])))
        await trio.sleep(1)
        await filled(sim, others)
        assert all(t.keeper != signer.id for d in others for t in d.node.cohort.atlas.store)

        sim.service.put(place("new", others[1].node.where(), category="cafe"))
        moved = type(sim.charter.providers[0])(NAME, "ogc", "http://other.invalid")
        others[1].node.apply_charter(sim.amend(providers=(moved,)))
        assert (await ask(sim, others[1])).features[0].id == "new"


class FullFolder(MemoryFolder):
    full = True

    def write(self, name, data, *, durable=False):
        if self.full:
            raise KdpError("No space left on device")
        super().write(name, data)


@pytest.mark.parametrize("count", [2, 4])
@on_virtual_time
async def test_a_keeper_with_a_full_disk_resigns_and_holds_up_nobody(count):
    charter = {"k": 2, "standing": default_layer(100, 1000)}
    async with network([INLAND] * count, setup=IN_TOWN, **charter) as sim:
        await filled(sim)
        full = sim.at(sim.service.requests[0].sender)
        sim.stop(full)
        full.folders["keeper"] = folder = FullFolder()
        await sim.start(full)
        await trio.sleep(10)
        before = downloaded(full)

        for _ in range(10):
            await trio.sleep(25)
            assert not any([(await ask(sim, device)).receipt.stale for device in sim.devices])
        assert downloaded(full) == before and not full.node.atlas_status().keeper.willing

        folder.full = False
        await until(lambda: full.node.atlas_status().keeper.tiles, 65)


@on_virtual_time
async def test_a_shorter_freshness_in_the_charter_holds_at_once():
    async with network([INLAND], k=1, setup=IN_TOWN, standing=default_layer(86_400, 1000)) as sim:
        [device] = sim.devices
        await trio.sleep(100)
        sim.service.failing = True
        device.node.apply_charter(sim.amend(standing=default_layer(60, 1000)))
        assert (await ask(sim, device)).receipt.stale
        sim.service.failing = False
        await trio.sleep(5)
        assert (await ask(sim, device)).receipt.data_age_s < 6


@on_virtual_time
async def test_a_network_of_one_stops_refreshing_where_it_no_longer_is():
    far = cities(1)[0]
    async with network([far], k=1, setup=IN_TOWN, standing=default_layer(60, 1000)) as sim:
        await filled(sim)
        sim.devices[0].node.move(INLAND)
        await trio.sleep(400)
        last_at = max(r.at for r in sim.service.requests if gap_m(far, r.box) == 0)
        assert trio.current_time() - last_at > 120
