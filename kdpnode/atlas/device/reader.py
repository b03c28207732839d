"""Answer from the atlas, or say why it cannot. Nothing here sends or changes anything."""

from collections.abc import Callable
from functools import partial
from math import ceil, floor, inf
from shlex import join
from typing import NamedTuple, TypeVar

import trio

from kdpnode.atlas.device.areas import Area
from kdpnode.atlas.device.atlas import Atlas
from kdpnode.atlas.device.progress import Progress, own_hindrance, progress_of
from kdpnode.atlas.layers import Source
from kdpnode.atlas.reading import Reading, Search, tile_set_of
from kdpnode.errors import AtlasLoading, BeyondAtlas, KdpError, ProviderFailed, TooFewPeers
from kdpnode.geometry.grid import Square
from kdpnode.geometry.sphere import Disc, distance_m
from kdpnode.identity.charter import ProviderSpec
from kdpnode.schema import MAX_WITHIN_M, Query, ShownProbe
from kdpnode.search.scope import can_answer
from kdpnode.search.tile_set import PartCache, TileSet, Uncovered
from kdpnode.tiles.part import DamagedTile
from kdpnode.wire.limits import MAX_FILTER_PAIRS
from kdpnode.wire.tiles import Manifest

T = TypeVar("T")

LOOK_AGAIN_S = 0.5  # A cohort can turn out too small with no change to the atlas.


class _Usable(NamedTuple):
    """The tiles of one layer that are young enough, for as long as that holds."""

    version: int
    since: float
    until: float
    manifests: dict[Square, Manifest]
    tile_set: TileSet


class Shortfall(NamedTuple):
    error: KdpError
    may_pass: bool  # Waiting may help.


