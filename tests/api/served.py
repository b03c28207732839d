"""The real server on real sockets, in front of a node whose answers a test chooses."""

import json
import tempfile
from contextlib import asynccontextmanager
from pathlib import Path
from types import SimpleNamespace

import msgspec
import trio

from kdpnode.api.access import Access
from kdpnode.api.http import serve
from kdpnode.api.loopback import listen_on_loopback, stored_token
from kdpnode.api.phone import phone_routes
from kdpnode.api.routes import routes_for
from kdpnode.api.unix import listen_on_path
from kdpnode.geometry.features import Feature
from kdpnode.geometry.sphere import Point
from kdpnode.schema import (
    Answer,
    AtlasStatus,
    Categories,
    Category,
    KeeperStatus,
    LayerChange,
    LayerStatus,
    NetworkStatus,
    PointAnswer,
    PointReceipt,
    PositionStatus,
    ProviderStatus,
    Receipt,
    Rings,
    RingStatus,
    ShownProbe,
    Status,
)
from kdpnode.storage.home import Home


def an_answer(*names, explain=False):
    features = [
        Feature(
            id=f"n{index}",
            geometry={"type": "Point", "coordinates": [116.4, 39.9]},
            properties={"name": name, "category": "cafe", "distance_m": 212.4 * (index + 1)},
        )
        for index, name in enumerate(names)
    ]
    receipt = Receipt(
        mechanism="cohort",
        provider="places",
        attribution=None,
        hidden_among=31,
        searched_m=1000,
        position_age_s=2,
        data_age_s=40,
        elapsed_ms=4.2,
        stale=False,
        probes=[ShownProbe(39.9, 116.3, 2500, "peer")] if explain else None,
        tiles=[(116.2, 39.8, 116.4, 40.0)] if explain else None,
    )
    return Answer(features, receipt)


def an_atlas(**changes):
    layer = {
        "provider": "places",
        "selection": {},
        "origin": "charter",
        "near": None,
        "within_m": 50_000,
        "reach_m": 12_000,
        "state": "loading",
        "reason": None,
        "progress": 0.25,
        "tiles": 9,
        "places": 1200,
        "size_bytes": 90_000,
        "age_s": 40,
        "fresh_s": 3600,
        "stale": False,
        "left_out": 0,
        "left_out_examples": [],
    }
    return AtlasStatus(
        layers=[LayerStatus(**layer | changes)],
        size_bytes=90_000,
        budget_bytes=32 << 20,
        error=None,
        keeper=KeeperStatus(willing=True, regions=0, tiles=0, size_bytes=0),
        group=None,
    )


def a_status(**changes):
    ring = {
        "key": "35f05ac1",
        "head": "ab" * 16,
        "heir": None,
        "term": 3,
        "members": ["ab" * 16, "cd" * 16],
        "range": ("00", "80"),
        "predecessor": None,
        "successors": [],
        "fingers": [],
    }
    fields = {
        "id": "cd" * 16,
        "ready": True,
        "reason": None,
        "mechanism": "cohort",
        "k": 20,
        "alpha": 6,
        "privacy_radius_m": 100,
        "margin_m": 890,
        "atlas": an_atlas(),
        "hidden_among": 31,
        "fewest_today": 24,
        "anchor": Point(39.9123, 116.4567),
        "position": PositionStatus("api", 2.0, False),
        "rings": Rings(RingStatus(**ring, cell="35f05a", slot=0), RingStatus(**ring)),
        "network": NetworkStatus(
            address="192.0.2.1:7420", forwarder=None, links=3, isolated=False, last_error=None
        ),
        "providers": [ProviderStatus("places", "ogc", "http://127.0.0.1:1/places", None)],
        "certificate_expires": "2030-01-01T00:00:00Z",
        "charter_version": 1,
        "version": "0.1.0",
        "warnings": [],
        "counters": {"lookups_total": 7, "tiles_cached": 12, "links": 3},
    }
    return Status(**fields | changes)


