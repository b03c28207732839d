"""What a cohort's group is, and what it lets anybody see."""

import struct

import pytest
import trio

from kdpnode.atlas.layers import centre_for
from kdpnode.geometry.grid import gap_m
from kdpnode.geometry.sphere import Point, distance_m, travel
from kdpnode.privacy.stand_ins import rounded
from kdpnode.schema import Query
from kdpnode.sim.simulation import Setup, simulate
from kdpnode.wire.codec import pack
from kdpnode.wire.tiles import Want
from tests.support.atlases import cities, filled
from tests.support.simulated import (
    CITY,
    ask,
    head,
    members,
    network,
    on_virtual_time,
    plain_member,
    record_messages,
    until,
)


@on_virtual_time
async def test_the_group_has_a_probe_for_each_member_and_only_the_head_sees_it():
    async with network(50, k=6, alpha=4) as sim:
        await trio.sleep(61)  # Stand-ins that the growing ring could not give are found.
        cohort = members(sim, sim.devices[0])
        anchors = {device: device.node.tracker.anchor for device in sim.devices}
        inside = {anchors[device] for device in cohort}

        probes, *others = (device.node.atlas_status().group for device in cohort)

        assert others == [None] * len(others) and len(probes) == len(cohort) >= 6
        stand_ins = [Point(p.lat, p.lon) for p in probes if p.kind == "peer"]
        assert len(set(stand_ins)) == len(stand_ins) > 0
        assert set(stand_ins) <= {rounded(anchor) for anchor in set(anchors.values()) - inside}
        assert {Point(p.lat, p.lon) for p in probes if p.kind == "noise"} <= inside
        for device in cohort:
            here, receipt = device.node.where(), (await ask(sim, device)).receipt
            assert any(distance_m(here, Point(p.lat, p.lon)) + 50_000 <= p.radius_m for p in probes)
            assert [Point(p.lat, p.lon) for p in receipt.probes] == [centre_for(anchors[device])]
            assert receipt.hidden_among == len(cohort)


@on_virtual_time
async def test_keepers_are_told_the_same_whichever_member_is_where():
    async def wants(order):
        async with network([None] * 4) as sim:
            seen = record_messages(sim)
            for device, index in zip(sim.devices, order, strict=True):
                device.node.mechanism._context.anchors.anchor_for = lambda position: position
                device.node.move(cities(4)[index])
            await filled(sim)
        sent = (message for _, _, message in seen if isinstance(message, Want))
        return {want.layers for want in sent if any(layer.squares for layer in want.layers)}

    first = await wants([0, 1, 2, 3])
    assert len(first) >= 4 and first == await wants([2, 0, 3, 1])


def shows(data, position):
    """Whether `data` holds a coordinate of `position` as a double, a float or text."""
    spellings = [
        spelling
        for value in (position.lat, position.lon)
        for spelling in (
            struct.pack(">d", value)[:6],
            struct.pack("<d", value)[2:],
            f"{value:.6f}".encode()[:-1],
        )
    ]
    pair = struct.pack(">f", position.lat), struct.pack(">f", position.lon)
    return any(spelling in data for spelling in spellings) or all(half in data for half in pair)


@pytest.mark.parametrize(("mechanism", "leaks"), [("cohort", False), ("paper", True)])
@on_virtual_time
async def test_only_paper_puts_a_position_in_a_message_or_a_log(mechanism, leaks, caplog):
    caplog.set_level("DEBUG")
    plain = []
    positions = [travel(home, 1, 3.21) for home in CITY.homes(24)]
    setup = Setup(seed=0, places=CITY.places, charter={"k": 4, "mechanism": mechanism})
    async with simulate(setup) as sim:
        sim.network.taps.append(lambda sender, receiver, frame: plain.append(frame))
        await sim.populate(positions[:12])
        for device, position in zip(sim.devices, positions[12:], strict=True):
            await ask(sim, device)
            device.node.move(position)
            await ask(sim, device, Query(filter={"category": "cafe"}, nearest=3))
        sim.crash(sim.devices[0])
        await sim.settle()

    everything = b"".join(
        [*plain, caplog.text.encode(), pack([r.box for r in sim.service.requests])]
    )
    assert {shows(everything, position) for position in positions} == {leaks}


@on_virtual_time
async def test_a_member_whose_position_is_stale_stops_counting_towards_k():
    async with network(4) as sim:
        await filled(sim)
        sim.devices[3].node.move(CITY.centre, ttl_s=5)
        await trio.sleep(7)
        asked = len(sim.service.requests)

        sim.devices[2].node.move(cities(1)[0])
        await trio.sleep(30)

        assert len(sim.service.requests) == asked
        assert (await sim.devices[0].node.status()).hidden_among == 3


@on_virtual_time
async def test_a_member_whose_lease_has_run_out_does_not_count_though_it_is_listed():
    async with network(4) as sim:
        await filled(sim)
        leader, silent = head(sim, sim.devices[0]), plain_member(sim, sim.devices[0])
        ring, far = leader.node.cohort.ring, cities(1)[0]
        sim.freeze(silent)
        await until(lambda: len(ring.head.leased()) == 3)
        assert ring.state.view.member(silent.id)

        leader.node.move(far)
        await trio.sleep(3)

        assert all(gap_m(far, request.box) for request in sim.service.requests)
