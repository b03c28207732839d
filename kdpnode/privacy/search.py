"""A head's work on a question: from noise points to probes, tiles and one reply for everybody.

Nothing here knows who asked. The same question and group always give the same requests.
"""

from collections import OrderedDict
from collections.abc import Awaitable, Callable, Iterable, Sequence
from dataclasses import dataclass, field
from math import ceil, inf
from typing import TypeAlias

import trio
import zstandard

from kdpnode.errors import AnswerTooLarge, KdpError, ProviderFailed
from kdpnode.geometry.features import Filter
from kdpnode.geometry.places import Places, nth_distances_m
from kdpnode.geometry.sphere import Box, Disc, distance_m
from kdpnode.geometry.tiles import Tile, boxes_under, level_for, outermost
from kdpnode.identity.charter import Charter, ProviderSpec
from kdpnode.privacy.timing import QueryTiming
from kdpnode.wire.codec import pack
from kdpnode.wire.limits import MAX_RESULTS_BYTES, REPLY_SIZES
from kdpnode.wire.queries import Explanation, NoisePoint, Outcome, Probe, Question, Results

TileSource: TypeAlias = Callable[
    [ProviderSpec, Filter, Sequence[Box], float], Awaitable[list[Tile]]
]
Group: TypeAlias = tuple[NoisePoint, ...]

WIDENING_M = (2000, 10_000)  # The radii that `nearest` tries before the whole one.
IN_USE_S = 5.0
MAX_PREPARED = 64
MAX_PREPARED_BYTES = 32 << 20
_compress = zstandard.ZstdCompressor(level=1).compress
_MAX_PACKED_BYTES = REPLY_SIZES[-1] - 1024  # Leaves room for the rest of an outcome.


@dataclass
class _Survey:
    searched: list[tuple[NoisePoint, Disc]] = field(default_factory=list)
    probes: list[Probe] = field(default_factory=list)
    tiles: dict[Box, Tile] = field(default_factory=dict)


@dataclass(slots=True)
class _Prepared:
    group: Group
    spec: ProviderSpec
    fetched_at: float
    results: bytes
    used_at: float = -inf


def probe_for(noise: NoisePoint, radius_m: float) -> Probe:
    """Return a disc round the stand-in that holds all that the noise point's owner may need."""
    centre = noise.stand_in or noise.point
    reach_m = distance_m(centre, noise.point) + noise.margin_m + radius_m
    # Rounded, so that its radius does not measure the gap to the noise point.
    return Probe(Disc(centre, 100.0 * ceil(reach_m / 100)), noise.stand_in is not None)


