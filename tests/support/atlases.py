"""What the atlas's tests and drills share: made-up worlds, and ways to watch atlases fill."""

from collections import Counter
from math import tau
from random import Random

import trio

from kdpnode.files.city import CATEGORIES, make_city
from kdpnode.geometry.features import Feature
from kdpnode.geometry.sphere import Point, travel
from kdpnode.identity.layers import Layer
from kdpnode.sim.service import NAME

# Well inside one region, so that a city there has one set of keepers.
INLAND = Point(35.16, -40.8)
TOWN = make_city(0, INLAND)


def default_layer(fresh_s=3600, within_m=50_000):
    """Return a charter's `standing`, for periods that are cheap to simulate."""
    return (Layer(NAME, (), within_m, fresh_s),)


def place(name, point, /, **properties):
    geometry = {"type": "Point", "coordinates": [round(point.lon, 6), round(point.lat, 6)]}
    return Feature(id=name, geometry=geometry, properties=properties)


def scattered(centre, count, spread_m, seed=0):
    """Return places of the made-up city's kinds, denser towards the centre."""
    random, kinds, weights = Random(seed), list(CATEGORIES), list(CATEGORIES.values())
    return [
        place(
            f"s{seed}-{number}",
            travel(centre, random.uniform(0, tau), random.uniform(0, spread_m)),
            category=random.choices(kinds, weights)[0],
            name=f"Place {random.getrandbits(48):x}",
        )
        for number in range(count)
    ]


# Options for a network whose atlases have many small tiles.
DENSE = {"setup": {"places": scattered(INLAND, 6000, 14_000)}, "standing": default_layer(600, 1000)}


def cities(count):
    """Return centres that are far enough apart to share no region."""
    return [Point(-40 + 12 * (n // 4) + 0.3, -150 + 70 * (n % 4) + 1.7 * n) for n in range(count)]


def states(device):
    return [layer.state for layer in device.node.atlas_status().layers]


async def filled(sim, devices=None, within_s=120, step_s=0.25, done=("complete",)):
    """Return the virtual seconds that pass until every atlas has all that it is to hold."""
    began_at, waiting = trio.current_time(), list(devices or sim.live)
    while waiting := [d for d in waiting if not set(states(d)) <= set(done)]:
        late = trio.current_time() > began_at + within_s
        assert not late, f"{waiting} never filled: {waiting[0].node.atlas_status().layers}"
        await trio.sleep(step_s)
    return trio.current_time() - began_at


def keepers(sim):
    return [device for device in sim.live if device.node.atlas_status().keeper.regions]


def asked_boxes(requests):
    return Counter((request.selection, request.box) for request in requests)


def traffic(sim):
    """Return a counter that fills with the bytes that each device sends and is sent."""
    total = Counter()

    def tap(sender, receiver, frame):
        total.update({sim.at(sender): len(frame), sim.at(receiver): len(frame)})

    sim.network.taps.append(tap)
    return total


def downloaded(device):
    return device.node.counters["tile_bytes_received_total"]


def stored_bytes(device):
    files = device.folders["atlas"].files
    return sum(len(data) for name, data in files.items() if name.endswith(".part"))


def border(vertices, radius_m=30_000):
    ring = [travel(INLAND, -tau * n / vertices, radius_m + 40 * (n % 7)) for n in range(vertices)]
    coordinates = [[round(p.lon, 7), round(p.lat, 7)] for p in [*ring, ring[0]]]
    geometry = {"type": "Polygon", "coordinates": [coordinates]}
    return Feature(id="border", geometry=geometry, properties={"category": "border"})
