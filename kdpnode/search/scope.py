"""What a layer holds, and so which queries it can answer in full."""

import re
from collections.abc import Mapping
from itertools import starmap
from typing import Any

from kdpnode.geometry.features import Selection
from kdpnode.schema.conditions import Condition, equals
from kdpnode.schema.queries import Query
from kdpnode.search.keys import is_name
from kdpnode.search.matching import meets

# Overpass's default layer: whatever has one of these keys, or one of these tags.
OSM_KEYS = (
    "amenity",
    "shop",
    "tourism",
    "leisure",
    "healthcare",
    "office",
    "craft",
    "emergency",
    "historic",
    "cuisine",
    "brand",
)
OSM_TAGS = (
    ("aeroway", "aerodrome"),
    ("highway", "bus_stop"),
    ("public_transport", "platform"),
    ("public_transport", "station"),
    ("railway", "halt"),
    ("railway", "station"),
    ("railway", "subway_entrance"),
    ("railway", "tram_stop"),
)

OSM_KIND_KEYS = {*OSM_KEYS, *(key for key, _ in OSM_TAGS)} - {"brand"}

PLACES_ONLY = (
    "Only shops, amenities, sights, stops and the like were searched, "
    "not streets, addresses or plain buildings."
)

# Keys that say more about a place, and do not make it another kind of thing.
_DETAIL_KEY = re.compile(
    r"(addr|contact|diet|payment|toilets|fuel|socket|recycling|internet_access)(:.+)?"
    r"|wheelchair|opening_hours|operator|fee|access|takeaway|delivery|outdoor_seating|smoking"
    r"|phone|website|level|dog|stars|drive_through|changing_table"
)


def selects(selection: Selection, properties: Mapping[str, Any]) -> bool:
    """Say whether a place has all of a selection's pairs, as a query's filter would."""
    return not selection or meets(properties, starmap(equals, selection))


def can_answer(kind: str, selection: Selection, query: Query) -> bool:
    """Say whether every place that the query could match is in the layer."""
    if selection:
        conditions = query.conditions()
        return all(any(_implies(c, equals(*pair)) for c in conditions) for pair in selection)
    return kind != "overpass" or _names_osm_kind(query) or _asks_for_any_place(query)


def scope_caveat(kind: str, selection: Selection, query: Query) -> str | None:
    """Return what to say of an answer from a layer that itself decided what counts as a place."""
    return PLACES_ONLY if kind == "overpass" and not (selection or _names_osm_kind(query)) else None


def _implies(condition: Condition, pair: Condition) -> bool:
    if condition.negated or condition.key != pair.key:
        return False
    if pair.values:
        return condition.values == pair.values and not condition.contains
    return "" not in condition.values


def _names_osm_kind(query: Query) -> bool:
    return any(
        condition.key in OSM_KEYS
        or (
            condition.values
            and not condition.contains
            and all((condition.key, value) in OSM_TAGS for value in condition.values)
        )
        for condition in query.conditions()
        if not condition.negated
    )


def _asks_for_any_place(query: Query) -> bool:
    """A word or part of a name asks for a place as people mean it, and details may narrow that."""
    tests = [condition for condition in query.conditions() if not condition.negated]
    others = [test for test in tests if not (test.contains and is_name(test.key))]
    loose = query.text is not None or len(others) < len(tests)
    return not others or (loose and all(_DETAIL_KEY.fullmatch(test.key) for test in others))
