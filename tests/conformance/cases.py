"""Fetch, cut and search as a network does, and compare the answers with a brute-force search."""

from collections import Counter

import msgspec

from kdpnode.geometry.shapes import distance_to_m
from kdpnode.geometry.sphere import Point
from kdpnode.identity.charter import ProviderSpec
from kdpnode.providers.provider import TooLarge
from kdpnode.providers.registry import make_provider
from kdpnode.providers.trial import try_provider
from kdpnode.schema import Query
from kdpnode.search.tile_set import HeldTile, PartCache, TileSet
from kdpnode.tiles.cut import cut
from kdpnode.tiles.part import digest
from tests.conformance.town import CENTRE, QUARTERS

POSITIONS = [CENTRE, Point(CENTRE.lat + 0.009, CENTRE.lon + 0.012)]
FILTERS = [
    ({}, lambda p: True),
    ({"kind": "cafe"}, lambda p: "cafe" in p["kind"].split(";")),
    ({"kind": "咖啡"}, lambda p: p["kind"] == "咖啡"),
    ({"rating": "4"}, lambda p: p["rating"] == 4),
    ({"wheelchair": "true"}, lambda p: p["wheelchair"] in (True, "true")),
    ({"colour": "red"}, lambda p: False),
]
ROUNDING_M = 0.2  # Of six printed decimals, and of `distance_m`.


async def fetch_tiles(provider, squares, selection=()):
    """Return a `TileSet` of the squares, split as often as the provider asks."""
    waiting, tiles, parts = list(squares), [], {}
    while waiting:
        square = waiting.pop()
        try:
            fetched = await provider.fetch(selection, square.box)
        except TooLarge:
            waiting += square.children()
            continue
        features, left_out = fetched.parse()
        assert not left_out
        for tile in cut(features, square):
            parts.update((digest(part), part) for part in tile.parts)
            tiles.append(HeldTile(tile.square, len(tiles), tuple(map(digest, tile.parts))))
    return TileSet(tiles, PartCache(parts.__getitem__))


def search(tiles, position, **query):
    return msgspec.json.decode(tiles.search(Query(**query), position, 0).features)


def refs(features):
    return Counter(feature["properties"]["ref"] for feature in features)


async def check_server(url, features, *, layers=()):
    """Return how many answers were compared. `layers` are filters to fetch on their own too."""
    spec = ProviderSpec("town", "ogc", url)
    trial = await try_provider(spec, near=CENTRE)
    assert trial.ok, trial.message
    provider, compared = make_provider(spec), 0
    whole = await fetch_tiles(provider, QUARTERS)
    for pairs, holds in FILTERS:
        own = (
            await fetch_tiles(provider, QUARTERS, tuple(pairs.items())) if pairs in layers else None
        )
        matching = [feature for feature in features if holds(feature["properties"])]
        for tiles in filter(None, [whole, own]):
            for position in POSITIONS:
                compared += _compare(tiles, position, pairs, matching)
    return compared


def _compare(tiles, position, pairs, matching):
    truth = {f["properties"]["ref"]: distance_to_m(position, f["geometry"]) for f in matching}
    radii_m = [r for r in (50, 1500, 3000, 3500) if all(abs(d - r) > 1 for d in truth.values())]
    for radius_m in radii_m:
        found = search(tiles, position, filter=pairs, within_m=radius_m)
        assert refs(found) == Counter(ref for ref, d in truth.items() if d <= radius_m), pairs
    nearest = search(tiles, position, filter=pairs, nearest=5, within_m=3500)
    expected_m = sorted(d for d in truth.values() if d <= 3500)[:5]
    for feature, distance_m in zip(nearest, expected_m, strict=True):
        assert abs(truth[feature["properties"]["ref"]] - distance_m) < ROUNDING_M
        assert abs(feature["properties"]["distance_m"] - distance_m) < ROUNDING_M
    return len(radii_m) + 1
