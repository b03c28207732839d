"""Rings form, lose whole clusters, part and meet again."""

import pytest
import trio

from kdpnode.geometry.sphere import travel
from kdpnode.overlay.keys import roundness, to_key
from kdpnode.sim.simulation import Setup, simulate
from kdpnode.wire.limits import SUCCESSORS
from tests.support.rings import network
from tests.support.simulated import CITY, members, on_virtual_time, ring, until, view


def clusters(sim, name):
    return sorted(
        filter(None, (ring(d, name).state.headed for d in sim.live)), key=lambda v: v.start
    )


@on_virtual_time
async def test_every_peer_finds_every_owner_in_few_hops():
    async with network(80) as sim:
        owners = clusters(sim, "place")
        assert len(owners) > 2 * SUCCESSORS
        keys = [cluster.start for cluster in owners]
        for device in sim.live[::7]:
            counters = device.node.place.state.counters
            counters.clear()

            found = await device.node.place.owners(keys)

            assert [found[key].head for key in keys] == [cluster.head for cluster in owners]
            assert counters["lookups_total"] == 1
            assert counters["lookup_hops_total"] <= 1 + len(owners).bit_length()


@on_virtual_time
async def test_cohorts_nest_and_merge_back_across_their_least_round_boundary():
    async with network(48) as sim:
        before = {(cohort.start, cohort.end) for cohort in clusters(sim, "cohort")}
        for start, end in before:
            width = (int.from_bytes(end) - int.from_bytes(start)) % 2**128
            assert width.bit_count() == 1 and roundness(start) >= roundness(to_key(width))
        small = min(clusters(sim, "cohort"), key=lambda cohort: len(cohort.members))

        for member in small.members[3:]:
            sim.stop(sim.device(member.id))
        await sim.settle()

        kept = {start for start, _ in before} & {c.start for c in clusters(sim, "cohort")}
        assert {start for start, _ in before} - kept == {min(small.start, small.end, key=roundness)}


@on_virtual_time
async def test_whoever_waits_for_a_move_is_woken_as_soon_as_the_head_has_it():
    async with network(10, alpha=6) as sim:  # One place cluster, in which a mover changes seats.
        for device in sim.devices * 3:
            device.node.move(travel(device.node.where(), 1, 8000))
            with trio.fail_after(3):
                for state in (each.state for each in device.node.rings):
                    while not state.current:
                        await state.changed.wait()


@on_virtual_time
async def test_a_head_does_not_yield_to_a_late_description_of_a_cluster_that_it_took_in():
    async with network(14) as sim:
        kept, small = clusters(sim, "cohort")
        cohort = ring(sim.device(kept.head.id), "cohort")
        for member in small.members[3:]:
            sim.stop(sim.device(member.id))
        await until(lambda: cohort.state.headed.alone)

        async def still_upheld(_):
            return small

        cohort.stabiliser._ask.witness = still_upheld
        await cohort.stabiliser._meet(small)

        assert cohort.state.headed


@pytest.mark.parametrize("silent", [False, True])
@on_virtual_time
async def test_the_ring_closes_over_a_whole_successor_list(silent):
    async with network(70) as sim:
        for cluster in clusters(sim, "place")[1 : SUCCESSORS + 3]:
            for member in cluster.members:
                sim.crash(sim.device(member.id), silent=silent)

        await sim.settle()


@pytest.mark.parametrize("one_way", [False, True])
@on_virtual_time
async def test_both_sides_of_a_long_partition_form_rings_and_then_become_one_ring(one_way):
    async with network(22) as sim:
        sides = sim.devices[:10], sim.devices[10:]
        sim.partition(sides[0], one_way=one_way)
        await trio.sleep(240)
        for side in sides:
            await sim.settle(1, side)

        sim.network.heal()

        assert await sim.settle() <= 30


@on_virtual_time
async def test_rings_that_formed_apart_merge_through_one_peer_that_knows_both():
    async with simulate(Setup(seed=0, charter={"k": 4, "alpha": 2, "providers": ()})) as sim:
        homes = iter(CITY.homes(41))
        founders = [await sim.add(next(homes), knows=[]) for _ in range(2)]
        for index in range(38):
            await sim.add(next(homes), knows=[founders[index // 19]])
        await trio.sleep(20)
        assert sum(cluster.owns(bytes(16)) for cluster in clusters(sim, "place")) == 2

        await sim.add(next(homes), knows=founders)

        await sim.settle(60)


@on_virtual_time
async def test_a_node_whose_only_seed_is_down_says_so_and_keeps_trying():
    async with network(8) as sim:
        seed = sim.devices[3]
        sim.stop(seed)
        newcomer = await sim.add(CITY.centre, knows=[seed])
        await trio.sleep(900)

        status = await newcomer.node.status()
        assert status.network.isolated and "nothing listens there" in status.network.last_error

        await sim.start(seed)
        await until(lambda: view(newcomer) and len(view(newcomer).members) > 1, 10)


@on_virtual_time
async def test_a_restarted_node_rejoins_through_peers_that_it_remembers():
    async with network(10, k=6) as sim:
        first = sim.devices[0]
        assert first.identity.peers == ()
        await until(lambda: first.memory.peers)
        sim.crash(first)
        await sim.settle()

        await sim.start(first)
        await sim.settle(5)

        assert len(members(sim, first)) == 10


@on_virtual_time
async def test_the_whole_network_comes_back_from_a_power_cut():
    async with network(30) as sim:
        await trio.sleep(10)
        for device in sim.devices:
            sim.crash(device, silent=True)
        for device in sim.devices:
            await sim.start(device)

        await sim.settle(60)

        assert len(clusters(sim, "cohort")) > 1
