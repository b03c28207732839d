"""Ask a provider for one square at a time, at a pace that it bears, and cut the reply into tiles.

Both mechanisms fetch through this. It is patient, since a slow reply is still progress. Trouble
with one square makes only that square wait.
"""

import heapq
import logging
from collections import Counter
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from dataclasses import dataclass, field
from itertools import count
from math import inf
from random import Random
from typing import NamedTuple

import trio

from kdpnode.atlas.layers import Source
from kdpnode.errors import KdpError, ProviderFailed
from kdpnode.geometry.grid import Square
from kdpnode.identity.charter import ProviderSpec
from kdpnode.providers.provider import Busy, Fetched, Provider, TooLarge
from kdpnode.tasks import Offload
from kdpnode.tiles.cut import cut
from kdpnode.tiles.part import digest
from kdpnode.wire.limits import MAX_PART_BYTES, MAX_PARTS
from kdpnode.wire.tiles import Manifest, Part

log = logging.getLogger(__name__)

PATIENCE_S = 300.0  # For one square. It doubles each time that it runs out, up to eight times this.
RETRY_S = 0.5, 300.0  # A square's wait after its first failure, and the longest.
MAX_FAILURES = 4096  # Squares whose failures are remembered.


class Tiles(NamedTuple):
    """One reply, cut up. Nobody has signed the manifests."""

    manifests: list[Manifest]
    parts: dict[bytes, bytes]
    validator: str | None


class Failure(NamedTuple):
    text: str
    tries: int
    retry_at: float
    patience_s: float


_NO_FAILURE = Failure("", 0, -inf, PATIENCE_S)


