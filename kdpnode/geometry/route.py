"""Measure from a route to many points and shapes at once.

The route is cut into edges short enough to be straight, and those are grouped into stretches. A
point is first compared with the stretches' bounding discs, and then with the edges of the few
that may be nearest.
"""

from collections.abc import Iterator
from itertools import pairwise
from typing import Any

import numpy as np

from kdpnode.errors import BadInput
from kdpnode.geometry.outlines import LAT, LINKED, LON, STRAIGHT_M, longest_m, project, sags_m
from kdpnode.geometry.shapes import Vertex, parts_of
from kdpnode.geometry.sphere import EARTH_RADIUS_M, Disc, Point
from kdpnode.geometry.vectors import (
    Floats,
    Indices,
    arcs_m,
    degrees_of,
    distances_m,
    dots,
    unit_vectors,
)

MAX_LINES = 200

_MAX_EDGES = 100_000  # Only a route that winds round a pole needs more.
_AT_ONCE = 100_000  # Pairs of a point and a stretch or an edge. Bounds the memory used.
_SLACK_M = 1.0  # More than a scalar product's rounding makes of a distance.


def read_route(geojson: Any, max_points: int, max_m: float) -> "Route":
    """Read a GeoJSON line, or a feature or collection of lines."""
    lines = list(_lines(geojson))
    if not 0 < len(lines) <= MAX_LINES:
        raise BadInput(f"a route must have from 1 to {MAX_LINES} lines")
    if sum(len(line) for line in lines if isinstance(line, list)) > max_points:
        raise BadInput(f"a route may have at most {max_points:,} points; simplify it")
    paths = [parts_of({"type": "LineString", "coordinates": line})[0].paths[0] for line in lines]
    edges = [_edges(path) for path in paths]
    if sum(longest_m(each).sum() for each in edges) > max_m:
        raise BadInput(f"a route may be at most {max_m / 1000:.0f} km long; ask for it in parts")
    return Route(edges)


