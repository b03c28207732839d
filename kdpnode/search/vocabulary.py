"""A part's names and kinds, folded once so that finding a word is a search for bytes.

Each value has a space before and after every word. So " bar " finds that word, " bar" any word
that starts so, and "bar" any part of one.
"""

import re
from collections.abc import Callable, Iterator
from functools import lru_cache
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from kdpnode.geometry.vectors import Mask
from kdpnode.search.cache import PartCache
from kdpnode.search.folding import fold, spaced
from kdpnode.search.keys import is_kind, is_name
from kdpnode.search.scope import OSM_KIND_KEYS
from kdpnode.search.words import Term
from kdpnode.tiles.index import Index, Rows, values_with
from kdpnode.tiles.values import SEPARATOR, TYPED

_SURELY_KIND = re.compile("categor|(kind|type|class)$", re.IGNORECASE)
_LONGEST_KIND = 60  # Bytes. Anything longer is prose.


class _Column(NamedTuple):
    text: bytes
    numbers: NDArray[np.uint32]  # Each value's number in the index.

    def containing(self, needle: bytes) -> Iterator[int]:
        return (self.numbers.item(at) for at, _ in values_with(self.text, needle))

    def matching(self, term: Term, needles: tuple[bytes, ...]) -> list[int]:
        found = []
        if _stem(needles) in self.text:
            found = [number for needle in needles for number in self.containing(needle)]
        if typo := term.typo:
            found += [
                self.numbers.item(at)
                for needle in typo.needles
                for at, value in values_with(self.text, needle)
                if typo.pattern.search(value.decode(errors="replace"))
            ]
        return found


@lru_cache(maxsize=256)
def _stem(needles: tuple[bytes, ...]) -> bytes:
    """Return what all the needles have in them, so that one search rules most parts out."""
    if len(needles) == 1:
        return needles[0]
    stem = min((needle.strip(b" _") for needle in needles), key=len, default=b"")
    return stem if all(stem in needle for needle in needles) else b""


class Vocabulary(NamedTuple):
    names: _Column
    kinds: _Column
    kindless: Mask  # The places that only a name can tell the kind of. Empty if there are none.

    def rows(self, term: Term, index: Callable[[], Index]) -> list[Rows]:
        """Return the rows that have the term as a kind or in a name."""
        found = []
        if numbers := self.kinds.matching(term, term.in_kinds):
            found.append(index().rows_of(numbers))
        if term.names_only_without_kind and not len(self.kindless):
            return found
        if numbers := self.names.matching(term, (term.in_names,)):
            rows = index().rows_of(numbers)
            found.append(rows[self.kindless[rows]] if term.names_only_without_kind else rows)
        return found


def vocabulary(cache: PartCache, digest: bytes) -> Vocabulary:
    found: Vocabulary | None = cache.lasting.get((digest, "words"))
    if found is None:
        cache.allow_slow_work()
        columns = cache.columns(digest)
        index = columns.properties
        names = _column(index, is_name, bool)
        kinds = _column(index, is_kind, lambda v: 0 < len(v) <= _LONGEST_KIND and v[:1] != TYPED)
        kindless = np.ones(columns.discs.shape[1], bool)
        for key in index.keys():  # noqa: SIM118
            if key in OSM_KIND_KEYS or _SURELY_KIND.match(key):
                kindless[index.rows_with(key)] = False
        found = Vocabulary(names, kinds, kindless if kindless.any() else kindless[:0])
        size_bytes = sum(len(each.text) + each.numbers.nbytes for each in (names, kinds))
        cache.lasting.put((digest, "words"), found, size_bytes + len(kindless) + 500)
    return found


def _column(
    index: Index, has_key: Callable[[str], bool], has_value: Callable[[bytes], bool]
) -> _Column:
    values = {
        number: value.removeprefix(TYPED)
        for first, column in map(index.column, filter(has_key, index.keys()))
        for number, value in enumerate(column.split(SEPARATOR)[1:-1], first)
        if has_value(value)
    }
    joined = (b" " + SEPARATOR + b" ").join([b"", *values.values(), b""])
    text = spaced(fold(joined.decode(errors="surrogateescape"))).strip(" ")
    return _Column(text.encode(errors="surrogateescape"), np.fromiter(values, np.uint32))
