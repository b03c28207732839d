"""Peers on real loopback sockets, with no node above them."""

import secrets
import socket
import time
from contextlib import ExitStack, asynccontextmanager
from random import Random

import trio

from kdpnode.identity.authority import Authority, make_identity
from kdpnode.transport.book import AddressBook
from kdpnode.transport.clock import ClockMemory, NetworkClock
from kdpnode.transport.peers import Peers
from kdpnode.transport.sockets import SocketTransport
from kdpnode.wire.links import Contact
from tests.support.waiting import PATIENCE_S


class Listener(socket.socket):
    """Listens on loopback alone, but claims every interface, as a node that must ask does."""

    claimed_port = None

    @property
    def port(self):
        return super().getsockname()[1]

    def getsockname(self):
        return "0.0.0.0", self.claimed_port or self.port


class Loopback:
    def __init__(self, nursery, cleanup):
        self._authority = Authority.create(secrets.token_bytes, time.time())
        self._nursery, self._cleanup = nursery, cleanup
        self._scopes, self.listeners, self.transports = {}, {}, {}

    def bound(self):
        """Return a socket that holds a port, where nothing listens yet."""
        sock = self._cleanup.enter_context(Listener())
        sock.bind(("127.0.0.1", 0))
        return sock

    def address(self, peers):
        return f"127.0.0.1:{self.listeners[peers].port}"

    def contact(self, peers):
        return Contact(peers.me.id, self.address(peers))

    def identity(self):
        return make_identity(self._authority, random=secrets.token_bytes, now=time.time())

    async def start(self, *seeds, claimed_port=None, advertise=None, identity=None, listener=None):
        identity, listener = identity or self.identity(), listener or self.bound()
        listener.claimed_port = claimed_port
        listener.listen()
        book = AddressBook([self.address(seed) for seed in seeds], (), Random(0))
        transport = SocketTransport(identity, listener, advertise)
        peers = Peers(
            identity.credential,
            transport,
            book,
            lambda _: None,
            NetworkClock(time.time, ClockMemory()),
        )
        self.listeners[peers], self._scopes[peers] = listener, trio.CancelScope()
        self.transports[peers] = transport

        async def run(task_status):
            with self._scopes[peers]:
                await peers.run(task_status=task_status)

        await self._nursery.start(run)
        return peers

    async def start_hidden(self, *seeds):
        """Start a peer that asks to be dialled back on a port where nothing listens."""
        return await self.start(*seeds, claimed_port=self.bound().port)

    def stop(self, peers):
        self._scopes[peers].cancel()
        trio.lowlevel.notify_closing(self.listeners[peers])
        self.listeners[peers].close()

    async def connect(self, peers, source="127.0.0.1"):
        sock = self._cleanup.enter_context(trio.socket.socket())
        await sock.bind((source, 0))
        await sock.connect(("127.0.0.1", self.listeners[peers].port))
        return trio.SocketStream(sock)


@asynccontextmanager
async def open_loopback():
    with ExitStack() as cleanup, trio.fail_after(PATIENCE_S):
        async with trio.open_nursery() as nursery:
            yield Loopback(nursery, cleanup)
            nursery.cancel_scope.cancel()