class Reader:
    def __init__(self, atlas: Atlas, too_few: Callable[[], str | None], deadline_s: float) -> None:
        """`too_few` says why the network adds no tiles now, if it does not."""
        self._atlas = atlas
        self._too_few = too_few
        self._deadline_s = deadline_s
        self._cache = PartCache(atlas.store.read)
        self._usable: dict[bytes, _Usable] = {}

    async def read(self, spec: ProviderSpec, query: Query, search: Search[T]) -> Reading[T]:
        deadline = trio.current_time() + self._deadline_s
        while True:
            changes, shortfalls = self._atlas.changed.count, []
            for source in self._atlas.sources:
                if source.spec.name == spec.name and can_answer(
                    spec.kind, source.name.selection, query
                ):
                    usable = self._usable_of(source)
                    try:
                        result, explain = (
                            await search(usable.tile_set),
                            partial(self._explain, source),
                        )
                        return Reading(result, source, usable.manifests, explain)
                    except Uncovered as uncovered:
                        shortfalls.append(self._shortfall(source, uncovered, query))
                    except DamagedTile:
                        # To fetch it now would tell the head that somebody had just asked.
                        text = "a stored tile is damaged; the node finds and replaces it by itself"
                        shortfalls.append(Shortfall(AtlasLoading(text), may_pass=True))
            if not shortfalls:
                raise BeyondAtlas(
                    f"no layer of provider {spec.name} holds every place that this could match. "
                    f"Add one with: {_add_command(spec, query, _selection_for(query))}"
                )
            error, may_pass = max(shortfalls, key=lambda shortfall: shortfall.may_pass)
            if not may_pass or trio.current_time() >= deadline:
                raise error
            with trio.move_on_at(min(deadline, trio.current_time() + LOOK_AGAIN_S)):
                await self._atlas.changed.wait(since=changes)

    def _explain(self, source: Source, used: list[Square]) -> tuple[list[ShownProbe], list[Square]]:
        discs = (area.disc for area in self._atlas.areas if area.source == source)
        shown = [ShownProbe(d.centre.lat, d.centre.lon, d.radius_m, "noise") for d in discs]
        return shown, sorted(used)

    def obstacle(self, spec: ProviderSpec) -> KdpError | None:
        """Say why the inner part of the provider's layers cannot be read, if it cannot."""
        areas = [area for area in self._atlas.areas if area.source.spec == spec and not area.near]
        errors: list[KdpError] = []
        for area in areas:
            progress = progress_of(self._atlas, area)
            if 0 < progress.held_m >= min(area.inner_m, area.disc.radius_m, progress.limit_m):
                return None
            if progress.held_m >= progress.limit_m and progress.cut_short:
                errors.append(BeyondAtlas(f"the atlas is cut short: {progress.cut_short}"))
            else:
                errors.append(self._still_missing(area, progress).error)
        return next(iter(errors), None)

    def _usable_of(self, source: Source) -> _Usable:
        context, held = self._atlas.context, self._atlas.store.layers[source.key]
        now, usable = context.peers.now(), self._usable.get(source.key)
        if (
            usable is None
            or usable.version != held.version
            or not usable.since < now <= usable.until
        ):
            ends = [context.usable_until(tile) for tile in held]
            manifests = {
                tile.square: tile for tile, end in zip(held, ends, strict=True) if now <= end
            }
            since = max((end for end in ends if end < now), default=-inf)
            until = min((end for end in ends if end >= now), default=inf)
            tile_set = tile_set_of(manifests.values(), self._cache)
            usable = self._usable[source.key] = _Usable(
                held.version, since, until, manifests, tile_set
            )
        return usable

    def _shortfall(self, source: Source, uncovered: Uncovered, query: Query) -> Shortfall:
        needed, less = uncovered.needed, _ask_within(uncovered.covered_m)
        areas = {a: progress_of(self._atlas, a) for a in self._atlas.areas if a.source == source}

        def areas_round(disc: Disc, limit: Callable[[Area], float]) -> list[Area]:
            reaches = {a: distance_m(a.disc.centre, disc.centre) + disc.radius_m for a in areas}
            return [area for area, reach_m in reaches.items() if reach_m <= limit(area)]

        coming = [areas_round(disc, lambda area: areas[area].limit_m) for disc in needed]
        if coming and all(coming):
            area = min((each[0] for each in coming), key=lambda area: areas[area].held_m)
            return self._still_missing(area, areas[area])
        meant = [areas_round(disc, lambda area: area.disc.radius_m) for disc in needed]
        if meant and all(meant):
            cause = next(
                filter(None, (areas[area].cut_short for each in meant for area in each)), ""
            )
            text = (
                f"the atlas is cut short before this query's edge: {cause}. {less}, "
                "give it more room with: kdp run --atlas-budget SIZE, or add a smaller layer with: "
                f"{_add_command(source.spec, query, _selection_for(query) or ['KEY=VALUE'])}"
            )
        else:
            pairs = [_pair_text(*pair) for pair in source.name.selection]
            text = (
                f"this query reaches beyond the atlas of provider {source.spec.name}. "
                f"{less}, or extend it with: {_add_command(source.spec, query, pairs)}"
            )
        return Shortfall(BeyondAtlas(text), may_pass=False)

    def _still_missing(self, area: Area, progress: Progress) -> Shortfall:
        atlas, watch = self._atlas, "See it come with: kdp atlas"
        if not atlas.downloading:
            if too_few := self._too_few():
                if not any(atlas.store):
                    return Shortfall(TooFewPeers(too_few), may_pass=False)
                text = f"the atlas has no usable tiles of this area, and {too_few}. {watch}"
                return Shortfall(BeyondAtlas(text), may_pass=False)
            if not atlas.subscription.caught_up and any(atlas.store):
                text = "the atlas has no usable tiles of this area, and no head is in touch"
                return Shortfall(BeyondAtlas(f"{text}. See why with: kdp doctor"), may_pass=True)
        if progress.failure:
            return Shortfall(ProviderFailed(progress.failure), may_pass=True)
        cause = own_hindrance(atlas) or f"{(progress.held_m / area.disc.radius_m) ** 2:.0%} is here"
        return Shortfall(
            AtlasLoading(f"the atlas is still loading: {cause}. {watch}"), may_pass=True
        )


def _selection_for(query: Query) -> list[str]:
    """Return the pairs of a layer that would hold all that the query could match."""
    pairs = {
        each.key: each.values[0] if len(each.values) == 1 and not each.contains else None
        for each in query.conditions()
        if not each.negated and "" not in each.values
    }
    return [_pair_text(*pair) for pair in pairs.items()][:MAX_FILTER_PAIRS]


def _pair_text(key: str, value: str | None) -> str:
    """The command has no way to write some values, and the key alone keeps them too."""
    return key if value is None or value == "*" or "|" in value else f"{key}={value}"


def _ask_within(covered_m: float) -> str:
    if covered_m < 100:
        return "Ask nearer to this device"
    return f"Ask --within {floor(covered_m / 100) / 10:g}km"


def _add_command(spec: ProviderSpec, query: Query, pairs: list[str]) -> str:
    """An error holds no coordinates, so a further place is left for the user to fill in."""
    words = ["kdp", "atlas", "add", *pairs, "--provider", spec.name]
    if query.near or query.along:
        words += ["--near", "LAT,LON"]
    within_km = ceil((MAX_WITHIN_M if query.along else query.within_m or MAX_WITHIN_M) / 1000)
    return join([*words, "--within", f"{within_km}km"])
