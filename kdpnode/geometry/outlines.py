"""Measure many shapes at once, or one with very many vertices.

An outline is an array with one column a vertex, and an edge from each to the next in its path.
Most edges are so short that the straight line through the Earth is as good as the true edge. The
others are measured as `shapes` does it, and only if they may be the nearest.
"""

from collections import Counter
from collections.abc import Iterable
from itertools import accumulate, chain

import numpy as np

from kdpnode.geometry.features import Geometry
from kdpnode.geometry.shapes import distance_to_edges_m, parts_of
from kdpnode.geometry.sphere import EARTH_RADIUS_M, Point
from kdpnode.geometry.vectors import Floats, Indices, arcs_m, dots, unit_vector, unit_vectors

# An outline's rows. The first three are the unit vector.
LON, LAT = 3, 4
LINKED = 5  # 1 if an edge starts here, and 0 at the end of a path.
SAG_M = 6  # The most that the edge strays from the straight line.
RING = 7  # 0 outside polygons. Else the polygon's number times _RINGS, plus the hole's number.

STRAIGHT_M = 0.0005  # An edge that sags less counts as straight.
_RINGS = 1 << 24


def outlines_of(geometries: Iterable[Geometry]) -> tuple[Floats, list[int]]:
    """Return all their outlines side by side, and where each starts and the last ends."""
    coordinates, lengths, rings, starts = [], [], [], [0]
    for geometry in geometries:
        vertices = 0
        for number, part in enumerate(parts_of(geometry), 1):
            for hole, path in enumerate(part.paths):
                lengths.append(len(path))
                rings.append(number * _RINGS + hole if part.filled else 0)
                vertices += len(path)
                coordinates.append(np.fromiter(chain.from_iterable(path), float))
        starts.append(starts[-1] + vertices)
    lons, lats = np.concatenate(coordinates).reshape(-1, 2).T
    linked = np.ones(len(lons))
    linked[np.cumsum(lengths) - 1] = 0
    sags = sags_m(np.array([lons, lats, np.roll(lons, -1), np.roll(lats, -1)])) * linked
    table = np.vstack(
        [unit_vectors(lons, lats), lons, lats, linked, sags, np.repeat(rings, lengths)]
    )
    return table, starts


def sags_m(edges: Floats) -> Floats:
    """Bound how far edges stray from their chords: an eighth of the second derivative.

    The four rows are the longitude and latitude of the edges' starts, then of their ends.
    """
    east, north, widest = _spans(edges)
    return (north * (north + 2 * east) + widest * east * east) * (EARTH_RADIUS_M / 8)


def longest_m(edges: Floats) -> Floats:
    """Bound the edges' lengths from above."""
    east, north, widest = _spans(edges)
    return np.asarray(EARTH_RADIUS_M * np.hypot(north, widest * east))


def _spans(edges: Floats) -> tuple[Floats, Floats, Floats]:
    x1, y1, x2, y2 = np.radians(edges)
    return abs(x2 - x1), abs(y2 - y1), np.cos(np.clip(0, np.minimum(y1, y2), np.maximum(y1, y2)))


def side_by_side(outlines: list[Floats]) -> tuple[Floats, Indices]:
    """Return one array, and each outline's first column in it."""
    starts = np.array([0, *accumulate(outline.shape[1] for outline in outlines[:-1])])
    return np.concatenate(outlines, axis=1) if len(outlines) > 1 else outlines[0], starts


def edge_steps(outline: Floats) -> Floats:
    """Return the straight line from each vertex to the next, or nothing at a path's end."""
    steps = np.zeros((3, outline.shape[1]))
    np.subtract(outline[:3, 1:], outline[:3, :-1], out=steps[:, :-1])
    steps *= outline[LINKED]
    return steps


def project(offsets: Floats, steps: Floats) -> tuple[Floats, Floats]:
    """Return how far along each step an offset from its start is nearest, and the gap squared."""
    shares = np.minimum(np.maximum(dots(offsets, steps) / (dots(steps, steps) + 1e-40), 0.0), 1.0)
    gaps = offsets - shares * steps
    return shares, dots(gaps, gaps)


def distances_to_edges_m(point: Point, outline: Floats, starts: Indices) -> Floats:
    """Return the distance to each shape's nearest edge, given the shapes' first columns."""
    lengths_m = arcs_m(project(unit_vector(point) - outline[:3], edge_steps(outline))[1])
    curved = (outline[SAG_M] > STRAIGHT_M).nonzero()[0]
    if len(curved):
        shapes, slack_m = starts.searchsorted(curved, "right") - 1, 2 * outline[SAG_M, curved]
        least_m = lengths_m[curved] - slack_m
        lengths_m[curved] += slack_m
        doubtful = least_m <= np.minimum.reduceat(lengths_m, starts)[shapes]
        for at in curved[doubtful].tolist():
            (x1, x2), (y1, y2) = outline[LON : LAT + 1, at : at + 2].tolist()
            lengths_m[at] = distance_to_edges_m(point, [((x1, y1), (x2, y2))])
    return np.minimum.reduceat(lengths_m, starts)


def nearest_vector(point: Point, outline: Floats) -> Floats:
    """Return the outline's nearest point, closely enough to give a direction."""
    steps = edge_steps(outline)
    shares, gaps = project(unit_vector(point) - outline[:3], steps)
    at = gaps.argmin()
    return np.asarray(outline[:3, at] + shares[at] * steps[:, at])


def encloses(outline: Floats, lon: float, lat: float) -> bool:
    """Say whether one shape's polygons hold a point, by counting the crossings to its east."""
    above = outline[LAT] > lat
    at = (above[:-1] != above[1:]).nonzero()[0]
    (x1, y1, linked, _, rings), (x2, y2) = outline[LON:, at], outline[LON : LAT + 1, at + 1]
    crossed = rings[(linked * rings > 0) & (lon < x1 + (lat - y1) * (x2 - x1) / (y2 - y1))]
    odd = [int(ring) for ring, crossings in Counter(crossed.tolist()).items() if crossings % 2]
    holed = {ring - ring % _RINGS for ring in odd if ring % _RINGS}
    return any(ring % _RINGS == 0 and ring not in holed for ring in odd)
