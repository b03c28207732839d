"""Measure a pool's places, and put those within a radius in order, each once."""

from collections import Counter
from typing import NamedTuple

import numpy as np

from kdpnode.geometry.vectors import Floats, Indices
from kdpnode.search.origins import Origin
from kdpnode.search.pool import MAX_ANSWER_PLACES, Pool, too_large
from kdpnode.search.versions import id_text, outdated

TIE_M = 1e-7  # Closer distances differ only by rounding.

_SHAPES_AT_ONCE = 2000  # Bounds the memory that measuring takes.


class Ranked(NamedTuple):
    places: Indices  # In the pool, nearest first.
    lengths_m: Floats
    stubs: list[bytes]

    def pick(self, order: list[int]) -> "Ranked":
        return Ranked(self.places[order], self.lengths_m[order], [self.stubs[at] for at in order])


def within(
    pool: Pool, origin: Origin, centres_m: Floats, radius_m: float
) -> tuple[Indices, Floats]:
    """Return the current places within the radius, copies and all, and their distances."""
    radius_m += TIE_M
    least_m = centres_m - pool.discs[3] if pool.has_shapes else centres_m
    places = (least_m <= radius_m).nonzero()[0]
    if len(places) and (gone := outdated(pool.tiles, pool.cache)):
        for source, matches, start in zip(pool.sources, pool.matches, pool.starts, strict=False):
            if source in gone:
                places = np.setdiff1d(
                    places, start + np.isin(matches.rows, gone[source]).nonzero()[0]
                )
    if len(places) > 2 * MAX_ANSWER_PLACES:
        raise too_large()
    lengths_m = centres_m[places]
    if pool.has_shapes and len(shapes := pool.discs[3, places].nonzero()[0]):
        for start in range(0, len(shapes), _SHAPES_AT_ONCE):
            some = shapes[start : start + _SHAPES_AT_ONCE]
            outlines = pool.outlines(places[some])
            lengths_m[some] = origin.to_shapes_m(outlines, least_m[places[some]] <= 0)
        close = lengths_m <= radius_m
        places, lengths_m = places[close], lengths_m[close]
    return places, lengths_m


def rank(pool: Pool, places: Indices, lengths_m: Floats) -> Ranked:
    order = lengths_m.argsort()
    places, lengths_m = places[order], lengths_m[order]
    ranked = Ranked(places, lengths_m, pool.stubs(places))
    ties = (lengths_m[1:] - lengths_m[:-1] <= TIE_M).nonzero()[0]
    return ranked.pick(_settle(pool, ranked, ties.tolist())) if len(ties) else ranked


def _settle(pool: Pool, ranked: Ranked, ties: list[int]) -> list[int]:
    """Order each run of equal distances. Copies of a place in several tiles are in one run."""
    sources = pool.locate(ranked.places)[0]
    order: list[int] = []
    done, tied = 0, set(ties)
    for first in ties:
        if first < done:
            continue
        order += range(done, first)
        done = first + 1
        while done - 1 in tied:
            done += 1
        # A provider may list one place twice, so the tile with the most copies says how many.
        seen: Counter[tuple[int, bytes]] = Counter()
        distinct = {}
        for at in range(first, done):
            copy = pool.sources[sources[at]].tile, ranked.stubs[at]
            seen[copy] += 1
            distinct[ranked.stubs[at], seen[copy]] = at
        keys = list(distinct)
        if len(keys) > 1:
            keys.sort(key=lambda key: (id_text(key[0]), key))
        order += [distinct[key] for key in keys]
    return order + list(range(done, len(sources)))
