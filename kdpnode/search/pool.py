"""The places in some tiles that meet a query's conditions, side by side in one array."""

from bisect import bisect_right
from collections.abc import Container, Sequence
from itertools import accumulate, groupby, repeat
from operator import getitem, sub
from typing import NamedTuple

import numpy as np
from msgspec import Struct

from kdpnode.errors import AnswerTooLarge
from kdpnode.geometry.outlines import outlines_of
from kdpnode.geometry.vectors import Floats, Indices
from kdpnode.search.cache import PartCache
from kdpnode.search.coverage import HeldTile
from kdpnode.search.selector import Selector
from kdpnode.tiles.lines import feature_of

MAX_ANSWER_PLACES = 100_000
MAX_ANSWER_BYTES = 32 << 20

# The most that a search in a hurry takes on: about a millisecond's work of each kind.
_QUICK_TILES = 2000
_QUICK_PARTS = 64
_QUICK_NEW_PARTS = 16
_QUICK_PLACES = 2000
_QUICK_VERTICES = 10_000

_NO_DISCS = np.empty((4, 0))


class Matches(Struct, gc=False):
    """The places of one part that meet the conditions."""

    rows: Indices
    discs: Floats
    has_shapes: bool


class Source(Struct, frozen=True, gc=False):
    tile: int  # Its place in the pool's tiles.
    digest: bytes


def sources_in(tiles: Sequence[HeldTile], skipped: Container[bytes] = ()) -> list[Source]:
    """List the parts. One that several tiles share counts as the newest tile's."""
    sources: list[Source] = []
    newest: dict[bytes, int] = {}
    for number, tile in enumerate(tiles):
        for digest in tile.parts:
            if digest not in skipped:
                sources.append(Source(number, digest))
                if tile.fetched_at > tiles[newest.setdefault(digest, number)].fetched_at:
                    newest[digest] = number
    if len(newest) == len(sources):
        return sources
    return [source for source in sources if newest[source.digest] == source.tile]


class _Gathered(NamedTuple):
    sources: list[Source]
    matches: list[Matches]
    starts: list[int]  # Each source's first place, and then the count of all.
    discs: Floats
    has_shapes: bool
    mixed_dates: bool  # The tiles come from more than one fetch.


