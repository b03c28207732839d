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
    keepers: tuple[Contact, ...] = ()
    borrowed: bool = False  # The one keeper is of a later cohort than the region's own.
    named_by: bytes | None = None  # Only that head's word says that it is a keeper itself.


async def find_keepers(context: AtlasContext, provider: str, region: Square) -> Found:
    """Return none if no peer is willing, and raise `CallFailed` if the ring cannot say."""
    key, request = region_key(context.charter(), provider, region), FindKeepers(provider, region)
    me, last_resort = context.peers.me.id, Found()
    starts: set[bytes] = set()
    with trio.move_on_after(LOOKUP_S):
        while len(starts) < MAX_COHORTS:
            owner = (await context.cohort.owners([key]))[key]
            if owner.start in starts:
                break
            head, borrowed = owner.head.id, bool(starts)
            keepers = (await context.peers.call(owner.head, request, Keepers)).contacts
            others = tuple(keeper for keeper in keepers if keeper.id != head)
            if others and not borrowed:
                return Found(keepers, named_by=None if head == me else head)
            if others:  # This node comes last, since no keeper could witness its tiles.
                return Found((min(others, key=lambda keeper: keeper.id == me),), borrowed)
            if keepers and head == me and not borrowed:
                return Found(keepers)
            # A head that names only itself may be hiding those that would check it.
            last_resort = last_resort if last_resort.keepers else Found(keepers, borrowed)
            starts.add(owner.start)
            key = owner.end
        return last_resort
    raise Unreachable("the cohort ring is being repaired")
