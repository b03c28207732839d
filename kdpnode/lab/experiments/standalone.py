"""Play the comparison for a system whose devices have no peers."""

from collections.abc import Callable, Sequence
from random import Random

import numpy as np
import trio

from kdpnode.errors import KdpError
from kdpnode.geometry.features import Feature
from kdpnode.geometry.shapes import bounding_box, distance_to_m
from kdpnode.geometry.sphere import Box, Point
from kdpnode.lab.data.datasets import Population
from kdpnode.lab.data.hourly import HOUR_S
from kdpnode.lab.experiments.provider import CATEGORY, LinkingService
from kdpnode.lab.experiments.record import Record, Timed
from kdpnode.lab.experiments.stage import Marks, places_among
from kdpnode.lab.system import Client, Facts, Sighting, Spots, Standalone
from kdpnode.sim.service import Connection, Service


def region_of(places: Sequence[Feature]) -> Box:
    boxes = [bounding_box(place.geometry) for place in places]
    west, south = min(box.west for box in boxes), min(box.south for box in boxes)
    return Box(west, south, max(box.east for box in boxes), max(box.north for box in boxes))


async def ask_alone(
    client: Client, service: Service, position: Point, category: str, within_m: float, marks: Marks
) -> None:
    found: list[object] | KdpError
    try:
        places = await client.ask(position, (("category", category),), within_m)
        measured = sorted((distance_to_m(position, p.geometry), str(p.id)) for p in places)
        found = [place_id for distance_m, place_id in measured if distance_m <= within_m]
    except KdpError as error:
        found = error
    marks.add(found, [str(i) for i in service.truth({"category": category}, position, within_m)])


async def play_alone(
    system: Standalone, record: Record, people: Population, seed: int, tick: Callable[[], None]
) -> None:
    """Every query is timed. Users ask one after another, which links each request to its query."""
    settings, (hours, users) = system.settings, people.lats.shape
    service = LinkingService(places_among(people, seed), settings.provider_ms)
    region, connection = region_of(service.places), Connection(service, "")
    clients = [
        system.client(connection, region, Random(f"{seed} {user}"))
        for user in range(len(record.series))
    ]
    ids = [user.to_bytes(16) for user in range(users)]
    for hour in range(hours):
        spots = Spots([people.at(hour, user) for user in range(users)])
        record.facts.append(Facts(ids, spots, spots, np.arange(users)))
        for user, client in enumerate(clients):
            await client.keep_up(hour * HOUR_S)
            service.requests.clear()
            began_at, position = trio.current_time(), spots.points[user]
            await ask_alone(client, service, position, CATEGORY, settings.within_m, record.marks)
            ms = 1000 * (trio.current_time() - began_at)
            record.timed.append(Timed(True, ms, 0, 0, len(service.requests)))
            if boxes := [(request.at, request.box) for request in service.requests]:
                record.series[user].append(Sighting(hour, None, [], boxes))
        tick()
