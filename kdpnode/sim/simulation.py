"""Start, stop and break simulated devices. Like the swarm's launcher, it builds no tables."""

from collections import defaultdict
from collections.abc import AsyncIterator, Callable, Sequence
from contextlib import asynccontextmanager
from dataclasses import dataclass, field
from random import Random
from typing import Any, TypeVar

import trio
from msgspec.structs import replace

from kdpnode.atlas.timing import AtlasTiming
from kdpnode.geometry.features import Feature
from kdpnode.geometry.sphere import Point
from kdpnode.identity.authority import Authority, make_identity
from kdpnode.identity.charter import Charter, ProviderSpec
from kdpnode.identity.device import Identity
from kdpnode.node.memory import Memory
from kdpnode.node.node import Node
from kdpnode.node.status import describe
from kdpnode.node.world import World
from kdpnode.overlay.rules import RingTiming
from kdpnode.privacy.mechanism import Mechanism, MechanismContext
from kdpnode.privacy.timing import QueryTiming
from kdpnode.ring_check import problems
from kdpnode.schema import Status
from kdpnode.sim.host import Host
from kdpnode.sim.network import AccessLink, Delay, Network
from kdpnode.sim.scheduler import DEVICE, Freezer, seeded_order
from kdpnode.sim.service import NAME, Capacity, Connection, Service
from kdpnode.storage.folder import MemoryFolder
from kdpnode.tasks import backoff, gather

T = TypeVar("T")
ATLAS_BUDGET_BYTES = 32 << 20
EPOCH = 1_800_000_000.0  # The wall time at which every simulation starts.


class Unsettled(Exception):
    """The rings did not settle in time."""


@dataclass(frozen=True, slots=True, kw_only=True)
class Setup:
    seed: int
    places: Sequence[Feature] = ()
    charter: dict[str, Any] = field(default_factory=dict)  # Settings such as k and mechanism.
    delay: Delay = field(default_factory=Delay)
    link: AccessLink | Callable[[Random], AccessLink] = field(default_factory=AccessLink)
    provider: Capacity = field(default_factory=Capacity)
    atlas_timing: AtlasTiming = field(default_factory=AtlasTiming)
    ring_timing: RingTiming = field(default_factory=RingTiming)
    query_timing: QueryTiming = field(default_factory=QueryTiming)
    mechanism: Callable[[MechanismContext], Mechanism] | None = None


@dataclass(eq=False)
class Device:
    """What outlives a node's runs: its keys, its disk and its clock."""

    index: int
    address: str
    identity: Identity
    charter: bytes
    memory: Memory = field(default_factory=Memory)
    folders: dict[str, MemoryFolder] = field(default_factory=lambda: defaultdict(MemoryFolder))
    metered: bool = False
    atlas_budget_bytes: int = ATLAS_BUDGET_BYTES
    skew_s: float = 0.0
    running: bool = False
    frozen: bool = False
    node: Node = field(init=False, repr=False)
    host: Host = field(init=False, repr=False)
    task: trio.lowlevel.Task = field(init=False, repr=False)
    life: trio.Nursery = field(init=False, repr=False)  # Its tasks die and freeze with the node.

    @property
    def id(self) -> bytes:
        return self.identity.credential.id

    def __repr__(self) -> str:
        return f"Device({self.index})"


