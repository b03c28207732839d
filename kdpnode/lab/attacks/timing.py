"""Name the asker of each query among those who are online, while users come and go.

Each attacker follows one series of queries with one filter. It returns weights shaped
(hours, users), and an hour's weights use nothing from later hours.
"""

from math import log
from typing import NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

from kdpnode.geometry.sphere import Box
from kdpnode.lab.system import RULED_OUT, Facts, Floats

Flags: TypeAlias = NDArray[np.bool_]


class Observed(NamedTuple):
    """What the attackers saw of one series in one hour."""

    requests: list[tuple[int, Box]]  # The provider's that had the filter, with their senders.
    senders: list[int]  # Whose frames to a head had the filter, in order of arrival.
    # Who sent a head anything just after the instant of the query, if there was one, and for what
    # share of all instants that would have been so.
    stirred: dict[int, float]


class Known(NamedTuple):
    """What the attackers know beforehand."""

    facts: list[Facts]
    would_ask: Flags  # When each user would ask, if it had the series' habit.
    would_fetch: list[list[frozenset[Box]]]  # What each would have fetched, hour by hour.


def by_provider(seen: list[Observed], known: Known) -> Floats:
    """Count against each user the hours in which the provider's log would have been different."""
    asked = np.array([bool(hour.requests) for hour in seen])
    misfits = 1.0 * (known.would_ask != asked[:, None])
    for hour in np.flatnonzero(asked):
        facts, requests = known.facts[hour], seen[hour].requests
        misfits[hour] += facts.heads != requests[0][0]
        boxes = frozenset(box for _, box in requests)
        misfits[hour] += [boxes != needed for needed in known.would_fetch[hour]]
    # Until the filter has shown, the log says nothing: a silent one fits any asker.
    return np.asarray(-misfits.cumsum(axis=0) * asked.cumsum().astype(bool)[:, None])


def by_heads(seen: list[Observed], known: Known) -> Floats:
    """The first to mention the filter to a head is not passing it on."""
    weights = np.zeros(known.would_ask.shape)
    for hour, each in enumerate(seen):
        weights[hour, each.senders[:1]] += 1
    return weights.cumsum(axis=0)


def by_instants(seen: list[Observed], known: Known) -> Floats:
    """Name whose traffic has coincided with most queries, least by chance. This reads no frame."""
    weights = np.zeros(known.would_ask.shape)
    for hour, each in enumerate(seen):
        for user, share in each.stirred.items():
            weights[hour, user] = -RULED_OUT - log(share)
    return weights.cumsum(axis=0)


def together(seen: list[Observed], known: Known) -> Floats:
    """Surer evidence outweighs any amount of the rest."""
    surest = (3 * len(seen) + 1) * by_heads(seen, known) + by_provider(seen, known)
    instants = by_instants(seen, known)
    return np.asarray(surest + instants / (1 + instants.max(axis=1, keepdims=True)))


ATTACKERS = {
    "the provider": by_provider,
    "all heads": by_heads,
    "all heads, told each instant": by_instants,
    "all heads and the provider": together,
}
