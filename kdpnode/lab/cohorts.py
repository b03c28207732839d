"""The default mechanism, and an attacker that looks for ways in which it singles a member out."""

from collections.abc import Sequence
from functools import lru_cache
from itertools import pairwise

import numpy as np
from numpy.typing import NDArray

from kdpnode.geometry.sphere import Disc
from kdpnode.lab.nagdp import RADIUS_STEP_M
from kdpnode.lab.system import Facts, Floats, Sighting, System, only
from kdpnode.privacy.cohort import Cohort
from kdpnode.privacy.mechanism import MechanismContext

HINT = float(np.log(20))  # The odds in favour of a member at whom an oddity points.


class Cohorts(System):
    """The attacker finds the cohort whose anchors the probes cover, and then looks for oddities.

    It knows the code, so it knows what a query that is the same for all members looks like: one
    probe for each anchor, and one sorted burst of tiles. Whatever differs points at a member.
    """

    name, rings = "cohort", "cohort"

    def mechanism(self, context: MechanismContext) -> Cohort:
        return Cohort(context)

    def weigh(self, facts: Facts, seen: Sighting, earlier: Sequence[Sighting]) -> Floats:
        fits = np.array(
            [_fits(facts, probe, self.settings.least_probe_m()) for probe in seen.probes]
        )
        covered = np.asarray(fits.any(axis=0))
        head = max(set(facts.heads.tolist()), key=lambda h: covered[facts.heads == h].mean())
        members = facts.heads == head
        hints = [members & ~covered, members & _in_first_burst(facts, seen)]
        if seen.probes != sorted(seen.probes):
            hints.append(members & fits[0 if seen.probes[1:] == sorted(seen.probes[1:]) else -1])
        for probe, fitted in zip(seen.probes, fits, strict=True):
            if not (members & fitted).any():
                apart_m = np.where(members, facts.positions.distances_m(probe.centre), np.inf)
                hints.append(apart_m == apart_m.min())
        return np.asarray(only(members) + HINT * np.sum(hints, axis=0))


@lru_cache(maxsize=4096)  # One cohort's askers share their probes.
def _fits(facts: Facts, probe: Disc, least_m: float) -> NDArray[np.bool_]:
    """Return whose anchor the probe is just wide enough for."""
    spare_m = probe.radius_m - least_m - facts.anchors.distances_m(probe.centre)
    return (spare_m > -0.01) & (spare_m < RADIUS_STEP_M + 0.01)


def _in_first_burst(facts: Facts, seen: Sighting) -> NDArray[np.bool_]:
    """Return whose anchor lies in the tiles that were sent ahead of the rest, if any were."""
    breaks = [
        index
        for index, ((at, box), (next_at, next_box)) in enumerate(pairwise(seen.requests), 1)
        if next_at > at or next_box < box
    ]
    if not breaks:
        return np.zeros(len(facts.ids), dtype=bool)
    boxes = [box for _, box in seen.requests[: breaks[0]]]
    return np.array(
        [
            any(b.south <= p.lat <= b.north and b.west <= p.lon <= b.east for b in boxes)
            for p in facts.anchors.points
        ]
    )
