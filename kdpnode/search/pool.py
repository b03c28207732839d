"""The places in some tiles that meet a query's conditions, side by side in one array."""

from collections.abc import Container, Sequence
from itertools import accumulate, groupby
from typing import NamedTuple

import numpy as np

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


class Matches(NamedTuple):
    """The places of one part that meet the conditions."""

    rows: Indices
    discs: Floats
    has_shapes: bool


class Source(NamedTuple):
    tile: int  # Its place in the pool's tiles.
    digest: bytes


def sources_in(tiles: Sequence[HeldTile], skipped: Container[bytes] = ()) -> list[Source]:
    """List the parts. One that several tiles share counts as the newest tile's."""
    parts = [
        (n, digest)
        for n, tile in enumerate(tiles)
        for digest in tile.parts
        if digest not in skipped
    ]
    newest: dict[bytes, int] = {}
    for number, digest in parts:
        if digest not in newest or tiles[number].fetched_at > tiles[newest[digest]].fetched_at:
            newest[digest] = number
    return [Source(number, digest) for number, digest in parts if newest[digest] == number]


class Pool:
    """Places go by their column in `discs`. Methods take such numbers."""

    def __init__(self, tiles: list[HeldTile], selector: Selector, cache: PartCache) -> None:
        self.tiles, self.selector, self.cache = tiles, selector, cache
        self.sources: list[Source] = []
        self.matches: list[Matches] = []
        self.has_shapes = False
        # The parts known to have no match, which for a rare word is nearly all.
        unmatched: frozenset[bytes] = cache.results.get(selector) or frozenset()
        sources, found_empty = sources_in(tiles, unmatched), []
        if len(sources) > _QUICK_PARTS or len(tiles) > _QUICK_TILES:
            cache.allow_slow_work()
        for source in sources:
            matches = cache.results.get((source.digest, selector))
            if matches is None:
                if len(sources) > _QUICK_NEW_PARTS:
                    cache.allow_slow_work()
                if (matches := self._match(source.digest)) is None:
                    found_empty.append(source.digest)
                    continue
            self.sources.append(source)
            self.matches.append(matches)
            self.has_shapes |= matches.has_shapes
        if found_empty:
            unmatched = unmatched.union(found_empty)
            cache.results.put(selector, unmatched, 64 * len(unmatched))
        self.starts = np.array([0, *accumulate(len(matches.rows) for matches in self.matches)])
        self.discs = np.concatenate([_NO_DISCS, *(each.discs for each in self.matches)], axis=1)

    def locate(self, places: Indices) -> tuple[list[int], list[int]]:
        """Return each place's source, and its place among that source's matches."""
        sources = self.starts.searchsorted(places, "right") - 1
        return sources.tolist(), (places - self.starts[sources]).tolist()

    def stubs(self, places: Indices) -> list[bytes]:
        sources, offsets = self.locate(places)
        if len(places) <= _QUICK_PLACES and len(needed := set(sources)) <= _QUICK_PARTS:
            lists = {source: self._stubs_of(source) for source in needed}
            return [lists[source][offset] for source, offset in zip(sources, offsets, strict=True)]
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
