"""NAGDP's second step under `cohort`: find a real peer near each noise point.

A noise point is a member's anchor, so that member's place head knows it already, and knows who is
near. The cohort's head asks the member, and the member asks its place head. No request holds a
point or an id, so it tells nobody anything, and cannot be aimed at a device.

A place head rounds its members' anchors to a fixed grid before it looks at them. No number of
replies can therefore say more than which squares of that grid hold somebody.
"""

from collections.abc import Callable, Sequence
from contextlib import suppress
from math import cos, floor, radians

import trio

from kdpnode.geometry.sphere import METRES_PER_DEGREE, Point, distance_m
from kdpnode.identity.certificates import Credential
from kdpnode.identity.charter import Charter
from kdpnode.overlay.ring import Ring
from kdpnode.privacy.anchor import margin_m
from kdpnode.privacy.rules import anchors_of
from kdpnode.tasks import RateLimit, gather
from kdpnode.transport.channel import CallFailed, Declined
from kdpnode.wire.queries import NoisePoint
from kdpnode.wire.rings import FindStandIn, Member, PickStandIn, StandIn, View

GRID_M = 1000.0
LEAST_CANDIDATES = 3  # With fewer other members, the roster would say whose a stand-in is.
PICKS_PER_S, PICK_BURST = 1 / 60, 5  # For each member.
WAIT_S = 0.5  # After this, a noise point stands for itself.
KEEP_S = 300.0  # A stand-in is asked for again after this long, since it may have moved.
RETRY_S = 20.0  # The same, after a request that failed.


def rounded(point: Point) -> Point:
    """Return the centre of the grid's square that holds `point`."""
    rows = round(180 * METRES_PER_DEGREE / GRID_M)
    lat = (min(floor((point.lat + 90) / 180 * rows), rows - 1) + 0.5) * 180 / rows - 90
    columns = max(1, floor(2 * rows * cos(radians(lat))))
    column = floor((point.lon + 180) / 360 * columns) % columns
    return Point(lat, (column + 0.5) * 360 / columns - 180)


def pick(anchor: Point, others: Sequence[Point], reach_m: float) -> Point | None:
    """Return the nearest of the others' rounded anchors, if one is within reach."""
    if len(others) < LEAST_CANDIDATES:
        return None
    gap_m, nearest = min((distance_m(anchor, point), point) for point in map(rounded, others))
    return nearest if gap_m <= reach_m else None


class StandIns:
    """All three parts: the cohort head's, the member's and the place head's."""

    def __init__(self, place: Ring, cohort: Ring, charter: Callable[[], Charter]) -> None:
        self._place = place
        self._cohort = cohort
        self._charter = charter
        self._peers = peers = place.state.peers
        # By noise point: its stand-in, and when to ask again.
        self._kept: dict[Point, tuple[Point | None, float]] = {}
        self._limits: dict[bytes, tuple[RateLimit, float]] = {}  # And when each is full again.
        peers.handle(FindStandIn, self._on_find)
        peers.handle(PickStandIn, self._on_pick)

    async def group(self, noise_points: Sequence[Point], cohort: View) -> tuple[NoisePoint, ...]:
        """Return the group for anchors of `cohort`'s members. Only its head can call this."""
        now = trio.current_time()
        holders = {member.anchor: member for member in cohort.members if member.anchor}
        kept = {point: self._kept.get(point, (None, now)) for point in noise_points}
        due = [point for point, (_, ask_at) in kept.items() if ask_at <= now and point in holders]

        async def renew(point: Point) -> None:
            kept[point] = kept[point][0], now + RETRY_S
            if reply := await self._ask(holders[point]):
                kept[point] = reply.point, now + KEEP_S

        if due and not cohort.alone:  # A lone cohort has no outsiders.
            await gather(renew, due)
        self._kept = kept

        charter = self._charter()
        margin = margin_m(charter.privacy_radius_m)
        used = {rounded(point) for point in holders}  # These may be the cohort's own members.
        group = []
        for point in noise_points:
            stand_in = kept[point][0]
            if (
                stand_in is None
                or stand_in in used
                or distance_m(point, stand_in) > charter.reach_m
            ):
                stand_in = None
            else:
                used.add(stand_in)
            group.append(NoisePoint(point, margin, stand_in))
        return tuple(group)

    async def _ask(self, member: Member) -> StandIn | None:
        with trio.move_on_after(WAIT_S), suppress(CallFailed):
            return await self._peers.call(member.contact, FindStandIn(), StandIn)
        return None

    async def _on_find(self, sender: Credential, request: FindStandIn) -> StandIn:
        cohort, place = self._cohort.state.view, self._place.state
        if cohort is None or cohort.head.id != sender.id:
            raise Declined("only this peer's cohort head may ask")
        with trio.move_on_after(WAIT_S), suppress(CallFailed):
            while not place.current:  # A mover is on its way to its new place head.
                await place.changed.wait()
            return await self._peers.call(place.view_or_decline().head, PickStandIn(), StandIn)
        raise Declined("the place ring gave no stand-in")

    def _on_pick(self, sender: Credential, request: PickStandIn) -> StandIn:
        others = anchors_of(self._place.head.leased())
        anchor = others.pop(sender.id, None)
        if anchor is None:
            raise Declined("only a member with a position may ask its place head")
        now = trio.current_time()
        # A limit outlasts its member's stay, or leaving and joining again would renew it.
        self._limits = {peer: pair for peer, pair in self._limits.items() if pair[1] > now}
        limit, _ = self._limits.get(sender.id) or (RateLimit(PICKS_PER_S, PICK_BURST), now)
        self._limits[sender.id] = limit, now + PICK_BURST / PICKS_PER_S
        if not limit.allows(now):
            raise Declined("too many requests for stand-ins")
        return StandIn(pick(anchor, list(others.values()), self._charter().reach_m))