class Route:
    def __init__(self, lines: list[Floats]) -> None:
        self.line_starts: list[Vertex] = [(line.item(0, 0), line.item(1, 0)) for line in lines]
        lines = [_straightened(line) for line in lines]
        edges = np.concatenate(lines, axis=1)
        self._starts, ends = unit_vectors(*edges[:2]), unit_vectors(*edges[2:])
        self._steps = ends - self._starts
        self._lengths_m = arcs_m(dots(self._steps, self._steps))
        self._passed_m = self._lengths_m.cumsum() - self._lengths_m
        # One row a stretch, which stays in one line. A line's last edge fills up its last row.
        size = max(8, round(edges.shape[1] ** 0.5 / 3))
        bounds = np.cumsum([0, *(line.shape[1] for line in lines)]).tolist()
        self._members = np.concatenate(
            [
                np.minimum(np.arange(first, end, size)[:, None] + np.arange(size), end - 1)
                for first, end in pairwise(bounds)
            ]
        )
        vertices = np.concatenate([self._starts[:, self._members], ends[:, self._members]], axis=2)
        centres = vertices.min(axis=2) + vertices.max(axis=2)
        self._centres = centres / np.sqrt(dots(centres, centres))
        self._radii_m = distances_m(vertices, self._centres[:, :, None]).max(axis=1)
        self.stretches = _discs(self._centres, self._radii_m)
        self._stretch_starts = self._starts[:, self._members]
        self._stretch_steps = self._steps[:, self._members]

    def edge_discs(self, stretch: int) -> list[Disc]:
        edges = self._members[stretch]
        return _discs(
            self._starts[:, edges] + self._steps[:, edges] / 2, self._lengths_m[edges] / 2
        )

    def to_points_m(self, vectors: Floats, limits_m: Floats | None = None) -> tuple[Floats, Floats]:
        """Return each point's distance, and how far along the route it is.

        The distance of a point beyond its limit may be infinite.
        """
        count = vectors.shape[1]
        least, along_m = np.full(count, np.inf), np.zeros(count)
        for points, stretches in self._pairs(vectors, np.zeros(count), limits_m):
            offsets = vectors[:, points, None] - self._stretch_starts[:, stretches]
            shares, gaps = project(offsets, self._stretch_steps[:, stretches])
            pairs, best = np.arange(len(points)), gaps.argmin(axis=1)
            np.minimum.at(least, points, gaps[pairs, best])
            won = pairs[gaps[pairs, best] == least[points]][::-1]  # So that the earliest stays.
            edges = self._members[stretches[won], best[won]]
            along_m[points[won]] = (
                self._passed_m[edges] + shares[won, best[won]] * self._lengths_m[edges]
            )
        return np.where(least < np.inf, arcs_m(least), np.inf), along_m

    def to_edges_m(self, outline: Floats, starts: Indices) -> Floats:
        """Return the distance to each shape's nearest edge, given the shapes' first columns."""
        vertices_m = self.to_points_m(outline[:3])[0]
        best_m = np.minimum.reduceat(vertices_m, starts)
        at = outline[LINKED].nonzero()[0]
        shapes = starts.searchsorted(at, "right") - 1
        edges = np.vstack([outline[LON : LAT + 1, at], outline[LON : LAT + 1, at + 1]])
        ends_m = np.array([vertices_m[at], vertices_m[at + 1]])
        # Halve the edges that may come closer than any vertex, until they are straight.
        while len(shapes):
            hopeful = (ends_m.sum(axis=0) - longest_m(edges)) / 2 < best_m[shapes]
            straight = sags_m(edges) <= STRAIGHT_M
            ready, curved = hopeful & straight, hopeful & ~straight
            np.minimum.at(best_m, shapes[ready], self._to_straight_m(edges[:, ready]))
            edges, ends_m, shapes = edges[:, curved], ends_m[:, curved], shapes[curved]
            middles = (edges[:2] + edges[2:]) / 2
            middles_m = self.to_points_m(unit_vectors(*middles))[0]
            np.minimum.at(best_m, shapes, middles_m)
            edges = np.hstack([np.vstack([edges[:2], middles]), np.vstack([middles, edges[2:]])])
            ends_m = np.hstack([[ends_m[0], middles_m], [middles_m, ends_m[1]]])
            shapes = np.tile(shapes, 2)
        return best_m

    def _to_straight_m(self, edges: Floats) -> Floats:
        """Two straight edges cross, or else are nearest at an end. This tries the route's ends."""
        starts, ends = unit_vectors(*edges[:2]), unit_vectors(*edges[2:])
        least = np.full(edges.shape[1], 4.0)
        for items, stretches in self._pairs(starts, distances_m(starts, ends), None):
            up, step = starts[:, items, None], (ends - starts)[:, items, None]
            offsets, steps = (
                self._stretch_starts[:, stretches] - up,
                self._stretch_steps[:, stretches],
            )
            gaps = np.minimum(project(offsets, step)[1], project(offsets + steps, step)[1])
            left, other_left = np.cross(up, step, axis=0), np.cross(up, steps, axis=0)
            crossing = dots(left, offsets) * dots(left, offsets + steps) < 0
            crossing &= dots(other_left, offsets) * dots(other_left, offsets - step) < 0
            gaps[crossing & (gaps < 1e-6)] = 0  # Not at the antipodes.
            np.minimum.at(least, items, gaps.min(axis=1))
        return arcs_m(least)

    def _pairs(
        self, vectors: Floats, reaches_m: Floats, limits_m: Floats | None
    ) -> Iterator[tuple[Indices, Indices]]:
        """Pair each disc with the stretches that may be nearest to it."""
        block, radii_m = _AT_ONCE // len(self._radii_m) + 1, self._radii_m[:, None]
        for first in range(0, vectors.shape[1], block):
            some = slice(first, first + block)
            # Chords, which never differ by more than the arcs do.
            chords_m = np.sqrt(abs(2 - 2 * self._centres.T @ vectors[:, some])) * EARTH_RADIUS_M
            most_m = (chords_m + radii_m).min(axis=0)
            if limits_m is not None:
                most_m = np.minimum(most_m, limits_m[some])
            stretches, items = (chords_m - radii_m <= most_m + reaches_m[some] + _SLACK_M).nonzero()
            for start in range(0, len(items), step := _AT_ONCE // 8 // self._members.shape[1]):
                yield first + items[start : start + step], stretches[start : start + step]


def _lines(geojson: Any, depth: int = 0) -> Iterator[Any]:
    match geojson:
        case {"type": "LineString", "coordinates": line}:
            yield line
        case {"type": "MultiLineString", "coordinates": list(lines)}:
            yield from lines
        case {"type": "Feature", "geometry": geometry} if depth < 2:
            yield from _lines(geometry, 2)
        case {"type": "FeatureCollection", "features": list(features)} if depth < 1:
            for feature in features:
                yield from _lines(feature, 1)
        case _:
            raise BadInput(
                "a route must be a GeoJSON LineString or MultiLineString, or features of those"
            )


def _edges(path: list[Vertex]) -> Floats:
    """A recorded track does not stop at the antimeridian, so each edge goes the shorter way."""
    lons, lats = np.array(path if len(path) > 1 else path * 2, float).T
    east = (lons[1:] - lons[:-1] + 180) % 360 - 180
    return np.array([lons[:-1], lats[:-1], lons[:-1] + east, lats[1:]])


def _straightened(edges: Floats) -> Floats:
    pieces = np.sqrt(sags_m(edges) / STRAIGHT_M).astype(int) + 1
    if pieces.sum() > _MAX_EDGES:
        raise BadInput("a route winds too closely round a pole")
    of = np.repeat(np.arange(len(pieces)), pieces)
    step = (edges[2:] - edges[:2])[:, of] / pieces[of]
    starts = edges[:2, of] + step * (np.arange(len(of)) - (pieces.cumsum() - pieces)[of])
    return np.vstack([starts, starts + step])


def _discs(centres: Floats, radii_m: Floats) -> list[Disc]:
    rows = np.array([*degrees_of(centres), radii_m]).T.tolist()
    return [Disc(Point(lat, lon), radius_m) for lon, lat, radius_m in rows]
