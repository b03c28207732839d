"""One seed's story: a network under mixed faults, then healed, with every answer checked."""

import logging
import traceback
from collections import Counter
from dataclasses import dataclass, field
from functools import cache
from math import tau
from typing import NoReturn

import trio
from msgspec.structs import replace

from kdpnode.errors import KdpError
from kdpnode.files.city import CENTRE, City, make_city
from kdpnode.geometry.features import Feature
from kdpnode.geometry.sphere import Point, travel
from kdpnode.identity.layers import Layer
from kdpnode.overlay.rules import RingTiming
from kdpnode.schema import Query
from kdpnode.sim.faults import Faults
from kdpnode.sim.leaks import LeakScanner
from kdpnode.sim.network import Delay, unequal_link
from kdpnode.sim.scheduler import run_virtual
from kdpnode.sim.service import NAME, Capacity
from kdpnode.sim.simulation import Device, Setup, Simulation, simulate
from kdpnode.sim.watchdog import BrokenInvariant, Watchdog
from kdpnode.tasks import gather

NODES = range(60, 201)
FAULTS = 5
FAULT_GAP_S = 3.0  # On average.
SETTLE_S = 120.0
FILL_S = 300.0  # A provider that has failed is left alone for a while.
SCANNED_NODES = 64
CITIES = 6
CITY_GAP_M = 700_000
QUERIES = (
    Query(filter={"category": "pharmacy"}, within_m=1000),
    Query(filter={"category": "pharmacy"}, nearest=2, within_m=5000),
    Query(filter={"category": "park"}, within_m=15_000),
)


@dataclass
class Story:
    seed: int
    nodes: int
    faults: Counter[str] = field(default_factory=Counter)
    answered: int = 0
    refused: int = 0
    settled_s: float = 0.0
    filled_s: float = 0.0  # After the rings had settled.
    messages: int = 0


@cache
def _cities() -> list[City]:
    """Each lies in other regions than the rest, and so has other keepers."""
    return [make_city(n, travel(CENTRE, tau / 4, n * CITY_GAP_M)) for n in range(CITIES)]


@cache
def _places() -> list[Feature]:
    return [
        replace(place, id=f"{city.seed}/{place.id}")
        for city in _cities()
        for place in city.places
        if place.properties["category"] in ("pharmacy", "park", "fuel")
    ]


