"""The faults that a seed draws from, and whom they strike."""

from collections.abc import Awaitable, Callable

from kdpnode.geometry.sphere import Point
from kdpnode.sim.liars import Usurper, inflate_crowd
from kdpnode.sim.network import AccessLink
from kdpnode.sim.simulation import Device, Simulation
from kdpnode.sim.tile_liars import HEAD_LIES, lie_as_head

SLOW_LINK = AccessLink(0.15, 1e6, 1e6)


def _is_keeper(device: Device) -> bool:
    return device.node.cohort is not None and device.node.cohort.keeper.status().regions > 0


class Faults:
    def __init__(self, sim: Simulation, spot: Callable[[], Point]) -> None:
        """`spot` draws a newcomer's position."""
        self._sim = sim
        self._spot = spot
        self._random = sim.random
        self.liars: list[Device] = []  # They lie until they are stopped.

    async def strike(self) -> str:
        """Return the fault's name."""
        fault = self._random.choice(self._faults())
        await fault()
        return fault.__name__.lstrip("_")

    def some(self, devices: list[Device], most: int) -> list[Device]:
        return self._random.sample(devices, min(most, len(devices)))

    def _victims(self) -> list[Device]:
        """Pick a few at random, many at random, some heads, keepers, or a whole cluster."""
        live = self._sim.live
        states = [ring.state for device in live for ring in device.node.rings if ring.state.view]
        if not states:
            return []
        state = self._random.choice(states)
        assert state.view
        match self._random.randrange(7):
            case 0:
                return self.some(live, 3)
            case 1:
                return self.some(live, round(len(live) * self._random.uniform(0.1, 0.5)))
            case 2:
                chosen = {s.me.id for s in states if s.headed and self._random.random() < 0.5}
            case 3:
                chosen = {member.id for member in state.view.members[:2]}  # Head and heir.
            case 4 | 5 if keepers := [d for d in live if _is_keeper(d)]:
                return self.some(keepers, self._random.choice([1, 3, len(live) // 2]))
            case _:
                chosen = {member.id for member in state.view.members[: len(live) // 2]}
        return [device for device in live if device.id in chosen]

    def _faults(self) -> list[Callable[[], Awaitable[None]]]:
        return [
            self._kill,
            self._lose_power,
            self._leave,
            self._restart,
            self._restart,
            self._join,
            self._freeze,
            self._thaw,
            self._partition,
            self._one_way,
            self._mend,
            self._reset_links,
            self._slow_links,
            self._skew,
            self._break_provider,
            self._sever,
            self._forge_views,
            self._inflate_crowds,
            self._alter_tiles,
        ]

    async def _kill(self) -> None:
        for device in self._victims():
            self._sim.crash(device)

    async def _lose_power(self) -> None:
        for device in self._victims():
            self._sim.crash(device, silent=True)

    async def _leave(self) -> None:
        for device in self._victims():
            self._sim.stop(device)

    async def _restart(self) -> None:
        for device in self._sim.devices:
            if not device.running and self._random.random() < 0.7:
                await self._sim.start(device)

    async def _join(self) -> None:
        for _ in range(self._random.randrange(1, 15)):
            await self._sim.add(
                self._spot(), knows=self.some(self._sim.live or self._sim.devices, 1)
            )

    async def _freeze(self) -> None:
        for device in self._victims():
            self._sim.freeze(device)

    async def _thaw(self) -> None:
        for device in self._sim.devices:
            if device.frozen:
                self._sim.thaw(device)

    async def _partition(self) -> None:
        self._sim.partition(self._victims())

    async def _one_way(self) -> None:
        self._sim.partition(self._victims(), one_way=True)

    async def _mend(self) -> None:
        self._sim.network.heal()

    async def _reset_links(self) -> None:
        for device in self._victims():
            for end in list(device.host.ends):
                end.close()

    async def _skew(self) -> None:
        """The last is past a certificate's backdating, so the device takes everyone for early."""
        for device in self.some(self._sim.live, 5):
            device.skew_s = self._random.choice([-600, 600, 86_400, -86_400])

    async def _break_provider(self) -> None:
        self._sim.service.failing = not self._sim.service.failing

    async def _slow_links(self) -> None:
        for device in self._victims():
            self._sim.network.links[device.address] = SLOW_LINK

    async def _sever(self) -> None:
        """Cut each victim off from one of its heads, and from nobody else."""
        for device in self._victims():
            view = self._random.choice(device.node.rings).state.view
            if view and view.head.id != device.id:
                self._sim.network.cut({device.address}, {view.head.address})
                self._sim.network.cut({view.head.address}, {device.address})

    async def _forge_views(self) -> None:
        victims = [device.node.peers.contact for device in self._victims()]
        for liar in self.some(self._sim.live, 1):
            self.liars.append(liar)
            liar.life.start_soon(Usurper(liar.node, lambda: victims, self._random).run)

    def _cohort_heads(self) -> list[Device]:
        return [d for d in self._sim.live if d.node.cohort and d.node.cohort.ring.state.headed]

    async def _alter_tiles(self) -> None:
        for liar in self.some(self._cohort_heads(), 2):
            self.liars.append(liar)
            lie_as_head(liar, self._random.choice(HEAD_LIES))

    async def _inflate_crowds(self) -> None:
        for liar in self.some(self._cohort_heads(), 2):
            self.liars.append(liar)
            liar.life.start_soon(inflate_crowd, liar.node, liar.identity, self._random)
