"""Rings drawn by hand pass the check, and each way of spoiling them fails it."""

import pytest
from msgspec.structs import replace

from kdpnode.geometry.sphere import Point
from kdpnode.ring_check import problems
from kdpnode.schema import NetworkStatus, Rings, RingStatus, Status

ANCHOR = Point(0, 0)


def views(sizes, *, place):
    """Node n has key 10n + 5. The first cluster's range wraps round the top of the ring."""
    starts = [sum(sizes[:i]) for i in range(len(sizes))]
    edges = ["ffff00", *(f"{10 * start:06x}" for start in starts[1:]), "ffff00"]

    def head(i):
        return f"n{starts[i % len(sizes)]}"

    for i, (start, size) in enumerate(zip(starts, sizes, strict=True)):
        for n in range(start, start + size):
            yield RingStatus(
                key=f"{10 * n + 5:06x}",
                head=head(i),
                heir=None,
                term=1,
                members=[
                    f"n{m}"
                    for m in range(start, start + size)
                    if not place or n < start + 2 or m < start + 5 or m == n
                ],
                range=(edges[i], edges[i + 1]),
                predecessor=head(i - 1),
                successors=[head(i + j) for j in range(1, len(sizes))][:8] or [head(i)],
                fingers=[head(i + j) for j in (1, 2, 4, 8, 16) if j < len(sizes)],
                **({"cell": f"{n // 4:x}", "slot": n % 4} if place else {}),
            )


def swarm(places=(3,) * 12, cohorts=(12,) * 3):
    return [
        Status(
            id=f"n{n}",
            ready=True,
            reason=None,
            mechanism="cohort",
            k=12,
            alpha=3,
            privacy_radius_m=100,
            margin_m=890,
            hidden_among=12,
            fewest_today=12,
            anchor=ANCHOR,
            position=None,
            atlas=None,
            rings=Rings(*rings),
            network=NetworkStatus(
                address=None, forwarder=None, links=0, isolated=False, last_error=None
            ),
            providers=[],
            certificate_expires="",
            charter_version=1,
            version="",
            warnings=[],
            counters={},
        )
        for n, rings in enumerate(
            zip(views(places, place=True), views(cohorts, place=False), strict=True)
        )
    ]


def reported(statuses, cause):
    return any(cause in problem for problem in problems(statuses))


@pytest.mark.parametrize(
    ("places", "cohorts"),
    [((3,) * 12, (12,) * 3), ((1,), (1,)), ((8,), (8,)), ((3, 8), (11,)), ((3,) * 8, (12, 12))],
)
def test_right_rings_pass_in_any_order(places, cohorts):
    statuses = swarm(places, cohorts)
    assert problems(statuses) == problems(statuses[::-1]) == []


@pytest.mark.parametrize("ring", ["place", "cohort"])
@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"head": None}, "n1 has no cluster"),
        ({"head": "n2"}, "n1 follows n2"),
        ({"head": "n1"}, "does not end where"),
        ({"members": ["n0", "n1"]}, "roster of n1"),
        ({"key": "000100"}, "key of n1 is outside"),
        ({"key": ""}, "n1 has not told"),
        ({"term": 2}, "differ on the term"),
        ({"heir": "n2"}, "differ on the heir"),
        ({"range": ("ffff00", "000010")}, "differ on the range"),
        ({"predecessor": "n12"}, "wrong predecessor"),
        ({"successors": ["n24", "n12"]}, "wrong successors"),
        ({"fingers": ["n12"]}, "wrong fingers"),
    ],
)
def test_one_wrong_view_fails(ring, change, cause):
    statuses = swarm()
    rings = statuses[1].rings
    setattr(rings, ring, replace(getattr(rings, ring), **change))
    assert reported(statuses, cause)
    assert all(problem.startswith(ring) for problem in problems(statuses))


@pytest.mark.parametrize("end", ["00001d", "00001f", "ffff00"])
def test_a_gap_or_an_overlap_fails(end):
    statuses = swarm()
    for status in statuses[:3]:
        status.rings.place.range = ("ffff00", end)
    assert problems(statuses) == [
        "place ring: the range of n0 does not end where that of n3 starts"
    ]


def test_a_range_leaves_out_its_end():
    statuses = swarm()
    statuses[4].rings.place.key = statuses[4].rings.place.range[0]
    assert problems(statuses) == []
    statuses[4].rings.place.key = statuses[4].rings.place.range[1]
    assert reported(statuses, "key of n4 is outside")


def test_two_rings_that_never_met_fail():
    [alone], [other] = swarm((1,), (1,)), swarm((1,), (1,))
    other.id = "n1"
    for view in (other.rings.place, other.rings.cohort):
        view.head, view.members = "n1", ["n1"]
    assert reported([alone, other], "cohort ring: the range of n0 does not end")


@pytest.mark.parametrize(
    ("gone", "cause"),
    [(0, "follows n0, which is gone"), (2, "roster of n0"), (35, "roster of n33")],
)
def test_a_node_that_is_gone_but_remembered_fails(gone, cause):
    statuses = swarm()
    del statuses[gone]
    assert reported(statuses, cause)


@pytest.mark.parametrize(
    ("places", "cohorts", "cause"),
    [
        ((2, 4), (6,), "has 2 members, not 3 to 8"),
        ((9,), (9,), "has 9 members, not 3 to 8"),
        ((8, 8, 8), (14, 10), "10 members with an anchor"),
    ],
)
def test_an_illegal_size_fails(places, cohorts, cause):
    [problem] = problems(swarm(places, cohorts))
    assert cause in problem


@pytest.mark.parametrize(
    ("node", "change", "cause"),
    [
        (2, {"anchor": None}, "11 members with an anchor"),
        (2, {"charter_version": 2}, "different charters"),
        (2, {"id": "n1"}, "2 nodes have the id n1"),
    ],
)
def test_a_wrong_status_fails(node, change, cause):
    statuses = swarm()
    statuses[node] = replace(statuses[node], **change)
    assert reported(statuses, cause)


@pytest.mark.parametrize(
    ("slot", "cause"),
    [(0, "n0 and n1 have the same"), (4, "has slot 4"), (None, "no cell and slot")],
)
def test_a_wrong_slot_fails(slot, cause):
    statuses = swarm()
    statuses[1].rings.place.slot = slot
    [problem] = problems(statuses)
    assert cause in problem


def test_only_paper_has_no_cohort_ring():
    statuses = swarm()
    for status in statuses:
        status.rings.cohort = None
    assert reported(statuses, "n0 is not on it")
    assert problems([replace(status, mechanism="paper") for status in statuses]) == []


def test_a_node_without_a_position_must_be_on_the_place_ring_too():
    [status] = swarm((1,), (1,))
    status.anchor = None
    assert problems([status]) == []
    status.rings.place.head = None
    assert problems([status]) == ["place ring: n0 has no cluster"]
