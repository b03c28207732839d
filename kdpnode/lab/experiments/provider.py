"""The lab's provider, which can link one user's queries."""

from collections import defaultdict
from collections.abc import Sequence
from random import Random

import trio
from msgspec.structs import replace

from kdpnode.files.city import make_city
from kdpnode.geometry.features import Feature, Selection
from kdpnode.geometry.sphere import Box, Point
from kdpnode.providers.provider import Fetched, Places
from kdpnode.sim.service import Capacity, Request, Service

CATEGORY = "pharmacy"
SESSION = "session"  # A pair in a filter that nobody else uses. It also defeats every cache.


def pharmacies(middle: Point, seed: int) -> list[Feature]:
    return [f for f in make_city(seed, middle).places if f.properties["category"] == CATEGORY]


class LinkingService(Service):
    """It files each request under its selection's session, which every place then matches."""

    def __init__(self, places: Sequence[Feature], delay_ms: float) -> None:
        super().__init__(places, Capacity(delay_s=delay_ms / 1000, at_once=32), Random(0))
        self.sessions: defaultdict[str, list[Request]] = defaultdict(list)

    async def serve(
        self, sender: str, selection: Selection, box: Box, validator: str | None = None
    ) -> Fetched | None:
        if (session := dict(selection).get(SESSION)) is None:
            return await super().serve(sender, selection, box)
        self.sessions[session].append(Request(trio.current_time(), sender, selection, box))
        rest = tuple(pair for pair in selection if pair[0] != SESSION)
        fetched = await super().serve(sender, rest, box)
        assert fetched is not None  # No validator was sent.
        marked = {SESSION: session}
        found = [replace(f, properties=f.properties | marked) for f in fetched.features]
        return Fetched(lambda: Places(found))
