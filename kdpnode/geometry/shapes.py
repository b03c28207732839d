"""Measure GeoJSON geometries.

Edges are straight in longitude and latitude (RFC 7946, 3.1.1), as in a provider's box test. So
the nearest point of a feature within d metres lies in any box that holds that disc.
"""

from collections.abc import Iterable, Iterator
from heapq import heapify, heappop, heappush
from itertools import chain, pairwise
from math import asin, cos, pi, radians, sin, sqrt
from typing import Any, NamedTuple, TypeAlias

from kdpnode.errors import BadInput
from kdpnode.geometry.features import Geometry
from kdpnode.geometry.sphere import EARTH_RADIUS_M, Box, Disc, Point, distance_m, wrap_longitude

MAX_NESTING = 8  # Of geometry collections.

_ROUNDING_DEG = 1e-6  # Reprojected data overshoots the map's edge: 180.00000000000006.
_STRAIGHT_DEG = 1.0  # An edge this short is so like a great circle that it has one nearest point.
_BISECTIONS = 36  # Finds that point to within micrometres.

Vertex: TypeAlias = tuple[float, float]  # Longitude, latitude.
Edge: TypeAlias = tuple[Vertex, Vertex]


class Part(NamedTuple):
    """A point, a line, or the closed rings of one polygon."""

    paths: list[list[Vertex]]
    filled: bool = False

    def edges(self) -> Iterator[Edge]:
        for path in self.paths:
            yield from pairwise(path if len(path) > 1 else path * 2)

    def holds(self, vertex: Vertex) -> bool:
        if not self.filled:
            return False
        shell, *holes = self.paths
        return ring_holds(shell, vertex) and not any(ring_holds(hole, vertex) for hole in holes)

    def box(self) -> Box:
        lons, lats = zip(*chain(*self.paths), strict=True)
        return Box(min(lons), min(lats), max(lons), max(lats))


def bounding_box(geometry: Geometry) -> Box:
    """Return the least box that holds `geometry`. Raise `BadInput` if it is malformed or empty."""
    if vertex := _lone_vertex(geometry):
        return Box(*vertex, *vertex)
    boxes = [part.box() for part in parts_of(geometry)]
    return boxes[0] if len(boxes) == 1 else _union(boxes)


def bounding_disc(geometry: Geometry) -> Disc:
    """Return a disc that holds `geometry`. Raise `BadInput` if it is malformed or empty."""
    if vertex := _lone_vertex(geometry):
        return Disc(Point(vertex[1], vertex[0]), 0.0)
    boxes = [part.box() for part in parts_of(geometry)]
    # A shape that was cut at the antimeridian is narrow once its parts are side by side again.
    rejoined = [
        Box(b.west + 360, b.south, b.east + 360, b.north) if b.west < 0 else b for b in boxes
    ]
    box = min(_union(boxes), _union(rejoined), key=lambda b: b.east - b.west)
    centre = Point((box.south + box.north) / 2, wrap_longitude((box.west + box.east) / 2))
    if box.east - box.west > 180:  # The farthest point need no longer be a corner.
        return Disc(centre, pi * EARTH_RADIUS_M)
    corners = [Point(lat, wrap_longitude(box.west)) for lat in (box.south, box.north)]
    return Disc(centre, max(distance_m(centre, c) for c in corners) + 0.001)  # For rounding.


def distance_to_m(point: Point, geometry: Geometry) -> float:
    """Return the great-circle distance to the nearest part of `geometry`, 0 inside a polygon."""
    if vertex := _lone_vertex(geometry):
        return distance_m(point, Point(vertex[1], vertex[0]))
    parts = parts_of(geometry)
    if any(part.holds((point.lon, point.lat)) for part in parts):
        return 0.0
    return distance_to_edges_m(point, (edge for part in parts for edge in part.edges()))


def distance_to_edges_m(point: Point, edges: Iterable[Edge]) -> float:
    # Best first: only the few edges whose boxes are near enough get searched.
    queue = [(_haversine_floor(point, edge), edge) for edge in edges]
    heapify(queue)
    best = 1.0
    while queue and queue[0][0] < best:
        a, b = heappop(queue)[1]
        if max(abs(a[0] - b[0]), abs(a[1] - b[1])) > _STRAIGHT_DEG:
            middle = _along((a, b), 0.5)
            for half in (a, middle), (middle, b):
                heappush(queue, (_haversine_floor(point, half), half))
        else:
            candidates = a, b, _turning_point(point, (a, b))
            best = min(best, *(_haversine_floor(point, (v, v)) for v in candidates))
    return 2 * EARTH_RADIUS_M * asin(sqrt(best))


def touches(geometry: Geometry, box: Box) -> bool:
    """Say whether `geometry` meets `box`, edges included. An empty geometry meets nothing."""
    if vertex := _lone_vertex(geometry):
        return box.west <= vertex[0] <= box.east and box.south <= vertex[1] <= box.north
    return any(
        any(_meets(edge, box) for edge in part.edges()) or part.holds((box.west, box.south))
        for part in list(_parts(geometry))  # All of it is checked, even if the first part meets.
    )


def ring_holds(ring: list[Vertex], vertex: Vertex) -> bool:
    """Say whether `vertex` is inside a closed ring, by counting the crossings to its east."""
    x, y = vertex
    inside = False
    for (x1, y1), (x2, y2) in pairwise(ring):
        if (y1 > y) != (y2 > y) and x < x1 + (y - y1) * (x2 - x1) / (y2 - y1):
            inside = not inside
    return inside


