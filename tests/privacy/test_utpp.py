from random import Random

from msgspec.structs import replace

from kdpnode.geometry.sphere import Point
from kdpnode.overlay.keys import ZERO
from kdpnode.privacy.utpp import FIRST_CELL_BITS, cell_name, place_key, seated
from kdpnode.wire.links import Contact
from kdpnode.wire.rings import Member, View
from tests.support.simulated import CITY, ask, network, on_virtual_time

SPOT, ELSEWHERE = Point(39.91, 116.4), Point(39.95, 116.3)


def joined(view, *anchors):
    for anchor in anchors:
        peer = Random(len(view.members)).randbytes(16)
        member = Member(Contact(peer, ""), place_key(anchor, peer))
        view = replace(view, members=seated(replace(view, members=(*view.members, member)), 4))
    return view


def ids(view):
    return [(cell_name(member.key, member.seat[0]), member.seat[1]) for member in view.members]


EMPTY = View(ZERO, ZERO, 1, 0, ())


def test_four_share_a_cell_and_the_fifth_sorts_that_cell_alone_anew():
    four = joined(EMPTY, ELSEWHERE, *[SPOT] * 4)
    assert [member.seat for member in four.members[1:]] == [(FIRST_CELL_BITS, n) for n in range(4)]

    five = joined(four, SPOT)

    assert all(member.seat[0] > FIRST_CELL_BITS for member in five.members[1:])
    assert ids(five)[0] == ids(four)[0]
    assert len(set(ids(five))) == 6


def test_a_leaver_changes_no_id_and_its_slot_is_given_out_again():
    view = joined(EMPTY, *[SPOT] * 3)
    left = replace(view, members=seated(replace(view, members=view.members[1:]), 4))
    assert ids(left) == ids(view)[1:]

    peer = bytes(16)
    newcomer = Member(Contact(peer, ""), place_key(SPOT, peer))
    assert seated(replace(left, members=(*left.members, newcomer)), 4)[-1].seat[1] == 0


def test_no_cell_straddles_a_cut():
    view = joined(EMPTY, SPOT, SPOT)
    low, high = sorted(view.members, key=lambda member: member.key)
    halves = [
        replace(view, end=high.key, members=(low,)),
        replace(view, start=high.key, members=(high,)),
    ]

    cells = [ids(replace(half, members=seated(half, 4)))[0][0] for half in halves]

    assert cells[0] != cells[1]


@on_virtual_time
async def test_any_number_of_peers_may_share_one_spot():
    # Under `paper` an anchor is the position itself, so these keys differ in their ids alone.
    async with network([CITY.centre] * 40, mechanism="paper") as sim:
        seats = {(s.rings.place.cell, s.rings.place.slot) for s in await sim.statuses()}
        assert len(seats) == 40
        await ask(sim, sim.devices[-1])
