"""A simulated location service that queues its requests, and logs them all."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from hashlib import sha256
from math import inf
from random import Random
from typing import NamedTuple

import numpy as np
import trio
from numpy.typing import NDArray

from kdpnode.errors import ProviderFailed
from kdpnode.geometry.features import Feature, Selection
from kdpnode.geometry.shapes import bounding_box, distance_to_m, touches
from kdpnode.geometry.sphere import METRES_PER_DEGREE, Box, Point
from kdpnode.providers.provider import Fetched, Places, TooLarge
from kdpnode.search.scope import selects

NAME = "places"


@dataclass(frozen=True, slots=True, kw_only=True)
class Capacity:
    delay_s: float = 0.05  # For each request, once its turn has come.
    slots: int | None = None  # Requests served at once. Others wait in order of arrival.
    failure_share: float = 0.0
    most_places: int = 20_000  # A reply with more is `TooLarge`.
    validators: bool = False  # Whether it can say that a box is unchanged.
    at_once: int = 4  # What its rules allow each client.


class Request(NamedTuple):
    at: float
    sender: str  # An address.
    selection: Selection
    box: Box


class Service:
    def __init__(self, places: Sequence[Feature], capacity: Capacity, random: Random) -> None:
        self.capacity = capacity
        self.failing = False
        self.fails: Callable[[Request], bool] = lambda _: False  # For trouble with some alone.
        self.requests: list[Request] = []
        self.most_in_flight = 0
        self._places = list(places)
        self._random = random
        self._slots = trio.CapacityLimiter(capacity.slots or inf)
        self._in_flight = 0

    @property
    def places(self) -> Sequence[Feature]:
        return self._places

    @cached_property
    def _bounds(self) -> NDArray[np.float64]:
        return np.array([_corners(place) for place in self._places]).reshape(-1, 4)

    def put(self, place: Feature) -> None:
        """Add a place, in place of any with its id."""
        self.remove(place.id)
        self._bounds = np.vstack([self._bounds, _corners(place)])
        self._places.append(place)

    def remove(self, place_id: object) -> None:
        kept = [index for index, place in enumerate(self._places) if place.id != place_id]
        self._bounds = self._bounds[kept]
        self._places = [self._places[index] for index in kept]

    async def serve(
        self, sender: str, selection: Selection, box: Box, validator: str | None = None
    ) -> Fetched | None:
        request = Request(trio.current_time(), sender, selection, box)
        self.requests.append(request)
        self._in_flight += 1
        self.most_in_flight = max(self.most_in_flight, self._in_flight)
        try:
            async with self._slots:
                await trio.sleep(self.capacity.delay_s)
        finally:
            self._in_flight -= 1
        unlucky = self._random.random() < self.capacity.failure_share
        if self.failing or unlucky or self.fails(request):
            raise ProviderFailed(f"provider {NAME} is out of order")
        found = self.search(selection, box, self.capacity.most_places)
        if not self.capacity.validators:
            return Fetched(lambda: Places(found))
        state = sha256(repr(found).encode()).hexdigest()
        return None if state == validator else Fetched(lambda: Places(found), validator=state)

    def search(self, selection: Selection, box: Box, most: float = inf) -> list[Feature]:
        west, south, east, north = self._bounds.T
        near = (west <= box.east) & (box.west <= east) & (south <= box.north) & (box.south <= north)
        inside = (box.west <= west) & (east <= box.east)
        inside &= (box.south <= south) & (north <= box.north)
        found: list[Feature] = []
        for index in np.flatnonzero(near).tolist():
            place = self._places[index]
            if selection and not selects(selection, place.properties):
                continue
            if inside[index] or touches(place.geometry, box):
                found.append(place)
                if len(found) > most:
                    raise TooLarge
        return found

    def truth(
        self, pairs: dict[str, str], position: Point, within_m: float, nearest: int | None = None
    ) -> list[object]:
        """Return the ids of the right answer, by measuring every place in a band of latitude."""
        selection, band = tuple(sorted(pairs.items())), (within_m + 1) / METRES_PER_DEGREE
        _, south, _, north = self._bounds.T
        in_band = (south <= position.lat + band) & (position.lat - band <= north)
        measured = [
            (distance_to_m(position, place.geometry), str(place.id), place.id)
            for index in np.flatnonzero(in_band).tolist()
            if selects(selection, (place := self._places[index]).properties)
        ]
        inside = sorted((each for each in measured if each[0] <= within_m), key=lambda e: e[:2])
        return [place_id for _, _, place_id in inside[:nearest]]


def _corners(place: Feature) -> tuple[float, float, float, float]:
    box = bounding_box(place.geometry)
    return box.west, box.south, box.east, box.north


class Connection:
    """One node's way to the service: a `Provider`."""

    def __init__(self, service: Service, address: str) -> None:
        self.at_once = service.capacity.at_once
        self._service = service
        self._address = address

    async def fetch(
        self, selection: Selection, box: Box, validator: str | None = None
    ) -> Fetched | None:
        return await self._service.serve(self._address, selection, box, validator)
