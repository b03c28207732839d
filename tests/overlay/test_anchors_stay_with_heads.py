"""Under `cohort`, nothing that a peer can send or receive shows it another device's place."""

from collections import Counter
from random import Random

import pytest
import trio

from kdpnode.geometry.sphere import Point
from kdpnode.overlay.keys import roundness
from kdpnode.overlay.neighbours import Neighbours
from kdpnode.privacy.rules import CohortRules
from kdpnode.privacy.utpp import COARSE_CELL_BITS, coarse_key
from kdpnode.sim.leaks import LeakScanner
from kdpnode.sim.simulation import Setup, simulate
from kdpnode.transport.channel import Declined
from kdpnode.wire.limits import POINTER_CONTACTS, SUCCESSION_CONTACTS
from kdpnode.wire.rings import Describe, Find, Found, Join, Ping, Suspect, View
from tests.support.curious import MESSAGES, Curious
from tests.support.rings import network
from tests.support.simulated import (
    CITY,
    head,
    members,
    on_virtual_time,
    record_messages,
    view,
)


async def scanned_story(nodes):
    """Peers join, move, die, hand over, merge and split, and one asks everybody everything."""
    async with simulate(
        Setup(seed=0, places=CITY.places[:50], charter={"k": 4, "alpha": 3})
    ) as sim:
        scanner, random = LeakScanner(sim), Random(0)
        await sim.populate(CITY.homes(nodes))
        for mover in sim.devices[::4]:
            mover.node.move(CITY.spot(random))
        sim.stop(head(sim, sim.devices[0], "place"))
        await sim.settle()
        for device in members(sim, sim.live[0])[:3]:
            sim.crash(device)
        await sim.settle()

        prier = await sim.add(CITY.centre)
        await sim.settle()
        curious = Curious(prier.node, random)
        for device in sim.live[:-1]:
            await curious.ask_everything(device.node.peers.contact, variants=2)
        assert curious.sent == set(MESSAGES)
        # It puts its own anchor wherever a message has room for one.
        scanner.leaks = [leak for leak in scanner.leaks if leak.whose is not prier]
        return scanner, sum(
            (ring.state.counters for d in sim.devices for ring in d.node.rings), Counter()
        )


@on_virtual_time
async def test_no_frame_shows_an_anchor_or_a_place_key_to_anyone_but_a_head():
    scanner, counters = await scanned_story(24)

    assert scanner.leaks == []
    assert scanner.told > 48
    assert all(counters[f"{event}_total"] for event in ("place_splits", "cohort_takeovers"))


@on_virtual_time
async def test_the_scan_finds_a_roster_that_shows_anchors(monkeypatch):
    monkeypatch.setattr(CohortRules, "hides_anchors", False)
    async with simulate(Setup(seed=0, charter={"k": 4})) as sim:
        scanner = LeakScanner(sim)
        await sim.populate(CITY.homes(4))

        assert scanner.leaks


@on_virtual_time
async def test_a_slow_newcomer_shows_no_anchor_to_a_head_that_has_stepped_down(monkeypatch):
    async with network(4, k=6, alpha=6) as sim:
        former, witness = head(sim, sim.devices[0], "place"), Neighbours.witness

        async def slowly(*args):
            found = await witness(*args)
            await trio.sleep(8)
            return found

        monkeypatch.setattr(Neighbours, "witness", slowly)
        seen, newcomer = record_messages(sim), await sim.add(CITY.centre, knows=[former])
        await trio.sleep(1)
        former.node.place.head._rotate(view(former, "place"))
        await sim.settle()

        told = {
            to for by, to, m in seen if by is newcomer and isinstance(m, Join) and m.ring == "place"
        }
        assert told == {head(sim, newcomer, "place")} != {former}


@on_virtual_time
async def test_a_member_gets_few_addresses_and_of_its_place_cluster_few_ids():
    async with network(12, k=12, alpha=6) as sim:
        for name, listed in ("cohort", 12), ("place", SUCCESSION_CONTACTS + 1):
            last = members(sim, head(sim, sim.devices[0], name), name)[-1]
            shown = view(last, name)
            others = [member for member in shown.members if member.id != last.id]

            assert (len(shown.members), shown.size) == (listed, 12)
            assert sum(bool(member.contact.address) for member in others) == SUCCESSION_CONTACTS
            assert not any(member.key or member.anchor or member.seat for member in others)
        assert (await last.node.status()).rings.place.slot is not None


@on_virtual_time
async def test_only_those_that_a_pointer_shows_tell_an_outsider_their_place_cluster():
    async with network(24, alpha=5) as sim:
        cluster = members(sim, head(sim, sim.devices[0], "place"), "place")
        outsider = next(device for device in sim.live if device not in cluster)
        call, first, last = outsider.node.peers.call, cluster[0].node, cluster[-1].node
        start = view(cluster[0], "place").start

        for request in Describe("place"), Ping("place", 0, 0), Suspect("place"):
            assert len((await call(first.peers.contact, request, View)).members) == POINTER_CONTACTS
            with pytest.raises(Declined):
                await call(last.peers.contact, request, View)
        for key in start, view(outsider, "place").start:
            found = await call(last.peers.contact, Find("place", (key,), rosters=True), Found)
            assert found.hops == 0 and len(found.views[0].members) == POINTER_CONTACTS


@on_virtual_time
async def test_a_move_within_a_range_is_news_to_the_heads_alone():
    async with network(8, k=8, alpha=6) as sim:
        await trio.sleep(20)
        mover, seen = sim.devices[-1], record_messages(sim)
        before = [view(sim.devices[1], name) for name in ("place", "cohort")]

        mover.node.move(Point(48.85, 2.35))
        await trio.sleep(20)

        assert view(head(sim, mover)).member(mover.id).anchor == mover.node.tracker.anchor
        assert before == [view(sim.devices[1], name) for name in ("place", "cohort")]
        assert {receiver for _, receiver, message in seen if isinstance(message, View)} == {mover}


def test_a_key_is_the_same_for_kilometres_around():
    peer, step = Random(0).randbytes(16), 100 / 111_195
    keys = {coarse_key(Point(39.9 + n * step, 116.4), peer) for n in range(200)}

    assert 4 <= len(keys) <= 9  # Along 20 km.
    assert all(
        roundness(coarse_key(Point(lat, 3), bytes(16))) >= 128 - COARSE_CELL_BITS
        for lat in range(80)
    )
