"""Cities of any size, made from a scene's places, and spots in them to ask from."""

from copy import copy
from itertools import cycle, islice

from msgspec.structs import replace

from kdpnode.geometry.sphere import Point, distance_m
from tests.support.fleet import RESTAURANTS
from tests.support.truth import Truth

SCATTER_M = 500
TOWN_M = 25_000


def city_of(scene, count):
    """Return `count` places: the scene's, and then copies of its points, scattered round them."""
    places = scene.random.sample(scene.places, len(scene.places))
    points = [place for place in places if place.geometry["type"] == "Point"]
    for number, place in enumerate(islice(cycle(points), max(0, count - len(places)))):
        lon, lat = place.geometry["coordinates"]
        spot = scene.step(Point(lat, lon), scene.random.uniform(0, SCATTER_M))
        geometry = {"type": "Point", "coordinates": [round(spot.lon, 7), round(spot.lat, 7)]}
        places.append(replace(place, id=f"{place.id}-{number}", geometry=geometry))
    return places[:count]


def middle(scene):
    """Return the devices' median position."""
    lats, lons = (sorted(getattr(spot, name) for spot in scene.spots) for name in ("lat", "lon"))
    return Point(lats[len(lats) // 2], lons[len(lons) // 2])


def inner(scene):
    """Return the scene without its outlying spots. An atlas in the middle covers the rest."""
    town, centre = copy(scene), middle(scene)
    town.spots = [spot for spot in scene.spots if distance_m(centre, spot) < TOWN_M]
    return town


def dense_and_sparse(scene, count):
    """Return the fifths of random spots that have the most restaurants near, and the fewest."""
    truth = Truth(scene.places)
    spots = sorted(
        (scene.anywhere() for _ in range(5 * count)),
        key=lambda spot: (truth.distances_m(RESTAURANTS["filter"], spot)[1] < 1000).sum(),
    )
    return {
        "dense": scene.random.sample(spots[-count:], count),
        "sparse": scene.random.sample(spots[:count], count),
    }
