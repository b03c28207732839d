"""Does asking again show anything more? One device at home asks many real queries, and we look."""

from collections.abc import Callable

import numpy as np
import trio
from msgspec import Struct

from kdpnode.files.city import make_city
from kdpnode.geometry.sphere import Point
from kdpnode.lab.home import point_at
from kdpnode.lab.settings import Settings
from kdpnode.lab.stage import CATEGORY, SLOW_RINGS
from kdpnode.lab.walks import JITTER_M
from kdpnode.privacy.anchor import Anchors
from kdpnode.schema import Query
from kdpnode.sim.network import Delay
from kdpnode.sim.simulation import Setup, simulate
from kdpnode.wire.codec import LENGTH_BYTES, decode_frame
from kdpnode.wire.queries import Relay, Relayed
from kdpnode.wire.rings import Join


class Repeats(Struct, kw_only=True):
    queries: int
    anchors_sent: int  # Different anchors in the frames that the device sent.
    anchors_unasked: int  # Those that the same fixes give with no network and no query.
    anchors_added: int  # Sent, and not among those.
    query_sizes: int  # Different lengths of its sealed queries.
    tiles_first: int  # Different tiles that the provider was asked for by the first query.
    tiles_all: int


async def repeat(queries: int, settings: Settings, seed: int, tick: Callable[[], None]) -> Repeats:
    city = make_city(seed)
    fixes = [
        point_at(m) for m in np.random.default_rng(seed % 2**32).normal(0, JITTER_M, (queries, 2))
    ]
    setup = Setup(
        seed=seed,
        places=[place for place in city.places if place.properties["category"] == CATEGORY],
        charter=settings.charter(),
        delay=Delay(0.005, 0.0),
        ring_timing=SLOW_RINGS,
    )
    async with simulate(setup) as sim:
        for home in city.homes(settings.k + 1):
            await sim.add(home)
            await trio.sleep(0.1)
        sent: set[Point | None] = set()
        sizes: set[int] = set()

        def tap(sender: str, receiver: str, frame: bytes) -> None:
            if sender == device.address:
                _, message = decode_frame(frame[LENGTH_BYTES:])
                if isinstance(message, Join):
                    sent.add(message.member.anchor)
                elif isinstance(message, Relay | Relayed):
                    sizes.add(len(message.sealed))

        device = await sim.add(None)
        sim.network.taps.append(tap)
        alone = Anchors(
            device.identity.secret, sim.charter.network, settings.privacy_radius_m, None
        )
        unasked, tiles_first = {alone.anchor_for(fix) for fix in fixes}, 0
        for fix in fixes:
            device.node.move(fix)
            await device.node.query(
                Query(filter={"category": CATEGORY}, within_m=settings.within_m)
            )
            tiles_first = tiles_first or len({request.box for request in sim.service.requests})
        tick()
        return Repeats(
            queries=queries,
            anchors_sent=len(sent - {None}),
            anchors_unasked=len(unasked),
            anchors_added=len(sent - unasked - {None}),
            query_sizes=len(sizes),
            tiles_first=tiles_first,
            tiles_all=len({request.box for request in sim.service.requests}),
        )
