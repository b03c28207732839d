"""Stories of keepers' checks of one another, which the tests play small and a drill plays often."""

from math import tau
from random import Random
from typing import NamedTuple

import trio

from kdpnode.geometry.sphere import travel
from kdpnode.schema import Query
from kdpnode.sim.network import unequal_link
from kdpnode.sim.service import Capacity
from kdpnode.sim.tile_liars import lie_as_keeper
from tests.support.atlases import (
    INLAND,
    asked_boxes,
    default_layer,
    filled,
    keepers,
    place,
    scattered,
)
from tests.support.simulated import ask, network

PERIOD_S = 120
PLACES = scattered(INLAND, 400, 3000)
IN_TOWN = {"places": PLACES}
CHARTER = {"standing": default_layer(PERIOD_S)}


class Outcome(NamedTuple):
    load: float  # The provider's requests, as a multiple of one for each square and period.
    refreshes_to_find: int | None = None


def _network(seed):
    setup = IN_TOWN | {"link": unequal_link, "provider": Capacity(delay_s=0.3, validators=seed % 2)}
    return network([INLAND] * 5, seed=seed, setup=setup, **CHARTER)


async def _change_data(sim, seed):
    """Open, close, move and reopen places: from once in a few periods to every few seconds."""
    random = Random(seed)
    gap_s, closed = (3, 30, 120, 400)[seed % 4], []
    while True:
        await trio.sleep(random.expovariate(1 / gap_s))
        chosen, spot = random.choice(PLACES[:20]), travel(INLAND, random.uniform(0, tau), 2000)
        match random.randrange(4):
            case 0:
                sim.service.put(place(f"new {random.getrandbits(32)}", spot, category="cafe"))
            case 1:
                sim.service.remove(chosen.id)
                closed.append(chosen)
            case 2:
                sim.service.put(place(chosen.id, spot, **chosen.properties))
            case _:
                sim.service.put(closed.pop() if closed else chosen)


def _load(sim):
    counts = asked_boxes(sim.service.requests)
    return counts.total() / (len(counts) * min(counts.values()))


async def honest_story(seed, periods):
    async with _network(seed) as sim:
        await filled(sim)
        with trio.move_on_after(periods * PERIOD_S):
            await _change_data(sim, seed)
        assert not any(device.node.cohort.accusations._held for device in sim.devices)
        return Outcome(_load(sim))


async def liar_story(seed, lie, periods):
    async with _network(seed) as sim:
        await filled(sim)
        liar, began_at = keepers(sim)[seed % 3], trio.current_time()
        lie_as_keeper(liar, lie)
        honest = [device for device in sim.devices if device is not liar]
        async with trio.open_nursery() as nursery:
            if seed % 4 > 1:
                nursery.start_soon(_change_data, sim, seed)
            while not all(device.node.cohort.accusations.barred for device in honest):
                assert trio.current_time() < began_at + 10 * PERIOD_S, "the liar was never found"
                await trio.sleep(2)
            nursery.cancel_scope.cancel()
        lies = (r.at for r in sim.service.requests if r.sender == liar.address and r.at > began_at)
        refreshes = 1 + int((trio.current_time() - next(lies)) / (0.95 * PERIOD_S))

        barred_at = trio.current_time()
        await trio.sleep_until(max(began_at + periods * PERIOD_S, barred_at + PERIOD_S))
        for device in honest:
            assert [each.peer for each in (await device.node.status()).evidence] == [liar.id.hex()]
            await ask(sim, device, Query(within_m=5000))
        assert all(r.sender != liar.address for r in sim.service.requests if r.at > barred_at)
        return Outcome(_load(sim), refreshes)