class Pool:
    """Places go by their column in `discs`. Methods take such numbers."""

    def __init__(self, tiles: tuple[HeldTile, ...], selector: Selector, cache: PartCache) -> None:
        self.tiles, self.selector, self.cache = tiles, selector, cache
        found: _Gathered = cache.pools.get((tiles, selector)) or self._gather()
        self.sources, self.matches, self.starts, self.discs, self.has_shapes, self.mixed_dates = (
            found
        )

    def _gather(self) -> _Gathered:
        tiles, selector, cache = self.tiles, self.selector, self.cache
        # The parts known to have no match, which for a rare word is nearly all.
        unmatched: frozenset[bytes] = cache.results.get(selector) or frozenset()
        sources = sources_in(tiles, unmatched)
        if len(sources) > _QUICK_PARTS or len(tiles) > _QUICK_TILES:
            cache.allow_slow_work()
        matched, matches, found_empty = [], [], []
        for source in sources:
            each: Matches | None = cache.results.get((source.digest, selector))
            if each is None and len(sources) > _QUICK_NEW_PARTS:
                cache.allow_slow_work()
            if each := each or self._match(source.digest):
                matched.append(source)
                matches.append(each)
            else:
                found_empty.append(source.digest)
        if found_empty:
            unmatched = unmatched.union(found_empty)
            cache.results.put(selector, unmatched, 64 * len(unmatched))
        discs = [each.discs for each in matches]
        found = _Gathered(
            matched,
            matches,
            [0, *accumulate([len(each.rows) for each in matches])],
            discs[0] if len(discs) == 1 else np.concatenate([_NO_DISCS, *discs], axis=1),
            any(each.has_shapes for each in matches),
            len({tile.fetched_at for tile in tiles if tile.parts}) > 1,
        )
        if len(tiles) <= _QUICK_PARTS and found.starts[-1] <= _QUICK_PLACES:
            cache.pools.put((tiles, selector), found, 72 * found.starts[-1] + 100 * len(tiles))
        return found

    def locate(self, places: Indices) -> tuple[list[int], list[int]]:
        """Return each place's source, and its place among that source's matches."""
        numbers, starts = places.tolist(), self.starts
        if len(self.sources) == 1:
            return [0] * len(numbers), numbers
        sources = list(map(bisect_right, repeat(starts[1:]), numbers))
        return sources, list(map(sub, numbers, map(starts.__getitem__, sources)))

    def stubs(self, places: Indices) -> list[bytes]:
        sources, offsets = self.locate(places)
        if len(places) <= _QUICK_PLACES and len(needed := set(sources)) <= _QUICK_PARTS:
            lists = {source: self._stubs_of(source) for source in needed}
            return list(map(getitem, map(lists.__getitem__, sources), offsets))
        # Part by part, so that no more than the answer's own text is held at once.
        self.cache.allow_slow_work()
        stubs, size_bytes = [b""] * len(places), 0
        for source, wanted in groupby(places.argsort().tolist(), key=sources.__getitem__):
            matched = self._stubs_of(source)
            for at in wanted:
                stubs[at] = stub = matched[offsets[at]]
                size_bytes += len(stub)
            if size_bytes > MAX_ANSWER_BYTES:
                raise too_large()
        return stubs

    def outlines(self, places: Indices) -> list[Floats]:
        """Return the outlines of places that are not points."""
        sources, offsets = self.locate(places)
        tables = {source: self._outlines_of(source) for source in set(sources)}
        found = []
        for source, offset in zip(sources, offsets, strict=True):
            table, spans = tables[source]
            found.append(table[:, spans[offset]])
        if sum(each.shape[1] for each in found) > _QUICK_VERTICES:
            self.cache.allow_slow_work()
        return found

    def _match(self, digest: bytes) -> Matches | None:
        rows = self.selector.rows(self.cache, digest)
        if not len(rows):
            return None
        discs = self.cache.columns(digest).discs
        if len(rows) < discs.shape[1]:
            discs = discs.take(rows, axis=1)
        matches = Matches(rows, discs, bool(np.count_nonzero(discs[3])))
        return self.cache.results.put((digest, self.selector), matches, 40 * len(rows))

    def _stubs_of(self, source: int) -> list[bytes]:
        digest = self.sources[source].digest
        key = digest, self.selector, "stubs"
        found: list[bytes] | None = self.cache.results.get(key)
        if found is None:
            found = self.cache.stubs(digest, self.matches[source].rows.tolist())
            self.cache.results.put(key, found, sum(map(len, found)) + 48 * len(found))
        return found

    def _outlines_of(self, source: int) -> tuple[Floats, dict[int, slice]]:
        key = self.sources[source].digest, self.selector, "outlines"
        found: tuple[Floats, dict[int, slice]] | None = self.cache.results.get(key)
        if found is None:
            self.cache.allow_slow_work()
            stubs, offsets = self._stubs_of(source), self.matches[source].discs[3].nonzero()[0]
            table, starts = outlines_of(feature_of(stubs[at]).geometry for at in offsets)
            spans = dict(zip(offsets.tolist(), map(slice, starts, starts[1:]), strict=True))
            found = self.cache.results.put(key, (table, spans), table.nbytes + 150 * len(spans))
        return found


def too_large() -> AnswerTooLarge:
    return AnswerTooLarge(
        f"an answer may have at most {MAX_ANSWER_PLACES:,} places and "
        f"{MAX_ANSWER_BYTES >> 20} MiB; add a condition, or search a smaller area"
    )
