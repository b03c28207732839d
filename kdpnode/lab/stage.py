"""A simulated network of the lab's users, moved from hour to hour.

An hour is a round of a few virtual seconds, and timers are set to run about once a round.
"""

from collections import Counter, defaultdict
from collections.abc import AsyncIterator, Callable, Iterable, Sequence
from contextlib import asynccontextmanager
from functools import partial

import numpy as np
import trio
from numpy.typing import NDArray

from kdpnode.errors import KdpError
from kdpnode.geometry.features import Feature, Filter
from kdpnode.geometry.sphere import Box
from kdpnode.identity.charter import Mechanism as Rings
from kdpnode.lab.datasets import Population
from kdpnode.lab.settings import Settings
from kdpnode.overlay.rules import RingTiming
from kdpnode.overlay.state import RingState
from kdpnode.privacy.mechanism import Mechanism, MechanismContext
from kdpnode.privacy.timing import QueryTiming
from kdpnode.schema import Answer, Query
from kdpnode.sim.network import Delay
from kdpnode.sim.service import Request, Service
from kdpnode.sim.simulation import Device, Setup, Simulation, simulate
from kdpnode.wire.limits import POINTER_CONTACTS
from kdpnode.wire.rings import View

CATEGORY = "pharmacy"
SESSION = "session"  # A pair in the filter by which the provider links one user's queries.
MOVE_GAP_S = 0.004
SETTLE_S = 20.0
RESORTS = "place_resorts_total"

SLOW_RINGS = RingTiming(
    watch_s=40.0,
    ping_s=40.0,
    tick_s=5.0,
    publish_s=40.0,
    stabilise_s=30.0,
    fingers_s=8.0,
    reunion_s=30.0,
    rotation_s=1e9,
)


class LinkingService(Service):
    """A provider that files each request under the filter's session, and otherwise ignores it."""

    def __init__(self, places: Sequence[Feature], delay_s: float) -> None:
        super().__init__(places, delay_s)
        self.sessions: defaultdict[str, list[Request]] = defaultdict(list)

    async def serve(self, sender: str, wanted: Filter, box: Box) -> list[Feature]:
        session = dict(wanted).get(SESSION, "")
        self.sessions[session].append(Request(trio.current_time(), sender, wanted, box))
        self.requests.clear()
        return await super().serve(sender, tuple(p for p in wanted if p[0] != SESSION), box)


class Stage:
    """User n is device n."""

    def __init__(self, sim: Simulation, people: Population, settings: Settings) -> None:
        self.sim = sim
        self.people = people
        self.settings = settings
        self.service = sim.service = LinkingService(sim.setup.places, sim.setup.provider_delay_s)
        self.tally: Counter[str] = Counter()
        self.user_at: dict[str, int] = {}

    async def admit(self, count: int, hour: int, *, knows: Sequence[int] = ()) -> None:
        """Add users until there are `count`. Each knows those of `knows`, or one at random."""
        devices = self.sim.devices
        for user in range(len(devices), count):
            known = [devices[other] for other in knows if other < user]
            device = await self.sim.add(self.people.at(hour, user), knows=known or None)
            self.user_at[device.address] = user
            state = device.node.place.state
            state.on_change.append(partial(self._count_resort, state))
            await trio.sleep(0.1 / (1 + user / 20))

    def _count_resort(self, state: RingState, before: View | None) -> None:
        """Count a cell that overflowed: some member that stayed put now has a longer prefix."""
        view = state.headed
        if view and before and (before.term, before.head) == (view.term, view.head):
            bits = {member.key: member.seat[0] for member in before.members if member.seat}
            self.tally[RESORTS] += any(
                m.seat and m.seat[0] > bits.get(m.key, m.seat[0]) for m in view.members
            )

    def move(self, user: int, hour: int) -> bool:
        """Return whether the user's anchor has changed."""
        node = self.sim.devices[user].node
        before = node.tracker.anchor
        node.move(self.people.at(hour, user))
        moved = node.tracker.anchor != before
        self.tally["moves"] += moved
        return moved

    async def move_all(self, users: Iterable[int], hour: int) -> None:
        for user, is_head in self.heads_last(users):
            if self.move(user, hour):
                await trio.sleep(MOVE_GAP_S * (8 if is_head else 1))

    def heads_last(self, users: Iterable[int]) -> list[tuple[int, bool]]:
        """An hour's moves come within seconds here, and would otherwise outrun every pointer."""

        def rank(user: int) -> int:
            device = self.sim.devices[user]
            view = device.node.place.state.view
            line = [member.id for member in view.members[:POINTER_CONTACTS]] if view else []
            return line.index(device.id) if device.id in line else POINTER_CONTACTS

        ranks = {user: rank(user) for user in users}
        return [(user, not ranks[user]) for user in sorted(ranks, key=lambda user: -ranks[user])]

    async def settle(self, within_s: float = SETTLE_S) -> None:
        with trio.move_on_after(within_s):
            while not self.whole():  # noqa: ASYNC110 (no event spans all nodes)
                await trio.sleep(0.5)
            return
        self.tally["unsettled_rounds"] += 1

    def whole(self) -> bool:
        """Whether every node has a cluster, and the heads' ranges tile each ring."""
        for rings in zip(*(device.node.rings for device in self.sim.live), strict=True):
            views = [view for ring in rings if (view := ring.state.headed)]
            starts, ends = sorted(v.start for v in views), sorted(v.end for v in views)
            if starts != ends or len(set(starts)) < len(views):
                return False
            if not all(ring.state.current for ring in rings):
                return False
        return True

    def heads(self) -> NDArray[np.int_]:
        """Return who would ask the provider for each user: for one that is off, if it came on."""
        devices = self.sim.devices
        views = {
            device.id: view
            for device in self.sim.live
            if (view := device.node.mechanism.ring.state.view)
        }
        headed = [view for peer, view in views.items() if view.head.id == peer]

        def head_of(device: Device) -> int:
            view = views.get(device.id) or next((v for v in headed if v.owns(device.id)), None)
            return self.user_at[view.head.address] if view else -1

        absent = [-1] * (len(self.people.users) - len(devices))
        return np.array([*map(head_of, devices), *absent])

    async def ask(self, user: int, session: str, *, explain: bool = False) -> Answer | None:
        """Ask for what is near. A failure is counted by its cause."""
        wanted = {"category": CATEGORY, SESSION: session}
        query = Query(filter=wanted, within_m=self.settings.within_m, explain=explain)
        self.tally["queries"] += 1
        try:
            return await self.sim.devices[user].node.query(query)
        except KdpError as error:
            self.tally[f"failed: {error.slug}"] += 1
            return None

    def counters(self) -> Counter[str]:
        total = self.tally.copy()
        for device in self.sim.devices:
            total.update(device.node.peers.counters)
        return total


@asynccontextmanager
async def staged(
    people: Population,
    settings: Settings,
    seed: int,
    *,
    rings: Rings,
    mechanism: Callable[[MechanismContext], Mechanism],
    ring_timing: RingTiming,
    timing: QueryTiming,
    places: Sequence[Feature] = (),
) -> AsyncIterator[Stage]:
    setup = Setup(
        seed=seed,
        places=places,
        charter={"mechanism": rings, **settings.charter()},
        delay=Delay(settings.link_ms / 1000, settings.jitter_ms / 1000),
        provider_delay_s=settings.provider_ms / 1000,
        ring_timing=ring_timing,
        query_timing=timing,
        mechanism=mechanism,
    )
    async with simulate(setup) as sim:
        yield Stage(sim, people, settings)
