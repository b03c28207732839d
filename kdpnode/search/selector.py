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
from kdpnode.tiles.index import Index, Rows, values_with

_NO_ROWS = np.empty(0, np.intp)


class Selector(NamedTuple):
    conditions: tuple[Condition, ...] = ()
    text: str | None = None
    typos: bool = False

    def rows(self, cache: PartCache, digest: bytes) -> Indices:
        """Most parts lack a rare word. Finding that out needs their folded text, and no more."""
        part, chosen = _Part(cache, digest), None
        if self.text is not None:
            for terms in parse_words(self.text, self.typos):
                if (found := part.with_all(terms)) is not None:
                    chosen = found if chosen is None else chosen | found
            if chosen is None:
                return _NO_ROWS
        for condition in self.conditions:
            if named := part.rows_named(condition):
                found = ~part.mask(named) if condition.negated else part.mask(named)
                chosen = found if chosen is None else chosen & found
            elif not condition.negated:
                return _NO_ROWS
        return np.flatnonzero(~part.mask([]) if chosen is None else chosen)


class _Part:
    __slots__ = ("_cache", "_digest")

    def __init__(self, cache: PartCache, digest: bytes) -> None:
        self._cache, self._digest = cache, digest

    def with_all(self, terms: tuple[Term, ...]) -> Mask | None:
        words, chosen = vocabulary(self._cache, self._digest), None
        for term in terms:
            rows = words.rows(term, self._index)
            for condition in term.conditions:
                rows += self.rows_named(condition)
            if not rows:
                return None
            chosen = self.mask(rows) if chosen is None else chosen & self.mask(rows)
        return chosen

    def rows_named(self, condition: Condition) -> list[Rows]:
        """Return the rows with a value that fits the condition, or an empty list."""
        if not condition.values:
            return [self._index().rows_with(condition.key)]
        first, column = (self._folded if condition.contains else self._index().column)(
            condition.key
        )
        numbers = [
            first + number
            for needle in needles(condition)
            for number, value in values_with(column, needle)
            if condition.contains or fits(condition, value)
        ]
        return [self._index().rows_of(numbers)] if numbers else []

    def mask(self, rows: list[Rows]) -> Mask:
        mask = np.zeros(self._cache.columns(self._digest).discs.shape[1], bool)
        for some in rows:
            mask[some] = True
        return mask

    def _index(self) -> Index:
        return self._cache.columns(self._digest).properties

    def _folded(self, key: str) -> tuple[int, bytes]:
        name = self._digest, "folded", key
        found: tuple[int, bytes] | None = self._cache.lasting.get(name)
        if found is None:
            self._cache.allow_slow_work()
            first, column = self._index().column(key)
            found = self._cache.lasting.put(name, (first, fold_bytes(column)), len(column))
        return found
