"""Time a default query against a local PostGIS, and a `paper` query against OpenDHT's 20 lookups.

kdpnode runs one process a node, and is timed at its socket until the reply is parsed. The target
is half the other's median, in each of its forms. Times are median / 99th percentile.
"""

import os
import time
from contextlib import ExitStack
from functools import partial
from statistics import mean, median

import msgspec

from tests.bench import measures
from tests.bench.cities import city_of, dense_and_sparse, inner, middle
from tests.support.command import at_most, options, reporting, spread
from tests.support.fleet import PHARMACIES, RESTAURANTS, fleet_of

BY_RADIUS = {"restaurants within 1 km": RESTAURANTS, "pharmacies within 1 km": PHARMACIES}
BY_NEAREST = {
    "10 nearest restaurants": {"filter": RESTAURANTS["filter"], "nearest": 10},
    "3 nearest pharmacies": {"filter": PHARMACIES["filter"], "nearest": 3},
}
SMALL_K = 4  # The size of the network has no part in a default query.
TURN = 10  # Queries that one side answers in a row.
PAPER_STEP_M = 500
LEAST_FOUND = 0.95


def in_turns(askers, queries, truth):
    """Have each side answer each query once. Return their times, and the size of each answer.

    Sides take short turns, so that a busy moment of the machine falls on all alike.
    """
    times_s, sizes = [[] for _ in askers], []
    for start in range(0, len(queries), TURN):
        turn, answers = queries[start : start + TURN], []
        for ask, taken_s in zip(askers, times_s, strict=True):
            for query in turn:
                began = time.perf_counter()
                answer = ask(query)
                taken_s.append(time.perf_counter() - began)
                answers.append((query, answer))
        first = {}
        for query, answer in answers:
            truth.check(query, None, answer)
            for feature in answer["features"]:
                del feature["properties"]["distance_m"]
                assert first.setdefault(feature["id"], feature) == feature, "the GeoJSON differs"
            sizes.append(len(answer["features"]))
    return times_s, sizes


def against_postgis(count, args, scene, table):
    from tests.bench.postgis import FORMS, running_postgis  # Needs the `bench` extra.

    places, spots = city_of(scene, count), dense_and_sparse(scene, 2 * args.samples)
    with ExitStack() as stack:
        fleet = stack.enter_context(fleet_of(scene.homes(SMALL_K), places, "-k", SMALL_K))
        fleet.run(node := fleet.enrol(middle(scene)), middle(scene))
        sessions, versions = stack.enter_context(running_postgis(places))
        fleet.settle(300)
        table.add(f"{count:,} places", versions, "", "", "")
        line = stack.enter_context(fleet.line(node))
        askers = [partial(parsed_answer, line), *(session.ask for session in sessions)]
        for name, query in (BY_RADIUS | BY_NEAREST).items():
            for kind, points in spots.items():
                queries = [query | {"near": msgspec.to_builtins(point)} for point in points]
                # Half the spots warm both sides up, and the other half are timed.
                in_turns(askers, queries[: args.samples], fleet.truth)
                (ours_s, *rest_s), sizes = in_turns(askers, queries[args.samples :], fleet.truth)
                by_form = [(s.form, times_s) for s, times_s in zip(sessions, rest_s, strict=True)]
                best = {f: min((t for of, t in by_form if of == f), key=median) for f in FORMS}
                table.add(
                    f"{count:,} places",
                    f"{name}, {kind}: {mean(sizes):.0f} found",
                    spread(ours_s),
                    "; ".join(f"{form} {spread(times_s)}" for form, times_s in best.items()),
                    "; ".join(f"{f} {at_most(ours_s, median(t) / 2)}" for f, t in best.items()),
                )


def parsed_answer(line, query):
    return msgspec.json.decode(line.call("POST", "/v1/query", query))


def opendht_times_s(nodes, args, scene, table):
    """Return the times of the best layout."""
    from tests.bench.dht import Broken, running_dht  # Needs the `bench` extra.

    layouts = []
    for processes in sorted({min(count or nodes, nodes) for count in args.processes}):
        try:
            with running_dht(nodes, processes, scene.random) as dht:
                layouts.append(dht.times_s(args.seconds, measures.PAUSE_S))
            assert dht.found >= LEAST_FOUND * dht.asked, "OpenDHT does not find its values"
            result = f"{spread(layouts[-1])}; {dht.asked - dht.found} of {dht.asked:,} missed"
        except Broken as error:
            result = f"left out: {error}"
        table.add(f"{nodes} nodes", f"OpenDHT in {processes} processes", "", result, "")
    assert layouts, "OpenDHT works in no layout"
    return min(layouts, key=median)


def against_opendht(nodes, args, scene, table):
    theirs_s = opendht_times_s(nodes, args, scene, table)
    with fleet_of(scene.homes(nodes), scene.places, "--mechanism", "paper") as fleet:
        for name, query in BY_RADIUS.items():
            first_s = [fleet.timed(node, query)[0] for node in fleet.live]
            table.add(
                f"{nodes} nodes", f"`paper`: {name}, each node's first", spread(first_s), "", ""
            )
            with measures.stepping(fleet, scene, PAPER_STEP_M):
                ours_s = measures.query_times_s(fleet, query, scene.random, args.seconds)
            target = at_most(ours_s, median(theirs_s) / 2)
            table.add(
                f"{nodes} nodes", f"`paper`: {name}", spread(ours_s), spread(theirs_s), target
            )


def main():
    parser = options(__doc__, limit_s=1200)
    option = parser.add_argument
    option(
        "--counts", type=int, nargs="*", default=[35_000, 350_000], help="of places, for PostGIS"
    )
    option("--samples", type=int, default=200, help="spots for each query against PostGIS")
    option("--nodes", type=int, nargs="*", default=[100, 500], help="for OpenDHT; more than 20")
    option("--seconds", type=float, default=5, help="for each series of lookups or `paper` queries")
    option(
        "--processes",
        type=int,
        nargs="+",
        default=[1, os.cpu_count(), 0],
        help="how many OpenDHT runs in; 0 is one a node",
    )
    args = parser.parse_args()
    with reporting(args, "size", "measure", "kdpnode", "the other", "target") as (scene, table):
        for count in args.counts:
            against_postgis(count, args, inner(scene), table)
        for nodes in args.nodes:
            against_opendht(nodes, args, scene, table)


if __name__ == "__main__":
    main()
