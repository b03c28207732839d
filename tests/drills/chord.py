"""The Chord paper's failure and churn experiments, on the simulator.

A lookup is right if it names a live peer that heads the key's range as the answer comes. Lookups
start at the moment of the failure, and one that is not right is tried again until it is.
"""

import logging
from collections import Counter
from math import inf
from statistics import mean
from typing import NamedTuple

import click
import trio

from kdpnode.errors import KdpError
from kdpnode.overlay.keys import to_key
from kdpnode.schema import Query
from kdpnode.sim.network import Delay
from kdpnode.sim.scheduler import run_virtual
from kdpnode.sim.simulation import Setup, simulate
from kdpnode.wire.rings import Find
from tests.support.command import Table, percentile, verdict
from tests.support.simulated import CITY, ask, ring

RINGS = "place", "cohort"
PHARMACIES = Query(filter={"category": "pharmacy"}, within_m=1000)
CHURN_PER_S = 0.4
REQUESTS_PER_S = 25
RETRY_S = 0.5
PERIODS_S = (0, 5), (5, 15), (15, 30), (30, inf)  # After the failure.
MOST_WAIT_S = 60
MOST_HOPS = 5


class Outcome(NamedTuple):
    ring: str
    began_at: float
    tries: int
    took_s: float
    hops: int


class Lookups:
    """Random live devices look up keys that lie where the members' keys do."""

    def __init__(self, sim):
        self.outcomes = []
        self._sim, self._running = sim, []
        self._keys = {name: [ring(d, name).state.me.key for d in sim.live] for name in RINGS}

    def start(self):
        random = self._sim.random
        device, name = random.choice(self._sim.live), random.choice(RINGS)
        key = to_key(int.from_bytes(random.choice(self._keys[name])) + 1)
        self._running.append(done := trio.Event())
        device.life.start_soon(self._look_up, device, name, key, done)

    async def keep_starting(self):
        while True:
            self.start()
            await trio.sleep(self._sim.random.expovariate(REQUESTS_PER_S))

    async def finish(self):
        """Return the outcomes since the last call. A lookup whose asker left has none."""
        for done in self._running:
            await done.wait()
        outcomes, self.outcomes, self._running = self.outcomes, [], []
        return outcomes

    async def _look_up(self, device, name, key, done):
        began_at, tries, hops = trio.current_time(), 1, 0
        try:
            with trio.move_on_after(2 * MOST_WAIT_S):
                while (hops := await self._try(device, name, key)) is None:
                    tries += 1
                    await trio.sleep(RETRY_S)
            took_s = trio.current_time() - began_at
            self.outcomes.append(Outcome(name, began_at, tries, took_s, hops or 0))
        finally:
            done.set()

    async def _try(self, device, name, key):
        """Return the number of hops, if the lookup was right."""
        found = await ring(device, name).lookup.find(Find(name, (key,)))
        for head in (self._sim.device(view.head.id) for view in found.views):
            if head.running and (headed := ring(head, name).state.headed) and headed.owns(key):
                return found.hops
        return None


def setup(seed, **charter):
    places = [place for place in CITY.places if place.properties["category"] == "pharmacy"]
    return Setup(seed=seed, places=places, charter=charter, delay=Delay(0.025, 0.05, 0.01))


def figures(outcomes):
    missed = sum(outcome.tries > 1 for outcome in outcomes)
    waits_s = [outcome.took_s for outcome in outcomes]
    return (
        f"{missed:,} of {len(outcomes):,} ({missed / len(outcomes):.1%})",
        " / ".join(f"{percentile(waits_s, share):.1f}" for share in (0.5, 0.99, 1)) + " s",
    )


def in_time(outcomes):
    return verdict(f"≤ {MOST_WAIT_S} s", all(each.took_s <= MOST_WAIT_S for each in outcomes))


async def fail_at_once(table, seed, nodes, share, count):
    async with simulate(setup(seed, providers=())) as sim:  # Tiles would only cost time.
        await sim.populate(CITY.homes(nodes))
        lookups, failed_at = Lookups(sim), trio.current_time()
        for device in sim.random.sample(sim.live, round(share * nodes)):
            sim.crash(device, silent=sim.random.random() < 0.5)
        async with trio.open_nursery() as nursery:
            nursery.start_soon(lookups.keep_starting)
            repair_s = await sim.settle(300)
            nursery.cancel_scope.cancel()
        during = await lookups.finish()
        for first_s, last_s in PERIODS_S:
            if some := [each for each in during if first_s <= each.began_at - failed_at < last_s]:
                when = f"{first_s} to {min(last_s, repair_s):.0f} s after"
                table.add(f"{share:.0%} fail at once", when, *figures(some), in_time(some))

        for index in range(count):
            lookups.start()
            await trio.sleep(0.01 * (index % 20 == 0))
        after = await lookups.finish()
        # A member whose cluster is private counts no hops, so those lookups say nothing of paths.
        paths = [mean(e.hops for e in after if e.ring == name and e.hops) for name in RINGS]
        when = f"rings whole; {paths[0]:.1f} and {paths[1]:.1f} hops"
        met = all(each.tries == 1 for each in after) and max(paths) <= MOST_HOPS
        target = verdict(f"none, ≤ {MOST_HOPS} hops", met)
        table.add(f"{share:.0%} fail at once", when, *figures(after), target)


async def churn(table, seed, nodes, count):
    async with simulate(setup(seed)) as sim:
        await sim.populate(CITY.homes(nodes))
        random, tally, lookups = sim.random, Counter(), Lookups(sim)

        async def join():
            await sim.add(CITY.spot(random))

        async def leave():
            device, way = random.choice(sim.live), random.randrange(3)
            sim.crash(device, silent=way == 2) if way else sim.stop(device)

        async def repeat(action):
            while True:
                await trio.sleep(random.expovariate(CHURN_PER_S))
                tally[action.__name__] += 1
                await action()

        async def query(device):
            try:
                await ask(sim, device, PHARMACIES)
                tally["exact"] += 1
            except KdpError:
                tally["lost"] += 1

        async with trio.open_nursery() as nursery:
            nursery.start_soon(repeat, join)
            nursery.start_soon(repeat, leave)
            for _ in range(count):
                await trio.sleep(random.expovariate(REQUESTS_PER_S))
                lookups.start()
                device = random.choice(sim.live)
                device.life.start_soon(query, device)
            await trio.sleep(sim.setup.query_timing.query_s)
            outcomes = await lookups.finish()
            nursery.cancel_scope.cancel()
        event = f"{tally['join']} joins, {tally['leave']} leaves"
        table.add(event, "meanwhile", *figures(outcomes), in_time(outcomes))
        target = verdict("≤ 8 in 10,000", tally["lost"] <= 8 * count / 10_000)
        table.add(event, "queries", f"{tally['lost']} lost, {tally['exact']:,} exact", "", target)


@click.command(help=__doc__)
@click.option("--nodes", default=1000)
@click.option("--count", default=10_000, help="Lookups after each repair, and under churn.")
@click.option("--fail", "shares", multiple=True, type=float, default=(0.1, 0.3, 0.5))
@click.option("--seed", default=0)
def main(nodes, count, shares, seed):
    logging.disable()
    waits = "until right: median / 99% / longest"
    table = Table("event", "lookups", "not right at the first try", waits, "target")
    for share in shares:
        run_virtual(fail_at_once, table, seed, nodes, share, count)
    run_virtual(churn, table, seed, nodes, count)
    print(table)
    table.exit_if_missed()


if __name__ == "__main__":
    main()