@dataclass
class _Pace:
    """How many requests one provider is sent at once, and who is next.

    It starts at one, and tries one more after a run of good replies. A failure or a slower reply
    with several in flight takes that back, and doubles the run that is needed.
    """

    provider: Provider
    at_once: int = 1
    in_flight: int = 0
    run: int = 0
    run_needed: int = 1
    quickest_s: float = inf
    paused_until: float = -inf
    failure: str | None = None
    waiting: list[tuple[tuple[int, int, int], trio.Event]] = field(default_factory=list)

    @asynccontextmanager
    async def slot(self, rank: tuple[int, int, int]) -> AsyncIterator[None]:
        ticket = rank, trio.Event()
        heapq.heappush(self.waiting, ticket)
        try:
            self._admit()
            await ticket[1].wait()
            while trio.current_time() < self.paused_until:  # noqa: ASYNC110 - It may grow.
                await trio.sleep_until(self.paused_until)
            yield
        finally:
            if ticket[1].is_set():
                self.in_flight -= 1
            else:
                self.waiting.remove(ticket)
                heapq.heapify(self.waiting)
            self._admit()

    def _admit(self) -> None:
        while self.waiting and self.in_flight < self.at_once:
            self.in_flight += 1
            heapq.heappop(self.waiting)[1].set()

    def record(self, took_s: float | None, *, crowded: bool) -> None:
        """`took_s` is None for a failure, and `crowded` says that others were in flight."""
        self.quickest_s = min(self.quickest_s, inf if took_s is None else took_s)
        if took_s is None or took_s > 1.5 * self.quickest_s + 1:
            self.run = 0
            if crowded:
                self.at_once = max(1, self.at_once // 2)
                self.run_needed = min(2 * self.run_needed, 256)
        else:
            self.run += 1
            if self.run >= self.run_needed and self.waiting:
                self.at_once, self.run = min(self.at_once + 1, self.provider.at_once), 0


class Fetcher:
    def __init__(
        self,
        connect: Callable[[ProviderSpec], Provider],
        now: Callable[[], float],
        offload: Offload,
        random: Random,
        counters: Counter[str],
    ) -> None:
        self._connect = connect
        self._now = now
        self._offload = offload
        self._random = random
        self._counters = counters
        self._paces: dict[ProviderSpec, _Pace] = {}
        self._failures: dict[tuple[bytes, Square], Failure] = {}
        self._order = count()
        self._cutting = trio.Lock()  # One reply is parsed at a time, which bounds the memory.

    def reconnect(self) -> None:
        """Make each provider anew, as after a change to the charter."""
        for spec, pace in self._paces.items():
            pace.provider = self._connect(spec)

    def failure(self, source: Source, square: Square) -> Failure | None:
        return self._failures.get((source.key, square))

    def last_failure(self, spec: ProviderSpec) -> str | None:
        """Say why the last request to this provider failed, if it did."""
        return self._paces[spec].failure if spec in self._paces else None

    async def fetch(
        self, source: Source, square: Square, rank: int = 0, validator: str | None = None
    ) -> Tiles | None:
        """Try once, after any wait that the square's last failure earned. Lower ranks go first.

        Return None if `validator` still holds. Raise `TooLarge` if the square's children must be
        asked for instead, and `ProviderFailed` for anything else.
        """
        last = self.failure(source, square) or _NO_FAILURE
        await trio.sleep_until(last.retry_at)
        try:
            with trio.CancelScope() as patience:
                tiles = await self._try(source, square, rank, validator, last, patience)
                self._failures.pop((source.key, square), None)
                return tiles
            text = f"provider {source.spec.name} took more than {last.patience_s:.0f} s over a tile"
            last = last._replace(patience_s=min(2 * last.patience_s, 8 * PATIENCE_S))
        except (KdpError, Busy) as error:
            text = str(error)
        self._record_failure((source.key, square), last._replace(text=text[:1000]))
        if pace := self._paces.get(source.spec):
            pace.failure = text
        raise ProviderFailed(text)

    async def _try(
        self,
        source: Source,
        square: Square,
        rank: int,
        validator: str | None,
        last: Failure,
        patience: trio.CancelScope,
    ) -> Tiles | None:
        if source.spec not in self._paces:
            self._paces[source.spec] = _Pace(self._connect(source.spec))
        pace = self._paces[source.spec]
        async with pace.slot((last.tries, rank, next(self._order))):
            self._counters["tiles_fetched_total"] += 1
            began_at, fetched_at, crowded = trio.current_time(), self._now(), pace.in_flight > 1
            patience.deadline, took_s = began_at + last.patience_s, None
            try:
                reply = await pace.provider.fetch(source.name.selection, square.box, validator)
                took_s = trio.current_time() - began_at
            except TooLarge:
                took_s = trio.current_time() - began_at
                raise
            except Busy as busy:
                pace.paused_until = max(pace.paused_until, trio.current_time() + busy.wait_s)
                raise
            finally:
                pace.record(took_s, crowded=crowded or pace.in_flight > 1)
            patience.deadline, pace.failure = inf, None
            if reply is None:
                return None
            async with self._cutting:
                return await self._offload(lambda: _cut(reply, source, square, fetched_at))

    def put_off(self, source: Source, square: Square, text: str) -> None:
        """Make a square wait as long as can be, since its reply could not be used."""
        self._record_failure((source.key, square), _NO_FAILURE._replace(text=text, tries=20))

    def _record_failure(self, key: tuple[bytes, Square], failure: Failure) -> None:
        self._counters["provider_failures_total"] += 1
        if not any(other.text == failure.text for other in self._failures.values()):
            log.warning("%s", failure.text)
        wait_s = min(RETRY_S[0] * 2 ** min(failure.tries, 20), RETRY_S[1])
        retry_at = trio.current_time() + wait_s * self._random.uniform(0.75, 1.25)
        self._failures.pop(key, None)
        self._failures[key] = failure._replace(tries=failure.tries + 1, retry_at=retry_at)
        if len(self._failures) > MAX_FAILURES:
            del self._failures[next(iter(self._failures))]


def _cut(reply: Fetched, source: Source, asked: Square, fetched_at: float) -> Tiles:
    tiles = Tiles([], {}, reply.validator)
    features, left_out = reply.parse()
    for tile in cut(features, asked):
        if len(tile.parts) > MAX_PARTS or any(len(data) > MAX_PART_BYTES for data in tile.parts):
            raise TooLarge
        parts = [(digest(data), data) for data in tile.parts]
        tiles.parts.update(parts)
        tiles.manifests.append(
            Manifest(
                layer=source.key,
                square=tile.square,
                asked_level=asked.level,
                fetched_at=float(fetched_at),
                fresh_s=float(min(max(source.fresh_s, reply.fresh_s or 0), 1e9)),
                parts=tuple(Part(name, len(data)) for name, data in parts),
                places=tile.places,
                left_out=len(left_out),
                left_out_examples=tuple(text[:300] for text in left_out[:3]),
                caveat=reply.caveat and reply.caveat[:300],
            )
        )
    return tiles
