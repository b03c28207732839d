"""Real nodes with 350,000 places, a border of 100,000 vertices, and a budget that is too small."""

import threading
import time
from collections import Counter
from itertools import pairwise

import msgspec

from kdpnode.daemon.settings import Settings
from kdpnode.geometry.sphere import Point, distance_m, travel
from kdpnode.storage.private import save
from tests.support.atlases import INLAND, TOWN, border, cities, scattered
from tests.support.command import options, reporting, verdict
from tests.support.fleet import Refused, fleet_of
from tests.support.programs import kdp
from tests.support.waiting import wait_for

MAX_RSS_MIB = 150
OUTSIDE = travel(INLAND, 1, 33_000)
BORDERS = {"filter": {"category": "border"}, "nearest": 1}


def nearest_edge_m(shape, point):
    """Measure a hundred points of each edge that could be the nearest."""
    ring = [Point(lat, lon) for lon, lat in shape.geometry["coordinates"][0]]
    edges = sorted(pairwise(ring), key=lambda edge: min(distance_m(point, end) for end in edge))
    return min(
        distance_m(
            point, Point(a.lat + n / 100 * (b.lat - a.lat), a.lon + n / 100 * (b.lon - a.lon))
        )
        for a, b in edges[:200]
        for n in range(101)
    )


def peak_mib(process):
    with open(f"/proc/{process.pid}/status") as status:  # noqa: PTH123
        return next(int(line.split()[1]) for line in status if line.startswith("VmHWM")) / 1024


def longest_wait_s(fleet, node, work):
    """Return the longest that the node took over a trivial request while `work` ran."""
    waits, done = [], threading.Event()

    def watch():
        with fleet.line(node) as line:
            while not done.wait(0.002):
                began = time.perf_counter()
                line.call("GET", "/v1/position")
                waits.append(time.perf_counter() - began)

    watcher = threading.Thread(target=watch)
    watcher.start()
    try:
        work()
    finally:
        done.set()
        watcher.join()
    return max(waits, default=0)


def layer_of(fleet, node):
    return fleet.status(node)["atlas"]["layers"][0]


def add_small_device(fleet, budget_bytes):
    node = fleet.enrol(INLAND)
    # Metered, or it might become a keeper and copy the whole region.
    save(fleet.homes[node].settings_file, Settings(atlas_budget=budget_bytes, metered=True))
    fleet.run(node, INLAND)
    return node


def intake_s(places, city_bytes):
    """Return the CPU time of a keeper that lives elsewhere, and has next to nothing to serve."""
    with fleet_of(cities(1), places, "-k", "1") as fleet:
        add_small_device(fleet, 256 << 10)
        while fleet.status(0)["atlas"]["keeper"]["size_bytes"] < city_bytes:
            time.sleep(1)  # Asking costs it CPU time too.
        return sum(fleet.processes[0].cpu_times()[:2])


def main():
    parser = options(__doc__, limit_s=1200)
    parser.add_argument("--count", type=int, default=350_000)
    args = parser.parse_args()
    places = [*scattered(INLAND, args.count, 40_000), border(100_000)]
    with (
        reporting(args, "measure", "result", "target") as (_, table),
        fleet_of(TOWN.homes(6), places, "-k", "4") as fleet,
    ):
        fleet.settle(300)
        layer, keepers = layer_of(fleet, 0), fleet.keepers()
        size = f"{layer['tiles']:,} tiles, {layer['size_bytes'] / 2**20:.1f} MiB"
        table.add("an atlas", f"{size}, full {fleet.up_s:.0f} s after the swarm's start", "")
        for whose, cpu_s in {
            "the keeper that fetched, in all": sum(fleet.processes[keepers[0]].cpu_times()[:2]),
            "a keeper that only takes the city in": intake_s(places, layer["size_bytes"]),
        }.items():
            table.add(f"CPU of {whose}", f"{cpu_s:.1f} s", verdict("< 10 s", cpu_s < 10))

        for node in fleet.live:
            copies = [
                p
                for p in (fleet.homes[node].path / "atlas").iterdir()
                if p.stat().st_size > 200_000
            ]
            assert len(copies) == 1, "the border is not stored once"
        fleet.ask_all()
        fleet.move(5, OUTSIDE)
        fleet.settle(120)
        answers = []

        def measure_border():
            with fleet.line(5) as line:
                answers.append(msgspec.json.decode(line.call("POST", "/v1/query", BORDERS)))

        stall_s = longest_wait_s(fleet, 5, measure_border)
        [found] = answers[0]["features"]
        assert found["geometry"] == places[-1].geometry
        assert abs(found["properties"]["distance_m"] - nearest_edge_m(places[-1], OUTSIDE)) < 0.1
        table.add(
            "longest stall while the border is first measured", f"{stall_s * 1000:.0f} ms", ""
        )
        fleet.ask_all({"filter": {"category": "hospital"}, "within_m": 50_000})

        small = add_small_device(fleet, 4 << 20)
        home = fleet.homes[small]
        wait_for(lambda: layer_of(fleet, small)["state"] == "cut-short", 120)
        received = fleet.total("tile_bytes_received_total")
        said = kdp("--home", home.path, "status").stdout
        assert "cut short" in said
        try:
            fleet.ask(small, {"filter": {"category": "hospital"}, "within_m": 50_000})
            raise AssertionError("a query past the budget's end was answered")
        except Refused as refusal:
            assert refusal.slug == "beyond-atlas"
        fleet.ask(small)
        time.sleep(70)  # Longer than any retry, and than a round of cleaning.
        again = fleet.total("tile_bytes_received_total") - received
        reach = (
            f"reaches {layer_of(fleet, small)['reach_m'] / 1000:.1f} km; {again} bytes more in 70 s"
        )
        table.add("with a budget of 4 MiB", reach, verdict("none", again == 0))

        boxes = Counter(tuple(r["bbox"]) for r in fleet.swarm.provider_requests())
        table.add("requests to the provider", f"{boxes.total()}, for {len(boxes)} squares", "")
        for name, nodes in ("keepers", keepers), ("others", set(fleet.live) - set(keepers)):
            peak = max(peak_mib(fleet.processes[node]) for node in nodes)
            table.add(
                f"peak RSS of {name}", f"{peak:.0f} MiB", verdict("< 150 MiB", peak < MAX_RSS_MIB)
            )
    table.exit_if_missed()


if __name__ == "__main__":
    main()
