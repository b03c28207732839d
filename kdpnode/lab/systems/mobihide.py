"""MobiHide (Ghinita et al., 2007): k users in a row in Hilbert order, as their bounding box."""

from collections.abc import Sequence
from functools import lru_cache

import numpy as np

from kdpnode.errors import Repairing
from kdpnode.geometry.sphere import Point, distance_m
from kdpnode.lab.system import RULED_OUT, Facts, Floats, Sighting, System
from kdpnode.overlay.keys import clockwise, key_before
from kdpnode.privacy.mechanism import MechanismContext
from kdpnode.privacy.paper import Paper
from kdpnode.privacy.rules import anchors_of
from kdpnode.privacy.search import Group
from kdpnode.privacy.utpp import place_key
from kdpnode.wire.queries import NoisePoint
from kdpnode.wire.rings import View


class Cloaking(Paper):
    async def group(self, position: Point) -> Group:
        k, own = self.context.charter().k, self._cluster()
        below = self.context.random.randrange(k)
        row, start, end = _in_order(own), own.start, own.end
        first = [peer for peer, _ in row].index(self.context.peers.me.id) - below
        while first < 0 or first + k > len(row):
            # Only a side that is still short is looked up.
            short_below, short_above = first < 0, first + k > len(row)
            owners = await self.ring.owners([key_before(start)] * short_below + [end] * short_above)
            if short_below:
                lower = owners[key_before(start)]
                added = _in_order(lower)
                row, start, first = added + row, lower.start, first + len(added)
            if short_above:
                upper = owners[end]
                row, end = row + _in_order(upper), upper.end
        window = row[first : first + k]
        if len(dict(window)) < k:  # The row has come round to itself, or a peer is on the move.
            raise Repairing(f"there are not {k} different peers in a row")
        centre, radius_m = box_round([anchor for _, anchor in window])
        return (NoisePoint(centre, radius_m + 1, None),)  # The asker may be right on a corner.


def _in_order(view: View) -> list[tuple[bytes, Point]]:
    members = sorted(view.members, key=lambda member: clockwise(view.start, member.key))
    return list(anchors_of(list(members)).items())


def box_round(points: Sequence[Point]) -> tuple[Point, float]:
    """Return the bounding box as a probe carries it: its centre, and the way to its corners."""
    lats, lons = [p.lat for p in points], [p.lon for p in points]
    centre = Point((min(lats) + max(lats)) / 2, (min(lons) + max(lons)) / 2)
    return centre, max(distance_m(centre, Point(lat, min(lons))) for lat in (min(lats), max(lats)))


class MobiHide(System):
    """The attacker finds the rows of k users that have this box. Each of their users may have."""

    name, shares_ring = "mobihide", True

    def mechanism(self, context: MechanismContext) -> Cloaking:
        return Cloaking(context)

    def weigh(self, facts: Facts, seen: Sighting, earlier: Sequence[Sighting]) -> Floats:
        rows = _rows_by_centre(facts, self.settings.k).get(seen.probes[0].centre, [])
        counts = np.bincount([user for row in rows for user in row], minlength=len(facts.ids))
        return np.log(np.maximum(counts, np.exp(RULED_OUT)))


@lru_cache(maxsize=1)
def _rows_by_centre(facts: Facts, k: int) -> dict[Point, list[list[int]]]:
    points = facts.positions.points
    order = sorted(range(len(points)), key=lambda user: place_key(points[user], facts.ids[user]))
    ring = order + order[: k - 1]
    rows: dict[Point, list[list[int]]] = {}
    for first in range(len(order)):
        row = ring[first : first + k]
        rows.setdefault(box_round([points[user] for user in row])[0], []).append(row)
    return rows
