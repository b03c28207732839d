"""Two peers that cannot reach each other, but reach the rest, disturb nobody and stay members."""

import pytest
import trio

from tests.support.rings import network
from tests.support.simulated import head, members, on_virtual_time, view

EVENTS = [f"{n}_{e}_total" for n in ("place", "cohort") for e in ("splits", "merges", "takeovers")]


def upheavals(sim):
    return sum(r.state.counters[e] for d in sim.live for r in d.node.rings for e in EVENTS)


def sever(sim, one, other):
    sim.network.cut({one.address}, {other.address})
    sim.network.cut({other.address}, {one.address})


@pytest.mark.parametrize("name", ["place", "cohort"])
@pytest.mark.parametrize("other", ["heir", "last member", "next head"])
@on_virtual_time
async def test_a_head_and_one_other_peer(name, other):
    async with network(16, alpha=4) as sim:
        first = head(sim, sim.devices[0], name)
        cluster, after = (
            members(sim, first, name),
            sim.device(view(first, name).successors[0].head.id),
        )
        before = upheavals(sim)
        sever(
            sim, first, {"heir": cluster[1], "last member": cluster[-1], "next head": after}[other]
        )
        await trio.sleep(40)
        await sim.settle(20)

        for _ in range(3):
            await trio.sleep(50)
            await sim.settle(0)

        assert upheavals(sim) == before
        assert head(sim, first, name) is first


@on_virtual_time
async def test_a_newcomer_that_cannot_reach_its_head_is_let_in():
    async with network(6, k=6, alpha=6) as sim:
        first = head(sim, sim.devices[0])
        newcomer = await sim.add(None, knows=[members(sim, first)[-1]])
        sever(sim, first, newcomer)

        await sim.settle(20)

        assert head(sim, newcomer) is head(sim, newcomer, "place") is first
