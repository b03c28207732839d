"""The real transport: TCP, with TLS end to end and a forwarder where NAT calls for one."""

import ipaddress
import logging
import socket
from collections import Counter
from contextlib import suppress
from weakref import WeakKeyDictionary

import trio

from kdpnode.address import format_address, parse_address
from kdpnode.errors import KdpError
from kdpnode.identity.certificates import Credential
from kdpnode.identity.device import Identity
from kdpnode.tasks import first_answer
from kdpnode.transport import limits
from kdpnode.transport.advertised import AdvertisedCheck
from kdpnode.transport.channel import CallFailed, Channel, Declined, Unreachable
from kdpnode.transport.duplicates import DuplicateCheck
from kdpnode.transport.forwarder import SPLICE_MARK, Forwarder
from kdpnode.transport.peers import Peers
from kdpnode.transport.reachability import Reachability
from kdpnode.transport.tls import TlsChannel, make_context
from kdpnode.wire.links import Contact, Splice, Ticket

log = logging.getLogger(__name__)


def listen_on(address: str) -> socket.socket:
    """Bind `address`. `[::]` means every interface, IPv4 too."""
    host, port = parse_address(address)
    everywhere = host == "::" and socket.has_dualstack_ipv6()
    if host == "::" and not everywhere:
        host = "0.0.0.0"
    try:
        family, *_, where = socket.getaddrinfo(host, port, type=socket.SOCK_STREAM)[0]
        return socket.create_server(where, family=family, backlog=1024, dualstack_ipv6=everywhere)
    except OSError as error:
        raise KdpError(
            f"cannot listen on {address}: {error.strerror}. Choose another address with --listen"
        ) from error


class _Handshakes:
    """The connections that have yet to show a certificate or a ticket."""

    def __init__(self) -> None:
        self._sites: dict[trio.CancelScope, str] = {}  # Oldest first.

    def admit(self, host: str) -> trio.CancelScope | None:
        # One IPv6 subscriber has a whole /64.
        site = str(ipaddress.ip_interface(f"{host}/64").network) if ":" in host else host
        held = Counter(self._sites.values())
        if held[site] >= limits.MAX_HANDSHAKES_PER_HOST:
            return None
        if len(self._sites) >= limits.MAX_HANDSHAKES:
            # Refusing the newcomer would let a few strangers shut every member out.
            oldest = max(self._sites, key=lambda scope: held[self._sites[scope]])
            oldest.cancel()
            self.end(oldest)
        scope = trio.move_on_after(limits.DIAL_S)
        self._sites[scope] = site
        return scope

    def end(self, scope: trio.CancelScope) -> None:
        self._sites.pop(scope, None)


