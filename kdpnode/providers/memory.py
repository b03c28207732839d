"""A provider over places held in memory, for `kdp provider serve` and the simulator."""

from collections.abc import Iterable
from functools import partial

import numpy as np
import trio
from msgspec.structs import astuple
from numpy.typing import NDArray

from kdpnode.geometry.features import Feature, Selection
from kdpnode.geometry.shapes import bounding_box, touches
from kdpnode.geometry.sphere import Box
from kdpnode.providers.provider import Fetched, Places
from kdpnode.search.scope import selects

_TALL_DEG = 0.01  # About 1 km. The few taller shapes are tested against every box.


class MemoryProvider:
    """Bounding boxes are sorted by their southern edge, so a search reads one band of them."""

    at_once = 6

    def __init__(self, features: Iterable[Feature]) -> None:
        self.features = list(features)
        boxes = [astuple(bounding_box(feature.geometry)) for feature in self.features]
        self._bounds = np.array(boxes, dtype=np.float64).reshape(-1, 4)
        souths, norths = self._bounds[:, 1], self._bounds[:, 3]
        order = np.argsort(souths)
        is_tall = (norths - souths)[order] > _TALL_DEG / 2
        self._tall, self._by_south = order[is_tall], order[~is_tall]
        self._souths = souths[self._by_south]

    @property
    def extent(self) -> Box | None:
        if not self.features:
            return None
        least, most = self._bounds.min(axis=0).tolist(), self._bounds.max(axis=0).tolist()
        return Box(*least[:2], *most[2:])

    def indices(self, selection: Selection, box: Box) -> NDArray[np.intp]:
        """Return where in `features` the selected ones that touch `box` are, in rising order."""
        start = self._souths.searchsorted(box.south - _TALL_DEG)
        end = self._souths.searchsorted(box.north, side="right")
        band = np.concatenate([self._by_south[start:end], self._tall])
        west, south, east, north = self._bounds[band].T
        found = (
            (west <= box.east) & (east >= box.west) & (south <= box.north) & (north >= box.south)
        )
        inside = (
            (west >= box.west) & (east <= box.east) & (south >= box.south) & (north <= box.north)
        )
        for row in (found & ~inside).nonzero()[0].tolist():
            found[row] = touches(self.features[band[row]].geometry, box)
        indices: NDArray[np.intp] = np.sort(band[found])
        if selection:
            chosen = [selects(selection, self.features[i].properties) for i in indices.tolist()]
            indices = indices[np.array(chosen, dtype=bool)]
        return indices

    def search(self, selection: Selection, box: Box) -> list[Feature]:
        return [self.features[index] for index in self.indices(selection, box).tolist()]

    async def fetch(
        self, selection: Selection, box: Box, validator: str | None = None
    ) -> Fetched | None:
        await trio.lowlevel.checkpoint()
        return Fetched(partial(Places, self.search(selection, box)))
