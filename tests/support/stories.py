"""Checks on a fleet that the drills make at full size, and the end-to-end tests make small."""

import re
import threading
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import numpy as np
from msgspec.structs import asdict

from kdpnode.atlas.layers import centre_for
from kdpnode.geometry.sphere import Point
from kdpnode.privacy.stand_ins import rounded
from tests.support.fleet import RESTAURANTS, Refused

EXPLAINED = RESTAURANTS | {"explain": True}
SAME_DEGREES = 1e-4  # About 10 m: a coordinate cut to four decimals is still a leak.


def _spots(points):
    return Counter((round(point["lat"], 7), round(point["lon"], 7)) for point in points)


def check_cohort_probes(fleet):
    """Stand-ins are kept for a while after they move, so this is for a fleet that has not moved."""
    statuses, stand_ins = {node: fleet.status(node) for node in fleet.live}, 0
    for head, members in fleet.clusters("cohort").items():
        group = statuses[head]["atlas"]["group"]
        assert len(group) >= statuses[head]["k"], "a cohort has fewer than k probes"
        inside = _spots(statuses[node]["anchor"] for node in members)
        others = (statuses[node]["anchor"] for node in statuses if node not in members)
        outside = _spots(asdict(rounded(Point(**anchor))) for anchor in others)
        peers = _spots(probe for probe in group if probe["kind"] == "peer")
        assert peers <= outside, "a stand-in is not a distinct peer outside the cohort"
        assert _spots(group) - peers <= inside, "a noise point is not a member's anchor"
        stand_ins += peers.total()
        for node in members:
            assert node == head or statuses[node]["atlas"]["group"] is None, (
                "a member has the group"
            )
            probes = fleet.ask(node, EXPLAINED)["receipt"]["probes"]
            centre = asdict(centre_for(Point(**statuses[node]["anchor"])))
            assert _spots(probes) == _spots([centre]), "it explains another's disc"
    return stand_ins


def check_paper_group(fleet, askers):
    statuses = {node: fleet.status(node) for node in fleet.live}
    everyone = _spots(status["anchor"] for status in statuses.values())
    for node in askers:
        probes = fleet.ask(node, EXPLAINED)["receipt"]["probes"]
        assert len(probes) == statuses[node]["k"], "the group is not of k"
        others = everyone - _spots([statuses[node]["anchor"]])
        assert _spots(probes) <= others, "the group is not of distinct peers other than the asker"


def check_place_head_asks(fleet):
    """Under `paper`, the provider's log must have the requests that the asker's head counts."""

    def fetched(node):
        return fleet.status(node)["counters"].get("tiles_fetched_total", 0)

    for number, (head, members) in enumerate(fleet.clusters("place").items()):
        asker = next(node for node in members if node != head)
        wanted, before = {"category": f"never asked for {number}"}, fetched(head)
        earlier = len(fleet.swarm.provider_requests())
        fleet.ask(asker, {"filter": wanted, "within_m": 1000})
        logged = len(fleet.swarm.provider_requests()) - earlier
        assert 0 < logged == fetched(head) - before, "the head is not who asked the provider"


def check_no_position_leaks(fleet):
    """No log may hold either half of a position, and no request have one as a corner or centre."""
    positions = np.array([(point.lat, point.lon) for point in fleet.visited])
    for home in [*fleet.homes, fleet.folder.provider]:
        for number in set(re.findall(r"\d+\.\d{4,}", home.log.read_text())):
            leaks = abs(abs(positions) - float(number)) < SAME_DEGREES
            assert not leaks.any(), f"{home.log} holds a position"
    requests = fleet.swarm.provider_requests()
    assert requests, "the provider was not asked"
    assert not any(re.search(r"\d\.\d", str((r["path"], r["filter"]))) for r in requests)
    for west, south, east, north in {tuple(request["bbox"]) for request in requests}:
        corners = [(lat, lon) for lat in (south, north) for lon in (west, east)]
        for spot in [*corners, np.mean(corners, axis=0)]:
            # Tighter, since among thousands of positions one may well be near a tile's corner.
            leaks = (abs(positions - spot) < SAME_DEGREES / 10).all(axis=1)
            assert not leaks.any(), "a request to the provider holds a position"
    return len(requests)


def selves(fleet, nodes):
    """Return what a restart must not change."""
    return [(status["id"], status["anchor"]) for status in map(fleet.await_ready, nodes)]


def key_nodes(fleet):
    """Return the first node, a head of each ring, and the keeper that has fetched most."""
    rings = fleet.status(0)["rings"]
    return {0, *fleet.keepers()[:1]} | {max(fleet.clusters(ring)) for ring in rings}


def recovery_s(fleet, nodes, began, prepare=lambda node: None):
    """Have the nodes ask at once, and again if refused. Return when the last had its answer."""

    def answered_s(node):
        prepare(node)
        while True:
            try:
                fleet.ask(node)
                return time.monotonic() - began
            except Refused as refusal:
                if refusal.status != 503 or time.monotonic() > began + 60:
                    raise
                time.sleep(0.1)

    with ThreadPoolExecutor(len(nodes)) as pool:
        return max(pool.map(answered_s, nodes))


@contextmanager
def asking_meanwhile(fleet, random):
    """Yield a list that grows with exact answers from random nodes. A refusal is a failure."""
    answers, done, nodes = [], threading.Event(), fleet.live

    def keep_asking():
        while not done.is_set():
            answers.append(len(fleet.ask(random.choice(nodes))["features"]))

    with ThreadPoolExecutor(2) as pool:
        askers = [pool.submit(keep_asking) for _ in range(2)]
        try:
            yield answers
        finally:
            done.set()
    for asker in askers:
        asker.result()


def crowd_until_split(fleet, spot, random):
    """Move nodes to one spot, each asking at once, until its cluster must have split."""
    before = fleet.total("place_splits_total")
    with asking_meanwhile(fleet, random) as answers:
        for node in random.sample(fleet.live, min(len(fleet.live), 40)):
            fleet.move(node, spot)
            fleet.ask(node)
        fleet.settle()
    return len(answers), fleet.total("place_splits_total") - before
