"""What distances are measured from."""

from itertools import accumulate
from math import inf
from typing import Protocol

import numpy as np

from kdpnode.geometry.outlines import distances_to_edges_m, encloses
from kdpnode.geometry.sphere import Disc, Point
from kdpnode.geometry.vectors import Floats, Mask, distances_m, unit_vector
from kdpnode.search.coverage import Coverage, bounds_round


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

    def tiles_within(self, coverage: Coverage, radius_m: float) -> list[int]:
        return coverage.touching(bounds_round(self.point, radius_m))

    def missing(self, coverage: Coverage, numbers: list[int], radius_m: float) -> list[Disc]:
        if coverage.fills(bounds_round(self.point, radius_m), numbers):
            return []
        covered_m = coverage.covered_m(self.point, radius_m)
        return [] if covered_m == inf else [Disc(self.point, min(radius_m, covered_m + 1))]

    def to_centres_m(self, discs: Floats, radius_m: float) -> Floats:
        return distances_m(discs[:3], self._vector)

    def to_shapes_m(self, outlines: list[Floats], may_enclose: Mask) -> Floats:
        starts = np.array([0, *accumulate(outline.shape[1] for outline in outlines[:-1])])
        joined = np.concatenate(outlines, axis=1) if len(outlines) > 1 else outlines[0]
        lengths_m = distances_to_edges_m(self.point, joined, starts)
        for at in may_enclose.nonzero()[0].tolist():
            if encloses(outlines[at], self.point.lon, self.point.lat):
                lengths_m[at] = 0
        return lengths_m
