"""Decide from the nodes' own statuses whether both rings are whole and right.

Nothing here asks the overlay's code what to expect: it is the judge of that code.
"""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from typing import Literal, NamedTuple, TypeAlias

from kdpnode.schema import RingStatus, Status

SUCCESSORS = 8
SUCCESSION = 5

RingName: TypeAlias = Literal["place", "cohort"]


class _Member(NamedTuple):
    status: Status
    view: RingStatus


class _Cluster(NamedTuple):
    """The nodes that name one head, and that head's own view."""

    head: str
    view: RingStatus
    start: int
    end: int
    members: list[_Member]


def problems(statuses: Sequence[Status], *, slots: int = 4) -> list[str]:
    """Describe what is wrong, given the status of every live node. An empty list means agreement.

    `slots` is the charter's, which a status does not give.
    """
    ids = Counter(status.id for status in statuses)
    found = [f"{count} nodes have the id {peer}" for peer, count in ids.items() if count > 1]
    if len({(s.charter_version, s.mechanism, s.k, s.alpha) for s in statuses}) > 1:
        found.append("the nodes hold different charters")

    placed = [_Member(s, s.rings.place) for s in statuses]  # With a position or without.
    found += (f"place ring: {text}" for text in _ring_problems("place", placed))
    found += (f"place ring: {text}" for text in _slot_problems(placed, slots))

    grouped = [_Member(s, s.rings.cohort) for s in statuses if s.rings.cohort]
    found += (f"cohort ring: {text}" for text in _ring_problems("cohort", grouped))
    found += (
        f"cohort ring: {s.id} is not on it"
        for s in statuses
        if s.mechanism == "cohort" and not s.rings.cohort
    )
    return found


def _ring_problems(ring: RingName, nodes: list[_Member]) -> Iterator[str]:
    followers: dict[str, list[_Member]] = defaultdict(list)
    for node in nodes:
        if node.view.head is None or node.view.range is None:
            yield f"{node.status.id} has no cluster"
        else:
            followers[node.view.head].append(node)

    clusters = []
    for head, members in followers.items():
        view = next((member.view for member in members if member.status.id == head), None)
        if view and view.range:
            start, end = (int(key, 16) for key in view.range)
            clusters.append(_Cluster(head, view, start, end, members))
        else:
            yield f"{members[0].status.id} follows {head}, which is gone or is not a head"
    clusters.sort(key=lambda cluster: (cluster.start, cluster.head))

    for cluster in clusters:
        yield from _member_problems(cluster)
        legality = _place_problems if ring == "place" else _cohort_problems
        yield from legality(cluster, alone=len(clusters) == 1)

    gaps = [
        f"the range of {cluster.head} does not end where that of {after.head} starts"
        for cluster, after in zip(clusters, clusters[1:] + clusters[:1], strict=True)
        # Equal ends mean the whole ring, which only a lone cluster may own.
        if cluster.end != after.start or (cluster.start == cluster.end and after is not cluster)
    ]
    # Without a tiling there is no order to judge the pointers by.
    yield from gaps or _pointer_problems(clusters)


def _member_problems(cluster: _Cluster) -> Iterator[str]:
    present = sorted(member.status.id for member in cluster.members)
    for status, view in cluster.members:
        expected = cluster.view.members
        if (
            status.mechanism == "cohort"
            and view is status.rings.place
            and status.id in expected[2:]
        ):
            # A place cluster shows a member only the first few and itself.
            expected = list(dict.fromkeys([*expected[:SUCCESSION], status.id]))
        if view.members != expected or sorted(cluster.view.members) != present:
            yield (
                f"the roster of {status.id} is not the {len(present)} nodes "
                f"that follow {cluster.head}"
            )
        for fact in ("range", "term", "heir"):
            if getattr(view, fact) != getattr(cluster.view, fact):
                yield f"{status.id} and its head {cluster.head} differ on the {fact}"
        if not view.key:
            yield f"{status.id} has not told {cluster.head} its entry"
        elif not _holds(cluster, int(view.key, 16)):
            yield f"the key of {status.id} is outside the range of {cluster.head}"


def _holds(cluster: _Cluster, key: int) -> bool:
    if cluster.start < cluster.end:
        return cluster.start <= key < cluster.end
    return key >= cluster.start or key < cluster.end


def _place_problems(cluster: _Cluster, *, alone: bool) -> Iterator[str]:
    alpha, size = cluster.members[0].status.alpha, len(cluster.members)
    if size >= 3 * alpha or (size < alpha and not alone):
        yield f"the cluster of {cluster.head} has {size} members, not {alpha} to {3 * alpha - 1}"


def _cohort_problems(cluster: _Cluster, *, alone: bool) -> Iterator[str]:
    if alone:
        return  # It has nobody to merge with. If it is too small, it wants no new tiles.
    k = cluster.members[0].status.k
    crowd = sum(member.status.anchor is not None for member in cluster.members)
    if crowd < k:
        yield f"the cohort of {cluster.head} has {crowd} members with an anchor, and k is {k}"


def _pointer_problems(clusters: list[_Cluster]) -> Iterator[str]:
    count = len(clusters)
    heads = [cluster.head for cluster in clusters] * 2  # Twice round saves a modulus.
    for index, cluster in enumerate(clusters):
        expected = {
            "predecessor": heads[index - 1],
            "successors": heads[index + 1 : index + 1 + min(SUCCESSORS, max(1, count - 1))],
            "fingers": [heads[index + 2**i] for i in range((count - 1).bit_length())],
        }
        for pointer, right in expected.items():
            wrong = [m.status.id for m in cluster.members if getattr(m.view, pointer) != right]
            if wrong:
                yield (
                    f"{len(wrong)} in the cluster of {cluster.head} have the wrong {pointer}, "
                    f"such as {wrong[0]}"
                )


def _slot_problems(nodes: list[_Member], slots: int) -> Iterator[str]:
    """UTPP: a cell and a slot name one peer."""
    holders: dict[tuple[str, int], str] = {}
    for status, view in nodes:
        if view.head is None:
            continue
        if not isinstance(view.cell, str) or not isinstance(view.slot, int):
            yield f"{status.id} has no cell and slot"
        elif not 0 <= view.slot < slots:
            yield f"{status.id} has slot {view.slot}, and a cell has {slots} slots"
        elif (holder := holders.setdefault((view.cell, view.slot), status.id)) != status.id:
            yield f"{holder} and {status.id} have the same cell and slot"
