"""Real nodes on loopback, and a peer that sends them whatever a test tells it to.

The scripted peer shares no code with the node: it uses the standard library's TLS and the msgpack
package, as a peer written from the specification might.
"""

import secrets
import socket
import ssl
import tempfile
import time
from collections import defaultdict
from contextlib import ExitStack, asynccontextmanager, suppress
from pathlib import Path
from random import Random

import msgpack
import trio
from cryptography.hazmat.primitives.serialization import Encoding, NoEncryption, PrivateFormat

from kdpnode.geometry.features import Feature
from kdpnode.geometry.shapes import touches
from kdpnode.geometry.sphere import Point
from kdpnode.identity.authority import Authority, make_identity
from kdpnode.identity.charter import Charter, ProviderSpec
from kdpnode.identity.revocations import KnownCharters
from kdpnode.node.memory import Memory
from kdpnode.node.node import Node
from kdpnode.node.world import World
from kdpnode.providers.provider import Fetched, Places
from kdpnode.storage.folder import MemoryFolder
from kdpnode.transport.sockets import SocketTransport, listen_on
from kdpnode.wire.limits import PROTOCOL_VERSION
from kdpnode.wire.links import Contact
from tests.support.waiting import PATIENCE_S, until

HERE = Point(39.91, 116.4)
CAFE = Feature(
    id="cafe", geometry={"type": "Point", "coordinates": [116.401, 39.91]}, properties={}
)
OK = ("Ok", [])


def frame(serial, name, *fields):
    body = msgpack.packb([serial, name, fields])
    return len(body).to_bytes(4) + body


async def status_when(node, condition):
    with trio.fail_after(PATIENCE_S):
        while not condition(status := await node.status()):  # noqa: ASYNC110
            await trio.sleep(0.01)
    return status


class Ended(Exception):
    """The stream is over. The argument is the reason in the node's `Closing`, if it sent one."""


class _Forgiving(trio.abc.Stream):
    """Ignores a failed send, after which trio's TLS would refuse to read the node's last words."""

    def __init__(self, tcp):
        self._tcp = tcp

    async def send_all(self, data):
        with suppress(trio.BrokenResourceError):
            await self._tcp.send_all(data)

    async def wait_send_all_might_not_block(self):
        await self._tcp.wait_send_all_might_not_block()

    async def receive_some(self, max_bytes=None):
        return await self._tcp.receive_some(max_bytes)

    async def aclose(self):
        await self._tcp.aclose()


class ScriptedPeer:
    """Reads only when a test asks it to, and answers nothing by itself."""

    def __init__(self, stream, identity):
        self.stream = stream
        self.identity = identity
        self.id = identity.credential.id
        self.contact = Contact(self.id, "")  # It listens nowhere.
        self._serial = 0
        self._unread = bytearray()

    async def send(self, data):
        await self.stream.send_all(data)

    async def receive(self, wanted=lambda serial, name: True):
        """Return the next wanted frame as (serial, name, fields)."""
        with trio.fail_after(PATIENCE_S):
            while True:
                body = await self._read(int.from_bytes(await self._read(4)))
                serial, name, fields = msgpack.unpackb(body)
                if name == "Closing":
                    raise Ended(fields[0])
                if wanted(serial, name):
                    return serial, name, fields

    async def reply_to(self, serial):
        return (await self.receive(lambda theirs, _: theirs == -serial))[1:]

    async def request(self, kind):
        """Wait for a call from the node, and return its serial."""
        return (await self.receive(lambda serial, name: serial > 0 and name == kind))[0]

    async def call(self, name, *fields):
        self._serial += 1
        await self.send(frame(self._serial, name, *fields))
        return await self.reply_to(self._serial)

    async def ending(self):
        """Read to the end of the stream, and return the reason that the node gave."""
        try:
            await self.receive(lambda *_: False)
        except Ended as ended:
            return ended.args[0]

    async def _read(self, size):
        while len(self._unread) < size:
            more = b""
            with suppress(trio.BrokenResourceError):
                more = await self.stream.receive_some(1 << 16)
            if not more:
                raise Ended(None)
            self._unread += more
        data = bytes(self._unread[:size])
        del self._unread[:size]
        return data


