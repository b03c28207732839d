"""Write the Overpass QL query for a selection and a box."""

import re

from kdpnode.geometry.features import Selection
from kdpnode.geometry.sphere import Box
from kdpnode.providers.service import MAX_FEATURES
from kdpnode.providers.text import box_text
from kdpnode.search.scope import OSM_KEYS, OSM_TAGS

RUN_S = 90  # Declared to the server, which admits small declarations more readily.

# The server refuses a numeric escape for a control character, and knows only these two by name.
_ESCAPES = str.maketrans({"\\": r"\\", '"': r"\"", "\n": r"\n", "\t": r"\t"})
_NOT_IN_XML = re.compile(r"[\x00-\x08\x0b\x0c\x0e-\x1f]")  # And so in no OpenStreetMap tag.
_TYPED = re.compile(r"true|false|[-+.\de]+", re.IGNORECASE)  # These have several spellings.


def is_possible(selection: Selection) -> bool:
    """Say whether any element could have these tags."""
    return all(key and not _NOT_IN_XML.search(key + (value or "")) for key, value in selection)


def query_text(selection: Selection, box: Box, *, areas: bool) -> str:
    """Ask for at least what `selection` selects, and for one element more than a box may hold.

    A box finds an area only by its outline. If the outline misses the box, the area holds all of
    the box or none, so asking which areas hold one point of it finds the rest.
    """
    if selection:
        tests = ["".join(_test(key, value) for key, value in selection)]
    else:
        tests = [_test(key, None) for key in OSM_KEYS] + [_test(*tag) for tag in OSM_TAGS]
    west, south, east, north = box_text(box)
    setup, parts = "", [f"nwr{test}({south},{west},{north},{east});" for test in tests]
    if areas:
        lat, lon = (box.south + box.north) / 2, (box.west + box.east) / 2
        setup = f"is_in({lat:.7f},{lon:.7f})->.a;(way(pivot.a);rel(pivot.a);)->.enclosing;"
        parts += [f"wr.enclosing{test};" for test in tests]
    return f"[out:json][timeout:{RUN_S}];{setup}({''.join(parts)});out geom qt {MAX_FEATURES + 1};"


def _test(key: str, value: str | None) -> str:
    """Match the value's longest word: it may be one item of `a;b`, and a word needs no escaping."""
    words = [] if value is None or _TYPED.fullmatch(value) else re.findall(r"\w+", value)
    name = f'"{key.translate(_ESCAPES)}"'
    return f'[{name}~"{max(words, key=len)}"]' if words else f"[{name}]"
