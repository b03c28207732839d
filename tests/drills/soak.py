"""Keep a real swarm under kills, stops, restarts, moves and queries, and watch for leaks.

Half of the nodes are never restarted, and the figures are their median (largest). Memory is
anonymous and resident, so a page counts the same before and after a fork has copied it. Growth is
that from the middle third of the run to the last.

A first turn as head or keeper adds memory once, so each node's is judged among those with the same
past roles, unless it gained one in that time. Each node first searches its whole atlas, which fills
the bounded caches that its moves would fill bit by bit. Descriptors go up while a node is a head
and down again after, so they are judged by whether it is one at that moment.
"""

import signal
import time
from collections import Counter
from itertools import compress
from statistics import mean, median
from typing import NamedTuple

from tests.support import stories
from tests.support.command import MIB, options, reporting, verdict
from tests.support.fleet import NEW_PLACE_M, PHARMACIES, RESTAURANTS, Refused, fleet_of

QUERIES = [PHARMACIES, RESTAURANTS, {"filter": {"category": "hospital"}, "nearest": 2}]
SAMPLES = 12
MOST_DOWN = 0.1
BY_HAND = 0.1  # The share of restarts that use `kdp run`, which costs far more CPU than a fork.
MEMORY_GROWTH, DESCRIPTOR_GROWTH = 0.01, 0.1  # The most that is allowed.
ROLES = "cohort heads", "place heads", "keepers"
KEEPER_SHARE = 0.1  # Of the stops, those aimed at a keeper.


class Sample(NamedTuple):
    """One value for each steady node."""

    mib: list[float]
    descriptors: list[int]
    is_head: list[bool]
    past_roles: list[tuple[str, ...]]


class Soak:
    def __init__(self, fleet, scene):
        self.fleet, self.scene, self.random = fleet, scene, scene.random
        self.steady = self.random.sample(fleet.live, len(fleet.live) // 2)
        self.down = {}  # What each stopped node must come back as.
        self.counts = Counter()
        self._kept = set()  # The nodes that have been seen as keepers.

    def query(self):
        try:
            self.fleet.ask(self.random.choice(self.fleet.live), self.random.choice(QUERIES))
            self.counts["exact answers"] += 1
        except Refused as refusal:
            self.counts[f"refusals ({refusal.slug})"] += 1

    def move(self):
        node = self.random.choice(self.fleet.live)
        near = self.scene.step(self.fleet.position(node), NEW_PLACE_M)
        self.fleet.move(node, near if self.random.random() < 0.8 else self.scene.anywhere())
        self.counts["moves"] += 1

    def churn(self):
        fleet, random = self.fleet, self.random
        if len(self.down) > random.uniform(0, MOST_DOWN * len(fleet.homes)):
            node = random.choice([*self.down])
            (fleet.run if random.random() < BY_HAND else fleet.fork)(node)
            assert stories.selves(fleet, [node]) == self.down.pop(node), "a restart changed a node"
            self.counts["restarts"] += 1
        else:
            keepers = {*fleet.keepers()} if random.random() < KEEPER_SHARE else set()
            others = {*fleet.live} - {*self.steady}
            node = random.choice(sorted(keepers & others or others))
            self.counts["stops of keepers"] += bool(
                fleet.status(node)["atlas"]["keeper"]["regions"]
            )
            self.down[node] = stories.selves(fleet, [node])
            number = random.choice([signal.SIGKILL, signal.SIGTERM])
            fleet.stop([node], number)
            self.counts[f"stops by {number.name}"] += 1

    def run_for(self, seconds, rates):
        end = time.monotonic() + seconds
        while time.monotonic() < end:
            [event] = self.random.choices([*rates], [*rates.values()])
            event()
            time.sleep(self.random.expovariate(sum(rates.values())))

    def sample(self):
        rows = []
        for node in self.steady:
            process, status = self.fleet.processes[node], self.fleet.status(node)
            info, log = process.memory_info(), self.fleet.homes[node].log.read_text()
            if status["atlas"]["keeper"]["tiles"]:
                self._kept.add(node)
            had = "cohort: head of" in log, "place: head of" in log, node in self._kept
            is_head = any(ring["head"] == status["id"] for ring in status["rings"].values())
            mib = (info.rss - info.shared) / MIB
            rows.append((mib, process.num_fds(), is_head, tuple(compress(ROLES, had))))
        return Sample(*zip(*rows, strict=True))


def judge_growth(samples, table):
    def judged(growth, most):
        return f"{growth:+.1%}", verdict(f"≤ {most:.0%}", growth <= most)

    third = len(samples) // 3
    middle, last = samples[third:-third], samples[-third:]
    careers = list(zip(samples[third - 1].past_roles, last[-1].past_roles, strict=True))
    for held in sorted({before for before, after in careers if before == after}):
        nodes = [node for node, career in enumerate(careers) if career == (held, held)]
        ratios = (mean(s.mib[n] for s in last) / mean(s.mib[n] for s in middle) for n in nodes)
        growth, note = judged(median(ratios) - 1, MEMORY_GROWTH)
        name = " and ".join(held) or "plain members"
        table.add("growth", growth, "", f"{len(nodes)} that had been {name}; {note}")
    for name, heads in ("heads", True), ("others", False):
        before, after = (
            mean(
                count
                for sample in part
                for count, is_head in zip(sample.descriptors, sample.is_head, strict=True)
                if is_head == heads
            )
            for part in (middle, last)
        )
        growth, note = judged(after / before - 1, DESCRIPTOR_GROWTH)
        table.add("growth", "", growth, f"{name}; {note}")


def main():
    parser = options(__doc__, limit_s=None)
    parser.add_argument("--nodes", type=int, default=200)
    parser.add_argument("--minutes", type=float, default=30)
    parser.add_argument("--queries", type=float, default=4, help="a second")
    parser.add_argument("--moves", type=float, default=2, help="a second")
    parser.add_argument("--churn", type=float, default=0.4, help="stops and restarts a second")
    args = parser.parse_args()
    args.limit_s = args.limit_s or round(60 * args.minutes + 600)
    with (
        reporting(args, "minute", "MiB", "descriptors", "note") as (scene, table),
        fleet_of(scene.homes(args.nodes), scene.places) as fleet,
    ):
        soak, samples, began = Soak(fleet, scene), [], time.monotonic()
        rates = {soak.query: args.queries, soak.move: args.moves, soak.churn: args.churn}
        for query in QUERIES:
            fleet.ask_all(query)
            fleet.ask_all({"filter": query["filter"], "within_m": 50_000})
        for _ in range(SAMPLES):
            soak.run_for(60 * args.minutes / SAMPLES, rates)
            samples.append(sample := soak.sample())
            gauges = sample.mib, sample.descriptors
            figures = [f"{median(values):.2f} ({max(values):.0f})" for values in gauges]
            table.add(f"{(time.monotonic() - began) / 60:.1f}", *figures, "")
        fleet.settle()
        fleet.ask_all()
        stories.check_no_position_leaks(fleet)

        judge_growth(samples, table)
        events = ", ".join(f"{count:,} {name}" for name, count in sorted(soak.counts.items()))
        refused = sum(count for name, count in soak.counts.items() if "refusals" in name)
        target = verdict("under 1% refused", refused < 0.01 * soak.counts["exact answers"])
        table.add("in all", "", "", f"{args.nodes} nodes; {events}; none wrong; {target}")
    table.exit_if_missed()


if __name__ == "__main__":
    main()
