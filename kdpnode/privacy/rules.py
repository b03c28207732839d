"""The two rings' rules: a peer's key, and when clusters split and merge."""

from collections.abc import Callable, Sequence

from kdpnode.geometry.sphere import Point
from kdpnode.identity.charter import Charter
from kdpnode.overlay.keys import clockwise, key_before, roundest
from kdpnode.privacy.utpp import COARSE_CELL_BITS, FIRST_CELL_BITS, coarse_key, place_key, seated
from kdpnode.wire.rings import Member, RingName, View

SPLIT_HEADROOM = 1.25  # Both halves of a cohort start with this times k, so they last a while.
LEAST_HALF = 3  # And with this many members, however small k is.


class PlaceRules:
    name: RingName = "place"

    def __init__(self, charter: Callable[[], Charter]) -> None:
        self._charter = charter
        # The paper's own mechanism reads other clusters' rosters, with their positions.
        self.hides_anchors = self.hides_members = charter().mechanism != "paper"

    def key_for(self, peer: bytes, anchor: Point | None) -> bytes:
        return coarse_key(anchor, peer) if self.hides_anchors else place_key(anchor, peer)

    def key_of(self, member: Member) -> bytes:
        return member.key

    def arrange(self, view: View) -> tuple[Member, ...]:
        return seated(
            view, self._charter().slots, COARSE_CELL_BITS if self.hides_anchors else FIRST_CELL_BITS
        )

    def cut(self, view: View, leased: Sequence[Member]) -> bytes | None:
        alpha = self._charter().alpha
        if len(leased) < 3 * alpha:
            return None
        keys = sorted((member.key for member in leased), key=lambda k: clockwise(view.start, k))
        return roundest(keys[alpha], keys[-alpha - 1])

    def too_small(self, view: View) -> bool:
        return len(view.members) < self._charter().alpha


class CohortRules:
    name: RingName = "cohort"
    hides_anchors = True
    hides_members = False

    def __init__(self, charter: Callable[[], Charter]) -> None:
        self._charter = charter

    def key_for(self, peer: bytes, anchor: Point | None) -> bytes:
        return peer

    def key_of(self, member: Member) -> bytes:
        return member.id

    def arrange(self, view: View) -> tuple[Member, ...]:
        return view.members

    def cut(self, view: View, leased: Sequence[Member]) -> bytes | None:
        least = SPLIT_HEADROOM * self._charter().k
        if len(leased) < 2 * least:
            return None
        # Any other cut would move members between cohorts, and thin their crowd.
        cut = roundest(view.start, key_before(view.end))
        edge = clockwise(view.start, cut)
        lower = [member.placed for member in leased if clockwise(view.start, member.key) < edge]
        upper = [member.placed for member in leased if clockwise(view.start, member.key) >= edge]
        fit = all(sum(half) >= least and len(half) >= LEAST_HALF for half in (lower, upper))
        return cut if fit else None

    def too_small(self, view: View) -> bool:
        return view.placed < self._charter().k or len(view.members) < 2


def anchors_of(members: Sequence[Member]) -> dict[bytes, Point]:
    """Return the anchors that a roster shows, by id. Under `cohort`, only a head's shows them."""
    return {member.id: member.anchor for member in members if member.anchor}
