"""The search box's text, its suggestions and the backdrop, against a real node."""

import pytest

from kdpnode.client import AsyncClient
from kdpnode.map import backdrop
from kdpnode.map.search import Search, Typed, search, suggest, terms_of
from kdpnode.schema import Near
from tests.map.island import HOME, MARKET


@pytest.fixture
async def client(swarm):
    async with AsyncClient(swarm.nodes[0]["home"]) as opened:
        await opened.position(*HOME)
        yield opened


@pytest.mark.parametrize(
    ("text", "terms"),
    [
        ("  bo's  bar ", ["bo's", "bar"]),
        ('shop="ice cream" x', ["shop=ice cream", "x"]),
        ('name~"half a', ["name~half a"]),
        (r'a\ b \"c ""', [r"a\ b", r"\"c"]),
    ],
)
def test_text_splits_at_spaces_outside_double_quotes(text, terms):
    assert terms_of(text) == terms


@pytest.mark.parametrize(
    ("typed", "label", "finds"),
    [
        ("ca", "cafe", "Shut"),
        ("FURN", "street furniture", "Bench"),
        ("category=str", "category=street furniture", "Bench"),
        ("sight=no caf", "cafe", "Shut"),
        ("ar bea", "Far beach", "Far beach"),
    ],
)
async def test_a_suggestion_finds_what_it_names(client, typed, label, finds):
    offers = {each.label: each.text for each in await suggest(client, Typed(text=typed))}
    result = await search(client, Search(text=offers[label], nearest=1))
    assert result.answer[0].properties["name"] == finds


@pytest.mark.parametrize("typed", ["a==", "name~(", "x=\\", '"', "*", "z" * 999, "12.5,13.5"])
async def test_half_a_condition_is_no_error_while_it_is_typed(client, typed):
    assert all(each.places for each in await suggest(client, Typed(text=typed)))


async def test_the_backdrop_is_bounded_and_empty_beyond_the_atlas(client, monkeypatch):
    view = backdrop.View(Near(*MARKET), 300)
    assert len(await backdrop.landmarks(client, view)) == 401  # The stalls and the road.
    monkeypatch.setattr(backdrop, "MAX_PLACES", 250)
    assert 100 < len(await backdrop.landmarks(client, view)) <= 250
    assert await backdrop.landmarks(client, backdrop.View(Near(-10, 170), 300)) == []
