"""What do one member, one head and one keeper learn of the others' tracks?

Everyone is online. Offices do not rotate here, so a head keeps its cohort for the whole run.
"""

from collections import Counter, defaultdict
from collections.abc import Callable
from functools import partial

import numpy as np
import trio

from kdpnode.geometry.sphere import distance_m
from kdpnode.lab.attacks.tracks import Density, Follower
from kdpnode.lab.data.datasets import Population
from kdpnode.lab.estimates import mean_of, share_of
from kdpnode.lab.experiments.stage import SETTLE_S, Stage, staged
from kdpnode.lab.results import Findings, Followed
from kdpnode.lab.settings import Settings
from kdpnode.sim.scheduler import run_virtual
from kdpnode.sim.simulation import Device
from kdpnode.tasks import gather
from kdpnode.wire.codec import LENGTH_BYTES, decode_frame

OBSERVERS = 6  # Of each kind. They do not pool what they learn.
NEAR_M = 2000
FIRST_LOOKUPS = 64


class _Observer:
    def __init__(self, stage: Stage, device: Device, density: Density) -> None:
        self._stage, self._device, self._density = stage, device, density
        self._follower = Follower(density)
        self._place_calls: set[tuple[str, int]] = set()
        self.counts: Counter[str] = Counter()
        self.errors_m: list[float] = []
        self.near_hours: Counter[int] = Counter()  # By user.

    def see(self, sender: str, receiver: str, frame: bytes) -> None:
        serial, message = decode_frame(frame[LENGTH_BYTES:])
        place_ring = getattr(message, "ring", None) == "place"
        if sender == self._device.address:
            if place_ring:
                self._place_calls.add((receiver, serial))
            return
        if serial < 0:  # A reply does not name its ring.
            place_ring = (sender, -serial) in self._place_calls
            self._place_calls.discard((sender, -serial))
        self._follower.read(message, place_ring=place_ring)

    async def walk_ring(self, hour: int) -> None:
        """Look up every cluster of the place ring, and then mark the guesses."""
        known, ring = self._density.keys, self._device.node.place
        keys = known[:: max(1, len(known) // FIRST_LOOKUPS)]
        ends: dict[bytes, bytes] = {}  # By start. A key that starts no cluster has none.
        with trio.move_on_after(SETTLE_S):
            while keys:
                views = (await ring.owners(keys)).values()
                ends = dict.fromkeys(keys, b"") | ends | {view.start: view.end for view in views}
                keys = sorted(set(ends.values()) - {b""} - ends.keys())
        self._mark(hour, sorted(start for start, end in ends.items() if end) or known[:1])

    def _mark(self, hour: int, starts: list[bytes]) -> None:
        follower = self._follower
        placed = follower.end_hour(starts)
        for device in self._stage.sim.devices:
            if device is not self._device and (guess := follower.guesses.get(device.id)):
                error_m = distance_m(guess, self._stage.people.at(hour, device.index))
                has_anchor = guess == device.node.tracker.anchor
                self.counts["anchors"] += has_anchor
                self.near_hours[device.index] += error_m <= NEAR_M
                if has_anchor or device.id in placed:
                    self.errors_m.append(error_m)


def run(people: Population, settings: Settings, seed: int, tick: Callable[[], None]) -> Findings:
    hours, users = people.lats.shape
    total = hours * (users - 1)
    return Findings(
        tracks=[
            Followed(
                observer=kind,
                placed=share_of([len(each.errors_m) / total for each in group]),
                anchors=share_of([each.counts["anchors"] / total for each in group]),
                near=share_of([each.near_hours.total() / total for each in group]),
                error_m=mean_of([float(np.median(e.errors_m)) for e in group if e.errors_m]),
                followed=mean_of(
                    [sum(2 * n >= hours for n in each.near_hours.values()) for each in group]
                ),
            )
            for kind, group in run_virtual(_play, people, settings, seed, tick).items()
        ]
    )


def _choose(stage: Stage) -> dict[str, list[Device]]:
    heads = [d for d in stage.sim.devices if d.node.mechanism.ring.state.headed]
    others = [device for device in stage.sim.devices if device not in heads]
    keepers = [device for device in others if device.node.atlas_status().keeper.regions]
    members = [device for device in others if device not in keepers]
    return {"a member": members, "a cohort's head": heads, "a keeper": keepers}


async def _play(
    people: Population, settings: Settings, seed: int, tick: Callable[[], None]
) -> dict[str, list[_Observer]]:
    hours, users = people.lats.shape
    density = Density([people.at(hour, user) for hour in range(hours) for user in range(users)])
    early: defaultdict[str, list[tuple[str, str, bytes]]] = defaultdict(list)
    observers: dict[str, _Observer] = {}

    def tap(end: int, *frame: *tuple[str, str, bytes]) -> None:
        address = frame[:2][end]
        if not observers:  # Who holds which office is not known yet.
            early[address].append(frame)
        elif address in observers:
            observers[address].see(*frame)

    async with staged(people, settings, seed) as stage:
        stage.sim.network.taps.append(partial(tap, 0))
        stage.sim.network.arrival_taps.append(partial(tap, 1))
        await stage.admit(users)
        await trio.sleep(SETTLE_S)
        chosen = {kind: devices[:OBSERVERS] for kind, devices in _choose(stage).items()}
        for device in (device for devices in chosen.values() for device in devices):
            observers[device.address] = _Observer(stage, device, density)
            for frame in early[device.address]:
                observers[device.address].see(*frame)
        early.clear()
        for hour in range(hours):
            await stage.move_all(range(users), hour)
            await stage.settle()
            await gather(partial(_Observer.walk_ring, hour=hour), list(observers.values()))
            tick()
    return {kind: [observers[d.address] for d in devices] for kind, devices in chosen.items()}
