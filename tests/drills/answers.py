"""Time how long real nodes take to answer exactly, and to agree on their rings, after a fault."""

import csv
import tempfile
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from itertools import cycle
from pathlib import Path
from types import SimpleNamespace
from typing import NamedTuple

from kdpnode.client import Client
from kdpnode.errors import KdpError
from kdpnode.geometry.features import Feature
from kdpnode.geometry.sphere import travel
from kdpnode.swarm.health import survey
from tests.support.truth import Truth, WrongAnswer

WITHIN_M = 1000
JUMP_M = 200_000
SLOW_S = 30.0
PATIENCE_S = 150.0


class Recovery(NamedTuple):
    answers_s: float  # Until every device had answered exactly, with no refusal after.
    rings_s: float  # Until both rings were whole, and the atlases full, as well.
    last_fault: str | None

    def __str__(self):
        text = f"exact answers after {self.answers_s:.1f} s, whole rings after {self.rings_s:.1f} s"
        return f"{text}\n    the last fault: {self.last_fault}" if self.rings_s > SLOW_S else text


class Judge:
    """Asks devices, and holds each answer to the truth. A device has name, home and position."""

    def __init__(self, places):
        # Only what the provider's CSV can hold, and as text.
        self._truth = Truth(
            [
                Feature(
                    id=str(place.id),
                    geometry={"type": "Point", "coordinates": place.geometry["coordinates"][:2]},
                    properties={"category": str(place.properties["category"])},
                )
                for place in places
                if place.geometry["type"] == "Point" and "category" in place.properties
            ]
        )
        counts = Counter(place.properties["category"] for place in self._truth.places)
        self._categories = cycle([category for category, _ in counts.most_common(5)])
        self.answers = self.places_found = self._journeys = 0

    def write_csv(self, path):
        with path.open("w", newline="", encoding="utf-8") as file:
            rows = csv.writer(file)
            rows.writerow(["id", "lon", "lat", "category"])
            for place in self._truth.places:
                rows.writerow(
                    [place.id, *place.geometry["coordinates"], *place.properties.values()]
                )
        return path

    def refusals(self, devices, category):
        """Have all the devices ask at once, and say why any had no answer. A wrong one is fatal."""
        query = {"filter": {"category": category}, "within_m": WITHIN_M}

        def ask(device):
            try:
                with Client(device.home) as client:
                    return client.query(**query)
            except KdpError as error:
                return error

        with ThreadPoolExecutor(len(devices)) as pool:
            replies = list(pool.map(ask, devices))
        refusals = []
        for device, reply in zip(devices, replies, strict=True):
            if isinstance(reply, KdpError):
                refusals.append(f"{device.name}: {reply}")
                continue
            given = [{"id": str(f.id), "properties": f.properties} for f in reply.features]
            try:
                self._truth.check(query, device.position, {"features": given})
            except WrongAnswer as error:
                error.add_note(f"{device.name} had this answer")
                raise
            self.answers += 1
            self.places_found += len(given)
        return refusals

    def check_journey(self, device):
        """Answers from an atlas need no network. A jump to a new region needs all of it."""
        self._journeys += 1
        far = travel(device.position, self._journeys, JUMP_M * self._journeys)
        since = time.monotonic()
        for spot in far, device.position:
            with Client(device.home) as client:
                client.position(spot.lat, spot.lon)
            there = SimpleNamespace(name=device.name, home=device.home, position=spot)
            while refusals := self.refusals([there], next(self._categories)):
                assert time.monotonic() < since + PATIENCE_S, refusals[0]
                time.sleep(0.5)
        return time.monotonic() - since

    def recovery(self, devices, since):
        """Wait until `devices`, and they alone, make whole rings and all answer exactly."""
        category, answered_at, last_fault = next(self._categories), None, None
        while True:
            refusals = self.refusals(devices, category)
            answered_at = None if refusals else answered_at or time.monotonic()
            health = survey({device.name: device.home for device in devices})
            faults = [*refusals, *health.silent.values(), *health.faults]
            if not faults:
                return Recovery(answered_at - since, time.monotonic() - since, last_fault)
            last_fault = faults[0]
            assert time.monotonic() < since + PATIENCE_S, "\n".join(["no recovery:", *faults[:20]])
            time.sleep(0.5)  # The nodes need the same cores to repair.

    def recoveries(self, groups, since):
        with ThreadPoolExecutor(len(groups)) as pool:
            return list(pool.map(lambda devices: self.recovery(devices, since), groups))


@contextmanager
def scratch_folder(keep):
    """Yield the new folder `keep`, or else one that is removed afterwards."""
    if keep:
        Path(keep).mkdir()
        yield Path(keep).resolve()
    else:
        with tempfile.TemporaryDirectory() as folder:
            yield Path(folder)


def keepers_among(devices):
    """Return the devices that keep some region, the one that has fetched most first."""
    statuses = survey({device.name: device.home for device in devices}).statuses
    keepers = [device for device in devices if statuses[device.name].atlas.keeper.regions]
    return sorted(keepers, key=lambda d: -statuses[d.name].counters.get("tiles_fetched_total", 0))


def check_logs(devices):
    for device in devices:
        log = device.home.log
        assert not log.exists() or "Traceback" not in log.read_text(), f"see {log}"
