"""Do once, before forking, what every node would otherwise do for itself on first use.

OpenSSL builds its tables, msgspec its decoders and Python its fast bytecode only when they are
needed. Built here, they are shared. Nothing else of the throwaway node reaches the swarm.
"""

import time
from collections.abc import Callable
from contextlib import suppress
from importlib import import_module
from pathlib import Path
from random import SystemRandom
from tempfile import TemporaryDirectory
from typing import TypeVar

import trio
from OpenSSL import SSL

from kdpnode.geometry.sphere import Point
from kdpnode.identity.charter import ProviderSpec
from kdpnode.identity.device import load_charter, load_identity
from kdpnode.identity.invites import join
from kdpnode.identity.network import create_network
from kdpnode.identity.settings import NetworkSettings
from kdpnode.node.memory import Memory
from kdpnode.node.node import Node
from kdpnode.node.world import World
from kdpnode.providers.memory import MemoryProvider
from kdpnode.schema import Query
from kdpnode.storage.folder import MemoryFolder
from kdpnode.storage.home import Home
from kdpnode.swarm.prepare import places_round
from kdpnode.transport.sockets import SocketTransport, listen_on
from kdpnode.transport.tls import make_context
from kdpnode.wire.codec import MESSAGES, ProtocolError, unpack

T = TypeVar("T")

SPOT = Point(10, 10)
PROVIDER = ProviderSpec("places", "ogc", "http://localhost/collections/places")  # Never asked.
QUERIES = [Query(filter={"category": "restaurant"}, within_m=1000), Query(nearest=5)]
REPEATS = 10  # Python specialises a function after a few calls.

# What a keeper imports at its first request.
LAZY_IMPORTS = [
    "kdpnode.providers.ogc",
    "httpcore",
    "httpcore._backends.trio",
    "certifi",
    "importlib.readers",
    "encodings.idna",
]


def warm_up() -> None:
    for name in LAZY_IMPORTS:
        import_module(name)
    for kind in MESSAGES.values():
        with suppress(ProtocolError):
            unpack(b"", kind)
    with TemporaryDirectory(prefix="kdp-") as folder:
        home, now = Home(Path(folder, "home")), time.time()
        network = create_network(Path(folder), NetworkSettings(k=1, providers=(PROVIDER,)), now=now)
        join(home, network.invite("throwaway", now=now), now=now)
        _shake_hands(make_context(load_identity(home)))
        trio.run(_answer_alone, home)


def _shake_hands(context: SSL.Context) -> None:
    client, server = SSL.Connection(context), SSL.Connection(context)
    client.set_connect_state()
    server.set_accept_state()
    for speaker, listener in [(client, server), (server, client)] * 2:
        with suppress(SSL.WantReadError):
            speaker.do_handshake()
        with suppress(SSL.WantReadError):
            listener.bio_write(speaker.bio_read(2**16))


async def _answer_alone(home: Home) -> None:
    """Fill an atlas in a network of one, and search it. It uses no thread: one would not fork."""
    identity, provider = load_identity(home), MemoryProvider(places_round([SPOT]))
    with listen_on("127.0.0.1:0") as listener:
        world = World(
            transport=SocketTransport(identity, listener, None),
            random=SystemRandom(),
            wall_time=time.time,
            provider=lambda _: provider,
            offload=_without_thread,
            folder=lambda _: MemoryFolder(),
            store_memory=lambda _: None,
            store_charter=lambda _: None,
        )
        node = Node(identity, load_charter(home), Memory(position=SPOT), world)
        async with trio.open_nursery() as nursery:
            await nursery.start(node.run)
            for query in QUERIES * REPEATS:
                await node.query_json(query)
                await node.status()
            nursery.cancel_scope.cancel()


async def _without_thread(work: Callable[[], T], /) -> T:
    await trio.lowlevel.checkpoint()
    return work()
