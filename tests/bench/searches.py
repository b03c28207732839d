"""Time each kind of search in a made-up city of 350,000 places, at a real node's socket.

Each sample asks from another spot, and with another word where there is one. "First" is the first
query of its kind, which opens the tiles. "New" is a query that the node has not seen, once it has
served others of its kind, and is held to the target. "Again" repeats it. Times are median / 99th
percentile, until the reply is parsed. With --no-node, they are the search's own CPU time here.
"""

import tempfile
import time
from contextlib import contextmanager
from math import tau
from pathlib import Path
from random import Random

import msgspec
import psutil

from kdpnode.files.city import CENTRE
from kdpnode.geometry.features import Feature
from kdpnode.geometry.grid import squares_under
from kdpnode.geometry.shapes import bounding_box
from kdpnode.geometry.sphere import Disc, travel
from kdpnode.schema import Query
from tests.support.command import MIB, at_most, options, reporting, spread, verdict
from tests.support.fleet import Line
from tests.support.swarm import running_swarm
from tests.support.tiled import Tiled

RADIUS_M = 25_000
KINDS = {"restaurant": 12, "cafe": 4, "fast_food": 4, "bank": 4, "school": 8, "pharmacy": 1}
KINDS |= {f"kind_{letter}": 2.5 for letter in "abcdefghijklmnopqrstuvwxyz"}
SYLLABLES = [start + vowel for start in "bdfghjklmnprstv" for vowel in "aeiouä"]
REPLY_PLACES = 20_000  # A keeper asks for smaller squares above this.


def spot(random, radius_m=RADIUS_M):
    """Denser towards the centre."""
    return travel(CENTRE, random.uniform(0, tau), random.uniform(0, radius_m))


def word(random):
    return "".join(random.choices(SYLLABLES, k=random.randint(3, 4)))


def make_place(number, random):
    """A fifth are buildings, and a third have opening hours."""
    at = spot(random)
    corners = (
        [travel(at, tau * n / 6, 15) for n in (0, 1, 2, 3, 4, 5, 0)] if number % 5 == 0 else []
    )
    path = [[round(point.lon, 7), round(point.lat, 7)] for point in corners or [at]]
    geometry = {"type": "Polygon", "coordinates": [path]}
    if not corners:
        geometry = {"type": "Point", "coordinates": path[0]}
    [kind] = random.choices(list(KINDS), KINDS.values())
    properties = {"amenity": kind, "name": f"{word(random)} {word(random)}".title()}
    if number % 3 == 0:
        opens, closes, weekend = (
            random.randint(6, 11),
            random.randint(16, 23),
            random.randint(9, 12),
        )
        properties["opening_hours"] = (
            f"Mo-Fr {opens:02}:00-{closes}:30; Sa,Su {weekend:02}:00-18:00"
        )
    return Feature(id=f"n{number}", geometry=geometry, properties=properties)


def route(random):
    """A winding track of 50 km and 1,000 points, through the middle of the city."""
    bearing = random.uniform(0, tau)
    points = [travel(CENTRE, bearing + tau / 2, 23_000)]
    for _ in range(1000):
        points.append(travel(points[-1], bearing + random.gauss(0, 0.4), 50))
    return {
        "type": "LineString",
        "coordinates": [[round(p.lon, 6), round(p.lat, 6)] for p in points],
    }


def searches(places, random):
    """Return functions that each make a query of one kind."""

    def name():
        return random.choice(places).properties["name"].split()[0]

    def here(within_m=40_000, **query):
        at = spot(random, 15_000)
        return {"near": {"lat": at.lat, "lon": at.lon}, "within_m": within_m, **query}

    restaurants, pharmacies = {"amenity": "restaurant"}, {"amenity": "pharmacy"}
    return {
        "restaurants within 1 km": lambda: here(filter=restaurants, within_m=1000),
        "pharmacies within 1 km": lambda: here(filter=pharmacies, within_m=1000),
        "the nearest 5 restaurants": lambda: here(filter=restaurants, nearest=5),
        "the nearest 5 pharmacies": lambda: here(filter=pharmacies, nearest=5),
        "`food` within 1 km": lambda: here(text="food", within_m=1000),
        "a name within 1 km": lambda: here(text=name(), within_m=1000),
        "a name, anywhere in the city": lambda: here(text=name(), nearest=5),
        "a name with a typo, anywhere": lambda: here(text=name()[:-1] + "x", nearest=5),
        "`name~`, anywhere": lambda: here(where=[f"name~{name()[:5]}"], nearest=5),
        "restaurants open now within 1 km": lambda: here(
            filter=restaurants, open_at="now", within_m=1000
        ),
        "the nearest open pharmacy": lambda: here(
            text="pharmacy", open_at="2030-01-08T12:00", nearest=1
        ),
        "pharmacies within 500 m of a 50 km route": lambda: {
            "filter": pharmacies,
            "along": route(random),
            "within_m": 500,
        },
    }


