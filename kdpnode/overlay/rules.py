"""What sets one ring apart from another, and the timers that both share."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Protocol

from kdpnode.wire.rings import Anchor, Member, RingName, View


class Rules(Protocol):
    name: RingName
    hides_anchors: bool  # Only a member's head may see its anchor, key and seat.
    hides_members: bool  # Keys are places, so it is private too which cluster a peer is in.

    def key_for(self, peer: bytes, anchor: Anchor | None) -> bytes:
        """Return the key that a peer has on this ring."""

    def key_of(self, member: Member) -> bytes:
        """Return the key of an entry, or nothing if it is withheld and cannot be derived."""

    def arrange(self, view: View) -> tuple[Member, ...]:
        """Return the roster with any seats given out."""

    def cut(self, view: View, leased: Sequence[Member]) -> bytes | None:
        """Return the key at which the cluster should split now."""

    def too_small(self, view: View) -> bool:
        """Whether the cluster should merge with a neighbour."""


@dataclass(frozen=True, slots=True, kw_only=True)
class RingTiming:
    """Shorter timers repair sooner, and cost every idle device more traffic."""

    watch_s: float = 4.0  # How often the heir pings the head.
    ping_s: float = 15.0  # How often other members do.
    # A lease lasts one ping interval and this. A longer lease weakens privacy: a silent peer
    # counts towards k for longer.
    lease_slack_s: float = 3.0
    tick_s: float = 1.0  # How often a head looks for lapsed leases.
    publish_s: float = 0.25  # Changes that can wait are gathered for this long.
    stabilise_s: float = 10.0
    fingers_s: float = 0.5  # How soon after a change of neighbours the far fingers are fixed.
    reunion_s: float = 4.0  # How often a head retries peers that may be in another ring.
    # How long one peer heads a cluster, and so sees its members' anchors.
    rotation_s: float = 21_600.0
