"""Time each feature of one real daemon through the socket, the Python client and the command line.

The device moves to another spot before each sample. A third of the places are given opening hours
if they have none. Times are in ms: the first use of all, and then median / slowest.
Replies are parsed. Other tests judge what they hold.
"""

import tempfile
import time
from pathlib import Path
from statistics import mean, median

import msgspec
from msgspec.structs import replace

from kdpnode.client import Client
from kdpnode.client.queries import make_query
from kdpnode.schema import LayerRequest
from tests.bench.cities import inner, middle
from tests.bench.measures import command, timed
from tests.support.command import options, reporting
from tests.support.fleet import NEW_PLACE_M, RESTAURANTS, fleet_of
from tests.support.weather import weather_service

NOON = "2030-01-08T12:00"
ABROAD_M = 200_000  # Beyond the atlas, and all that the keepers hold.
AFTERMATH_S = 0.03  # The heads are busy with a move, on the same cores.
FLAGS = {"within_m": "--within={}m", "nearest": "--nearest={}", "open_at": "--open-at={}"}


def with_hours(scene):
    def hours():
        return f"Mo-Sa {scene.random.randint(6, 13):02}:00-{scene.random.randint(16, 23)}:30"

    return [
        replace(place, properties={"opening_hours": hours()} | place.properties)
        if number % 3 == 0
        else place
        for number, place in enumerate(scene.places)
    ]


def searches(scene):
    """Return functions that each give the terms and the options of a query of one kind."""
    names = [
        name for place in scene.places if 4 < len(name := place.properties.get("name", "")) < 40
    ]
    names = [name for name in names if name.replace(" ", "").isalpha()]

    def name():
        return scene.random.choice(names)

    def route():
        ends = scene.anywhere(), scene.anywhere()
        path = [
            [
                ends[0].lon + n / 200 * (ends[1].lon - ends[0].lon),
                ends[0].lat + n / 200 * (ends[1].lat - ends[0].lat),
            ]
            for n in range(201)
        ]
        return {"type": "LineString", "coordinates": path}

    restaurants, pharmacies = ["category=restaurant"], ["category=pharmacy"]
    return {
        "restaurants within 1 km": lambda: (restaurants, {}),
        "restaurants within 10 km": lambda: (restaurants, {"within_m": 10_000}),
        "everything within 5 km": lambda: ([], {"within_m": 5000}),
        "3 nearest pharmacies": lambda: (pharmacies, {"nearest": 3}),
        "100 nearest restaurants": lambda: (restaurants, {"nearest": 100}),
        "two conditions, 2 km": lambda: (["category=cafe|bank", "name=*"], {"within_m": 2000}),
        "a kind by a word, `food`": lambda: (["food"], {}),
        "a name, anywhere": lambda: ([name()], {"nearest": 5}),
        "a name with a wrong letter": lambda: ([name()[:-1] + "x"], {"nearest": 5}),
        "a part of a name": lambda: ([f"name~{name()[:4]}"], {"nearest": 5}),
        "3 nearest open restaurants": lambda: (restaurants, {"nearest": 3, "open_at": NOON}),
        "pharmacies along a route": lambda: (pharmacies, {"within_m": 500, "along": route()}),
        "nothing found": lambda: (["category=unheard-of"], {"nearest": 1}),
    }


def in_ms(times_s):
    return f"{1000 * median(times_s):.2f} / {1000 * max(times_s):.1f}" if times_s else ""


