"""Decide which squares a keeper asks a provider for, and whose turn it is.

Keepers of one region take turns, so that the provider hears from one at a time. The holder fetches
what is new, and what another keeper fetched last. When only its own tiles are due, it passes the
turn on. So each version of a tile is followed by another keeper's.
"""

from collections.abc import Container, Iterator, Mapping, Sequence
from typing import NamedTuple

from kdpnode.atlas.catalogue import Catalogue
from kdpnode.geometry.grid import Square
from kdpnode.wire.tiles import Manifest, Turn


class Job(NamedTuple):
    """One request to a provider, and the oldest tile that it would replace."""

    rank: int
    square: Square
    last: Manifest | None  # None unless the whole square is held.


def jobs(
    wanted: Mapping[Square, int], held: Catalogue, divided: Container[Square], asked_level: int
) -> Iterator[Job]:
    """Cover the wanted squares with those of `asked_level`, or with the parts of a divided one."""
    ranks: dict[Square, int] = {}
    for square, rank in wanted.items():
        for ancestor in square.ancestors(asked_level):
            ranks[ancestor] = min(rank, ranks.get(ancestor, rank))

    def within(square: Square, inherited: int | None) -> Iterator[Job]:
        inherited = wanted.get(square, inherited)
        rank = ranks.get(square, inherited)
        if rank is None:
            return
        if square in divided:
            for child in square.children():
                yield from within(child, inherited)
        else:
            tiles = [] if held.holes(square) else held.touching(square)
            yield Job(rank, square, min(tiles, key=lambda tile: tile.fetched_at, default=None))

    for square in sorted(square for square in ranks if square.level == asked_level):
        yield from within(square, None)


def patience_s(
    turn: Turn | None, keepers: Sequence[bytes], me: bytes, heard: Container[bytes]
) -> float:
    """Return how long due work may wait before this keeper takes the turn.

    `heard` are those in touch. A holder among them may be waiting for a slow provider.
    """
    ahead_s = 10.0 * sum(peer in heard for peer in keepers[: keepers.index(me)])
    if turn is None or turn.holder not in keepers:
        return ahead_s
    return ahead_s + (3000.0 if turn.holder in heard else 120.0)


def next_holder(keepers: Sequence[bytes], me: bytes, heard: Container[bytes]) -> bytes | None:
    after = keepers.index(me) + 1
    return next((peer for peer in [*keepers[after:], *keepers[:after]] if peer in heard), None)
