"""What people use today: a coarse tile fetched through Tor, and an offline map.

Both are models. Tor is a fixed delay that hides the address perfectly, and costs no bytes.
"""

from collections.abc import Sequence
from math import inf
from random import Random
from typing import ClassVar

import numpy as np
import trio

from kdpnode.errors import BadInput
from kdpnode.geometry.features import Feature, Selection
from kdpnode.geometry.grid import level_for, squares_under
from kdpnode.geometry.sphere import Box, Disc, Point
from kdpnode.lab.data.hourly import DAY_S
from kdpnode.lab.settings import Settings
from kdpnode.lab.system import Client, Facts, Floats, Sighting, Standalone, only
from kdpnode.providers.provider import Provider
from kdpnode.search.scope import selects
from kdpnode.tasks import gather


async def _fetch(provider: Provider, selection: Selection, box: Box) -> list[Feature]:
    fetched = await provider.fetch(selection, box)
    assert fetched is not None  # No validator was sent.
    return fetched.features


def _boxes(position: Point, within_m: float, level: int) -> list[Box]:
    return [square.box for square in squares_under(Disc(position, within_m), level)]


class _TorClient(Client):
    def __init__(self, provider: Provider, level: int, round_trip_s: float) -> None:
        self._provider, self._level, self._round_trip_s = provider, level, round_trip_s

    async def ask(self, position: Point, selection: Selection, within_m: float) -> list[Feature]:
        await trio.sleep(2 * self._round_trip_s)  # To open a stream, and to ask.
        boxes = _boxes(position, within_m, self._level)
        replies = await gather(lambda box: _fetch(self._provider, selection, box), boxes)
        return list({place.id: place for reply in replies for place in reply}.values())


class TorTile(Standalone):
    """The attacker keeps the users whose query would have touched just these squares."""

    name = "tor"
    # The least height of a square, and the round trip through a circuit that is already built.
    parameters: ClassVar = {"tile_m": 19_000.0, "tor_ms": 300.0}

    def __init__(self, settings: Settings) -> None:
        super().__init__(settings)
        tile_m, tor_ms = (self.settings.parameters[name] for name in ("tile_m", "tor_ms"))
        if not (1000 <= tile_m <= 500_000 and 0 <= tor_ms <= 10_000):
            raise BadInput("tile_m must be between 1000 and 500000, and tor_ms between 0 and 10000")
        self._level, self._round_trip_s = level_for(tile_m / 2), tor_ms / 1000
        self._needs: tuple[Facts, list[set[Box]]] | None = None

    def client(self, provider: Provider, region: Box, random: Random) -> Client:
        return _TorClient(provider, self._level, self._round_trip_s)

    def weigh(self, facts: Facts, seen: Sighting, earlier: Sequence[Sighting]) -> Floats:
        if self._needs is None or self._needs[0] is not facts:
            within_m, points = self.settings.within_m, facts.positions.points
            self._needs = facts, [set(_boxes(point, within_m, self._level)) for point in points]
        asked = {box for _, box in seen.requests}
        return only(np.array([boxes == asked for boxes in self._needs[1]]))


class _MapClient(Client):
    def __init__(self, provider: Provider, region: Box, period_s: float) -> None:
        self._provider, self._region, self._period_s = provider, region, period_s
        self._places: list[Feature] = []
        self._fetched_at = -inf

    async def keep_up(self, now_s: float) -> None:
        if now_s >= self._fetched_at + self._period_s:
            self._places, self._fetched_at = await _fetch(self._provider, (), self._region), now_s

    async def ask(self, position: Point, selection: Selection, within_m: float) -> list[Feature]:
        return [place for place in self._places if selects(selection, place.properties)]


class OfflineMap(Standalone):
    """Each device downloads the whole region now and then, so its data is up to that old."""

    name = "offline"
    parameters: ClassVar = {"map_days": 30.0}

    def __init__(self, settings: Settings) -> None:
        super().__init__(settings)
        if not 1 <= self.settings.parameters["map_days"] <= 360:
            raise BadInput("map_days must be between 1 and 360")

    def client(self, provider: Provider, region: Box, random: Random) -> Client:
        return _MapClient(provider, region, self.settings.parameters["map_days"] * DAY_S)
