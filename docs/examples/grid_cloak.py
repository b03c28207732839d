"""A mechanism and its attacker, from outside the package: report only a square of a fixed grid.

Run it from this folder: kdp lab run --data synthetic --mechanism grid_cloak:GridCloak --out out
"""

from typing import ClassVar

import numpy as np

from kdpnode.geometry.sphere import METRES_PER_DEGREE, Point
from kdpnode.lab.system import System, only
from kdpnode.privacy.paper import Paper
from kdpnode.wire.queries import NoisePoint


def square_of(position, side_degrees):
    return Point(*(round(d / side_degrees) * side_degrees for d in (position.lat, position.lon)))


class Squares(Paper):
    def __init__(self, context, side_degrees):
        super().__init__(context)
        self.side_degrees = side_degrees

    async def group(self, position):
        # The margin says how far from the point the asker can be, which keeps answers exact.
        margin_m = self.side_degrees * METRES_PER_DEGREE / 2**0.5
        return (NoisePoint(square_of(position, self.side_degrees), margin_m, None),)


class GridCloak(System):
    name = "grid"
    shares_ring = True
    parameters: ClassVar = {"side_degrees": 0.02}

    def mechanism(self, context):
        return Squares(context, self.settings.parameters["side_degrees"])

    def weigh(self, facts, seen, earlier):
        side, square = self.settings.parameters["side_degrees"], seen.probes[0].centre
        return only(np.array([square_of(at, side) == square for at in facts.positions.points]))
