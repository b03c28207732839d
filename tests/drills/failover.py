"""Kill or freeze heads and keepers in a real swarm, and time what it costs those who need them.

A query needs neither, so at the moment of the fault some members jump to where their atlases have
nothing, and ask. The cost is the time to the last exact answer. A keeper is chosen from the region
that they jump into. Times are median (worst).
"""

import time
from itertools import count
from statistics import median

from kdpnode.geometry.grid import Square
from kdpnode.geometry.sphere import Point, distance_m
from kdpnode.wire.limits import REGION_LEVEL
from tests.support import stories
from tests.support.command import options, reporting, verdict
from tests.support.fleet import fleet_of

VICTIMS = ["cohort head", "place head", "keeper"]
FAULTS = {"killed": 2, "frozen": 15}  # What each may cost, in seconds.
JUMP_M = 400_000
TRAVELLERS = 5


def choose(fleet, scene, role, town):
    """Return a victim, nodes that depend on it, and where they are to go."""
    if role != "keeper":
        victim, members = scene.random.choice([*fleet.clusters(role.split()[0]).items()])
        return victim, [node for node in members if node != victim][:TRAVELLERS], town
    # A scout shows which keeper fetches in a region. The others go to its opposite corner.
    box = Square.at(town, REGION_LEVEL).box
    near, far = (
        Point(box.south + share * (box.north - box.south), box.west + share * (box.east - box.west))
        for share in (0.25, 0.8)
    )
    scout, *others = scene.random.sample(fleet.live, TRAVELLERS + 2)
    before = {node: fetched(fleet, node) for node in fleet.live}
    fleet.move(scout, near)
    fleet.settle()
    victim = max(fleet.live, key=lambda node: fetched(fleet, node) - before[node])
    return victim, [node for node in others if node != victim], far


def fetched(fleet, node):
    return fleet.status(node)["counters"].get("tiles_fetched_total", 0)


def trial(fleet, scene, role, fault, town):
    """Return the cost, and how long the victim then took to answer and be in order again."""
    victim, travellers, town = choose(fleet, scene, role, town)
    process, began = fleet.processes[victim], time.monotonic()
    if fault == "killed":
        fleet.stop([victim])
    else:
        process.suspend()
    cost_s = stories.recovery_s(fleet, travellers, began, lambda node: fleet.move(node, town))

    began = time.monotonic()
    if fault == "killed":
        fleet.fork(victim)
    else:
        process.resume()
    fleet.ask(victim)
    fleet.settle()
    return_s = time.monotonic() - began
    for node in fleet.live:
        if distance_m(fleet.position(node), scene.spots[0]) > JUMP_M / 2:
            fleet.move(node, scene.anywhere())
    fleet.settle()
    return cost_s, return_s


def main():
    parser = options(__doc__, limit_s=1200)
    parser.add_argument("--nodes", type=int, default=200)
    parser.add_argument("--trials", type=int, default=5)
    parser.add_argument("--faults", nargs="+", choices=FAULTS, default=list(FAULTS))
    args = parser.parse_args()
    header = "fault", "trials", "cost to travellers", "all in order once it is back", "target"
    with (
        reporting(args, *header) as (scene, table),
        fleet_of(scene.homes(args.nodes), scene.places) as fleet,
    ):
        towns = (scene.step(scene.spots[0], JUMP_M * number) for number in count(1))
        for fault in args.faults:
            most_s = FAULTS[fault]
            for role in VICTIMS:
                outcomes = [
                    trial(fleet, scene, role, fault, next(towns)) for _ in range(args.trials)
                ]
                costs_s, returns_s = zip(*outcomes, strict=True)
                figures = [f"{median(s):.2f} ({max(s):.2f}) s" for s in (costs_s, returns_s)]
                target = verdict(f"≤ {most_s} s", max(costs_s) <= most_s)
                table.add(f"{role} {fault}", args.trials, *figures, target)
    table.exit_if_missed()


if __name__ == "__main__":
    main()
