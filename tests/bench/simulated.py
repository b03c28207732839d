"""Grow one simulated network, and count hops, state, messages and each role's load at each size.

The provider answers at once, and has few places, since bytes of tiles do not depend on the
network's size. Moves and joins are measured with a delay of 50 ms a link, in round trips of 100 ms.
Their messages are all that the network sends until it is quiet again, less its idle rate, which at
10,000 nodes varies by more than they add. Figures are mean (largest).
"""

import sys
import time
from collections import Counter, defaultdict
from contextlib import contextmanager
from statistics import mean

import msgspec
import trio

from kdpnode.schema import Query
from kdpnode.sim.network import Delay
from kdpnode.sim.scheduler import run_virtual
from kdpnode.sim.service import Capacity
from kdpnode.sim.simulation import Setup, simulate
from tests.bench.cities import inner
from tests.support.command import options, reporting
from tests.support.fleet import NEW_PLACE_M, RESTAURANTS
from tests.support.truth import Truth

QUICK = Delay(0.001, 0, 0.001)  # Idle nodes cost CPU for each virtual second that passes.
SLOW = Delay(0.05, 0, 0.001)
GROWTH = 0.1  # Each wave of newcomers is this share of the network.
WAVE_S = 0.3
PLACES = 100
IDLE_S = 60.0  # The slowest timer's period, but for refreshing tiles.
AFTERMATH_S = 3.0


def summary(values):
    if len(values) < 2:
        return f"{values[0]:,.0f}" if values else "no sample"
    return f"{mean(values):,.1f} ({max(values):,.0f})"


def role_of(device):
    node = device.node
    if node.cohort.keeper.status().regions:
        return "keeper"
    if node.cohort.ring.state.headed:
        return "cohort's head"
    return "place head" if node.place.state.headed else "member"


def peers_known(device):
    views = [ring.state.view for ring in device.node.rings]
    pointers = [p for v in views for p in (v.predecessor, *v.successors, *v.fingers) if p]
    contacts = {contact.id for pointer in pointers for contact in pointer.contacts}
    return len(contacts | {member.id for view in views for member in view.members})


class Traffic:
    """Frames, before TLS. A call and its reply are two."""

    def __init__(self):
        self.began_at = trio.current_time()
        self.messages, self.size_bytes = 0, Counter()

    def tap(self, sender, receiver, frame):
        self.messages += 1
        self.size_bytes[sender] += len(frame)
        self.size_bytes[receiver] += len(frame)

    @property
    def seconds(self):
        return trio.current_time() - self.began_at


