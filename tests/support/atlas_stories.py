"""Checks on a fleet's atlases that drills make at full size, and end-to-end tests make small."""

import re
import shlex
import time
from collections import Counter
from datetime import datetime

from kdpnode.geometry.grid import Square
from kdpnode.geometry.sphere import Point
from tests.support.fleet import RESTAURANTS, Refused
from tests.support.programs import invoke
from tests.support.waiting import wait_for

RADII_M = 300, 1000, 5000, 20_000, 50_000
MOST_PLACES = 2000  # A commoner category is not asked for, as its answer might be too large.


class NewQueries:
    """Make up queries that nobody has asked before, by radius and by `nearest`."""

    def __init__(self, places, random):
        shapes = {p.properties["category"] for p in places if p.geometry["type"] != "Point"}
        counts = Counter(place.properties["category"] for place in places)
        self._categories = [
            name
            for name, count in counts.items()
            if count <= MOST_PLACES and name not in shapes and re.fullmatch(r"\w+", name)
        ]
        self._weights = [counts[name] for name in self._categories]
        self._random, self.made = random, 0

    def __call__(self):
        self.made += 1
        names = self._random.choices(self._categories, self._weights, k=2)
        where = [f"category={'|'.join(names)}", f"name!=typo {self.made}"]
        if self.made % 3 == 0:
            return {"where": where, "nearest": self._random.choice([1, 5, 50])}
        return {"where": where, "within_m": self._random.choice(RADII_M)}


def check_each_square_once(fleet):
    _, repeats = check_provider_log(fleet)
    assert not repeats, f"the provider was asked again, {repeats} times"


def check_provider_log(fleet):
    """It may hold no filter, and only the grid's squares. Count those, and repeated requests."""
    requests = fleet.swarm.provider_requests()
    assert not any(request["filter"] for request in requests), "the provider saw a filter"
    pages = Counter((tuple(r["bbox"]), r["offset"]) for r in requests if r["bbox"])
    assert pages, "the provider was not asked"
    boxes = {box for box, _ in pages}
    for west, south, east, north in boxes:
        centre = Point((south + north) / 2, (west + east) / 2)
        grid = (square.box for square in Square.at(centre, 20).ancestors())
        assert any(
            max(abs(b.west - west), abs(b.south - south), abs(b.east - east), abs(b.north - north))
            < 1e-4
            for b in grid
        ), "a request is for no square of the grid"
    return len(boxes), pages.total() - len(pages)


def check_true_age(fleet, node, query=RESTAURANTS):
    """The age must count from a request in the provider's log, and grow with the clock."""
    before = time.time()
    age_s = fleet.ask(node, query)["receipt"]["data_age_s"]
    earliest, latest = before - age_s, time.time() - age_s
    times = [datetime.fromisoformat(r["time"]).timestamp() for r in fleet.swarm.provider_requests()]
    # A tile is dated when its request sets out, which is a little before that is logged.
    assert any(earliest - 1 <= logged <= latest + 3 for logged in times), "the age is not true"
    return age_s


def check_alone_among_frozen(fleet, node, queries, until):
    """Freeze every other node and the provider, and keep asking `until(status)`."""
    answers, provider, began = 0, fleet.provider, time.monotonic()
    first_age_s = check_true_age(fleet, node)
    with fleet.frozen([other for other in fleet.live if other != node]):
        provider.suspend()
        try:
            while not (answers and until(fleet.status(node))):
                assert time.monotonic() < began + 120, "it never noticed that it was alone"
                fleet.ask(node, queries())
                answers += 1
                time.sleep(0.05)
            aged_s = check_true_age(fleet, node) - first_age_s
        finally:
            provider.resume()
    assert abs(aged_s - (time.monotonic() - began)) < 2, "the age did not grow with the clock"
    return answers, aged_s


