"""Time whole private queries against 20 bare lookups on OpenDHT and on kademlia.

kdpnode runs one process a node with default settings, and is timed at its socket. Each DHT runs in
one process, in one a core and in one a node, and each bar is its best figure in any of them.
Times are median / 99th percentile.
"""

import os
from contextlib import contextmanager
from pathlib import Path

from kdpnode.swarm.folder import SwarmFolder
from tests.bench import measures
from tests.support.command import at_most, options, percentile, pss_mib, reporting, spread, verdict
from tests.support.faulty_provider import faulty_provider, status
from tests.support.fleet import NEW_PLACE_M, PHARMACIES, RESTAURANTS, fleet_in, fleet_of

SYSTEMS = ["opendht", "kademlia", "kdpnode"]
FILTERS = {"pharmacies": PHARMACIES, "restaurants": RESTAURANTS}
CAFES = {"filter": {"category": "cafe"}, "within_m": 1000}
IN_FLIGHT = (2, 8, 32)  # Queries, or batches of lookups. Each system gets its best.
LEAST_FOUND = 0.95


def measure_layout(dht, name, args):
    """Return the median, the 99th percentile and lookups a second, and all that in words."""
    times_s = dht.times_s(args.seconds, args.pause_ms / 1000)
    notes = [spread(times_s)]
    if name == "opendht":
        to_end_s = dht.times_s(args.seconds / 3, args.pause_ms / 1000, "get_all")
        notes.append(f"searching to the end {spread(to_end_s)}")
    rate = max(dht.lookups_per_s(args.seconds / 3, count) for count in IN_FLIGHT)
    notes += [f"{rate:,.0f} lookups a second", f"{dht.pss_mib():.1f} MiB a node"]
    notes.append(f"{dht.asked - dht.found} of {dht.asked:,} values missed")
    assert dht.found >= LEAST_FOUND * dht.asked, f"{name} does not find its values: {notes[-1]}"
    return (percentile(times_s, 0.5), percentile(times_s, 0.99), rate), "; ".join(notes)


def measure_dht(name, nodes, args, scene, add):
    """Return the best of each figure over the layouts that work."""
    from tests.bench import dhts  # Only this needs the `bench` extra.

    kind, layouts = {"opendht": dhts.OpenDht, "kademlia": dhts.Kademlia}[name], []
    for processes in sorted({min(count or nodes, nodes) for count in args.processes}):
        try:
            with dhts.running_dht(kind, nodes, processes, scene.random) as dht:
                figures, words = measure_layout(dht, name, args)
            layouts.append(figures)
        except dhts.Broken as error:
            words = f"left out: {error}"
        add(f"{name} in {processes} processes: 20 lookups", words)
    assert layouts, f"{name} works in no layout"
    medians_s, tails_s, rates = zip(*layouts, strict=True)
    return min(medians_s), min(tails_s), max(rates)


def measure_groups(fleet, args, scene, best, add):
    fresh_s, kept_s = measures.group_times_s(fleet, scene, "closed", args.samples)
    bars_s = [best[name][0] / by for name, by in (("opendht", 1), ("kademlia", 5)) if name in best]
    target = at_most(fresh_s, min(bars_s)) if bars_s else ""
    add("no stand-in kept: socket, relay, all lookups and a refusal", spread(fresh_s), target)
    add("the same with stand-ins kept", spread(kept_s))


def measure_uncached(fleet, name, query, scene, add, *, together):
    times_s, shares = measures.uncached(fleet, query, scene.random, together=together)
    if shares:
        figure = f"{spread(times_s)}; at most {max(shares):.2f} requests a probe"
        add(f"no tile cached: {name}", figure, verdict("≤ 2 a probe", max(shares) <= 2))


def measure_queries(fleet, args, scene, best, add):
    bar = best.get("opendht")
    for query in FILTERS.values():
        fleet.ask_all(query)
    with measures.stepping(fleet, scene, args.move_m):
        for name, query in FILTERS.items():
            before = len(fleet.swarm.provider_requests())
            pause_s = args.pause_ms / 1000
            times_s = measures.query_times_s(fleet, query, scene.random, args.seconds, pause_s)
            fetched = len(fleet.swarm.provider_requests()) - before
            target = at_most(times_s, bar[0] / 2, bar[1] / 2) if bar else ""
            add(f"query: {name}", f"{spread(times_s)}; {fetched} tiles fetched meanwhile", target)
        for name, query in FILTERS.items():
            rate = max(
                measures.queries_per_s(fleet, query, scene.random, args.seconds / 3, count)
                for count in IN_FLIGHT
            )
            target = verdict(f"≥ {bar[2] / 10:,.0f}", rate >= bar[2] / 10) if bar else ""
            add(f"queries a second: {name}", f"{rate:,.0f}", target)


