"""A system under test: a mechanism, and the attacker that the lab sets against it.

An attacker is given `Facts` and `Sighting`s, and nothing else. Neither says who asked.
"""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from typing import ClassVar, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

from kdpnode.geometry.places import unit_vectors
from kdpnode.geometry.sphere import EARTH_RADIUS_M, Box, Disc, Point
from kdpnode.identity import charter
from kdpnode.lab.settings import Settings
from kdpnode.privacy.mechanism import Mechanism, MechanismContext

Floats: TypeAlias = NDArray[np.float64]

# The weight of what a model rules out. Not zero, so that one query made during a repair cannot
# clear the real asker for good.
RULED_OUT = float(np.log(1e-6))


class Spots:
    """One point for each user."""

    def __init__(self, points: Sequence[Point]) -> None:
        self.points = list(points)
        self._vectors = unit_vectors(points)

    def distances_m(self, point: Point) -> Floats:
        return np.asarray(self.table_m([point])[0])

    def table_m(self, points: Sequence[Point]) -> Floats:
        """Return a row of distances for each point."""
        gaps = self._vectors[:, None] - unit_vectors(points)[:, :, None]
        chords = np.sqrt(np.einsum("ijk,ijk->jk", gaps, gaps))
        return np.asarray(2 * EARTH_RADIUS_M * np.arcsin(np.minimum(chords / 2, 1)))


@dataclass(frozen=True, eq=False)
class Facts:
    """All that is true of the users in one hour, except who asked. Users are indices."""

    ids: list[bytes]
    positions: Spots
    anchors: Spots
    heads: NDArray[np.int_]  # The user who would ask the provider for each user.


class Sighting(NamedTuple):
    """The provider's side of one query, and its probes."""

    hour: int
    sender: int
    probes: list[Disc]
    requests: list[tuple[float, Box]]  # When each tile was asked for, in order of arrival.


class System(ABC):
    name: ClassVar[str]
    # The rings that its nodes keep: the place ring alone, or the cohort ring as well.
    rings: ClassVar[charter.Mechanism] = "paper"
    # Whether it shows the position itself and leaves the ring alone. Such systems take turns in
    # one network, which saves simulating the same moves for each.
    shares_ring: ClassVar[bool] = False

    def __init__(self, settings: Settings) -> None:
        self.settings = settings

    @abstractmethod
    def mechanism(self, context: MechanismContext) -> Mechanism:
        """Make one node's mechanism."""

    @abstractmethod
    def weigh(self, facts: Facts, seen: Sighting, earlier: Sequence[Sighting]) -> Floats:
        """Return for each user the log-likelihood of `seen`, up to a constant, had it asked.

        `earlier` are the same asker's sightings so far. The lab adds the hours up, and weighs the
        sender's address itself.
        """


def only(possible: NDArray[np.bool_]) -> Floats:
    return np.where(possible, 0.0, RULED_OUT)
