"""Count the properties and values of some places."""

from collections import Counter
from collections.abc import Iterator

import numpy as np

from kdpnode.geometry.vectors import Mask
from kdpnode.schema.queries import Category
from kdpnode.search.finder import Finding
from kdpnode.search.keys import is_kind
from kdpnode.search.scope import OSM_KIND_KEYS
from kdpnode.tiles.index import Index
from kdpnode.tiles.values import items_of, text_of

MAX_CATEGORIES = 500


class Census:
    def __init__(self, finding: Finding) -> None:
        self._pool, places = finding.pool, finding.ranked.places
        self._chosen = np.zeros(self._pool.discs.shape[1], bool)
        self._chosen[places] = True
        self.places, self.searched_m = len(places), finding.searched_m
        self.keys: Counter[str] = Counter()
        for index, rows in self._parts():
            for key in index.keys():  # noqa: SIM118
                having = np.zeros(len(rows), bool)
                having[index.rows_with(key)] = True
                self.keys[key] += int(np.count_nonzero(having & rows))
        self.keys = +self.keys

    def values(self, key: str) -> Counter[str]:
        """Each item of `a;b` counts for itself."""
        counts: Counter[str] = Counter()
        for index, chosen in self._parts() if key in self.keys else ():
            for value, rows in index.entries(key):
                if count := int(np.count_nonzero(chosen[rows])):
                    counts.update({text_of(item): count for item in items_of(value) if item})
        return counts

    def kinds(self) -> list[Category]:
        """Return the values of OpenStreetMap's main keys, or else of keys whose values repeat."""
        osm_keys = self.keys.keys() & OSM_KIND_KEYS
        found = []
        for key in osm_keys or [key for key, _ in self.keys.most_common(50) if is_kind(key)]:
            counts = self.values(key)
            if osm_keys or len(counts) <= max(10, self.keys[key] / 2):
                found += [Category(key, n, v) for v, n in counts.items() if _is_word(v)]
        return commonest(found)

    def _parts(self) -> Iterator[tuple[Index, Mask]]:
        pool = self._pool
        for source, matches, start in zip(pool.sources, pool.matches, pool.starts, strict=False):
            if (chosen := self._chosen[start : start + len(matches.rows)]).any():
                columns = pool.cache.columns(source.digest)
                rows = np.zeros(columns.discs.shape[1], bool)
                rows[matches.rows] = chosen
                yield columns.properties, rows


def commonest(categories: list[Category]) -> list[Category]:
    return sorted(categories, key=lambda each: (-each.count, each.key, each.value))[:MAX_CATEGORIES]


def _is_word(value: str) -> bool:
    return value not in ("yes", "no", "true", "false") and any(map(str.isalpha, value))
