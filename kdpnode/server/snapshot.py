"""One version of a file's places, ready to be searched and paged."""

from collections.abc import Sequence
from functools import cached_property, lru_cache
from hashlib import blake2b

import msgspec
import numpy as np
from numpy.typing import NDArray

from kdpnode.api.features import Page, Search
from kdpnode.geometry.features import Feature, Selection
from kdpnode.geometry.sphere import Box
from kdpnode.providers.memory import MemoryProvider

REMEMBERED_SEARCHES = 32  # So that each page of a large reply costs only its own places.

_WORLD = Box(-180, -90, 180, 90)


class Snapshot:
    def __init__(self, features: Sequence[Feature]) -> None:
        self._places = MemoryProvider(features)
        self.count, self.extent = len(features), self._places.extent
        encode = msgspec.json.Encoder().encode
        digests = b"".join(blake2b(encode(each), digest_size=16).digest() for each in features)
        self._digests = np.frombuffer(digests, dtype="V16")
        self._find = lru_cache(REMEMBERED_SEARCHES)(self._find_anew)

    def page(self, search: Search) -> Page:
        """The page's version depends only on the places that match, so it outlasts other edits."""
        indices, version = self._find(search.boxes, tuple(sorted(search.filter.items())))
        shown = indices[search.offset : search.offset + search.limit].tolist()
        return Page([self._places.features[index] for index in shown], len(indices), version)

    def item(self, id: str) -> Feature | None:
        return self._by_id.get(id)

    @cached_property
    def _by_id(self) -> dict[str, Feature]:
        return {str(feature.id): feature for feature in reversed(self._places.features)}

    def _find_anew(
        self, boxes: tuple[Box, ...], selection: Selection
    ) -> tuple[NDArray[np.intp], str]:
        indices, *more = (self._places.indices(selection, box) for box in boxes or [_WORLD])
        if more:  # A shape may touch both sides of the antimeridian.
            indices = np.union1d(indices, np.concatenate(more))
        return indices, blake2b(self._digests[indices].tobytes(), digest_size=16).hexdigest()
