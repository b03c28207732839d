"""All that a node takes from outside, besides trio's clock."""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field
from random import Random

import trio

from kdpnode.atlas.timing import AtlasTiming
from kdpnode.identity.charter import ProviderSpec
from kdpnode.node.memory import Memory
from kdpnode.overlay.rules import RingTiming
from kdpnode.privacy.mechanism import Mechanism, MechanismContext
from kdpnode.privacy.timing import QueryTiming
from kdpnode.providers.provider import Provider
from kdpnode.storage.folder import Folder
from kdpnode.tasks import Offload
from kdpnode.transport.peers import Transport

ATLAS_BUDGET_BYTES = 32 << 20


@dataclass(frozen=True, slots=True, kw_only=True)
class World:
    transport: Transport
    random: Random
    wall_time: Callable[[], float]  # Seconds since 1970, by this device's clock.
    provider: Callable[[ProviderSpec], Provider]
    offload: Offload
    folder: Callable[[str], Folder]
    store_memory: Callable[[Memory], None]
    store_charter: Callable[[bytes], None]
    # Returns once the memory that was last stored is on disk, or raises why it is not.
    flush_memory: Callable[[], Awaitable[None]] = trio.lowlevel.checkpoint
    metered: bool = False  # Never a keeper.
    atlas_budget_bytes: int = ATLAS_BUDGET_BYTES
    ring_timing: RingTiming = field(default_factory=RingTiming)
    atlas_timing: AtlasTiming = field(default_factory=AtlasTiming)
    query_timing: QueryTiming = field(default_factory=QueryTiming)
    mechanism: Callable[[MechanismContext], Mechanism] | None = None  # The lab's own.
