"""Rank known tracks by how well they fit the squares that the provider was asked for."""

from collections import Counter
from collections.abc import Sequence

import numpy as np

from kdpnode.geometry.grid import Square, squares_under
from kdpnode.geometry.sphere import Disc, Point
from kdpnode.lab.system import Floats

_RULED_OUT = -1e6


def rankings(
    tracks: Sequence[Sequence[Point]],
    asked: Sequence[set[Square]],
    *,
    within_m: float,
    margin_m: float,
    fresh_hours: int,
) -> tuple[list[Floats], Floats]:
    """Return several scores for each track, and how often it needed a square that nobody had.

    `asked` has the squares of each hour. A member surely needs those within the layer's distance,
    and probably those within the margin beyond it.
    """
    level = next(square.level for squares in asked for square in squares)
    held = [
        set().union(*asked[max(0, hour - fresh_hours) : hour + 2]) for hour in range(len(asked))
    ]
    first_asked = {s: hour for hour, squares in reversed(list(enumerate(asked))) for s in squares}
    misses, first_needed = np.zeros(len(tracks)), []
    for number, track in enumerate(tracks):
        first: dict[Square, int] = {}
        for hour, point in enumerate(track):
            misses[number] += not held[hour].issuperset(squares_under(Disc(point, within_m), level))
            for square in squares_under(Disc(point, within_m + margin_m), level):
                first.setdefault(square, hour)
        first_needed.append(first)
    needers = Counter(square for first in first_needed for square in first)
    # A square that few tracks need says most, and more if it was first asked for as one came.
    rare = [sum(1 / needers[s] for s in first if s in first_asked) for first in first_needed]
    timely = [
        sum(1 / needers[s] for s, hour in first.items() if first_asked.get(s) == hour)
        for first in first_needed
    ]
    fits = _RULED_OUT * (misses > 0)
    return [fits, fits + rare, fits + timely], misses
