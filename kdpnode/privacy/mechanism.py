"""What a node needs of a mechanism, and what it gives one to work with."""

from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass
from random import Random
from typing import Protocol, TypeVar

from kdpnode.atlas.fetcher import Fetcher
from kdpnode.atlas.reading import Reading, Search
from kdpnode.atlas.timing import AtlasTiming
from kdpnode.errors import KdpError
from kdpnode.geometry.sphere import Point
from kdpnode.identity.certificates import Credential
from kdpnode.identity.charter import Charter
from kdpnode.identity.device import Identity
from kdpnode.overlay.ring import Ring
from kdpnode.overlay.rules import RingTiming
from kdpnode.privacy.anchor import Anchors
from kdpnode.privacy.timing import QueryTiming
from kdpnode.schema import Query
from kdpnode.storage.folder import Folder
from kdpnode.tasks import Offload
from kdpnode.transport.peers import Peers

T = TypeVar("T")


@dataclass(frozen=True, slots=True, kw_only=True)
class MechanismContext:
    identity: Identity
    charter: Callable[[], Charter]  # The latest.
    objection: Callable[[Credential], str | None]  # Why a certificate is no good now.
    peers: Peers
    place_ring: Ring
    anchors: Anchors
    fetcher: Fetcher
    folder: Callable[[str], Folder]
    offload: Offload
    random: Random
    counters: Counter[str]
    metered: bool
    atlas_budget_bytes: int
    ring_timing: RingTiming
    atlas_timing: AtlasTiming
    timing: QueryTiming


class Mechanism(Protocol):
    ring: Ring  # The ring whose head speaks for the group.

    async def run(self) -> None: ...

    def show(self, position: Point | None) -> Point | None:
        """Take the next fix, and return the anchor that the place ring is to show."""

    def hidden_among(self) -> int | None: ...

    async def obstacle(self) -> KdpError | None:
        """Say what would stop a query now."""

    async def ask(self, query: Query, search: Search[T]) -> Reading[T]:
        """Run `search` on tiles that can answer the query, waiting for them if need be."""
