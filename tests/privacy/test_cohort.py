"""What the provider, the head and the relay get to see of a query."""

import struct

import pytest
import trio
from msgspec.structs import replace

from kdpnode.errors import NoPosition, TooFewPeers
from kdpnode.geometry.sphere import Point, distance_m, travel
from kdpnode.identity import sealing
from kdpnode.schema import Query
from kdpnode.sim.simulation import Setup, simulate
from kdpnode.wire.codec import pack
from kdpnode.wire.limits import REPLY_SIZES
from kdpnode.wire.queries import Relay, Relayed, Sealed
from tests.support.simulated import (
    CAFES,
    CITY,
    ask,
    head,
    members,
    network,
    on_virtual_time,
    plain_member,
    record_messages,
    relay,
    ring,
    until,
)


@on_virtual_time
async def test_all_members_get_the_same_probes_and_no_stand_in_is_one_of_them():
    async with network(50, k=6) as sim:
        cohort = members(sim, sim.devices[0])
        anchors = {device: device.node.tracker.anchor for device in sim.devices}
        inside = {anchors[device] for device in cohort}

        receipts = [(await ask(sim, device)).receipt for device in cohort]

        probes = receipts[0].probes
        assert all((r.probes, r.tiles) == (probes, receipts[0].tiles) for r in receipts)
        assert len(probes) == receipts[0].hidden_among == len(cohort) >= 6
        stand_ins = [Point(p.lat, p.lon) for p in probes if p.kind == "peer"]
        assert len(set(stand_ins)) == len(stand_ins) > 0
        assert set(stand_ins) <= set(anchors.values()) - inside
        assert {Point(p.lat, p.lon) for p in probes if p.kind == "noise"} <= inside
        asked = sorted(
            (r.box.west, r.box.south, r.box.east, r.box.north) for r in sim.service.requests
        )
        assert asked == receipts[0].tiles
        assert {r.sender for r in sim.service.requests} == {cohort[0].address}
        for device in cohort:
            here = device.node.where()
            assert any(distance_m(here, Point(p.lat, p.lon)) + 1000 <= p.radius_m for p in probes)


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
async def test_only_paper_puts_a_position_in_a_message_or_a_log(
    mechanism, leaks, monkeypatch, caplog
):
    caplog.set_level("DEBUG")
    plain = []
    monkeypatch.setattr(sealing, "pack", lambda value: plain.append(pack(value)) or plain[-1])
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
async def test_every_query_goes_through_the_relay_and_looks_alike():
    async with network(10, k=8) as sim:
        some = sim.devices[0]
        the_head, the_relay = head(sim, some), relay(sim, some)
        for asker in (the_head, the_relay, plain_member(sim, some)):
            seen = record_messages(sim)
            await ask(sim, asker, replace(CAFES, filter={"category": "x" * asker.index}))

            path = [(a, b, type(m)) for a, b, m in seen if isinstance(m, Relay | Relayed | Sealed)]
            middle = [(the_relay, the_head, Relayed), (the_head, the_relay, Sealed)]
            ends = [(asker, the_relay, Relay), (the_relay, asker, Sealed)]
            assert path == (middle if asker is the_relay else [ends[0], *middle, ends[1]])
            sizes = {len(m.sealed) for *_, m in seen if isinstance(m, Relay | Relayed | Sealed)}
            assert sizes == {1024 + 48, REPLY_SIZES[0] + 28}
            assert not any(b"category" in pack(m) for _, b, m in seen if b is the_relay)


@on_virtual_time
async def test_the_head_reads_only_a_rounded_question():
    async with network(6) as sim:
        seen = record_messages(sim)
        await ask(sim, sim.devices[3], Query(filter={"category": "cafe"}, within_m=777, nearest=2))

        _, the_head, message = next(entry for entry in seen if isinstance(entry[2], Relayed))
        question = sealing.open_ask(message.sealed, the_head.identity.seal_key).question
        assert (question.radius_m, question.nearest) == (1000, 3)


@on_virtual_time
async def test_peers_without_a_fresh_position_do_not_count_and_nothing_is_sent_below_k():
    async with network([*CITY.homes(3), None, None]) as sim:
        seen = record_messages(sim)
        with pytest.raises(TooFewPeers, match="only 3"):
            await ask(sim, sim.devices[0])
        with pytest.raises(NoPosition):
            await sim.devices[3].node.query(CAFES)
        assert not any(isinstance(message, Relay | Relayed) for *_, message in seen)

        sim.devices[3].node.move(CITY.centre, ttl_s=10)
        assert (await ask(sim, sim.devices[3])).receipt.hidden_among == 4
        await trio.sleep(11)

        with pytest.raises(TooFewPeers):
            await ask(sim, sim.devices[0])
        with pytest.raises(NoPosition, match="stale"):
            await sim.devices[3].node.query(CAFES)


@on_virtual_time
async def test_a_member_whose_lease_has_run_out_does_not_count_though_it_is_listed():
    async with network(6, k=6) as sim:
        the_head, silent = head(sim, sim.devices[0]), plain_member(sim, sim.devices[0])
        sim.freeze(silent)
        await until(lambda: len(ring(the_head, "cohort").head.leased()) == 5)
        assert silent in members(sim, the_head)

        with pytest.raises(TooFewPeers):
            await ask(sim, relay(sim, the_head))

        assert sim.service.requests == []


@pytest.mark.parametrize("role", ["head", "relay"])
@on_virtual_time
async def test_a_network_of_one_role_refuses_until_the_other_joins(role):
    async with simulate(Setup(seed=0, places=CITY.places, charter={"k": 4})) as sim:
        for home in CITY.homes(12):
            await sim.add(home, role=role)
        await sim.settle()
        with pytest.raises(TooFewPeers, match="both roles"):
            await ask(sim, sim.devices[1])

        await sim.add(CITY.centre, role="relay" if role == "head" else "head")
        await sim.settle()

        await ask(sim, sim.devices[1])


@on_virtual_time
async def test_a_query_does_not_wait_for_the_askers_own_link_to_the_head():
    async with network(8, k=6) as sim:
        the_head, asker = head(sim, sim.devices[0]), plain_member(sim, sim.devices[0])
        await ask(sim, asker)
        sim.network.cut({asker.address}, {the_head.address})
        while link := asker.node.peers.link(the_head.id):
            link.close("reset")

        with trio.fail_after(1):
            await ask(sim, asker)
