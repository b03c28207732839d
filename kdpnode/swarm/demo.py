"""One query in a made-up city, with all that the provider saw."""

from pathlib import Path
from tempfile import TemporaryDirectory

from msgspec import Struct

from kdpnode.client import Client
from kdpnode.errors import TooFewPeers
from kdpnode.files.city import make_city
from kdpnode.geometry.sphere import Point, distance_m
from kdpnode.identity.charter import DEFAULT_K, Mechanism
from kdpnode.identity.settings import NetworkSettings
from kdpnode.schema import Answer, Query, RingStatus, ShownProbe
from kdpnode.server.request_log import LoggedRequest, read_log
from kdpnode.swarm.folder import SwarmFolder
from kdpnode.swarm.health import Health
from kdpnode.swarm.prepare import SwarmOptions
from kdpnode.swarm.up import Progress, start

QUERY = Query(filter={"category": "pharmacy"}, within_m=1000)
FROM_CENTRE_M = 2000


class Cluster(Struct):
    head: str
    members: int


class Demo(Struct, kw_only=True):
    nodes: int
    mechanism: Mechanism
    asker: str
    position: Point  # Made up, like the city.
    anchor: Point | None
    cell: str | None  # With `slot`, the asker's UTPP seat.
    slot: int | None
    place_cluster: Cluster
    cohort: Cluster | None
    group: list[ShownProbe]
    query: Query
    answer: Answer
    provider_saw: list[LoggedRequest]
    requests_for_query: int  # How many of those came while the query was being answered.


def run_demo(nodes: int, mechanism: Mechanism, progress: Progress) -> Demo:
    least = DEFAULT_K + (mechanism == "paper")  # There the asker is not one of the k.
    if nodes < least:
        raise TooFewPeers(f"a query hides among {DEFAULT_K} nodes, so start at least {least}")
    city = make_city()
    options = SwarmOptions(nodes=nodes, settings=NetworkSettings(mechanism=mechanism))
    with TemporaryDirectory(prefix="kdp-demo-") as path:
        folder = SwarmFolder(Path(path))
        with start(folder, options, progress, stay=False) as (manifest, health):
            # Someone at the edge of the centre has a handful of pharmacies near them.
            asker, position = min(
                zip(manifest.nodes, city.homes(nodes), strict=True),
                key=lambda pair: abs(distance_m(pair[1], city.centre) - FROM_CENTRE_M),
            )
            with Client(asker.home) as client:
                before = len(read_log(folder.requests_log))
                answer = client.query(QUERY.filter, within_m=QUERY.within_m, explain=True)
                saw = read_log(folder.requests_log)
    status = health.statuses[asker.name]
    place = status.rings.place
    cohort = _cluster(status.rings.cohort, health) if status.rings.cohort else None
    # A member never learns its cohort's group. The demo runs every node, so it asks the head.
    heads_atlas = health.statuses[cohort.head].atlas if cohort else None
    return Demo(
        nodes=nodes,
        mechanism=mechanism,
        asker=asker.name,
        position=position,
        anchor=status.anchor,
        cell=place.cell or None,
        slot=place.slot if isinstance(place.slot, int) else None,
        place_cluster=_cluster(place, health),
        cohort=cohort,
        group=(heads_atlas.group if heads_atlas else answer.receipt.probes) or [],
        query=QUERY,
        answer=answer,
        provider_saw=saw,
        requests_for_query=len(saw) - before,
    )


def _cluster(ring: RingStatus, health: Health) -> Cluster:
    head = next(name for name, status in health.statuses.items() if status.id == ring.head)
    return Cluster(head, len(ring.members))
