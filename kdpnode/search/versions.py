"""Find the places that a newer tile shows to have moved or changed.

Neighbouring tiles may come from different fetches. An old place is dropped only if a newer tile
lacks it, yet has one with its id, and that cannot be a mere namesake: ids need not be unique.
Unchanged copies are another matter, which `ranking` deals with.
"""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import NamedTuple, TypeAlias

import msgspec
import numpy as np
from numpy.typing import NDArray

from kdpnode.geometry.features import Feature
from kdpnode.geometry.grid import gap_m
from kdpnode.geometry.shapes import touches
from kdpnode.geometry.vectors import Indices, point_of
from kdpnode.search.cache import PartCache
from kdpnode.search.coverage import HeldTile
from kdpnode.search.pool import Pool, Source, sources_in
from kdpnode.tiles.cut import TOLERANCE_DEG, widened
from kdpnode.tiles.lines import feature_of, without_id

_BUCKETS = 1 << 20
_FEW_TILES, _FEW_PLACES = 16, 2000

_Hashes: TypeAlias = NDArray[np.uint32]


class _Outer(msgspec.Struct, gc=False):
    geometry: msgspec.Raw
    id: str | int | float | None = None


_decode_outer = msgspec.json.Decoder(_Outer).decode


class _Copy(NamedTuple):
    source: Source
    row: int
    content: int


def id_text(stub: bytes) -> str:
    return str(_decode_outer(stub + b"0}}").id)


def outdated(pool: Pool, places: Indices) -> dict[Source, list[int]]:
    """Return rows to ignore, at least those among these places.

    They do not depend on the query, which the new ones may fail.
    """
    tiles, cache = pool.tiles, pool.cache
    if not pool.mixed_dates:
        return {}
    if len(tiles) > _FEW_TILES:
        cache.allow_slow_work()
        if len(places) <= _FEW_PLACES:  # So many tiles are seldom searched together twice.
            return _outdated(tiles, cache, _names_of(pool, places))
    found: dict[Source, list[int]] | None = cache.results.get(tiles)
    if found is None:
        found = _outdated(tiles, cache, None)
        cache.results.put(tiles, found, 8 * len(tiles) + 200 * len(found))
    return found


def _outdated(
    tiles: Sequence[HeldTile], cache: PartCache, among: _Hashes | None
) -> dict[Source, list[int]]:
    found: dict[Source, list[int]] = {}
    groups = list(_namesakes(tiles, cache, among))
    searched = set(sources_in(tiles)) if groups else set()
    for copies in groups:
        for old in _replaced(copies, searched, tiles, cache):
            found.setdefault(old.source, []).append(old.row)
    return found


def _names_of(pool: Pool, places: Indices) -> _Hashes:
    names = [
        _hashes(pool.cache, pool.sources[source].digest)[0, pool.matches[source].rows[offset]]
        for source, offset in zip(*pool.locate(places), strict=True)
    ]
    return np.array(names, np.uint32)


def _hashes(cache: PartCache, digest: bytes) -> _Hashes:
    """Return two rows: a hash of what each place goes by, and one of the rest of it."""
    hashes: _Hashes | None = cache.lasting.get((digest, "hashes"))
    if hashes is None:
        cache.allow_slow_work()
        stubs, radii_m = cache.stubs(digest), cache.columns(digest).discs[3].tolist()
        # Without an id, a point goes by its position, and any shape may succeed any other.
        names = [
            hash(bytes(outer.geometry) if outer.id is None and not radius_m else str(outer.id))
            for stub, radius_m in zip(stubs, radii_m, strict=True)
            for outer in [_decode_outer(stub + b"0}}")]
        ]
        hashes = np.array([names, [hash(without_id(stub)) for stub in stubs]]).astype(np.uint32)
        cache.lasting.put((digest, "hashes"), hashes, hashes.nbytes)
    return hashes


def _namesakes(
    tiles: Sequence[HeldTile], cache: PartCache, among: _Hashes | None
) -> Iterator[list[_Copy]]:
    """Yield the groups of places that seem to have one id and differ: all, or of these ids."""
    sources = [Source(number, digest) for number, t in enumerate(tiles) for digest in t.parts]
    hashes = [_hashes(cache, source.digest) for source in sources]
    names, contents = np.concatenate(hashes, axis=1)
    if among is None:
        ordered = np.sort(names)
        among = ordered[1:][ordered[1:] == ordered[:-1]]
    sought = np.zeros(_BUCKETS, bool)
    sought[among & (_BUCKETS - 1)] = True
    places = sought.take(names & (_BUCKETS - 1)).nonzero()[0]
    if len(places) > 500:
        cache.allow_slow_work()
    starts = np.cumsum([0, *(each.shape[1] for each in hashes)])
    owners = starts.searchsorted(places, "right") - 1
    groups = defaultdict(list)
    table = np.array([names[places], owners, places - starts[owners], contents[places]])
    for name, owner, row, content in table.T.tolist():
        groups[name].append(_Copy(sources[owner], row, content))
    return (group for group in groups.values() if len({copy.content for copy in group}) > 1)


def _replaced(
    copies: list[_Copy], searched: set[Source], tiles: Sequence[HeldTile], cache: PartCache
) -> Iterator[_Copy]:
    by_tile: dict[int, dict[int, _Copy]] = defaultdict(dict)
    for copy in copies:
        by_tile[copy.source.tile][copy.content] = copy
    for old in copies:
        home = tiles[old.source.tile]
        if old.source in searched and any(
            _replaces(next(iter(others.values())), tiles[number], old, cache)
            for number, others in by_tile.items()
            if tiles[number].fetched_at > home.fetched_at and old.content not in others
        ):
            yield old


def _replaces(new: _Copy, tile: HeldTile, old: _Copy, cache: PartCache) -> bool:
    """Say whether `old` is gone, given a newer tile that has `new` and lacks `old`."""
    cache.allow_slow_work()
    columns = cache.columns(old.source.digest)
    unique = columns.unique_ids and cache.columns(new.source.digest).unique_ids
    disc, box = columns.discs[:, old.row], tile.square.box
    if not unique and gap_m(point_of(disc), box) > disc[3] + 2:
        return False
    before, after = _read(cache, old), _read(cache, new)
    if str(before.id) != str(after.id):
        return False
    # The newer fetch would have had the old place, were it still there.
    if before.geometry == after.geometry or touches(before.geometry, widened(box, -TOLERANCE_DEG)):
        return True
    # It may have moved away. An id alone is not proof of that, and a wrong guess loses a place.
    name = before.properties.get("name")
    return (unique and before.id is not None) and (
        before.properties == after.properties
        or (bool(name) and name == after.properties.get("name"))
    )


def _read(cache: PartCache, copy: _Copy) -> Feature:
    return feature_of(cache.stubs(copy.source.digest, [copy.row])[0])