class Search:
    def __init__(
        self, charter: Callable[[], Charter], tiles: TileSource, timing: QueryTiming
    ) -> None:
        self._charter = charter
        self._tiles = tiles
        self._timing = timing
        self._prepared: OrderedDict[Question, _Prepared] = OrderedDict()

    async def outcome(self, question: Question, group: Group, hidden_among: int | None) -> Outcome:
        """Answer a question. A failure is an outcome too, so that the relay cannot read it."""
        try:
            prepared = await self._prepare(question, group)
        except KdpError as error:
            return Outcome(error=(error.slug, str(error)[:1000]))
        prepared.used_at = now = trio.current_time()
        return Outcome(prepared.results, hidden_among, now - prepared.fetched_at)

    async def refresh(self, question: Question, group: Group, max_age_s: float) -> None:
        """Fetch the tiles that the question would need, unless they are younger than this."""
        spec = self._charter().provider(question.provider)
        survey = await self._survey(spec, question, group, max_age_s)
        # A reply that is in use is packed anew now, so that no query waits for that.
        old = self._prepared.get(question)
        if old and old.group != group and trio.current_time() < old.used_at + IN_USE_S:
            self._keep(question, group, spec, survey).used_at = old.used_at

    def forget(self) -> None:
        self._prepared.clear()

    async def _prepare(self, question: Question, group: Group) -> _Prepared:
        spec, life_s = self._charter().provider(question.provider), self._timing.tile_life_s
        old = self._prepared.get(question)
        fresh = old and trio.current_time() - old.fetched_at < life_s
        if old and fresh and (old.group, old.spec) == (group, spec):
            return old
        try:
            with trio.fail_after(self._timing.search_s):
                survey = await self._survey(spec, question, group, life_s)
        except trio.TooSlowError:
            raise ProviderFailed(f"provider {spec.name} is too slow; ask again later") from None
        return self._keep(question, group, spec, survey)

    def _keep(
        self, question: Question, group: Group, spec: ProviderSpec, survey: _Survey
    ) -> _Prepared:
        fetched_at = min(tile.fetched_at for tile in survey.tiles.values())
        prepared = _Prepared(group, spec, fetched_at, _packed(survey, question.nearest))
        self._prepared.pop(question, None)
        self._prepared[question] = prepared
        while (
            len(self._prepared) > MAX_PREPARED
            or sum(len(p.results) for p in self._prepared.values()) > MAX_PREPARED_BYTES
        ):
            self._prepared.popitem(last=False)
        return prepared

    async def _survey(
        self, spec: ProviderSpec, question: Question, group: Group, max_age_s: float
    ) -> _Survey:
        survey, pending = _Survey(), list(group)
        steps = [step for step in WIDENING_M if question.nearest and step < question.radius_m]
        for radius_m in [*steps, question.radius_m]:
            probes = [probe_for(noise, radius_m) for noise in pending]
            boxes = self._boxes(pending, probes, radius_m)
            tiles = await self._tiles(spec, question.filter, boxes, max_age_s)
            survey.tiles.update(zip(boxes, tiles, strict=True))
            found_m = [0.0] * len(probes)
            if question.nearest and radius_m < question.radius_m:
                # The provider sees the search widen, so that goes by the probe, not the anchor.
                found_m = _nth_m(tiles, [probe.disc for probe in probes], question.nearest)
            wider = []
            for noise, probe, nth_m in zip(pending, probes, found_m, strict=True):
                gap_m = probe.disc.radius_m - noise.margin_m - radius_m
                if radius_m < question.radius_m and nth_m + gap_m + noise.margin_m > radius_m:
                    wider.append(noise)
                else:
                    survey.searched.append((noise, Disc(noise.point, radius_m + noise.margin_m)))
                    survey.probes.append(probe)
            if not (pending := wider):
                break
        return survey

    def _boxes(self, group: list[NoisePoint], probes: list[Probe], radius_m: float) -> list[Box]:
        """Return the tiles under the probes, in an order that says nothing of the members."""
        boxes: set[Box] = set()
        for noise, probe in zip(group, probes, strict=True):
            # Tiles suit the widest probe that this radius can have, so all probes share them.
            widest_m = radius_m + noise.margin_m + self._charter().reach_m
            level = level_for(max(widest_m, probe.disc.radius_m - 100))
            boxes.update(boxes_under(probe.disc, level))
        return sorted(boxes)


def _nth_m(tiles: Iterable[Tile], discs: list[Disc], n: int) -> list[float]:
    bounds = Places.near((tile.places for tile in tiles), discs).bounds
    return list(nth_distances_m(bounds, [disc.centre for disc in discs], n).tolist())


def _packed(survey: _Survey, nearest: int | None) -> bytes:
    # One tile speaks for each area. Two of different ages could each have a version of a place.
    tiles = [survey.tiles[box] for box in outermost(survey.tiles)]
    tiles.sort(key=lambda tile: tile.fetched_at)
    covered = [disc for _, disc in survey.searched]
    if nearest:
        # An asker is up to a margin from its point, and so its Nth place up to two farther.
        covered = [
            Disc(disc.centre, min(disc.radius_m, nth_m + 2 * noise.margin_m))
            for (noise, disc), nth_m in zip(
                survey.searched, _nth_m(tiles, covered, nearest), strict=True
            )
        ]
    places = Places.near((tile.places for tile in tiles), covered)
    boxes = tuple((box.west, box.south, box.east, box.north) for box in sorted(survey.tiles))
    explanation = pack(Explanation(tuple(sorted(survey.probes)), boxes))
    plain = pack(Results(tuple(covered), places.bounds.tobytes(), places.features, explanation))
    if len(plain) <= MAX_RESULTS_BYTES:
        packed = _compress(plain)
        if len(packed) <= _MAX_PACKED_BYTES:
            return packed
    raise AnswerTooLarge("too many places match; narrow the filter or the radius")
