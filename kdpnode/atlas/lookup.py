"""Find a region's keepers through the cohort ring."""

from typing import NamedTuple

import trio

from kdpnode.atlas.context import AtlasContext
from kdpnode.atlas.layers import region_key
from kdpnode.geometry.grid import Square
from kdpnode.transport.channel import Unreachable
from kdpnode.wire.links import Contact
from kdpnode.wire.tiles import FindKeepers, Keepers

MAX_COHORTS = 16  # Searched for one that has a willing member.
LOOKUP_S = 10.0


class Found(NamedTuple):
    keepers: tuple[Contact, ...]
    borrowed: bool  # They are of a later cohort, since the region's own has no willing member.


async def find_keepers(context: AtlasContext, provider: str, region: Square) -> Found:
    """Return none if no peer is willing, and raise `CallFailed` if the ring cannot say."""
    key, request = region_key(context.charter(), provider, region), FindKeepers(provider, region)
    starts: set[bytes] = set()
    with trio.move_on_after(LOOKUP_S):
        while len(starts) < MAX_COHORTS:
            owner = (await context.cohort.owners([key]))[key]
            if owner.start in starts:
                break
            if keepers := (await context.peers.call(owner.head, request, Keepers)).contacts:
                return Found(keepers, bool(starts))
            starts.add(owner.start)
            key = owner.end
        return Found((), borrowed=False)
    raise Unreachable("the cohort ring is being repaired")
