"""Once a filter stands, the provider sees a timetable, whoever asks and whenever."""

import pytest
import trio

from kdpnode.errors import ProviderFailed
from kdpnode.geometry.sphere import travel
from kdpnode.privacy.timing import QueryTiming
from kdpnode.schema import Query
from kdpnode.sim.network import Delay
from kdpnode.sim.scheduler import run_virtual
from kdpnode.wire.limits import MAX_STANDING
from kdpnode.wire.queries import Question
from tests.support.simulated import (
    CAFES,
    CITY,
    ask,
    head,
    members,
    network,
    on_virtual_time,
    ring,
    until,
)

HOUR_S, DAY_S = 20, 80
SHORT_DAYS = {
    "query_timing": QueryTiming(tile_life_s=HOUR_S, standing_s=DAY_S, timetable_s=1),
    "delay": Delay(jitter_s=0),
}


def standing(device):
    return device.node.mechanism.standing.questions()


async def requests_when_asked_at(times_s, setup=SHORT_DAYS, **charter):
    async with network(6, setup=setup, **charter) as sim:
        began_at, mover = trio.current_time(), sim.devices[4]
        for second in range(3 * DAY_S):
            if second == 30:
                mover.node.move(travel(CITY.centre, 0, 60_000))
            if second in times_s:
                await ask(sim, mover)
            await trio.sleep_until(began_at + second + 1)
        return [(round(r.at - began_at, 3), r.box) for r in sim.service.requests]


def test_later_queries_leave_no_trace_in_the_requests():
    quiet = run_virtual(requests_when_asked_at, {0, 2})
    assert quiet == run_virtual(requests_when_asked_at, {0, 19, 31, 41, 79})
    assert DAY_S + HOUR_S < quiet[-1][0] <= 2 * DAY_S + 1


def test_without_standing_filters_they_would():
    setup = SHORT_DAYS | {"query_timing": QueryTiming(tile_life_s=HOUR_S, standing_s=0)}
    quiet = run_virtual(requests_when_asked_at, {0, 2}, setup)
    assert quiet != run_virtual(requests_when_asked_at, {0, 31}, setup)


def test_even_the_first_query_for_a_filter_of_the_charter_leaves_none():
    async def requests(times_s):
        cafes = Question("places", (("category", "cafe"),), 1000, None)
        return await requests_when_asked_at(times_s, standing=(cafes,))

    unasked = run_virtual(requests, set())
    assert unasked == run_virtual(requests, {7, 31, 150})
    assert unasked[-1][0] > 3 * DAY_S - HOUR_S


@on_virtual_time
async def test_a_new_charters_filters_are_fetched_by_every_cohort_unasked():
    async with network(24) as sim:
        cafes = sim.devices[0].node.charter().question(CAFES)
        sim.devices[0].node.apply_charter(sim.amend(standing=(cafes,)))

        heads = {head(sim, device).address for device in sim.devices}
        assert len(heads) > 1
        await until(lambda: {request.sender for request in sim.service.requests} == heads, 5)


@pytest.mark.parametrize("fault", ["crash", "stop"])
@on_virtual_time
async def test_the_list_passes_from_head_to_head_and_never_to_a_relay(fault):
    async with network(14, k=6) as sim:
        asker = sim.devices[1]
        await ask(sim, asker)
        for _ in range(5):
            getattr(sim, fault)(head(sim, asker))
            await sim.settle()
            assert head(sim, asker).address in {request.sender for request in sim.service.requests}

        assert not any(standing(device) for device in sim.devices[1::2])


@on_virtual_time
async def test_the_list_goes_to_both_sides_of_a_split():
    async with network(6) as sim:
        await ask(sim, sim.devices[0])
        for home in CITY.homes(30)[6:]:
            await sim.add(home)
        await sim.settle()

        heads = [device for device in sim.live if ring(device, "cohort").state.headed]
        assert len(heads) > 2 and all(map(standing, heads))


@on_virtual_time
async def test_the_list_is_bounded_and_a_failed_query_does_not_stand():
    async with network(4) as sim:
        the_head, *_ = members(sim, sim.devices[0])
        sim.service.failing = True
        with pytest.raises(ProviderFailed, match="places"):
            await ask(sim, the_head)
        assert standing(the_head) == []

        sim.service.failing = False
        for number in range(MAX_STANDING + 3):
            await ask(sim, the_head, Query(filter={"name": str(number)}, within_m=500))

        await until(lambda: len(standing(sim.devices[2])) == MAX_STANDING)
        assert standing(the_head)[-1].filter == (("name", str(MAX_STANDING + 2)),)
