"""Decide which tiles a device holds, from its anchors and its budget alone.

Each area fills from the inside out. The areas share the budget equally, and what a small one
leaves goes to the others, so a layer that is too large cuts only itself short.
"""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from math import inf
from typing import NamedTuple

from kdpnode.atlas.catalogue import Catalogue, apart_m, touches
from kdpnode.atlas.device.areas import Area
from kdpnode.atlas.store import size_bytes
from kdpnode.wire.tiles import Manifest, Trouble


class Step(NamedTuple):
    manifest: Manifest
    inner: bool
    early: bool  # Nearer tiles are still to be offered, and may need its share of the budget.


class Plan(NamedTuple):
    steps: list[Step]  # In the order in which to get them.
    cut_at_m: dict[Area, float]  # How far from its centre the budget ends an area.


def tiles_in(area: Area, catalogue: Catalogue) -> list[tuple[float, Manifest]]:
    """Return the tiles that the area touches, each with its distance, nearest first."""
    measured = ((apart_m(area.disc.centre, tile.square), tile) for tile in catalogue)
    inside = (pair for pair in measured if pair[0] <= area.disc.radius_m)
    return sorted(inside, key=lambda pair: (pair[0], pair[1].square))


def _awaited_m(area: Area, offered: Catalogue, troubles: Sequence[Trouble]) -> float:
    """Return the distance to the nearest ground that is neither on offer nor known to fail."""
    failing = [trouble.square for trouble in troubles if trouble.layer == area.source.key]
    holes = offered.holes_in(area.disc)
    awaited = (h for h in holes if not any(h.holds(f) or f.holds(h) for f in failing))
    return min((apart_m(area.disc.centre, hole) for hole in awaited), default=inf)


def make_plan(
    areas: Sequence[Area],
    offered: Mapping[bytes, Catalogue],
    troubles: Sequence[Trouble],
    budget_bytes: int,
) -> Plan:
    awaited_m = [_awaited_m(area, offered[area.source.key], troubles) for area in areas]
    queue = []
    for index, area in enumerate(areas):
        sizes: dict[bytes, int] = {}
        total = 0
        for away_m, tile in tiles_in(area, offered[area.source.key]):
            total += _count(tile, sizes)
            queue.append((total, index, away_m, tile))
    queue.sort(key=lambda entry: entry[:3])

    steps: dict[bytes, Step] = {}
    cut_at_m: dict[Area, float] = {}
    counted: dict[bytes, int] = {}
    for _, index, away_m, tile in queue:
        area = areas[index]
        if area not in cut_at_m and tile.signature not in steps:
            if sum(p.size_bytes for p in tile.parts if p.digest not in counted) > budget_bytes:
                cut_at_m[area] = away_m
            else:
                budget_bytes -= _count(tile, counted)
                steps[tile.signature] = Step(
                    tile, away_m <= area.inner_m, away_m > awaited_m[index]
                )
    return Plan(sorted(steps.values(), key=lambda step: not step.inner), cut_at_m)


def to_drop(
    held: Sequence[Manifest], plan: Plan, areas: Sequence[Area], budget_bytes: int
) -> set[bytes]:
    """Return the signatures of the tiles that must make room, those farthest from any area.

    Other tiles stay after the device has left them, since it may well come back.
    """
    counted: dict[bytes, int] = {}
    budget_bytes -= sum(_count(step.manifest, counted) for step in plan.steps)
    if size_bytes(held) <= budget_bytes and not plan.cut_at_m:
        return set()
    planned: defaultdict[bytes, Catalogue] = defaultdict(Catalogue)
    for step in plan.steps:
        planned[step.manifest.layer].add(step.manifest)

    def from_areas_m(tile: Manifest) -> float:
        return min((apart_m(area.disc.centre, tile.square) for area in areas), default=0.0)

    dropped = set()
    spare = [tile for tile in held if not planned[tile.layer].touching(tile.square)]
    for tile in sorted(spare, key=lambda tile: (from_areas_m(tile), tile.square)):
        budget_bytes -= _count(tile, counted)
        # Past the end of an area that is cut short, a tile would never be refreshed.
        cut_off = (
            a.source.key == tile.layer and touches(tile.square, a.disc) for a in plan.cut_at_m
        )
        if budget_bytes < 0 or any(cut_off):
            dropped.add(tile.signature)
    return dropped


def _count(tile: Manifest, counted: dict[bytes, int]) -> int:
    """Return the size of the tile's parts that are not yet counted, and count them."""
    new = {part.digest: part.size_bytes for part in tile.parts if part.digest not in counted}
    counted.update(new)
    return sum(new.values())