def _lone_vertex(geometry: Any) -> Vertex | None:
    """Read a Point, the usual geometry, without building its parts."""
    if isinstance(geometry, dict) and geometry.get("type") == "Point":
        position = geometry.get("coordinates")
        return _vertex(position) if position else None
    return None


def parts_of(geometry: Geometry) -> list[Part]:
    """Raise `BadInput` if `geometry` is malformed or empty."""
    if parts := list(_parts(geometry)):
        return parts
    raise BadInput("a geometry has no coordinates")


def _parts(geometry: Any, depth: int = 0) -> Iterator[Part]:
    match geometry:
        case {"type": "Polygon", "coordinates": rings} if rings:
            paths = [_path(ring) for ring in _array(rings)]
            yield Part([p if p[0] == p[-1] else [*p, p[0]] for p in paths], filled=True)
        case {"type": "GeometryCollection", "geometries": members}:
            if depth == MAX_NESTING:
                raise BadInput(f"geometry collections may nest at most {MAX_NESTING} deep")
            for member in _array(members):
                yield from _parts(member, depth + 1)
        case {"coordinates": None | []}:  # RFC 7946 lets an empty array stand for no geometry.
            return
        case {"type": "Point", "coordinates": position}:
            yield Part([[_vertex(position)]])
        case {"type": "LineString", "coordinates": line}:
            yield Part([_path(line)])
        case {"type": "MultiPoint" | "MultiLineString" | "MultiPolygon" as kind, "coordinates": c}:
            for member in _array(c):
                yield from _parts({"type": kind.removeprefix("Multi"), "coordinates": member})
        case _:
            raise BadInput("a geometry needs one of GeoJSON's types, and its coordinates")


def _array(value: Any) -> list[Any] | tuple[Any, ...]:
    if isinstance(value, (list, tuple)):
        return value
    raise BadInput("a geometry's coordinates are not nested as its type requires")


def _path(positions: Any) -> list[Vertex]:
    if path := [_vertex(position) for position in _array(positions)]:
        return path
    raise BadInput("a polygon has an empty ring")


def _vertex(position: Any) -> Vertex:
    try:
        lon, lat = position[0], position[1]  # An altitude may follow.
        if type(lon) is not bool and type(lat) is not bool:
            if -180 <= lon <= 180 and -90 <= lat <= 90:
                return lon, lat
            if abs(lon) <= 180 + _ROUNDING_DEG and abs(lat) <= 90 + _ROUNDING_DEG:
                return max(-180, min(lon, 180)), max(-90, min(lat, 90))
    except (TypeError, LookupError):
        pass
    raise BadInput("a position must be a longitude within ±180, then a latitude within ±90")


def _union(boxes: list[Box]) -> Box:
    return Box(
        min(box.west for box in boxes),
        min(box.south for box in boxes),
        max(box.east for box in boxes),
        max(box.north for box in boxes),
    )


def _meets(edge: Edge, box: Box) -> bool:
    (x1, y1), (x2, y2) = edge
    if max(x1, x2) < box.west or min(x1, x2) > box.east:
        return False
    if max(y1, y2) < box.south or min(y1, y2) > box.north:
        return False
    # Now it misses only if all four corners are on one side of it.
    sides = [
        (x2 - x1) * (y - y1) - (y2 - y1) * (x - x1)
        for x in (box.west, box.east)
        for y in (box.south, box.north)
    ]
    return min(sides) <= 0 <= max(sides)


def _along(edge: Edge, share: float) -> Vertex:
    (x1, y1), (x2, y2) = edge
    return x1 + share * (x2 - x1), y1 + share * (y2 - y1)


def _haversine_floor(point: Point, edge: Edge) -> float:
    """Bound the haversine from `point` to `edge` from below. It is exact if the ends coincide."""
    (x1, y1), (x2, y2) = edge
    lat_gap = max(0.0, abs(point.lat - (y1 + y2) / 2) - abs(y2 - y1) / 2)
    lon_gap = max(0.0, abs(wrap_longitude(point.lon - (x1 + x2) / 2)) - abs(x2 - x1) / 2)
    shrink = cos(radians(point.lat)) * cos(radians(max(abs(y1), abs(y2))))
    return sin(radians(lat_gap) / 2) ** 2 + shrink * sin(radians(lon_gap) / 2) ** 2


def _turning_point(point: Point, edge: Edge) -> Vertex:
    """Return where the distance from `point` stops falling along `edge`, or else its start."""
    (x1, y1), (x2, y2) = edge
    lat_p = radians(point.lat)

    def falls(share: float) -> bool:  # The sign of the haversine's derivative.
        x, y = _along(edge, share)
        lat, apart = radians(y), radians(x - point.lon)
        northward = sin(lat - lat_p) - 2 * cos(lat_p) * sin(lat) * sin(apart / 2) ** 2
        eastward = cos(lat_p) * cos(lat) * sin(apart)
        return (y2 - y1) * northward + (x2 - x1) * eastward < 0

    low, high = 0.0, 1.0
    if falls(low) and not falls(high):
        for _ in range(_BISECTIONS):
            middle = (low + high) / 2
            low, high = (middle, high) if falls(middle) else (low, middle)
    return _along(edge, low)
