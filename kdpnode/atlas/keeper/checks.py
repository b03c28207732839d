"""Carry out a keeper's part in the audit: fetch a square again, or accuse another keeper."""

from contextlib import suppress
from functools import partial
from typing import NoReturn

import trio

from kdpnode.atlas.keeper.audit import History
from kdpnode.atlas.keeper.difference import difference
from kdpnode.atlas.keeper.kept_layer import KeptLayer
from kdpnode.atlas.keeper.region import Region
from kdpnode.atlas.keeper.requests import Requests
from kdpnode.geometry.grid import Square
from kdpnode.tasks import Alarm
from kdpnode.tiles.part import DamagedTile

PAUSE_S = 1.0  # Before a check, so that the third keeper has copied the reply that it replaces.


class Checks:
    def __init__(self, region: Region, requests: Requests) -> None:
        self.alarm = Alarm()
        self._region = region
        self._context = region.context
        self._requests = requests

    async def run(self) -> NoReturn:
        while True:
            await self.alarm.wait()
            if unexamined := self._unexamined():
                await trio.sleep(PAUSE_S)
                # In no fixed order, so that no square is safe to lie about when credit is short.
                for layer, square, history in sorted(unexamined, key=_chance):
                    await self._examine(layer, square, history)

    def _unexamined(self) -> list[tuple[KeptLayer, Square, History]]:
        return [
            (layer, square, history)
            for layer in self._region.layers.values()
            for square, history in layer.open_histories(self._context.peers.now()).items()
            if history.examined is not history.replies[-1]
        ]

    async def _examine(self, layer: KeptLayer, square: Square, history: History) -> None:
        me, history.examined = self._context.peers.me.id, history.replies[-1]
        if (pair := history.odd_one_out()) and pair[0].keeper != me:
            with suppress(DamagedTile):
                compare = partial(difference, *pair, self._region.store.read)
                added, dropped = await self._context.offload(compare)
                if added or dropped:
                    self._context.accusations.accuse(pair[0].keeper, added, dropped)
        elif history.checker(self._region.keepers(), has_credit=layer.credit > 0) == me:
            await self._requests.fetch(layer, square, 0)


def _chance(entry: tuple[KeptLayer, Square, History]) -> tuple[bool, bytes]:
    """Disputes go first. Signatures order the rest as if at random."""
    history = entry[2]
    return len(history.replies) == 1, history.replies[-1].tiles[0].signature
