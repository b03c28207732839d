"""The plug-in interface: a system under test, and what its attackers are given.

An attacker is given `Facts` and `Sighting`s, and nothing else. Neither says who asked.
"""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from random import Random
from typing import ClassVar, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray
from scipy.spatial.distance import cdist

from kdpnode.geometry.features import Feature, Selection
from kdpnode.geometry.sphere import EARTH_RADIUS_M, Box, Disc, Point
from kdpnode.geometry.vectors import unit_vectors
from kdpnode.identity import charter
from kdpnode.lab.settings import Settings
from kdpnode.privacy.mechanism import Mechanism, MechanismContext
from kdpnode.providers.provider import Provider

Floats: TypeAlias = NDArray[np.float64]

# The weight of what a model rules out. Not zero, so that one query made during a repair cannot
# clear the real asker for good.
RULED_OUT = float(np.log(1e-6))


class Spots:
    """One point for each user."""

    def __init__(self, points: Sequence[Point]) -> None:
        self.points = list(points)
        self._vectors = np.ascontiguousarray(_unit_vectors(points))
        self._lats, self._lons = np.array([(point.lat, point.lon) for point in points]).T

    def in_any(self, boxes: Sequence[Box]) -> NDArray[np.bool_]:
        lats, lons, inside = self._lats, self._lons, np.zeros(len(self.points), dtype=bool)
        for b in boxes:
            inside |= (b.south <= lats) & (lats <= b.north) & (b.west <= lons) & (lons <= b.east)
        return inside

    def distances_m(self, point: Point) -> Floats:
        return np.asarray(self.table_m([point])[0])

    def table_m(self, points: Sequence[Point]) -> Floats:
        """Return a row of distances for each point."""
        chords = cdist(_unit_vectors(points), self._vectors)
        return np.asarray(2 * EARTH_RADIUS_M * np.arcsin(np.minimum(chords / 2, 1)))


def _unit_vectors(points: Sequence[Point]) -> Floats:
    return unit_vectors([point.lon for point in points], [point.lat for point in points]).T


@dataclass(frozen=True, eq=False)
class Facts:
    """All that is true of the users in one hour, except who asked. Users are indices."""

    ids: list[bytes]
    positions: Spots
    anchors: Spots
    heads: NDArray[np.int_]  # Each user's head, on the ring that the system's `rings` names.


class Sighting(NamedTuple):
    """One query that reached the provider."""

    hour: int
    sender: int | None  # The user whose address the provider saw, if any.
    probes: list[Disc]
    requests: list[tuple[float, Box]]  # When each box was asked for, in order of arrival.


class Compared(ABC):
    """What systems with and without peers have in common."""

    name: ClassVar[str]
    # Its own settings, with their defaults. `--set` changes and sweeps them.
    parameters: ClassVar[Mapping[str, float]] = {}
    # The rings that its nodes keep: the place ring alone, or the cohort ring as well.
    rings: ClassVar[charter.Mechanism] = "paper"
    # Whether it shows the position itself and leaves the ring alone. Such systems take turns in
    # one network, which saves simulating the same moves for each.
    shares_ring: ClassVar[bool] = False

    def __init__(self, settings: Settings) -> None:
        self.settings = settings.resolved(self.rings, self.parameters)

    def weigh(self, facts: Facts, seen: Sighting, earlier: Sequence[Sighting]) -> Floats | None:
        """Return for each user the log-likelihood of `seen`, up to a constant, had it asked.

        `earlier` are the same asker's sightings so far. The lab adds the hours up, and weighs the
        sender's address itself. The generic attackers run whether or not a system has this one.
        """
        return None


class System(Compared):
    """A mechanism that runs in the real node."""

    @abstractmethod
    def mechanism(self, context: MechanismContext) -> Mechanism:
        """Make one node's mechanism."""


class Client(ABC):
    """One device that has no peers. The provider does not learn its address."""

    async def keep_up(self, now_s: float) -> None:  # noqa: B027 (most have no upkeep)
        """Do what is due at this time of the experiment, whether or not anybody asks."""

    @abstractmethod
    async def ask(self, position: Point, selection: Selection, within_m: float) -> list[Feature]:
        """Return places among which are all that match within the radius."""


class Standalone(Compared):
    """A system whose devices go to the provider by themselves."""

    @abstractmethod
    def client(self, provider: Provider, region: Box, random: Random) -> Client:
        """Make one device. `region` holds all places."""


def only(possible: NDArray[np.bool_]) -> Floats:
    return np.where(possible, 0.0, RULED_OUT)
