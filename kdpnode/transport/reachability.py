"""Find out where this node can be reached, and keep a forwarder if nowhere.

A node asks a reachable peer, its witness, to dial it back. If that fails, the witness becomes
its forwarder. The question is asked again whenever the link to the witness breaks, which is what
a change of address looks like from inside.
"""

import logging
from collections.abc import Mapping
from contextlib import suppress
from typing import NoReturn

import trio

from kdpnode.address import format_address, is_local, is_local_host, parse_address
from kdpnode.errors import BadInput
from kdpnode.identity.certificates import Credential
from kdpnode.tasks import Alarm, backoff, first_answer, gather
from kdpnode.transport.channel import CallFailed, Channel, Declined, Unreachable
from kdpnode.transport.link import Link
from kdpnode.transport.peers import Peers, Transport
from kdpnode.transport.spares import SpareForwarders
from kdpnode.wire.links import Contact, DialBack, DialledBack, FindForwarders, Heartbeat

log = logging.getLogger(__name__)

DIAL_BACK_S = 1.5  # NAT drops the attempt without a word, so this much delays such a first join.
KEEPALIVE_S = 10.0  # Keeps a NAT's mapping open, and bounds how long a new address goes unseen.
RECHECK_S = 600.0  # A port may be opened or closed while the link lasts.
TRIES = 3  # A busy node can miss a dial back, so an address that has worked gets this many.
FIRST_TRY_S = 6.0


