"""Play the paper's experiment: everyone is online, and some ask once an hour, with no cache."""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from random import Random
from typing import NamedTuple

import numpy as np
import trio

from kdpnode.errors import KdpError
from kdpnode.files.city import make_city
from kdpnode.geometry.features import Feature
from kdpnode.geometry.sphere import Disc, Point
from kdpnode.lab.datasets import Population
from kdpnode.lab.geo import BUDGETS_SPENT
from kdpnode.lab.meter import Meter
from kdpnode.lab.nutpp import FullSort
from kdpnode.lab.settings import Settings
from kdpnode.lab.stage import CATEGORY, SLOW_RINGS, Stage, staged
from kdpnode.lab.system import Facts, Sighting, Spots, System
from kdpnode.privacy.mechanism import Mechanism, MechanismContext
from kdpnode.privacy.timing import QueryTiming
from kdpnode.tasks import gather
from kdpnode.wire.queries import Outcome, Question

# Under `paper` an asker reads its own roster, which is fresh only after a ping.
TIMERS = {
    "paper": replace(SLOW_RINGS, watch_s=15.0, ping_s=15.0, publish_s=15.0),
    "cohort": SLOW_RINGS,
}
QUIET_S = 16.0
# No session is used twice, so no tile is. This life only frees their memory.
NO_CACHE = QueryTiming(tile_life_s=120.0, standing_s=0.0)


class Timed(NamedTuple):
    """One query, asked the moment that its user had moved."""

    moved: bool
    ms: float
    messages: int
    bytes: int
    requests: int


@dataclass
class Record:
    """What happened. `askers` is the answer sheet, which no attacker is shown."""

    askers: list[int]
    facts: list[Facts] = field(default_factory=list)
    series: dict[str, list[list[Sighting]]] = field(default_factory=dict)  # As in `askers`.
    timed: dict[str, list[Timed]] = field(default_factory=dict)
    failed: Counter[str] = field(default_factory=Counter)  # By system.
    wrong: Counter[str] = field(default_factory=Counter)  # Answers that were not exact.
    budget_spent: list[float] = field(default_factory=list)  # Share of askers, by the hour.
    counters: Counter[str] = field(default_factory=Counter)  # Since the network was built.


class Turns:
    """The mechanisms of the systems that share a node. One has the turn."""

    def __init__(self, systems: Sequence[System], context: MechanismContext) -> None:
        self._all = {system.name: system.mechanism(context) for system in systems}
        self.ring = self._all[systems[0].name].ring
        self.give(systems[0].name)

    def give(self, name: str, *, timed: bool = False) -> None:
        self._current: Mechanism = self._all[name]
        for mechanism in self._all.values():
            if isinstance(mechanism, FullSort):
                mechanism.sampled = timed and mechanism is self._current

    async def run(self) -> None:
        await gather(lambda mechanism: mechanism.run(), list(self._all.values()))

    def show(self, position: Point | None) -> Point | None:
        return [mechanism.show(position) for mechanism in self._all.values()][0]  # noqa: RUF015

    def hidden_among(self) -> int | None:
        return self._current.hidden_among()

    async def obstacle(self) -> KdpError | None:
        return await self._current.obstacle()

    async def ask(self, question: Question) -> Outcome:
        return await self._current.ask(question)


async def compare(
    kinds: Sequence[type[System]],
    people: Population,
    settings: Settings,
    seed: int,
    tick: Callable[[], None],
) -> Record:
    """Run systems that can share one network. `tick` is called after each hour."""
    systems = [kind(settings) for kind in kinds]
    hours, users = people.lats.shape
    # Users come in random order, so the first few are a fair sample.
    record = Record(list(range(min(settings.askers, users // 2))))
    for system in systems:
        record.series[system.name] = [[] for _ in record.askers]
        record.timed[system.name] = []
    random, rings = Random(f"{seed} timed"), systems[0].rings
    others = range(len(record.askers), users)
    async with staged(
        people,
        settings,
        seed,
        rings=rings,
        mechanism=lambda context: Turns(systems, context),
        ring_timing=TIMERS[rings],
        timing=NO_CACHE,
        places=places_among(people, seed),
    ) as stage:
        await stage.admit(users, 0)
        await stage.settle()
        await trio.sleep(QUIET_S)
        built = stage.counters()
        for hour in range(hours):
            turns = list(record.timed) * settings.timed
            timed = random.sample(others, min(len(turns), len(others)))
            for user, name in zip(timed, turns, strict=False):
                await _move_and_ask(stage, record, name, user, hour)
            await stage.move_all(range(users), hour)
            await stage.settle()
            await trio.sleep(QUIET_S)
            record.facts.append(_facts(stage, hour))
            for system in systems:
                await _ask_all(stage, record, system.name, hour)
            counters = [stage.sim.devices[user].node.peers.counters for user in record.askers]
            record.budget_spent.append(float(np.mean([c[BUDGETS_SPENT] > 0 for c in counters])))
            tick()
        record.counters = stage.counters() - built
    return record


def places_among(people: Population, seed: int) -> list[Feature]:
    """Return the made-up city's pharmacies, laid over the middle of the users."""
    middle = Point(float(np.median(people.lats)), float(np.median(people.lons)))
    return [f for f in make_city(seed, middle).places if f.properties["category"] == CATEGORY]


def _turns(stage: Stage, user: int) -> Turns:
    mechanism = stage.sim.devices[user].node.mechanism
    assert isinstance(mechanism, Turns)
    return mechanism


async def _move_and_ask(stage: Stage, record: Record, name: str, user: int, hour: int) -> None:
    session, meter = f"timed {hour} {user}", Meter()
    stage.sim.network.taps.append(meter)
    _turns(stage, user).give(name, timed=True)
    moved = stage.move(user, hour)
    answer = await stage.ask(user, session)
    _turns(stage, user).give(name)
    stage.sim.network.taps.remove(meter)
    requests = stage.service.sessions.pop(session, [])
    if answer is None:
        record.failed[name] += 1
        return
    ms = answer.receipt.elapsed_ms
    record.timed[name].append(Timed(moved, ms, meter.messages, meter.bytes, len(requests)))
    position = stage.people.at(hour, user)
    right = stage.service.truth({"category": CATEGORY}, position, stage.settings.within_m)
    record.wrong[name] += [feature.id for feature in answer.features] != right


async def _ask_all(stage: Stage, record: Record, name: str, hour: int) -> None:
    async def ask(user: int) -> None:
        session = f"{name} {hour} {user}"
        _turns(stage, user).give(name)
        answer = await stage.ask(user, session, explain=True)
        requests = stage.service.sessions.pop(session, [])
        if answer is None or not requests:
            record.failed[name] += 1
            return
        probes = [Disc(Point(p.lat, p.lon), p.radius_m) for p in answer.receipt.probes or []]
        sender = stage.user_at[requests[-1].sender]
        tiles = [(request.at, request.box) for request in requests]
        record.series[name][user].append(Sighting(hour, sender, probes, tiles))

    await gather(ask, record.askers)


def _facts(stage: Stage, hour: int) -> Facts:
    devices = stage.sim.devices
    positions = [stage.people.at(hour, device.index) for device in devices]
    anchors = [d.node.tracker.anchor or p for d, p in zip(devices, positions, strict=True)]
    return Facts([device.id for device in devices], Spots(positions), Spots(anchors), stage.heads())