async def play(seed: int, nodes: range = NODES) -> Story:
    """Raise `BrokenInvariant` or `Unsettled` if the seed finds a fault."""
    charter: dict[str, object] = {"k": (20, 10, 5)[seed % 3]}
    if seed % 8 == 7:
        charter["mechanism"] = "paper"
    elif seed % 2:  # Tiles are then refreshed during the faults.
        charter["standing"] = (Layer(NAME, (), 20_000, 40.0),)
    setup = Setup(
        seed=seed,
        places=_places(),
        charter=charter,
        link=unequal_link,
        provider=Capacity(delay_s=(0.05, 0.5)[seed // 2 % 2], slots=(None, 4)[seed // 4 % 2]),
        delay=Delay(jitter_s=(0.02, 0.02, 0.2)[seed // 3 % 3], grain_s=0.02),
        ring_timing=RingTiming(rotation_s=40.0) if seed % 10 == 1 else RingTiming(),
    )
    async with simulate(setup) as sim:
        # Small networks are cheap, and meet the most corner cases for their cost.
        size = nodes[int(len(nodes) * sim.random.random() ** 3)]
        return await _Chaos(sim, Story(seed, size)).run()


def try_seed(seed: int, *, log: bool, nodes: range = NODES) -> Story | str:
    """Return the story, or what went wrong in it."""
    logging.basicConfig(level=logging.INFO if log else logging.ERROR, format="%(message)s")
    try:
        return run_virtual(play, seed, nodes)
    except Exception as error:
        while isinstance(error, ExceptionGroup):
            error = error.exceptions[0]
        cause = "".join(traceback.format_exception(error, limit=-3))
        size = f"--nodes {nodes[0]} {nodes[-1]}"
        return f"{cause}Replay with: python -m kdpnode.sim {seed} {size} --log"


class _Chaos:
    def __init__(self, sim: Simulation, story: Story) -> None:
        self._sim = sim
        self._story = story
        self._random = sim.random
        self._faults = Faults(sim, self._spot)
        self._watchdog = Watchdog(sim)
        # The scan is slow, so it is for the smaller networks.
        scanned = sim.charter.mechanism == "cohort" and story.nodes < SCANNED_NODES
        self._leaks = LeakScanner(sim).leaks if scanned else []
        self._tracks: dict[Device, list[Point]] = {}

    async def run(self) -> Story:
        sim, story = self._sim, self._story
        sim.network.taps.append(self._count)
        spots = [self._spot() for _ in range(story.nodes)]
        await sim.populate([None if index % 30 == 29 else s for index, s in enumerate(spots)])
        async with trio.open_nursery() as nursery:
            nursery.start_soon(self._live)
            for _ in range(FAULTS):
                story.faults[await self._faults.strike()] += 1
                await trio.sleep(self._random.expovariate(1 / FAULT_GAP_S))
            nursery.cancel_scope.cancel()
        await self._heal()
        story.settled_s = await sim.settle(SETTLE_S)
        askers = [device for device in sim.live if device.memory.position]
        if len(askers) > sim.charter.k:
            if sim.charter.mechanism == "cohort":
                story.filled_s = await self._fill(askers)
            if any(refusals := await gather(self._ask, self._faults.some(askers, 8))):
                raise BrokenInvariant(f"refused after settling: {next(filter(None, refusals))}")
        self._watchdog.check()
        # A liar may be the only peer that a device can reach, and so become its head.
        if leaks := [leak for leak in self._leaks if not {*leak[:3]} & {*self._faults.liars}]:
            raise BrokenInvariant(f"an anchor went astray: {leaks[0]}")
        return story

    def _count(self, *_: object) -> None:
        self._story.messages += 1

    async def _live(self) -> NoReturn:
        """Ask and move, whatever else is going on."""
        while True:
            await trio.sleep(self._random.expovariate(2.0))
            for device in self._faults.some([d for d in self._sim.live if d.memory.position], 1):
                if self._random.random() < 0.4:
                    position = self._spot()
                    self._track(device).append(position)
                    device.node.move(position)
                    self._watchdog.check()
                if self._random.random() < 0.7:
                    device.life.start_soon(self._ask, device)

    def _track(self, device: Device) -> list[Point]:
        assert device.memory.position
        return self._tracks.setdefault(device, [device.memory.position])

    async def _ask(self, device: Device) -> KdpError | None:
        sim, query, track = self._sim, self._random.choice(QUERIES), self._track(device)
        first = len(track) - 1
        try:
            answer = await device.node.query(query)
        except KdpError as error:
            self._story.refused += 1
            return error
        self._story.answered += 1
        assert query.within_m
        truths = (
            sim.service.truth(query.filter, at, query.within_m, query.nearest)
            for at in track[first:]
        )
        ids: list[object] = [feature.id for feature in answer.features]
        if ids not in truths:
            raise BrokenInvariant(f"{device} got a wrong answer")
        return None

    async def _heal(self) -> None:
        sim = self._sim
        sim.network.heal()
        sim.service.failing = False
        self._check_crowds()
        for liar in self._faults.liars:
            if liar.running:
                sim.crash(liar)
        needed = {
            address
            for device in sim.devices[self._story.nodes :]
            for address in device.identity.peers
        }
        for device in sim.devices:
            device.skew_s = 0.0
            if device.frozen:
                sim.thaw(device)
            # A latecomer may know of one peer only, and nothing can help it if that stays dead.
            elif not device.running and (device.address in needed or self._random.random() < 0.5):
                await sim.start(device)

    def _check_crowds(self) -> None:
        """No device counts an invented member, whatever its head has shown it."""
        real = {device.id for device in self._sim.devices}
        for device in self._sim.live:
            view = device.node.mechanism.ring.state.view
            listed = {member.id for member in view.members} if view else set()
            if listed - real and (device.node.mechanism.hidden_among() or 0) > len(listed & real):
                raise BrokenInvariant(f"{device} counts members that its head invented")

    async def _fill(self, devices: list[Device]) -> float:
        """Return how long it takes until every atlas is complete."""
        began_at = trio.current_time()
        while gaps := [
            f"{device} is {layer.state}: {layer.reason}"
            for device in devices
            for layer in device.node.atlas_status().layers
            if layer.state != "complete"
        ]:
            if trio.current_time() > began_at + FILL_S:
                raise BrokenInvariant(f"{len(gaps)} atlases did not fill; {gaps[0]}")
            await trio.sleep(2.0)
        return trio.current_time() - began_at

    def _spot(self) -> Point:
        """Half of all positions are in the first city."""
        cities = _cities()
        city = cities[0] if self._random.random() < 0.5 else self._random.choice(cities)
        return city.spot(self._random)