def measure_moves(fleet, args, scene, add):
    for name, destination in {
        f"of {NEW_PLACE_M} m": lambda node: scene.step(fleet.position(node), NEW_PLACE_M),
        "across the city": lambda _: scene.anywhere(),
    }.items():
        times_s = measures.move_times_s(fleet, scene.random, destination, 5 * args.samples)
        add(f"a move {name}, until both rings have it", spread(times_s), at_most(times_s, 0.01))


def measure_joins(fleet, args, scene, add):
    whole_s, listening_s = measures.join_times_s(fleet, scene, args.samples, forked=True)
    add("first answer, from listening", spread(listening_s), at_most(listening_s, 0.25))
    add("first answer, from the fork", spread(whole_s), at_most(whole_s, 0.25))
    whole_s, _ = measures.join_times_s(fleet, scene, max(1, args.samples // 4), forked=False)
    add("first answer, from typing `kdp run`", spread(whole_s))


@contextmanager
def kdpnode_swarm(nodes, args, scene):
    if args.dir:
        with fleet_in(args.dir, scene) as fleet:
            yield fleet
        return
    with faulty_provider() as closed:
        closed.respond = status(429, Retry_After=3600)
        provider = f"closed=ogc:{closed.url}"
        with fleet_of(scene.homes(nodes), scene.places, "--provider", provider) as fleet:
            yield fleet


def measure_kdpnode(nodes, args, scene, best, add):
    # In this order, since whatever is asked stands, and weighs on all that follows.
    with kdpnode_swarm(nodes, args, scene) as fleet:
        if not args.dir:
            add("`kdp swarm up`", f"{fleet.up_s:.1f} s")
            if "groups" in args.rows:
                measure_groups(fleet, args, scene, best, add)
        for name, query in FILTERS.items():
            measure_uncached(fleet, name, query, scene, add, together=False)
        if "queries" in args.rows:
            measure_queries(fleet, args, scene, best, add)
        each_mib = pss_mib(fleet.pids) / len(fleet.pids)
        add("PSS a node", f"{each_mib:.1f} MiB", verdict("≤ 15 MiB", each_mib <= 15))
        if "moves" in args.rows:
            measure_moves(fleet, args, scene, add)
        if "joins" in args.rows:
            measure_joins(fleet, args, scene, add)
        if not args.dir:
            measure_uncached(fleet, "cafes, all members at once", CAFES, scene, add, together=True)


def main():
    rows = ["groups", "queries", "moves", "joins"]
    parser = options(__doc__, limit_s=2400)
    option = parser.add_argument
    option("--nodes", type=int, nargs="+", default=[100, 500])
    option("--only", nargs="+", choices=SYSTEMS, default=SYSTEMS)
    option("--rows", nargs="+", choices=rows, default=rows, help="which of kdpnode's to measure")
    option("--dir", type=Path, help="a running swarm, whose nodes get moved; it has no cold rows")
    option("--seconds", type=float, default=12, help="for each series of queries or lookups")
    option("--samples", type=int, default=20, help="joins and new groups; five times as many moves")
    option("--pause-ms", type=float, default=1000 * measures.PAUSE_S, help="between timed queries")
    option("--move-m", type=float, default=NEW_PLACE_M, help="a move's length; 0 crosses the city")
    option(
        "--processes",
        type=int,
        nargs="+",
        default=[1, os.cpu_count(), 0],
        help="how many each DHT runs in; 0 is one a node",
    )
    args = parser.parse_args()
    if args.dir:
        args.nodes = [len(SwarmFolder(args.dir).manifest().nodes)]
    with reporting(args, "nodes", "measure", "result", "target") as (scene, table):
        for nodes in args.nodes:

            def add(measure, result, target="", nodes=nodes):
                table.add(nodes, measure, result, target)

            peers = [name for name in SYSTEMS[:2] if name in args.only]
            best = {name: measure_dht(name, nodes, args, scene, add) for name in peers}
            if "kdpnode" in args.only:
                measure_kdpnode(nodes, args, scene, best, add)


if __name__ == "__main__":
    main()
