"""Pick the rows of a part that meet a query's conditions and words, through the part's index."""

from typing import NamedTuple

import numpy as np

from kdpnode.geometry.vectors import Indices, Mask
from kdpnode.schema.conditions import Condition
from kdpnode.search.cache import PartCache
from kdpnode.search.folding import fold_bytes
from kdpnode.search.matching import fits, needles
from kdpnode.search.vocabulary import vocabulary
from kdpnode.search.words import Term, parse_words
from kdpnode.tiles.index import Rows, values_with
from kdpnode.tiles.values import SEPARATOR

_NO_ROWS = np.empty(0, np.intp)


class Selector(NamedTuple):
    conditions: tuple[Condition, ...] = ()
    text: str | None = None
    typos: bool = False

    def rows(self, cache: PartCache, digest: bytes) -> Indices:
        # Most parts have no match for a rare word, so that case makes no array.
        places, chosen = cache.columns(digest).discs.shape[1], None
        if self.text is not None:
            for terms in parse_words(self.text, typos=self.typos):
                if (found := _with_all(cache, digest, terms, places)) is not None:
                    chosen = found if chosen is None else chosen | found
            if chosen is None:
                return _NO_ROWS
        for condition in self.conditions:
            if named := _rows_named(cache, digest, condition):
                found = ~_mask(named, places) if condition.negated else _mask(named, places)
                chosen = found if chosen is None else chosen & found
            elif not condition.negated:
                return _NO_ROWS
        return np.arange(places) if chosen is None else chosen.nonzero()[0]


def _with_all(cache: PartCache, digest: bytes, terms: tuple[Term, ...], places: int) -> Mask | None:
    words, chosen = vocabulary(cache, digest), None
    for term in terms:
        rows = words.rows(term)
        for condition in term.conditions:
            rows += _rows_named(cache, digest, condition)
        if not rows:
            return None
        chosen = _mask(rows, places) if chosen is None else chosen & _mask(rows, places)
    return chosen


def _rows_named(cache: PartCache, digest: bytes, condition: Condition) -> list[Rows]:
    """Return the rows with a value that fits the condition, or an empty list."""
    index = cache.columns(digest).properties
    if not condition.values:
        return [index.rows_with(condition.key)]
    first, column = index.column(condition.key)
    if condition.contains and column != SEPARATOR:
        column = _folded(cache, digest, condition.key, column)
    numbers = [
        first + number
        for needle in needles(condition)
        for number, value in values_with(column, needle)
        if condition.contains or fits(condition, value)
    ]
    return [index.rows_of(numbers)] if numbers else []


def _folded(cache: PartCache, digest: bytes, key: str, column: bytes) -> bytes:
    folded: bytes | None = cache.lasting.get((digest, "folded", key))
    if folded is None:
        cache.allow_slow_work()
        folded = cache.lasting.put((digest, "folded", key), fold_bytes(column), len(column))
    return folded


def _mask(rows: list[Rows], places: int) -> Mask:
    mask = np.zeros(places, bool)
    for some in rows:
        mask[some] = True
    return mask