@contextmanager
def at_socket(places, table):
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        collection = {"type": "FeatureCollection", "features": places}
        (folder / "places.geojson").write_bytes(msgspec.json.encode(collection))
        (folder / "devices.csv").write_text(f"lat,lon\n{CENTRE.lat},{CENTRE.lon}\n")
        files = "--places", folder / "places.geojson", "--devices", folder / "devices.csv"
        with running_swarm(folder / "swarm", *files, "-k", 1) as swarm:
            with swarm.client(0) as client:
                while client.atlas().layers[0].state != "complete":
                    time.sleep(1)
            node = psutil.Process(swarm.nodes[0]["pid"])
            cpu_s = sum(node.cpu_times()[:2])
            target = verdict("< 10 s", cpu_s < 10)
            table.add("the node's CPU to take them in", f"{cpu_s:.1f} s", "", "", target)
            line = Line(swarm.nodes[0]["socket"])

            def ask(query):
                body, began_at = msgspec.Raw(msgspec.json.encode(query)), time.perf_counter()
                line.send("POST", "/v1/query", body)
                msgspec.json.decode(line.receive())
                return time.perf_counter() - began_at

            yield ask
            memory = node.memory_info().rss / MIB
            table.add(
                "the node's RSS, as its own keeper",
                f"{memory:.0f} MiB",
                "",
                "",
                verdict("< 150 MiB", memory < 150),
            )


@contextmanager
def in_process(places, table):
    boxes = [(bounding_box(place.geometry), place) for place in places]
    waiting = [(square, boxes) for square in squares_under(Disc(CENTRE, 70_000), 9)]
    tiled, cut_s = Tiled(), 0.0
    while waiting:
        square, near = waiting.pop()
        edge = square.box
        near = [
            (box, place)
            for box, place in near
            if edge.west <= box.east and box.west <= edge.east
            if edge.south <= box.north and box.south <= edge.north
        ]
        if len(near) > REPLY_PLACES:
            waiting += [(child, near) for child in square.children()]
        else:
            began_at = time.process_time()
            tiled.add([place for _, place in near], square, fetched_at=len(tiled.tiles))
            cut_s += time.process_time() - began_at
    size = f"{len(tiled.tiles)} tiles, {sum(map(len, tiled.parts.values())) / MIB:.1f} MiB"
    table.add("cutting", f"{cut_s:.1f} s", size, "", "")

    def ask(body):
        query, began_at = msgspec.convert(body, Query), time.process_time()
        tiled.set.search(query, None, time.time())
        return time.process_time() - began_at

    yield ask


def main():
    parser = options(__doc__, limit_s=900)
    parser.add_argument("--count", type=int, default=350_000, help="of places")
    parser.add_argument("--samples", type=int, default=30)
    parser.add_argument("--no-node", action="store_true")
    args = parser.parse_args()
    random = Random(args.seed)
    places = [make_place(number, random) for number in range(args.count)]
    with (
        reporting(args, "search", "first", "new", "again", "target") as (_, table),
        (in_process if args.no_node else at_socket)(places, table) as ask,
    ):
        for name, make in searches(places, random).items():
            first_s, *_ = [ask(make()) for _ in range(args.samples)]
            new_s, again_s = [], []
            for query in (make() for _ in range(args.samples)):
                new_s.append(ask(query))
                again_s.append(ask(query))
            first = f"{1000 * first_s:.0f} ms"
            table.add(name, first, spread(new_s), spread(again_s), at_most(new_s, 0.02))


if __name__ == "__main__":
    main()
