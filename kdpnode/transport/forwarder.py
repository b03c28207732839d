"""Splice streams for peers that cannot be dialled. TLS runs end to end, past the forwarder.

The dialler asks for a ticket, and gets it once the target has accepted the same one on its link.
Each then opens a connection to the forwarder and shows the ticket in place of a TLS handshake.
"""

import secrets
import socket
from collections import Counter
from contextlib import suppress
from dataclasses import dataclass, field

import trio

from kdpnode.identity.certificates import Credential
from kdpnode.transport import limits
from kdpnode.transport.channel import Declined, Unreachable
from kdpnode.transport.peers import Peers
from kdpnode.wire.limits import KEY_BYTES
from kdpnode.wire.links import Ok, Splice, Ticket

SPLICE_MARK = b"\x00"  # No TLS record starts with this.


@dataclass
class _Splice:
    dialler: bytes
    expires_at: float
    ends: list[trio.SocketStream] = field(default_factory=list)
    paired: trio.Event = field(default_factory=trio.Event)


class Forwarder:
    def __init__(self, peers: Peers) -> None:
        self._peers = peers
        self._offered: dict[bytes, _Splice] = {}
        self._running: Counter[bytes] = Counter()
        peers.handle(Splice, self._on_splice)

    async def _on_splice(self, sender: Credential, request: Splice) -> Ticket:
        target = self._peers.link(request.target)
        if target is None:
            raise Declined("that peer is not linked to this forwarder")
        now = trio.current_time()
        self._offered = {t: s for t, s in self._offered.items() if s.expires_at > now}
        load = self._running + Counter(s.dialler for s in self._offered.values())
        if load.total() >= limits.MAX_SPLICES or load[sender.id] >= limits.MAX_SPLICES_PER_PEER:
            raise Declined("too many splices")
        ticket = Ticket(secrets.token_bytes(KEY_BYTES), self._peers.contact.address)
        self._offered[ticket.token] = _Splice(sender.id, now + limits.DIAL_S)
        # A call, so that a target that has gone is found out once, and then refused at once.
        with suppress(Unreachable):
            if isinstance(await target.call(ticket), Ok):
                return ticket
        self._offered.pop(ticket.token, None)
        raise Declined("that peer takes no splice from this forwarder")

    async def read_token(self, sock: socket.socket) -> bytes:
        shown, size = b"", len(SPLICE_MARK) + KEY_BYTES
        while len(shown) < size:
            await trio.lowlevel.wait_readable(sock)
            if not (more := sock.recv(size - len(shown))):
                raise ConnectionError("it closed the connection")
            shown += more
        return shown.removeprefix(SPLICE_MARK)

    async def join(self, token: bytes, sock: socket.socket) -> None:
        """Copy what this end sends to the other, until either closes or falls idle."""
        async with trio.SocketStream(trio.socket.from_stdlib_socket(sock)) as end:
            splice = self._offered.get(token)
            if splice is None:
                return
            splice.ends.append(end)
            first = len(splice.ends) == 1
            if not first:
                del self._offered[token]
                splice.paired.set()
            with trio.move_on_at(splice.expires_at):
                await splice.paired.wait()
            if not splice.paired.is_set():
                return
            share = Counter([splice.dialler] if first else [])
            self._running += share
            try:
                async with splice.ends[1 if first else 0] as other:
                    await _copy(end, other)
            finally:
                self._running -= share


async def _copy(source: trio.SocketStream, sink: trio.SocketStream) -> None:
    with suppress(trio.BrokenResourceError, trio.ClosedResourceError, trio.TooSlowError):
        while True:
            with trio.fail_after(2 * limits.IDLE_S):
                if not (data := await source.receive_some()):
                    return
                await sink.send_all(data)
