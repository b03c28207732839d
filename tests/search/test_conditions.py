"""Every operator agrees with a plain reference matcher."""

import unicodedata
from random import Random

import pytest

from kdpnode.errors import BadInput
from kdpnode.geometry.sphere import Point, travel
from kdpnode.schema import Query
from kdpnode.schema.conditions import Condition, condition_text, parse_condition, split_terms
from kdpnode.search.scope import can_answer, scope_caveat, selects
from tests.support.tiled import Tiled, point_place

HERE = Point(60.17, 24.94)
TEXTS = ["pizza", "Pizza", "kebab", "café", "cafe\u0301", "CAFE", "Joe's", "joe’s", "烤鸭", "烤"]
TEXTS += [
    "a",
    "aa",
    "4",
    "4.0",
    "04",
    "1.50",
    "true",
    "True",
    "no",
    "a|b",
    "*",
    "x=y",
    "a\nb",
    "%s",
]
KEYS = ["kind", "name", "näme", "more.kind", "more"]


def any_value(random, depth=0):
    match random.randrange(9 if depth < 2 else 7):
        case 0 | 1 | 2:
            return random.choice(TEXTS)
        case 3 | 4:
            return random.choice([";", "; "]).join(random.sample(TEXTS, 2))
        case 5 | 6:
            return random.choice([4, 4.0, 1.5, True, False, None, "", 1])
        case 7:
            return [any_value(random, depth + 1) for _ in range(random.randrange(3))]
    return {"kind": any_value(random, depth + 1)}


def nfc(text):
    return unicodedata.normalize("NFC", text)


def values_at(value, path):
    if isinstance(value, list):
        return [found for item in value for found in values_at(item, path)]
    if isinstance(value, dict):
        return values_at(value.get(path[0]), path[1:]) if path else []
    return [] if path or value is None else [value]


def is_equal(value, text):
    if isinstance(value, str):
        return nfc(text) in [nfc(value), *(item.strip() for item in nfc(value).split(";"))]
    if isinstance(value, bool):
        return text.lower() == str(value).lower()
    return text in ("4", "4.0", "1.50") and float(text) == value


def loosely(value):
    letters = unicodedata.normalize("NFD", "4" if value == 4 else str(value)).lower()
    return "".join(c for c in letters if not unicodedata.combining(c) and c not in "'’")


def reference(properties, key, operator, texts):
    values = values_at(properties, key.split("."))
    if operator == "~":
        return any(loosely(text) in loosely(value) for value in values for text in texts)
    if texts is None:
        return any(value != "" for value in values) == (operator == "=")
    return any(is_equal(value, text) for value in values for text in texts) == (operator == "=")


def written(key, operator, texts):
    values = ["*"] if texts is None else [condition_text("", text)[1:] for text in texts]
    return key + operator + "|".join(values)


@pytest.mark.parametrize("seed", range(4))
def test_each_operator_agrees_with_a_plain_matcher(seed):
    random = Random(seed)
    places = [
        point_place(n, travel(HERE, n, n), **{key: any_value(random) for key in keys})
        for n in range(120)
        for keys in [random.sample(["kind", "name", "näme", "more"], random.randrange(5))]
    ]
    tiled, matched = Tiled.round(HERE, places, 1000), 0
    for _ in range(120):
        tests = [
            (random.choice(KEYS), operator, random.sample(TEXTS, random.randint(1, 3)))
            for operator in random.choices(["=", "!=", "~"], k=random.randint(1, 2))
        ]
        if random.random() < 0.3:
            tests[0] = random.choice(KEYS), random.choice(["=", "!="]), None
        expected = [p.id for p in places if all(reference(p.properties, *t) for t in tests)]
        assert tiled.ids(HERE, where=[written(*t) for t in tests], within_m=500) == expected, tests
        matched += bool(expected)

        key, text = random.choice(KEYS), random.choice([*TEXTS, ""])
        expected = [p.id for p in places if reference(p.properties, key, "=", [text])]
        assert tiled.ids(HERE, filter={key: text}, within_m=500) == expected
        assert [p.id for p in places if selects(((key, text),), p.properties)] == expected
    assert matched > 60


@pytest.mark.parametrize(
    "term",
    [
        *("stars>3", "stars>=3", "stars=>3", "a==b", "a=~b", "a!~b", "a<>b", "=b", "a=", "a=b|"),
        *("name=Stock*", "name~^Stock", "name~.*", "a~*", "a=b,c=d", "a=b\\", "pizza|kebab", "*"),
        *('name="Alko"', "[amenity=cafe]", "!a=b", "a=!b", "a|b=c"),
    ],
)
def test_syntax_that_is_not_understood_is_refused(term):
    with pytest.raises(BadInput, match="cannot read the condition"):
        split_terms([term])


def test_typed_terms_are_sorted_into_conditions_and_words():
    typed = ["hotel", "name=H&M", r"M\*A", "stars!=1|2"]
    assert split_terms(typed) == (["name=H&M", "stars!=1|2"], "hotel M*A")
    assert parse_condition(condition_text("a=b", "!c|*")) == Condition("a=b", ("!c|*",))


@pytest.mark.parametrize(
    ("selection", "typed", "answerable"),
    [
        ((), "amenity=cafe building=yes", True),
        ((), "cuisine=pizza", True),
        ((), "railway=station|halt", True),
        ((), "name~stock", True),
        ((), "pizza wheelchair=yes", True),
        ((), "building=yes", False),
        ((), "building=yes name~stock", False),
        ((), "building=yes amenity!=cafe", False),
        ((), "railway=station|rail", False),
        ((), "railway=*", False),
        ((), "wheelchair=yes", False),
        ((("building", None),), "building~chur", True),
        ((("building", None),), "building!=yes", False),
        ((("building", "yes"),), "building=yes pizza", True),
        ((("building", "yes"),), "building=yes|house", False),
        ((("building", "yes"),), "building~yes", False),
        ((("building", "yes"), ("name", None)), "building=yes", False),
    ],
)
def test_a_layer_answers_only_what_it_holds_in_full(selection, typed, answerable):
    where, text = split_terms(typed.split())
    query = Query(where=where, text=text, nearest=1)
    assert can_answer("overpass", selection, query) == answerable
    assert can_answer("ogc", (), query)


def test_a_loose_search_of_openstreetmap_says_what_it_left_out():
    assert "not streets" in scope_caveat("overpass", (), Query(where=["name~a"], nearest=1))
    assert scope_caveat("overpass", (), Query(where=["shop=*"], nearest=1)) is None
