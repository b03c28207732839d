"""A mechanism and its attacker, from outside the package: report only a square of a fixed grid.

Run it from this folder: kdp lab run --data synthetic --mechanism grid_cloak:GridCloak --out out
"""

import numpy as np

from kdpnode.geometry.sphere import METRES_PER_DEGREE, Point
from kdpnode.lab.system import System, only
from kdpnode.privacy.paper import Paper
from kdpnode.wire.queries import NoisePoint

SIDE_DEGREES = 0.02


def square_of(position):
    return Point(*(round(d / SIDE_DEGREES) * SIDE_DEGREES for d in (position.lat, position.lon)))


class Squares(Paper):
    async def group(self, position):
        # The margin says how far from the point the asker can be, which keeps answers exact.
        margin_m = SIDE_DEGREES * METRES_PER_DEGREE / 2**0.5
        return (NoisePoint(square_of(position), margin_m, None),)


class GridCloak(System):
    name = "grid"
    shares_ring = True

    def mechanism(self, context):
        return Squares(context)

    def weigh(self, facts, seen, earlier):
        square = seen.probes[0].centre
        return only(np.array([square_of(point) == square for point in facts.positions.points]))
