"""Words, hints and categories, on a street of made-up places."""

import json

import pytest

from kdpnode.errors import BadInput
from kdpnode.geometry.sphere import Point, travel
from kdpnode.schema import Category
from kdpnode.search.tile_set import NEAR_SPELLINGS
from tests.support.tiled import Tiled, point_place

HERE = Point(60.17, 24.94)
STREET = {
    "barber": {"shop": "hairdresser", "name": "Barber Bob", "addr:street": "Pizza Street"},
    "bank cafe": {"amenity": "cafe", "name": "Bank Café", "cuisine": "coffee_shop"},
    "racks": {"amenity": "bicycle_parking"},
    "bank": {"amenity": "bank", "name": "Säästöpankki", "atm": "yes"},
    "chemist": {"amenity": "pharmacy", "name": "Yliopiston Apteekki", "name:ru": "Аптека"},
    "grill": {"amenity": "fast_food", "name": "Joe’s", "cuisine": "pizza;kebab"},
    "trattoria": {"amenity": "restaurant", "name": "Pizzeria Øst", "cuisine": "italian"},
    "duck": {"amenity": "restaurant", "name": "北京烤鸭店"},
    "store": {"shop": "department_store", "name": "Stockmann"},
    "library": {"amenity": "library", "name": "Keskustakirjasto"},
    "market": {"shop": "convenience", "name": "K-Market"},
    "pub": {"amenity": "pub", "name": "Kaisla"},
}


def laid_out(street):
    numbered = enumerate(street.items(), 1)
    places = [point_place(id, travel(HERE, 1, 50 * n), **tags) for n, (id, tags) in numbered]
    return Tiled.round(HERE, places)


@pytest.fixture(scope="module")
def street():
    return laid_out(STREET)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("pharmacies", ["chemist"]),
        ("a drugstore near me", ["chemist"]),
        ("food", ["bank cafe", "grill", "trattoria", "duck"]),
        ("atm", ["bank"]),
        ("bank", ["bank"]),
        ("bank cafe", ["bank cafe"]),
        ("bar", ["pub"]),
        ("parking", []),
        ("any shop", ["barber", "store", "market"]),
        ("department store", ["store"]),
        ("pizza", ["grill", "trattoria"]),
        ("kebab or italian restaurant", ["grill", "trattoria"]),
        ("kebab shop", ["grill"]),
        ("pizza place", ["grill", "trattoria"]),
        ("SAASTOPANKKI", ["bank"]),
        ("аптека", ["chemist"]),
        ("joes", ["grill"]),
        ("ost", ["trattoria"]),
        ("烤鸭", ["duck"]),
        ("stock", ["store"]),
        ("kirjasto", ["library"]),
        ("k market", ["market"]),
    ],
)
def test_a_word_finds_a_kind_or_a_name(street, text, expected):
    found = street.search(HERE, text=text, within_m=1000)
    assert [place["id"] for place in json.loads(found.features)] == expected
    assert not found.caveats


def test_a_name_survives_any_one_typo_and_the_answer_says_so(street):
    word = "kaisla"
    typos = {word[:at] + slip + word[at + 1 :] for at in range(1, 5) for slip in ("", "x")}
    typos |= {word[:at] + "x" + word[at:] for at in range(7)} | {"xaisla", "kaislx"}
    typos |= {word[:at] + word[at + 1] + word[at] + word[at + 2 :] for at in range(5)}
    for typo in typos:
        assert street.ids(HERE, text=typo, nearest=5) == ["pub"], typo
    for typo, id in ("pharmcy", "chemist"), ("kmarket", "market"), ("аптеко", "chemist"):
        assert street.ids(HERE, text=typo, nearest=5) == [id]
    assert street.search(HERE, text="kiasla", nearest=1).caveats == (NEAR_SPELLINGS,)
    assert street.ids(HERE, text="kxaisxla", nearest=1) == []


def test_words_work_on_other_data_through_its_own_values():
    other = laid_out(
        {
            "a": {"TITLE": "Rose Hill", "FACILITY": "Public Library"},
            "b": {"names": {"primary": "Luigi"}, "categories": {"primary": "noodle_restaurant"}},
            "c": {"name": "Corner Pharmacy", "status": "active"},
            "d": {"name": "Depot", "category": "fuel", "address": "Library Road"},
            "e": {"shop": "toys"},
        }
    )
    words = {"library": "a", "rose": "a", "noodles": "b", "luigi": "b", "pharmacy": "c", "gas": "d"}
    for text, id in (words | {"toy shop": "e"}).items():
        assert other.ids(HERE, text=text, within_m=1000) == [id]


@pytest.mark.parametrize("text", ["?!", "a b c d e f g h i j k l m"])
def test_text_needs_a_few_words(street, text):
    with pytest.raises(BadInput, match="from 1 to 12 words"):
        street.search(HERE, text=text, nearest=1)


@pytest.mark.parametrize(
    ("query", "hint"),
    [
        ({"text": "pub"}, "is Kaisla, 600 m away"),
        ({"text": "kiasla"}, "is Kaisla, 600 m away"),
        ({"text": "resturnt"}, "Did you mean restaurant?"),
        ({"text": "pub open now"}, "Ask with --open-now"),
        ({"text": "zeppelin"}, "Common kinds here: restaurant"),
        ({"where": ["amenity=resturant"]}, "Did you mean amenity=restaurant?"),
        ({"where": ["amenty=pub"]}, "Did you mean the key amenity?"),
        ({"where": ["category=pub"]}, "Did you mean amenity=pub?"),
        ({"where": ["colour=red"]}, "The commonest are: name, amenity"),
        ({"where": ["amenity=pub", "shop=*"]}, "no place matches them all"),
        ({"text": "barber", "open_at": "now"}, "1 would match, but none is known to be open"),
    ],
)
def test_an_empty_answer_says_what_to_try(street, query, hint):
    assert hint in " ".join(street.search(HERE, within_m=100, describe=True, **query).hints)


def test_an_empty_answer_says_when_the_provider_has_nothing_at_all():
    [hint] = laid_out({}).search(HERE, text="pub", within_m=100, describe=True).hints
    assert "no data at all within 50 km" in hint


def test_categories_count_each_place_and_each_item_once(street):
    kinds = street.set.categories("osm", HERE, None)
    assert kinds.places == len(STREET)
    assert kinds.keys[:2] == [Category("name", 11), Category("amenity", 9)]
    assert kinds.values[0] == Category("amenity", 2, "restaurant")
    cuisines = [each.value for each in street.set.categories("osm", HERE, "cuisine").values]
    assert cuisines == ["coffee_shop", "italian", "kebab", "pizza"]
    for kind in kinds.values:
        assert street.ids(HERE, text=kind.value, within_m=1000), kind


def test_a_described_answer_has_directions(street):
    assert street.find(HERE, nearest=1, describe=True)[0]["properties"]["bearing_deg"] == 57
