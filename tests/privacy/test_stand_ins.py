"""Stand-ins are real peers' anchors, rounded, and asking for them leads to nobody."""

from random import Random

import pytest
import trio

from kdpnode.geometry.sphere import Point, distance_m, travel
from kdpnode.privacy.rules import anchors_of
from kdpnode.privacy.stand_ins import GRID_M, PICK_BURST, WAIT_S, StandIns, pick, rounded
from kdpnode.transport.channel import Declined
from kdpnode.wire.rings import FindStandIn, PickStandIn, StandIn
from tests.support.rings import network
from tests.support.simulated import CITY, head, members, on_virtual_time, ring, view


def test_rounding_moves_a_point_by_under_a_square_anywhere():
    random = Random(0)
    points = [Point(random.uniform(-90, 90), random.uniform(-180, 180)) for _ in range(500)]
    for point in [*points, Point(90, 180), Point(-90, -180), Point(0, 180)]:
        assert distance_m(point, rounded(point)) < 1.2 * GRID_M
        assert rounded(rounded(point)) == rounded(point)


def test_no_request_tells_two_anchors_in_one_square_apart():
    random = Random(0)
    centres = [rounded(CITY.spot(random)) for _ in range(5)]
    shifted = [travel(centre, random.uniform(0, 6.28), 400) for centre in centres]
    askers = [CITY.spot(random) for _ in range(300)]

    picked = [pick(asker, centres, 2000) for asker in askers]

    assert picked == [pick(asker, shifted, 2000) for asker in askers]
    assert None in picked and len(set(picked)) > 2
    assert pick(centres[0], centres[:2], 2000) is None


async def fresh_group(first):
    stand_ins = StandIns(ring(first, "place"), ring(first, "cohort"), first.node.charter)
    return await stand_ins.group([*anchors_of(view(first).members).values()], view(first))


@on_virtual_time
async def test_a_group_has_distinct_outsiders_and_waits_for_no_silent_member():
    async with network(40, k=6, alpha=5) as sim:
        first = head(sim, sim.devices[0])
        cohort = members(sim, first)
        inside, outside = (
            {rounded(d.node.tracker.anchor) for d in sim.live if (d in cohort) == wanted}
            for wanted in (True, False)
        )
        await trio.sleep(120)
        sim.freeze(cohort[-1])

        with trio.fail_after(WAIT_S + 0.1):
            group = await fresh_group(first)

        stand_ins = [noise.stand_in for noise in group if noise.stand_in]
        assert len(group) == len(cohort) and group[-1].stand_in is None
        assert len(set(stand_ins)) == len(stand_ins) > 0
        assert set(stand_ins) <= outside - inside


@on_virtual_time
async def test_only_a_member_may_ask_and_only_so_often():
    async with network(24, k=24, alpha=5) as sim:
        first = head(sim, sim.devices[0], "place")
        cluster = members(sim, first, "place")
        outsider = next(d for d in sim.live if d not in cluster and head(sim, d) is not d)

        async def ask(sender, receiver, request):
            return await sender.node.peers.call(receiver.node.peers.contact, request, StandIn)

        for _ in range(PICK_BURST):
            await ask(cluster[-1], first, PickStandIn())
        with pytest.raises(Declined, match="too many"):
            await ask(cluster[-1], first, PickStandIn())
        with pytest.raises(Declined, match="only a member"):
            await ask(outsider, first, PickStandIn())
        with pytest.raises(Declined, match="cohort head"):
            await ask(outsider, cluster[1], FindStandIn())
