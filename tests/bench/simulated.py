"""Grow one simulated network, and count hops, state and messages at each size.

Delays are then raised to 50 ms a link, and times are given in round trips of 100 ms. The provider
answers at once, so that only the peers' round trips count. Figures are mean (largest).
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
from kdpnode.sim.simulation import Setup, simulate
from kdpnode.wire.codec import LENGTH_BYTES, decode_frame
from tests.support.command import options, reporting
from tests.support.fleet import NEW_PLACE_M, RESTAURANTS
from tests.support.truth import Truth

QUICK = Delay(0.001, 0, 0.001)  # Idle nodes cost CPU for each virtual second that passes.
SLOW = Delay(0.05, 0, 0.001)
GROWTH = 0.1  # Each wave of newcomers is this share of the network.
WAVE_S = 0.3


def summary(values):
    return f"{mean(values):.1f} ({max(values):.3g})" if values else "no sample"


class Study:
    def __init__(self, sim, scene, samples):
        self.sim, self.scene, self.samples = sim, scene, samples
        self.truth = Truth(scene.places)

    def some(self, times=1):
        return self.scene.random.choices(self.sim.devices, k=times * self.samples)

    async def add(self, position):
        return await self.sim.add(position, knows=self.some()[:1] if self.sim.devices else [])

    async def grow(self, size):
        devices, self.sim.network.delay = self.sim.devices, QUICK
        homes = self.scene.homes(size)
        while (count := len(devices)) < size:
            for home in homes[count : count + 1 + int(GROWTH * count)]:
                await self.add(home)
                await trio.sleep(WAVE_S / (1 + GROWTH * count))
        await self.sim.settle()

    async def ask(self, device):
        answer = await device.node.query(Query(**RESTAURANTS))
        position = device.node.tracker.fix.position
        self.truth.check(RESTAURANTS, position, msgspec.to_builtins(answer))

    async def hops(self, ring):
        found = []
        for device, target in zip(self.some(10), self.some(10), strict=True):
            counters = device.node.peers.counters
            before = Counter(counters)
            await device.node.rings[ring].owners([target.node.rings[ring].state.me.key])
            spent = counters - before
            found.append(spent["lookup_hops_total"] / spent["lookups_total"])
        return found

    def peers_known(self, device):
        views = [ring.state.view for ring in device.node.rings]
        pointers = [p for v in views for p in (v.predecessor, *v.successors, *v.fingers) if p]
        contacts = {contact.id for pointer in pointers for contact in pointer.contacts}
        return len(contacts | {member.id for view in views for member in view.members})

    @contextmanager
    def counting(self, counts):
        """Count a query's calls and their replies, leaving out the rings' upkeep."""

        def tap(_sender, _receiver, frame):
            _, message = decode_frame(frame[LENGTH_BYTES:])
            name = type(message).__name__
            if name in ("Relay", "Relayed") or (name == "Find" and message.rosters):
                counts[-1] += 2

        counts.append(0)
        self.sim.network.taps.append(tap)
        yield
        self.sim.network.taps.remove(tap)

    async def first_queries(self, figures):
        """Ask heads that have the tiles, and have been made to forget their stand-ins."""
        askers = {d.node.mechanism.ring.state.view.head.id: d for d in self.some()}
        for head, asker in askers.items():
            counters = self.sim.device(head).node.peers.counters
            await self.ask(asker)
            self.sim.device(head).node.mechanism.answerer.group.forget()  # No message does.
            before, counts, trips = counters["lookups_total"], [], []
            with self.counting(counts):
                await self.trips(trips, self.ask(asker))
            if counters["lookups_total"] > before:
                figures["messages: query, no stand-in kept"] += counts
                figures["round trips: query, no stand-in kept"] += trips

    async def trips(self, found, work):
        began_at = trio.current_time()
        await work
        found.append((trio.current_time() - began_at) / (2 * SLOW.least_s))

    async def move(self, device, point):
        device.node.move(point)
        for ring in device.node.rings:
            while not ring.state.current:
                await ring.state.changed.wait()

    async def move_and_ask(self, device):
        device.node.move(self.scene.anywhere())
        await self.ask(device)

    async def join(self):
        await self.ask(await self.add(self.scene.anywhere()))

    async def measure(self):
        devices, figures = self.sim.devices, defaultdict(list)
        for index, ring in enumerate(("place", "cohort")):
            figures[f"hops: {ring} ring"] = await self.hops(index)
            views = [device.node.rings[index].state.view for device in devices]
            figures[f"fingers: {ring} ring"] = [len(view.fingers) for view in views]
        figures["state: peers in rosters and pointers"] = [*map(self.peers_known, devices)]
        figures["state: open links"] = [len(device.node.peers.links()) for device in devices]

        self.sim.network.delay = SLOW
        await self.first_queries(figures)
        for device in self.some():
            await self.trips(figures["round trips: a member's first query"], self.ask(device))
            with self.counting(figures["messages: query"]):
                await self.trips(figures["round trips: query"], self.ask(device))
        for device in self.some():
            near = self.scene.step(device.node.tracker.fix.position, NEW_PLACE_M)
            far = self.scene.anywhere()
            await self.trips(figures["round trips: move of 500 m"], self.move(device, near))
            await self.trips(figures["round trips: move across the city"], self.move(device, far))
            await self.trips(figures["round trips: move, then answer"], self.move_and_ask(device))
        for _ in range(self.samples):
            await self.trips(figures["round trips: join, then answer"], self.join())
        return figures


async def study(args, scene, table):
    setup = Setup(seed=args.seed, places=scene.places, delay=QUICK, provider_delay_s=0)
    columns = []
    async with simulate(setup) as sim:
        network = Study(sim, scene, args.samples)
        for size in args.nodes:
            began = time.monotonic()
            await network.grow(size)
            columns.append(await network.measure())
            figures = {name: summary(values) for name, values in columns[-1].items()}
            print(f"{size} nodes in {time.monotonic() - began:.0f} s: {figures}", file=sys.stderr)
    for name in sorted(set().union(*columns)):
        table.add(name, *(summary(column[name]) for column in columns))


def main():
    parser = options(__doc__, limit_s=3600)
    parser.add_argument("--nodes", type=int, nargs="+", default=[100, 1000, 10_000])
    parser.add_argument("--samples", type=int, default=10, help="ten times as many for hops")
    args = parser.parse_args()
    args.nodes.sort()
    with reporting(args, "measure", *(f"{size:,} nodes" for size in args.nodes)) as (scene, table):
        run_virtual(study, args, scene, table)


if __name__ == "__main__":
    main()
