"""NAGDP's second step: find a real peer near each noise point, through the place ring."""

from collections.abc import Container, Iterable

import trio

from kdpnode.geometry.sphere import METRES_PER_DEGREE, Point, distance_m
from kdpnode.overlay.ring import Ring
from kdpnode.privacy.notes import anchor_in
from kdpnode.privacy.utpp import place_key
from kdpnode.wire.queries import NoisePoint
from kdpnode.wire.rings import View


def anchored(view: View) -> list[tuple[bytes, Point]]:
    """Return the id and anchor of each member that has one."""
    return [(m.contact.id, anchor) for m in view.members if (anchor := anchor_in(m.note))]


def nearest_peer(
    point: Point, peers: Iterable[tuple[bytes, Point]], reach_m: float, used: Container[object]
) -> tuple[bytes, Point] | None:
    best, best_m = None, reach_m
    for peer, anchor in peers:
        # Latitude alone rules most out, for a tenth of the cost.
        near = abs(anchor.lat - point.lat) * METRES_PER_DEGREE < best_m
        if near and peer not in used and (gap_m := distance_m(point, anchor)) < best_m:
            best, best_m = (peer, anchor), gap_m
    return best


class CohortGroup:
    """A head's noise points and stand-ins. They depend on the roster, and on no query."""

    def __init__(self, place: Ring, margin_m: float, reach_m: float) -> None:
        self._place = place
        self._margin_m = margin_m
        self._reach_m = reach_m
        # By member and note: its noise point, and the id of its stand-in.
        self._kept: dict[tuple[bytes, bytes], tuple[NoisePoint, bytes | None]] = {}
        self._made_for: object = None
        self._group: tuple[NoisePoint, ...] = ()
        self._lock = trio.Lock()

    def forget(self) -> None:
        self._kept, self._made_for = {}, None

    async def of(self, cohort: View, *, recheck: bool = False) -> tuple[NoisePoint, ...]:
        """Return the cohort's group. `recheck` also replaces the stand-ins that have moved."""
        lines = [(member.contact.id, member.note) for member in cohort.members if member.note]
        wanted = cohort.start, cohort.end, lines
        if recheck or wanted != self._made_for:
            async with self._lock:
                if recheck or wanted != self._made_for:
                    await self._update(cohort, sorted(lines), recheck)
                    self._made_for = wanted
        return self._group

    async def _update(self, cohort: View, lines: list[tuple[bytes, bytes]], recheck: bool) -> None:
        # A cohort's keys are its members' ids, so its range bars even those still joining.
        kept = {
            line: entry
            for line in lines
            if (entry := self._kept.get(line)) and not (entry[1] and cohort.owns(entry[1]))
        }
        points = {line: anchor_in(line[1]) for line in lines if recheck or line not in kept}
        keys = {line: place_key(point) for line, point in points.items()}
        # A noise point is a member's anchor, so that member is in the cluster that owns it. A lone
        # one is most likely that of a member on the move, which has not got there yet.
        contacts = {member.id: member.contact for member in cohort.members}
        residents = {key: contacts[peer] for (peer, _), key in keys.items() if len(keys) > 1}
        owners = {} if cohort.alone else await self._place.owners([*keys.values()], residents)
        clusters = {view.start: view for view in owners.values()}
        outsiders = {
            start: [pair for pair in anchored(view) if not cohort.owns(pair[0])]
            for start, view in clusters.items()
        }
        nearby = {
            line: outsiders[owners[key].start] if owners else [] for line, key in keys.items()
        }
        for line in [line for line in points if line in kept]:
            noise, peer = kept[line]
            if (peer, noise.stand_in) not in nearby[line]:
                del kept[line]
        used = {peer for _, peer in kept.values()}
        for line, point in points.items():
            if point and line not in kept:
                nearest = nearest_peer(point, nearby[line], self._reach_m, used)
                peer, stand_in = nearest or (None, None)
                kept[line] = NoisePoint(point, self._margin_m, stand_in), peer
                used.add(peer)
        self._kept = kept
        self._group = tuple(kept[line][0] for line in lines if line in kept)
