"""Turn a cohort's probes into the squares that its head wants of each region's keepers.

A probe is first moved to the middle of a 5 km square, so no keeper or provider can learn anything
finer from the pattern of squares.
"""

from collections import defaultdict
from collections.abc import Collection, Mapping
from functools import lru_cache
from math import ceil
from typing import TypeAlias

from kdpnode.atlas.layers import Source
from kdpnode.geometry.grid import Square, gap_m, squares_under
from kdpnode.geometry.sphere import Disc, Point, distance_m
from kdpnode.wire.limits import MAX_LAYERS, MAX_WANTED, REGION_LEVEL
from kdpnode.wire.tiles import Wanted

PROBE_LEVEL = 13
RANK_M = 5000
MAX_SQUARES = 4 * MAX_WANTED  # Of all layers in one message.

Wants: TypeAlias = dict[tuple[str, Square], tuple[Wanted, ...]]  # By provider and region.


def wants_under(
    middles: Collection[Square], slack_m: float, layers: Mapping[Source, float], *, adding: bool
) -> Wants:
    """Want each layer to its distance, plus `slack_m`, round each probe's square.

    Unless `adding`, name only the regions: their keepers then offer what they have.
    """
    wants: defaultdict[tuple[str, Square], list[Wanted]] = defaultdict(list)
    for source, within_m in layers.items():
        level = min(source.asked_level + 2, PROBE_LEVEL)
        ranks: dict[Square, int] = {}
        for middle in middles:
            for square, rank in _ranked(middle, slack_m, within_m, level):
                ranks[square] = min(rank, ranks.get(square, rank))
        regions: defaultdict[Square, list[tuple[Square, int, float]]] = defaultdict(list)
        for square, rank in sorted(ranks.items()):
            regions[square.ancestor(REGION_LEVEL)].append((square, rank, 0.0))
        for region, squares in regions.items():
            listed = wants[source.name.provider, region]
            size = len(squares) + sum(len(wanted.squares) for wanted in listed)
            if len(listed) < MAX_LAYERS and size <= MAX_SQUARES:
                listed.append(Wanted(source.name, tuple(squares[:MAX_WANTED]) if adding else ()))
    return {key: tuple(listed) for key, listed in sorted(wants.items())}


@lru_cache(maxsize=512)
def _ranked(
    middle: Square, slack_m: float, within_m: float, level: int
) -> list[tuple[Square, int]]:
    """Rank the squares under one probe by their distance from its centre."""
    centre, box = middle.centre, middle.box
    slack_m += max(distance_m(centre, Point(lat, box.west)) for lat in (box.south, box.north))
    return [
        (square, ceil(gap_m(centre, square.box) / RANK_M))
        for square in squares_under(Disc(centre, slack_m + within_m), level)
    ]