class Study:
    def __init__(self, sim, scene, samples):
        self.sim, self.scene, self.samples = sim, scene, samples
        self.truth = Truth(sim.service.places)
        self.figures = defaultdict(list)
        self._idle_per_s = 0.0

    def some(self, count):
        return self.scene.random.sample(self.sim.devices, min(count, len(self.sim.devices)))

    async def add(self, position):
        return await self.sim.add(position, knows=self.some(1))

    async def grow(self, size):
        devices, self.sim.network.delay = self.sim.devices, QUICK
        homes = self.scene.homes(size)
        while (count := len(devices)) < size:
            for home in homes[count : count + 1 + int(GROWTH * count)]:
                await self.add(home)
                await trio.sleep(WAVE_S / (1 + GROWTH * count))
        await self.sim.settle()
        for device in devices:
            await self.filled(device)

    async def filled(self, device):
        while any(layer.state != "complete" for layer in device.node.atlas_status().layers):
            await device.node.changed()

    async def ask(self, device):
        answer = await device.node.query(Query(**RESTAURANTS))
        self.truth.check(RESTAURANTS, device.node.where(), msgspec.to_builtins(answer))

    @contextmanager
    def traffic(self):
        traffic = Traffic()
        self.sim.network.taps.append(traffic.tap)
        yield traffic
        self.sim.network.taps.remove(traffic.tap)

    async def count_state(self):
        devices, figures = self.sim.devices, self.figures
        for index, name in enumerate(("place", "cohort")):
            rings = [device.node.rings[index] for device in devices]
            heads = [ring.state.view.size for ring in rings if ring.state.headed]
            figures[f"members of a cluster: {name} ring"] = heads
            figures[f"fingers: {name} ring"] = [len(ring.state.view.fingers) for ring in rings]
            public = [ring for ring in rings if ring.state.public]  # Others are told no count.
            for ring in self.scene.random.choices(public, k=100):
                before = Counter(ring.state.counters)
                await ring.owners([self.scene.random.choice(rings).state.me.key])
                spent = ring.state.counters - before
                hops = spent["lookup_hops_total"] / spent["lookups_total"]
                figures[f"hops: {name} ring"].append(hops)
        figures["peers in rosters and pointers"] = [*map(peers_known, devices)]

    async def count_idling(self):
        await trio.sleep(AFTERMATH_S)
        with self.traffic() as idle:
            await trio.sleep(IDLE_S)
        self._idle_per_s = idle.messages / IDLE_S
        for device in self.sim.devices:
            role, rate = role_of(device), idle.size_bytes[device.address] / IDLE_S
            self.figures[f"idle bytes a second: {role}"].append(rate)
            self.figures[f"open links: {role}"].append(len(device.node.peers.links()))

    async def count(self, name, work, subjects):
        """Do the work for all subjects at once, since virtual time costs CPU for every node."""

        async def timed(subject):
            began_at = trio.current_time()
            await work(subject)
            trips = (trio.current_time() - began_at) / (2 * SLOW.least_s)
            self.figures[f"round trips: {name}"].append(trips)

        with self.traffic() as traffic:
            async with trio.open_nursery() as nursery:
                for subject in subjects:
                    nursery.start_soon(timed, subject)
                    await trio.sleep(0.2)
            await trio.sleep(AFTERMATH_S)
        extra = traffic.messages - self._idle_per_s * traffic.seconds
        self.figures[f"messages: {name}"].append(extra / len(subjects))

    async def move(self, device, length_m):
        device.node.move(self.scene.step(device.node.where(), length_m))
        for ring in device.node.rings:
            while not ring.state.current:
                await ring.state.changed.wait()

    async def join(self, position):
        await self.ask(await self.add(position))

    async def measure(self):
        self.figures = figures = defaultdict(list)
        figures["requests to the provider so far"] = [len(self.sim.service.requests)]
        await self.count_state()
        await self.count_idling()
        self.sim.network.delay = SLOW
        movers = self.some(self.samples)
        await self.count("a move of 5 km", lambda d: self.move(d, NEW_PLACE_M), movers)
        spots = [self.scene.anywhere() for _ in movers]
        await self.count("a join, until an answer", self.join, spots)
        return figures


async def study(args, scene, table):
    places = scene.random.sample(scene.places, PLACES)
    setup = Setup(seed=args.seed, places=places, delay=QUICK, provider=Capacity(delay_s=0))
    columns = []
    async with simulate(setup) as sim:
        network = Study(sim, scene, args.samples)
        for size in args.nodes:
            began = time.process_time()
            await network.grow(size)
            grown = time.process_time()
            columns.append(await network.measure())
            figures = {name: summary(values) for name, values in columns[-1].items()}
            took = f"{grown - began:.0f} + {time.process_time() - grown:.0f} s of CPU"
            print(f"{size} nodes in {took}: {figures}", file=sys.stderr, flush=True)
    for name in sorted(set().union(*columns)):
        table.add(name, *(summary(column[name]) for column in columns))


def main():
    parser = options(__doc__, limit_s=3600)
    parser.add_argument("--nodes", type=int, nargs="+", default=[100, 1000, 10_000])
    parser.add_argument("--samples", type=int, default=20, help="moves and joins")
    args = parser.parse_args()
    args.nodes.sort()
    with reporting(args, "measure", *(f"{size:,} nodes" for size in args.nodes)) as (scene, table):
        run_virtual(study, args, inner(scene), table)


if __name__ == "__main__":
    main()
