"""What a node needs of a mechanism, and what it gives one to work with."""

from collections.abc import Callable
from dataclasses import dataclass
from random import Random
from typing import Protocol

from kdpnode.errors import KdpError
from kdpnode.geometry.sphere import Point
from kdpnode.identity.charter import Charter
from kdpnode.identity.device import Identity
from kdpnode.overlay.ring import Ring
from kdpnode.overlay.rules import RingTiming
from kdpnode.privacy.anchor import Anchors
from kdpnode.privacy.search import Search
from kdpnode.privacy.timing import QueryTiming
from kdpnode.transport.peers import Peers
from kdpnode.wire.queries import Outcome, Question


@dataclass(frozen=True, slots=True, kw_only=True)
class MechanismContext:
    identity: Identity
    charter: Callable[[], Charter]  # The latest.
    peers: Peers
    place: Ring
    anchors: Anchors
    search: Search
    random: Random
    ring_timing: RingTiming
    timing: QueryTiming


class Mechanism(Protocol):
    ring: Ring  # The ring whose head asks the provider.

    async def run(self) -> None: ...

    def show(self, position: Point | None) -> Point | None:
        """Take the next fix, and return the anchor that the place ring is to show."""

    def hidden_among(self) -> int | None: ...

    async def obstacle(self) -> KdpError | None:
        """Say what would stop a query now."""

    async def ask(self, question: Question) -> Outcome:
        """Try once. After `Repairing` or `CallFailed`, the node tries again."""
