from kdpnode.geometry.sphere import Point, travel
from tests.support.simulated import CITY, ask, network, on_virtual_time


@on_virtual_time
async def test_a_second_group_takes_fewer_lookups_and_sees_who_has_moved_since():
    homes = [travel(CITY.centre, turn, 700 * turn) for turn in range(40)]
    async with network(homes, mechanism="paper", k=15, alpha=3) as sim:
        asker = sim.devices[0]
        counters = asker.node.place.state.counters

        async def lookups_and_group():
            before, probes = counters["lookups_total"], (await ask(sim, asker)).receipt.probes
            return counters["lookups_total"] - before, {Point(p.lat, p.lon) for p in probes}

        first, group = await lookups_and_group()
        left = max(group & set(homes), key=homes.index)
        sim.devices[homes.index(left)].node.move(travel(left, 0, 1))
        await sim.settle()
        second, group = await lookups_and_group()

        assert second < first - 1
        assert left not in group and travel(left, 0, 1) in group