class ScriptedNode:
    def __init__(self):
        self.moves, self.queries, self.charters, self.calls = [], [], [], []
        self.shown = a_status()
        self.names = ["Café"]
        self.failure = None
        self.hold = None  # An event that queries wait for.
        self.asked, self.answered, self._moved = trio.Event(), trio.Event(), trio.Event()

    async def set_position(self, point, *, ttl_s, source):
        self.moves.append((point.lat, point.lon, ttl_s))
        self._moved.set()
        self._moved = trio.Event()

    def where(self):
        return Point(*self.moves[-1][:2]) if self.moves else Point(39.9, 116.4)

    async def changed(self):
        await self._moved.wait()

    async def query_json(self, query):
        self.queries.append(query)
        self.asked.set()
        if self.hold is not None:
            await self.hold.wait()
        if self.failure:
            raise self.failure
        self.answered.set()
        return msgspec.json.encode(an_answer(*self.names, explain=query.explain))

    async def categories(self, key, provider):
        self.calls.append(("categories", key, provider))
        values = [Category("category", 3, "cafe|bar")] if key in (None, "category") else []
        keys = [Category("category", 3)]
        return Categories(provider="places", searched_m=2000, places=3, keys=keys, values=values)

    async def point(self, provider):
        self.calls.append(("point", provider))
        receipt = PointReceipt(**msgspec.structs.asdict(an_answer().receipt), offset_m=1800)
        return PointAnswer({"temperature": 3.5}, receipt)

    def atlas_status(self):
        return self.shown.atlas

    async def add_layer(self, layer):
        self.calls.append(("add", layer))
        return LayerChange(True, "added")

    async def remove_layer(self, layer):
        self.calls.append(("remove", layer))
        return LayerChange(True, "removed")

    async def status(self):
        return self.shown

    def signed_charter(self):
        return self.charters[-1]

    def apply_charter(self, signed):
        self.charters.append(signed)
        return 2


@asynccontextmanager
async def served():
    node = ScriptedNode()
    with tempfile.TemporaryDirectory(prefix="kdp") as folder:
        home = Home(Path(folder))
        routes = {**routes_for(node), **phone_routes(node, home)}
        guard = Access(home, ["kdp.example.org"]).guard
        with listen_on_path(home.socket) as local, listen_on_loopback(0) as web:
            async with trio.open_nursery() as nursery:
                nursery.start_soon(serve, local, routes)
                nursery.start_soon(serve, web, routes, guard)
                port = web.socket.getsockname()[1]
                yield SimpleNamespace(
                    node=node,
                    home=home,
                    routes=routes,
                    token=stored_token(home.token_file),
                    port=port,
                    url=f"http://127.0.0.1:{port}",
                )
                nursery.cancel_scope.cancel()


def request(method, target, body=b"", *headers, host="localhost"):
    lines = [f"{method} {target} HTTP/1.1", f"Host: {host}", f"Content-Length: {len(body)}"]
    return "\r\n".join([*lines, "Connection: close", *headers, "", ""]).encode() + body


async def read_to_end(stream):
    return b"".join([chunk async for chunk in stream])


async def exchange(api, data, *, web=False):
    if web:
        stream = await trio.open_tcp_stream("127.0.0.1", api.port)
    else:
        stream = await trio.open_unix_socket(api.home.socket)
    async with stream:
        await stream.send_all(data)
        return parse(await read_to_end(stream))


def parse(raw):
    head, _, body = raw.partition(b"\r\n\r\n")
    first, *lines = head.decode().split("\r\n")
    headers = dict(line.lower().split(": ", 1) for line in lines)
    document = json.loads(body) if body and "json" in headers["content-type"] else None
    reply = SimpleNamespace(status=int(first.split()[1]), headers=headers, body=body, json=document)
    if reply.status >= 400 and body:
        assert headers["content-type"] == "application/problem+json"
        assert document.keys() == {"type", "title", "status", "detail"}
        assert document["status"] == reply.status
        reply.problem = document["type"].removeprefix("urn:kdpnode:problem:")
    return reply
