"""A simulated network of the lab's users, moved from hour to hour.

An hour is a round of a few virtual seconds, and timers are set to run about once a round.
"""

from collections import Counter
from collections.abc import AsyncIterator, Iterable
from contextlib import asynccontextmanager
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import trio

from kdpnode.errors import KdpError
from kdpnode.geometry.features import Feature
from kdpnode.geometry.sphere import Point
from kdpnode.lab.data.datasets import Population
from kdpnode.lab.experiments.provider import CATEGORY, SESSION, LinkingService, pharmacies
from kdpnode.lab.settings import Settings
from kdpnode.lab.system import Facts, Spots
from kdpnode.overlay.rules import RingTiming
from kdpnode.overlay.state import RingState
from kdpnode.schema import Answer, Query
from kdpnode.sim.network import Delay
from kdpnode.sim.simulation import Setup, Simulation, simulate
from kdpnode.wire.limits import POINTER_CONTACTS
from kdpnode.wire.rings import View

MAX_FAILED_SHARE = 0.01
MOVE_GAP_S = 0.004
SETTLE_S = 20.0
REPAIRS_S = 300.0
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


@dataclass
class Marks:
    """How the answers compared with a search of all places."""

    queries: int = 0
    failed: int = 0
    wrong: int = 0
    first_failure: str = ""

    def add(self, found: list[object] | KdpError, right: list[object]) -> None:
        self.queries += 1
        if isinstance(found, KdpError):
            self.failed += 1
            self.first_failure = self.first_failure or str(found)
        else:
            self.wrong += found != right

    @property
    def earn_a_score(self) -> bool:
        return not self.wrong and self.failed <= MAX_FAILED_SHARE * self.queries


def places_among(people: Population, seed: int) -> list[Feature]:
    """Return the made-up city's pharmacies, laid over the middle of the users."""
    return pharmacies(Point(float(np.median(people.lats)), float(np.median(people.lons))), seed)


class Stage:
    """User n is device n."""

    def __init__(self, sim: Simulation, people: Population, settings: Settings) -> None:
        self.sim = sim
        self.people = people
        self.settings = settings
        self.service = sim.service = LinkingService(sim.setup.places, settings.provider_ms)
        self.tally: Counter[str] = Counter()
        self.user_at: dict[str, int] = {}

    async def admit(self, count: int) -> None:
        """Add users at their first positions, and wait for the rings."""
        for user in range(count):
            device = await self.sim.add(self.people.at(0, user))
            self.user_at[device.address] = user
            state = device.node.place.state
            state.on_change.append(partial(self._count_resort, state))
            await trio.sleep(0.1 / (1 + user / 20))
        await self.settle()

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
            first = [member.id for member in view.members[:POINTER_CONTACTS]] if view else []
            return first.index(device.id) if device.id in first else POINTER_CONTACTS

        ranks = {user: rank(user) for user in users}
        return [(user, not ranks[user]) for user in sorted(ranks, key=lambda user: -ranks[user])]

    async def settle(self, within_s: float = SETTLE_S) -> None:
        with trio.move_on_after(within_s):
            while not self.whole():  # noqa: ASYNC110 (no event spans all nodes)
                await trio.sleep(0.5)
            return
        self.tally["unsettled_rounds"] += 1

    async def finish_repairs(self) -> None:
        """Wait until each head knows the next. With slowed timers, that can take minutes."""
        with trio.move_on_after(REPAIRS_S):
            while not (self.whole() and self._linked()):  # noqa: ASYNC110
                await trio.sleep(2.0)

    def _linked(self) -> bool:
        views = [view for device in self.sim.live if (view := device.node.place.state.headed)]
        heads = {view.start: view.head for view in views}
        return all(v.alone or [p.head for p in v.successors[:1]] == [heads[v.end]] for v in views)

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

    def facts(self, hour: int) -> Facts:
        devices = self.sim.devices
        positions = [self.people.at(hour, device.index) for device in devices]
        anchors = [d.node.tracker.anchor or p for d, p in zip(devices, positions, strict=True)]
        views = (d.node.mechanism.ring.state.view if d.running else None for d in devices)
        heads = np.array([self.user_at[view.head.address] if view else -1 for view in views])
        return Facts([device.id for device in devices], Spots(positions), Spots(anchors), heads)

    async def ask(self, user: int, session: str, marks: Marks) -> Answer | None:
        """Ask for what is near with a filter that nobody has used, and check the answer."""
        node, within_m = self.sim.devices[user].node, self.settings.within_m
        pairs = {"category": CATEGORY}
        right = self.service.truth(pairs, node.where(), within_m)
        query = Query(filter=pairs | {SESSION: session}, within_m=within_m, explain=True)
        try:
            answer = await node.query(query)
            if self.sim.charter.mechanism == "cohort" and not answer.features:
                # No place in an atlas has the session, so that answer proves little.
                answer = await node.query(Query(filter=pairs, within_m=within_m))
        except KdpError as error:
            marks.add(error, right)
            return None
        marks.add([feature.id for feature in answer.features], right)
        return answer

    def counters(self) -> Counter[str]:
        total = self.tally.copy()
        for device in self.sim.devices:
            total.update(device.node.counters)
            for ring in device.node.rings:
                total.update(ring.state.counters)
        return total


def delay_of(settings: Settings) -> Delay:
    return Delay(settings.link_ms / 1000, settings.jitter_ms / 1000)


@asynccontextmanager
async def staged(
    people: Population,
    settings: Settings,
    seed: int,
    charter: dict[str, Any] | None = None,
    **options: Any,
) -> AsyncIterator[Stage]:
    """`options` are those of `Setup`."""
    options.setdefault("ring_timing", SLOW_RINGS)
    setup = Setup(
        seed=seed,
        places=places_among(people, seed),
        charter=settings.charter() | (charter or {}),
        delay=delay_of(settings),
        **options,
    )
    async with simulate(setup) as sim:
        yield Stage(sim, people, settings)
