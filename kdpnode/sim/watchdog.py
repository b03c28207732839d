"""Check from frames and the provider's log that tiles are wanted only by whole cohorts.

An anchor is *hidden* once a head has had it while it could have counted k leases. Every square
that a head wants, or that the provider is asked for, must lie round a hidden anchor.
"""

from collections import defaultdict

import trio

from kdpnode.atlas.layers import CENTRE_OFFSET_M
from kdpnode.geometry.grid import gap_m
from kdpnode.geometry.sphere import Box, Point
from kdpnode.privacy.anchor import margin_m
from kdpnode.sim.simulation import Simulation
from kdpnode.wire.codec import LENGTH_BYTES, decode_frame
from kdpnode.wire.rings import Join
from kdpnode.wire.tiles import Want

_NAME_ENDS_BY = 30  # A frame's name, and its ring's, lie within its first bytes.
_ROUNDING_M = 12_000  # A probe moves to a stand-in, and then to the middle of its square.


class BrokenInvariant(Exception):
    pass


class Watchdog:
    """Make it before the devices. It passes under `paper`, which has no cohorts."""

    def __init__(self, sim: Simulation) -> None:
        self._sim = sim
        # By receiver and sender: when a frame last came that could renew a lease, and the anchor.
        self._heard: dict[str, dict[str, float]] = defaultdict(dict)
        self._anchors: dict[str, dict[str, Point | None]] = defaultdict(dict)
        self._hidden: dict[str, set[Point]] = defaultdict(set)  # By head.
        self._passed: set[tuple[str | None, Box]] = set()
        self._requests = 0
        self._faults: list[str] = []
        if sim.charter.mechanism == "cohort":
            sim.network.arrival_taps.append(self._on_arrival)
            sim.network.taps.append(self._on_send)

    def check(self) -> None:
        """Call it after each move too: a head tells itself its own anchor with no frame."""
        sim = self._sim
        if sim.charter.mechanism == "cohort":
            for device in sim.live:
                self._note_leases(device.address)
            selections = {layer.selection for layer in sim.charter.layers()}
            for request in sim.service.requests[self._requests :]:
                if request.selection not in selections:
                    self._faults.append("the provider saw a filter that is no layer")
                if not self._is_hidden(None, request.box):
                    self._faults.append("the provider was asked for what no whole cohort wanted")
            self._requests = len(sim.service.requests)
        if self._faults:
            raise BrokenInvariant(self._faults[0])

    def _on_arrival(self, sender: str, receiver: str, frame: bytes) -> None:
        start = frame[:_NAME_ENDS_BY]
        if b"\xa2Ok" in start or (b"cohort" in start and (b"Ping" in start or b"Join" in start)):
            self._heard[receiver][sender] = trio.current_time()
            if b"Join" in start and isinstance(join := decode_frame(frame[LENGTH_BYTES:])[1], Join):
                self._anchors[receiver][sender] = join.member.anchor
            self._note_leases(receiver)

    def _note_leases(self, head: str) -> None:
        anchors, hidden = self._anchors[head], self._hidden[head]
        if not anchors:
            return
        anchors[head] = self._sim.at(head).node.tracker.anchor
        if news := {anchor for anchor in anchors.values() if anchor} - hidden:
            timing = self._sim.setup.ring_timing
            since = trio.current_time() - timing.ping_s - timing.lease_slack_s
            leased = [head, *(peer for peer, at in self._heard[head].items() if at > since)]
            if sum(anchors.get(peer) is not None for peer in leased) >= self._sim.charter.k:
                hidden |= news

    def _on_send(self, sender: str, receiver: str, frame: bytes) -> None:
        if b"\xa4Want" in frame[:_NAME_ENDS_BY]:
            _, want = decode_frame(frame[LENGTH_BYTES:])
            if isinstance(want, Want) and not want.as_keeper:
                self._note_leases(sender)
                boxes = (square.box for layer in want.layers for square, _, _ in layer.squares)
                if not all(self._is_hidden(sender, box) for box in boxes):
                    self._faults.append(f"{sender} wanted a square with fewer than k leases")

    def _is_hidden(self, head: str | None, box: Box) -> bool:
        """Whether the box lies round an anchor that this head, or with None any, has hidden."""
        if (head, box) not in self._passed:
            charter = self._sim.charter
            reach_m = max(layer.within_m for layer in charter.layers()) + charter.reach_m
            reach_m += margin_m(charter.privacy_radius_m) + 2 * CENTRE_OFFSET_M + _ROUNDING_M
            groups = [self._hidden[head]] if head else self._hidden.values()
            if not any(gap_m(anchor, box) <= reach_m for group in groups for anchor in group):
                return False
            self._passed.add((head, box))
        return True
