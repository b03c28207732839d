"""Search every frame for anchors and place keys that go to anyone but a device's heads.

The search is for bytes, and knows no message, so that a new one cannot slip past it.
"""

import struct
from collections import defaultdict
from typing import NamedTuple

import numpy as np
import trio

from kdpnode.geometry.sphere import Point
from kdpnode.privacy.utpp import coarse_key, place_key
from kdpnode.sim.simulation import Device, Simulation

RECENT_S = 5.0  # A head may split or hand over while an entry is on its way to it.


def traces(peer: bytes, anchor: Point) -> list[tuple[bytes, ...]]:
    """Return the ways in which a frame could show an anchor. Each is one or two pieces."""
    return [
        (struct.pack(">d", anchor.lat), struct.pack(">d", anchor.lon)),
        (struct.pack("<d", anchor.lat), struct.pack("<d", anchor.lon)),
        (struct.pack(">f", anchor.lat), struct.pack(">f", anchor.lon)),
        (f"{anchor.lat:.4f}".encode(), f"{anchor.lon:.4f}".encode()),
        (place_key(anchor)[:8],),
        (coarse_key(anchor, peer),),
    ]


def shows(frame: bytes, ways: list[tuple[bytes, ...]]) -> bool:
    return any(pieces[0] in frame and pieces[-1] in frame for pieces in ways)


class Leak(NamedTuple):
    whose: Device
    sender: Device
    receiver: Device
    frame_start: bytes


class LeakScanner:
    """Only for `cohort`. An anchor may pass from its device to a head of it, and back."""

    def __init__(self, sim: Simulation) -> None:
        self.leaks: list[Leak] = []
        self.told = 0  # Frames that rightly showed an anchor.
        self._sim = sim
        self._traces: dict[tuple[Device, Point], list[tuple[bytes, ...]]] = {}
        # By four bytes that a frame must hold to show them. This spares most of the searches.
        self._index: dict[int, list[tuple[Device, Point]]] = defaultdict(list)
        self._headed_at: dict[tuple[Device, Device], float] = {}  # By head and device.
        self._known: set[tuple[Device, Device, Point]] = set()  # What each head has been told.
        sim.network.taps.append(self._on_frame)

    def _on_frame(self, source: str, target: str, frame: bytes) -> None:
        sender, receiver, now = self._sim.at(source), self._sim.at(target), trio.current_time()
        if (anchor := sender.node.tracker.anchor) and (sender, anchor) not in self._traces:
            self._traces[sender, anchor] = ways = traces(sender.id, anchor)
            for pieces in ways:
                self._index[int.from_bytes(pieces[0][-4:])].append((sender, anchor))
        for pair in (sender, receiver), (receiver, sender):
            if _heads(*pair):
                self._headed_at[pair] = now
        if len(frame) < 16:  # Too short for a name and a trace.
            return
        windows = np.ndarray(len(frame) - 3, ">u4", frame, strides=(1,)).tolist()
        hits = sorted(self._index.keys() & windows)
        for device, anchor in dict.fromkeys(pair for hit in hits for pair in self._index[hit]):
            if shows(frame, self._traces[device, anchor]):
                told = receiver, device, anchor
                recent = self._headed_at.get((receiver, device), -RECENT_S) > now - RECENT_S
                if device is sender and (recent or told in self._known):
                    self._known.add(told)
                    self.told += 1
                elif device is not receiver:
                    self.leaks.append(Leak(device, sender, receiver, frame[:24]))


def _heads(head: Device, device: Device) -> bool:
    """Whether `head` heads the range of the device's key, or has been handed the device."""
    for theirs, ours in zip(head.node.rings, device.node.rings, strict=True):
        headed, view = theirs.state.headed, ours.state.view
        if (headed and headed.owns(ours.state.me.key)) or (view and view.head.id == head.id):
            return True
    return False
