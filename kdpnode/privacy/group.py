"""A cohort's NAGDP group: a noise point for each member, a stand-in near it, a probe round it.

The group decides which tiles the cohort wants. It follows from the members' anchors, and from no
query.
"""

from math import inf
from typing import NoReturn

import trio

from kdpnode.atlas.context import AtlasContext
from kdpnode.atlas.head.distributor import Distributor
from kdpnode.atlas.layers import CENTRE_OFFSET_M
from kdpnode.privacy.anchor import margin_m
from kdpnode.privacy.rules import anchors_of
from kdpnode.privacy.stand_ins import StandIns
from kdpnode.schema import ShownProbe
from kdpnode.wire.queries import NoisePoint

CONFIRM_S = 0.25  # How often a new head looks whether k members have confirmed it.


class CohortGroup:
    def __init__(
        self, context: AtlasContext, stand_ins: StandIns, distributor: Distributor
    ) -> None:
        self._context = context
        self._stand_ins = stand_ins
        self._distributor = distributor
        self._group: tuple[NoisePoint, ...] = ()

    async def run(self) -> NoReturn:
        while True:
            if await self._distributor.alarm.wait(await self._form()):
                await trio.sleep(self._context.timing.gather_s)

    async def _form(self) -> float:
        """Return how soon to form it again."""
        ring, charter = self._context.cohort, self._context.charter()
        view = ring.state.headed
        if view is None:
            self._group = ()
            return inf
        anchors = sorted(anchors_of(ring.head.leased()).values())
        points = [*anchors, *self._distributor.further_points()]
        if len(anchors) >= charter.k:
            group = await self._stand_ins.group(points, view)
            if ring.state.headed and charter is self._context.charter():
                self._group = group
                probes = [noise.stand_in or noise.point for noise in group]
                self._distributor.want_under(probes, self._slack_m(), adding=True)
        elif view.alone and view.placed < charter.k:
            self._group = ()
            self._distributor.want_under(points, self._slack_m(), adding=False)
        else:
            return CONFIRM_S  # Or it is about to merge. Until then, what was wanted stays so.
        return self._context.timing.regroup_s

    def _slack_m(self) -> float:
        """How far past a layer's distance a member's atlas can reach from its probe's centre."""
        charter = self._context.charter()
        return margin_m(charter.privacy_radius_m) + charter.reach_m + 2 * CENTRE_OFFSET_M

    def probes(self) -> list[ShownProbe] | None:
        if not (self._group and self._context.cohort.state.headed):
            return None
        radius_m = self._slack_m() + max(self._distributor.layers().values(), default=0)
        centres = sorted((n.stand_in or n.point, n.stand_in is not None) for n in self._group)
        return [
            ShownProbe(centre.lat, centre.lon, radius_m, "peer" if stands_in else "noise")
            for centre, stands_in in centres
        ]
