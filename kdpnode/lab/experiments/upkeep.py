"""What a day costs a device, standing still and driving, and what one more query costs.

The nodes have their real timers, and the provider has all of several made-up cities.
"""

import zlib
from collections import Counter
from collections.abc import Awaitable, Callable, Sequence
from functools import partial
from itertools import product
from math import tau
from random import Random

import msgspec
import trio

from kdpnode.errors import KdpError
from kdpnode.files.city import CATEGORIES, CENTRE, make_city
from kdpnode.geometry.features import Feature, Selection
from kdpnode.geometry.sphere import Box, travel
from kdpnode.lab.data.hourly import DAY_S, HOUR_S
from kdpnode.lab.estimates import mean_of
from kdpnode.lab.experiments.meter import Meter
from kdpnode.lab.experiments.stage import Marks, delay_of
from kdpnode.lab.experiments.standalone import ask_alone, region_of
from kdpnode.lab.results import Cost, Findings, Upkeep
from kdpnode.lab.settings import Settings
from kdpnode.lab.system import Compared, Standalone, System
from kdpnode.providers.provider import Fetched
from kdpnode.schema import Query
from kdpnode.sim.scheduler import run_virtual
from kdpnode.sim.service import Capacity, Connection, Service
from kdpnode.sim.simulation import Setup, Simulation, simulate

PHASES = 3
WARM_UP_S = 600.0
SPEED_M_PER_S = 80_000 / HOUR_S
FIX_S = 60
CITY_GAP_M = 100_000
YEAR_DAYS = 360


class MeteredService(Service):
    """Counts each sender's requests, and its replies' bytes as compressed JSON."""

    def __init__(self, places: Sequence[Feature], settings: Settings) -> None:
        capacity = Capacity(delay_s=settings.provider_ms / 1000, most_places=len(places))
        super().__init__(places, capacity, Random(0))
        self.bytes: Counter[str] = Counter()

    async def serve(
        self, sender: str, selection: Selection, box: Box, validator: str | None = None
    ) -> Fetched | None:
        fetched = await super().serve(sender, selection, box)
        assert fetched is not None  # No validator was sent.
        self.bytes[sender] += len(zlib.compress(msgspec.json.encode(fetched.features)))
        return fetched

    def reset(self) -> None:
        self.bytes.clear()
        self.requests.clear()


def is_measured(kind: type[Compared]) -> bool:
    """The paper's baselines keep the same ring as `paper`, which stands for them."""
    return kind.name not in ("mobihide", "geo", "nutpp")


def run(
    kind: type[Compared], users: int, settings: Settings, seed: int, tick: Callable[[], None]
) -> Findings:
    system, devices, marks = kind(settings), min(users, 2 * settings.k + 1), Marks()
    play = _with_peers if isinstance(system, System) else _alone
    still, query, driving = run_virtual(play, system, devices, seed, marks, tick)
    upkeep = Upkeep(
        name=system.name,
        devices=float(devices),
        still=still,
        driving=driving,
        query=query,
        failed_queries=marks.failed,
        wrong_answers=marks.wrong,
    )
    return Findings(upkeep=[upkeep])


def _country(seed: int) -> list[Feature]:
    """Return the places of nine cities on a grid, with the devices' own in the middle."""
    places = []
    for north, east in product((0, -1, 1), repeat=2):
        centre = travel(travel(CENTRE, 0, north * CITY_GAP_M), tau / 4, east * CITY_GAP_M)
        for place in make_city(seed, centre).places:
            places.append(msgspec.structs.replace(place, id=f"{north}/{east}/{place.id}"))
    return places


def _cost(samples: Sequence[tuple[float, float]], scale: float = 1.0) -> Cost:
    sizes, requests = ([scale * n for n in column] for column in zip(*samples, strict=True))
    return Cost(bytes=mean_of(sizes), requests=mean_of(requests))


def _category(random: Random) -> str:
    return random.choices(list(CATEGORIES), list(CATEGORIES.values()))[0]


async def _with_peers(
    system: System, devices: int, seed: int, marks: Marks, tick: Callable[[], None]
) -> tuple[Cost, Cost, Cost]:
    settings, random = system.settings, Random(f"{seed} upkeep")
    charter = settings.charter() | {"mechanism": system.rings}
    setup = Setup(seed=seed, charter=charter, delay=delay_of(settings), mechanism=system.mechanism)
    async with simulate(setup) as sim:
        sim.service = service = MeteredService(_country(seed), settings)
        await sim.populate(make_city(seed).homes(devices))
        await trio.sleep(WARM_UP_S)
        still = await _day(sim, service, partial(trio.sleep, HOUR_S))
        tick()
        samples = []
        for device in sim.devices:
            service.reset()
            pairs, node = {"category": _category(random)}, device.node
            found: list[object] | KdpError
            with Meter(sim.network) as meter:
                try:
                    answer = await node.query(Query(filter=pairs, within_m=settings.within_m))
                    found = [feature.id for feature in answer.features]
                except KdpError as error:
                    found = error
            marks.add(found, service.truth(pairs, node.where(), settings.within_m))
            samples.append((meter.bytes + service.bytes.total(), len(service.requests)))
        tick()
        driving = await _day(sim, service, partial(_drive, sim, random))
        tick()
        return still, _cost(samples), driving


async def _day(
    sim: Simulation, service: MeteredService, hour: Callable[[], Awaitable[None]]
) -> Cost:
    def tap(sender: str, receiver: str, frame: bytes) -> None:
        # Half goes to each end, so that the devices' shares add up to the network's traffic.
        halves[sender] += len(frame)
        halves[receiver] += len(frame)

    halves: Counter[str] = Counter()
    service.reset()
    sim.network.taps.append(tap)
    await hour()
    sim.network.taps.remove(tap)
    requests = Counter(request.sender for request in service.requests)
    addresses = [device.address for device in sim.devices]
    return _cost([(halves[a] / 2 + service.bytes[a], requests[a]) for a in addresses], 24)


async def _drive(sim: Simulation, random: Random) -> None:
    ways = [(device, device.node.where(), tau * random.random()) for device in sim.devices]
    for gone_s in range(FIX_S, HOUR_S + 1, FIX_S):
        for device, start, bearing in ways:
            device.node.move(travel(start, bearing, gone_s * SPEED_M_PER_S))
            await trio.sleep(FIX_S / len(ways))


async def _alone(
    system: Standalone, devices: int, seed: int, marks: Marks, tick: Callable[[], None]
) -> tuple[Cost, Cost, Cost]:
    """A device that stands still needs its own city, and one that drives needs all nine."""
    settings, city, random = system.settings, make_city(seed), Random(f"{seed} upkeep")
    service = MeteredService(_country(seed), settings)
    days = []
    for region in (region_of(service.places), region_of(city.places)):
        service.reset()
        client = system.client(Connection(service, ""), region, random)
        for day in range(YEAR_DAYS):
            await client.keep_up(day * DAY_S)
        days.append(_cost([(service.bytes.total(), len(service.requests))], 1 / YEAR_DAYS))
        tick()
    samples = []
    for home in city.homes(devices):
        service.reset()
        await ask_alone(client, service, home, _category(random), settings.within_m, marks)
        samples.append((service.bytes.total(), len(service.requests)))
    tick()
    driving, still = days
    return still, _cost(samples), driving