class Network:
    """One network's key, clock and provider. Its nodes run in the test's own process."""

    at_once = 4

    def __init__(self, nursery, cleanup):
        self.authority = Authority.create(secrets.token_bytes, time.time())
        providers = (ProviderSpec("places", "ogc", "http://provider.invalid"),)
        self.charter = Charter(network=self.authority.network, version=1, k=2, providers=providers)
        self.skew_s = 0.0  # Added to every node's wall clock.
        self.provider_open = trio.Event()  # The provider answers once this is set.
        self._nursery = nursery
        self._cleanup = cleanup

    def identity(self, *, issued_in_s=0, **options):
        now = time.time() + issued_in_s
        return make_identity(self.authority, random=secrets.token_bytes, now=now, **options)

    async def fetch(self, selection, box, validator=None):
        await self.provider_open.wait()
        return Fetched(lambda: Places([CAFE] if touches(CAFE.geometry, box) else []))

    async def start(self, *, knows=None, **options):
        identity = self.identity(peers=[knows.peers.contact.address] if knows else [], **options)
        listener = self._cleanup.enter_context(listen_on("127.0.0.1:0"))
        world = World(
            transport=SocketTransport(identity, listener, None),
            random=Random(0),
            wall_time=lambda: time.time() + self.skew_s,
            provider=lambda _: self,
            store_memory=lambda _: None,
            store_charter=lambda _: None,
            offload=trio.to_thread.run_sync,
            folder=defaultdict(MemoryFolder).__getitem__,
        )
        node = Node(identity, self.authority.sign_charter(self.charter), Memory(), world)
        await self._nursery.start(node.run)
        node.move(HERE)
        await until(lambda: node.peers.contact.address)
        await until(lambda: knows or all(ring.state.view for ring in node.rings))
        return node

    async def start_cohort(self):
        """Return a head and a member. They are ready once the provider is open."""
        head = await self.start()
        member = await self.start(knows=head)
        await until(lambda: all(ring.state.view for ring in member.rings))
        return head, member

    async def dial(self, node, source="127.0.0.1"):
        """Open TCP to one of this test's nodes, and say nothing."""
        sock = self._cleanup.enter_context(trio.socket.socket())
        sock.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 1 << 16)
        await sock.bind((source, 0))
        await sock.connect(("127.0.0.1", int(node.peers.contact.address.rpartition(":")[2])))
        return trio.SocketStream(sock)

    def unused_address(self):
        """Reserve a port on which nothing listens, for a contact that a node might dial."""
        sock = self._cleanup.enter_context(socket.socket())
        sock.bind(("127.0.0.1", 0))
        return f"127.0.0.1:{sock.getsockname()[1]}"

    def tls(self, identity):
        """Trust this network, and show `identity`'s certificate, if there is one."""
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
        context.check_hostname = False
        context.load_verify_locations(cadata=self.authority.certificate)
        if identity:
            key = identity.signing_key.private_bytes(
                Encoding.PEM, PrivateFormat.PKCS8, NoEncryption()
            )
            with tempfile.TemporaryDirectory() as folder:
                path = Path(folder, "device.pem")
                path.write_text(ssl.DER_cert_to_PEM_cert(identity.certificate) + key.decode())
                context.load_cert_chain(path)
        return context

    def greeting(self):
        signed = self.authority.sign_charter(self.charter)
        digest = KnownCharters.open(signed, self.authority.certificate).digest
        return "Greeting", PROTOCOL_VERSION, self.charter.version, time.time(), digest

    async def connect(self, node, identity=None, *, first=None):
        identity = identity or self.identity()
        stream = trio.SSLStream(_Forgiving(await self.dial(node)), self.tls(identity))
        await stream.do_handshake()
        peer = ScriptedPeer(stream, identity)
        await peer.send(frame(0, *(first or self.greeting())))
        return peer

    async def linked(self, node, identity=None):
        """Return a scripted peer that the node has accepted and answered."""
        peer = await self.connect(node, identity)
        assert await peer.call("Heartbeat") == OK
        return peer


@asynccontextmanager
async def open_network():
    with ExitStack() as cleanup:
        async with trio.open_nursery() as nursery:
            yield Network(nursery, cleanup)
            nursery.cancel_scope.cancel()
