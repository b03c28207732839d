"""Let several systems share one network, by giving each node all their mechanisms."""

from collections.abc import Sequence
from typing import TypeVar

from kdpnode.atlas.reading import Reading, Search
from kdpnode.errors import KdpError
from kdpnode.geometry.sphere import Point
from kdpnode.lab.system import System
from kdpnode.lab.systems.nutpp import FullSort
from kdpnode.privacy.mechanism import Mechanism, MechanismContext
from kdpnode.schema import Query
from kdpnode.tasks import gather

T = TypeVar("T")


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

    async def ask(self, query: Query, search: Search[T]) -> Reading[T]:
        return await self._current.ask(query, search)
