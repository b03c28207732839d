"""Bring real swarms up under both mechanisms, and check their answers, groups, atlases and repairs.

Every answer is compared with a brute-force search. What peers say to each other is under TLS here,
so it is the simulator's tests that look for positions in messages.
"""

import time
from collections import Counter
from math import tau

from kdpnode.geometry.sphere import Point, travel
from kdpnode.lab.data.datasets import load
from kdpnode.swarm.prepare import places_round
from tests.support import atlas_stories, stories
from tests.support.command import options, reporting, verdict
from tests.support.fleet import RESTAURANTS, fleet_of

ANOTHER_CONTINENT = Point(-34.6037, -58.3816)
JUMP_M = 200_000
ALONE_S = 30  # Longer than any lease, so the node has given up on its heads.
FIRST_HOUR = 8  # Tracks start at midnight, when few people move.


def check_up(fleet, add):
    report = fleet.swarm.check()
    assert report["ok"], report["problems"]
    clusters = ", ".join(f"{count} {ring}" for ring, count in report["clusters"].items())
    figure = f"{fleet.up_s:.1f} s; {clusters} clusters"
    add("ready, and `kdp swarm status` agrees", figure, verdict("≤ 30 s", fleet.up_s <= 30))


def towns_round(scene):
    """Make up towns 200 km off, for jumps to find something in, and one that nobody visits."""
    start = scene.spots[0]
    towns = [travel(start, quarter * tau / 4, JUMP_M) for quarter in range(4)]
    towns.append(travel(start, 4.0, 3 * JUMP_M))
    places = places_round([scene.step(town, 1000) for town in towns for _ in range(10)])
    for place in places:
        place.id = f"town-{place.id}"
    scene.places = [*scene.places, *places]
    return towns


def check_everyone(fleet, add, when, queries=None):
    sizes = [len(answer["features"]) for answer in fleet.ask_all()]
    assert any(sizes), "no node has a restaurant near it, so this shows nothing"
    what = "restaurants within 1 km"
    if queries:
        sizes += [len(fleet.ask(n, queries())["features"]) for n in fleet.live for _ in range(3)]
        what += " and new filters, to 50 km and by `nearest`"
    add(f"{what}, {when}", f"{len(sizes)} exact answers, {sum(sizes):,} places")


def check_groups(fleet, mechanism, add):
    if mechanism == "cohort":
        count = stories.check_cohort_probes(fleet)
        add("only a cohort's head has its probes, at least k", f"{count} stand-ins, all outside")
        return
    stories.check_paper_group(fleet, fleet.live)
    stories.check_place_head_asks(fleet)
    home = fleet.position(1)
    fleet.move(1, ANOTHER_CONTINENT)
    stories.check_paper_group(fleet, [1])
    fleet.move(1, home)
    add("the group is k distinct peers without the asker", "also from another continent")
    add("the asker's head makes the request", "in every cluster")


def check_moves(fleet, args, scene, tracks, queries, add):
    for hour in range(FIRST_HOUR, FIRST_HOUR + args.hours):
        for node in fleet.live:
            fleet.move(node, tracks.at(hour, node) if tracks else scene.anywhere())
        when = f"after hour {hour} of {tracks.name if tracks else 'jumps'}"
        check_everyone(fleet, add, when, queries)
    fleet.settle()
    answers, splits = stories.crowd_until_split(fleet, scene.anywhere(), scene.random)
    assert splits, "no place cluster split"
    add("while place clusters split", f"{answers} exact answers, {splits} splits")


def check_jumps(fleet, scene, towns, queries, add):
    times_s, found = [], 0
    for node in fleet.live:
        for spot in scene.step(towns[node % len(towns)], 500), scene.anywhere():
            fleet.move(node, spot)
            took_s, answer = fleet.timed(node, queries() if queries else RESTAURANTS)
            times_s.append(took_s)
            found += len(answer["features"])
    figure = f"{len(times_s)} exact answers, {found:,} places, the slowest in {max(times_s):.2f} s"
    add("straight after a jump of 200 km, and one back", figure)
    fleet.settle()


