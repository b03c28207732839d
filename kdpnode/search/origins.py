"""What distances are measured from."""

from math import inf
from typing import Protocol

from kdpnode.errors import BadInput
from kdpnode.geometry.outlines import distances_to_edges_m, encloses, side_by_side
from kdpnode.geometry.route import Route, read_route
from kdpnode.geometry.sphere import Disc, Point
from kdpnode.geometry.vectors import Floats, Mask, distances_m, unit_vector
from kdpnode.schema.queries import MAX_ROUTE_M, MAX_ROUTE_POINTS, Query
from kdpnode.search.coverage import Bounds, Coverage, bounds_round


class Origin(Protocol):
    def tiles_within(self, coverage: Coverage, radius_m: float) -> list[int]:
        """Return the held tiles that come this close, and perhaps a few more."""

    def missing(self, coverage: Coverage, numbers: list[int], radius_m: float) -> list[Disc]:
        """Return discs that just reach ground within the radius that no tile covers."""

    def to_centres_m(self, discs: Floats, radius_m: float) -> Floats:
        """Return the distances. That of a disc wholly beyond the radius may be infinite."""

    def to_shapes_m(self, outlines: list[Floats], may_enclose: Mask) -> Floats: ...


class Spot:
    """The device's position, or the point in a query's `near`."""

    def __init__(self, point: Point) -> None:
        self.point = point
        self._vector = unit_vector(point)
        self._bounds: dict[float, list[Bounds]] = {}

    def tiles_within(self, coverage: Coverage, radius_m: float) -> list[int]:
        return coverage.held.touching(self._bounds_within(radius_m))

    def missing(self, coverage: Coverage, numbers: list[int], radius_m: float) -> list[Disc]:
        if coverage.fills(self._bounds_within(radius_m), numbers):
            return []
        covered_m = coverage.covered_m(self.point, radius_m)
        return [] if covered_m == inf else [Disc(self.point, min(radius_m, covered_m + 1))]

    def to_centres_m(self, discs: Floats, radius_m: float) -> Floats:
        return distances_m(discs[:3], self._vector)

    def to_shapes_m(self, outlines: list[Floats], may_enclose: Mask) -> Floats:
        lengths_m = distances_to_edges_m(self.point, *side_by_side(outlines))
        for at in may_enclose.nonzero()[0].tolist():
            if encloses(outlines[at], self.point.lon, self.point.lat):
                lengths_m[at] = 0
        return lengths_m

    def _bounds_within(self, radius_m: float) -> list[Bounds]:
        if radius_m not in self._bounds:
            self._bounds[radius_m] = bounds_round(self.point, radius_m)
        return self._bounds[radius_m]


class Corridor:
    """The route in a query's `along`."""

    def __init__(self, route: Route) -> None:
        self.route = route

    def tiles_within(self, coverage: Coverage, radius_m: float) -> list[int]:
        discs = self.route.stretches
        area = [box for d in discs for box in bounds_round(d.centre, d.radius_m + radius_m)]
        return coverage.held.touching(area)

    def missing(self, coverage: Coverage, numbers: list[int], radius_m: float) -> list[Disc]:
        needed = []
        for number, stretch in enumerate(self.route.stretches):
            if coverage.covered_m(stretch.centre, stretch.radius_m + radius_m) == inf:
                continue
            for edge in self.route.edge_discs(number):
                covered_m = coverage.covered_m(edge.centre, edge.radius_m + radius_m)
                if covered_m < inf:
                    needed.append(Disc(edge.centre, covered_m + 1))
                    break
        return needed

    def to_centres_m(self, discs: Floats, radius_m: float) -> Floats:
        return self.route.to_points_m(discs[:3], radius_m + discs[3])[0]

    def to_shapes_m(self, outlines: list[Floats], may_enclose: Mask) -> Floats:
        lengths_m = self.route.to_edges_m(*side_by_side(outlines))
        # An area that the route never crosses holds all of a line or none of it.
        for at in (may_enclose & (lengths_m > 0)).nonzero()[0].tolist():
            if any(encloses(outlines[at], *start) for start in self.route.line_starts):
                lengths_m[at] = 0
        return lengths_m


def origin_of(query: Query, position: Point | None) -> Spot | Corridor:
    if query.along is not None:
        return Corridor(read_route(query.along, MAX_ROUTE_POINTS, MAX_ROUTE_M))
    point = Point(query.near.lat, query.near.lon) if query.near else position
    if point is None:
        raise BadInput("a query needs a position, near or along")
    return Spot(point)
