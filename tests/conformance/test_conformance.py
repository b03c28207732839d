"""The quick part of `python -m tests.conformance`, and the property test of a changing server."""

import os
import random

import pytest

from kdpnode.errors import ProviderFailed
from kdpnode.geometry.shapes import distance_to_m
from kdpnode.identity.charter import ProviderSpec
from kdpnode.providers.registry import make_provider
from tests.conformance import real_servers
from tests.conformance.cases import check_server, fetch_tiles, refs, search
from tests.conformance.mock_servers import DIALECTS, FIRST_PAGE_ONLY, mock_server
from tests.conformance.town import CENTRE, SQUARE, for_mapserver, town
from tests.support.programs import require

SEEDS = int(os.environ.get("KDP_CONFORMANCE_SEEDS", 24))
RADIUS_M = 4500


async def test_pygeoapi():
    with real_servers.pygeoapi(features := town(60), 10) as url:
        assert await check_server(url, features, layers=[{"wheelchair": "true"}])


async def test_mapserver():
    require("mapserv")
    with real_servers.mapserver(features := for_mapserver(town(12)), 10) as url:
        assert await check_server(url, features)


@pytest.mark.parametrize("name", DIALECTS)
async def test_a_mock(name):
    with mock_server(features := town(40), 10, DIALECTS[name]) as mock:
        assert await check_server(mock.url, features)


async def test_a_place_that_does_not_change_appears_once_or_there_is_an_error():
    answered = [await _fetch_while_changing(seed) for seed in range(SEEDS)]
    assert sum(answered) > SEEDS / 2


async def _fetch_while_changing(seed):
    rng = random.Random(seed)
    features = town(rng.randint(0, 60), seed)
    features = rng.sample(features, rng.randint(len(features) // 2, len(features)))
    unchanged = {feature["properties"]["ref"]: feature for feature in features}
    donors, rate = town(50, seed + 1)[:50], rng.choice([0.1, 0.5, 1])
    changes_left = rng.choice([3, 10, 40])

    def change(features):
        """Delete, move, or replace a place, which keeps the count. Rows may shift either way."""
        nonlocal changes_left
        if changes_left and len(features) > 1 and rng.random() < rate:
            changes_left -= 1
            old = features.pop(rng.randrange(len(features)))
            unchanged.pop(old["properties"]["ref"], None)
            moved = old | {"geometry": rng.choice(donors)["geometry"]}
            other = old | {"id": 500 + changes_left, "properties": {"ref": 500 + changes_left}}
            if new := rng.choice([None, old, moved, other, other]):
                features.insert(rng.choice([0, len(features)]), new)

    squares = [SQUARE]
    for _ in range(rng.randint(0, 2)):
        squares += squares.pop(rng.randrange(len(squares))).children()
    dialect = rng.choice([*DIALECTS.values(), FIRST_PAGE_ONLY])
    with mock_server(features, rng.choice([3, 5, 10, 20]), dialect, change) as mock:
        try:
            tiles = await fetch_tiles(make_provider(ProviderSpec("t", "ogc", mock.url)), squares)
        except ProviderFailed:
            return False
    found = refs(search(tiles, CENTRE, within_m=RADIUS_M))
    for ref, feature in unchanged.items():
        if distance_to_m(CENTRE, feature["geometry"]) < RADIUS_M - 1:
            assert found[ref] == 1, f"seed {seed}"
    return True
