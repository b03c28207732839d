"""UTPP: a peer's key on the place ring, and the cell and slot that its head gives it.

A cell is a key prefix. Hilbert order nests, so sorting a full cell anew only lengthens that cell's
prefix, and changes no ID outside it.

Under `cohort` a key holds only a cell of several kilometres, and then the id. Range boundaries are
public, and a seat shows who else is in its cell, so neither may depend on anything finer.
"""

from collections.abc import Iterator, Sequence
from itertools import count, groupby

import s2cell
from msgspec.structs import replace

from kdpnode.geometry.sphere import Point
from kdpnode.overlay.keys import KEY_BITS, to_key
from kdpnode.wire.rings import Member, View

FIRST_CELL_BITS = 3 + 2 * 16  # An S2 face and 16 levels: about 140 m across.
FIRST_CELL_SIDE_M = 140.0
COARSE_CELL_BITS = 3 + 2 * 11  # 3 to 5 km across.

_NOWHERE = b"\xff"  # S2 has six faces, so no anchor's key starts with this.


def place_key(anchor: Point | None, peer: bytes = bytes(16)) -> bytes:
    """Return the anchor's S2 leaf cell, then bits of the id, so that keys differ at one spot."""
    if anchor is None:
        return _NOWHERE + peer[:15]
    leaf: int = s2cell.lat_lon_to_cell_id(anchor.lat, anchor.lon)
    return leaf.to_bytes(8) + peer[:8]


def coarse_key(anchor: Point | None, peer: bytes) -> bytes:
    """Return the coarse cell that holds the anchor, then bits of the id."""
    if anchor is None:
        return place_key(None, peer)
    spare = KEY_BITS - COARSE_CELL_BITS
    cell = int.from_bytes(place_key(anchor)) >> spare << spare
    return to_key(cell | int.from_bytes(peer) >> COARSE_CELL_BITS)


def cell_name(key: bytes, bits: int) -> str:
    spare = KEY_BITS - min(bits, KEY_BITS)
    return f"{int.from_bytes(key) >> spare << spare:032x}/{bits}"


def cell_side_m(bits: int) -> float:
    return float(FIRST_CELL_SIDE_M / 2 ** ((bits - FIRST_CELL_BITS) / 2))


def seated(view: View, slots: int, first_bits: int = FIRST_CELL_BITS) -> tuple[Member, ...]:
    """Give each member whose key is known a seat (prefix length, slot), keeping all that can be."""
    cuts = [] if view.alone else [int.from_bytes(view.start), int.from_bytes(view.end)]
    in_order = sorted((m for m in view.members if m.key), key=lambda member: member.key)
    seats = dict(_seats(in_order, first_bits, cuts, slots))
    return tuple(
        m if m.seat == seats.get(m.id) else replace(m, seat=seats.get(m.id)) for m in view.members
    )


def _seats(
    members: Sequence[Member], bits: int, cuts: list[int], slots: int
) -> Iterator[tuple[bytes, tuple[int, int]]]:
    spare = KEY_BITS - bits
    straddling = {cut >> spare for cut in cuts if cut % (1 << spare)}
    for prefix, group in groupby(members, lambda member: int.from_bytes(member.key) >> spare):
        cell = list(group)
        seat, straddles = cell[0].seat, prefix in straddling
        if len(cell) == 1 and seat and seat[0] == bits and not straddles:
            yield cell[0].id, seat  # The usual case, and worth the shortcut.
            continue
        sorted_finer = any(member.seat and member.seat[0] > bits for member in cell)
        if spare and (len(cell) > slots or straddles or sorted_finer):
            yield from _seats(cell, min(bits + 2, KEY_BITS), cuts, slots)
            continue
        holders = {m.seat[1]: m.id for m in cell if m.seat and m.seat[0] == bits}
        kept = {peer: slot for slot, peer in holders.items()}
        free = (slot for slot in count() if slot not in holders)
        for member in cell:
            yield member.id, (bits, kept[member.id] if member.id in kept else next(free))
