"""A made-up town with every kind of place that has been lost or doubled on its way to an answer."""

import random

from kdpnode.geometry.grid import Square
from kdpnode.geometry.sphere import Point

SQUARE = Square.at(Point(60.17, 24.94), 12)
# Each of these is asked of the server apart, so that all borders between them are tried.
QUARTERS = SQUARE.children()
CENTRE = SQUARE.centre


def town(size, seed=0):
    """Return GeoJSON features, each with a `ref` of its own. `size` of them are plain points."""
    rng, box = random.Random(seed), SQUARE.box
    x0, y0 = CENTRE.lon, CENTRE.lat

    def spot():
        return [rng.uniform(box.west, box.east), rng.uniform(box.south, box.north)]

    def ring(half):
        corners = (-1, -1), (1, -1), (1, 1), (-1, 1), (-1, -1)
        return [[x0 + 2 * half * x, y0 + half * y] for x, y in corners]

    points = [spot() for _ in range(size)]
    # Six printed decimals move some of these across a border.
    for gap in -4e-7, -1e-7, 0, 1e-7, 4e-7:
        points += [[x0 + gap, spot()[1]], [spot()[0], y0 + gap]]
    points += [[x0 + 0.01, y0 + 0.01]] * 12  # More than a page, and no box can part them.
    shapes = [("Point", point) for point in points]
    shapes += [("LineString", [spot(), spot()]) for _ in range(6)]
    shapes += [("Polygon", [ring(0.3)]), ("Polygon", [ring(0.02), ring(0.01)[::-1]])]
    return [
        {
            "type": "Feature",
            "id": ref // 6 if kind == "LineString" else ref + 10_000,  # A road's parts share one.
            "geometry": {"type": kind, "coordinates": coordinates},
            "properties": {
                "ref": ref,
                "kind": rng.choice(["cafe", "bank", "bar;cafe", "咖啡"]),
                "wheelchair": rng.random() < 0.5,
                "rating": rng.randint(1, 5),
            },
        }
        for ref, (kind, coordinates) in enumerate(shapes)
    ]


def for_mapserver(features):
    """Its layers hold one type of geometry, and it prints a boolean as a number."""
    return [
        f | {"properties": p | {"wheelchair": str(p["wheelchair"]).lower()}}
        for f in features
        for p in [f["properties"]]
        if f["geometry"]["type"] == "Point"
    ]
