"""Many points at once, as unit vectors: three rows, with one column a point."""

from math import cos, radians, sin
from typing import TypeAlias

import numpy as np
from numpy.typing import ArrayLike, NDArray

from kdpnode.geometry.sphere import EARTH_RADIUS_M, Point

Floats: TypeAlias = NDArray[np.float64]
Indices: TypeAlias = NDArray[np.intp]
Mask: TypeAlias = NDArray[np.bool_]

# numpy would convert a plain float at every call, which takes longer than a short array does.
_HALF, _ONE, _DIAMETER_M = map(np.array, (0.5, 1.0, 2 * EARTH_RADIUS_M))


def unit_vectors(lons: ArrayLike, lats: ArrayLike) -> Floats:
    lons, lats = np.radians(lons), np.radians(lats)
    outward = np.cos(lats)
    return np.array([outward * np.cos(lons), outward * np.sin(lons), np.sin(lats)])


def unit_vector(point: Point) -> Floats:
    lat, lon = radians(point.lat), radians(point.lon)
    return np.array((cos(lat) * cos(lon), cos(lat) * sin(lon), sin(lat)))[:, None]


def degrees_of(vectors: Floats) -> tuple[Floats, Floats]:
    """Return the longitudes and the latitudes."""
    x, y, z = vectors[:3]
    return np.degrees(np.arctan2(y, x)), np.degrees(np.arctan2(z, np.hypot(x, y)))


def point_of(vector: Floats) -> Point:
    lon, lat = degrees_of(vector)
    return Point(lat.item(), lon.item())


def bearings_deg(origin: Point, vectors: Floats) -> Floats:
    """Return the directions from `origin`, clockwise from north."""
    lon, lat = radians(origin.lon), radians(origin.lat)
    x, y, z = vectors[:3]
    east = y * cos(lon) - x * sin(lon)
    north = z * cos(lat) - sin(lat) * (x * cos(lon) + y * sin(lon))
    return np.asarray(np.degrees(np.arctan2(east, north)) % 360)


def dots(one: Floats, other: Floats) -> Floats:
    """Return the scalar products, column by column."""
    total: Floats = np.add.reduce(one * other)
    return total


def arcs_m(squared_chords: Floats) -> Floats:
    """Turn straight lines through the unit sphere into distances on the ground."""
    lengths_m: Floats = np.arcsin(np.minimum(np.sqrt(squared_chords) * _HALF, _ONE))
    lengths_m *= _DIAMETER_M
    return lengths_m


def distances_m(vectors: Floats, origin: Floats) -> Floats:
    offsets = vectors - origin
    return arcs_m(dots(offsets, offsets))
