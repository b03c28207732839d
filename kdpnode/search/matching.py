"""Decide whether a value meets a condition. Layers and queries share this one meaning."""

import re
from collections.abc import Iterable, Mapping
from functools import lru_cache
from typing import Any

from kdpnode.errors import BadInput
from kdpnode.schema.conditions import Condition
from kdpnode.search.folding import fold_bytes
from kdpnode.tiles.values import flatten, items_of, typed

_NUMBER = re.compile(r"[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?", re.ASCII)


@lru_cache(maxsize=256)
def needles(condition: Condition) -> frozenset[bytes]:
    """Return byte strings, one of which is in each value that fits (folded, for `~`)."""
    if not condition.contains:
        return frozenset(form for text in condition.values for form in _forms(text))
    folded = frozenset(fold_bytes(text.encode()) for text in condition.values)
    if b"" in folded:
        raise BadInput("the text after ~ needs more than accents and apostrophes")
    return folded


def fits(condition: Condition, value: bytes) -> bool:
    """Say whether one value is of those that the condition names, be it negated or not."""
    if not condition.values:
        return bool(value)
    sought = needles(condition)
    if condition.contains:
        folded = fold_bytes(value)
        return any(needle in folded for needle in sought)
    return value in sought or not sought.isdisjoint(items_of(value))


def meets(properties: Mapping[str, Any], conditions: Iterable[Condition]) -> bool:
    pairs = list(flatten(properties))
    return all(
        any(key == condition.key and fits(condition, value) for key, value in pairs)
        != condition.negated
        for condition in conditions
    )


def _forms(text: str) -> list[bytes]:
    # A server may hold text and send a typed value: pygeoapi turns "711" into 711, "1.50" into
    # 1.5 and "True" into true, but leaves "0711" alone.
    forms = [text.encode()]
    if text.lower() in ("true", "false"):
        forms.append(typed(text.lower() == "true"))
    elif _NUMBER.fullmatch(text) and not (text.isdigit() and text[0] == "0" != text):
        forms.append(typed(int(text) if text.lstrip("+-").isdigit() else float(text)))
    return forms
