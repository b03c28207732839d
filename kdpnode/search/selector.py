"""Pick the rows of a part that meet a query's conditions, through the part's index."""

from typing import NamedTuple

import numpy as np

from kdpnode.geometry.vectors import Mask
from kdpnode.schema.conditions import Condition
from kdpnode.search.cache import PartCache
from kdpnode.search.folding import fold_bytes
from kdpnode.search.matching import fits, needles
from kdpnode.tiles.index import Rows, values_with
from kdpnode.tiles.values import SEPARATOR


class Selector(NamedTuple):
    conditions: tuple[Condition, ...] = ()

    def mask(self, cache: PartCache, digest: bytes) -> Mask:
        places = cache.columns(digest).discs.shape[1]
        chosen = np.ones(places, bool)
        for condition in self.conditions:
            named = np.zeros(places, bool)
            named[rows_named(cache, digest, condition)] = True
            chosen &= ~named if condition.negated else named
        return chosen


def rows_named(cache: PartCache, digest: bytes, condition: Condition) -> Rows:
    """Return the rows with a value that fits the condition."""
    index = cache.columns(digest).properties
    first, column = index.column(condition.key)
    if not condition.values:  # Values are sorted, so only the first can be empty.
        return index.rows_between(
            first + column.startswith(2 * SEPARATOR), first + column.count(SEPARATOR) - 1
        )
    if condition.contains:
        column = _folded(cache, digest, condition.key, column)
    return index.rows_of(
        [
            first + number
            for needle in needles(condition)
            for number, value in values_with(column, needle)
            if condition.contains or fits(condition, value)
        ]
    )


def _folded(cache: PartCache, digest: bytes, key: str, column: bytes) -> bytes:
    if column == SEPARATOR:
        return column
    folded: bytes | None = cache.lasting.get((digest, "folded", key))
    if folded is None:
        cache.allow_slow_work()
        folded = cache.lasting.put((digest, "folded", key), fold_bytes(column), len(column))
    return folded
