"""A place head's work under `paper`: from a group to probes, and the tiles under them.

Nothing here knows who asked. The same request always gives the same squares, in the same order.
"""

from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import lru_cache
from math import ceil
from typing import NoReturn, TypeAlias

import trio

from kdpnode.atlas.catalogue import touches
from kdpnode.atlas.fetcher import Fetcher, Tiles
from kdpnode.atlas.layers import Source
from kdpnode.errors import AnswerTooLarge, KdpError, ProviderFailed
from kdpnode.geometry.grid import FINEST_LEVEL, Square, level_for, squares_under
from kdpnode.geometry.sphere import Disc, distance_m
from kdpnode.privacy.timing import QueryTiming
from kdpnode.providers.provider import TooLarge
from kdpnode.tasks import gather
from kdpnode.wire.limits import MAX_REPLY_FRAME_BYTES
from kdpnode.wire.queries import NoisePoint, Outcome
from kdpnode.wire.tiles import Manifest

Group: TypeAlias = tuple[NoisePoint, ...]

MAX_CACHE_BYTES = 64 << 20
MAX_WAITING = 1024  # Squares that are being fetched.
TRIES = 3  # For one square, before the queries that wait for it fail.
SHORT_WAIT_S = 5.0  # A query fails at once if a square is put off for longer.

_TOO_MANY = "too many places match; narrow the filter or the radius"


def probe_for(noise: NoisePoint, radius_m: float) -> Disc:
    """Return a disc round the stand-in that holds all that the noise point's owner may need."""
    centre = noise.stand_in or noise.point
    reach_m = distance_m(centre, noise.point) + noise.margin_m + radius_m
    # Rounded, so that its radius does not measure the gap to the noise point.
    return Disc(centre, 100.0 * ceil(reach_m / 100))


def squares_for(group: Group, radius_m: float, reach_m: float) -> list[Square]:
    """Return the squares under the probes, in an order that says nothing of the group."""
    squares: set[Square] = set()
    for noise in group:
        probe = probe_for(noise, radius_m)
        # The level suits the widest probe that this radius can have, so all probes share it.
        level = level_for(max(radius_m + noise.margin_m + reach_m, probe.radius_m - 100))
        squares.update(_squares_under(probe, level))
    return sorted(squares)


_squares_under = lru_cache(maxsize=4096)(squares_under)  # Stand-ins come again and again.


@dataclass
class _Entry:
    """One square's reply. With neither tiles nor an error, it was too large."""

    asked_at: float
    done: trio.Event = field(default_factory=trio.Event)
    tiles: Tiles | None = None
    error: str | None = None
    size_bytes: int = 0


class HeadSearch:
    def __init__(self, fetcher: Fetcher, timing: QueryTiming) -> None:
        self._fetcher = fetcher
        self._timing = timing
        self._entries: dict[tuple[bytes, Square], _Entry] = {}  # Oldest first.
        self._size_bytes = self._waiting = 0

    async def run(self) -> NoReturn:
        """A fetch outlives the query that began it, so a slow service still fills the cache."""
        async with trio.open_nursery() as self._nursery:
            while True:
                await trio.sleep(self._timing.tile_life_s / 4)
                self._trim()
        raise AssertionError

    async def outcome(self, source: Source, group: Group, radius_m: int, reach_m: float) -> Outcome:
        squares = squares_for(group, radius_m, reach_m)
        first = group[0].point
        spread_m = max(distance_m(first, noise.point) + noise.margin_m for noise in group)
        try:
            with trio.move_on_after(self._timing.search_s):
                replies = await self._replies(source, squares, group, radius_m)
                return _outcome(replies, Disc(first, spread_m + radius_m))
            raise ProviderFailed(f"provider {source.spec.name} is too slow; ask again later")
        except KdpError as error:
            return Outcome(error=(error.slug, str(error)[:1000]))

    async def _replies(
        self, source: Source, squares: list[Square], group: Group, radius_m: int
    ) -> dict[Square, Tiles]:
        replies = {}
        while squares:
            entries = {square: self._entry(source, square) for square in squares}
            if waiting := [entry.done for entry in entries.values() if not entry.done.is_set()]:
                await gather(trio.Event.wait, waiting)
            squares = []
            for square, entry in entries.items():
                if entry.error:
                    raise ProviderFailed(entry.error)
                if entry.tiles:
                    replies[square] = entry.tiles
                elif square.level == FINEST_LEVEL:
                    raise AnswerTooLarge(_TOO_MANY)
                else:
                    probes = [probe_for(noise, radius_m) for noise in group]
                    squares += [c for c in square.children() if any(touches(c, p) for p in probes)]
        return replies

    def _entry(self, source: Source, square: Square) -> _Entry:
        self._trim()
        if (entry := self._entries.get((source.key, square))) is None:
            if self._waiting >= MAX_WAITING:
                raise AnswerTooLarge(_TOO_MANY)
            entry = self._entries[source.key, square] = _Entry(trio.current_time())
            self._waiting += 1
            self._nursery.start_soon(self._fetch, source, square, entry, self._waiting)
        return entry

    async def _fetch(self, source: Source, square: Square, entry: _Entry, rank: int) -> None:
        for _ in range(TRIES):
            failure = self._fetcher.failure(source, square)
            if failure and failure.retry_at > trio.current_time() + SHORT_WAIT_S:
                entry.error = failure.text
                break
            try:
                entry.error, entry.tiles = None, await self._fetcher.fetch(source, square, rank)
            except TooLarge:
                entry.error = None
            except ProviderFailed as error:
                entry.error = str(error)
                continue
            break
        self._waiting -= 1
        if self._entries.get((source.key, square)) is entry:
            if entry.error:
                del self._entries[source.key, square]
            else:
                parts = entry.tiles.parts.values() if entry.tiles else ()
                entry.size_bytes = 1000 + sum(map(len, parts))
                self._size_bytes += entry.size_bytes
        entry.done.set()

    def _trim(self) -> None:
        """Drop by age, not by use: what is fetched again must not tell what was asked since."""
        expired = trio.current_time() - self._timing.tile_life_s
        while oldest := next(iter(self._entries.items()), None):
            if self._size_bytes <= MAX_CACHE_BYTES and oldest[1].asked_at > expired:
                break
            self._size_bytes -= self._entries.pop(oldest[0]).size_bytes


def _outcome(replies: dict[Square, Tiles], needed: Disc) -> Outcome:
    manifests: list[Manifest] = []
    parts: dict[bytes, bytes] = {}
    for tiles in _outermost(replies):
        for manifest in tiles.manifests:
            if touches(manifest.square, needed):
                manifests.append(manifest)
                parts |= {part.digest: tiles.parts[part.digest] for part in manifest.parts}
    if 2000 * len(manifests) + sum(map(len, parts.values())) > MAX_REPLY_FRAME_BYTES:
        raise AnswerTooLarge(_TOO_MANY)
    return Outcome(tuple(manifests), tuple(parts.values()))


def _outermost(replies: dict[Square, Tiles]) -> Iterator[Tiles]:
    """One reply speaks for each area, where probes of two levels overlap."""
    levels = {square.level for square in replies}
    for square, tiles in replies.items():
        if not any(square.ancestor(level) in replies for level in levels if level < square.level):
            yield tiles
