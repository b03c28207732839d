"""Do once, before forking, what every node would otherwise do for itself on first use.

OpenSSL builds its tables, msgspec its decoders and Python its fast bytecode only when they are
needed. Built here, they are shared. Nothing else of the throwaway node reaches the swarm.
"""

import time
from contextlib import suppress
from importlib import import_module
from pathlib import Path
from tempfile import TemporaryDirectory

import trio
from OpenSSL import SSL

from kdpnode.geometry.sphere import Point
from kdpnode.identity.device import load_identity
from kdpnode.identity.invites import join
from kdpnode.identity.network import create_network
from kdpnode.identity.settings import NetworkSettings
from kdpnode.node.device import open_node
from kdpnode.storage.home import Home
from kdpnode.transport.tls import make_context
from kdpnode.wire.codec import MESSAGES, ProtocolError, unpack

# What a head imports at its first request.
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
        network = create_network(Path(folder), NetworkSettings(), now=now)
        join(home, network.invite("throwaway", now=now), now=now)
        _shake_hands(make_context(load_identity(home)))
        trio.run(_live_briefly, home)


def _shake_hands(context: SSL.Context) -> None:
    client, server = SSL.Connection(context), SSL.Connection(context)
    client.set_connect_state()
    server.set_accept_state()
    for speaker, listener in [(client, server), (server, client)] * 2:
        with suppress(SSL.WantReadError):
            speaker.do_handshake()
        with suppress(SSL.WantReadError):
            listener.bio_write(speaker.bio_read(2**16))


async def _live_briefly(home: Home) -> None:
    async with open_node(home, listen="127.0.0.1:0", advertise=None) as node:
        node.tracker.move(Point(0, 0), None, "none")  # Storing it would start a thread.
        await node.status()
