"""Measure a pool's places, and put those within a radius in order, each once."""

from typing import NamedTuple

import numpy as np

from kdpnode.geometry.vectors import Floats, Indices
from kdpnode.search.origins import Origin
from kdpnode.search.pool import Pool
from kdpnode.search.versions import id_text, outdated
from kdpnode.tiles.lines import without_id

TIE_M = 1e-7  # Closer distances differ only by rounding.

_SHAPES_AT_ONCE = 2000  # Bounds the memory that measuring takes.
_QUICK_TIES = 200


class Ranked(NamedTuple):
    places: Indices  # In the pool.
    lengths_m: Floats


def within(pool: Pool, origin: Origin, centres_m: Floats, radius_m: float) -> Ranked:
    """Return the places within the radius, given the distances to their discs' centres."""
    radius_m += TIE_M
    least_m = centres_m - pool.discs[3] if pool.has_shapes else centres_m
    places = current(pool, (least_m <= radius_m).nonzero()[0])
    lengths_m = centres_m[places]
    if pool.has_shapes and len(shapes := pool.discs[3, places].nonzero()[0]):
        for start in range(0, len(shapes), _SHAPES_AT_ONCE):
            some = shapes[start : start + _SHAPES_AT_ONCE]
            outlines = pool.outlines(places[some])
            lengths_m[some] = origin.to_shapes_m(outlines, least_m[places[some]] <= 0)
        close = lengths_m <= radius_m
        places, lengths_m = places[close], lengths_m[close]
    return rank(pool, places, lengths_m)


def current(pool: Pool, places: Indices) -> Indices:
    """Leave out the places that a newer tile has replaced."""
    if len(places) and (gone := outdated(pool, places)):
        kept = np.ones(pool.discs.shape[1], bool)
        for source, matches, start in zip(pool.sources, pool.matches, pool.starts, strict=False):
            if source in gone:
                kept[start : start + len(matches.rows)] = ~np.isin(matches.rows, gone[source])
        return places.compress(kept[places])
    return places


def rank(pool: Pool, places: Indices, lengths_m: Floats) -> Ranked:
    """Sort by distance, then by id. Copies of a place in several tiles tie, and all but one go."""
    if len(places) < 2:
        return Ranked(places, lengths_m)
    order = lengths_m.argsort()
    places, lengths_m = places[order], lengths_m[order]
    ties = (lengths_m[1:] - lengths_m[:-1] <= TIE_M).nonzero()[0]
    if not len(ties):
        return Ranked(places, lengths_m)
    if len(ties) > _QUICK_TIES:
        pool.cache.allow_slow_work()
    runs: list[list[int]] = []
    for at in ties.tolist():
        if runs and runs[-1][-1] == at:
            runs[-1].append(at + 1)
        else:
            runs.append([at, at + 1])
    slots = [at for run in runs for at in run]
    tied = places[slots]
    tiles = [pool.sources[source].tile for source in pool.locate(tied)[0]]
    copies = iter(zip(tied.tolist(), tiles, pool.stubs(tied), strict=True))
    settled = []
    for run in runs:
        distinct = _each_once([next(copies) for _ in run])
        settled += distinct + [-1] * (len(run) - len(distinct))
    places[slots] = settled
    kept = places >= 0
    return Ranked(places[kept], lengths_m[kept])


def _each_once(copies: list[tuple[int, int, bytes]]) -> list[int]:
    """Take each place with its tile and its stub. Return those to keep, in order."""
    alike: dict[bytes, dict[int, list[tuple[bytes, int]]]] = {}
    for place, tile, stub in copies:
        alike.setdefault(without_id(stub), {}).setdefault(tile, []).append((stub, place))
    # A provider may have two places just alike, so the tile with the most copies is believed.
    kept = [copy for by_tile in alike.values() for copy in max(by_tile.values(), key=len)]
    if len(kept) > 1:
        kept.sort(key=lambda copy: (id_text(copy[0]), copy))
    return [place for _, place in kept]
