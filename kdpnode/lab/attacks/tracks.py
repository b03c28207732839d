"""Follow other users from the frames that one peer receives."""

from bisect import bisect_left, bisect_right
from collections.abc import Iterator, Sequence
from functools import cache

import numpy as np
from msgspec import Struct

from kdpnode.geometry.sphere import Point
from kdpnode.privacy.utpp import place_key
from kdpnode.wire.rings import Member, Pointer, View


class Density:
    """Where people are in general, which an attacker may know without knowing who."""

    def __init__(self, points: Sequence[Point]) -> None:
        ordered = sorted((place_key(point), point.lat, point.lon) for point in points)
        self.keys = [key for key, _, _ in ordered]
        self._degrees = np.array([(lat, lon) for _, lat, lon in ordered])
        self.middle = cache(self._middle)

    def _middle(self, start: bytes, end: bytes) -> Point:
        """Return the median point of those in a range of the place ring."""
        first, stop = bisect_left(self.keys, start), bisect_left(self.keys, end)
        stop += len(self.keys) * (end <= start)
        rows = np.arange(first, max(stop, first + 1)) % len(self.keys)
        return Point(*np.median(self._degrees[rows], axis=0).tolist())


class Follower:
    """Keeps the latest clue to each peer: its anchor, or where its place cluster starts."""

    def __init__(self, density: Density) -> None:
        self._density = density
        self.anchors: dict[bytes, Point] = {}
        self.guesses: dict[bytes, Point] = {}
        self._starts: dict[bytes, bytes] = {}  # This hour's.
        self._heard: set[bytes] = set()  # Whose anchor came in this hour.

    def read(self, message: object, *, place_ring: bool) -> None:
        for part in _parts(message):
            if isinstance(part, Member) and part.anchor:
                self._note_anchor(part.id, part.anchor)
            elif place_ring and isinstance(part, View):
                self._starts |= {member.id: part.start for member in part.members}
            elif place_ring and isinstance(part, Pointer):
                self._starts |= {contact.id: part.start for contact in part.contacts}

    def _note_anchor(self, peer: bytes, anchor: Point) -> None:
        self.anchors[peer] = self.guesses[peer] = anchor
        self._heard.add(peer)

    def end_hour(self, starts: Sequence[bytes]) -> set[bytes]:
        """Update the guesses, given all clusters' starts in order. Return who left a new clue."""
        for peer, start in self._starts.items():
            end = starts[bisect_right(starts, start) % len(starts)]
            anchor = self.anchors.get(peer)
            if peer not in self._heard and not (anchor and _within(place_key(anchor), start, end)):
                self.guesses[peer] = self._density.middle(start, end)
        placed = self._heard | self._starts.keys()
        self._starts, self._heard = {}, set()
        return placed


def _within(key: bytes, start: bytes, end: bytes) -> bool:
    return start <= key < end if start < end else key >= start or key < end


def _parts(value: object) -> Iterator[Struct]:
    """Yield every record in a message, inner ones first, so that a view outranks its pointers."""
    if isinstance(value, tuple):
        for item in value:
            yield from _parts(item)
    elif isinstance(value, Struct):
        for name in value.__struct_fields__:
            yield from _parts(getattr(value, name))
        yield value
