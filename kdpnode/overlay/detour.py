"""Link with a peer that cannot be reached directly, through one that reaches both.

The third peer splices the stream, as a forwarder does for a peer behind NAT, and can read none of
it. Without this, each of the two would take the other for dead while the rest knew better.
"""

from collections.abc import Iterable
from contextlib import suppress

from kdpnode.tasks import first_answer
from kdpnode.transport.channel import Unreachable
from kdpnode.transport.link import Link
from kdpnode.transport.peers import Peers
from kdpnode.wire.links import Contact

MAX_DETOURS = 2
DIRECT_FIRST_S = 1.0  # The head start of each way over the next.


async def connect(peers: Peers, target: Contact, via: Iterable[Contact]) -> Link | None:
    """Return a link with `target`: a direct one if that comes soon enough."""
    usable = [c for c in via if c.address and not c.forwarder and c.id != target.id]
    ways = [through(c, target) for c in peers.likeliest_first(usable)[:MAX_DETOURS]]
    return await first_answer(lambda way: dial(peers, way), [target, *ways], DIRECT_FIRST_S)


def through(via: Contact, target: Contact) -> Contact:
    return Contact(target.id, via.address, via.id)


async def dial(peers: Peers, way: Contact) -> Link | None:
    with suppress(Unreachable):
        return await peers.connect(way)
    return None
