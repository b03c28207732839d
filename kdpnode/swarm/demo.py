"""One query in a made-up city, with all that the provider saw of it."""

from pathlib import Path
from tempfile import TemporaryDirectory

from msgspec import Struct

from kdpnode.client import Client
from kdpnode.errors import TooFewPeers
from kdpnode.files.city import make_city
from kdpnode.geometry.sphere import Point, distance_m
from kdpnode.identity.charter import DEFAULT_K
from kdpnode.schema import Answer, Query
from kdpnode.server.request_log import LoggedRequest, read_log
from kdpnode.swarm.folder import SwarmFolder
from kdpnode.swarm.prepare import SwarmOptions
from kdpnode.swarm.up import Progress, start

QUERY = Query(filter={"category": "pharmacy"}, within_m=1000)
FROM_CENTRE_M = 2000


class Demo(Struct, kw_only=True):
    nodes: int
    asker: str
    position: Point  # Made up, like the city.
    anchor: Point | None
    query: Query
    answer: Answer
    provider_saw: list[LoggedRequest]


def run_demo(nodes: int, progress: Progress) -> Demo:
    if nodes < DEFAULT_K:
        raise TooFewPeers(f"a query hides among {DEFAULT_K} nodes, so start at least that many")
    city = make_city()
    with TemporaryDirectory(prefix="kdp-demo-") as path:
        folder = SwarmFolder(Path(path))
        with start(folder, SwarmOptions(nodes=nodes), progress, stay=False) as (manifest, health):
            # Someone at the edge of the centre has a handful of pharmacies near them.
            asker, position = min(
                zip(manifest.nodes, city.homes(nodes), strict=True),
                key=lambda pair: abs(distance_m(pair[1], city.centre) - FROM_CENTRE_M),
            )
            with Client(asker.home) as client:
                answer = client.query(QUERY.filter, within_m=QUERY.within_m, explain=True)
        saw = read_log(folder.requests_log)
    return Demo(
        nodes=nodes,
        asker=asker.name,
        position=position,
        anchor=health.statuses[asker.name].anchor,
        query=QUERY,
        answer=answer,
        provider_saw=saw,
    )
