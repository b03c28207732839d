"""Name the asker of a series of linked queries, with attackers that suit any system.

Every attacker gives each user a weight for each query, adds the hours up, and names the heaviest,
at random among equals. A system's own attacker is one more, and can only raise its risk.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from kdpnode.errors import BadInput
from kdpnode.geometry.sphere import Point
from kdpnode.lab.system import Compared, Facts, Floats, Sighting, only

OWN = "the system's own"
BLIND = "a blind guess"
_CLOSE_M = 1.0  # Keeps the logarithm of a distance finite.


class Named(NamedTuple):
    """One attacker's marks, each shaped (hours, askers)."""

    chances: Floats
    without_sender: Floats
    errors_m: Floats


def suspects(weights: Floats) -> NDArray[np.intp]:
    return np.flatnonzero(weights >= weights.max() - 1e-6)


def chance(weights: Floats, asker: int) -> float:
    named = suspects(weights)
    return (asker in named) / len(named)


def generic_weights(facts: Facts, seen: Sighting) -> dict[str, Floats]:
    """An exact answer needs the asker inside what was asked for, so all start from that."""
    boxes, spots = [box for _, box in seen.requests], facts.positions
    inside = spots.in_any(boxes)
    centres = [probe.centre for probe in seen.probes]
    centres = centres or [Point((b.south + b.north) / 2, (b.west + b.east) / 2) for b in boxes]
    apart_m = spots.table_m(centres)
    if seen.probes:
        inside &= (apart_m <= [[probe.radius_m] for probe in seen.probes]).any(axis=0)
    middle = Point(*np.mean([(centre.lat, centre.lon) for centre in centres], axis=0).tolist())
    covered = only(inside)
    return {
        "inside every query": covered,
        "nearest to a probe": covered - np.log(apart_m.min(axis=0) + _CLOSE_M),
        "nearest to the probes' middle": covered - np.log(spots.distances_m(middle) + _CLOSE_M),
    }


def attack(
    system: Compared, hours: Sequence[Facts], series: Sequence[Sequence[Sighting]]
) -> dict[str, Named]:
    """Mark each attacker after every hour. Series n is user n's, which no attacker is told."""
    shape = len(series), len(hours[0].ids)
    totals, by_sender = {BLIND: np.zeros(shape)}, np.zeros(shape)
    marks: dict[str, Named] = {}
    for hour, facts in enumerate(hours):
        for asker, sightings in enumerate(series):
            for index, seen in enumerate(sightings):
                if seen.hour == hour:
                    for name, weights in _weights(system, facts, seen, sightings[:index]).items():
                        if name not in totals:
                            totals[name] = np.zeros(shape)
                        totals[name][asker] += weights
                    if seen.sender is not None:
                        by_sender[asker] += only(facts.heads == facts.heads[seen.sender])
            apart_m = facts.positions.distances_m(facts.positions.points[asker])
            for name, total in totals.items():
                if name not in marks:
                    marks[name] = Named(*np.zeros((3, len(hours), len(series))))
                weights = total[asker] + (name != BLIND) * by_sender[asker]
                marks[name].chances[hour, asker] = chance(weights, asker)
                marks[name].without_sender[hour, asker] = chance(total[asker], asker)
                marks[name].errors_m[hour, asker] = apart_m[suspects(weights)].mean()
    return marks


def _weights(
    system: Compared, facts: Facts, seen: Sighting, earlier: Sequence[Sighting]
) -> dict[str, Floats]:
    found = generic_weights(facts, seen)
    if (own := system.weigh(facts, seen, earlier)) is not None:
        own = np.asarray(own, dtype=float)
        if own.shape != (len(facts.ids),) or not (own < np.inf).all():
            raise BadInput(f"weigh of {system.name} must return one number for each user, not NaN")
        found[OWN] = np.maximum(own, -1e12)  # So that sums stay comparable.
    return found