def check_restart_alone(fleet, node, queries):
    """End everything, the provider too, and start one node. Return the time to its first answer."""
    fleet.stop(fleet.live)
    fleet.provider.kill()
    began = time.monotonic()
    fleet.run(node)
    fleet.ask(node)
    took_s = time.monotonic() - began
    for _ in range(20):
        fleet.ask(node, queries())
    return took_s, check_true_age(fleet, node)


def check_never_short(fleet, node, queries, scene, tries):
    """Ask round points up to 150 km away. Return how many were exact, and how many refused."""
    outcomes = Counter()
    for _ in range(tries):
        spot = scene.step(fleet.position(node), 150_000 * scene.random.random() ** 2)
        try:
            fleet.ask(node, queries() | {"near": {"lat": spot.lat, "lon": spot.lon}})
            outcomes["exact"] += 1
        except Refused as refusal:
            assert (refusal.status, refusal.slug) == (422, "beyond-atlas"), refusal
            outcomes["refused"] += 1
    return outcomes["exact"], outcomes["refused"]


def check_the_named_command_helps(fleet, node, far):
    """A query round `far` is refused with a command, after which it is answered."""
    query = RESTAURANTS | {"near": {"lat": far.lat, "lon": far.lon}, "within_m": 2000}
    try:
        fleet.ask(node, query)
    except Refused as refusal:
        assert (refusal.status, refusal.slug) == (422, "beyond-atlas"), refusal
        detail = refusal.problem["detail"]
    else:
        raise AssertionError("a query beyond the atlas was answered")
    command = re.search(r"kdp (atlas add.*)", detail)
    assert command, detail
    words = shlex.split(command[1].replace("LAT,LON", f"{far.lat},{far.lon}"))
    done = invoke("--home", fleet.homes[node].path, *words)
    assert done.exit_code == 0, done.output
    return len(fleet.ask(node, query)["features"])


def newcomer_s(fleet, position):
    """Return how long a new device took, from the moment that it listened to an exact answer."""
    node = fleet.enrol(position)
    fleet.fork(node, position)
    began = time.monotonic()
    fleet.ask(node)
    return time.monotonic() - began


def check_damaged_tiles(fleet, node, queries):
    """Spoil a stopped node's largest tiles in three ways. Return how long it took to mend them."""
    fleet.stop([node])
    parts = sorted(
        (fleet.homes[node].path / "atlas").glob("*.part"), key=lambda p: p.stat().st_size
    )
    whole = {path: path.read_bytes() for path in parts[-3:]}
    flipped, cut, removed = whole
    data = bytearray(whole[flipped])
    data[len(data) // 2] ^= 1
    flipped.write_bytes(data)
    cut.write_bytes(whole[cut][:-1])
    removed.unlink()

    def mended():
        try:  # Meanwhile an answer may be refused, but never wrong.
            fleet.ask(node, queries() | {"within_m": 50_000})
        except Refused:
            return False
        return all(path.exists() and path.read_bytes() == data for path, data in whole.items())

    began = time.monotonic()
    fleet.fork(node)
    wait_for(mended)
    return time.monotonic() - began


def check_too_few(fleet, queries, far):
    """Leave k − 1 of k nodes. They answer from what they have, and ask the provider nothing new."""
    k = fleet.status(0)["k"]
    fleet.stop(fleet.live[k - 1 :])
    wait_for(lambda: all(fleet.status(node)["hidden_among"] == k - 1 for node in fleet.live), 60)
    for node in fleet.live:
        fleet.ask(node, queries())
        check_true_age(fleet, node)
    traveller, before = fleet.live[-1], check_provider_log(fleet)[0]
    home = fleet.position(traveller)
    fleet.move(traveller, far)
    try:
        fleet.ask(traveller)
    except Refused as refusal:
        assert refusal.slug == "beyond-atlas" and f"need {k} peers" in str(refusal), refusal
    else:
        raise AssertionError("below k, a device got the tiles of a new region")
    assert check_provider_log(fleet)[0] == before, "below k, a new square was fetched"
    fleet.move(traveller, home)
    return len(fleet.live)