class Device:
    def __init__(self, fleet, node, scene, samples, table, folder):
        self.fleet, self.node, self.home = fleet, node, fleet.homes[node]
        self.scene, self.samples, self.table = scene, samples, table
        self.line, self.client = fleet.line(node), Client(self.home)
        self._route_file = Path(folder, "route.geojson")

    def move(self):
        self.fleet.move(self.node, self.scene.anywhere())
        self.await_atlas()
        time.sleep(AFTERMATH_S)

    def await_atlas(self):
        def done():
            status = self.client.status()
            return status.ready and all(each.state == "complete" for each in status.atlas.layers)

        while not done():
            time.sleep(0.005)

    def socket(self, method, path, body=None):
        reply = self.line.call(method, path, body)
        return msgspec.json.decode(reply) if reply.startswith(b"{") else reply

    def row(self, name, socket=None, client=None, words=None, *, found=lambda: ""):
        """Time each way in turn. Each is a function that prepares a call, and returns it."""
        columns = []
        for prepare, count in (socket, 1 + self.samples), (client, self.samples), (words, 3):
            columns.append([])
            for _ in range(count if prepare else 0):
                self.move()
                columns[-1].append(timed(prepare())[0])
        first = f"{1000 * columns[0].pop(0):.1f}" if socket else ""
        self.table.add(name, found(), first, *map(in_ms, columns))

    def search(self, name, make):
        sizes = []

        def at_socket():
            terms, given = make()
            query = make_query(None, *terms, **given)
            return lambda: sizes.append(len(self.socket("POST", "/v1/query", query)["features"]))

        def by_client():
            terms, given = make()
            return lambda: self.client.query(None, *terms, **given)

        def by_command():
            terms, given = make()
            words = [flag.format(given[key]) for key, flag in FLAGS.items() if key in given]
            if "along" in given:
                self._route_file.write_bytes(msgspec.json.encode(given["along"]))
                words.append(f"--along={self._route_file}")
            return lambda: command(self.home, "query", *words, "--", *terms)

        self.row(name, at_socket, by_client, by_command, found=lambda: f"{mean(sizes):.0f}")

    def call(self, name, path=None, method=None, words=None):
        self.row(
            name,
            path and (lambda: lambda: self.socket("GET", path)),
            method and (lambda: method),
            words and (lambda: lambda: command(self.home, *words.split())),
        )

    def wait(self, name, work, count):
        self.table.add(name, "", "", "", in_ms([timed(work)[0] for _ in range(count)]), "")


def measure_calls(device):
    client, here = device.client, middle(device.scene)
    box = f"{here.lon - 0.02},{here.lat - 0.02},{here.lon + 0.02},{here.lat + 0.02}"
    for form in ("geojson", "csv", "gpx"):
        device.call(f"restaurants as {form}", words=f"query category=restaurant --format={form}")
    device.call("categories", "/v1/categories", client.categories, "categories")
    device.call("the weather", "/v1/point", client.point, "weather")
    device.call("a page of OGC Features", f"/ogc/collections/places/items?limit=100&bbox={box}")
    device.call("status", "/v1/status", client.status, "status")
    device.call("the atlas's state", "/v1/atlas", client.atlas, "atlas")
    device.call("metrics", "/metrics")
    spot = device.scene.anywhere
    device.row(
        "a new position, stored",
        lambda: lambda: device.socket("PUT", "/v1/position", spot()),
        lambda: lambda: client.position(*msgspec.structs.astuple(spot())),
        lambda: lambda: command(device.home, "position", "{0.lat},{0.lon}".format(spot())),
    )


def measure_waits(device):
    fleet, node, scene, client = device.fleet, device.node, device.scene, device.client
    answers, waits_s = client.watch(RESTAURANTS["filter"]), []
    next(answers)
    for _ in range(device.samples):
        time.sleep(0.2)  # A watch sends at most ten answers a second.
        spot = scene.step(fleet.position(node), 100)
        waits_s.append(timed(lambda spot=spot: (fleet.move(node, spot), next(answers)))[0])
    answers.close()
    device.table.add("a step, until a watch answers", "", "", "", in_ms(waits_s), "")

    def move_and_ask(length_m):
        fleet.move(node, scene.step(middle(scene), length_m))
        fleet.ask(node)

    device.wait("a move of 5 km, until an answer", lambda: move_and_ask(NEW_PLACE_M), 5)
    area = LayerRequest(near=scene.step(middle(scene), ABROAD_M), within_m=10_000)
    device.wait(
        "a new area, until it is held", lambda: (client.add_layer(area), device.await_atlas()), 1
    )
    device.wait("a move of 200 km, until an answer", lambda: move_and_ask(ABROAD_M), 3)


def main():
    parser = options(__doc__, limit_s=900)
    parser.add_argument("--nodes", type=int, default=24, help="at least 20")
    parser.add_argument("--samples", type=int, default=10, help="the command gets 3")
    args = parser.parse_args()
    with (
        reporting(args, "feature", "places", "first", "socket", "client", "`kdp`") as (
            scene,
            table,
        ),
        weather_service("open-meteo") as sky,
        fleet_of(
            scene.homes(args.nodes), with_hours(scene), "--provider", f"sky=point:{sky.url}"
        ) as fleet,
        tempfile.TemporaryDirectory() as folder,
    ):
        fleet.run(node := fleet.enrol(middle(scene)), middle(scene))
        device = Device(fleet, node, inner(scene), args.samples, table, folder)
        for name, make in searches(scene).items():
            device.search(name, make)
        measure_calls(device)
        measure_waits(device)


if __name__ == "__main__":
    main()
