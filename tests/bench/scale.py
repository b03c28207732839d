"""Measure what many real processes cost with their atlases filled, and what one daemon costs.

Times are median / 99th percentile. The traffic figures need Linux's `ss`.
"""

import re
import signal
import subprocess
import time
from collections import Counter
from statistics import median

import msgspec

from tests.bench import measures
from tests.bench.cities import city_of, inner, middle
from tests.support.command import MIB, at_most, options, pss_mib, reporting, spread, verdict
from tests.support.fleet import PHARMACIES, RESTAURANTS, fleet_of

HEADER_BYTES = 52  # IPv4 and TCP with timestamps.
NEAREST = {"filter": PHARMACIES["filter"], "nearest": 3}
DAEMON_PEERS = 30
NEWCOMERS = 7


def tcp_counters():
    """Return the kernel's byte and segment counts of each TCP connection, by pid and addresses."""
    listing = subprocess.run(["ss", "-tinpHO"], capture_output=True, text=True, check=True).stdout
    found = {}
    for line in listing.splitlines():
        if owner := re.search(r"pid=(\d+)", line):
            found[int(owner[1]), *line.split()[3:5]] = [
                sum(map(int, re.findall(rf"\b(?:{names}):(\d+)", line)))
                for names in ("bytes_sent|bytes_received", "segs_out|segs_in")
            ]
    return found


def traffic(seconds):
    """Return each process's bytes a second both ways: TLS records alone, and with headers."""
    began, before, latest = time.monotonic(), tcp_counters(), {}
    while (took_s := time.monotonic() - began) < seconds:
        time.sleep(2)
        latest |= tcp_counters()  # A connection's counts go when it closes.
    payload, packets = Counter(), Counter()
    for connection, (size, segments) in latest.items():
        old_size, old_segments = before.get(connection, (0, 0))
        payload[connection[0]] += (size - old_size) / took_s
        packets[connection[0]] += (segments - old_segments) * HEADER_BYTES / took_s
    return payload, payload + packets


def role_of(status):
    rings = status["rings"]
    if status["atlas"]["keeper"]["regions"]:
        return "keeper"
    if rings["cohort"]["head"] == status["id"]:
        return "cohort's head"
    if rings["place"]["head"] == status["id"]:
        return "place head"
    return "heir" if any(ring["heir"] == status["id"] for ring in rings.values()) else "member"


def atlas_of(fleet, node):
    [layer] = fleet.status(node)["atlas"]["layers"]
    size = f"{layer['size_bytes'] / MIB:.1f} MiB"
    return f"{layer['places']:,} places in {layer['tiles']} tiles, {size}"


def measure_swarm(fleet, args, scene, add):
    add("ready, with atlases filled", f"{fleet.up_s:.1f} s", verdict("≤ 90 s", fleet.up_s <= 90))
    add("CPU until then, a node", f"{fleet.cpu_s() / len(fleet.live):.3f} s")
    add("the first node's atlas", atlas_of(fleet, 0))
    add("requests to the provider", len(fleet.swarm.provider_requests()))
    add("a node's first query", spread([fleet.timed(n, RESTAURANTS)[0] for n in fleet.live]))
    fleet.ask_all(NEAREST)
    each_mib = pss_mib(fleet.pids) / len(fleet.pids)
    add("PSS a node, once all have asked", f"{each_mib:.1f} MiB", verdict("≤ 14", each_mib <= 14))

    time.sleep(args.idle_s / 4)
    began, before_s = time.monotonic(), fleet.cpu_s()
    payload, wire = traffic(args.idle_s)
    cores = (fleet.cpu_s() - before_s) / (time.monotonic() - began)
    add("idle CPU, all nodes", f"{cores:.3f} cores", verdict("< 0.5", cores < 0.5))
    roles = {process.pid: role_of(fleet.status(n)) for n, process in fleet.processes.items()}
    for role in sorted(set(roles.values())):
        pids = [pid for pid in roles if roles[pid] == role]
        rates = [payload[pid] for pid in pids]
        figure = f"median {median(rates):.0f}, most {max(rates):.0f}; "
        figure += f"median {median(wire[pid] for pid in pids):.0f} with TCP/IP headers"
        add(f"idle bytes a second, in and out: {role} ({len(pids)})", figure)

    with measures.stepping(fleet, scene):
        times_s = measures.query_times_s(fleet, RESTAURANTS, scene.random, args.seconds)
    add("a query, with 2% a second moving 5 km", spread(times_s))


def measure_daemon(fleet, args, scene, add):
    times_s = []
    for point in [*(scene.anywhere() for _ in range(NEWCOMERS - 1)), middle(scene)]:
        node, home = fleet.enrol(point), fleet.homes[-1]
        times_s.append(measures.first_answer_s(fleet, node, RESTAURANTS, point))
        fleet.settle()
    add("a newcomer: from `kdp run` to an answer", spread(times_s), at_most(times_s, 1, 1))
    add("its atlas", atlas_of(fleet, node))

    def add_rss(name, near):
        for _ in range(100):
            for query in (RESTAURANTS, NEAREST):
                fleet.ask(node, query | {"near": msgspec.to_builtins(near())})
        rss_mib, role = fleet.processes[node].memory_info().rss / MIB, role_of(fleet.status(node))
        target = verdict("≤ 65", rss_mib <= 65)
        add(f"RSS after 200 queries {name}, as {role}", f"{rss_mib:.1f} MiB", target)

    add_rss("within 1 km of it", lambda: scene.step(point, scene.random.uniform(0, 1000)))
    add_rss("more, all over the city", scene.anywhere)
    words = "query", "category=restaurant"
    times_s = [measures.timed(measures.command, home, *words)[0] for _ in range(args.samples)]
    add("`kdp query`, whole process", spread(times_s), at_most(times_s, 0.1))

    times_s = []
    for _ in range(max(1, args.samples // 3)):
        fleet.stop([node], signal.SIGTERM)
        times_s.append(measures.first_answer_s(fleet, node, RESTAURANTS))
        fleet.settle()
    add("with that atlas: from `kdp run` to an answer", spread(times_s), at_most(times_s, 0.5))


def main():
    parser = options(__doc__, limit_s=1200)
    parser.add_argument("--nodes", type=int, nargs="*", default=[1000])
    parser.add_argument("--count", type=int, default=35_000, help="of places, for the one daemon")
    parser.add_argument("--seconds", type=float, default=5, help="of timed queries")
    parser.add_argument("--idle-s", type=float, default=60, help="the slowest timer's period")
    parser.add_argument("--samples", type=int, default=21, help="a third as many for restarts")
    args = parser.parse_args()
    with reporting(args, "nodes", "measure", "result", "target") as (scene, table):

        def adder(size):
            return lambda measure, result, target="": table.add(size, measure, result, target)

        with fleet_of(scene.homes(DAEMON_PEERS), city_of(scene, args.count)) as fleet:
            measure_daemon(fleet, args, inner(scene), adder("one daemon"))
        for nodes in args.nodes:
            with fleet_of(scene.homes(nodes), scene.places) as fleet:
                measure_swarm(fleet, args, scene, adder(nodes))


if __name__ == "__main__":
    main()
