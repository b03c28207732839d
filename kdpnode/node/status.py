"""Report what a node believes, in the local API's shape."""

from collections import Counter, deque
from datetime import UTC, datetime
from typing import Protocol

import trio

from kdpnode import __version__
from kdpnode.errors import KdpError
from kdpnode.identity.certificates import Credential, expiry_state
from kdpnode.identity.charter import Charter, ProviderSpec
from kdpnode.identity.invites import day
from kdpnode.node.position import PositionTracker
from kdpnode.node.world import World
from kdpnode.overlay.ring import Ring
from kdpnode.overlay.state import RingState
from kdpnode.privacy.anchor import margin_m
from kdpnode.privacy.cohort import Cohort
from kdpnode.privacy.mechanism import Mechanism
from kdpnode.privacy.utpp import cell_name
from kdpnode.schema import (
    PAPER_WARNING,
    NetworkStatus,
    PositionStatus,
    ProviderStatus,
    Rings,
    RingStatus,
    Status,
)
from kdpnode.transport.peers import Peers


class Described(Protocol):
    """The parts of a node that its status shows."""

    world: World
    peers: Peers
    tracker: PositionTracker
    mechanism: Mechanism
    cohort: Cohort | None
    rings: list[Ring]
    crowds: deque[int]
    counters: Counter[str]

    def charter(self) -> Charter: ...

    def provider_error(self, spec: ProviderSpec) -> str | None: ...


def describe(node: Described, obstacle: KdpError | None) -> Status:
    charter, peers, fix = node.charter(), node.peers, node.tracker.fix
    now, network = trio.current_time(), _network(peers)
    reason = str(obstacle) if obstacle else None
    if reason and network.isolated and network.last_error:
        reason += f". No peer can be reached; the last was {network.last_error}"
    position = None
    if fix:
        position = PositionStatus(fix.source, round(now - fix.taken_at, 1), now >= fix.stale_at)
    warnings = [
        PAPER_WARNING if charter.mechanism == "paper" else None,
        certificate_warning(peers.me, node.world.wall_time()),
    ]
    return Status(
        id=peers.me.id.hex(),
        ready=obstacle is None,
        reason=reason,
        mechanism=charter.mechanism,
        k=charter.k,
        alpha=charter.alpha,
        privacy_radius_m=charter.privacy_radius_m,
        margin_m=margin_m(charter.privacy_radius_m),
        hidden_among=node.mechanism.hidden_among(),
        fewest_today=min(node.crowds, default=None),
        anchor=node.tracker.anchor,
        position=position,
        rings=Rings(*(_ring(ring.state) for ring in node.rings)),
        network=network,
        evidence=node.cohort.accusations.evidence() if node.cohort else [],
        atlas=node.cohort.atlas_status() if node.cohort else None,
        providers=[
            ProviderStatus(spec.name, spec.kind, spec.url, node.provider_error(spec))
            for spec in charter.providers
        ],
        certificate_expires=f"{datetime.fromtimestamp(peers.me.not_after, UTC):%Y-%m-%dT%H:%M:%SZ}",
        charter_version=charter.version,
        version=__version__,
        warnings=[warning for warning in warnings if warning],
        counters={
            **peers.counters,
            **node.counters,
            **sum((ring.state.counters for ring in node.rings), Counter()),
        },
    )


def certificate_warning(me: Credential, wall_time: float) -> str | None:
    if wall_time < me.not_before:
        return (
            f"This device's clock says {day(wall_time)}, before its certificate was made, so the "
            "node waits until it is set, as with: sudo timedatectl set-ntp true"
        )
    days = (me.not_after - wall_time) / 86_400
    if expiry_state(me.not_after, wall_time) == "valid":
        return None
    state = f"expires in {days:.0f} days" if days > 0 else "has expired"
    return f"This device's certificate {state}. Ask the network's owner to run: kdp network renew"


def _network(peers: Peers) -> NetworkStatus:
    links, contact = len(peers.links()), peers.contact
    return NetworkStatus(
        address=contact.address or None,
        forwarder=contact.forwarder.hex() if contact.forwarder else None,
        links=links,
        isolated=not links and bool(peers.book.everyone()),
        last_error=peers.last_error,
    )


def _ring(state: RingState) -> RingStatus:
    view, listed = state.view, state.listed
    status = RingStatus(
        key=state.me.key.hex(),
        head=None,
        heir=None,
        term=0,
        members=[],
        range=None,
        predecessor=None,
        successors=[],
        fingers=[],
    )
    if state.name == "place":
        seat = listed and listed.seat
        status.cell = cell_name(listed.key, seat[0]) if listed and seat else None
        status.slot = seat[1] if seat else None
    if view:
        # As in Chord, a lone cluster is its own predecessor and successor.
        predecessor = view.pointer if view.alone else view.predecessor
        status.members = [member.id.hex() for member in view.members]
        status.size = view.size
        status.head, status.heir = status.members[0], next(iter(status.members[1:]), None)
        status.term, status.range = view.term, (view.start.hex(), view.end.hex())
        status.predecessor = predecessor.head.id.hex() if predecessor else None
        status.successors = [p.head.id.hex() for p in view.successors or [view.pointer]]
        status.fingers = [pointer.head.id.hex() for pointer in view.fingers]
    return status
