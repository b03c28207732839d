"""Guess from a property's key what its values are: names, kinds of place, or neither."""

import re
from functools import lru_cache

_NAME = re.compile(
    r"([a-z]+[_.])?(names?|title|label)([:_.].+)?|brand(:\w\w)?|nimi|nom|nombre|名称"
)
# A word in one of these says where a place is, or who described it, and not what it is.
_NEITHER = re.compile(
    r"(^|[:_. ])(addr|address(es)?|street|road|city|town|district|state|country|postcode|location"
    r"|desc|description|notes?|comments?|fixme|inscription|sources?|etymology|wiki\w*|website\w*|url"
    r"|image|email|phones?|ref|id|hours|artist|architect|old|was|disused)($|[:_. ])"
)


@lru_cache(maxsize=4096)
def is_name(key: str) -> bool:
    return bool(_NAME.fullmatch(key.lower())) and not _NEITHER.search(key.lower())


@lru_cache(maxsize=4096)
def is_kind(key: str) -> bool:
    """Say whether its values may be kinds of place."""
    return not (":" in key or is_name(key) or _NEITHER.search(key.lower()))