def check_cohort_split(fleet, scene, add):
    before, most = fleet.total("cohort_splits_total"), 3 * len(fleet.live)
    with stories.asking_meanwhile(fleet, scene.random) as answers:
        while fleet.total("cohort_splits_total") == before:
            assert len(fleet.live) < most, "no cohort split"
            for point in [scene.anywhere() for _ in range(5)]:
                fleet.fork(node := fleet.enrol(point), point)
                fleet.ask(node)
        fleet.settle()
    add("while a cohort splits", f"{len(answers)} exact answers; now {len(fleet.live)} nodes")


def check_nearest(fleet, scene, add):
    points = [place for place in scene.places if place.geometry["type"] == "Point"]
    counts = Counter(place.properties["category"] for place in points).most_common()
    rare = [pair for pair in counts if pair[1] >= 10][-1]

    def everyone_asks(category, count, note=""):
        query = {"filter": {"category": category}, "nearest": 3}
        times_s, answers = zip(*(fleet.timed(node, query) for node in fleet.live), strict=True)
        found, slowest_s = sum(len(answer["features"]) for answer in answers), max(times_s)
        figure = f"{len(answers)} exact answers, {found} places, the slowest in {slowest_s:.2f} s"
        add(f"3 nearest of {count:,} `{category}`{note}", figure, verdict("≤ 5 s", slowest_s <= 5))

    for category, count in [counts[0], rare, ("no such thing", 0)]:
        everyone_asks(category, count)
    fleet.move(1, ANOTHER_CONTINENT)
    everyone_asks(*counts[1], ", with a member on another continent")
    fleet.move(1, scene.anywhere())


def check_deaths(fleet, add):
    fleet.settle()
    victims = stories.key_nodes(fleet)
    before, began = stories.selves(fleet, victims), time.monotonic()
    fleet.stop(victims)
    took_s = stories.recovery_s(fleet, fleet.live, began)
    figure = f"all answer after {took_s:.2f} s"
    check = "the first node, a head of each ring and any keeper killed"
    add(check, figure, verdict("≤ 10 s", took_s <= 10))
    for node in victims:
        fleet.run(node)
    assert stories.selves(fleet, victims) == before, "a restart changed an id or an anchor"
    fleet.settle()
    add("restarted with `kdp run`", "the same ids and anchors")


def check_provider(fleet, add, when):
    squares, repeats = atlas_stories.check_provider_log(fleet)
    figure = f"no filter; {squares} squares, and {repeats} requests repeated"
    add(f"the provider's log, {when}", figure, verdict("each once", not repeats))


def check_nothing_is_refetched(fleet, scene, add):
    """A newcomer after each death shows that the network still has the tiles to give."""
    keepers, heads = fleet.keepers()[:6], list(fleet.clusters("cohort"))[:3]
    _, before = atlas_stories.check_provider_log(fleet)
    for victim in dict.fromkeys([*keepers, *heads]):
        fleet.stop([victim])
        fleet.settle()
        atlas_stories.newcomer_s(fleet, scene.anywhere())
    fleet.settle()
    repeats = atlas_stories.check_provider_log(fleet)[1] - before
    check = f"{len(keepers)} keepers and {len(heads)} cohort heads killed in turn"
    add(check, f"{repeats} requests repeated", verdict("none", not repeats))


def check_atlases(fleet, scene, queries, unvisited, add):
    times_s = [atlas_stories.newcomer_s(fleet, scene.anywhere()) for _ in range(5)]
    figure = f"{min(times_s):.2f} to {max(times_s):.2f} s, 5 times"
    add("a newcomer's first answer", figure, verdict("≤ 1 s", max(times_s) <= 1))
    fleet.settle()

    node = scene.random.choice(fleet.live)
    exact, refused = atlas_stories.check_never_short(fleet, node, queries, scene, 300)
    assert exact and refused
    add("round points up to 150 km away", f"{exact} exact answers, {refused} `beyond-atlas`")
    found = atlas_stories.check_the_named_command_helps(fleet, node, unvisited)
    add("after the command that `beyond-atlas` names", f"an exact answer, {found} places")

    took_s = atlas_stories.check_damaged_tiles(fleet, scene.random.choice(fleet.live), queries)
    add("three tiles damaged on disk", f"whole again after {took_s:.2f} s; no wrong answer")
    fleet.settle()
    check_provider(fleet, add, "at the end")


