"""The paper's mechanism, and its attacker."""

from collections.abc import Sequence

import numpy as np
from scipy.special import expit

from kdpnode.geometry.noise import scale_m
from kdpnode.lab.system import Facts, Floats, Sighting, Spots, System, only
from kdpnode.privacy.mechanism import MechanismContext
from kdpnode.privacy.paper import Paper

RADIUS_STEP_M = 100.0  # What a probe's radius is rounded up to.
_LEAST = 1e-9


class Kdp(System):
    """The attacker trilaterates.

    A probe is centred on a stand-in and reaches just past its noise point's margin. Its radius so
    gives the way from the stand-in to a point near the asker, to within 100 m, and there are k.
    """

    name, shares_ring = "paper", True

    def mechanism(self, context: MechanismContext) -> Paper:
        return Paper(context)

    def weigh(self, facts: Facts, seen: Sighting, earlier: Sequence[Sighting]) -> Floats:
        scale = scale_m(self.settings.privacy_radius_m / 2)  # Equation 11, in most cells.
        centres = [probe.centre for probe in seen.probes]
        gaps_m = np.array([[probe.radius_m] for probe in seen.probes])
        gaps_m -= self.settings.least_probe_m() + RADIUS_STEP_M / 2
        # Nobody farther than the noise can reach is worth working out.
        near = facts.positions.distances_m(centres[gaps_m.argmin()]) < gaps_m.min() + 40 * scale
        spots = [facts.positions.points[user] for user in np.flatnonzero(near)]
        weights = np.full(len(facts.ids), (len(centres) + 1) * np.log(_LEAST))
        if spots:
            apart_m = Spots(spots).table_m(centres)
            # The noise along the line to the stand-in is near enough logistic. Across it, the
            # noise only lengthens the gap.
            miss_m = np.abs(gaps_m - np.hypot(apart_m, 2 * scale))
            inner, outer = (RADIUS_STEP_M / 2 - miss_m), (-RADIUS_STEP_M / 2 - miss_m)
            weights[near] = np.log(expit(inner / scale) - expit(outer / scale) + _LEAST).sum(axis=0)
            # The asker is never a stand-in, though it may share a spot with some.
            there = apart_m < 1e-3
            crowds = (there * there.sum(axis=1, keepdims=True)).max(axis=0)
            weights[near] += only(~there.any(axis=0) | (crowds > there.sum(axis=0)))
        return weights