class Reachability:
    def __init__(
        self, peers: Peers, transport: Transport, dialled: Mapping[Channel, str], port: int
    ) -> None:
        """`dialled` has the address of each channel that this node opened with no forwarder."""
        self._peers = peers
        self._transport = transport
        self._dialled = dialled
        self._port = port
        self._witness: Link | None = None
        self._spares = SpareForwarders(peers)
        self._discovering = False
        self._first_try_done = trio.Event()
        self._alarm = Alarm()
        peers.handle(DialBack, self._on_dial_back)
        peers.on_lost.append(self._on_lost)

    async def run(self, *, task_status: trio.TaskStatus[None]) -> None:
        self._discovering = True
        async with trio.open_nursery() as nursery:
            nursery.start_soon(self._keep_witness, nursery)
            # Rosters should get the right address first time, but a node starts regardless.
            with trio.move_on_after(FIRST_TRY_S):
                await self._first_try_done.wait()
            task_status.started()

    def address_of(self, peer: Contact) -> str:
        """Prefer the address that has worked: a peer may have another on its LAN, or a new one."""
        return self._dialled_address(peer.id) or peer.address

    def _dialled_address(self, peer: bytes) -> str | None:
        channels = [link.channel for link in self._peers.links_with(peer)]
        return next((self._dialled[c] for c in channels if c in self._dialled), None)

    async def _keep_witness(self, nursery: trio.Nursery) -> NoReturn:
        delays = backoff(0.5, 4.0)
        while True:
            witness = await self._find_witness()
            self._first_try_done.set()
            if witness:
                began_at = trio.current_time()
                await self._watch(witness)
                # If it is this node that has moved, its other links only look alive.
                nursery.start_soon(gather, _alive, self._peers.links())
                if trio.current_time() > began_at + KEEPALIVE_S:
                    delays = backoff(0.5, 4.0)
                    continue
            await trio.sleep(next(delays))

    async def _find_witness(self) -> Contact | None:
        known = [c for c in self._peers.book.everyone() if c.forwarder is None]
        me = self._peers.contact
        if me.address and not me.forwarder and not is_local(me.address):
            # A neighbour on the LAN cannot say whether the internet reaches this node.
            known = [contact for contact in known if not is_local(contact.address)]
        known = self._peers.likeliest_first(known)
        while found := await first_answer(self._try_link, known):
            contact, link = found
            known.remove(contact)
            witness = Contact(link.peer.id, self.address_of(Contact(link.peer.id, contact.address)))
            with suppress(CallFailed):
                await self._ask(witness)
                self._peers.book.remember([witness])
                self._spares.add(witness)
                return witness
        return None

    async def _try_link(self, contact: Contact) -> tuple[Contact, Link] | None:
        with suppress(Unreachable):
            link = await self._peers.connect(contact)
            if link.channel.host is not None and await _alive(link):
                return contact, link
        return None

    async def _watch(self, witness: Contact) -> None:
        """Return when the link to `witness` breaks, or it will no longer serve."""
        with suppress(CallFailed):
            for delay_s in backoff(KEEPALIVE_S, RECHECK_S):
                # A dial back may have been missed, so a node with a forwarder asks again soon.
                wait_s = delay_s if self._peers.contact.forwarder else RECHECK_S
                recheck_at = trio.current_time() + wait_s
                # This very link: a later one may be from a new address.
                self._witness = link = self._peers.link(witness.id)
                if link is None:
                    break
                while trio.current_time() < recheck_at:
                    await self._alarm.wait(KEEPALIVE_S)
                    await link.call(Heartbeat())
                await self._ask(witness)
        self._witness = None

    def _on_lost(self, peer: bytes) -> None:
        if self._witness:  # Any link may have been lost to a move, or with the forwarder.
            self._alarm.ring()

    async def _ask(self, witness: Contact) -> None:
        request = DialBack(self._port, witness.address)
        for _ in range(TRIES):
            seen = await self._peers.call(witness, request, DialledBack)
            if seen.reached or self._peers.contact != Contact(self._peers.me.id, seen.address):
                break
        if seen.reached and not self._is_lan_only(seen.address):
            self._move_to(seen.address)
        else:
            self._move_to(witness.address, witness.id)
            self._peers.notify_if_linked(witness.id, FindForwarders())

    def _move_to(self, address: str, forwarder: bytes | None = None) -> None:
        contact = Contact(self._peers.me.id, address, forwarder)
        if contact != self._peers.contact:
            how = "through the forwarder at" if forwarder else "at"
            log.info("this node is reached %s %r", how, address)
            self._peers.move_to(contact)

    def _is_lan_only(self, address: str) -> bool:
        """Whether `address` is on a LAN, though the network reaches beyond one."""
        hosts = [link.channel.host for link in self._peers.links()]
        return is_local(address) and any(host and not is_local_host(host) for host in hosts)

    async def _on_dial_back(self, sender: Credential, request: DialBack) -> DialledBack:
        link, me = self._peers.link(sender.id), self._peers.contact
        if link is None or link.channel.host is None:
            raise Declined("a witness needs a link with no forwarder")
        if self._discovering and not self._witness and not self._dialled_address(sender.id):
            # A network's first node has nobody to ask, but has just been reached.
            try:
                if not me.address or is_local(me.address) or not is_local(request.dialled):
                    self._move_to(format_address(*parse_address(request.dialled)))
            except BadInput as error:
                raise Declined("that is not an address") from error
        if self._peers.contact.forwarder:
            raise Declined("this node needs a forwarder itself")
        address = format_address(link.channel.host, request.port)
        reached = not self._is_lan_only(address) and await dial_back(
            self._peers, self._transport, Contact(sender.id, address)
        )
        if reached:
            self._spares.add(Contact(sender.id, address))
        else:
            self._spares.discard(sender.id)
        return DialledBack(address, reached)


async def dial_back(peers: Peers, transport: Transport, contact: Contact) -> bool:
    """Return whether a new connection to the contact's address reaches that peer."""
    with trio.move_on_after(DIAL_BACK_S), suppress(Unreachable):
        channel = await transport.dial(contact)
        if channel.peer.id == contact.id:
            # The peer takes this for its newest link, so closing it would fail its calls.
            peers.adopt(channel)
            return True
        channel.close()  # Its router sends that port to another device.
    return False


async def _alive(link: Link) -> bool:
    with suppress(Unreachable):
        await link.call(Heartbeat())
    return link.closed is None