def check_alone(fleet, scene, queries, add):
    node, began = scene.random.choice(fleet.live), time.monotonic()
    answers, aged_s = atlas_stories.check_alone_among_frozen(
        fleet, node, queries, lambda _: time.monotonic() > began + ALONE_S
    )
    add("every other node and the provider frozen", f"{answers} exact answers in {aged_s:.0f} s")
    took_s, age_s = atlas_stories.check_restart_alone(fleet, node, queries)
    figure = f"exact {took_s:.2f} s after `kdp run`, with the true age of {age_s:.0f} s"
    add("restarted with no peer and no provider", figure)


def run(mechanism, args, scene, towns, tracks, add):
    settings = "--mechanism", mechanism, "-k", args.k
    *visited, unvisited = towns
    # Under `paper` each new filter is a round of requests, which the provider would be timed by.
    queries = (
        atlas_stories.NewQueries(scene.places, scene.random) if mechanism == "cohort" else None
    )
    with fleet_of(scene.homes(args.nodes), scene.places, *settings) as fleet:
        check_up(fleet, add)
        check_everyone(fleet, add, "at the start", queries)
        check_groups(fleet, mechanism, add)
        check_moves(fleet, args, scene, tracks, queries, add)
        check_jumps(fleet, scene, visited, queries, add)
        check_nearest(fleet, scene, add)
        if mechanism == "cohort":
            check_provider(fleet, add, "so far")
        check_deaths(fleet, add)
        if mechanism == "cohort":
            check_nothing_is_refetched(fleet, scene, add)
            check_cohort_split(fleet, scene, add)
            check_atlases(fleet, scene, queries, unvisited, add)
            requests = stories.check_no_position_leaks(fleet)
            figure = f"none of {len(fleet.visited):,}, in {requests:,} requests"
            add("positions in logs and provider requests", figure)
            check_alone(fleet, scene, queries, add)
    with fleet_of(scene.homes(1) * args.at_one_spot, scene.places, *settings) as fleet:
        assert fleet.swarm.check()["ok"]
        check_everyone(fleet, add, "with all nodes at one spot")
    if mechanism == "cohort":
        with fleet_of(scene.homes(args.k), scene.places, *settings) as fleet:
            left = atlas_stories.check_too_few(fleet, queries, unvisited)
            add(f"{left} of {args.k} online", "all exact, with the true age; no new square")


def main():
    parser = options(__doc__, limit_s=1800)
    parser.add_argument("--nodes", type=int, default=200)
    parser.add_argument("--at-one-spot", type=int, default=100, help="nodes in the second swarm")
    parser.add_argument("--tracks", help="such as tdrive:DIR; else nodes jump about the city")
    parser.add_argument("--hours", type=int, default=3, help="hourly moves along the tracks")
    parser.add_argument("--mechanism", nargs="+", default=["cohort", "paper"])
    parser.add_argument("-k", type=int, default=20)
    args = parser.parse_args()
    with reporting(args, "mechanism", "check", "result", "target") as (scene, table):
        tracks = args.tracks and load(
            args.tracks,
            users=args.nodes,
            hours=FIRST_HOUR + args.hours,
            seed=args.seed,
            always_on=True,
        )
        towns = towns_round(scene)
        for mechanism in args.mechanism:

            def add(check, result, target="", mechanism=mechanism):
                table.add(mechanism, check, result, target)

            run(mechanism, args, scene, towns, tracks, add)
    table.exit_if_missed()


if __name__ == "__main__":
    main()