class Simulation:
    def __init__(self, setup: Setup, nursery: trio.Nursery) -> None:
        self.setup = setup
        self.random = Random(f"{setup.seed} scenario")
        self.network = Network(setup.delay, Random(f"{setup.seed} network"))
        self.service = Service(setup.places, setup.provider, Random(f"{setup.seed} provider"))
        self.devices: list[Device] = []
        self._by_address: dict[str, Device] = {}
        self._hosts: dict[str, Host] = {}
        self._nursery = nursery
        self._freezer = Freezer()
        self._keys = Random(f"{setup.seed} keys")
        self._began_at = trio.current_time()
        self.authority = Authority.create(self._keys.randbytes, EPOCH)
        providers = (ProviderSpec(NAME, "ogc", "http://simulated.invalid"),)
        settings: dict[str, Any] = {"providers": providers} | setup.charter
        self.charter = Charter(network=self.authority.network, version=1, **settings)
        self._signed = self.authority.sign_charter(self.charter)
        nursery.start_soon(self.network.run)

    @property
    def live(self) -> list[Device]:
        return [device for device in self.devices if device.running and not device.frozen]

    def device(self, peer: bytes) -> Device:
        return next(device for device in self.devices if device.id == peer)

    def at(self, address: str) -> Device:
        return self._by_address[address]

    def wall_time(self) -> float:
        return EPOCH + trio.current_time() - self._began_at

    def amend(self, **changes: Any) -> bytes:
        """Sign the next charter. No node has it until one is handed it."""
        self.charter = replace(self.charter, version=self.charter.version + 1, **changes)
        return self.authority.sign_charter(self.charter)

    async def add(
        self,
        position: Point | None,
        *,
        knows: Sequence[Device] | None = None,
        valid_s: float = 3e7,
        link: AccessLink | None = None,
        metered: bool = False,
        atlas_budget_bytes: int = ATLAS_BUDGET_BYTES,
    ) -> Device:
        """Start a new device. Unless told whom it knows, it has one live device's address."""
        index, live = len(self.devices), self.live
        known = self.random.sample(live, min(1, len(live))) if knows is None else knows
        identity = make_identity(
            self.authority,
            random=self._keys.randbytes,
            now=EPOCH,
            peers=[device.address for device in known],
            valid_s=valid_s,
        )
        device = Device(
            index, f"device{index}:7420", identity, self._signed, Memory(position=position)
        )
        device.metered, device.atlas_budget_bytes = metered, atlas_budget_bytes
        usual = self.setup.link
        drawn = usual(Random(f"{self.setup.seed} link {index}")) if callable(usual) else usual
        self.network.links[device.address] = link or drawn
        self.devices.append(device)
        self._by_address[device.address] = device
        await self.start(device)
        return device

    async def populate(self, positions: Sequence[Point | None], *, settle_s: float = 120) -> None:
        """Add devices, faster as the network grows, and wait until the rings are right."""
        for position in positions:
            await self.add(position)
            await trio.sleep(min(0.1, 20 * self.setup.delay.least_s) / (1 + len(self.devices) / 20))
        await self.settle(settle_s)

    async def start(self, device: Device) -> None:
        """Run a device's node from what is on its disk."""
        if old := self._hosts.get(device.address):
            old.reboot()
        device.host = Host(self.network, self._hosts, device.address, device.identity.credential)
        world = World(
            transport=device.host,
            random=Random(f"{self.setup.seed} {device.index} {self.wall_time():.3f}"),
            wall_time=lambda: self.wall_time() + device.skew_s,
            provider=lambda _: Connection(self.service, device.address),
            store_memory=lambda memory: setattr(device, "memory", memory),
            store_charter=lambda signed: setattr(device, "charter", signed),
            folder=device.folders.__getitem__,
            offload=_at_once,
            metered=device.metered,
            atlas_budget_bytes=device.atlas_budget_bytes,
            atlas_timing=self.setup.atlas_timing,
            ring_timing=self.setup.ring_timing,
            query_timing=self.setup.query_timing,
            mechanism=self.setup.mechanism,
        )
        device.node = Node(device.identity, device.charter, device.memory, world)
        await self._nursery.start(self._run, device)
        device.running = True

    async def _run(self, device: Device, *, task_status: trio.TaskStatus[None]) -> None:
        DEVICE.set(device.index)
        device.task = trio.lowlevel.current_task()
        async with trio.open_nursery() as device.life:
            await device.life.start(device.node.run)
            task_status.started()

    def stop(self, device: Device) -> None:
        """Leave gracefully."""
        device.node.leave()
        self.crash(device)

    def crash(self, device: Device, *, silent: bool = False) -> None:
        """Kill the process. If `silent`, the machine dies too, and no connection is reset."""
        device.host.stop(silent=silent)
        device.running = False
        device.life.cancel_scope.cancel()
        if device.frozen:
            self.thaw(device)

    def freeze(self, device: Device) -> None:
        device.frozen = True
        self.network.stall(device.address, True)
        self._freezer.freeze(device.task)

    def thaw(self, device: Device) -> None:
        device.frozen = False
        self._freezer.thaw(device.task)
        self.network.stall(device.address, False)

    def partition(self, side: Sequence[Device], *, one_way: bool = False) -> None:
        """Cut `side` off from the rest, or only stop what it sends. `network.heal` undoes it."""
        inside = {device.address for device in side}
        outside = {device.address for device in self.devices} - inside
        self.network.cut(inside, outside)
        if not one_way:
            self.network.cut(outside, inside)

    async def statuses(self, devices: Sequence[Device] | None = None) -> list[Status]:
        return await gather(lambda device: device.node.status(), devices or self.live)

    async def settle(self, within_s: float = 120, devices: Sequence[Device] | None = None) -> float:
        """Wait until the nodes' statuses describe two right rings. Return how long that took."""
        began_at = trio.current_time()
        for delay_s in backoff(0.5, 4.0):
            await trio.sleep(delay_s)
            found = problems(
                [describe(device.node, None) for device in devices or self.live],
                slots=self.charter.slots,
            )
            if not found:
                break
            if trio.current_time() > began_at + within_s:
                raise Unsettled("; ".join(found[:5]))
        return trio.current_time() - began_at


async def _at_once(work: Callable[[], T]) -> T:
    """Do in no time what a daemon does in a thread."""
    await trio.lowlevel.checkpoint()
    return work()


@asynccontextmanager
async def simulate(setup: Setup) -> AsyncIterator[Simulation]:
    """Needs a virtual clock: `scheduler.run_virtual`, or pytest-trio's `autojump_clock`."""
    with seeded_order(setup.seed):
        async with trio.open_nursery() as nursery:
            simulation = Simulation(setup, nursery)
            try:
                yield simulation
            finally:
                for device in simulation.devices:
                    if device.running:
                        simulation.crash(device, silent=True)
                nursery.cancel_scope.cancel()