class SocketTransport:
    def __init__(self, identity: Identity, listener: socket.socket, advertise: str | None) -> None:
        self._context = make_context(identity)
        self._key = identity.signing_key
        self._listener = listener
        self._advertise = advertise
        self._handshakes = _Handshakes()
        self._dialled: WeakKeyDictionary[Channel, str] = WeakKeyDictionary()  # At which address.
        self._duplicates: DuplicateCheck | None = None
        self._advertised: AdvertisedCheck | None = None
        self._host, self._port = listener.getsockname()[:2]
        self.listening = format_address(self._host, self._port)

    def renew(self, identity: Identity) -> None:
        self._context = make_context(identity)

    def duplicate_warning(self) -> str | None:
        return self._duplicates.warning() if self._duplicates else None

    def advertise_warning(self) -> str | None:
        return self._advertised.warning if self._advertised else None

    async def run(self, peers: Peers, *, task_status: trio.TaskStatus[None]) -> None:
        self._peers = peers
        self._forwarder = Forwarder(peers)
        self._reachability = Reachability(peers, self, self._dialled, self._port)
        self._advertised = AdvertisedCheck(peers, self)
        peers.handle(Ticket, self._on_ticket)
        async with trio.open_nursery() as self._nursery:
            self._duplicates = DuplicateCheck(peers, self._key, self._nursery)
            self._nursery.start_soon(self._accept)  # First, or no dial back would be answered.
            if self._advertise:
                self._nursery.start_soon(self._advertised.run, self._advertise)
            if self._advertise or ipaddress.ip_address(self._host).is_loopback:
                peers.move_to(Contact(peers.me.id, self._advertise or self.listening))
            else:
                await self._nursery.start(self._reachability.run)
            task_status.started()

    async def dial(self, contact: Contact) -> Channel:
        if contact.forwarder is None:
            sock = await _connect(contact.address)
            channel = await self._secure(sock, _host_of(sock), server=False)
            self._dialled[channel] = contact.address
            return channel
        errors: dict[bytes, CallFailed] = {}

        async def ask(forwarder: Contact) -> tuple[str, Ticket] | None:
            try:
                ticket = await self._peers.call(forwarder, Splice(contact.id), Ticket)
            except CallFailed as error:
                errors[forwarder.id] = error
                return None
            return self._reachability.address_of(forwarder), ticket

        # When a forwarder dies, every contact that names it is stale. Its peers have most likely
        # gone where this node has.
        me, forwarders = self._peers.contact, [Contact(contact.forwarder, contact.address)]
        if me.forwarder and me.forwarder != contact.forwarder:
            forwarders.append(Contact(me.forwarder, me.address))
        if granted := await first_answer(ask, forwarders):
            return await self._splice(*granted, server=False)
        raise Unreachable(f"its forwarder failed: {errors[contact.forwarder]}")

    def _on_ticket(self, sender: Credential, ticket: Ticket) -> None:
        """Any linked peer may forward, for two peers that cannot reach each other."""
        me = self._peers.contact
        said = me.address if sender.id == me.forwarder else ticket.address
        scope = self._handshakes.admit(sender.id.hex())
        if scope is None:
            raise Declined("too many handshakes")
        address = self._reachability.address_of(Contact(sender.id, said))
        self._nursery.start_soon(self._answer_ticket, address, ticket, scope)

    async def _answer_ticket(self, address: str, ticket: Ticket, scope: trio.CancelScope) -> None:
        with scope, suppress(Unreachable):
            self._peers.adopt(await self._splice(address, ticket, server=True))
        self._handshakes.end(scope)

    async def _splice(self, address: str, ticket: Ticket, *, server: bool) -> Channel:
        sock = await _connect(address)
        with suppress(OSError):  # The handshake then fails, and says why.
            sock.send(SPLICE_MARK + ticket.token)
        return await self._secure(sock, None, server=server)

    async def _secure(self, sock: socket.socket, host: str | None, *, server: bool) -> Channel:
        channel = TlsChannel(sock, self._context, host)
        await channel.shake_hands(server=server)
        return channel

    async def _accept(self) -> None:
        self._listener.setblocking(False)
        while True:
            await trio.lowlevel.wait_readable(self._listener)
            try:
                sock, _ = self._listener.accept()
            except (BlockingIOError, ConnectionError):
                continue
            except OSError as error:  # Out of descriptors or memory; links will close.
                log.warning("cannot accept a connection: %s", error.strerror)
                await trio.sleep(0.1)
                continue
            host = _host_of(sock)
            if host and (scope := self._handshakes.admit(host)):
                self._nursery.start_soon(self._handle_connection, sock, host, scope)
            else:
                sock.close()

    async def _handle_connection(
        self, sock: socket.socket, host: str, scope: trio.CancelScope
    ) -> None:
        """Take a new connection through TLS, or to the other end of its splice."""
        token = None
        try:
            with scope:
                sock.setblocking(False)
                sock.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, True)
                await trio.lowlevel.wait_readable(sock)
                if sock.recv(1, socket.MSG_PEEK) == SPLICE_MARK:
                    token = await self._forwarder.read_token(sock)
                else:
                    self._peers.adopt(await self._secure(sock, host, server=True))
            if scope.cancelled_caught:
                raise Unreachable("its handshake took too long")
        except (Unreachable, OSError) as error:
            log.debug("refused a connection from %s: %s", host, error)
            self._peers.counters["handshakes_refused_total"] += 1
            sock.close()
        finally:
            self._handshakes.end(scope)
        if token:
            await self._forwarder.join(token, sock)


async def _connect(address: str) -> socket.socket:
    try:
        stream = await trio.open_tcp_stream(*parse_address(address))
    except (OSError, KdpError, UnicodeError) as error:
        cause = error.__cause__
        first = cause.exceptions[0] if isinstance(cause, ExceptionGroup) else cause or error
        refused = isinstance(first, ConnectionRefusedError)
        raise Unreachable("nothing listens there" if refused else str(first)) from error
    sock = socket.socket(fileno=stream.socket.detach())
    sock.setblocking(False)
    return sock


def _host_of(sock: socket.socket) -> str | None:
    try:
        host: str = sock.getpeername()[0]
    except OSError:
        return None
    return host.removeprefix("::ffff:")
